"""What a column's cells mean: numbers, times or labels, and which are missing."""

import re
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import Literal, cast

import numpy as np

from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.calendar import NANOSECONDS_PER_DAY
from plumbfit.sources.cells.markers import marked_numbers, markers
from plumbfit.sources.cells.numerals import PLAIN, Numeral, could_scale, number_label
from plumbfit.sources.cells.spelled import Spelled
from plumbfit.sources.cells.spellings import numbers_from, spelled_column, times_from
from plumbfit.sources.columns import Coded, Numbers, Text
from plumbfit.sources.names import tidy
from plumbfit.sources.reading import Reading
from plumbfit.words import quoted

Kind = Literal["number", "time", "category"]

_JUST_A_NUMBER = re.compile(
    r"-?(0|[1-9]\d{0,14})\.0+|-?\d\.\d{17}e[+-]\d+"
)  # the second, from cell_text
_CODE = re.compile(r"0\d+|\(.*\)")
_LIKE_A_VALUE = re.compile(r"\d|^[+-]?(inf|infinity|nan)$", re.I | re.M)
_SPAN_OF_YEARS = re.compile(r"(\d{4})[-/](\d\d)", re.A)
_FEW_LABELS = 12


def present_cells(column: Text, batch: Batch, as_labels: bool = False) -> Text:
    """The column with its labels trimmed, and missing markers made missing."""
    missing = batch.conventions.reading.missing
    if as_labels and missing is None and not batch.conventions.is_sheet:
        missing = ()  # a frame has nulls of its own, so its "NA" may well be a region
    absent = markers(missing)
    trimmed = map(tidy, column.labels)
    return column.relabelled([None if label in absent else label for label in trimmed])


def distinct_cells(counts: Mapping[str, int], reading: Reading) -> Spelled:
    """A column with each of these once, and none of them missing."""
    return Spelled(Text(np.arange(len(counts)), list(counts)), reading.without_markers())


def _are_codes(numerals: Mapping[str, Numeral], distinct: int, has_words: bool) -> bool:
    """Whether 1Story or 3G are labels. 3 kg beside 40 g is a mistake that reading will report."""
    units = Counter(numeral.unit for numeral in numerals.values())
    if all(not unit or (could_scale(unit) and not unit[0].isupper()) for unit in units):
        return False
    if all(" " not in cell and "." not in cell for cell in numerals):
        return len(units) > 2 or distinct <= _FEW_LABELS
    unknown = [unit for unit in units if unit and not could_scale(unit)]
    if len(units) == 1:
        return bool(unknown) and has_words and distinct <= _FEW_LABELS
    return len(unknown) > 2 or (bool(unknown) and distinct <= _FEW_LABELS)


def kind_of(counts: Mapping[str, int], in_sheet: bool, reading: Reading) -> Kind:
    """What most of these cells are. `counts` gives the rows that hold each distinct one.

    Outside a sheet, numbers have types of their own, so 12 kg, 007 and (1) are text on purpose.
    """
    if not _LIKE_A_VALUE.search("\n".join(counts)):
        return "category"
    rows = np.array(list(counts.values()))
    column = distinct_cells(counts, reading)

    def are_most(cells: Array) -> bool:
        return bool(2 * rows[cells].sum() >= rows.sum())

    if reading.date_format:
        instants = column.instants
        stated = [bool(form and form.is_stated) for form in instants.forms]
        if are_most(instants.exists() & instants.shapes.per_row(stated, False)):
            return "time"
    groups = column.numerals
    numerals = dict(zip(groups.examples, groups.parsed, strict=True))
    found = {cell: numeral for cell, numeral in numerals.items() if numeral}
    if not in_sheet and any(map(_CODE.fullmatch, found)):
        return "category"
    numeric = groups.shapes.per_row([numeral is not None for numeral in groups.parsed], False)
    if not in_sheet or _are_codes(found, int(numeric.sum()), has_words=not numeric.all()):
        bare = [bool(n and not n.unit and (in_sheet or not n.footnote)) for n in groups.parsed]
        numeric = groups.shapes.per_row(bare, False)
    if are_most(numeric) or numeric.sum() > max(len(counts) / 2, 4):
        return "number"
    spans = list(filter(None, map(_SPAN_OF_YEARS.fullmatch, counts)))
    if len(spans) == len(counts) > 1 and all((int(s[1]) + 1) % 100 == int(s[2]) for s in spans):
        return "category"  # fiscal years such as 2001-02, rather than months
    return "time" if are_most(column.instants.look_like_times()) else "category"


def read_labels(batch: Batch, name: str) -> Text:
    """A column as categories, whatever its type."""
    column = batch.column(name, as_labels=True)
    marked = marked_numbers(batch.conventions.reading.missing)
    if isinstance(column, Numbers):
        column = _distinct(column.without(np.isin(column.values, marked)) if marked else column)
    return as_levels(column, batch)


def as_levels(column: Text, batch: Batch) -> Text:
    """With one spelling for each level, and no missing marker."""
    marked = marked_numbers(batch.conventions.reading.missing)
    column = present_cells(column, batch, as_labels=True)
    if not any(label[0] in "+-.0123456789" for label in column.labels):
        return column
    return column.relabelled([canonical_label(label, marked) for label in column.labels])


def canonical_label(label: str, marked: list[float]) -> str | None:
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
            labels.append(time_label(Fraction(value.real) + Fraction(value.imag)))
        elif value.imag and abs(value.real) >= 2**53:
            labels.append(str(int(value.real) + int(value.imag)))
        else:
            labels.append(number_label(value.real))
    return Text(codes, []).relabelled(labels)


def time_label(days: Fraction) -> str:
    nanoseconds = round(days * NANOSECONDS_PER_DAY)
    if nanoseconds % 1000:
        return str(np.datetime64(nanoseconds, "ns"))
    return str(np.datetime_as_string(np.datetime64(nanoseconds // 1000, "us"), unit="auto"))


def missing_cells(batch: Batch, name: str) -> Array:
    """Of a column of any kind."""
    column = batch.column(name)
    if isinstance(column, Text):
        return read_labels(batch, name).missing()
    return read_numbers(batch, name, "time" if column.is_time else "number").missing()


def read_numbers_or_times(batch: Batch, name: str) -> Numbers:
    """For a column whose kind no design has fixed."""
    text = spelled_column(batch, name)
    if text is None:
        is_time = cast(Numbers, batch.column(name)).is_time
    else:
        is_stated = batch.conventions.reading.date_format and text.instants.exists().any()
        is_time = bool(is_stated) or (not any(text.numerals.parsed) and any(text.instants.forms))
    return read_numbers(batch, name, "time" if is_time else "number")


def read_numbers(batch: Batch, name: str, kind: Kind) -> Numbers:
    """A column as numbers or times. A cell that is neither that nor missing is an error."""
    if isinstance(coded := batch.raw[name], Coded):
        column = Numbers(coded.numbers)
    elif text := spelled_column(batch, name):
        column = (times_from if kind == "time" else numbers_from)(text, batch, name)
    else:
        column = cast(Numbers, batch.column(name))
    if column.is_time != (kind == "time") and not column.missing().all():
        found, expected = ("dates", "numbers") if column.is_time else ("numbers", "dates")
        raise InputError(
            f"Column {quoted(name)} of {batch.conventions.name} holds {found}, where the model has "
            f"{expected}. Give it the same type everywhere."
        )
    marked = marked_numbers(batch.conventions.reading.missing)
    if marked and not column.is_time:
        return column.without(np.isin(column.values, np.array(marked, column.values.dtype)))
    return column
