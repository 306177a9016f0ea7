"""Vector instructions for kernels, on raw addresses.

LLVM will not vectorise an order-sensitive sum, so the lanes are spelled out in portable LLVM IR.
Addresses are plain integers: one compiled kernel then serves every array layout.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, register_model

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 8 if "+avx512f" in _FEATURES else 4

DOUBLE = ir.DoubleType()
VECTOR = ir.VectorType(DOUBLE, LANES)
I32 = ir.IntType(32)
I64 = ir.IntType(64)


class Lanes(types.Type):  # type: ignore[misc]
    """Numba's type for a vector of `count` float64 values."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(DOUBLE, numba_type.count))


register_model(Lanes)(_LanesModel)
lanes = Lanes(LANES)


def instruction(result: Any, *operands: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *operands)` callable from kernels, as `emit(*operands)`."""

    def wrap(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.void else value

        typed = result(*operands), generate
        by_arity = [
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
            lambda _, a, b, c, d: typed,
            lambda _, a, b, c, d, e: typed,
        ]
        return intrinsic(by_arity[len(operands) - 1])

    return wrap


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def emit_load(builder: Any, address: Any, kind: Any = VECTOR) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def emit_store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def emit_shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(order)), order))


def emit_splat(builder: Any, value: Any, count: int = LANES) -> Any:
    first = builder.insert_element(
        ir.Constant(ir.VectorType(value.type, count), None), value, I32(0)
    )
    return emit_shuffle(builder, first, first, [0] * count)


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    kind = "f64" if a.type == DOUBLE else f"v{a.type.count}f64"
    return _call(builder, f"llvm.fma.{kind}", a.type, a, b, c)


def emit_prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, ir.IntType(8).as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(2), I32(1))


def emit_butterfly(builder: Any, a: Any, b: Any, span: int) -> tuple[Any, Any]:
    """Swap alternate runs of `span` lanes between two vectors: one stage of a transposition."""
    low = [lane + LANES - span if lane & span else lane for lane in range(LANES)]
    return emit_shuffle(builder, a, b, low), emit_shuffle(builder, a, b, [i + span for i in low])


def _widened(builder: Any, value: Any) -> Any:
    return value if value.type == VECTOR else builder.fpext(value, VECTOR)


def _transposer(element: Any, suffix: str) -> Any:
    kind = ir.VectorType(element, LANES)

    @instruction(types.void, *[types.intp] * 5)
    def transpose(builder: Any, to: Any, to_step: Any, source: Any, step: Any, width: Any) -> None:
        """Write LANES rows as LANES columns. Columns past `width` are not read, and become 0."""
        numbered = ir.Constant(ir.VectorType(I64, LANES), list(range(LANES)))
        mask = builder.icmp_signed("<", numbered, emit_splat(builder, width))
        rows = []
        for row in range(LANES):
            address = builder.add(source, builder.mul(step, I64(row)))
            operands = builder.inttoptr(address, kind.as_pointer()), I32(1), mask, kind(None)
            loaded = _call(builder, f"llvm.masked.load.v{LANES}{suffix}.p0", kind, *operands)
            rows.append(_widened(builder, loaded))
        for span in (1, 2, 4)[: LANES.bit_length() - 1]:
            for i in range(LANES):
                if not i & span:
                    rows[i], rows[i + span] = emit_butterfly(builder, rows[i], rows[i + span], span)
        for index, column in enumerate(rows):
            emit_store(builder, builder.add(to, builder.mul(to_step, I64(index))), column)

    return transpose


def _emit_total(builder: Any, vector: Any) -> Any:
    for span in (1, 2, 4)[: LANES.bit_length() - 1]:
        vector = builder.fadd(*emit_butterfly(builder, vector, vector, span))
    return builder.extract_element(vector, I32(0))


def _emit_larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _emit_largest(builder: Any, vector: Any) -> Any:
    for span in (1, 2, 4)[: LANES.bit_length() - 1]:
        vector = _emit_larger(builder, *emit_butterfly(builder, vector, vector, span))
    return builder.extract_element(vector, I32(0))


_address = types.intp
_number = types.float64
_FLOAT = ir.FloatType()

transpose64 = _transposer(DOUBLE, "f64")
transpose32 = _transposer(_FLOAT, "f32")
load = instruction(lanes, _address)(emit_load)
load32 = instruction(lanes, _address)(
    lambda builder, at: _widened(builder, emit_load(builder, at, ir.VectorType(_FLOAT, LANES)))
)
store = instruction(types.void, _address, lanes)(emit_store)
read = instruction(_number, _address)(lambda builder, at: emit_load(builder, at, DOUBLE))
read32 = instruction(types.float32, _address)(lambda builder, at: emit_load(builder, at, _FLOAT))
write = instruction(types.void, _address, _number)(emit_store)
prefetch = instruction(types.void, _address)(emit_prefetch)
splat = instruction(lanes, _number)(emit_splat)
plus = instruction(lanes, lanes, lanes)(lambda builder, a, b: builder.fadd(a, b))
minus = instruction(lanes, lanes, lanes)(lambda builder, a, b: builder.fsub(a, b))
times = instruction(lanes, lanes, lanes)(lambda builder, a, b: builder.fmul(a, b))
times_plus = instruction(lanes, lanes, lanes, lanes)(emit_fma)
negative = instruction(lanes, lanes)(lambda builder, a: builder.fneg(a))
larger = instruction(lanes, lanes, lanes)(_emit_larger)
magnitude = instruction(lanes, lanes)(
    lambda builder, a: _call(builder, f"llvm.fabs.v{LANES}f64", VECTOR, a)
)
total = instruction(_number, lanes)(_emit_total)
largest = instruction(_number, lanes)(_emit_largest)
over = instruction(lanes, lanes, lanes)(lambda builder, a, b: builder.fdiv(a, b))
root = instruction(lanes, lanes)(
    lambda builder, a: _call(builder, f"llvm.sqrt.v{LANES}f64", VECTOR, a)
)
exceeds = instruction(lanes, lanes, lanes)(  # 1 or 0 in each lane
    lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), VECTOR)
)
