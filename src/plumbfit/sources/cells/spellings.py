"""A column of text as numbers or times, under the one convention that its cells allow."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from plumbfit.native.extended import Extended
from plumbfit.sources.batch import Batch, Conventions
from plumbfit.sources.cells.calendar import NANOSECONDS_PER_DAY, Instant, parse_instant
from plumbfit.sources.cells.numerals import WHOLE, Numeral, parse_numeral
from plumbfit.sources.columns import DURATION, Numbers, Text, to_numbers
from plumbfit.sources.names import tidy
from plumbfit.words import quoted

TRUTH = {"true": 1.0, "false": 0.0}
_AS_CATEGORY = "If the column names categories, write it as C(...) in the formula."


def _refuse(cells: Text, batch: Batch, name: str, faulty: Sequence[bool], problem: str) -> None:
    """Raise for the first row whose label is faulty, if any."""
    if any(faulty):
        for row in np.flatnonzero(np.append(faulty, False)[cells.codes])[:1]:
            raise batch.error(name, int(row), cells.labels[cells.codes[row]], problem)


def numbers_from(cells: Text, batch: Batch, name: str) -> Numbers:
    labels = cells.labels
    if labels and all(label.lower() in TRUTH for label in labels):
        return Numbers(np.array([*(TRUTH[label.lower()] for label in labels), np.nan])[cells.codes])
    parsed = [parse_numeral(label) for label in labels]
    remedy = f"Correct it, or list it with the missing option. {_AS_CATEGORY}"
    if batch.offset == 0 and batch.rows and cells.codes[0] >= 0 and not parsed[cells.codes[0]]:
        remedy += " If that row holds units or a second header, delete it."
    _refuse(
        cells, batch, name, [not numeral for numeral in parsed], f"which is not a number. {remedy}"
    )
    numerals = [numeral or Numeral("nan", "nan", "") for numeral in parsed]
    unit = _unit(cells, numerals, batch, name)
    mark = _decimal_mark(cells, numerals, batch, name)
    spelled = [(n.with_comma if mark == "," else n.with_point) or "nan" for n in numerals]
    values = np.array([*map(float, spelled), np.nan])
    if 2**53 <= np.nanmax(np.abs(values), initial=0) < 2**63 and all(map(WHOLE.fullmatch, spelled)):
        whole = to_numbers(np.array([*map(int, spelled), 0]))
        return whole.take(cells.codes).without(cells.missing())
    return Numbers(values[cells.codes], unit=unit)


def _unit(cells: Text, numerals: list[Numeral], batch: Batch, name: str) -> str:
    units = [numeral.unit for numeral in numerals]
    if not any(units):
        return ""
    _refuse(
        cells,
        batch,
        name,
        [unit == "%" for unit in units],
        "a percentage, which could mean that number or a hundredth of it. Remove the % signs.",
    )
    rows = cells.counts()
    usual = max(
        set(units), key=lambda unit: (rows[[other == unit for other in units]].sum(), not unit)
    )
    others = f"in {quoted(usual)}" if usual else "plain numbers"
    _refuse(
        cells,
        batch,
        name,
        [unit != usual for unit in units],
        f"but its other cells are {others}. Write them all in one unit. {_AS_CATEGORY}",
    )
    return usual


def _settle(
    cells: Text,
    parsed: Sequence[Numeral | Instant],
    parse: Callable[[str], Numeral | Instant | None],
    batch: Batch,
    name: str,
    given: str | None,
    conflict: str,
) -> str | None:
    """The one reading that this column's cells allow, here and in its other batches."""
    conventions = batch.conventions
    proofs = [cell.proves for cell in parsed]
    settled = given or conventions.settled.get(name) or next(filter(None, proofs), None)
    if (
        settled is None
        and conventions.reread
        and name not in conventions.settled
        and any(c.ambiguous for c in parsed)
    ):
        columns = (other.column(name) for other in conventions.reread({name: True}))
        labels = (
            label for column in columns if isinstance(column, Text) for label in column.labels
        )
        proven = (cell.proves for label in labels if (cell := parse(tidy(label))))
        settled = conventions.settled.setdefault(name, next(filter(None, proven), ""))
    elif settled and not given:
        settled = conventions.settled.setdefault(name, settled)
    if settled:
        _refuse(cells, batch, name, [proof not in (None, settled) for proof in proofs], conflict)
    return settled


