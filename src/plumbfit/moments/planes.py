"""The values of rows on planes, to their last digit."""

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.pairs import add, lanes_sum_error, multiply
from plumbfit.native.panel import (
    COLUMN,
    ROWS,
    STEP,
    address,
    aligned,
    gather,
    new_panel,
    prefetch_ahead,
)


@kernel
def _on_planes(
    addresses: Array,
    sparse: tuple[Array, Array, Array],
    places: Array,
    width: int,
    parameters: Array,
    planes: Array,
    memory: Array,
    out: Array,
) -> None:
    starts, columns, values = sparse
    panel = aligned(memory)
    for row in range(len(out)):
        if row % ROWS == 0:
            gather(addresses, row, min(ROWS, len(out) - row), panel)
        for at in range(0, min(parameters.strides[0], 256), 64):
            prefetch_ahead(address(parameters) + at, parameters.strides[0], planes, row)
        plane = planes[row]
        total = parameters[plane, 0, 0], parameters[plane, 0, 1]
        entries = starts[row + 1] - starts[row] if len(starts) else 0
        for k in range(width + entries):
            if k < width:
                place, value = places[k], v.read(panel + k * COLUMN + 8 * (row % ROWS))
            else:
                entry = starts[row] + k - width
                place, value = places[width + columns[entry]], values[entry]
            if place > 0:
                share = parameters[plane, place, 0], parameters[plane, place, 1]
                total = add(total, multiply(share, (value, 0.0)))
        out[row] = total[0]


def on_planes(block: Block, places: Array, parameters: Array, planes: Array) -> Array:
    """Each row on a plane of its own.

    `parameters` is (planes, the intercept and the terms, high and low).
    `places` says which of those each of the block's columns has, or is -1.
    """
    out = np.empty(block.rows)
    width = block.dense_width
    memory = new_panel(width)
    _on_planes(block.addresses(), block.sparse[:3], places, width, parameters, planes, memory, out)
    return out


@kernel
def _exact_mixture(
    addresses: Array,
    sparse: tuple[Array, Array, Array],
    width: int,
    shares: Array,
    level: Array,
    memory: Array,
    out: Array,
) -> None:
    starts, columns, values = sparse
    panel = aligned(memory)
    highs, lows = panel + width * COLUMN, panel + (width + 1) * COLUMN
    for start in range(0, len(out), ROWS):
        count = min(ROWS, len(out) - start)
        gather(addresses, start, count, panel)
        for at in range(0, 8 * count, STEP):
            high, low = v.splat(level[0]), v.splat(level[1])
            for j in range(width):
                share = v.splat(shares[0, j]), v.splat(shares[1, j])
                term = multiply(share, (v.load(panel + j * COLUMN + at), v.splat(0.0)))
                low = v.plus(low, v.plus(term[1], lanes_sum_error(high, term[0])))
                high = v.plus(high, term[0])
            v.store(highs + at, high)
            v.store(lows + at, low)
        own = out[start:]
        for r in range(count if len(starts) else 0):
            total = v.read(highs + 8 * r), v.read(lows + 8 * r)
            for entry in range(starts[start + r], starts[start + r + 1]):
                j = width + columns[entry]
                total = add(total, multiply((shares[0, j], shares[1, j]), (values[entry], 0.0)))
            v.write(highs + 8 * r, total[0])
            v.write(lows + 8 * r, total[1])
        for r in range(count):
            own[r] = v.read(highs + 8 * r) + v.read(lows + 8 * r)


def exact_mixture(block: Block, shares: Array, level: Array) -> Array:
    """level + Σ share·column for each row. Both hold their highs, and then their lows."""
    out = np.empty(block.rows)
    width = block.dense_width
    memory = new_panel(width + 2)
    _exact_mixture(block.addresses(), block.sparse[:3], width, shares, level, memory, out)
    return out
