"""Absorbed effects in predictions: what they add, and which rows they have no value for."""

from __future__ import annotations

import numpy as np

from plumbfit.design.formula.expressions import factor_name
from plumbfit.engine.fit import Fit
from plumbfit.moments.block import Block
from plumbfit.moments.span import Span
from plumbfit.native.compiled import Array
from plumbfit.solvers.effects.comparable import Comparable
from plumbfit.solvers.effects.levels import SINGLETON, UNSEEN
from plumbfit.sources.cells.keys import level_names
from plumbfit.words import quoted


class FittedEffects:
    """The `Span` of a model with effects, and what they add to its predictions."""

    def __init__(self, fit: Fit, terms_span: Span | None) -> None:
        assert fit.reduction
        self.levels = effects = fit.reduction.effects
        self._names = list(map(factor_name, fit.design.absorbed))
        self._terms_span = terms_span
        self._comparable = Comparable(effects, fit.reduction.level_sums)
        self.origin = effects.origin_of(fit.terms.labels)
        values = effects.on_residual(fit.terms.labels, fit.solution.parameters[1:]).high
        self._values = np.append(values, np.zeros(-min(SINGLETON, UNSEEN)))

    def on_rows(self, block: Block) -> Array:
        total: Array = self._values[self.levels.levels_of(block)].sum(axis=0)
        return total

    def are_singletons(self, block: Block) -> Array:
        are_singletons: Array = (self.levels.levels_of(block) == SINGLETON).any(axis=0)
        return are_singletons

    def outside(self, block: Block) -> Array:
        levels = self.levels.levels_of(block)
        is_outside = levels.min(axis=0) < 0
        known = np.flatnonzero(~is_outside) if is_outside.any() else slice(None)
        is_outside[known] = self._comparable.fails(levels[:, known])
        if self._terms_span:
            broken = self._terms_span.outside(self.levels.demeaned(block.take(known)))
            is_outside[np.arange(block.rows)[known][broken]] = True
        return np.flatnonzero(is_outside)

    def broken_term(self, row: Block) -> int:
        assert self._terms_span
        return self._terms_span.broken_term(self.levels.demeaned(row))

    def objection(self, row: Block) -> str | None:
        """Why one row is outside, unless it breaks the dependence of a term."""
        levels = self.levels.levels_of(row)
        own = [
            f"{quoted(name)} is {quoted(*level_names(keys))}"
            for name, keys in zip(self._names, row.factors, strict=True)
        ]
        for fact, level in zip(own, levels[:, 0], strict=True):
            if level == UNSEEN:
                return f"{fact}, a level that the model never saw"
            if level == SINGLETON:
                return f"{fact}, a level that the fit removed as a singleton"
        if self._comparable.fails(levels).any():
            return (
                f"{' and '.join(own)}, but those levels are in disconnected groups, so the fitted "
                "rows do not settle the sum of their effects"
            )
        return None
