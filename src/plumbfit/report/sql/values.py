"""A formula's expressions and categories as SQL. Each piece binds as tightly as a name does."""

import datetime
import re
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction

import numpy as np

from plumbfit.design.formula.evaluation import Scope, rounded
from plumbfit.design.formula.expressions import (
    COMPARISONS,
    CONSTANTS,
    DATE_PARTS,
    SCALINGS,
    Category,
    Expression,
)
from plumbfit.design.formula.splines import spline_polynomials
from plumbfit.design.inputs import microseconds_of
from plumbfit.design.table import TableDesign
from plumbfit.errors import InputError
from plumbfit.report.sql.dialects import Dialect, literal
from plumbfit.sources.cells.calendar import LEVELS_OF_PART
from plumbfit.sources.cells.markers import marked_numbers
from plumbfit.sources.cells.meaning import canonical_label
from plumbfit.sources.cells.numerals import is_number_label
from plumbfit.sources.cells.spellings import TRUTH
from plumbfit.words import quoted

_MICROSECONDS_PER_DAY = 86_400 * 10**6
_OPERATORS = {"==": "=", "!=": "<>", "&": "AND", "|": "OR"}
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")


def _as_float32(number: float) -> float:
    return float(np.float32(number)) if abs(number) < 3e38 else number


def _truth(condition: str) -> str:
    return f"CASE ({condition}) WHEN TRUE THEN 1e0 WHEN FALSE THEN 0e0 END"


def case(key: str, branches: Mapping[str, str]) -> str:
    """NULL if the key is none of them."""
    return (
        f"CASE {key} {' '.join(f'WHEN {own} THEN {value}' for own, value in branches.items())} END"
    )


