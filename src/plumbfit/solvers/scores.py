"""Each row's residual and share of the gradient, at the exact optimum and in scaled units."""

from __future__ import annotations

from typing import Any

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.rowwise import combine
from plumbfit.solvers.base import Problem
from plumbfit.solvers.whitening import Whitening


class Scores:
    """Small enough to send to each Dask task."""

    def __init__(self, problem: Problem) -> None:
        scatter = problem.scatter
        self._index = problem.positions
        self._origin = scatter.origin
        self._weight_exponent = scatter.weight_exponent
        self.whitening = Whitening(scatter, self._index)
        self.size = scatter.factor.rank + scatter.intercept
        # Not where a descent stopped, which would leave residuals that the data does not have.
        scaled = scatter.optimum().ldexp(-scatter.unit_exponents)
        mixture = Extended.of(np.ones(scatter.terms + 1))
        mixture[:-1] = -scaled[1:]
        self._factors = np.append(np.ldexp(mixture.high, -scatter.exponent), 0.0)
        level = mixture @ np.ldexp(scatter.origin, -scatter.exponent) - scaled[0]
        self._level = float(level.high)
        spread = np.sqrt(scatter.least_rss / scatter.weight)
        # Rounding stays below this, and few true residuals do.
        self.negligible = 1e-4 * spread + 1e-13 * np.abs(mixture.high).sum()

    def residuals(self, block: Block) -> Array:
        positions = block.positions(self._index)
        shifts, _ = block.spread(self._origin, positions)
        residuals = np.empty(block.rows)
        combine(block, shifts, self._factors[positions], self._level, residuals)
        return residuals

    def weights(self, block: Block) -> Any:
        """An array, or just 1."""
        return 1.0 if block.weights is None else np.ldexp(block.weights, -self._weight_exponent)

    def leverage(self, block: Block) -> Array:
        """Of one copy of each row."""
        chunks = self.whitening.chunks(block)
        lengths = np.concatenate([np.einsum("ij,ij->j", u, u) for _, u in chunks])
        leverage: Array = lengths * (self.weights(block) / block.extras.get("frequencies", 1.0))
        return leverage
