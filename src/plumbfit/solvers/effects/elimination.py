"""The rest's equations in double-double, for weights so unequal that float64 loses light links."""

from collections.abc import Callable

import numpy as np

from plumbfit.moments.factor import Factor
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.solvers.effects.equations import Equations

MOST_LEVELS = 2_000
_RESOLUTION = 2.0**-48  # the root of that of the matrix


class Elimination:
    """It stands in for `Gradients`."""

    def __init__(self, equations: Equations) -> None:
        noise = _RESOLUTION * np.sqrt(equations.weights)
        self._factor = Factor.of(equations.formed_exactly(), equations.rest, noise)

    def solve(self, right: Array, allowed: Callable[[Array], Array] | None = None) -> Array:
        return np.column_stack([self._factor.solve(Extended.of(own)).high for own in right.T])

    def remaining(self, residual: Array) -> Array:
        remaining: Array = np.abs((residual * self.solve(residual)).sum(axis=0))
        return remaining
