"""Two-stage least squares, as a change of columns after which least squares does the rest.

Each instrumented term x becomes its fit x - v on the instruments, and the target becomes y - Σβ·v.
Least squares on those gives β, with the residuals y - Xβ that its errors need.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from plumbfit.errors import FitError, InputError
from plumbfit.inference.errors import Errors
from plumbfit.inference.groups import added
from plumbfit.inference.outcomes import Outcome, chi_squared_test, f_test
from plumbfit.inference.scores import Scores
from plumbfit.inference.statistics import Statistics
from plumbfit.inference.wald import wald_test
from plumbfit.moments.block import Block, Label
from plumbfit.moments.mixing import ONE, Recipe, mixed
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.notes import Note
from plumbfit.words import counted, listed, quoted

_WEAK = 10  # a first-stage F below this; Staiger and Stock's rule of thumb


def _weak(name: str, test: str, statistic: float) -> Note:
    text = (
        f"The instruments are weak for {quoted(name)}: {test} is {statistic:.3g}, below {_WEAK}. "
        "So its estimate is biased towards plain least squares, and its error is optimistic."
    )
    return Note(text, warns=True)


class Projection:
    def __init__(
        self,
        moments: Moments,
        labels: tuple[Label, ...],
        names: Sequence[str],
        instrumented: int,
        instruments: tuple[Label, ...],
        intercept: bool,
    ) -> None:
        """The last `instrumented` terms have the `instruments`. `labels` ends with the target."""
        self.width = instrumented + 1  # of the columns that it changes
        self._plain = Scatter(moments, labels, intercept)
        self._exogenous = len(names) - instrumented
        self._endogenous = labels[self._exogenous : -1]
        self._instruments = (*labels[: self._exogenous], *instruments)
        self.first_stages = [
            Scatter(moments, (*self._instruments, own), intercept) for own in self._endogenous
        ]
        self._fits = [stage.optimum() for stage in self.first_stages]
        self._recipes: dict[Label, Recipe] = {label: {label: 1.0} for label in labels}
        self._recipes |= dict(zip(self._endogenous, map(self._recipe, self._fits), strict=True))
        second = Scatter(mixed(moments, self._recipes, like=labels), labels, intercept)
        self._check_identified(second, names)
        self._second = second
        self._parameters = second.optimum()
        self._slopes = self._parameters[1 + self._exogenous :]
        target = self._recipe(self._slopes @ Extended(np.stack([f.parts for f in self._fits], 1)))
        target |= {label: -self._slopes[at] for at, label in enumerate(self._endogenous)}
        recipes = self._recipes | {labels[-1]: target | {labels[-1]: 1.0}}
        self.moments = mixed(moments, recipes, like=labels)

    def _recipe(self, parameters: Extended) -> dict[Label | None, Any]:
        return {label: parameters[at] for at, label in enumerate((ONE, *self._instruments))}

    def _excluded(self) -> Array:
        """The places of the instruments that are no terms, and add something to those."""
        kept = self.first_stages[0].factor.kept
        excluded: Array = kept[kept >= self._exogenous]
        return excluded

    def _check_identified(self, second: Scatter, names: Sequence[str]) -> None:
        needy = [names[at] for at in self._plain.factor.kept if at >= self._exogenous]
        if not needy:
            raise InputError(
                f"The other terms or the effects determine {listed(names[self._exogenous :])}, so "
                "nothing is left to instrument. Remove one of them."
            )
        given = len(self._instruments) - self._exogenous
        if (useful := len(self._excluded())) < len(needy):
            cause = f" The other terms or effects determine {given - useful} of those given."
            raise InputError(
                f"There are too few instruments: {counted(useful, 'instrument')} for "
                f"{counted(len(needy), 'instrumented term')}, {listed(needy)}. Each needs one of "
                f"its own.{cause * (useful < given)}"
            )
        if lost := [names[at] for at in second.dependent if at not in self._plain.dependent]:
            raise FitError(
                f"The instruments say nothing of {listed(lost)} beyond what they say of the other "
                "terms, so it has no estimate. It needs an instrument that bears on it."
            )

    def on_rows(self) -> Callable[[Block], Block]:
        """The same change of columns for a block."""
        stages = list(map(Scores, self.first_stages, self._fits))
        labels = (*self._endogenous, self._plain.labels[-1])
        return _Projector(stages, self._slopes.high, labels)

    def first_stage_f(self, errors_of: Callable[[Scatter], Errors]) -> tuple[float, ...]:
        """For each instrumented term: the test that the instruments add nothing to its fit."""
        shares = np.eye(len(self._instruments) + 1)[self._excluded() + 1]
        statistics = []
        each = zip(self.first_stages, self._fits, strict=True)
        for term, (stage, fit) in enumerate(each, self._exogenous):
            if stage.fits_perfectly or term in self._plain.dependent:
                statistics.append(math.nan if term in self._plain.dependent else math.inf)
                continue
            own = Statistics(
                stage, fit, None, fit.high, stage.dependent, errors_of(stage), True, None
            )
            statistics.append(wald_test(own, shares, np.zeros(len(shares)), "").statistic)
        return tuple(statistics)

    def _conditional_f(self) -> Array:
        """Sanderson and Windmeijer's: what each first-stage F keeps, given the other terms'."""
        second = self._second
        whitener = second.factor.whitener()
        inverse = whitener.T @ whitener[:, self._exogenous :]
        spare = self.first_stages[0].factor.rank - second.factor.rank
        unexplained = (self._plain.matrix - second.matrix).high[:-1, :-1]
        noise = np.einsum("ij,ij->j", inverse, unexplained @ inverse)
        own = inverse[self._exogenous :].diagonal()
        with np.errstate(all="ignore"):
            statistics: Array = own / np.abs(noise) * self.first_stages[0].df_resid / (spare + 1)
        return statistics

    def weaknesses(self, first_stage: Mapping[str, float]) -> Iterator[Note]:
        each = zip(first_stage.items(), self._conditional_f(), strict=True)
        for term, ((name, statistic), conditional) in enumerate(each, self._exogenous):
            if term in self._plain.dependent:
                continue
            if statistic < _WEAK:
                yield _weak(name, "its first-stage F", statistic)
            elif len(first_stage) > 1 and conditional < _WEAK:
                yield _weak(name, "its F, given the other instrumented terms,", conditional)
            elif math.isnan(statistic):
                yield Note(
                    f"There is no first-stage F for {quoted(name)}, so its instruments may be "
                    "weak: the rows or clusters are too few to test them."
                )

    def wu_hausman(self) -> Outcome:
        """Whether the first stages' fits add to plain least squares."""
        plain = self._plain
        fitted = {(None, label): self._recipes[label] for label in self._endogenous}
        recipes: dict[Label, Recipe] = {label: {label: 1.0} for label in plain.labels}
        moments = mixed(plain.moments, recipes | fitted, like=(*plain.labels, *self._endogenous))
        *terms, target = plain.labels
        test = added(moments, terms, list(fitted), target, plain.intercept)
        return f_test(*test, "the instruments determine the terms, or the fit is perfect")

    def sargan(self) -> Outcome:
        """Whether the instruments explain the residuals."""
        plain = self._plain
        *terms, target = plain.labels
        df = self.first_stages[0].factor.rank - plain.factor.rank
        if not df:
            return Outcome(reason="it needs more instruments than instrumented terms")
        residual = {label: -self._parameters[at] for at, label in enumerate((ONE, *terms))}
        recipes: dict[Label, Recipe] = {label: {label: 1.0} for label in self._instruments}
        recipes[target] = {**residual, target: 1.0}
        moments = mixed(plain.moments, recipes, like=list(recipes))
        _, _, share = added(moments, (), self._instruments, target, plain.intercept)
        return chi_squared_test(plain.rows * share, df, "the fit is perfect")


class _Projector:
    """It holds no scatter, so it can be sent to each Dask task."""

    def __init__(self, stages: list[Scores], slopes: Array, labels: tuple[Label, ...]) -> None:
        self._stages = stages
        self._slopes = slopes
        self._labels = labels

    def __call__(self, block: Block) -> Block:
        changes = -np.array([stage.residuals(block) for stage in self._stages])
        columns = [*changes, np.einsum("i,ij->j", self._slopes, changes)]
        return block.with_columns(dict(zip(self._labels, columns, strict=True)), 0.0)
