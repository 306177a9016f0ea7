"""Arithmetic on columns, as small trees. Nothing here is ever run as Python."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from plumbfit import limits
from plumbfit.native.extended import Extended

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p,
    "exp": np.exp, "expm1": np.expm1, "sqrt": np.sqrt, "cbrt": np.cbrt, "abs": np.abs,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "tanh": np.tanh, "arctan": np.arctan,
    "floor": np.floor, "ceil": np.ceil,
}  # fmt: skip
_NUDGE = 2.0**-40
_NUDGES = 1 + _NUDGE * np.cos(np.outer(np.arange(1, 9), np.arange(32)))  # (columns, rows)
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "negative": 3, "^": 4}


def _rounded(values: Any) -> Any:
    return values.high if isinstance(values, Extended) else values


class Expression(NamedTuple):
    """`operation` is "column", "number", "negative", one of + - * / ^, or a function's name."""

    operation: str
    operands: tuple[Any, ...]
    depth: int = 0

    @classmethod
    def column(cls, name: str) -> Expression:
        return cls("column", (name,))

    @classmethod
    def number(cls, value: float) -> Expression:
        return cls("number", (value,))

    @classmethod
    def of(cls, operation: str, *operands: Expression) -> Expression:
        if operation == "^" and operands[1] == cls.number(1):
            return operands[0]
        return cls(operation, operands, 1 + max(operand.depth for operand in operands))

    @property
    def name(self) -> str | None:
        """The column's name, if the expression is just a column."""
        return self.operands[0] if self.operation == "column" else None

    def columns(self) -> list[str]:
        if self.depth == 0:
            return [] if self.name is None else [self.name]
        return [name for operand in self.operands for name in operand.columns()]

    def can_cancel(self) -> bool:
        """Whether its relative rounding can be far larger than that of its columns."""
        if self.operation in {"+", "-", *FUNCTIONS}:
            return True
        return bool(self.depth) and any(operand.can_cancel() for operand in self.operands)

    def magnification(self, columns: Mapping[str, Any]) -> float:
        """How many times it magnifies a relative error in its columns, going by a few rows."""
        # Each column has its rows twice, and is nudged in the second half.
        sample = {}
        for number, (name, column) in enumerate(columns.items()):
            rows = _rounded(column)[: _NUDGES.shape[1]]
            sample[name] = np.concatenate([rows, rows * _NUDGES[number % 8, : len(rows)]])
        before, after = _rounded(self.evaluate(sample)).reshape(2, -1)
        change = np.abs(after - before).max(initial=0) / np.abs(before).max(initial=0)
        return float(change / _NUDGE) if math.isfinite(change) else 1.0

    def as_power(self) -> tuple[Expression, int]:
        """(base, k) for a small whole power k; otherwise (self, 1)."""
        if self.operation == "^" and self.operands[1].operation == "number":
            exponent = self.operands[1].operands[0]
            if exponent in range(2, limits.POLYNOMIAL_DEGREE + 1):
                return self.operands[0], int(exponent)
        return self, 1

    def title(self) -> str:
        """As a term's name: `area`, `area^2`, `log(area)` or `I(area / rooms)`."""
        return f"I({self.spelled(0)})" if _BINDING.get(self.operation, 4) < 4 else self.spelled(0)

    def spelled(self, context: int) -> str:
        """In brackets, if it binds less tightly than its `context`."""
        operation = self.operation
        operands = self.operands
        if self.depth == 0:
            return str(operands[0])
        if operation in FUNCTIONS:
            return f"{operation}({operands[0].spelled(0)})"
        binding = _BINDING[operation]
        if operation == "negative":
            text = "-" + operands[0].spelled(binding)
        elif operation == "^":
            text = f"{operands[0].spelled(binding + 1)}^{operands[1].spelled(binding - 1)}"
        else:
            text = f"{operands[0].spelled(binding)} {operation} {operands[1].spelled(binding + 1)}"
        return f"({text})" if binding < context else text

    def evaluate(self, columns: Mapping[str, Any]) -> Any:
        """A float64 array, or an Extended one where float64 would round digits that matter."""
        operation = self.operation
        if operation == "column":
            value = columns[self.operands[0]]
            return value if isinstance(value, Extended) else value.astype(np.float64, copy=False)
        if operation == "number":
            number = self.operands[0]
            return np.float64(number) if float(number) == number else Extended.of(number)
        base, power = self.as_power()
        if power > 1:  # rounded powers cost polynomials many digits
            return Extended.of(base.evaluate(columns)) ** power
        values = [operand.evaluate(columns) for operand in self.operands]
        if operation == "negative":
            return -values[0]
        if operation in _ARITHMETIC:
            return _ARITHMETIC[operation](*values)
        rounded = [_rounded(value) for value in values]
        return np.power(*rounded) if operation == "^" else FUNCTIONS[operation](*rounded)


class Category(NamedTuple):
    """A column whose values name groups."""

    name: str
    base: str | None = None
    explicit: bool = True  # written C(name)

    def columns(self) -> list[str]:
        return [self.name]


Factor = Expression | Category
Term = tuple[Factor, ...]
