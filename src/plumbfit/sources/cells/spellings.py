"""Settling the one convention that a column's cells allow, and refusing those that break it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.notes import Note
from plumbfit.sources.batch import Batch, Conventions
from plumbfit.sources.cells.calendar import NANOSECONDS_PER_DAY
from plumbfit.sources.cells.numerals import Numeral, could_scale
from plumbfit.sources.cells.shapes import Shapes
from plumbfit.sources.cells.spelled import Spelled
from plumbfit.sources.columns import DURATION, Numbers
from plumbfit.sources.reading import skipping
from plumbfit.words import quoted

TRUTH = {"true": 1.0, "false": 0.0}
_AS_CATEGORY = "If the column names categories, write it as C(...) in the formula."
_AS_MISSING = "If it means missing, list it with the missing option (--missing)."


class _Place(NamedTuple):
    """A column of a batch, for messages."""

    batch: Batch
    name: str
    shapes: Shapes

    def refuse(self, row: int | None, problem: str) -> None:
        if row is not None:
            raise self.batch.error(self.name, row, self.shapes.cell(row), problem)

    def refuse_word(self, row: int | None, problem: str) -> None:
        """With the remedies for a word among values."""
        if row is not None:
            line = f" {skipping(self.batch.lines[row])}" if self.batch.lines else ""
            self.refuse(row, f"{problem} {_AS_MISSING}{line} {_AS_CATEGORY}")

    def first(self, groups: Sequence[bool]) -> int | None:
        """The first row in these groups."""
        return _first(self.shapes.per_row(groups, False)) if any(groups) else None


class _Evidence(NamedTuple):
    proofs: dict[str, int]  # for each convention, the first row that only it allows
    doubt: int | None  # the first row that both allow, with different values


def _first(rows: Array) -> int | None:
    return int(rows.argmax()) if rows.any() else None


def _settle(
    place: _Place,
    evidence: _Evidence,
    weigh: Callable[[Spelled], _Evidence],
    given: str | None,
    conflict: str,
) -> str | None:
    """The one convention that this column's cells allow, here and in its other batches."""
    conventions = place.batch.conventions
    name = place.name

    def proven(proofs: dict[str, int]) -> str | None:
        return min(proofs, key=proofs.__getitem__, default=None)

    settled = given or conventions.settled.get(name) or proven(evidence.proofs)
    unsearched = conventions.reread and name not in conventions.settled
    if settled is None and evidence.doubt is not None and conventions.reread and unsearched:
        columns = (spelled_column(other, name) for other in conventions.reread({name: True}))
        found = (proven(weigh(column).proofs) for column in columns if column)
        settled = conventions.settled.setdefault(name, next(filter(None, found), ""))
    elif settled and not given:
        settled = conventions.settled.setdefault(name, settled)
    for convention, row in evidence.proofs.items():
        if settled and convention != settled:
            place.refuse(row, conflict)
    return settled


def spelled_column(batch: Batch, name: str) -> Spelled | None:
    """The column, if it is text."""
    if isinstance(raw := batch.raw[name], Spelled):
        return raw
    text = batch.text(name)
    return None if text is None else Spelled(text, batch.conventions.reading)


def numbers_from(column: Spelled, batch: Batch, name: str) -> Numbers:
    numerals = column.numerals
    words = [example.lower() for example in numerals.examples]
    if words and all(word in TRUTH for word in words):
        return Numbers(numerals.shapes.per_row([TRUTH[word] for word in words], np.nan))
    place = _Place(batch, name, numerals.shapes)
    word = place.first([numeral is None for numeral in numerals.parsed])
    place.refuse_word(word, "which is not a number.")
    parsed = list(filter(None, numerals.parsed))
    unit = _unit(place, parsed)
    for mark in sorted({numeral.footnote for numeral in parsed} - {""}):
        text = f"Set aside the footnote mark {quoted(mark)} after numbers in {quoted(name)}."
        batch.notes += (Note(text),)
    return replace(numerals.values(_decimal_mark(place, column, parsed)), unit=unit)


def unit_name(unit: str, percent: str | None) -> str:
    """So that a model fitted on fractions refuses whole percentages."""
    return "% as a fraction" if unit == "%" and percent == "fraction" else unit


def _unit(place: _Place, numerals: list[Numeral]) -> str:
    units = [numeral.unit for numeral in numerals]
    percent = place.batch.conventions.reading.percent
    if percent is None:
        place.refuse(
            place.first([unit == "%" for unit in units]),
            "a percentage, which could mean that number or a hundredth of it. Say which with "
            'percent="number" or percent="fraction" (--percent).',
        )
    if len(set(units)) > 1:
        rows: Counter[str] = Counter()
        for unit, count in zip(units, np.bincount(place.shapes.codes + 1)[1:], strict=True):
            rows[unit] += count
        usual = max(rows, key=lambda unit: (rows[unit], not unit))
        others = f"in {quoted(usual)}" if usual else "plain numbers"
        odd = next(unit for unit in units if unit != usual)
        remedy = "Write them all in one unit."
        if odd and (not usual or not could_scale(odd)):
            remedy += f" If {quoted(odd)} is a footnote, list it with the footnotes option."
        place.refuse(
            place.first([unit == odd for unit in units]),
            f"but its other cells are {others}. {remedy} {_AS_CATEGORY}",
        )
    return unit_name(units[0], percent) if units else ""


