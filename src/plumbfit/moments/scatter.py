"""The moments of one model's columns about their means: what every solver starts from."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from plumbfit.moments.block import Label
from plumbfit.moments.compiled import Array, kernel
from plumbfit.moments.extended import Extended
from plumbfit.moments.factor import Factor, eliminate
from plumbfit.moments.kernel import DIGITS, EXPONENT, ORIGIN
from plumbfit.moments.pairs import add, divide, multiply, shifted
from plumbfit.moments.precision import true_precision
from plumbfit.moments.state import Moments

# The moments are right to about 1e-30, so a residual norm is uncertain by about its square root.
_RESOLUTION = 2.0**-47
_ZERO_RESIDUAL = 2.0**-51
_MEAN_HIGH, _MEAN_LOW, _EXPONENT, _ORIGIN, _NORM, _NOISE = range(6)


@kernel
def _centre(
    sums: Array, frame: Array, place: Array, intercept: bool, matrix: Array, columns: Array
) -> None:
    """Fill `matrix` and `columns`, whose noise row holds each column's precision on entry.

    A `place` of -1 stands for a column of zeros.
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
            columns[_MEAN_HIGH, j], columns[_MEAN_LOW, j] = add(
                (origin, 0.0), (-moves[0, j], -moves[1, j])
            )
            columns[_ORIGIN, j], columns[_NORM, j] = frame[ORIGIN, k], math.sqrt(sums[0, k, k])
        else:
            moves[0, j], columns[_NORM, j] = origin, raw
            moves[2, j], moves[3, j] = add(total, multiply((origin, 0.0), weight))
        columns[_EXPONENT, j] = frame[EXPONENT, k] if raw > 0.0 else 0.0
        precision = true_precision(columns[_NOISE, j], frame[DIGITS, k], frame[EXPONENT, k])
        columns[_NOISE, j] = precision * raw + _RESOLUTION * columns[_NORM, j]
    for i in range(len(place)):
        for j in range(len(place)):
            a, b = place[i], place[j]
            if a >= 0 and b >= 0:
                moved = multiply((sums[0, 0, a], sums[1, 0, a]), (moves[0, j], moves[1, j]))
                value = add((sums[0, a, b], sums[1, a, b]), moved)
                if not intercept:
                    value = add(value, multiply((moves[0, i], 0.0), (moves[2, j], moves[3, j])))
                matrix[0, i, j], matrix[1, i, j] = value


@kernel
def _parameters(slopes: Array, sign: float, columns: Array, out: Array) -> bool:
    """Put sign·slopes and their intercept in the data's units. False on overflow."""
    target = columns.shape[1] - 1
    intercept = columns[_MEAN_HIGH, target], columns[_MEAN_LOW, target]
    finite = True
    for j in range(target):
        slope = sign * slopes[0, j] + 0.0, sign * slopes[1, j] + 0.0
        intercept = add(
            intercept, multiply(slope, (-columns[_MEAN_HIGH, j], -columns[_MEAN_LOW, j]))
        )
        exponent = columns[_EXPONENT, target] - columns[_EXPONENT, j]
        out[0, j + 1], out[1, j + 1] = shifted(slope[0], exponent), shifted(slope[1], exponent)
        lost = abs(out[0, j + 1]) < 1e-310 and abs(slope[0]) > 1e-15
        finite = finite and math.isfinite(out[0, j + 1]) and not lost
    out[0, 0] = shifted(intercept[0], columns[_EXPONENT, target])
    out[1, 0] = shifted(intercept[1], columns[_EXPONENT, target])
    return finite and math.isfinite(out[0, 0])


class OutOfRangeError(Exception):
    """A coefficient is too large or too small for a float64."""


