"""What every source of rows offers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, TypeVar

from plumbfit.errors import InputError
from plumbfit.moments.passes import merged_in_order
from plumbfit.native.compiled import Array
from plumbfit.native.threads import ordered_map
from plumbfit.notes import Note
from plumbfit.sources.columns import Column, Text, Unread, is_arrow_text, take_rows, to_column
from plumbfit.sources.reading import Reading
from plumbfit.words import quoted

State = TypeVar("State")
Wanted = Mapping[str, bool]  # column names, and whether a file's cells must stay text

HEAD_ROWS = 10_000


@dataclass
class Conventions:
    """What one table has shown of how it spells numbers and dates."""

    reading: Reading
    name: str = "the table"
    is_sheet: bool = False
    delimiter: str = ""
    decimal_marks: frozenset[str] = frozenset()  # those that its first rows prove
    settled: dict[str, str] = field(default_factory=dict)  # by column
    reread: Callable[[Wanted], Iterable[Batch]] | None = None


@dataclass(slots=True)
class Batch:
    """Some rows, as raw arrays under the names that were asked for."""

    raw: dict[str, Any]
    rows: int
    conventions: Conventions
    offset: int = 0  # rows before these in their table
    first_row_number: int = 0  # files count from 1; arrays and frames from 0
    lines: Sequence[int] | None = None
    notes: tuple[Note, ...] = ()
    picked: Array | None = None  # where its rows were, if they were taken from a larger batch
    origins: Array | None = None  # the same, but only for messages

    def take(self, rows: Array) -> Batch:
        raw = {name: take_rows(column, rows) for name, column in self.raw.items()}
        return replace(self, raw=raw, rows=len(rows), picked=rows)

    def apart(self, rows: Array) -> Batch:
        """The same, but as a batch of its own, whose messages still say where each row was."""
        origins = rows if self.origins is None else self.origins[rows]
        return replace(self.take(rows), picked=None, origins=origins)

    def place(self, row: int, column: int | None = None) -> str:
        row = row if self.picked is None else int(self.picked[row])
        row = row if self.origins is None else int(self.origins[row])
        number = f"row {self.offset + row + self.first_row_number:,}"
        if self.lines is not None:
            number += f" (line {self.lines[row]:,})"
        if column is not None:
            number += f", column {column}"
        return f"{number} of {self.conventions.name}"

    def column(self, name: str, as_labels: bool = False) -> Column:
        try:
            return to_column(self.raw[name], as_labels)
        except TypeError as error:
            raise InputError(
                f"Column {quoted(name)} of {self.conventions.name} has the type {error}, which is "
                "not a number, a date or text. Convert it, or leave it out of the formula."
            ) from None

    def is_typed(self, name: str) -> bool:
        """Whether a column can be read without its spelling being worked out."""
        return not isinstance(self.raw[name], Unread) and not is_arrow_text(self.raw[name])

    def text(self, name: str) -> Any:
        """The column as `Text` or as Arrow's strings; None if it is numbers."""
        if is_arrow_text(self.raw[name]):
            return self.raw[name]
        column = self.column(name)
        return column if isinstance(column, Text) else None

    def error(self, name: str, row: int, value: object, problem: str) -> InputError:
        return InputError(
            f"Column {quoted(name)} holds {quoted(value)} at {self.place(row)}, {problem}"
        )


class Source:
    """A table that can be read in batches. A subclass needs only `names` and `batches`."""

    names: Sequence[str]
    index_names: frozenset[str] = frozenset()  # columns that were a frame's index; a dot skips them
    name = "the table"
    options: frozenset[str] = frozenset()  # which it takes of the keywords that only some do
    rereadable = True  # if not, the engine spools it when it needs the rows again
    distributed = False  # so it has `each`, `fold` and `inspect`, but no `batches`
    in_memory = False  # so all its rows may be held at once
    is_sparse = False
    is_spool = False  # so its first pass must ask for every column that a later one will
    files: tuple[str, ...] = ()  # the names of those that it reads
    notes: tuple[Note, ...] = ()  # of files that it left out
    decimal = "."  # the mark that its first rows use
    units: Mapping[int, str] = MappingProxyType({})  # that it states for its columns, by position

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        raise NotImplementedError

    def expect(self, names: Iterable[str]) -> None:
        """Before `head`: all that will be wanted, since some sources can be asked only once."""

    def is_small(self, wanted: Wanted) -> bool:
        """Whether it is worth reading whole, on a thread, before its turn among others."""
        return False

    def in_place(self, wanted: Wanted) -> dict[str, Array] | None:
        """Whole columns, if they are all floats in memory that no missing marker could change."""
        return None

    def whole(self, wanted: Wanted) -> Iterator[Batch]:
        """Batches that are as large as they can be without using more memory."""
        return self.batches(wanted)

    def coarser(self, numbers: int) -> Source:
        """With batches of up to that many numbers, if it is free to choose their size."""
        return self

    def head(self, wanted: Wanted) -> list[Batch]:
        """The first rows, about HEAD_ROWS of them, which a later pass will still see."""
        return first_batches(self.batches(wanted))

    def inspect(
        self, wanted: Wanted, look: Callable[[list[Batch]], State], types_suffice: bool
    ) -> State:
        """Apply `look` to the head, wherever it is. `types_suffice` if no number matters."""
        return look(self.head(wanted))

    def each(self, wanted: Wanted, work: Callable[[Batch], State]) -> Iterator[State]:
        """The work on each batch, in their order and in this process, wherever it was done."""
        return ordered_map(work, self.batches(wanted))

    def fold(
        self, wanted: Wanted, work: Callable[[Batch], State], merge: Callable[[list[State]], State]
    ) -> State:
        """Merge the work on every batch, in an order that does not depend on timing.

        There is always a batch, though it may have no rows.
        """
        return merged_in_order(self.each(wanted, work), merge)


def first_batches(batches: Iterable[Batch]) -> list[Batch]:
    head = []
    rows = 0
    for batch in batches:
        head.append(batch)
        rows += batch.rows
        if rows >= HEAD_ROWS:
            break
    return head
