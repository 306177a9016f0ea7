"""The value of an expression on some rows."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plumbfit.design.formula.expressions import (
    COMPARISONS,
    CONSTANTS,
    FUNCTIONS,
    SCALINGS,
    Expression,
)
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended

Learned = Mapping[str, tuple[float, ...]]  # knots, or a centre and a scale, by a learner's spelling

_NUDGE = 2.0**-40
_NUDGES = 1 + _NUDGE * np.cos(np.outer(np.arange(1, 9), np.arange(32)))  # (columns, rows)
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def rounded(values: Any) -> Any:
    return values.high if isinstance(values, Extended) else values


def _compared(operation: str, left: Any, right: Any) -> Array:
    """1 or 0; NaN if either side is."""
    if isinstance(left, Extended) or isinstance(right, Extended):
        left = (Extended.of(left) - right).high
        right = 0.0
    unknown = np.isnan(left) | np.isnan(right)
    return np.where(unknown, np.nan, COMPARISONS[operation](left, right))


def _logical(operation: str, *operands: Any) -> Any:
    """As in SQL and R, true or unknown is true, and false and unknown is false."""
    truths = [np.abs(np.sign(rounded(operand))) for operand in operands]
    if operation == "!":
        return 1 - truths[0]
    decisive = float(operation == "|")
    return np.where(
        (truths[0] == decisive) | (truths[1] == decisive), decisive, np.maximum(*truths)
    )


@dataclass(slots=True)
class Scope:
    numbers: Mapping[str, Any]  # by column: floats, or `Extended`
    derived: Mapping[Expression, Array]
    learned: Learned
    _bases: dict[Expression, Array] = field(default_factory=dict)

    def evaluate(self, expression: Expression) -> Any:
        """A float64 array, or an Extended one where float64 would round digits that matter."""
        operation = expression.operation
        operands = expression.operands
        if expression.depth == 0:
            return self._leaf(expression)
        if expression.is_derived:
            return self.derived[expression]
        if operation == "named":
            return self.evaluate(operands[0])
        if operation == "basis":
            return self._basis(operands[0])[operands[1].operands[0] - 1]
        base, power = expression.as_power()
        if power > 1:  # rounded powers cost polynomials many digits
            return Extended.of(self.evaluate(base)) ** power
        values = list(map(self.evaluate, operands))
        if operation == "negative":
            return -values[0]
        if operation in _ARITHMETIC:
            return _ARITHMETIC[operation](*values)
        if operation in COMPARISONS:
            return _compared(operation, *self._at_one_precision(operands, values))
        if expression.is_condition:
            return _logical(operation, *values)
        if operation in SCALINGS:
            centre, scale = self.learned[expression.spelled()]
            return (values[0] - centre) / scale
        floats = list(map(rounded, values))
        return np.power(*floats) if operation == "^" else FUNCTIONS[operation](*floats)

    def _at_one_precision(self, operands: tuple[Expression, ...], values: list[Any]) -> list[Any]:
        """A float32 column's 0.1 equals the number 0.1."""
        names = [operand.name for operand in operands if operand.name is not None]
        if not any(getattr(self.numbers[name], "dtype", None) == np.float32 for name in names):
            return values
        pairs = zip(operands, values, strict=True)
        return [own if each.columns() else np.float32(rounded(own)) for each, own in pairs]

    def _leaf(self, expression: Expression) -> Any:
        value = expression.operands[-1]
        if expression.operation == "column":
            column = self.numbers[value]
            return column if isinstance(column, Extended) else column.astype(np.float64, copy=False)
        if expression.operation == "constant":
            return np.float64(CONSTANTS[value])
        return np.float64(value) if float(value) == value else Extended.of(value)

    def _basis(self, spline: Expression) -> Array:
        """All of a spline's columns are made at once."""
        from plumbfit.design.formula.splines import spline_basis

        if spline not in self._bases:
            inner, settings = spline.operands
            knots = self.learned[spline.spelled()]
            x = rounded(self.evaluate(inner))
            self._bases[spline] = spline_basis(spline.operation, settings.operands[0], knots, x)
        return self._bases[spline]

    def magnification(self, expression: Expression) -> float:
        """How many times it magnifies a relative error in its columns, going by a few rows."""
        count = _NUDGES.shape[1]
        # Each column has its rows twice, and is nudged in the second half.
        sample = {}
        for number, name in enumerate(dict.fromkeys(expression.numeric_columns())):
            rows = rounded(self.numbers[name])[:count]
            sample[name] = np.concatenate([rows, rows * _NUDGES[number % 8, : len(rows)]])
        derived = {part: np.tile(values[:count], 2) for part, values in self.derived.items()}
        nudged = Scope(sample, derived, self.learned).evaluate(expression)
        before, after = rounded(nudged).reshape(2, -1)
        change = np.abs(after - before).max(initial=0) / np.abs(before).max(initial=0)
        return float(change / _NUDGE) if math.isfinite(change) else 1.0
