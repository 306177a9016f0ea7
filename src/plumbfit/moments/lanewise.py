"""Many small least-squares fits at once, one in each lane of a vector.

The rules are those of `Scatter`, `eliminate` and `Statistics`, without their branches: where a lane
must skip a step, a mask of 0 or 1 multiplies it. Column 0 is the ones, and the target is last.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from plumbfit.moments.scatter import RESOLUTION, ZERO_RESIDUAL
from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.pairs import (
    PAIR_BYTES,
    Pair,
    add,
    divide,
    lanes_sum_error,
    load_lanes,
    multiply,
    store_lanes,
    subtract,
)
from plumbfit.native.panel import STEP, address, aligned_zeros
from plumbfit.native.vectors import LANES

# The caller gives each column the first four. The scale of column 0 is that of the weights.
ORIGIN, SCALE, PRECISION, ACTIVE, _NOISE, _NORM, _KEPT, _INVERSE = range(8)
COLUMN_BYTES = 8 * STEP
# The rows of the results: these, and then each of the next four for every parameter in turn.
# DF is that of the tests, or NaN. DEPENDENT counts terms; a caller that doubts a lane makes it NaN.
R_SQUARED, DF, DEPENDENT = range(3)
ESTIMATE, STDERR, HIGH, LOW = range(4)  # the last two are of the parameters as they were solved for
_OVERALL = 3


class Lanes(NamedTuple):
    """The last axis of each array holds the fits."""

    sums: Array  # (columns + 1, columns + 1, 2): the caller fills the upper triangle
    columns: Array
    rows: Array
    results: Array
    basis: Array  # from the parameters to the estimates; empty if they are the same
    intercept: bool
    known_noise: bool

    @classmethod
    def of(cls, terms: int, intercept: bool, basis: Extended | None, known_noise: bool) -> Lanes:
        size = terms + 3
        return cls(
            aligned_zeros((size, size, 2, LANES)),
            aligned_zeros((size, 8, LANES)),
            np.zeros(LANES),
            np.zeros((_OVERALL + 4 * (terms + 1), LANES)),
            np.zeros((2, 0, 0)) if basis is None else basis.parts.copy(),
            intercept,
            known_noise,
        )


def result_rows(kind: int, terms: int) -> Array:
    """Of the intercept, and then of each term."""
    return _OVERALL + kind + 4 * np.arange(terms + 1)


@helper
def _cell(table: tuple[int, int, int], i: int, j: int) -> int:
    """`table` is (the address of the sums, their size, the address of the columns)."""
    return table[0] + (i * table[1] + j) * PAIR_BYTES


@helper
def _field(table: tuple[int, int, int], column: int, field: int) -> int:
    return table[2] + column * COLUMN_BYTES + field * STEP


@helper
def _exact(values: Any) -> Pair:
    return values, v.splat(0.0)


@helper
def _masked(pair: Pair, mask: Any) -> Pair:
    return v.times(pair[0], mask), v.times(pair[1], mask)


@helper
def _measure_columns(table: tuple[int, int, int], intercept: bool) -> None:
    weight = v.load(_cell(table, 0, 0))
    for j in range(1, table[1] - 1):
        origin = v.load(_field(table, j, ORIGIN))
        total = v.load(_cell(table, 0, j))
        squares = v.load(_cell(table, j, j))
        about_zero = v.times_plus(
            origin, v.times_plus(origin, weight, v.plus(total, total)), squares
        )
        raw = v.root(v.magnitude(about_zero))
        norm = v.root(v.magnitude(squares)) if intercept else raw
        of_type = v.times(v.load(_field(table, j, PRECISION)), raw)
        v.store(_field(table, j, _NORM), norm)
        v.store(_field(table, j, _NOISE), v.times_plus(v.splat(RESOLUTION), norm, of_type))


@helper
def _without_intercept(table: tuple[int, int, int]) -> None:
    """Measure from zero. The ones follow the target, to show whether the terms hold a constant."""
    ones = table[1] - 1
    weight = load_lanes(_cell(table, 0, 0))
    store_lanes(_cell(table, ones, ones), weight)
    v.store(_field(table, ones, _NOISE), v.times(v.splat(RESOLUTION), v.root(weight[0])))
    for j in range(1, ones):
        origin = _exact(v.load(_field(table, j, ORIGIN)))
        total = add(load_lanes(_cell(table, 0, j)), multiply(origin, weight))
        store_lanes(_cell(table, j, ones), total)
        for i in range(1, j + 1):
            at = _cell(table, i, j)
            value = add(load_lanes(at), multiply(origin, load_lanes(_cell(table, 0, i))))
            other_origin = _exact(v.load(_field(table, i, ORIGIN)))
            store_lanes(at, add(value, multiply(other_origin, total)))


@helper
def _rounding(table: tuple[int, int, int], row: int, field: int, terms: int) -> Any:
    """Its own `field`, plus that of each term times the term's share in it."""
    total = v.load(_field(table, row, field))
    for j in range(1, min(row, terms + 1)):
        share = v.magnitude(v.load(_cell(table, row, j)))
        total = v.times_plus(share, v.load(_field(table, j, field)), total)
    return total


