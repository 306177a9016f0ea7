"""Parsing a stretch of text with Arrow, if it holds nothing but observations."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from plumbfit.sources.batch import Batch, Conventions, Wanted
from plumbfit.sources.cells.calendar import ISO_DATE, form_of
from plumbfit.sources.cells.markers import markers
from plumbfit.sources.cells.numerals import PLAIN, WHOLE, parse_numeral
from plumbfit.sources.cells.shapes import shape_of
from plumbfit.sources.cells.spelled import Spelled
from plumbfit.sources.cells.spellings import points_may_group
from plumbfit.sources.columns import Numbers, Text, to_column
from plumbfit.sources.sheets.chunks import count_lines, has_empty_line
from plumbfit.sources.sheets.layout import Layout
from plumbfit.sources.sheets.rows import COMMENT_MARKS, SPACES, VALUES, is_value
from plumbfit.sources.sheets.totals import has_totals_word

_GLANCE = 1000  # rows
_YEARS_AFTER_A_GAP = re.compile(rb"\n\r?\n[^\n]*\b(?:19|20)\d\d\W{1,20}(?:19|20)\d\d\b")
_EMPTY_ROW = re.compile(rb'[\r\n](?![\r\n])[ \t,;|"]+[\r\n]')


class ColumnParser:
    """For some columns of one file. It holds no state, so threads share it."""

    def __init__(
        self,
        layout: Layout,
        conventions: Conventions,
        decimal: str,
        positions: dict[str, int],
        wanted: Wanted,
    ) -> None:
        self._layout = layout
        self._conventions = conventions
        self._decimal = decimal
        self._positions = positions
        self._absent = markers(conventions.reading.missing)
        for at in set(positions.values()) - layout.arrow_types.keys():
            layout.arrow_types[at] = self._type(at)
        self._types = {
            n: "label" if wanted[n] else layout.arrow_types[at] for n, at in positions.items()
        }
        self._marks = [mark.encode() for mark in COMMENT_MARKS if mark != layout.label_mark]
        # Where the first rows already use that word, and sum nothing, it is an ordinary label.
        is_label = has_totals_word(layout.sample_text.encode())
        self._seeks_totals = layout.reading.totals is not False and not is_label
        # A repeat of the header fails to convert, unless no value in use has a word for its name.
        typed = (at for name, at in positions.items() if self._types[name] != "label")
        shows = any(layout.looks[at] in VALUES and not is_value(layout.names[at]) for at in typed)
        self._header = layout.header.text.strip().encode() if layout.header and not shows else b""

    def _type(self, position: int) -> str:
        """The type that Arrow should parse a column as, going by the sample."""
        absent = set(map(shape_of, self._absent))
        spellings = self._layout.spellings[position]
        cells = [cell for cell in spellings if cell not in absent or is_value(cell)]
        forms = (form_of(shape_of(cell), self._conventions.reading.date_format) for cell in cells)
        if not cells or any(form and form.is_stated for form in forms):
            return "text"
        if all(map(WHOLE.fullmatch, cells)) and max(map(len, cells)) > 15:
            return "whole"
        dates = [ISO_DATE.fullmatch(cell) for cell in cells]
        if all(dates):
            return "zoned" if dates[0] and dates[0]["zone"] else "time"
        other_mark = {".": ",", ",": "."}[self._decimal]
        if any(other_mark in cell or not PLAIN.fullmatch(cell.replace(",", ".")) for cell in cells):
            return "text"
        numerals = list(filter(None, map(parse_numeral, cells)))
        unsettled = any(n.ambiguous for n in numerals) and not any(n.proves for n in numerals)
        in_doubt = self._conventions.decimal_marks != {self._decimal} and points_may_group(
            numerals, self._conventions
        )
        return "text" if unsettled and in_doubt else "number"

    def may_hold_notes(self, data: bytes) -> bool:
        """A quick search for what would pass for an observation."""
        if any(mark in data and self._starts_a_line(mark, data) for mark in self._marks):
            return True
        if self._header and self._header in data:
            return True
        return self._seeks_totals and has_totals_word(data)

    def _starts_a_line(self, mark: bytes, data: bytes) -> bool:
        text = np.frombuffer(b"\n" + data, np.uint8)
        marks = np.flatnonzero(text == ord(mark))
        while len(indented := np.flatnonzero(text[marks - 1] == ord(" "))):
            marks[indented] -= 1
        starts = marks[np.isin(text[marks - 1], list(b"\r\n"))] - 1
        errors = tuple(cell.encode() for cell in markers(None) if cell.startswith("#"))
        return not all(data.startswith(errors, start) for start in starts.tolist())

    def batch(self, data: bytes) -> Batch | None:
        """None if some line needs the rules for notes. Its `lines` count from 1, if known."""
        layout = self._layout
        delimiter = self._conventions.delimiter
        if not layout.twins.keys().isdisjoint(self._positions.values()):
            return None
        quotes = b'"' in data
        if quotes and delimiter != SPACES and _has_space_before_quote(data, delimiter):
            return None
        text = _single_spaced(data) if delimiter == SPACES else data
        types = self._types
        table, converts = self._table(text, types)
        if not converts:
            types = {name: "label" if kind == "label" else "text" for name, kind in types.items()}
            table, _ = self._table(text, types)
        if table is None:
            return None
        is_one_per_line = table.num_rows == count_lines(data)
        if quotes and not is_one_per_line and not _quotes_enclose_cells(text, delimiter):
            return None
        has_gaps = not is_one_per_line and has_empty_line(data)
        if (has_gaps or data[:1] in b"\r\n") and _YEARS_AFTER_A_GAP.search(b"\n" + data):
            return None
        raw = {
            name: self._column(table.column(str(at)), at, types[name])
            for name, at in self._positions.items()
        }
        if any(column is None for column in raw.values()):
            return None
        if _may_have_empty_rows(raw.values(), table.num_rows) and _EMPTY_ROW.search(b"\n" + data):
            return None
        lines = range(1, table.num_rows + 1) if is_one_per_line else None
        return Batch(raw, table.num_rows, self._conventions, first_row_number=1, lines=lines)

    def _column(self, array: Any, position: int, kind: str) -> Any:
        """None if a column of values holds a word."""
        look = self._layout.looks[position]
        if kind == "label" and look != "time" and _has_many_labels(array):
            return Spelled(array, self._conventions.reading)  # so that no label goes through Python
        if (kind != "text" and (kind, look) != ("label", "time")) or look == "word":
            return to_column(array)
        column = Spelled(array, self._conventions.reading)
        if look == "time":
            return column if all(column.instants.forms) else None
        if look == "nothing":
            return column
        column.numerals.values(self._decimal)  # here, on a thread of its own
        if all(column.numerals.parsed):
            return column
        return column if all(column.instants.forms) else None

    def _table(self, data: bytes, types: dict[str, str]) -> tuple[Any, bool]:
        """(the table or None, whether it is not a cell's type that stood in the way)."""
        import pyarrow as pa
        from pyarrow import csv

        arrow_types = {
            "label": pa.string(),
            "text": pa.string(),
            "number": pa.float64(),
            "whole": pa.int64(),
            "time": pa.timestamp("ns"),
            "zoned": pa.timestamp("ns", "UTC"),
        }
        # Cells beyond the named ones, from trailing separators, must be empty.
        named = len(self._layout.names)
        width = max([named, *(len(row.cells) for row in self._layout.sample[:1])])
        chosen = {str(at): pa.null() for at in range(named, width)}
        for name, at in self._positions.items():
            chosen[str(at)] = arrow_types[types[name]]
        try:
            table = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1,
                    column_names=[str(at) for at in range(width)],
                ),
                csv.ParseOptions(delimiter=self._conventions.delimiter),
                csv.ConvertOptions(
                    column_types=chosen,
                    include_columns=list(chosen),
                    null_values=sorted(self._absent),
                    decimal_point=self._decimal,
                ),
            )
        except pa.ArrowInvalid as error:
            return None, "conversion error" not in str(error)
        return table, True


