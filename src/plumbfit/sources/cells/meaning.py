"""What a column's cells mean: numbers, times or labels, and which are missing."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Literal

import numpy as np

from plumbfit.errors import InputError
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.calendar import NANOSECONDS_PER_DAY, parse_instant
from plumbfit.sources.cells.numerals import PLAIN, UNIT, number_label, parse_numeral
from plumbfit.sources.cells.spellings import numbers_from, times_from
from plumbfit.sources.columns import Numbers, Text
from plumbfit.sources.names import tidy
from plumbfit.words import quoted

Kind = Literal["number", "time", "category"]

_DEFAULT_MARKERS = (
    *("NA", "N/A", "NaN", "Null", "<NA>", "NaT", "?", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)


_JUST_A_NUMBER = re.compile(
    r"-?(0|[1-9]\d{0,14})\.0+|-?\d\.\d{17}e[+-]\d+"
)  # the second, from cell_text
_CODE = re.compile(r"0\d+|\(.*\)")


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
    missing = batch.conventions.reading.missing
    if as_labels and missing is None and not batch.conventions.is_sheet:
        missing = ()  # a frame has nulls of its own, so its "NA" may well be a region
    absent = markers(missing)
    trimmed = map(tidy, column.labels)
    return column.relabelled([None if label in absent else label for label in trimmed])


def kind_of(counts: Mapping[str, int], in_sheet: bool) -> Kind:
    """What most of these cells are. `counts` gives the rows that hold each distinct one.

    Outside a sheet, numbers have types of their own, so 12 kg, 007 and (1) are text on purpose.
    """
    rows = sum(counts.values())
    numerals = {label: numeral for label in counts if (numeral := parse_numeral(label))}
    # 1a, 2b, 3c and 3G, 4G are labels; 3 kg beside 40 g is a mistake that reading will report.
    units = {numeral.unit for numeral in numerals.values()}
    odd = any(unit[:1].isupper() or not UNIT.fullmatch(unit) for unit in units)
    coded = odd and (len(units) > 2 or len(numerals) <= 12)
    if not in_sheet and any(map(_CODE.fullmatch, numerals)):
        return "category"
    if not in_sheet or (coded and not any(" " in label or "." in label for label in numerals)):
        numerals = {label: numeral for label, numeral in numerals.items() if not numeral.unit}
    if 2 * sum(map(counts.__getitem__, numerals)) >= rows or len(numerals) > max(
        len(counts) / 2, 4
    ):
        return "number"
    timed = sum(count for label, count in counts.items() if parse_instant(label))
    return "time" if 2 * timed >= rows else "category"


def read_labels(batch: Batch, name: str) -> Text:
    """A column as categories, whatever its type."""
    column = batch.column(name, as_labels=True)
    marked = _marked_numbers(batch.conventions.reading.missing)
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
    # 2.0 is the level 2, but 007 and 3.10 are codes.
    return number_label(float(label)) if _JUST_A_NUMBER.fullmatch(label) else label


def _distinct(column: Numbers) -> Text:
    values = column.values if column.low is None else column.values + 1j * column.low
    distinct, codes = np.unique(values, return_inverse=True)
    labels: list[str | None] = []
    for value in distinct:
        if np.isnan(value):
            labels.append(None)
        elif column.is_time:
            labels.append(_time_label(Fraction(value.real) + Fraction(value.imag)))
        elif value.imag and abs(value.real) >= 2**53:
            labels.append(str(int(value.real) + int(value.imag)))
        else:
            labels.append(number_label(value.real))
    return Text(codes, []).relabelled(labels)


def _time_label(days: Fraction) -> str:
    nanoseconds = round(days * NANOSECONDS_PER_DAY)
    if nanoseconds % 1000:
        return str(np.datetime64(nanoseconds, "ns"))
    return str(np.datetime_as_string(np.datetime64(nanoseconds // 1000, "us"), unit="auto"))


def read_numbers(batch: Batch, name: str, kind: Kind) -> Numbers:
    """A column as numbers or times. A cell that is neither that nor missing is an error."""
    column = batch.column(name)
    if isinstance(column, Text):
        cells = present_cells(column, batch)
        column = (
            times_from(cells, batch, name) if kind == "time" else numbers_from(cells, batch, name)
        )
    elif column.is_time != (kind == "time") and not column.missing().all():
        found, expected = ("dates", "numbers") if column.is_time else ("numbers", "dates")
        raise InputError(
            f"Column {quoted(name)} of {batch.conventions.name} holds {found}, where the model has "
            f"{expected}. Give it the same type everywhere."
        )
    marked = _marked_numbers(batch.conventions.reading.missing)
    if marked and not column.is_time:
        return column.without(np.isin(column.values, np.array(marked, column.values.dtype)))
    return column
