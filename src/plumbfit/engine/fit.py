"""The outcome of a fit, in the data's units: all that a model holds and its file stores."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from plumbfit import limits
from plumbfit.design.base import Design, TermList
from plumbfit.design.nesting import recipes
from plumbfit.design.table import TableDesign
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import Tally
from plumbfit.errors import InputError, warn
from plumbfit.inference.groups import Group, Grouped
from plumbfit.inference.statistics import Statistics
from plumbfit.moments.block import Label
from plumbfit.moments.dependence import Dependence, dependence, null_parameters
from plumbfit.moments.mixing import mixed
from plumbfit.moments.passes import NO_ROWS
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.notes import Note
from plumbfit.solvers.base import Problem, Solution
from plumbfit.solvers.validation import HeldOut, held_out
from plumbfit.words import counted, listed, quoted

if TYPE_CHECKING:  # most fits never load these
    from plumbfit.engine.reduction import Reduction
    from plumbfit.solvers.effects.absorption import Absorption


@dataclass(eq=False)
class Fit:
    spec: Spec
    design: Design
    terms: TermList
    tally: Tally
    scatter: Scatter
    solution: Solution
    # A matrix-free fit has a scatter of the target alone, so it keeps the root of its cost.
    known_rmse: float | None = None
    reduction: Reduction | None = None  # with effects or instruments: what made the scatter
    first_stage: tuple[float, ...] = ()  # the F of each instrumented term
    screen: Array | None = None  # from a model file, for a wide fit with dependent terms

    @property
    def has_moments(self) -> bool:
        return self.known_rmse is None

    def __post_init__(self) -> None:
        solution = self.solution
        # From the solution's parameters to the estimates, if they differ.
        self.basis = self._basis()
        if self.basis is None:
            estimates = solution.parameters.high
        else:
            estimates = (self.basis @ solution.parameters).high
            estimates[1:][list(solution.dependent)] = 0.0
        estimates.setflags(write=False)
        self.estimates: Array = estimates  # the intercept, then the terms as they were written

    @cached_property
    def statistics(self) -> Statistics:
        solution = self.solution
        absorption = self.absorption
        return Statistics(
            self.scatter,
            solution.parameters,
            self.basis,
            self.estimates,
            solution.dependent,
            solution.errors,
            counts_parameters=not (solution.is_shrunk or self.spec.positive),
            known_rmse=self.known_rmse,
            is_least_squares=self.spec.method.is_least_squares,
            log_weights=self.tally.counts.log_weights
            - (absorption.log_weights if absorption else 0),
            observed=self.reduction.observed if self.reduction else None,
            is_instrumented=self.design.is_instrumented,
            resists_outliers=self.spec.method.resists_outliers,
        )

    @property
    def absorption(self) -> Absorption | None:
        return self.reduction.absorption if self.reduction else None

    @property
    def title(self) -> str:
        return "Two-stage least squares" if self.design.is_instrumented else self.spec.method.title

    @property
    def has_leverage(self) -> bool:
        return self.statistics.has_likelihood and len(self.design.absorbed) < 2

    @property
    def singletons(self) -> int:
        return self.absorption.singletons if self.absorption else 0

    @property
    def within_r_squared(self) -> float:
        if not self.absorption:
            return math.nan
        target = Scatter(self.absorption.within, self.terms.labels[-1:], intercept=False)
        return self.statistics.share_explained(target)

    @property
    def first_stage_by_term(self) -> dict[str, float]:
        names = self.terms.names
        return dict(zip(names[len(names) - len(self.first_stage) :], self.first_stage, strict=True))

    @property
    def alpha(self) -> float:
        return self.solution.shrinkage.alpha if self.solution.shrinkage else math.nan

    @property
    def reduced_chi2(self) -> float:
        chi2 = self.solution.chi2
        return math.nan if chi2 is None else chi2 / (self.scatter.df_resid or math.nan)

    @property
    def redundant_terms(self) -> tuple[int, ...]:
        """Those that others determine, whether or not the method gave them the coefficient 0."""
        is_wide = self.scatter.terms >= limits.QUICK_TO_FACTOR
        is_known = not self.has_moments or (is_wide and self.spec.is_ordinary)
        return self.solution.dependent if is_known else self.scatter.dependent

    def reader_of_rows(self) -> str | None:
        return self.spec.reader_of_rows if self.has_moments else "A wide sparse fit"

    def check_adds_rows(self, action: str) -> None:
        check_adds_rows(self.reader_of_rows(), self.design, action)
        if self.reduction and self.design.absorbed:
            self.reduction.check_has_effects()

    @cached_property
    def held_out(self) -> HeldOut:
        spec = self.spec
        if not spec.folds:
            return HeldOut()
        folds = self.tally.folds(spec.search_version)
        problem = Problem(
            self.scatter, self.terms.names, NO_ROWS, spec.penalty, spec.positive, folds
        )
        return held_out(spec.method, problem, self.solution)

    def groups(self, labels: Sequence[Label]) -> list[Group]:
        """The formula's terms, each with its places among these labels."""
        places = defaultdict(list)
        for place, label in enumerate(labels):
            places[label if isinstance(label, int) else label[0]].append(place)
        return [
            Group(
                term.name,
                [at for piece in term.pieces for at in places[piece]],
                term.factors,
                term.degree,
            )
            for term in self.design.written_terms()
        ]

    def grouped_as_reported(self) -> Grouped:
        return Grouped(self.scatter, self.groups(self.terms.labels[:-1]))

    def grouped(self, every_level: bool = False) -> Grouped:
        """For leaving terms out. With `every_level`, a term spans the same without the others."""
        design = self.design
        moments = self.scatter.moments
        labels = self.terms.labels
        if every_level:
            cells = (label for label in moments.labels if isinstance(label, tuple))
            labels = (*dict.fromkeys([*labels[:-1], *cells]), labels[-1])
        if isinstance(design, TableDesign) and design.splits_a_polynomial():
            plain = TableDesign(replace(design.blueprint, centres={}), design.blueprint.formula())
            moments = mixed(moments, recipes(design, plain, moments.labels))
        is_own = moments is self.scatter.moments and labels == self.terms.labels
        scatter = self.scatter if is_own else Scatter(moments, labels, design.intercept)
        return Grouped(scatter, self.groups(labels[:-1]))

    def _basis(self) -> Extended | None:
        basis = self.design.basis(self.terms)
        if basis is None:
            return None
        for term in self.solution.dependent[::-1]:
            if np.count_nonzero(basis.high[term + 1]) > 1:
                # Higher powers hand a share to this term. Pass it to those that determine it.
                idle = basis @ null_parameters(self.scatter, term)
                basis = basis - idle[:, None] * basis[term + 1][None, :]
        return basis

    def describe_dependence(self, term: int) -> str:
        names = self.terms.names
        others, on_intercept = dependence(self.scatter, term) if self.has_moments else Dependence()
        if self.absorption:
            causes = f"{listed(names[other] for other in others)} and " * bool(others)
            return f"{quoted(names[term])} is determined by {causes}the absorbed effects"
        if not others:
            return f"{quoted(names[term])} is {'constant' if on_intercept else 'always zero'}"
        causes = listed(names[other] for other in others) + " and the intercept" * on_intercept
        return f"{quoted(names[term])} is determined by {causes}"

    def _dependence_note(self) -> Note:
        dependent = self.solution.dependent
        reasons = [self.describe_dependence(term) for term in dependent[:5]]
        if len(dependent) > 5:
            reasons.append(f"likewise {listed(self.terms.names[term] for term in dependent[5:])}")
        text = f"Dependent terms get the coefficient 0: {'; '.join(reasons)}."
        terms = len(self.terms.names) + self.design.intercept
        if terms > self.scatter.rows:
            text += f" There are more terms ({terms:,}) than rows ({self.scatter.rows:,})."
        return Note(text, warns=True)

    def notes(self) -> list[Note]:
        """Those that cost nothing to find. The summary adds others."""
        return self.tally.counts.all_notes() + self.own_notes()

    def own_notes(self) -> list[Note]:
        """Without those about reading the rows."""
        notes = []
        for name, levels in self.tally.counts.levels.items():
            if len(levels.rows) == 1:
                text = f"The category {quoted(name)} has only one level, {listed(levels.rows)}"
                notes.append(Note(f"{text}, so its effect cannot be estimated.", warns=True))
        if self.singletons:
            text = (
                f"Removed {counted(self.singletons, 'singleton')}: a row that is alone in its level"
            )
            notes.append(Note(f"{text} of an absorbed factor says nothing of the terms."))
        if self.solution.dependent:
            notes.append(self._dependence_note())
        if self.reduction and self.reduction.projection:
            notes += self.reduction.projection.weaknesses(self.first_stage_by_term)
        notes += self.solution.notes
        if self.solution.errors:
            notes += self.solution.errors.notes
        if self.spec.validate and self.held_out.remark:
            notes.append(Note(self.held_out.remark, warns=math.isnan(self.held_out.rmse)))
        return notes

    def warn(self) -> None:
        warn_of_notes(self.notes())


def check_adds_rows(reader: str | None, design: Design, action: str) -> None:
    """`action` is "updated" or "merged"."""
    if reader:
        raise InputError(
            f"{reader} needs the earlier rows again, so this model cannot be {action}. Fit all the "
            "rows anew."
        )
    if design.lags:
        raise InputError(
            f"A lag can reach into the earlier rows, so this model cannot be {action}. Fit all the "
            "rows anew."
        )


def warn_of_notes(notes: Iterable[Note]) -> None:
    for note in notes:
        if note.warns:
            warn(note.text)
