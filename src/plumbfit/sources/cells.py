"""What a column's cells mean: numbers, times or labels, and which are missing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import numpy as np

from plumbfit.errors import InputError
from plumbfit.moments.extended import Extended
from plumbfit.sources.batch import Batch
from plumbfit.sources.calendar import NANOSECONDS_PER_DAY, Instant, parse_instant
from plumbfit.sources.columns import Numbers, Text, to_numbers
from plumbfit.sources.names import tidy
from plumbfit.sources.numerals import PLAIN, UNIT, WHOLE, Numeral, number_label, parse_numeral
from plumbfit.words import quoted

Kind = Literal["number", "time", "category"]

_DEFAULT_MARKERS = (
    *("NA", "N/A", "NaN", "Null", "<NA>", "NaT", "?", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
TRUTH = {"true": 1.0, "false": 0.0}
_AS_CATEGORY = "If the column names categories, write it as C(...) in the formula."


@lru_cache(maxsize=32)
def markers(missing: tuple[str, ...] | None) -> frozenset[str]:
    """The cells that count as missing."""
    if missing is not None:
        return frozenset(("", *map(tidy, missing)))
    words = {
        word for marker in _DEFAULT_MARKERS for word in (marker, marker.lower(), marker.upper())
    }
    return frozenset(("", "N/a", "NAN", "Nan", *words - {"nat", "NAT", "\\n"}))


def _marked_numbers(missing: tuple[str, ...] | None) -> list[float]:
    return (
        [float(marker) for marker in markers(missing) if PLAIN.fullmatch(marker)] if missing else []
    )


def present_cells(column: Text, batch: Batch, as_labels: bool = False) -> Text:
    """The column with its labels trimmed, and missing markers made missing."""
    missing = batch.habits.reading.missing
    if as_labels and missing is None and not batch.habits.is_text_file:
        missing = ()  # a frame has nulls of its own, so its "NA" may well be a region
    absent = markers(missing)
    trimmed = map(tidy, column.labels)
    return column.relabelled([None if label in absent else label for label in trimmed])


def kind_of(counts: Mapping[str, int]) -> Kind:
    """What most of these cells are. `counts` gives the rows that hold each distinct one."""
    rows = sum(counts.values())
    numerals = {label: numeral for label in counts if (numeral := parse_numeral(label))}
    # 1a, 2b, 3c and 3G, 4G are labels; 3 kg beside 40 g is a mistake that reading will report.
    units = {numeral.unit for numeral in numerals.values()}
    odd = any(unit[:1].isupper() or not UNIT.fullmatch(unit) for unit in units)
    coded = len(units) > 2 or (len(numerals) <= 12 and odd)
    if coded and not any(" " in label or "." in label for label in numerals):
        numerals = {label: numeral for label, numeral in numerals.items() if not numeral.unit}
    if 2 * sum(map(counts.__getitem__, numerals)) >= rows or len(numerals) > max(
        len(counts) / 2, 4
    ):
        return "number"
    timed = sum(count for label, count in counts.items() if parse_instant(label))
    return "time" if 2 * timed >= rows else "category"


def read_labels(batch: Batch, name: str) -> Text:
    """A column as categories, whatever its type."""
    column = batch.column(name)
    marked = _marked_numbers(batch.habits.reading.missing)
    if isinstance(column, Numbers):
        column = _distinct(column.without(np.isin(column.values, marked)) if marked else column)
    column = present_cells(column, batch, as_labels=True)
    if not any(label[0] in "+-.0123456789" for label in column.labels):
        return column
    return column.relabelled([_canonical(label, marked) for label in column.labels])


def _canonical(label: str, marked: list[float]) -> str | None:
    if not PLAIN.fullmatch(label):
        return label
    if float(label) in marked:
        return None
    # Codes such as 007 and 12E3 keep their spelling.
    is_code = "." not in label or (label[0] == "0" and label[1] != ".")
    return label if is_code else number_label(float(label))


def _distinct(column: Numbers) -> Text:
    values = column.values if column.low is None else column.values + 1j * column.low
    distinct, codes = np.unique(values, return_inverse=True)
    labels: list[str | None] = []
    for value in distinct:
        if np.isnan(value):
            labels.append(None)
        elif column.is_time:
            microseconds = round((Extended.of(value.real) * 864e8 + value.imag * 864e8).high.item())
            labels.append(np.datetime_as_string(np.datetime64(microseconds, "us"), unit="auto"))
        elif value.imag and abs(value.real) >= 2**53:
            labels.append(str(int(value.real) + int(value.imag)))
        else:
            labels.append(number_label(value.real))
    return Text(codes, [], categorical=True).relabelled(labels)


def read_numbers(batch: Batch, name: str, kind: Kind) -> Numbers:
    """A column as numbers or times. A cell that is neither that nor missing is an error."""
    column = batch.column(name)
    if isinstance(column, Text):
        cells = present_cells(column, batch)
        column = _times(cells, batch, name) if kind == "time" else _numbers(cells, batch, name)
    elif column.is_time != (kind == "time") and not column.missing().all():
        found, expected = ("dates", "numbers") if column.is_time else ("numbers", "dates")
        raise InputError(
            f"Column {quoted(name)} of {batch.habits.name} holds {found}, where the model has "
            f"{expected}. Give it the same type everywhere."
        )
    marked = _marked_numbers(batch.habits.reading.missing)
    if marked and not column.is_time:
        return column.without(np.isin(column.values, np.array(marked, column.values.dtype)))
    return column


def _refuse(cells: Text, batch: Batch, name: str, faulty: Sequence[bool], problem: str) -> None:
    """Raise for the first row whose label is faulty, if any."""
    if any(faulty):
        for row in np.flatnonzero(np.append(faulty, False)[cells.codes])[:1]:
            raise batch.error(name, int(row), cells.labels[cells.codes[row]], problem)


def _numbers(cells: Text, batch: Batch, name: str) -> Numbers:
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
    habits = batch.habits
    proofs = [cell.proves for cell in parsed]
    settled = given or habits.settled.get(name) or next(filter(None, proofs), None)
    if (
        settled is None
        and habits.reread
        and name not in habits.settled
        and any(c.ambiguous for c in parsed)
    ):
        columns = (other.column(name) for other in habits.reread({name: True}))
        labels = (
            label for column in columns if isinstance(column, Text) for label in column.labels
        )
        proven = (cell.proves for label in labels if (cell := parse(tidy(label))))
        settled = habits.settled.setdefault(name, next(filter(None, proven), ""))
    elif settled and not given:
        settled = habits.settled.setdefault(name, settled)
    if settled:
        _refuse(cells, batch, name, [proof not in (None, settled) for proof in proofs], conflict)
    return settled


def _decimal_mark(cells: Text, numerals: list[Numeral], batch: Batch, name: str) -> str:
    habits = batch.habits
    conflict = "whose decimal mark is not the one used elsewhere. Use one decimal mark throughout."
    given = habits.reading.decimal
    doubtful = [numeral.ambiguous for numeral in numerals]
    commas = any(d and "," in label for d, label in zip(doubtful, cells.labels, strict=True))
    signs = habits.decimal_marks | {numeral.proves for numeral in numerals}
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    if not given and not commas and "," not in signs and (habits.delimiter != ";" or "." in signs):
        given = habits.settled.get(name) or "."  # nothing casts doubt on plain numbers
    if mark := _settle(cells, numerals, parse_numeral, batch, name, given, conflict):
        return mark
    if habits.decimal_marks == {"."} or (habits.decimal_marks == {","} and habits.delimiter != ","):
        return min(habits.decimal_marks)
    _refuse(
        cells,
        batch,
        name,
        doubtful,
        "which could have a decimal mark or a thousands separator. Say which is the decimal mark, "
        'with decimal="." or decimal="," (--decimal).',
    )
    return "."


def _times(cells: Text, batch: Batch, name: str) -> Numbers:
    parsed = [parse_instant(label) for label in cells.labels]
    remedy = f"Write dates as 2024-01-31. {_AS_CATEGORY}"
    _refuse(
        cells, batch, name, [not instant for instant in parsed], f"which is not a date. {remedy}"
    )
    instants = [instant or Instant(0, 0) for instant in parsed]
    for problem in dict.fromkeys(instant.problem for instant in instants if instant.problem):
        _refuse(
            cells,
            batch,
            name,
            [i.problem == problem for i in instants],
            f"a date {problem}. {remedy}",
        )
    given = {True: "day", False: "month", None: None}[batch.habits.reading.dayfirst]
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
    return replace(exact, is_time=True).take(cells.codes).without(cells.missing())
