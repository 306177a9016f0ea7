"""Checks on single settings. Each gives the value in its plain Python type."""

import math
import numbers
from typing import Any

from plumbfit.errors import InputError


def checked_number(
    value: Any, name: str, least: float = 0.0, inclusive: bool = True, most: float = math.inf
) -> float:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and least <= value <= most and value < 1e308 and (inclusive or value > least)):
        bounds = (
            f"from {least:g} to {most:g}"
            if most < math.inf
            else f"{'of at least' if inclusive else 'above'} {least:g}"
        )
        raise InputError(f"{name} must be a finite number {bounds}, not {value!r}.")
    return float(value)


def checked_count(value: Any, name: str, least: int = 1) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not least <= int(value) < 2**64
    ):
        raise InputError(f"{name} must be a whole number from {least} to 2^64, not {value!r}.")
    return int(value)


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, int) and type(value).__name__ != "bool":
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