class Scatter:
    """Σ w (z - mean)(z - mean)ᵀ for the terms and then the target. With no intercept, mean = 0.

    Everything here is in *scaled* units, z = x / 2^exponent and w = weight / 2^weight_exponent,
    so that no square overflows. *Slopes* are coefficients in those units; *parameters* are the
    intercept and then the coefficients, in the data's own units.
    """

    def __init__(self, moments: Moments, labels: Sequence[Label], intercept: bool) -> None:
        size = len(labels)
        self.moments, self.labels, self.intercept, self.terms = moments, labels, intercept, size - 1
        self.matrix = Extended(np.zeros((2, size, size)))
        self._columns = np.zeros((6, size))
        self._factor: Factor | None = None
        if labels == moments.labels:
            place = np.arange(1, size + 1)
            self._columns[_NOISE] = moments.precision
        else:
            index = {label: position for position, label in enumerate(moments.labels, 1)}
            place = np.array([index.get(label, -1) for label in labels])
            self._columns[_NOISE] = np.array([0.0, *moments.precision, 0.0])[place]
        _centre(moments.sums, moments.frame, place, intercept, self.matrix.parts, self._columns)

    @staticmethod
    def described(mean: Array, exponent: Array) -> Array:
        """The notes on columns that have these means and exponents, and no origin."""
        columns = np.zeros((6, len(mean)))
        columns[_MEAN_HIGH], columns[_EXPONENT] = mean, exponent
        return columns

    @property
    def factor(self) -> Factor:
        if self._factor is None:
            table, most_kept = self.matrix.parts.copy(), self.moments.rows - self.intercept
            rank = eliminate(
                table, self._columns[_NOISE], self.terms, min(most_kept, self.terms), False
            )
            self._factor = Factor(table, self.terms, rank)
        return self._factor

    @property
    def mean(self) -> Extended:
        return Extended(self._columns[:2])

    @property
    def exponent(self) -> Array:
        return np.asarray(self._columns[_EXPONENT], np.int64)

    @property
    def origin(self) -> Array:
        """In the data's units: a value near each column that huddles far from zero; else 0."""
        origin: Array = self._columns[_ORIGIN]
        return origin

    @property
    def noise(self) -> Array:
        """The norm of the error that rounding may have put in each column."""
        noise: Array = self._columns[_NOISE]
        return noise

    @property
    def weight(self) -> float:
        return float(self.moments.sums[0, 0, 0])

    @property
    def weight_exponent(self) -> int:
        return int(self.moments.frame[EXPONENT, 0])

    @property
    def unit_exponents(self) -> Array:
        """The power of two that takes each parameter from scaled units to the data's."""
        exponent = self.exponent
        exponents: Array = exponent[-1] - np.append(0, exponent[:-1])
        return exponents

    @property
    def df_resid(self) -> int:
        return self.moments.rows - self.factor.rank - self.intercept

    def times(self, mixture: Array) -> Array:
        """matrix · mixture, correctly rounded."""
        product: Array = (mixture @ self.matrix).high
        return product

    @property
    def diagonal(self) -> Array:
        return np.asarray(np.maximum(self.matrix.high.diagonal(), 0.0))

    def optimum(self) -> Extended:
        """The parameters that solve the normal equations."""
        return self._unscaled(self.factor.table[:, -1], -1.0)

    def parameters(self, slopes: Extended) -> Extended:
        """These slopes, with the intercept that puts the plane through the means."""
        return self._unscaled(slopes.parts, 1.0)

    def _unscaled(self, slopes: Array, sign: float) -> Extended:
        out = np.empty((2, self.terms + 1))
        if not _parameters(slopes.copy(), sign, self._columns, out):
            raise OutOfRangeError
        return Extended(out)

    def slopes(self, parameters: Extended) -> Extended:
        return parameters[1:].ldexp(-self.unit_exponents[1:])

    def squares(self, parameters: Extended) -> Array:
        """The scaled residual sum of squares of each row of parameters: (k, terms + 1) -> (k,)."""
        scaled = parameters.ldexp(-self.unit_exponents)
        mixture = Extended.of(np.ones(parameters.shape))  # of the columns, that gives a residual
        mixture[:, :-1] = -scaled[:, 1:]
        spread = ((mixture @ self.matrix) * mixture) @ np.ones(self.terms + 1)
        offset = (mixture @ self.mean - scaled[:, 0]).high
        with np.errstate(over="ignore", invalid="ignore"):
            squares = spread.high + self.weight * offset**2
            floor = (_ZERO_RESIDUAL * (np.abs(mixture.high) @ self._columns[_NORM])) ** 2
        return np.where((squares <= floor) & np.isfinite(floor), 0.0, squares)

    def rss(self, parameters: Extended) -> float:
        """The scaled residual sum of squares."""
        return float(self.squares(parameters[None, :])[0])

    @property
    def least_rss(self) -> float:
        return max(float(self.factor.table[0, -1, -1]), 0.0)

    @property
    def fits_perfectly(self) -> bool:
        """Whether rounding could explain all that the terms leave of the target."""
        return self.least_rss <= self.rounding(self.terms) ** 2

    def rounding(self, column: int) -> float:
        """The norm of what rounding could leave of a column, were it determined by earlier ones."""
        shares = np.abs(self.factor.regression(column).high)
        return float(self.noise[column] + shares @ self.noise[:-1])

    def cost(self, squares: Array | float) -> Array:
        """Scaled sums of squares as weighted mean squared errors, in the data's units."""
        with np.errstate(over="ignore"):
            cost: Array = np.ldexp(np.divide(squares, self.weight), 2 * self.exponent[-1])
        return cost
