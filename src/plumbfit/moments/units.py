"""Between the data's units and working units, in which no square overflows.

In working units each column, and the weight, is divided by a power of two near its largest value.
Only this package knows that. Others convert by the names below.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended


def _scaled(values: Any, exponents: Any) -> Any:
    if isinstance(values, Extended):
        return values.ldexp(exponents)
    with np.errstate(over="ignore"):
        return np.ldexp(values, exponents)


class Units:
    """Values are numbers, arrays or `Extended`, with terms or columns on their last axis."""

    def __init__(self, column_exponents: Array, weight_exponent: int) -> None:
        self.column_exponents = column_exponents  # of the terms, and then the target
        self.weight_exponent = weight_exponent
        self._terms = column_exponents[:-1]
        self._target = column_exponents[-1]

    @cached_property
    def parameter_exponents(self) -> Array:
        exponents: Array = self._target - np.append(0, self._terms)
        return exponents

    @property
    def are_extreme(self) -> bool:
        """Whether a product of two columns could overflow in the data's units."""
        return bool(np.abs(self.column_exponents).max() > 450)

    def data_columns(self, values: Any) -> Any:
        return _scaled(values, self.column_exponents)

    def working_columns(self, values: Any) -> Any:
        return _scaled(values, -self.column_exponents)

    def data_terms(self, values: Any) -> Any:
        return _scaled(values, self._terms)

    def data_target(self, values: Any) -> Any:
        return _scaled(values, self._target)

    def working_target(self, values: Any) -> Any:
        return _scaled(values, -self._target)

    def data_parameters(self, values: Any) -> Any:
        return _scaled(values, self.parameter_exponents)

    def working_parameters(self, values: Any) -> Any:
        return _scaled(values, -self.parameter_exponents)

    def data_weights(self, weights: Any) -> Any:
        return _scaled(weights, self.weight_exponent)

    def working_weights(self, weights: Any) -> Any:
        return _scaled(weights, -self.weight_exponent)

    def data_squares(self, squares: Any) -> Any:
        """Of weighted sums of squares of the target."""
        return _scaled(squares, 2 * self._target + self.weight_exponent)

    def log_data_squares(self, squares: float) -> float:
        """Its logarithm, which stays in range."""
        exponent = 2 * self._target + self.weight_exponent
        return float(math.log(squares) + exponent * math.log(2)) if squares > 0 else math.nan

    def squares_from(self, other: Units, squares: Any) -> Any:
        """The same, from another scatter's working units to these."""
        columns = other.column_exponents[-1] - self._target
        return _scaled(squares, 2 * columns + other.weight_exponent - self.weight_exponent)

    def working_strengths(self, l1: float, l2: float) -> tuple[Array, Array]:
        """Per term: the penalty on slopes that equals l1·|coefficient| + l2·coefficient²."""
        return _scaled(l1, -self._terms - self._target), _scaled(l2, -2 * self._terms)

    def working_ratios(self, values: Array) -> Array:
        """One value per column, of which only the ratios matter. The largest comes out near 1."""
        largest = (np.frexp(values)[1] - self.column_exponents)[values > 0].max()
        return np.asarray(np.ldexp(values, -self.column_exponents - largest))

    def working_map(self, matrix: Extended) -> Extended:
        """Of a matrix from parameters to parameters."""
        exponents = self.parameter_exponents
        return matrix.ldexp(exponents - exponents[:, None])

    def working_mixtures(self, mixtures: Extended) -> tuple[Extended, Array]:
        """Of rows of shares in the parameters. Each is divided by a scale, which is given too."""
        sizes = np.frexp(mixtures.high)[1] + self.parameter_exponents
        largest = np.where(mixtures.high != 0, sizes, -1000).max(axis=1)
        return mixtures.ldexp(self.parameter_exponents - largest[:, None]), _scaled(1.0, largest)
