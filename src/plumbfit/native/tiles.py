"""The innermost loop: the dot products of a few panel columns with a few others.

An exact tile keeps each running sum near a large offset. Then `sum - new_sum` is exact, and one
more fused multiply-add recovers what rounding lost: four instructions for a 32-digit product.
A plain tile is the same loop with one instruction and 16 digits.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array
from plumbfit.native.pairs import emit_two_sum
from plumbfit.native.panel import COLUMN, STEP

# As many sums as the vector registers hold.
EXACT_SHAPE = 2, v.LANES // 2
PLAIN_SHAPE = 4, 3 * v.LANES // 4
_COLUMNS_IN_CACHE = 128 if v.LANES == 4 else 192  # about half of the L2 that such processors have


@lru_cache(maxsize=16)
def tile_corners(width: int, shape: tuple[int, int], apart: int = 0, first: int = 0) -> Array:
    """The first (row, column) of each tile that covers an upper triangle, in cache order.

    Among the last `apart` columns, only the diagonal is covered. The top row starts at `first`.
    """
    corners = [
        (i, j)
        for i in range(0, width, shape[0])
        for j in range(max(i, first), width if i < width - apart else max(i, first) + 1, shape[1])
    ]
    return np.array(sorted(corners, key=lambda corner: corner[1] // _COLUMNS_IN_CACHE), np.int64)


def _lane_sums(builder: Any, sums: list[Any]) -> list[Any]:
    """Add up each vector's lanes, packing the totals of LANES vectors into one."""
    for span in (1, 2, 4)[: v.LANES.bit_length() - 1]:
        sums = [
            builder.fadd(*v.emit_butterfly(builder, a, b, span))
            for a, b in zip(sums[::2], sums[1::2], strict=True)
        ]
    return sums


def _emit_tile(builder: Any, operands: Any, weighted: bool, exact: bool) -> None:
    out, panel, i, j, length, ahead, weights, norms = operands
    height, width = EXACT_SHAPE if exact else PLAIN_SHAPE
    cells = list(product(range(height), range(width)))
    zero = v.VECTOR(None)

    def address(base: Any, index: Any, offset: int, size: int) -> Any:
        return builder.add(base, builder.mul(builder.add(index, v.I64(offset)), v.I64(size)))

    def offset(a: int, b: int) -> Any:
        left = v.emit_load(builder, address(norms, i, a, 8), v.DOUBLE)
        right = v.emit_load(builder, address(norms, j, b, 8), v.DOUBLE)
        return v.emit_splat(builder, builder.fmul(left, right))

    highs = [cgutils.alloca_once_value(builder, offset(*c) if exact else zero) for c in cells]
    lows = [cgutils.alloca_once_value(builder, zero) for _ in cells]
    with cgutils.for_range_slice(builder, v.I64(0), length, v.I64(STEP)) as (at, _):
        v.emit_prefetch(builder, builder.add(ahead, at))
        row = builder.add(panel, at)
        lefts = [v.emit_load(builder, address(row, i, a, COLUMN)) for a in range(height)]
        rights = [v.emit_load(builder, address(row, j, b, COLUMN)) for b in range(width)]
        if weighted:
            weight = v.emit_load(builder, builder.add(weights, at))
            bare = lefts
            lefts = [builder.fmul(x, weight) for x in bare]
            rests = [
                v.emit_fma(builder, x, weight, builder.fneg(rounded))
                for x, rounded in zip(bare, lefts, strict=True)
            ]
        for (a, b), high, low in zip(cells, highs, lows, strict=True):
            old = builder.load(high)
            new = v.emit_fma(builder, lefts[a], rights[b], old)
            builder.store(new, high)
            if exact:
                lost = v.emit_fma(builder, lefts[a], rights[b], builder.fsub(old, new))
                if weighted:
                    lost = v.emit_fma(builder, rests[a], rights[b], lost)
                builder.store(builder.fadd(builder.load(low), lost), low)

    sums = [builder.load(high) for high in highs]
    if not exact:
        for index, packed in enumerate(_lane_sums(builder, sums)):
            to = builder.add(out, v.I64(index * STEP))
            v.emit_store(builder, to, builder.fadd(v.emit_load(builder, to), packed))
        return
    [high] = _lane_sums(
        builder, [builder.fsub(s, offset(*c)) for s, c in zip(sums, cells, strict=True)]
    )
    [low] = _lane_sums(builder, [builder.load(low) for low in lows])
    out_low = builder.add(out, v.I64(STEP))
    high, error = emit_two_sum(builder, v.emit_load(builder, out), high)
    low = builder.fadd(builder.fadd(error, low), v.emit_load(builder, out_low))
    for to, value in zip((out, out_low), emit_two_sum(builder, high, low), strict=True):
        v.emit_store(builder, to, value)


def _typed_tile(_: Any, integers: Any, weights: Any, plain: Any) -> Any:
    """Add the tile at (i, j) to the sums at `out`, while prefetching `length` bytes at `ahead`.

    `integers` is (out, panel, i, j, length, ahead, weight column, norms). Whether `weights` and
    `plain` are None decides which loop is compiled.
    """
    weighted = weights != types.none
    exact = plain == types.none

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        _emit_tile(builder, cgutils.unpack_tuple(builder, operands[0]), weighted, exact)
        return context.get_dummy_value()

    return types.void(integers, weights, plain), generate


add_tile = intrinsic(_typed_tile)