def points_may_group(numerals: Sequence[Numeral], conventions: Conventions) -> bool:
    """Whether anything suggests that 1.234 in this column could mean 1234."""
    marks = conventions.decimal_marks | {numeral.proves for numeral in numerals}
    if "," in marks or "." in marks:
        return "," in marks
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    hundreds = any(
        len(n.with_point or "") >= 3 and (n.with_point or "").isdigit() for n in numerals
    )
    return hundreds or conventions.delimiter == ";" or conventions.reading.expects_decimal_commas


def _decimal_mark(cells: Text, numerals: list[Numeral], batch: Batch, name: str) -> str:
    conventions = batch.conventions
    conflict = "whose decimal mark is not the one used elsewhere. Use one decimal mark throughout."
    given = conventions.reading.decimal
    doubtful = [numeral.ambiguous for numeral in numerals]
    commas = any(d and "," in label for d, label in zip(doubtful, cells.labels, strict=True))
    if not given and not commas and not points_may_group(numerals, conventions):
        given = conventions.settled.get(name) or "."
    if mark := _settle(cells, numerals, parse_numeral, batch, name, given, conflict):
        return mark
    if conventions.decimal_marks == {"."} or (
        conventions.decimal_marks == {","} and conventions.delimiter != ","
    ):
        return min(conventions.decimal_marks)
    _refuse(
        cells,
        batch,
        name,
        doubtful,
        "which could have a decimal mark or a thousands separator. Say which is the decimal mark, "
        'with decimal="." or decimal="," (--decimal).',
    )
    return "."


def times_from(cells: Text, batch: Batch, name: str) -> Numbers:
    parsed = [parse_instant(label) for label in cells.labels]
    remedy = f"Write dates as 2024-01-31, and times as 0:25:30. {_AS_CATEGORY}"
    _refuse(
        cells, batch, name, [not instant for instant in parsed], f"which is not a date. {remedy}"
    )
    instants = [instant or Instant(0, 0) for instant in parsed]
    for problem in dict.fromkeys(instant.problem for instant in instants if instant.problem):
        _refuse(
            cells, batch, name, [i.problem == problem for i in instants], f"{problem}. {remedy}"
        )
    fields = instants[0].clock_fields if instants else 0
    unlike = [instant.clock_fields != fields for instant in instants]
    _refuse(cells, batch, name, unlike, f"which is not in the form of its other cells. {remedy}")
    given = {True: "day", False: "month", None: None}[batch.conventions.reading.dayfirst]
    conflict = f"a date whose day and month are not in the order used elsewhere. {remedy}"
    order = _settle(cells, instants, parse_instant, batch, name, given, conflict)
    if not order:
        _refuse(
            cells,
            batch,
            name,
            [instant.ambiguous for instant in instants],
            "and no date in it shows whether the day or the month comes first. Say which with "
            "dayfirst=True or False (--dayfirst, --monthfirst), or write dates as 2024-01-31.",
        )
    days = [(i.month_first if order == "month" else i.day_first) or 0 for i in instants]
    fractions = Extended.of(np.array([*(i.nanoseconds for i in instants), 0])) / float(
        NANOSECONDS_PER_DAY
    )
    exact = Numbers.exactly(fractions + np.array([*days, 0], float))
    return (
        replace(exact, is_time=True, unit=DURATION if fields else "")
        .take(cells.codes)
        .without(cells.missing())
    )
