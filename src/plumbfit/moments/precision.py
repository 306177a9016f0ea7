"""The precision that values really have, which may differ from that of the type that holds them."""

import math
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.vectors import LANES

FLOAT64_PRECISION = 2.0**-52
FLOAT32_PRECISION = 2.0**-23

# The digits that values use. Those of a column are the most that any of its values uses.
SHORT = 0.0  # whole numbers, halves, quarters and the like, which a float32 holds without rounding
SINGLE = 1.0  # fractions that fill a float32, and so were rounded to one
DOUBLE = 2.0  # more than a float32 holds

_BEYOND_FLOAT32 = 2**29 - 1  # bits of a float64's significand
_LAST_OF_FLOAT32 = 7 << 29

_read_bits = v.instruction(types.int64, types.intp)(
    lambda builder, at: v.emit_load(builder, at, v.I64)
)


@v.instruction(types.int64, types.intp, types.intp)
def _union_of_bits(builder: Any, start: Any, vectors: Any) -> Any:
    """The bits that are set in any number of that many vectors."""
    kind = ir.VectorType(v.I64, LANES)
    union = cgutils.alloca_once_value(builder, kind(None))
    with cgutils.for_range(builder, vectors) as loop:
        at = builder.add(start, builder.mul(loop.index, v.I64(8 * LANES)))
        builder.store(builder.or_(builder.load(union), v.emit_load(builder, at, kind)), union)
    lanes = builder.load(union)
    return reduce(builder.or_, (builder.extract_element(lanes, v.I32(i)) for i in range(LANES)))


@v.instruction(types.boolean, types.float64)
def _is_fine(builder: Any, value: Any) -> Any:
    """Whether a value is no whole number of quarters."""
    quarters = builder.fmul(value, v.DOUBLE(4))
    floor = builder.module.declare_intrinsic("llvm.floor", [v.DOUBLE])
    return builder.fcmp_ordered("!=", quarters, builder.call(floor, [quarters]))


@helper
def digits_used(column: int, count: int, so_far: float) -> float:
    """The most among `so_far` and `count` float64 values at the address `column`."""
    bits = _union_of_bits(column, count // LANES)
    for r in range(count - count % LANES, count):
        bits |= _read_bits(column + 8 * r)
    if bits & _BEYOND_FLOAT32:
        return DOUBLE
    if so_far == SHORT and bits & _LAST_OF_FLOAT32:
        for r in range(count):
            if _read_bits(column + 8 * r) & _LAST_OF_FLOAT32 and _is_fine(v.read(column + 8 * r)):
                return SINGLE
    return so_far


@helper
def true_precision(of_type: float, digits: float, exponent: float) -> float:
    """The relative rounding of values that use these `digits`, and lie below 2^exponent."""
    if digits == SINGLE and of_type == FLOAT64_PRECISION:
        return FLOAT32_PRECISION
    if digits == SHORT and of_type == FLOAT32_PRECISION and exponent <= 24:
        return FLOAT64_PRECISION
    return of_type


@kernel
def _measure(start: int, count: int, of_type: float) -> float:
    digits = SHORT
    peak = 0.0
    for first in range(0, count, 256):
        last = min(first + 256, count)
        digits = digits_used(start + 8 * first, last - first, digits)
        if digits == DOUBLE:
            break
        for r in range(first, last):
            peak = max(peak, abs(v.read(start + 8 * r)))
    return true_precision(of_type, digits, math.frexp(peak)[1])


def measured_precision(values: Array, of_type: float) -> float:
    """For a column that is about to pass through arithmetic, which would hide its rounding."""
    first_bits = values[:8].astype(np.float64).view(np.int64)
    if not of_type or (first_bits & _BEYOND_FLOAT32).any():  # as most columns show at once
        return of_type
    floats = np.ascontiguousarray(values, np.float64)
    return _measure(floats.ctypes.data, len(floats), of_type)
