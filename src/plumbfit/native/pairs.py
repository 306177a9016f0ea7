"""Double-double arithmetic inside kernels: a number is a pair (high, low), about 32 digits.

The parts of a pair are numbers, or else vectors, whose lanes are then so many pairs.
"""

import math
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from plumbfit.native import vectors as v
from plumbfit.native.compiled import helper

Pair = tuple[Any, Any]
PAIR_BYTES = 2 * 8 * v.LANES  # of a vector of highs and then one of lows


def emit_two_sum(builder: Any, a: Any, b: Any) -> Pair:
    """Knuth's error-free sum, of numbers or of vectors."""
    rounded = builder.fadd(a, b)
    taken = builder.fsub(rounded, a)
    error = builder.fadd(builder.fsub(a, builder.fsub(rounded, taken)), builder.fsub(b, taken))
    return rounded, error


def _sum_error(kind: Any) -> Any:
    return v.instruction(kind, kind, kind)(lambda builder, a, b: emit_two_sum(builder, a, b)[1])


sum_error = _sum_error(types.float64)
lanes_sum_error = _sum_error(v.lanes)


def _on_pairs(emit: Callable[[Any, Pair, Pair], Pair]) -> Callable[[Pair, Pair], Pair]:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        a, b = (tuple(cgutils.unpack_tuple(builder, operand)) for operand in operands)
        return context.make_tuple(builder, signature.return_type, emit(builder, a, b))

    def typed(_: Any, a: Any, b: Any) -> Any:
        pair = types.UniTuple(v.lanes if a[0] == v.lanes else types.float64, 2)
        return pair(pair, pair), generate

    operation: Callable[[Pair, Pair], Pair] = intrinsic(typed)
    return operation


def _emit_add(builder: Any, a: Pair, b: Pair) -> Pair:
    high, error = emit_two_sum(builder, a[0], b[0])
    return emit_two_sum(builder, high, builder.fadd(error, builder.fadd(a[1], b[1])))


def _emit_subtract(builder: Any, a: Pair, b: Pair) -> Pair:
    return _emit_add(builder, a, (builder.fneg(b[0]), builder.fneg(b[1])))


def _emit_multiply(builder: Any, a: Pair, b: Pair) -> Pair:
    """The product, with a low part that `add` has yet to tidy."""
    high = builder.fmul(a[0], b[0])
    low = v.emit_fma(builder, a[0], b[0], builder.fneg(high))
    low = v.emit_fma(builder, a[1], b[0], low)
    return high, v.emit_fma(builder, a[0], b[1], low)


def _emit_divide(builder: Any, a: Pair, b: Pair) -> Pair:
    zero = a[0].type(None)
    first = builder.fdiv(a[0], b[0])
    rest = _emit_add(builder, a, _emit_multiply(builder, (builder.fneg(first), zero), b))
    return _emit_add(builder, (first, zero), (builder.fdiv(rest[0], b[0]), zero))


add = _on_pairs(_emit_add)
subtract = _on_pairs(_emit_subtract)
multiply = _on_pairs(_emit_multiply)
divide = _on_pairs(_emit_divide)


@helper
def load_lanes(at: int) -> Pair:
    return v.load(at), v.load(at + PAIR_BYTES // 2)


@helper
def store_lanes(at: int, pair: Pair) -> None:
    v.store(at, pair[0])
    v.store(at + PAIR_BYTES // 2, pair[1])


@helper
def shifted(value: float, exponent: float) -> float:
    """value · 2^exponent."""
    return math.ldexp(value, int(exponent))