class Speller:
    def __init__(
        self, design: TableDesign, dialect: Dialect, missing: tuple[str, ...] | None
    ) -> None:
        self._design = design
        self._dialect = dialect
        self._markers = marked_numbers(missing)

    def _call(self, function: str, name: str) -> str:
        return self._dialect.call(function, self._dialect.name(name))

    def _days(self, name: str, origin: float) -> str:
        """It subtracts whole microseconds first, since days alone would round the time of day."""
        if not self._design.blueprint.holds_dates(name) and not self._dialect.has_durations:
            raise InputError(f"{quoted(name)} holds durations, which {self._dialect.title} lacks.")
        start = round(Fraction(origin) * _MICROSECONDS_PER_DAY)
        ticks = self._call("microseconds", name) + f" - ({start})" * bool(start)
        rest = float(Fraction(start, _MICROSECONDS_PER_DAY) - Fraction(origin))
        return (
            f"(CAST({ticks} AS DOUBLE PRECISION) / 864e8" + f" + {literal(rest)}" * bool(rest) + ")"
        )

    def less(self, expression: Expression, origin: float) -> str:
        if expression.name is not None and self._design.blueprint.kinds[expression.name] == "time":
            return self._days(expression.name, origin)
        value = self.value(expression)
        return f"({value} - {literal(origin)})" if origin else value

    def _leaf(self, expression: Expression) -> str:
        if expression.name is None:
            value = expression.operands[0]
            return literal(CONSTANTS[value] if expression.operation == "constant" else value)
        if self._design.blueprint.kinds[expression.name] == "time":
            return self._days(expression.name, 0.0)
        if self._design.blueprint.kinds[expression.name] == "category":
            truths = {f"'{word}'": literal(value) for word, value in TRUTH.items()}
            truth = case(f"lower({self._call('label', expression.name)})", truths)
            return f"coalesce({truth}, {self._call('label_number', expression.name)})"
        number = self._call("number", expression.name)
        for marker in sorted(self._markers):
            number = f"NULLIF({number}, {literal(marker)})"
        return number

    def _compared(self, expression: Expression) -> str:
        """Some databases put NaN above every number."""
        value = self.value(expression)
        return self._dialect.call("not_nan", value) if expression.columns() else value

    def _at_one_precision(self, side: Expression, other: Expression) -> str:
        """As in `predict`, a float32 column's 0.1 equals the number 0.1."""
        value = self._compared(side)
        if side.name is None or other.columns():
            return value
        number = float(rounded(Scope({}, {}, self._design.learned).evaluate(other)))
        single = _as_float32(number)
        if single == number:
            return value
        return f"CASE {value} WHEN {literal(single)} THEN {literal(number)} ELSE {value} END"

    def value(self, expression: Expression) -> str:
        operation, operands, depth = expression
        if not depth:
            return self._leaf(expression)
        if expression.is_derived:
            return self._derived(expression)
        if operation == "named":
            return self.value(operands[0])
        if operation == "basis":
            return self._basis(operands[0], operands[1].operands[0] - 1)
        if operation in SCALINGS:
            centre, scale = self._design.learned[expression.spelled()]
            return f"({self.less(operands[0], centre)} / {literal(scale)})"
        symbol = _OPERATORS.get(operation, operation)
        if operation in COMPARISONS:
            sides = map(self._at_one_precision, operands, operands[::-1])
            return _truth(f" {symbol} ".join(sides))
        if expression.is_condition:
            truths = [f"{self._compared(own)} <> 0" for own in operands]
            return _truth(f"NOT {truths[0]}" if operation == "!" else f" {symbol} ".join(truths))
        values = list(map(self.value, operands))
        if operation == "^":
            return f"power({values[0]}, {values[1]})"
        if operation == "negative":
            return f"(-{values[0]})"
        return (
            f"({values[0]} {symbol} {values[1]})"
            if values[1:]
            else self._dialect.call(operation, values[0])
        )

    def _derived(self, part: Expression) -> str:
        [name] = part.columns()
        if part.operation in DATE_PARTS:
            return f"CAST({self._call(part.operation, name)} AS DOUBLE PRECISION)"
        symbol = _OPERATORS.get(part.operation, part.operation)
        text = part.operands[1].operands[0]
        if part.operands[1].operation == "date":
            moment = datetime.datetime.fromisoformat(text)
            clock = self._call("microseconds" if moment.tzinfo else "local_microseconds", name)
            return _truth(f"{clock} {symbol} {microseconds_of(moment)}")
        label = canonical_label(text, []) or ""
        key, spellings = self.levels(Category(name), [label])
        is_label = " OR ".join(f"{key} = {own}" for own in spellings[label])
        present = f"NULLIF({self._call('label', name)}, '') IS NOT NULL"
        equal, unequal = ("1e0", "0e0") if part.operation == "==" else ("0e0", "1e0")
        return f"CASE WHEN {is_label} THEN {equal} WHEN {present} THEN {unequal} END"

    def _basis(self, spline: Expression, column: int) -> str:
        inner, settings = spline.operands
        knots = self._design.learned[spline.spelled()]
        anchors, pieces = spline_polynomials(spline.operation, settings.operands[0].degree, knots)
        branches = []
        for at, (anchor, coefficients) in enumerate(zip(anchors, pieces[:, column], strict=True)):
            polynomial = ""
            for coefficient in coefficients[::-1]:
                if polynomial:
                    polynomial = (
                        f"({literal(coefficient)} + {self.less(inner, anchor)} * {polynomial})"
                    )
                elif coefficient:
                    polynomial = literal(coefficient)
            is_last = at + 1 == len(anchors)
            bound = (
                f"{self.less(inner, anchor)} >= 0"
                if is_last
                else f"{self.less(inner, anchors[at + 1])} < 0"
            )
            branches.append(f"WHEN {bound} THEN {polynomial or '0e0'}")
        return f"CASE {' '.join(branches)} END"

    def levels(
        self, category: Category, labels: Collection[str]
    ) -> tuple[str, dict[str, Sequence[str]]]:
        """(what to compare, the literals that mean each label), whatever type the column has."""
        name, text = category.column, self._dialect.text
        if category.date_part:
            first, calendar = LEVELS_OF_PART.get(category.date_part, (0, ()))
            numbers = {own: first + calendar.index(own) if calendar else own for own in labels}
            return self._call(category.date_part, name), {
                own: [str(n)] for own, n in numbers.items()
            }
        if all(map(is_number_label, labels)):
            taken = set(map(float, labels))
            return self._call("label_number", name), {
                own: list(map(literal, [float(own), *{_as_float32(float(own))} - taken]))
                for own in labels
            }
        truths = {own.lower() for own in labels}
        if truths <= TRUTH.keys() and len(truths) == len(labels):
            spellings = {own: [text(own.lower()), f"'{TRUTH[own.lower()]:.0f}'"] for own in labels}
            return f"lower({self._call('label', name)})", dict(spellings)
        return self._call("label", name), {own: list(map(text, _spellings(own))) for own in labels}


def _spellings(label: str) -> list[str]:
    """A date or a time is also as a database prints it."""
    if not _MOMENT.fullmatch(label):
        return [label]
    printed = label.replace("T", " ") + " 00:00:00"[len(label) - 10 :]
    return [*dict.fromkeys([label, printed, printed.rstrip("0") if "." in label else printed])]