def _has_many_labels(array: Any) -> bool:
    return len(array[:_GLANCE].unique()) > _GLANCE // 2


def _single_spaced(data: bytes) -> bytes:
    """With one space between cells, and none around a line."""
    text = np.frombuffer(b"\n" + data.replace(b"\t", b" ") + b"\n", np.uint8)
    text = text[1:][(text[1:] != ord(" ")) | (text[:-1] > ord(" "))]
    text = text[:-1][(text[:-1] != ord(" ")) | (text[1:] > ord(" "))]
    return bytes(text)


def _has_space_before_quote(data: bytes, delimiter: str) -> bool:
    """Arrow would take such a quote for text."""
    if b" " not in data:
        return False
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero((text[1:] == ord('"')) & (text[:-1] == ord(" ")))
    return bool(np.isin(text[quotes - 1], list(f"{delimiter} \r\n".encode())).any())


def _quotes_enclose_cells(data: bytes, delimiter: str) -> bool:
    """If not, a line break in a cell may come from a stray quote that swallowed rows."""
    text = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    borders = np.zeros(256, bool)
    borders[list(f'{delimiter}"\r\n'.encode())] = True
    opening, closing = quotes[::2], quotes[1::2]
    if len(opening) != len(closing):
        return False
    # Two ditto marks enclose a text that starts or ends with the separator.
    first, last = text[opening + 1], text[closing - 1]
    at_separator = (first == ord(delimiter)) | (last == ord(delimiter))
    if (borders[first[at_separator]] & borders[last[at_separator]]).any():
        return False
    return bool(borders[text[opening - 1]].all() and borders[text[closing + 1]].all())


def _may_have_empty_rows(columns: Iterable[Numbers | Text | Spelled], rows: int) -> bool:
    blank = np.ones(rows, bool)
    for column in sorted(columns, key=lambda column: not isinstance(column, Numbers)):
        if isinstance(column, Text):
            blank &= np.array([not label.strip() for label in column.labels])[column.codes]
        else:
            blank &= column.missing()
        if not blank.any():
            return False
    return True
