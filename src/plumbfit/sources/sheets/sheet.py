"""What text files and workbooks share once their cells are split."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from plumbfit.errors import InputError
from plumbfit.notes import Note
from plumbfit.sources.batch import Batch, Conventions, Wanted
from plumbfit.sources.cells.spelled import Spelled
from plumbfit.sources.columns import Text
from plumbfit.sources.files import File
from plumbfit.sources.names import find_columns
from plumbfit.sources.reading import LAST_LINE, Reading
from plumbfit.sources.sheets.body import Body
from plumbfit.sources.sheets.layout import Layout
from plumbfit.sources.sheets.rows import Row
from plumbfit.sources.sheets.totals import Totals
from plumbfit.words import quoted


class Observations(NamedTuple):
    """At least one, as a batch."""

    batch: Batch
    tail: list[Row]  # the last few
    split: Callable[[], list[Row]]  # gives their rows, which the batch may have been made without


Piece = Observations | list[Row] | None  # the last says that the rest of the sheet was not read


class Sheet(File):
    """A file that people lay out by hand, with titles, notes and totals around the table."""

    layout: Layout
    conventions: Conventions

    def settle(self, layout: Layout, reading: Reading, delimiter: str) -> None:
        self.layout = layout
        self.names = list(layout.names)
        self.units = layout.units
        for at in layout.twins.values():
            self.names[at] += " (again)"
        self.index_names = frozenset(self.names[at] for at in layout.twins.values())
        reread = self.batches if self.rereadable else None
        self.conventions = Conventions(
            reading, self.name, True, delimiter, layout.decimal_marks, reread=reread
        )
        self.decimal = reading.decimal or ("," if self.conventions.decimal_marks == {","} else ".")

    def pieces(self, positions: dict[str, int], wanted: Wanted, head: bool) -> Iterable[Piece]:
        """All that is below the header, in order."""
        raise NotImplementedError

    def head(self, wanted: Wanted) -> list[Batch]:
        return list(self._batches(wanted, head=True))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return self._batches(wanted, head=False)

    def _batches(self, wanted: Wanted, head: bool) -> Iterator[Batch]:
        """Each batch is held until the next, since the last may end in a row of totals."""
        positions = find_columns(self.names, wanted, self.name)
        summed = {
            name: at
            for name, at in positions.items()
            if not wanted[name] and self.layout.looks[at] in ("number", "quantity")
        }
        totals = Totals(self.layout, summed, self.decimal, self.name)
        body = Body(self.layout, self.name)

        def batch_of(rows: list[Row]) -> Batch:
            return self._batch(rows, positions, wanted)

        held = None
        offset = 0
        for part in _observed(self.pieces(positions, wanted, head), body):
            if held:
                yield replace(held.batch, offset=offset)
                offset += held.batch.rows
            held = (
                Observations(batch_of(part), part[-1:], part.copy)
                if isinstance(part, list)
                else part
            )
            totals.add(held.batch, part if isinstance(part, list) else [])
        notes = *self._skipped_as_asked(), *self.layout.notes, *body.notes()
        batch = held.batch if held else batch_of([])
        if held and body.has_ended and totals.ends_in_totals(held.tail, held.split):
            batch = batch_of(held.split()[:-1])
            text = f"Left out the totals row on line {held.tail[-1].line:,} of {self.name}."
            notes += (Note(text, warns=True),)
        yield replace(batch, offset=offset, notes=notes)

    def _skipped_as_asked(self) -> Iterator[Note]:
        for span in filter(None, self.conventions.reading.skip or ()):
            last = f"{span[-1]:,}" if span[-1] < LAST_LINE else "the end"
            lines = f"lines {span[0]:,} to {last}" if len(span) > 1 else f"line {last}"
            yield Note(f"As asked, skipped {lines}.")

    def _batch(self, rows: list[Row], positions: dict[str, int], wanted: Wanted) -> Batch:
        raw: dict[str, Any] = {}
        for name, at in positions.items():
            text = Text.of([row.cells[at] for row in rows])
            raw[name] = text if wanted[name] else Spelled(text, self.conventions.reading)
            again = self.layout.twins.get(at)
            for row in rows if again else ():
                if again and row.cells[again] != row.cells[at]:
                    raise InputError(
                        f"The column name {quoted(name)} is repeated in {self.name}, and the two "
                        f"differ on line {row.line:,}. Name the columns with the columns option."
                    )
        lines = [row.line for row in rows]
        return Batch(raw, len(rows), self.conventions, first_row_number=1, lines=lines)


def _observed(pieces: Iterable[Piece], body: Body) -> Iterator[Observations | list[Row]]:
    """Only the observations, in parts that are never empty."""
    for piece in pieces:
        if piece is None:
            return
        if rows := body.observations(piece) if isinstance(piece, list) else body.resume():
            yield rows
        if body.has_ended:
            return
        if not isinstance(piece, list):
            yield piece
    if rows := body.finish():
        yield rows