def points_may_group(numerals: Iterable[Numeral], conventions: Conventions) -> bool:
    """Whether anything suggests that 1.234 in this column could mean 1234."""
    numerals = list(numerals)
    marks = conventions.decimal_marks | {numeral.proves for numeral in numerals}
    if "," in marks or "." in marks:
        return "," in marks
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    hundreds = any(
        len(n.with_point or "") >= 3 and (n.with_point or "").isdigit() for n in numerals
    )
    return hundreds or conventions.delimiter == ";" or conventions.reading.expects_decimal_commas


def _of_marks(column: Spelled) -> _Evidence:
    numerals = column.numerals
    proofs: dict[str, int] = {}
    doubts = []
    for row, numeral in sorted(zip(numerals.first_rows, numerals.parsed, strict=True)):
        if numeral and numeral.proves:
            proofs.setdefault(numeral.proves, row)
        elif numeral and numeral.ambiguous:
            doubts.append(row)
    return _Evidence(proofs, min(doubts, default=None))


def _decimal_mark(place: _Place, column: Spelled, numerals: list[Numeral]) -> str:
    conventions = place.batch.conventions
    conflict = "whose decimal mark is not the one used elsewhere. Use one decimal mark throughout."
    given = conventions.reading.decimal
    groups = zip(numerals, column.numerals.examples, strict=True)
    commas = any(numeral.ambiguous and "," in example for numeral, example in groups)
    if not given and not commas and not points_may_group(numerals, conventions):
        given = conventions.settled.get(place.name) or "."
    evidence = _of_marks(column)
    if mark := _settle(place, evidence, _of_marks, given, conflict):
        return mark
    if conventions.decimal_marks == {"."} or (
        conventions.decimal_marks == {","} and conventions.delimiter != ","
    ):
        return min(conventions.decimal_marks)
    place.refuse(
        evidence.doubt,
        "which could have a decimal mark or a thousands separator. Say which is the decimal mark, "
        'with decimal="." or decimal="," (--decimal).',
    )
    return "."


def _of_orders(column: Spelled) -> _Evidence:
    day_first, month_first = column.instants.days.values()
    allowed = {"day": ~np.isnan(day_first), "month": ~np.isnan(month_first)}
    both = allowed["day"] & allowed["month"]
    proofs = {order: _first(rows & ~both) for order, rows in allowed.items()}
    return _Evidence(
        {order: row for order, row in proofs.items() if row is not None},
        _first(both & (day_first != month_first)),
    )


def times_from(column: Spelled, batch: Batch, name: str) -> Numbers:
    instants = column.instants
    place = _Place(batch, name, instants.shapes)
    problems = [form.problem if form else "" for form in instants.forms]
    for problem in filter(None, problems):
        place.refuse(place.first([own == problem for own in problems]), f"{problem} {_AS_CATEGORY}")
    place.refuse_word(
        _first(~instants.exists() & (instants.shapes.codes >= 0)),
        "which is not a date. If it is one, say how it is written with the date_format option.",
    )
    forms = list(filter(None, instants.forms))
    fields = forms[0].clock_fields if forms else 0
    remedy = f"Write dates as 2024-01-31, and times as 0:25:30. {_AS_CATEGORY}"
    place.refuse(
        place.first([form.clock_fields != fields for form in forms]),
        f"which is not in the form of its other cells. {remedy}",
    )
    if fields == 2 and not forms[0].is_stated:
        too_late = instants.nanoseconds >= NANOSECONDS_PER_DAY * 25 // 24
        place.refuse(_first(too_late), f"which could be in hours or in minutes. {remedy}")
    given = {True: "day", False: "month", None: None}[batch.conventions.reading.dayfirst]
    conflict = f"a date whose day and month are not in the order used elsewhere. {remedy}"
    evidence = _of_orders(column)
    order = _settle(place, evidence, _of_orders, given, conflict)
    if not order:
        place.refuse(
            evidence.doubt,
            "and no date in it shows whether the day or the month comes first. Say which with "
            "dayfirst=True or False (--dayfirst, --monthfirst).",
        )
    days = instants.days[order or "day"]
    numbers = Numbers(days, None, 0.0)
    if instants.nanoseconds.any():
        fractions = Extended.of(instants.nanoseconds) / float(NANOSECONDS_PER_DAY)
        numbers = Numbers.exactly(fractions + days)
    if instants.minutes_ahead.any():
        numbers.zone = instants.minutes_ahead / (24 * 60)
    return replace(numbers, is_time=True, unit=DURATION if fields else "")
