"""The passes before the moments, which find the knots of splines and the centres of scalings.

As in R, they use every row that has the value, even if another of its values is missing.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from plumbfit.design.formula.evaluation import rounded
from plumbfit.design.formula.expressions import SPLINES, Expression
from plumbfit.design.formula.splines import knot_shares, knots_from
from plumbfit.design.table import TableDesign
from plumbfit.engine.encoding import Encoder
from plumbfit.engine.roles import read_role, wanted_by
from plumbfit.errors import InputError
from plumbfit.moments.block import TARGET, Block
from plumbfit.moments.precision import FLOAT64_PRECISION
from plumbfit.moments.ranks import QuantileSearch, merge_censuses
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch, Source

Numbers = tuple[float, ...]


class _Knots:
    merge = staticmethod(merge_censuses)

    def __init__(self, spline: Expression) -> None:
        self._spline = spline
        self._settings = spline.operands[1].operands[0]
        self._search = QuantileSearch(knot_shares(spline.operation, self._settings))
        self.look = self._search.census

    def conclude(self, census: Any) -> Numbers | None:
        if not any(map(len, census.keys)):
            raise _no_values(self._spline)
        quantiles = self._search.narrow(census)
        return (
            None
            if quantiles is None
            else knots_from(quantiles, self._settings, self._spline.title())
        )


class _Scaling:
    merge = staticmethod(merge)

    def __init__(self, scaling: Expression) -> None:
        self._scaling = scaling

    @staticmethod
    def look(values: Array, frequencies: Array | None) -> Moments:
        extras = {} if frequencies is None else {"frequencies": frequencies}
        block = Block(len(values), [values], (TARGET,), (FLOAT64_PRECISION,))
        return Moments.of(replace(block, weights=frequencies, extras=extras))

    def conclude(self, moments: Moments) -> Numbers:
        if not moments.rows:
            raise _no_values(self._scaling)
        scatter = Scatter(moments, (TARGET,), intercept=True)
        mean = float(scatter.data_means()[0])
        if self._scaling.operation == "center":
            return mean, 1.0
        if not scatter.varies[0]:
            raise InputError(f"{self._scaling.title()} needs at least two different values.")
        return mean, scatter.rmse(scatter.diagonal[0] * scatter.rows / (scatter.rows - 1))


def _no_values(learner: Expression) -> InputError:
    return InputError(f"No row has a value for {learner.title()}.")


def _look(
    encoder: Encoder, design: TableDesign, looks: dict[Expression, Callable[..., Any]], batch: Batch
) -> list[Any]:
    batch = encoder.select(batch)
    scope = design.scope(design.read_for(list(looks), batch))
    counted = encoder.roles.get("frequencies")
    frequencies = counted and read_role("frequencies", counted, batch, allows_missing=True)
    states = []
    for learner, look in looks.items():
        with np.errstate(all="ignore"):
            values = rounded(scope.evaluate(learner.operands[0]))
        present = np.isfinite(values) & (frequencies is None or frequencies > 0)
        states.append(look(values[present], None if frequencies is None else frequencies[present]))
    return states


def _merge_each(merges: list[Callable[..., Any]], parts: list[list[Any]]) -> list[Any]:
    return [own(states) for own, states in zip(merges, zip(*parts, strict=True), strict=True)]


def learned_design(design: TableDesign, source: Source, encoder: Encoder) -> TableDesign:
    tasks: dict[Expression, _Knots | _Scaling] = {
        each: (_Knots if each.operation in SPLINES else _Scaling)(each) for each in design.learners
    }
    while tasks:
        ready = {e: task for e, task in tasks.items() if not tasks.keys() & e.learners()[:-1]}
        wanted = encoder.wanted()
        if not source.is_spool:
            needed = {name for each in ready for name in each.columns()}
            needed.update(wanted_by(encoder.roles))
            wanted = {name: wanted[name] for name in wanted if name in needed}
        work = partial(_look, encoder, design, {each: task.look for each, task in ready.items()})
        states = source.fold(wanted, work, partial(_merge_each, [t.merge for t in ready.values()]))
        learned = dict(design.blueprint.learned)
        for (each, task), state in zip(ready.items(), states, strict=True):
            if numbers := task.conclude(state):
                learned[each.spelled()] = numbers
                del tasks[each]
        blueprint = replace(design.blueprint, learned=learned)
        design = TableDesign(blueprint, blueprint.formula())
    return design
