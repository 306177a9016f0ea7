"""Four columns at once, for kernels that visit rows in no useful order.

A *quad* is four float64 values. A *pair* of them holds highs and lows, and fills one cache line.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.pairs import emit_two_sum
from plumbfit.native.panel import address, aligned_zeros

WIDTH = 4
QUAD, PAIR = 32, 64  # bytes
Pair = tuple[Any, Any]

_VECTOR = ir.VectorType(v.DOUBLE, WIDTH)
_quad = v.Lanes(WIDTH)
_FOUR = types.UniTuple(types.intp, WIDTH)
_ZEROS = np.broadcast_to(0.0, 2)

load = v.instruction(_quad, types.intp)(lambda builder, at: v.emit_load(builder, at, _VECTOR))
store = v.instruction(types.void, types.intp, _quad)(v.emit_store)
splat = v.instruction(_quad, types.float64)(lambda builder, x: v.emit_splat(builder, x, WIDTH))
plus = v.instruction(_quad, _quad, _quad)(lambda builder, a, b: builder.fadd(a, b))
minus = v.instruction(_quad, _quad, _quad)(lambda builder, a, b: builder.fsub(a, b))
times = v.instruction(_quad, _quad, _quad)(lambda builder, a, b: builder.fmul(a, b))
times_plus = v.instruction(_quad, _quad, _quad, _quad)(v.emit_fma)
negative = v.instruction(_quad, _quad)(lambda builder, a: builder.fneg(a))
_sum_error = v.instruction(_quad, _quad, _quad)(
    lambda builder, a, b: emit_two_sum(builder, a, b)[1]
)


@v.instruction(_quad, _FOUR, _FOUR, types.intp)
def load_row(builder: Any, starts: Any, steps: Any, row: Any) -> Any:
    """From four columns, as `columns_at` describes them."""
    values = _VECTOR(None)
    for lane in range(WIDTH):
        start, step = (builder.extract_value(own, lane) for own in (starts, steps))
        value = v.emit_load(builder, builder.add(start, builder.mul(step, row)), v.DOUBLE)
        values = builder.insert_element(values, value, v.I32(lane))
    return values


@v.instruction(types.void, types.intp, types.intp, _quad)
def store_apart(builder: Any, at: Any, step: Any, values: Any) -> None:
    for lane in range(WIDTH):
        to = builder.add(at, builder.mul(step, v.I64(lane)))
        v.emit_store(builder, to, builder.extract_element(values, v.I32(lane)))


def columns_at(columns: Sequence[Array]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """(the addresses, the strides) of up to four float64 columns, and of zeros for the others."""
    four = [*columns, *[_ZEROS] * (WIDTH - len(columns))]
    return tuple(own.ctypes.data for own in four), tuple(own.strides[0] for own in four)


@helper
def load_pair(at: int) -> Pair:
    return load(at), load(at + QUAD)


@helper
def store_pair(at: int, pair: Pair) -> None:
    store(at, pair[0])
    store(at + QUAD, pair[1])


@helper
def add(a: Pair, b: Pair) -> Pair:
    """The sum, whose low part grows until it is made `tidy`."""
    return plus(a[0], b[0]), plus(a[1], plus(b[1], _sum_error(a[0], b[0])))


@helper
def subtract(a: Pair, b: Pair) -> Pair:
    return add(a, (negative(b[0]), negative(b[1])))


@helper
def tidy(a: Pair) -> Pair:
    return plus(a[0], a[1]), _sum_error(a[0], a[1])


@helper
def add_to(at: int, pair: Pair) -> None:
    store_pair(at, add(load_pair(at), pair))


@helper
def scale(a: Pair, high: float, low: float) -> Pair:
    """Times one double-double number."""
    factor = splat(high)
    product = times(a[0], factor)
    lost = times_plus(a[1], factor, times_plus(a[0], factor, negative(product)))
    return product, times_plus(a[0], splat(low), lost)


@helper
def divide(a: Pair, high: float, low: float) -> Pair:
    inverse = splat(1.0 / high)
    first = times(plus(a[0], a[1]), inverse)
    rest = subtract(a, scale((first, splat(0.0)), high, low))
    return tidy((first, times(plus(rest[0], rest[1]), inverse)))


def quad_count(columns: int) -> int:
    return -(-columns // WIDTH)


def new_pairs(*shape: int) -> Array:
    """Zeros of the shape (*shape, 2, 4), with each pair in one cache line."""
    return aligned_zeros((*shape, 2, WIDTH))


def to_pairs(table: Extended) -> Array:
    """From (rows, columns) to (quads, rows, 2, 4)."""
    rows, columns = table.shape
    pairs = new_pairs(quad_count(columns), rows)
    for number, quad in enumerate(pairs):
        own = table.parts[:, :, WIDTH * number : WIDTH * (number + 1)]
        quad[:, :, : own.shape[2]] = own.transpose(1, 0, 2)
    return pairs


def from_pairs(pairs: Array, columns: int) -> Extended:
    quads, rows, *_ = pairs.shape
    return Extended(pairs.transpose(2, 1, 0, 3).reshape(2, rows, WIDTH * quads)[:, :, :columns])


@kernel
def _add_all(tables: Array, out: Array) -> None:
    for table in tables:
        for at in range(0, out.nbytes, PAIR):
            store_pair(
                address(out) + at,
                tidy(add(load_pair(address(out) + at), load_pair(address(table) + at))),
            )


def total(tables: Array) -> Array:
    """Of pairs, along their first axis."""
    out = new_pairs(*tables.shape[1:-2])
    _add_all(tables, out)
    return out
