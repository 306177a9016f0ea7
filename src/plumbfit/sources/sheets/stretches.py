"""Parting a chunk of text into stretches that Arrow can parse, and rows that need judging.

A stretch that holds anything but observations is halved, and halved again. So a comment or a
footer costs a few lines of slow reading, wherever it stands.
"""

from typing import NamedTuple

from plumbfit.sources.batch import Batch
from plumbfit.sources.sheets.chunks import count_lines, line_end, record_start
from plumbfit.sources.sheets.columnar import ColumnParser
from plumbfit.sources.sheets.dialect import OPEN_QUOTE, split_rows
from plumbfit.sources.sheets.layout import Layout, Part
from plumbfit.sources.sheets.rows import Row, moved_down

FEW_BYTES = 2**12
_TAIL_ROWS = 10  # where a mean and a count would stand


class Stretch(NamedTuple):
    data: bytes
    lines: int
    rows: list[Row]  # numbered from 1. With a batch, only the last few
    batch: Batch | None = None


class Splitter:
    def __init__(self, layout: Layout, delimiter: str, parser: ColumnParser | None) -> None:
        self._layout = layout
        self._delimiter = delimiter
        self._parser = parser
        self._filler = f" \t\r\n{delimiter}".encode()

    def split(self, data: bytes) -> tuple[list[Stretch], bytes]:
        """From the start of a record. Also gives the last record, if its quotes are still open."""
        stretches: list[Stretch] = []
        return stretches, self._add(data, stretches)

    def rows(self, data: bytes) -> list[Row]:
        return list(split_rows(data.decode(errors="replace"), self._delimiter))

    def _add(self, data: bytes, stretches: list[Stretch]) -> bytes:
        filled = len(data.rstrip(self._filler))
        if filled < len(data) and (end := filled and line_end(data, filled)) < len(data):
            unfinished = self._add(data[:end], stretches) if end else b""
            if unfinished:
                return unfinished + data[end:]
            stretches += self._blank(data[end:])
            return b""
        if self._parser and data and (stretch := self._parsed(data, filled, self._parser)):
            stretches.append(stretch)
            return b""
        if self._parser and len(data) > FEW_BYTES:
            middle = len(data) // 2
            cut = record_start(data, middle) or line_end(data, middle)
            if cut < len(data):
                unfinished = self._add(data[:cut], stretches)
                if len(unfinished) < cut:
                    return self._add(unfinished + data[cut:], stretches)
        return self._add_rows(data, stretches)

    def _parsed(self, data: bytes, filled: int, parser: ColumnParser) -> Stretch | None:
        """It must end in an observation, since a footer's cells can pass for one's."""
        start = filled
        for _ in range(_TAIL_ROWS):
            start = record_start(data, max(start - 2, 0))
        tail = self.rows(data[start:])
        if self._layout.part_of(tail[-1]) is not Part.OBSERVATION or any(row.fault for row in tail):
            return None
        batch = None if parser.may_hold_notes(data) else parser.batch(data)
        if batch is None:
            return None
        lines = batch.rows if batch.lines else count_lines(data)
        return Stretch(data, lines, moved_down(tail, lines - count_lines(data[start:])), batch)

    def _add_rows(self, data: bytes, stretches: list[Stretch]) -> bytes:
        rows: list[Row] = []
        for row in split_rows(data.decode(errors="replace"), self._delimiter):
            if row.fault == OPEN_QUOTE:
                lines = data.splitlines(keepends=True)
                stretches.append(Stretch(b"".join(lines[: row.line - 1]), row.line - 1, rows))
                return b"".join(lines[row.line - 1 :])
            rows.append(row)
        stretches.append(Stretch(data, count_lines(data), rows))
        return b""

    def _blank(self, data: bytes) -> list[Stretch]:
        """Empty lines as one row. Only a prediction tells those with separators from the others."""
        lines = count_lines(data)
        first = data[: line_end(data, 0)]
        if not self._layout.reading.for_prediction or self._delimiter.encode() not in data:
            return [Stretch(b"", lines, [Row(1, [], lines=lines)])]
        if data != first * lines:
            return [Stretch(b"", lines, self.rows(data))]
        [row] = self.rows(first)
        row.lines = lines
        return [Stretch(b"", lines, [row])]
