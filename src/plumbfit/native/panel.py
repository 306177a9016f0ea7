"""The panel: a few hundred rows laid out by column, small enough to stay in cache."""

import math

import numpy as np

from plumbfit.native.compiled import Array, helper
from plumbfit.native.vectors import (
    LANES,
    load,
    load32,
    prefetch,
    read,
    read32,
    store,
    transpose32,
    transpose64,
    write,
)

ROWS = 256
COLUMN = 8 * (ROWS + 8)  # bytes; not a power of two, so that columns do not share cache sets
_ROWS_AHEAD = 32
STEP = 8 * LANES  # bytes in a vector


def aligned_zeros(shape: tuple[int, ...]) -> Array:
    """They start on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + 8)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + size].reshape(shape)


@helper
def new_panel(columns: int) -> Array:
    """Zeroed memory for a panel, with room to align it and for `gather` to overshoot."""
    return np.zeros((columns + LANES) * COLUMN // 8 + 8)


@helper
def keep_alive(memory: Array) -> None:
    """Numba frees an array after its last mention, even if its address is still in use."""
    write(address(memory), 0.0)


@helper
def address(array: Array) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]


@helper
def aligned(memory: Array) -> int:
    return (address(memory) + 63) & -64


@helper
def rows_in_cache(width: int) -> int:
    """Rows per panel for a pass that touches each number only once or twice."""
    return max(min(ROWS, 2**15 // (width + 1) // LANES * LANES), 4 * LANES)


@helper
def gather(addresses: Array, start: int, count: int, to: int) -> None:
    """Copy `count` rows of a block's dense columns to the panel address `to`.

    The rows of up to LANES further columns may be set to zero.
    """
    whole = count - count % LANES
    for group in range(len(addresses)):
        row_step = addresses[group, 1]
        column_step = addresses[group, 2]
        width = addresses[group, 3]
        size = addresses[group, 4]
        source = addresses[group, 0] + start * row_step
        done = whole
        if row_step == size:
            for j in range(width):
                for r in range(0, whole, LANES):
                    at = source + j * column_step + r * size
                    store(to + j * COLUMN + 8 * r, load(at) if size == 8 else load32(at))
        elif column_step == size:
            for r in range(0, whole, LANES):
                for j in range(0, width, LANES):
                    at = source + r * row_step + j * size
                    if size == 8:
                        transpose64(to + j * COLUMN + 8 * r, COLUMN, at, row_step, width - j)
                    else:
                        transpose32(to + j * COLUMN + 8 * r, COLUMN, at, row_step, width - j)
        else:
            done = 0
        for r in range(done, count):
            for j in range(width):
                at = source + r * row_step + j * column_step
                write(to + j * COLUMN + 8 * r, read(at) if size == 8 else read32(at))
        to += width * COLUMN


@helper
def upcoming(addresses: Array, start: int, step: int, out: Array) -> None:
    """List stretches of memory, `step` numbers each, that the rows from `start` will need."""
    found = 0
    for group in range(len(addresses)):
        row_step = addresses[group, 1]
        column_step = addresses[group, 2]
        source = addresses[group, 0] + start * row_step
        if row_step != addresses[group, 4]:
            column_step *= step
        for j in range(addresses[group, 3]):
            out[found] = source + j * column_step
            found += 1


@helper
def prefetch_rows(addresses: Array, start: int, count: int) -> None:
    """Start fetching rows that lie far from those read last."""
    for group in range(len(addresses)):
        row_step = addresses[group, 1]
        column_step = addresses[group, 2]
        size = addresses[group, 4]
        source = addresses[group, 0] + start * row_step
        width = addresses[group, 3]
        if row_step == size:
            for j in range(width):
                for at in range(0, count * size, 64):
                    prefetch(source + j * column_step + at)
        elif row_step == width * size:
            for at in range(0, count * row_step, 64):
                prefetch(source + at)


@helper
def prefetch_ahead(table: int, step: int, codes: Array, row: int) -> None:
    """Start fetching the entry of a table that a later row's code names."""
    prefetch(table + step * int(codes[np.uint64(min(row + _ROWS_AHEAD, len(codes) - 1))]))
