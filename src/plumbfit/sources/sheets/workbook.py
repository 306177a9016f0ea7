"""Spreadsheet workbooks."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from plumbfit.errors import InputError
from plumbfit.notes import Note
from plumbfit.sources.batch import HEAD_ROWS, Wanted
from plumbfit.sources.columns import cell_text
from plumbfit.sources.names import loose
from plumbfit.sources.reading import Reading
from plumbfit.sources.sheets.header import find_layout
from plumbfit.sources.sheets.headings import names_found
from plumbfit.sources.sheets.layout import SAMPLE_ROWS
from plumbfit.sources.sheets.rows import Row
from plumbfit.sources.sheets.sheet import Piece, Sheet
from plumbfit.sources.sheets.strays import without_strays
from plumbfit.words import listed, quoted


def _rows(sheet: Any, reading: Reading) -> Iterator[Row]:
    """A run of empty rows is one."""
    blank = None
    for line, values in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        is_skipped = any(line in span for span in reading.skip or ())
        if is_skipped or values.count("") == len(values):
            width = 0 if is_skipped else len(values)
            if blank and len(blank.cells) == width:
                blank.lines += 1
            else:
                yield (blank := Row(line, [""] * width))
            continue
        blank = None
        row = Row(line, [(cell_text(value) or "").strip() for value in values])
        # Only a lone cell can be a comment, since a workbook has no quotes to protect a label.
        row.text = row.cells[0] if row.filled == 1 else ""
        yield row


class Workbook(Sheet):
    options = frozenset({"columns", "sheet", "skip", "totals"})

    def __init__(self, path: str, first_seen: tuple[int, ...] | None, reading: Reading) -> None:
        super().__init__(path, first_seen)
        faults = CalamineError, BadZipFile, ParseError, KeyError, zlib.error
        with self.reading(*faults), open(path, "rb") as stream:
            mended, self._strays = without_strays(stream, self.name)
            book = CalamineWorkbook.from_filelike(mended)
            sheet = self._sheet(book, reading)
        rows = list(_rows(sheet, reading))
        # A line break within a cell does not start a new line of the sheet.
        opening = [
            Row(row.line, [cell.replace("\n", " ") for cell in row.cells], row.text, row.lines)
            for row in rows[:SAMPLE_ROWS]
        ]
        layout = find_layout(opening, reading, self.name, delimiter="")
        if reading.sheet is None and len(book.sheet_names) > 1:
            text = f"Read the sheet {quoted(sheet.name)} of {self.name}"
            layout.notes += (Note(f"{text}; the sheet option picks another."),)
        if isinstance(strays := self._strays.get(sheet.name), list) and strays:
            text = f"Skipped cells far from the table of {self.name}: {listed(strays)}."
            layout.notes += (Note(text, warns=len(strays) > 1),)
        self._rows = [row for row in rows if row.line > layout.lines_above]
        self.settle(layout, reading, delimiter="")

    def _sheet(self, book: Any, reading: Reading) -> Any:
        """The sheet that was asked for, or else the visible one that best holds the names used."""
        titles = book.sheet_names
        wanted = reading.sheet
        if wanted is None:
            sheets = book.sheets_metadata
            chosen = [s.name for s in sheets if s.visible == SheetVisibleEnum.Visible] or titles
        elif isinstance(wanted, int):
            chosen = titles[wanted:][:1]
        else:
            chosen = [title for title in titles if loose(title) == loose(wanted)]
        if not chosen:
            raise InputError(
                f"{self.name} has no sheet {quoted(wanted)}. Its sheets are {listed(titles)}."
            )
        for refusal in map(self._strays.get, chosen):
            if isinstance(refusal, InputError):
                raise refusal
        expected = frozenset(map(loose, reading.expected))

        def likeness(sheet: Any) -> tuple[int, bool]:
            rows = list(islice(_rows(sheet, reading), SAMPLE_ROWS // 2))
            return max(names_found(rows, expected), default=0), len(rows) > 1

        loaded = (book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen)
        return max(loaded, key=likeness)

    def pieces(self, positions: dict[str, int], wanted: Wanted, head: bool) -> Iterable[Piece]:
        if head and len(self._rows) > 2 * HEAD_ROWS:
            return self._rows[:HEAD_ROWS], None
        return (self._rows,)
