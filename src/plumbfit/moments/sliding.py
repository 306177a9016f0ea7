"""The least-squares fit of each window of some rows.

Subtracting the row that leaves would keep its rounding for good, so nothing is subtracted. As in
van Herk's method, the windows that share a *pivot* row are the sums from each one's start up to the
pivot, plus those from the pivot to each one's end. Every row is then added twice, at any length.

A *state* holds such sums: vectors of the columns' origins and digits, and then a row of pairs of
vectors for each column. A laid-out *row* holds its highs, lows and digits. Column 0 is the ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plumbfit.moments import lanewise
from plumbfit.moments.block import Block, Label
from plumbfit.moments.lanewise import Lanes, deliver, solve_lanes
from plumbfit.moments.precision import DOUBLE, FLOAT32_PRECISION, SHORT, digits_used, true_precision
from plumbfit.moments.scatter import RESOLUTION
from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.pairs import PAIR_BYTES, add, load_lanes, multiply, store_lanes
from plumbfit.native.panel import (
    COLUMN,
    ROWS,
    STEP,
    address,
    aligned,
    aligned_zeros,
    gather,
    new_panel,
)
from plumbfit.native.vectors import LANES

# The sums are not scaled, so values that are not zero must lie within these factors of 1.
WIDEST_VALUES, WIDEST_WEIGHTS = 1e100, 1e50
_HIGHS, _LOWS, _DIGITS = range(3)
_STATES_AHEAD = 4  # the states of a long window outgrow the cache


def _padded(columns: int) -> int:
    return -(-columns // LANES) * LANES


def state_size(terms: int) -> int:
    return 2 * _padded(terms + 2) * (terms + 3)


class Laid(NamedTuple):
    """Rows as the kernel reads them. A row of zeros lies before them, and one after."""

    rows: Array
    weights: Array | None
    precision: Array  # of each column's type
    is_extreme: Array  # for each row: whether it is too large or too small for the sums


@helper
def _grade(row: int, line: int, precision: Array) -> bool:
    """Fill in each value's digits. Gives whether the row is extreme."""
    v.write(row, 1.0)
    is_extreme = False
    for j in range(1, len(precision)):
        size = abs(v.read(row + 8 * j))
        is_extreme |= (size > WIDEST_VALUES) | ((size < 1 / WIDEST_VALUES) & (size != 0.0))
        is_rounded = precision[j] == FLOAT32_PRECISION and size >= 2**24
        digits = digits_used(row + 8 * j, 1, SHORT)
        v.write(row + _DIGITS * line + 8 * j, DOUBLE if is_rounded else digits)
    return is_extreme


@kernel
def _lay(
    addresses: Array, cells: Array, precision: Array, memory: Array, rows: Array, is_extreme: Array
) -> None:
    """`cells` says where each dense column goes within a row, or is negative."""
    panel = aligned(memory)
    line = 8 * rows.shape[2]
    for start in range(0, len(rows), ROWS):
        count = min(ROWS, len(rows) - start)
        gather(addresses, start, count, panel)
        for r in range(count):
            row = address(rows) + 3 * line * (start + r)
            for j in range(len(cells)):
                if cells[j] >= 0:
                    v.write(row + 8 * cells[j], v.read(panel + j * COLUMN + 8 * r))
            is_extreme[start + r] |= _grade(row, line, precision)


def laid_out(block: Block, labels: Sequence[Label]) -> Laid:
    """The ones, and then the columns with these labels."""
    size = len(labels) + 1
    memory = aligned_zeros((block.rows + 2, 3, _padded(size)))
    rows = memory[1:-1]
    places = block.positions({label: place for place, label in enumerate(labels, 1)})
    planes = np.array([part for _, part in block.parts()], np.int64)
    if block.sparse.width:
        starts, columns, values, _ = block.sparse
        columns = columns + block.dense_width
        used = places[columns] > 0
        owners = np.repeat(np.arange(block.rows), np.diff(starts))
        rows[owners[used], planes[columns[used]], places[columns[used]]] = values[used]
    precision = np.zeros(size + 1)
    np.maximum.at(precision, places, block.precision)
    weights = block.weights
    is_extreme = np.zeros(block.rows, bool)
    if weights is not None:
        weights = np.array(weights, np.float64)
        is_extreme = (weights > WIDEST_WEIGHTS) | (weights < 1 / WIDEST_WEIGHTS)
    cells = np.where(places > 0, planes * _padded(size) + places, -1)[: block.dense_width]
    _lay(block.addresses(), cells, precision[:size], new_panel(len(cells)), rows, is_extreme)
    return Laid(memory, weights, precision[:size], is_extreme)


