"""Spreadsheet workbooks."""

from __future__ import annotations

from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from plumbfit.errors import InputError
from plumbfit.notes import Note
from plumbfit.sources.batch import HEAD_ROWS, Batch, Wanted
from plumbfit.sources.columns import cell_text
from plumbfit.sources.names import loose
from plumbfit.sources.reading import Reading
from plumbfit.sources.sheets.layout import SAMPLE_ROWS, Row, find_layout, names_found
from plumbfit.sources.sheets.sheet import Sheet
from plumbfit.words import listed, quoted


class Workbook(Sheet):
    options = frozenset({"columns", "sheet"})

    def __init__(self, path: str, first_seen: tuple[int, ...] | None, reading: Reading) -> None:
        super().__init__(path, first_seen)
        with self.reading(CalamineError), open(path, "rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
            title, cells = self._sheet(book, reading)
        rows = [
            Row(line, [(cell_text(c) or "").strip() for c in row])
            for line, row in enumerate(cells, 1)
        ]
        margin = min(
            (next(i for i, c in enumerate(r.cells) if c) for r in rows if any(r.cells)), default=0
        )
        rows = [Row(row.line, row.cells[margin:]) for row in rows] if margin else rows
        # A line break within a cell does not start a new line of the sheet.
        opening = [Row(r.line, [c.replace("\n", " ") for c in r.cells]) for r in rows[:SAMPLE_ROWS]]
        layout = find_layout(opening, reading, self.name)
        if reading.sheet is None and len(book.sheet_names) > 1:
            text = f"Read the sheet {quoted(title)} of {self.name}; the sheet option picks another."
            layout.notes += (Note(text),)
        self._rows = rows[layout.lines_above :]
        self.settle(layout, reading, delimiter="")

    def _sheet(self, book: Any, reading: Reading) -> tuple[str, list[list[Any]]]:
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
        expected = frozenset(map(loose, reading.expected))

        def likeness(sheet: Any) -> tuple[int, bool]:
            rows = [
                Row(0, list(map(str, cells))) for cells in sheet.to_python(nrows=SAMPLE_ROWS // 2)
            ]
            return max((names_found(row, expected) for row in rows), default=0), len(rows) > 1

        sheet = max(
            (book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen),
            key=likeness,
        )
        return sheet.name, sheet.to_python(skip_empty_area=False)

    def pieces(
        self, positions: dict[str, int], wanted: Wanted, head: bool
    ) -> list[Batch | list[Row]]:
        return (
            [self._rows[:HEAD_ROWS], []]
            if head and len(self._rows) > 2 * HEAD_ROWS
            else [self._rows]
        )
