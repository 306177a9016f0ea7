"""What text files and workbooks share once their cells are split."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from plumbfit.notes import Note
from plumbfit.sources.batch import Batch, Conventions, Wanted
from plumbfit.sources.columns import Text
from plumbfit.sources.files import File
from plumbfit.sources.names import find_columns
from plumbfit.sources.reading import Reading
from plumbfit.sources.sheets.layout import Layout, Row, observations, without_footer
from plumbfit.sources.sheets.totals import Totals


class Sheet(File):
    """A file that people lay out by hand, with titles, notes and totals around the table."""

    layout: Layout
    conventions: Conventions

    def settle(self, layout: Layout, reading: Reading, delimiter: str) -> None:
        self.layout = layout
        self.names = layout.names
        reread = self.batches if self.rereadable else None
        self.conventions = Conventions(
            reading, self.name, True, delimiter, layout.decimal_marks(), reread=reread
        )
        self.decimal = reading.decimal or ("," if self.conventions.decimal_marks == {","} else ".")

    def pieces(
        self, positions: dict[str, int], wanted: Wanted, head: bool
    ) -> Iterable[Batch | list[Row]]:
        """The rows below the header, as parsed batches or as cells. The last piece is cells."""
        raise NotImplementedError

    def head(self, wanted: Wanted) -> list[Batch]:
        return list(self._batches(wanted, head=True))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return self._batches(wanted, head=False)

    def _batches(self, wanted: Wanted, head: bool) -> Iterator[Batch]:
        positions = find_columns(self.names, wanted, self.name)
        totals = Totals(self.layout, positions, self.decimal)
        pieces = iter(self.pieces(positions, wanted, head))
        piece = next(pieces)
        offset = 0
        notes = self.layout.notes
        if not self.conventions.reading.for_prediction:
            totals.refuse_subtotals(self.layout.sample, self.name)
        for following in pieces:
            batch = (
                piece
                if isinstance(piece, Batch)
                else self._batch(self._checked(piece, totals), positions)
            )
            totals.add(batch)
            yield replace(batch, offset=offset, notes=notes)
            piece = following
            offset += batch.rows
            notes = ()
        assert isinstance(piece, list)
        rows, remarks = without_footer(piece, len(self.names), self.name)
        rows = self._checked(rows, totals)
        totals.add(above := self._batch(rows[:-1], positions))
        if rows and totals.is_totals_row(rows, above):
            text = f"Left out the totals row on line {rows.pop().line:,} of {self.name}."
            remarks += (Note(text, warns=True),)
        yield replace(self._batch(rows, positions), offset=offset, notes=notes + remarks)

    def _checked(self, rows: list[Row], totals: Totals) -> list[Row]:
        reading = self.conventions.reading
        rows = observations(rows, len(self.names), reading, self.name)
        if not reading.for_prediction:
            totals.refuse_subtotals(rows, self.name)
        return rows

    def _batch(self, rows: list[Row], positions: dict[str, int]) -> Batch:
        raw = {name: Text.of([row.cells[at] for row in rows]) for name, at in positions.items()}
        return Batch(
            raw, len(rows), self.conventions, first_row_number=1, lines=[row.line for row in rows]
        )