@helper
def _sums_of(state: int, line: int, column: int) -> int:
    """Where a column's products start. `line` is the bytes of a padded row of numbers."""
    return state + 2 * line * (column + 1)


@helper
def _start(state: int, rows: Array, pivot: int, size: int, follows_any: bool) -> None:
    """No rows yet. A column is measured from the pivot's value if a row beside it lies close.

    Any window in which a column huddles far from zero holds such a row. A lone spike has none.
    """
    line = 8 * rows.shape[2]
    for at in range(0, 2 * line * (size + 1), STEP):
        v.store(state + at, v.splat(0.0))
    for j in range(1, size):
        value = rows[pivot + 1, _HIGHS, j]
        gap = min(abs(rows[pivot, _HIGHS, j] - value), abs(rows[pivot + 2, _HIGHS, j] - value))
        if follows_any or gap < abs(value) / 256:
            v.write(state + 8 * j, value)


@helper
def _add_row(
    source: int, to: int, row: int, weights: Array | None, number: int, shape: tuple[int, int, int]
) -> None:
    """`shape` is (the columns, the bytes of a padded row of numbers, the address of two such)."""
    size, line, moved = shape
    zero = v.splat(0.0)
    for at in range(0, line, STEP):
        origin = v.load(source + at)
        value = v.load(row + at), v.load(row + _LOWS * line + at)
        high, low = add(value, (v.negative(origin), zero))
        v.store(moved + at, high)
        v.store(moved + line + at, low)
        v.store(to + at, origin)
        digits = v.load(row + _DIGITS * line + at)
        v.store(to + line + at, v.larger(v.load(source + line + at), digits))
    for i in range(size):
        left = v.splat(v.read(moved + 8 * i)), v.splat(v.read(moved + line + 8 * i))
        if weights is not None:
            left = multiply(left, (v.splat(weights[number]), zero))
        for at in range(8 * i & -STEP, line, STEP):
            product = multiply(left, (v.load(moved + at), v.load(moved + line + at)))
            before = load_lanes(_sums_of(source, line, i) + 2 * at)
            store_lanes(_sums_of(to, line, i) + 2 * at, add(before, product))


@helper
def _join(one: int, other: int, to: int, size: int, line: int) -> None:
    """Two states with one origin."""
    for at in range(0, line, STEP):
        v.store(to + at, v.load(one + at))
        v.store(to + line + at, v.larger(v.load(one + line + at), v.load(other + line + at)))
    for i in range(size):
        for at in range(16 * i & -PAIR_BYTES, 2 * line, PAIR_BYTES):
            a, b = _sums_of(one, line, i) + at, _sums_of(other, line, i) + at
            store_lanes(_sums_of(to, line, i) + at, add(load_lanes(a), load_lanes(b)))


@helper
def _put_in_lane(state: int, line: int, precision: Array, table: int, columns: int) -> None:
    """`table` and `columns` are the addresses of that lane in those of `Lanes`."""
    size = len(precision)
    weight = v.read(_sums_of(state, line, 0))
    for j in range(size):
        within = j // LANES * PAIR_BYTES + j % LANES * 8
        for i in range(j + 1):
            at = _sums_of(state, line, i) + within
            to = table + (i * (size + 1) + j) * PAIR_BYTES
            v.write(to, v.read(at))
            v.write(to + STEP, v.read(at + STEP))
        origin = v.read(state + 8 * j)
        own = true_precision(precision[j], v.read(state + line + 8 * j), 0.0)
        # A lone fit measures such a column from zero, and so resolves it less finely.
        if origin and v.read(_sums_of(state, line, j) + within) > weight * (origin / 2048) ** 2:
            own += RESOLUTION
        column = columns + j * lanewise.COLUMN_BYTES
        v.write(column + lanewise.ORIGIN * STEP, origin)
        v.write(column + lanewise.PRECISION * STEP, own)


