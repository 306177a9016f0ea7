"""Sparse problems too wide for the moments: the rows stand in for them, and SciPy's LSMR solves."""

from __future__ import annotations

from typing import Any

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.block import TARGET, Block
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments

_TOLERANCE = 1e-14


class SparseScatter(Scatter):
    """A scatter matrix that is never formed. It has no `matrix` or `factor`."""

    def __init__(self, block: Block, target_moments: Moments, intercept: bool) -> None:
        from scipy.sparse import csr_array

        starts, columns, values, width = block.sparse
        target = Scatter(target_moments, (TARGET,), intercept)
        self.moments, self.labels, self.intercept, self.terms = (
            target_moments,
            (*range(width), TARGET),
            intercept,
            width,
        )
        peaks = np.zeros(width)
        np.maximum.at(peaks, columns, np.abs(values))
        exponent = np.maximum(np.frexp(peaks)[1], -1000)
        values = values * np.ldexp(1.0, -exponent)[columns]
        weights = np.ones(block.rows) if block.weights is None else block.weights
        weights = np.ldexp(weights, -self.weight_exponent)
        self._roots, per_entry = np.sqrt(weights), np.repeat(weights, np.diff(starts))
        mean = np.bincount(columns, per_entry * values, width) / self.weight * intercept
        # Stored entries and implied zeros are summed apart, so that nothing cancels.
        absent = np.maximum(self.weight - np.bincount(columns, per_entry, width), 0.0)
        absent[np.bincount(columns, minlength=width) == block.rows] = 0.0
        squares = (
            np.bincount(columns, per_entry * (values - mean[columns]) ** 2, width)
            + absent * mean**2
        )
        noise = (max(block.precision[-1], 1e-13) * mean) ** 2 * self.weight
        self._diagonal = np.append(np.where(squares > noise, squares, 0.0), target.diagonal)
        index = np.int32 if len(values) < 2**31 else np.int64
        self._rows = csr_array(
            (values * np.sqrt(per_entry), columns.astype(index), starts.astype(index)),
            (block.rows, width),
        )
        y = np.ldexp(sum(array.astype(np.float64) for array in block.dense), -target.exponent[0])
        self._target = self._roots * (y - target.mean.high[0])
        self._columns = self.described(
            np.append(mean, target.mean.high), np.append(exponent, target.exponent)
        )

    @property
    def diagonal(self) -> Array:
        return self._diagonal

    def _fitted(self, slopes: Array) -> Array:
        fitted: Array = self._rows @ slopes
        fitted -= (self.mean.high[:-1] @ slopes) * self._roots
        return fitted

    def _products(self, values: Array) -> Array:
        products: Array = self._rows.T @ values - self.mean.high[:-1] * np.einsum(
            "i,i", self._roots, values
        )
        return products

    def times(self, mixture: Array) -> Array:
        values = self._fitted(mixture[:-1]) + mixture[-1] * self._target
        return np.append(self._products(values), self._target @ values)

    def squares(self, parameters: Extended) -> Array:
        totals = []
        for point in parameters.ldexp(-self.unit_exponents).high:
            offset = self.mean.high[-1] - self.mean.high[:-1] @ point[1:] - point[0]
            with np.errstate(over="ignore", invalid="ignore"):
                totals.append(
                    ((self._target - self._fitted(point[1:])) ** 2).sum() + self.weight * offset**2
                )
        return np.array(totals)

    def unit_scales(self, l2: Array) -> Array:
        """What gives each column length 1; 0 for a constant one."""
        squares = self._diagonal[:-1]
        scales: Array = (squares > 0) / np.sqrt(np.where(squares > 0, squares + l2, 1.0))
        return scales

    def slopes_for(self, l2: Array) -> Extended:
        """The slopes that minimise rss + l2·slopes²."""
        from scipy.sparse.linalg import LinearOperator, lsmr

        rows, scales = len(self._target), self.unit_scales(l2)
        ridge = np.sqrt(l2) * scales if l2.any() else np.zeros(0)  # rows of its own, below the data

        def forward(x: Array) -> Array:
            fitted = self._fitted(scales * x)
            return np.append(fitted, ridge * x) if ridge.size else fitted

        def backward(r: Array) -> Any:
            return scales * self._products(r[:rows]) + (ridge * r[rows:] if ridge.size else 0.0)

        operator = LinearOperator((rows + ridge.size, self.terms), forward, backward, dtype=float)
        most = 1000 + 4 * self.terms
        target = np.append(self._target, np.zeros(ridge.size))
        solution, ending, *_ = lsmr(
            operator, target, atol=_TOLERANCE, btol=_TOLERANCE, conlim=0, maxiter=most
        )
        if ending in {3, 6, 7}:
            raise FitError(
                f"The sparse solver did not converge in {most:,} steps: the columns are nearly "
                "dependent. Add a ridge penalty, such as penalty=pf.Ridge(1.0)."
            )
        return Extended.of(scales * solution)