@helper
def _eliminate(table: tuple[int, int, int], first: int, rows: Any) -> Any:
    """As `eliminate` does, from column `first` on. Gives the rows less the rank."""
    terms = table[1] - 3
    end = terms + 2 + first
    one = v.splat(1.0)
    for k in range(first, terms + 1):
        pivot = load_lanes(_cell(table, k, k))
        kept = one
        if k:
            noise = _rounding(table, k, _NOISE, terms)
            has_room = v.times(v.exceeds(rows, v.splat(0.0)), v.load(_field(table, k, ACTIVE)))
            kept = v.times(v.exceeds(pivot[0], v.times(noise, noise)), has_room)
        rows = v.minus(rows, kept)
        pivot = _masked(pivot, kept)
        inverse = divide(_exact(v.negative(kept)), (v.plus(pivot[0], v.minus(one, kept)), pivot[1]))
        v.store(_field(table, k, _KEPT), kept)
        v.store(_field(table, k, _INVERSE), v.magnitude(inverse[0]))
        for i in range(k + 1, end):
            factor = multiply(inverse, load_lanes(_cell(table, k, i)))
            store_lanes(_cell(table, i, k), (v.plus(*factor), lanes_sum_error(*factor)))
            for start, stop in (first, k), (i, end):
                for j in range(start, stop):
                    at = _cell(table, i, j)
                    change = multiply(factor, load_lanes(_cell(table, k, j)))
                    store_lanes(at, add(load_lanes(at), change))
    return rows


@helper
def _restate_intercept(table: tuple[int, int, int], row: int, intercept: bool) -> None:
    """Put the row's share of the ones as it is with the columns measured from zero."""
    share = _exact(v.splat(0.0))
    if intercept:
        share = load_lanes(_cell(table, row, 0))
        for j in range(1, row + 1):
            origin = _exact(v.load(_field(table, j, ORIGIN)))
            share = subtract(share, multiply(load_lanes(_cell(table, row, j)), origin))
    store_lanes(_cell(table, row, 0), share)


@helper
def _ratio(table: tuple[int, int, int], above: int, below: int) -> Any:
    """Of two columns' scales."""
    one = v.splat(1.0)
    scale = v.load(_field(table, above, SCALE)) if above else one
    return v.over(scale, v.load(_field(table, below, SCALE)) if below else one)


@helper
def _change_basis(table: tuple[int, int, int], basis: Array, first: int) -> None:
    """The basis is an upper triangle with ones on its diagonal."""
    for a in range(basis.shape[1]):
        for j in range(a + 1, basis.shape[1]):
            if basis[0, a, j]:
                share = _masked(
                    (v.splat(basis[0, a, j]), v.splat(basis[1, a, j])), _ratio(table, a, j)
                )
                for row in range(max(j, first), table[1] - 1):
                    at = _cell(table, row, a)
                    change = multiply(share, load_lanes(_cell(table, row, j)))
                    store_lanes(at, add(load_lanes(at), change))


@helper
def _clear_dependent(table: tuple[int, int, int]) -> None:
    """Higher powers hand a share to a dependent term. Pass it to those that determine it."""
    target = table[1] - 2
    for term in range(target - 1, 0, -1):
        is_dependent = v.minus(v.splat(1.0), v.load(_field(table, term, _KEPT)))
        for row in range(term + 1, target + 1):
            share = _masked(load_lanes(_cell(table, row, term)), is_dependent)
            for j in range(term + 1):
                at = _cell(table, row, j)
                change = multiply(share, load_lanes(_cell(table, term, j)))
                store_lanes(at, subtract(load_lanes(at), change))


