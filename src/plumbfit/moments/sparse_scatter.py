"""Sparse problems too wide for the moments: the rows stand in for them.

SciPy's conjugate gradients solve the normal equations on columns of equal length, and are then
restarted from the true residual, which recovers the digits that normal equations lose.
"""

from __future__ import annotations

import math

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.block import Block
from plumbfit.moments.operator import COLUMN_EXPONENT, MEAN_HIGH, ScatterOperator
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.working import WorkingRows
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.threads import share_out

_SLABS = 8
_MOST_RESTARTS = 8


@kernel
def _standardise(
    starts: Array, columns: Array, values: Array, weights: Array, intercept: bool, summary: Array
) -> None:
    """Scale `values` by powers of two; note each column's exponent, mean and centred squares."""
    exponents = summary[0]
    means = summary[1]
    squares = summary[2]
    scales = np.zeros(len(means))
    stored = np.zeros(len(means))
    counts = np.zeros(len(means))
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
    share = mixture[-1]
    with_target = 0.0
    with_ones = 0.0
    with_itself = 0.0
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
    out[-3] = with_target
    out[-2] = with_ones
    out[-1] = with_itself


class SparseScatter(ScatterOperator):
    """The scatter of a block's sparse columns and one of its targets."""

    def __init__(self, block: Block, target: Scatter) -> None:
        """`target` is the scatter of the target alone. The sparse values are rescaled in place."""
        starts, columns, values, width = block.sparse
        super().__init__(target.moments, (*range(width), *target.labels), target.intercept)
        working = WorkingRows(target)
        self._weights = working.weights(block) * np.ones(block.rows)
        [self._target] = working.centred(block.dense_part())
        self._rows = starts, columns.astype(np.uint32), values
        exponent, mean, squares = summary = np.zeros((3, width))
        _standardise(*self._rows, self._weights, self.intercept, summary)
        noise = (max(block.precision[-1], 1e-11) * mean) ** 2 * self.weight
        self._diagonal = np.append(np.where(squares > noise, squares, 0.0), target.diagonal)
        self.columns[MEAN_HIGH] = np.append(mean, target.mean.high)
        self.columns[COLUMN_EXPONENT] = np.append(exponent, target.units.column_exponents)

    @property
    def dependent(self) -> tuple[int, ...]:
        """Only the terms that are always zero are known to be."""
        empty = (self._diagonal == 0) & (self.mean.high == 0)
        return tuple(np.flatnonzero(empty[:-1]).tolist())

    @property
    def diagonal(self) -> Array:
        return self._diagonal

    def _sums(self, mixture: Array) -> Array:
        """The products of a mixture of the centred columns with [terms, target, 1, itself]."""
        starts, columns, values = self._rows
        mean = self.mean.high[:-1]
        out = np.zeros((_SLABS, self.terms + 3))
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
        points = self.units.working_parameters(parameters).high
        with np.errstate(over="ignore", invalid="ignore"):
            mixtures = np.column_stack([-points[:, 1:], np.ones(len(points))])
            offsets = mixtures @ self.mean.high - points[:, 0]
            return np.array(
                [self._sums(mixture)[-1] for mixture in mixtures] + self.weight * offsets**2
            )

    def ridge_slopes(self, l2: Array) -> Extended:
        from scipy.sparse.linalg import LinearOperator, cg

        scales = self.unit_scales(l2)
        slopes = np.zeros(self.terms)
        most = 1000 + 4 * self.terms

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
