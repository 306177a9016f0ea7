"""Arithmetic and conditions on columns, as small trees. Nothing here is ever run as Python."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from plumbfit import limits
from plumbfit.design.formula.tokens import ticked

FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p,
    "exp": np.exp, "expm1": np.expm1, "sqrt": np.sqrt, "cbrt": np.cbrt, "abs": np.abs,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "tanh": np.tanh, "arctan": np.arctan,
    "floor": np.floor, "ceil": np.ceil,
}  # fmt: skip
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
CONSTANTS = {"pi": np.pi, "True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0}
DATE_PARTS = "year", "month", "weekday", "hour"
SCALINGS = "scale", "center"
SPLINES = "bs", "ns"
_BINDING = {"|": -3, "&": -2, "!": -1, **dict.fromkeys(COMPARISONS, 0)}
_BINDING |= {"+": 1, "-": 1, "*": 2, "/": 2, "negative": 3, "^": 4}
_LOOSEST = min(_BINDING.values())


class SplineSettings(NamedTuple):
    """Either `df` or the inner `knots`."""

    df: int | None
    knots: tuple[float, ...] | None
    degree: int = 3

    def spelled(self) -> str:
        size = f"df={self.df}"
        if self.knots is not None:
            size = f"knots=[{', '.join(map(str, self.knots))}]"
        return size if self.degree == 3 else f"{size}, degree={self.degree}"


class Expression(NamedTuple):
    """An operator or a function's name, with its operands.

    Leaves have depth 0: a "column", a "number", a "constant", a "text", a "date"
    a spline's "settings" or a "title". A "basis" is one column of a spline, numbered from 1. A
    "named" expression is its first operand, under the title that is its second.
    """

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

    @property
    def is_condition(self) -> bool:
        return _BINDING.get(self.operation, 1) < 1

    @property
    def is_derived(self) -> bool:
        """Whether it needs more of a column than its numbers: its labels, or its calendar."""
        return self.operation in DATE_PARTS or (
            self.operation in COMPARISONS and self.operands[1].operation in ("text", "date")
        )

    def walk(self) -> Iterator[Expression]:
        """All its parts, innermost first. A derived one counts as a leaf."""
        if self.depth and not self.is_derived:
            for operand in self.operands:
                yield from operand.walk()
        yield self

    def columns(self) -> list[str]:
        if self.depth == 0:
            return [] if self.name is None else [self.name]
        return [name for operand in self.operands for name in operand.columns()]

    def numeric_columns(self) -> list[str]:
        """Those that it reads as numbers or times."""
        if self.depth == 0:
            return self.columns()
        return [part.name for part in self.walk() if part.name is not None]

    def learners(self) -> list[Expression]:
        """Its parts that take knots, a centre or a scale from all the rows."""
        return [part for part in self.walk() if part.operation in (*SCALINGS, *SPLINES)]

    def can_cancel(self) -> bool:
        """Whether its relative rounding can be far larger than that of its columns."""
        if self.operation in {"+", "-", "basis", *FUNCTIONS, *SCALINGS}:
            return True
        is_arithmetic = self.depth and not self.is_condition
        return bool(is_arithmetic) and any(operand.can_cancel() for operand in self.operands)

    def as_power(self) -> tuple[Expression, int]:
        """(base, k) for a small whole power k; otherwise (self, 1)."""
        if self.operation == "^" and self.operands[1].operation == "number":
            exponent = self.operands[1].operands[0]
            if exponent in range(2, limits.POLYNOMIAL_DEGREE + 1):
                return self.operands[0], int(exponent)
        return self, 1

    def title(self, name: Callable[[str], str] = str) -> str:
        """As a term's name: `area`, `area^2`, `log(area)` or `I(area / rooms)`."""
        text = self.spelled(name=name)
        return f"I({text})" if _BINDING.get(self.operation, 4) < 4 else text

    def source(self) -> str:
        """As a formula must spell it."""
        return self.title(ticked)

    def spelled(self, context: int = _LOOSEST, name: Callable[[str], str] = str) -> str:
        """In brackets, if it binds less tightly than its `context`."""
        operation = self.operation
        operands = self.operands
        if self.depth == 0:
            return self._leaf(name)

        def operand(number: int, context: int = _LOOSEST) -> str:
            return str(operands[number].spelled(context, name))

        if operation == "named":
            return str(operands[1].operands[name is ticked])
        if operation == "basis":
            return f"{operand(0)}[{operand(1)}]"
        if operation not in _BINDING:
            return f"{operation}({', '.join(map(operand, range(len(operands))))})"
        binding = _BINDING[operation]
        if operation == "negative":
            text = "-" + operand(0, binding)
        elif operation == "!":
            text = "!" + operand(0, 1)
        elif operation == "^":
            text = f"{operand(0, binding + 1)}^{operand(1, binding - 1)}"
        else:
            left = operand(0, binding + (operation in COMPARISONS))
            text = f"{left} {operation} {operand(1, binding + 1)}"
        return f"({text})" if binding < context else text

    def _leaf(self, name: Callable[[str], str]) -> str:
        value = self.operands[0]
        if self.operation in ("text", "date"):
            return in_quotes(value)
        if self.operation == "settings":
            return str(value.spelled())
        return name(value) if self.operation == "column" else str(value)


class Lag(NamedTuple):
    """What a column that no table has is made from."""

    column: str
    periods: int


def in_quotes(text: str) -> str:
    return f"'{text}'" if '"' in text else f'"{text}"'


class Category(NamedTuple):
    """A column whose values name groups, or a part of a column of dates."""

    column: str
    base: str | None = None
    explicit: bool = True  # written C(name)
    date_part: str = ""

    @property
    def name(self) -> str:
        return f"{self.date_part}({self.column})" if self.date_part else self.column

    def columns(self) -> list[str]:
        return [self.column]

    def title(self) -> str:
        return self.name

    def source(self) -> str:
        inner = ticked(self.column)
        inner = f"{self.date_part}({inner})" if self.date_part else inner
        if self.base is not None:
            return f"C({inner}, base={in_quotes(self.base)})"
        return f"C({inner})" if self.explicit else inner


Factor = Expression | Category
Term = tuple[Factor, ...]
Crossing = tuple[Category, ...]  # an absorbed factor


def factor_name(factor: Crossing) -> str:
    return ":".join(each.name for each in factor)
