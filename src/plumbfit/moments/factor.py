"""Gaussian elimination of a scatter matrix in double-double, which also finds its rank."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from plumbfit.native import vectors as v
from plumbfit.native.compiled import WORK_PER_CALL, Array, helper, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.pairs import Pair, add, divide, lanes_sum_error, multiply, sum_error
from plumbfit.native.panel import address
from plumbfit.native.vectors import LANES

_ROWS_AT_ONCE = 16  # that many rows share each read of an earlier row


@helper
def _add_multiple(to: int, source: int, lows: int, factor: Pair, count: int, rough: bool) -> None:
    """Add factor·source to `count` pairs. `lows` is the distance in bytes from highs to lows."""
    whole = 8 * (count - count % LANES)
    factor_high, factor_low = v.splat(factor[0]), v.splat(factor[1])
    for at in range(0, whole, 8 * LANES):
        x = v.load(source + at)
        old = v.load(to + at)
        if rough:
            v.store(to + at, v.times_plus(factor_high, x, old))
            continue
        high = v.times(factor_high, x)
        low = v.times_plus(factor_low, x, v.times_plus(factor_high, x, v.negative(high)))
        low = v.plus(
            v.times_plus(factor_high, v.load(source + lows + at), low), lanes_sum_error(old, high)
        )
        v.store(to + lows + at, v.plus(v.load(to + lows + at), low))
        v.store(to + at, v.plus(old, high))
    for at in range(whole, 8 * count, 8):
        term = multiply(factor, (v.read(source + at), v.read(source + lows + at)))
        before = v.read(to + at)
        v.write(to + lows + at, v.read(to + lows + at) + (term[1] + sum_error(before, term[0])))
        v.write(to + at, before + term[0])


def eliminate(
    table: Array, noise: Array, terms: int, most_kept: int, rough: bool, apart: bool = False
) -> int:
    """Regress each column on the kept ones among the first `terms`, in place. Gives the rank.

    Afterwards row i holds, left of the diagonal, minus the coefficients of that regression, and
    on the diagonal its residual sum of squares. A term is dependent, and gets 0 there, when the
    `noise` in the columns of its regression could explain its residual. If `rough`, this runs
    three times as fast, with float64's accuracy. If `apart`, no two columns past the terms meet.
    """
    size = table.shape[1]
    step = _ROWS_AT_ONCE * (1 + WORK_PER_CALL // (_ROWS_AT_ONCE * size * size + 1))
    rank = 0
    for first in range(0, size, step):
        rank = eliminate_rows(
            table, noise, terms, most_kept, rough, apart, first, first + step, rank
        )
    return rank


@kernel
def eliminate_rows(
    table: Array,
    noise: Array,
    terms: int,
    most_kept: int,
    rough: bool,
    apart: bool,
    begin: int,
    end: int,
    rank: int,
) -> int:
    size = table.shape[1]
    start, lows = address(table), 8 * size * size
    for first in range(begin, min(end, size), _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, size)
        for i in range(first, last):
            for j in range(i):
                table[0, i, j] = table[1, i, j] = 0.0
        for k in range(last):
            if k >= first:
                for j in range(size):
                    if not apart or j == k or min(j, k) < terms:
                        parts = (table[0, k, j], 0.0), (table[1, k, j], 0.0)
                        table[0, k, j], table[1, k, j] = add(parts[0], parts[1])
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
                    to = start + 8 * size * i
                    source = start + 8 * size * k
                    _add_multiple(to, source, lows, factor, k, rough)
                    reach = 1 if apart and i >= terms else size - i
                    _add_multiple(to + 8 * i, source + 8 * i, lows, factor, reach, rough)
    return rank


def _unit_lower(parts: Array) -> Array:
    """The lower triangle of each, with ones on the first's diagonal. np.tril is slow to start."""
    size = parts.shape[1]
    places = np.arange(size)
    rows = np.where(places[:, None] > places, parts, 0.0)
    rows[0].flat[:: size + 1] = 1.0
    return rows


@dataclass(slots=True)
class Factor:
    """A matrix S after `eliminate`: V S Vᵀ is diagonal, for the unit lower triangle V."""

    table: Array
    terms: int
    rank: int

    @classmethod
    def of(
        cls, matrix: Extended, terms: int, noise: Array | None = None, rough: bool = False
    ) -> Factor:
        table = matrix.parts.copy()
        noise = np.zeros(table.shape[1]) if noise is None else noise
        return cls(table, terms, eliminate(table, noise, terms, terms, rough))

    @property
    def pivots(self) -> Array:
        """Each term's residual sum of squares after the earlier ones; 0 if it is dependent."""
        pivots: Array = self.table[0].diagonal()[: self.terms]
        return pivots

    @property
    def kept(self) -> Array:
        return self.pivots.nonzero()[0]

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
        rows = _unit_lower(self.table[:, : self.terms, : self.terms])
        return Extended(rows if self.rank == self.terms else rows[:, self.kept])

    def whitener(self) -> Array:
        """W, with W S Wᵀ = I and WᵀW = S⁻¹ on the kept terms: (rank, terms)."""
        [rows] = _unit_lower(self.table[:1, : self.terms, : self.terms])
        kept = slice(None) if self.rank == self.terms else self.kept
        whitener: Array = rows[kept] / np.sqrt(self.pivots[kept])[:, None]
        return whitener

    def solve(self, right: Extended) -> Extended:
        """S⁻¹·right, with zeros for the dependent terms."""
        triangle = self.triangle()
        kept = self.kept
        return (triangle @ right / Extended(self.table[:, kept, kept])) @ triangle
