"""Double-double arithmetic inside kernels: a number is a pair (high, low), about 32 digits."""

import math
from typing import Any

from numba import types

from plumbfit.native.compiled import helper
from plumbfit.native.vectors import fma, instruction, lanes

Pair = tuple[float, float]


def emit_two_sum(builder: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Knuth's error-free sum, of numbers or of vectors."""
    rounded = builder.fadd(a, b)
    taken = builder.fsub(rounded, a)
    error = builder.fadd(builder.fsub(a, builder.fsub(rounded, taken)), builder.fsub(b, taken))
    return rounded, error


def _sum_error(kind: Any) -> Any:
    return instruction(kind, kind, kind)(lambda builder, a, b: emit_two_sum(builder, a, b)[1])


sum_error = _sum_error(types.float64)
lanes_sum_error = _sum_error(lanes)


@helper
def add(a: Pair, b: Pair) -> Pair:
    high = a[0] + b[0]
    low = sum_error(a[0], b[0]) + (a[1] + b[1])
    return high + low, sum_error(high, low)


@helper
def multiply(a: Pair, b: Pair) -> Pair:
    """The product, with a low part that `add` has yet to tidy."""
    high = a[0] * b[0]
    return high, fma(a[0], b[1], fma(a[1], b[0], fma(a[0], b[0], -high)))


@helper
def divide(a: Pair, b: Pair) -> Pair:
    first = a[0] / b[0]
    rest = add(a, multiply((-first, 0.0), b))
    return add((first, 0.0), (rest[0] / b[0], 0.0))


@helper
def shifted(value: float, exponent: float) -> float:
    """value · 2^exponent."""
    return math.ldexp(value, int(exponent))
