"""Dataclasses as JSON values, and back. msgspec checks each value against its field's type."""

import base64
import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np

from plumbfit.native.extended import Extended

Value = TypeVar("Value")
Record = dict[str, Any]
_NUMBERS = {int, float}


class _PackedArray(msgspec.Struct):
    dtype: Literal["<f8", "<i8", "<i4"]
    shape: list[int]
    base64: str


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def map_numbers(value: Any, change: Callable[[Any], Any]) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: map_numbers(item, change) for key, item in value.items()}
    if kind is list or kind is tuple:
        return [change(x) if type(x) in _NUMBERS else map_numbers(x, change) for x in value]
    return change(value) if kind in _NUMBERS else value


def _encoded(value: Any) -> Any:
    if isinstance(value, Extended):
        return value.parts.tolist()
    if isinstance(value, np.generic):
        return value.item()
    dtype: Any = f"<i{value.itemsize}" if value.dtype.kind == "i" else "<f8"
    text = base64.b64encode(np.asarray(value, dtype).tobytes()).decode()
    return _PackedArray(dtype, list(value.shape), text)


def _decoded(kind: Any, value: Any) -> Any:
    if kind is Extended:
        return Extended(np.array(msgspec.convert(value, tuple[list[float], list[float]])))
    packed = msgspec.convert(value, _PackedArray)
    array = np.frombuffer(base64.b64decode(packed.base64, validate=True), packed.dtype)
    return array.astype(packed.dtype[1:]).reshape(packed.shape)


def _strict_number(number: float) -> Any:
    """JSON has no NaN or infinity, and some formatters drop the sign of a zero."""
    return number + 0 if math.isfinite(number) else repr(number)


def to_json_values(value: Any) -> Any:
    return map_numbers(msgspec.to_builtins(value, str_keys=True, enc_hook=_encoded), _strict_number)


def from_json_values(value: Any, kind: type[Value]) -> Value:
    # Not strict, so that "nan" is a float.
    return msgspec.convert(value, kind, strict=False, str_keys=True, dec_hook=_decoded)
