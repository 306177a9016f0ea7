"""Sparse problems too wide for the moments: the rows stand in for them.

SciPy's conjugate gradients solve the normal equations on columns of equal length, and are then
restarted from the true residual, which recovers the digits that normal equations lose.
"""

from __future__ import annotations

import math

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.block import TARGET, Block
from plumbfit.moments.compiled import Array, kernel
from plumbfit.moments.extended import Extended
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.moments.threads import share_out

_SLABS = 8
_MOST_RESTARTS = 8


@kernel
def _standardise(
    starts: Array, columns: Array, values: Array, weights: Array, intercept: bool, notes: Array
) -> None:
    """Scale `values` by powers of two; note each column's exponent, mean and centred squares."""
    exponents, means, squares = notes[0], notes[1], notes[2]
    scales, stored, counts = np.zeros(len(means)), np.zeros(len(means)), np.zeros(len(means))
    for k in range(len(values)):
        scales[columns[k]] = max(scales[columns[k]], abs(values[k]))
    for j in range(len(scales)):
        exponents[j] = max(math.frexp(scales[j])[1], -1000)
        scales[j] = math.ldexp(1.0, -int(exponents[j]))
    total = weights.sum()
    for row in range(len(weights)):
        for k in range(starts[row], starts[row + 1]):
            values[k] *= scales[columns[k]]
            means[columns[k]] += weights[row] * values[k] * intercept / total
    # Stored entries and implied zeros are summed apart, so that nothing cancels.
    for row in range(len(weights)):
        for k in range(starts[row], starts[row + 1]):
            j = columns[k]
            squares[j] += weights[row] * (values[k] - means[j]) ** 2
            stored[j] += weights[row]
            counts[j] += 1.0
    for j in range(len(means)):
        if counts[j] < len(weights):
            squares[j] += max(total - stored[j], 0.0) * means[j] ** 2


@kernel
def _products(
    starts: Array,
    columns: Array,
    values: Array,
    weights: Array,
    target: Array,
    mixture: Array,
    level: float,
    out: Array,
) -> None:
    """With r = level + mixture·[x y], add Σ w·r·[x y 1 r] over these rows to `out`."""
    share, with_target, with_ones, with_itself = mixture[-1], 0.0, 0.0, 0.0
    for row in range(len(weights)):
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        residual = level + share * target[row]
        for k in range(first, last):
            residual += values[k] * mixture[columns[k]]
        pull = weights[row] * residual
        for k in range(first, last):
            out[columns[k]] += values[k] * pull
        with_target += pull * target[row]
        with_ones += pull
        with_itself += pull * residual
    out[-3], out[-2], out[-1] = with_target, with_ones, with_itself


class SparseScatter(Scatter):
    """A scatter matrix that is never formed. It has no `matrix` or `factor`.

    It rescales the block's sparse values in place.
    """

    def __init__(self, block: Block, target_moments: Moments, intercept: bool) -> None:
        starts, columns, values, width = block.sparse
        target = Scatter(target_moments, (TARGET,), intercept)
        self.moments, self.labels = target_moments, (*range(width), TARGET)
        self.intercept, self.terms = intercept, width
        weights = np.ones(block.rows) if block.weights is None else block.weights
        self._weights = np.ldexp(weights, -self.weight_exponent)
        self._rows = starts, columns.astype(np.uint32), values
        exponent, mean, squares = notes = np.zeros((3, width))
        _standardise(*self._rows, self._weights, intercept, notes)
        noise = (max(block.precision[-1], 1e-11) * mean) ** 2 * self.weight
        self._diagonal = np.append(np.where(squares > noise, squares, 0.0), target.diagonal)
        y = sum(array.astype(np.float64) for array in block.dense)
        self._target = np.ldexp(y, -target.exponent[0]) - target.mean.high[0]
        self._columns = self.described(
            np.append(mean, target.mean.high), np.append(exponent, target.exponent)
        )

    @property
    def diagonal(self) -> Array:
        return self._diagonal

    def _sums(self, mixture: Array) -> Array:
        """The products of a mixture of the centred columns with [terms, target, 1, itself]."""
        starts, columns, values = self._rows
        mean, out = self.mean.high[:-1], np.zeros((_SLABS, self.terms + 3))
        level = -np.einsum("i,i", mean, mixture[:-1])

        def fill(number: int) -> None:
            first, last = (len(self._target) * n // _SLABS for n in (number, number + 1))
            rows = self._weights[first:last], self._target[first:last]
            _products(starts[first:], columns, values, *rows, mixture, level, out[number])

        share_out(fill, _SLABS)
        sums: Array = out.sum(axis=0)
        sums[:-3] -= mean * sums[-2]
        return sums

    def times(self, mixture: Array) -> Array:
        return self._sums(mixture)[:-2]

    def squares(self, parameters: Extended) -> Array:
        points = parameters.ldexp(-self.unit_exponents).high
        with np.errstate(over="ignore", invalid="ignore"):
            mixtures = np.column_stack([-points[:, 1:], np.ones(len(points))])
            offsets = mixtures @ self.mean.high - points[:, 0]
            return np.array(
                [self._sums(mixture)[-1] for mixture in mixtures] + self.weight * offsets**2
            )

    def unit_scales(self, l2: Array) -> Array:
        """What gives each column length 1; 0 for a constant one."""
        squares = self._diagonal[:-1]
        scales: Array = (squares > 0) / np.sqrt(np.where(squares > 0, squares + l2, 1.0))
        return scales

    def unit_times(self, scales: Array, l2: Array, vector: Array) -> Array:
        """The terms' scatter plus the ridge, on rescaled columns, times a vector."""
        slopes = scales * vector.ravel()
        product: Array = scales * (self.times(np.append(slopes, 0.0))[:-1] + l2 * slopes)
        return product

    def slopes_for(self, l2: Array) -> Extended:
        """The slopes that minimise rss + l2·slopes²."""
        from scipy.sparse.linalg import LinearOperator, cg

        scales, slopes, most = self.unit_scales(l2), np.zeros(self.terms), 1000 + 4 * self.terms

        def damped(vector: Array) -> Array:
            # Rounding leaves a little along dependent columns, which must not be divided by zero.
            return self.unit_times(scales, l2, vector) + 1e-13 * vector

        operator = LinearOperator((self.terms, self.terms), damped, dtype=float)
        floor = 1e-15 * math.sqrt(self._diagonal[-1])
        for _ in range(_MOST_RESTARTS):
            downhill = scales * (self.times(np.append(-slopes, 1.0))[:-1] - l2 * slopes)
            step, unfinished = cg(operator, downhill, rtol=1e-7, atol=floor, maxiter=most)
            slopes += scales * step
            if unfinished:
                break
            if np.abs(step).max() <= 1e-5 * np.abs(slopes / np.where(scales, scales, 1)).max():
                return Extended.of(slopes)
        raise FitError(
            "The sparse solver did not converge: the columns are nearly dependent. Add a ridge "
            "penalty, such as penalty=pf.Ridge(1.0)."
        )