@helper
def _prefetch(state: int, length: int) -> None:
    for at in range(0, length, 64):
        v.prefetch(state + at)


class Windows(NamedTuple):
    """Each runs from one laid-out row to before another. Neither bound ever falls."""

    starts: Array
    stops: Array
    counts: Array  # the rows that each stands for
    active: Array  # which terms its model has: one row, or one for each
    positions: Array  # the columns of the output
    slots: Array  # if they expand: the state that holds each one's earlier rows; else empty


@kernel
def _slide(
    rows: Array,
    weights: Array | None,
    precision: Array,
    windows: Windows,
    states: Array,
    scratch: Array,
    lanes: Lanes,
    wanted: Array,
    out: Array,
) -> None:
    starts, stops, counts, active, positions, slots = windows
    size = len(precision)
    line = 8 * rows.shape[2]
    first_row = address(rows) + 3 * line
    state_bytes = 8 * scratch.shape[1]
    shape = size, line, address(scratch)
    whole, nothing, suffixes = address(scratch[1]), address(scratch[2]), address(states)
    prefix = address(scratch[3])
    columns = lanes.columns
    pivot = reached = -1
    suffix = nothing
    for w in range(len(starts)):
        if len(slots):
            if not w or slots[w] != slots[w - 1]:
                prefix = whole = address(states) + slots[w] * state_bytes
                reached = starts[w]
            if reached < stops[w] and not v.read(_sums_of(prefix, line, 0)):
                _start(prefix, rows, reached, size, True)
        elif starts[w] > pivot:
            pivot = reached = max(stops[w] - 1, starts[w])
            _start(prefix, rows, min(pivot, len(rows) - 3), size, False)
            _start(nothing, rows, min(pivot, len(rows) - 3), size, False)
            last = w
            while last + 1 < len(starts) and starts[last + 1] <= pivot:
                last += 1
            source, row = nothing, pivot
            for sharer in range(last - w, -1, -1):
                to = suffixes + sharer * state_bytes
                _prefetch(to - _STATES_AHEAD * state_bytes, state_bytes)
                if row == starts[w + sharer]:
                    _join(source, nothing, to, size, line)
                while row > starts[w + sharer]:
                    row -= 1
                    _add_row(source, to, first_row + 3 * line * row, weights, row, shape)
                    source = to
            suffix = suffixes
        while reached < stops[w]:
            _add_row(prefix, prefix, first_row + 3 * line * reached, weights, reached, shape)
            reached += 1
        if not len(slots):
            _join(prefix, suffix, whole, size, line)
            suffix += state_bytes
            _prefetch(suffix + _STATES_AHEAD * state_bytes, state_bytes)
        lane = w % LANES
        _put_in_lane(
            whole, line, precision, address(lanes.sums) + 8 * lane, address(columns) + 8 * lane
        )
        lanes.rows[lane] = counts[w]
        if w < max(len(active), LANES):
            for j in range(size - 2):
                columns[j + 1, lanewise.ACTIVE, lane] = active[min(w, len(active) - 1), j]
        if lane == LANES - 1 or w == len(starts) - 1:
            solve_lanes(lanes)
            deliver(lanes.results, wanted, positions[w - lane : w + 1], out)


@kernel
def _most_sharers(starts: Array, stops: Array) -> int:
    most, first = 1, 0
    for w in range(len(starts)):
        if starts[w] > max(stops[first] - 1, starts[first]):
            first = w
        most = max(most, w - first + 1)
    return most


def slide(
    laid: Laid, windows: Windows, states: Array | None, lanes: Lanes, wanted: Array, out: Array
) -> None:
    """Put the `wanted` results in `out`. Expanding windows add their rows to their `states`."""
    size = state_size(len(laid.precision) - 2)
    if states is None:
        states = aligned_zeros((_most_sharers(windows.starts, windows.stops), size))
    lanes.columns[:, lanewise.SCALE] = 1.0
    scratch = aligned_zeros((4, size))
    _slide(laid.rows, laid.weights, laid.precision, windows, states, scratch, lanes, wanted, out)
