"""The moments of one model's columns about their means: what every solver starts from."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from plumbfit.moments.block import Label
from plumbfit.moments.factor import Factor, eliminate
from plumbfit.moments.kernel import DIGITS, EXPONENT, ORIGIN
from plumbfit.moments.operator import (
    COLUMN_EXPONENT,
    COLUMN_ORIGIN,
    MEAN_HIGH,
    MEAN_LOW,
    NOISE,
    NORM,
    ScatterOperator,
)
from plumbfit.moments.precision import true_precision
from plumbfit.moments.state import Moments
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.pairs import add, divide, multiply, shifted

# The moments are right to about 1e-30, so a residual norm is uncertain by about its square root.
RESOLUTION = 2.0**-47
ZERO_RESIDUAL = 2.0**-51
_QUICK_TERMS = 64  # a wider fit may not be factored yet, and `rss` must not make it so


@kernel
def centre(
    sums: Array,
    frame: Array,
    place: Array,
    terms: int,
    intercept: bool,
    matrix: Array,
    columns: Array,
) -> None:
    """Fill `matrix` and `columns`, whose noise row holds each column's precision on entry.

    A `place` of -1 stands for a column of zeros. Past the `terms`, no two columns are multiplied.
    """
    weight = sums[0, 0, 0], sums[1, 0, 0]
    # Each column z becomes z + move: less its mean or, with no intercept, plus its origin.
    moves = np.zeros((4, len(place)))
    for j in range(len(place)):
        k = place[j]
        if k < 0:
            continue
        total = sums[0, 0, k], sums[1, 0, k]
        origin = shifted(frame[ORIGIN, k], -frame[EXPONENT, k])
        raw = math.sqrt(abs(sums[0, k, k] + origin * (2.0 * total[0] + origin * weight[0])))
        if intercept:
            moves[0, j], moves[1, j] = divide((-total[0], -total[1]), weight)
            columns[MEAN_HIGH, j], columns[MEAN_LOW, j] = add(
                (origin, 0.0), (-moves[0, j], -moves[1, j])
            )
            columns[COLUMN_ORIGIN, j] = frame[ORIGIN, k]
            columns[NORM, j] = math.sqrt(abs(sums[0, k, k]))
        else:
            moves[0, j] = origin
            columns[NORM, j] = raw
            moves[2, j], moves[3, j] = add(total, multiply((origin, 0.0), weight))
        columns[COLUMN_EXPONENT, j] = frame[EXPONENT, k] if raw > 0.0 else 0.0
        precision = true_precision(columns[NOISE, j], frame[DIGITS, k], frame[EXPONENT, k])
        columns[NOISE, j] = precision * raw + RESOLUTION * columns[NORM, j]
    for i in range(len(place)):
        for j in range(len(place)):
            a = place[i]
            b = place[j]
            if a >= 0 and b >= 0 and (min(i, j) < terms or i == j):
                moved = multiply((sums[0, 0, a], sums[1, 0, a]), (moves[0, j], moves[1, j]))
                value = add((sums[0, a, b], sums[1, a, b]), moved)
                if not intercept:
                    value = add(value, multiply((moves[0, i], 0.0), (moves[2, j], moves[3, j])))
                matrix[0, i, j], matrix[1, i, j] = value


@cache
def _in_order(size: int) -> Array:
    return np.arange(1, size + 1)


class Scatter(ScatterOperator):
    """A scatter matrix in double-double, and its factorisation."""

    def __init__(
        self,
        moments: Moments,
        labels: Sequence[Label],
        intercept: bool,
        optimum: Extended | None = None,
        factor: Factor | None = None,
        targets: int = 1,
    ) -> None:
        """An `optimum` that is known already, for independent terms, puts off the factorisation.

        With more `targets` than one, only the `matrix` and the `columns` are of use.
        """
        super().__init__(moments, labels, intercept)
        size = len(labels)
        self.matrix = Extended(np.zeros((2, size, size)))
        self._factor = factor
        self._optimum = optimum
        if labels == moments.labels:
            place = _in_order(size)
            self.columns[NOISE] = moments.precision
        else:
            index = {label: position for position, label in enumerate(moments.labels, 1)}
            place = np.array([index.get(label, -1) for label in labels])
            self.columns[NOISE] = np.array([0.0, *moments.precision, 0.0])[place]
        terms = size - targets
        parts = self.matrix.parts
        centre(moments.sums, moments.frame, place, terms, intercept, parts, self.columns)
        if moments.rounding is not None:
            inherited = np.array([0.0, *moments.rounding, 0.0])[place]
            self.columns[NOISE] += inherited
            # Such a column keeps its scale, even if nothing is left of it.
            np.copyto(
                self.columns[COLUMN_EXPONENT], moments.frame[EXPONENT, place], where=inherited > 0
            )

    @property
    def factor(self) -> Factor:
        if self._factor is None:
            table = self.matrix.parts.copy()
            most_kept = min(self.most_rank, self.terms)
            rank = eliminate(table, self.columns[NOISE], self.terms, most_kept, False)
            self._factor = Factor(table, self.terms, rank)
        return self._factor

    @property
    def dependent(self) -> tuple[int, ...]:
        return self.factor.dependent if self._optimum is None else ()

    @property
    def df_resid(self) -> int:
        return max(self.room - self.factor.rank, 0)

    @property
    def diagonal(self) -> Array:
        return np.asarray(np.maximum(self.matrix.high.diagonal(), 0.0))

    def times(self, mixture: Array) -> Array:
        product: Array = (mixture @ self.matrix).high
        return product

    def optimum(self) -> Extended:
        """The parameters that solve the normal equations."""
        return self._optimum or self.parameters_of_last_row(self.factor.table, -1.0)

    def ridge_factor(self, l2: Array) -> Factor:
        if not l2.any():
            return self.factor
        return Factor.of(self.matrix.plus_diagonal(l2), self.terms, self.noise)

    def ridge_slopes(self, l2: Array) -> Extended:
        return self.ridge_factor(l2).regression(self.terms)

    def squares(self, parameters: Extended) -> Array:
        working = self.units.working_parameters(parameters)
        mixture = Extended.of(np.ones(parameters.shape))  # of the columns, that gives a residual
        mixture[:, :-1] = -working[:, 1:]
        spread = ((mixture @ self.matrix) * mixture) @ np.ones(self.terms + 1)
        offset = (mixture @ self.mean - working[:, 0]).high
        with np.errstate(over="ignore", invalid="ignore"):
            squares = spread.high + self.weight * offset**2
            floor = (ZERO_RESIDUAL * (np.abs(mixture.high) @ self.columns[NORM])) ** 2
        return np.where((squares <= floor) & np.isfinite(floor), 0.0, squares)

    def rss(self, parameters: Extended) -> float:
        """That of the optimum is in the factor already."""
        is_quick = self.terms < _QUICK_TERMS and self._optimum is None and not self.fits_perfectly
        if is_quick and (parameters.parts == self.optimum().parts).all():
            return self.least_rss
        return super().rss(parameters)

    @property
    def least_rss(self) -> float:
        return max(float(self.factor.table[0, -1, -1]), 0.0)

    @property
    def fits_perfectly(self) -> bool:
        """Whether rounding could explain all that the terms leave of the target."""
        return math.sqrt(self.least_rss) <= self.rounding(self.terms)

    def rounding(self, column: int) -> float:
        """The norm of what rounding could leave of a column, were it determined by earlier ones."""
        shares = np.abs(self.factor.table[0, column, :column])
        return float(self.noise[column] + shares @ self.noise[:column])

    def term_spreads(self) -> Array:
        """`spread`, for the terms and in the data's units."""
        spreads: Array = self.units.data_terms(self.spread[:-1])
        return spreads

    def data_means(self) -> Array:
        """Of the terms and then the target."""
        means: Array = self.units.data_columns(self.mean.high)
        return means

    def signature(self) -> Array:
        """Positive numbers that other rows, or other weights, are most unlikely to give."""
        lengths = np.sqrt(self.diagonal)
        with np.errstate(all="ignore"):
            correlations = np.nan_to_num(self.matrix.high[-1] / lengths / lengths[-1]) * self.varies
        spreads = self.units.data_columns(self.spread)
        weight = self.units.data_weights(self.weight)
        return np.array(
            [weight, abs(self.data_means()[-1]) + spreads[-1], *spreads, *(2 + correlations)]
        )

    def singular_values(self) -> Array:
        """Of the weighted terms, in the data's units."""
        factor = self.factor
        lengths = np.sqrt(factor.pivots[factor.kept])
        triangle = (factor.triangle() @ self.matrix[:-1, :-1]).high / lengths[:, None]
        values = np.linalg.svd(self.units.data_terms(triangle), compute_uv=False)
        values *= np.sqrt(self.units.data_weights(1.0))
        return np.pad(values, (0, min(self.terms, self.rows) - len(values)))

    def excess_rmse(self, chosen: list[int], changes: Array) -> Array:
        """The root of the rise in cost, as the `chosen` parameters move from the optimum.

        The last axis of `changes` goes with `chosen`. All is in the data's units.
        """
        mean = np.append(1.0, self.mean.high[:-1])[chosen]
        covariance = np.pad(self.matrix.high, (1, 0))[np.ix_(chosen, chosen)] / self.weight
        curvature = covariance + np.outer(mean, mean)
        working = np.ldexp(changes, -self.units.parameter_exponents[chosen])
        rise = np.einsum("...i,ij,...j", working, curvature, working)
        excess: Array = self.units.data_target(np.sqrt(np.maximum(rise, 0)))
        return excess
