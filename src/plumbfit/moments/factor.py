"""Gaussian elimination of a scatter matrix in double-double, which also finds its rank."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from plumbfit.moments.compiled import Array, helper, kernel
from plumbfit.moments.extended import Extended
from plumbfit.moments.pairs import add, divide, multiply, sum_error

_ROWS_AT_ONCE = 16  # that many rows share each read of an earlier row


@helper
def _add_multiple(
    table: Array, i: int, k: int, factor: tuple[float, float], start: int, stop: int
) -> None:
    highs, lows = table[0, i, start:stop], table[1, i, start:stop]
    from_highs, from_lows = table[0, k, start:stop], table[1, k, start:stop]
    for j in range(stop - start):
        high, low = multiply(factor, (from_highs[j], from_lows[j]))
        lows[j] += sum_error(highs[j], high) + low
        highs[j] += high


@kernel
def eliminate(table: Array, noise: Array, terms: int, most_kept: int) -> int:
    """Regress each column on the kept ones among the first `terms`, in place. Gives the rank.

    Afterwards row i holds, left of the diagonal, minus the coefficients of that regression, and
    on the diagonal its residual sum of squares. A term is dependent, and gets 0 there, when the
    `noise` in the columns of its regression could explain its residual.
    """
    size, rank = table.shape[1], 0
    for first in range(0, size, _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, size)
        for i in range(first, last):
            for j in range(i):
                table[0, i, j] = table[1, i, j] = 0.0
        for k in range(last):
            if k >= first:
                for j in range(size):
                    table[0, k, j], table[1, k, j] = add(
                        (table[0, k, j], 0.0), (table[1, k, j], 0.0)
                    )
                if k < terms:
                    explained = noise[k]
                    for j in range(k):
                        explained += abs(table[0, k, j]) * noise[j]
                    if rank < most_kept and table[0, k, k] > explained * explained:
                        rank += 1
                    else:
                        table[0, k, k] = table[1, k, k] = 0.0
            if k < terms and table[0, k, k] != 0.0:
                inverse = divide((-1.0, 0.0), (table[0, k, k], table[1, k, k]))
                for i in range(max(first, k + 1), last):
                    factor = multiply(inverse, (table[0, k, i], table[1, k, i]))
                    table[0, i, k], table[1, i, k] = factor
                    for start, stop in ((k - k, k), (i, size)):
                        _add_multiple(table, i, k, factor, start, stop)
    return rank


class Factor(NamedTuple):
    """A matrix S after `eliminate`: V S Vᵀ is diagonal, for the unit lower triangle V."""

    table: Array
    terms: int
    rank: int

    @classmethod
    def of(cls, matrix: Extended, terms: int, noise: Array | None = None) -> Factor:
        table = matrix.parts.copy()
        noise = np.zeros(table.shape[1]) if noise is None else noise
        return cls(table, terms, eliminate(table, noise, terms, terms))

    @property
    def pivots(self) -> Array:
        """Each term's residual sum of squares after the earlier ones; 0 if it is dependent."""
        return np.diagonal(self.table[0])[: self.terms]

    @property
    def kept(self) -> Array:
        return np.flatnonzero(self.pivots)

    @property
    def dependent(self) -> tuple[int, ...]:
        return () if self.rank == self.terms else tuple(np.flatnonzero(self.pivots == 0).tolist())

    def regression(self, column: int) -> Extended:
        """The coefficients of a column on the kept terms before it."""
        coefficients = np.zeros((2, self.terms))
        reach = min(column, self.terms)
        coefficients[:, :reach] -= self.table[:, column, :reach]
        return Extended(coefficients)

    def triangle(self) -> Extended:
        """The rows of V for the kept terms: (rank, terms)."""
        rows = np.tril(self.table[:, : self.terms, : self.terms], -1)
        np.fill_diagonal(rows[0], 1.0)
        return Extended(rows if self.rank == self.terms else rows[:, self.kept])

    def whitener(self) -> Array:
        """W, with W S Wᵀ = I and WᵀW = S⁻¹ on the kept terms: (rank, terms)."""
        rows = np.tril(self.table[0, : self.terms, : self.terms], -1)
        np.fill_diagonal(rows, 1.0)
        kept = self.kept
        whitener: Array = rows[kept] / np.sqrt(self.pivots[kept])[:, None]
        return whitener

    def solve(self, right: Extended) -> Extended:
        """S⁻¹·right, with zeros for the dependent terms."""
        triangle, kept = self.triangle(), self.kept
        return (triangle @ right / Extended(self.table[:, kept, kept])) @ triangle