@helper
def _or_nan(values: Any, mask: Any) -> Any:
    return v.over(v.times(values, mask), mask)


@kernel
def solve_lanes(lanes: Lanes) -> None:
    """Fill the `results`. A term that is not `ACTIVE` is no part of that lane's model."""
    table = address(lanes.sums), len(lanes.sums), address(lanes.columns)
    results = address(lanes.results)
    target = len(lanes.sums) - 2
    first = 0 if lanes.intercept else 1
    zero, one = v.splat(0.0), v.splat(1.0)

    _measure_columns(table, lanes.intercept)
    total = load_lanes(_cell(table, 0, target))
    mean = divide(total, load_lanes(_cell(table, 0, 0)))
    spread = subtract(load_lanes(_cell(table, target, target)), multiply(total, mean))[0]
    if not lanes.intercept:
        _without_intercept(table)
    about_zero = v.load(_cell(table, target, target))
    df = _eliminate(table, first, v.load(address(lanes.rows)))
    has_df = v.exceeds(df, zero)

    rss = v.larger(v.load(_cell(table, target, target)), zero)
    noise = _rounding(table, target, _NOISE, target - 1)
    df_tests = _or_nan(df, v.exceeds(rss, v.times(noise, noise)))
    floor = v.times(v.splat(ZERO_RESIDUAL), _rounding(table, target, _NORM, target - 1))
    rss = v.times(rss, v.exceeds(rss, v.times(floor, floor)))
    if not lanes.intercept:
        noise = _rounding(table, target + 1, _NOISE, target - 1)
        left = v.load(_cell(table, target + 1, target + 1))
        is_centred = v.times(v.minus(one, v.exceeds(left, v.times(noise, noise))), has_df)
        spread = v.times_plus(spread, is_centred, v.times(about_zero, v.minus(one, is_centred)))
    noise = v.load(_field(table, target, _NOISE))
    varies = v.exceeds(spread, v.times(noise, noise))
    v.store(results + R_SQUARED * STEP, _or_nan(v.minus(one, v.over(rss, spread)), varies))
    variance = v.over(v.times(rss, has_df), df)
    if lanes.known_noise:
        scale = v.load(_field(table, target, SCALE))
        variance = v.over(one, v.times(v.times(scale, scale), v.load(_field(table, 0, SCALE))))
        df_tests = v.splat(np.inf)
    v.store(results + DF * STEP, df_tests)

    for row in range(target + 1):
        store_lanes(_cell(table, row, row), _exact(one))
        _restate_intercept(table, row, lanes.intercept)
    for j in range(target):
        at = results + (_OVERALL + 4 * j + HIGH) * STEP
        ratio = v.negative(_ratio(table, target, j))
        ratio = _or_nan(ratio, v.load(_field(table, j, ACTIVE))) if j else ratio
        store_lanes(at, _masked(load_lanes(_cell(table, target, j)), ratio))
    if lanes.basis.size:
        _change_basis(table, lanes.basis, first)
        _clear_dependent(table)

    dependent = zero
    for j in range(target):
        at = results + (_OVERALL + 4 * j) * STEP
        ratio = _ratio(table, target, j)
        estimate = v.minus(zero, v.times(v.load(_cell(table, target, j)), ratio))
        squares = zero
        for row in range(j, target):
            share = v.load(_cell(table, row, j))
            squares = v.times_plus(
                v.times(share, share), v.load(_field(table, row, _INVERSE)), squares
            )
        kept = v.load(_field(table, j, _KEPT))
        active = v.load(_field(table, j, ACTIVE)) if j else kept
        stderr = v.times(v.root(v.times(squares, variance)), ratio)
        v.store(at + ESTIMATE * STEP, _or_nan(estimate, active) if j else estimate)
        v.store(at + STDERR * STEP, _or_nan(stderr, kept))
        dependent = v.plus(dependent, v.minus(active, kept))
    v.store(results + DEPENDENT * STEP, dependent)


@helper
def deliver(results: Array, wanted: Array, positions: Array, out: Array) -> None:
    """Copy the `wanted` rows of the first lanes' results to these columns of `out`."""
    for row in range(len(wanted)):
        source, to = results[wanted[row]], out[row]
        for lane in range(len(positions)):
            to[np.uint64(positions[lane])] = source[lane]
