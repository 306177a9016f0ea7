"""The value of each row on a plane of its own."""

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.pairs import add, multiply
from plumbfit.native.panel import COLUMN, ROWS, address, aligned, gather, new_panel, prefetch_ahead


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
    """`parameters` is (planes, the intercept and the terms, high and low).

    `places` says which of those each of the block's columns has, or is -1.
    """
    out = np.empty(block.rows)
    width = block.dense_width
    memory = new_panel(width)
    _on_planes(block.addresses(), block.sparse[:3], places, width, parameters, planes, memory, out)
    return out
