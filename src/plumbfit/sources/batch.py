"""What every source of rows offers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from plumbfit.errors import InputError
from plumbfit.moments.threads import ordered_map
from plumbfit.sources.columns import Column, to_column
from plumbfit.words import quoted

State = TypeVar("State")
Wanted = Mapping[str, bool]  # column names, and whether a file's cells must stay text

HEAD_ROWS = 10_000
_MERGED_AT_ONCE = 4


class Reading(NamedTuple):
    """How to read tables."""

    missing: tuple[str, ...] | None = None
    encoding: str | None = None
    columns: tuple[str, ...] | None = None
    sheet: str | int | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    expected: frozenset[str] = frozenset()  # names that mark a file's header row
    wary_of_points: bool = False  # the model's own file had decimal commas
    for_prediction: bool = False  # keep every row that could be an observation

    def refuse(self, options: Iterable[str], reason: str) -> None:
        for option in options:
            if getattr(self, option) is not None:
                raise InputError(f"The {option} option is {reason}. Leave it out.")

    def refuse_for_arrays(self) -> None:
        options = "missing", "encoding", "columns", "sheet", "decimal", "dayfirst"
        self.refuse(options, "for tables, not arrays")


@dataclass
class Habits:
    """What one table has shown of how it spells numbers and dates."""

    reading: Reading
    name: str = "the table"
    is_text_file: bool = False
    delimiter: str = ""
    decimal_marks: frozenset[str] = frozenset()  # those that its first rows prove
    settled: dict[str, str] = field(default_factory=dict)  # by column
    reread: Callable[[Wanted], Iterable[Batch]] | None = None


@dataclass(slots=True)
class Batch:
    """Some rows, as raw arrays under the names that were asked for."""

    raw: dict[str, Any]
    rows: int
    habits: Habits
    offset: int = 0  # rows before these in their table
    first_row_number: int = 0  # files count from 1; arrays and frames from 0
    lines: Sequence[int] | None = None
    notes: tuple[str, ...] = ()

    def place(self, row: int) -> str:
        number = f"row {self.offset + row + self.first_row_number:,}"
        if self.lines is not None:
            number += f" (line {self.lines[row]:,})"
        return f"{number} of {self.habits.name}"

    def column(self, name: str, as_labels: bool = False) -> Column:
        try:
            return to_column(self.raw[name], as_labels)
        except TypeError as error:
            raise InputError(
                f"Column {quoted(name)} of {self.habits.name} has the type {error}, which is not "
                "a number, a date or text. Convert it, or leave it out of the formula."
            ) from None

    def error(self, name: str, row: int, value: object, problem: str) -> InputError:
        return InputError(
            f"Column {quoted(name)} holds {quoted(value)} at {self.place(row)}, {problem}"
        )


class Source:
    """A table that can be read in batches."""

    names: Sequence[str]
    index_names: frozenset[str] = frozenset()  # columns that were a frame's index; a dot skips them
    name = "the table"
    rereadable = True
    in_memory = False
    decimal = "."  # the mark that its first rows use

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        raise NotImplementedError

    def whole(self, wanted: Wanted) -> Iterator[Batch]:
        """Batches that are as large as they can be without using more memory."""
        return self.batches(wanted)

    def head(self, wanted: Wanted) -> list[Batch]:
        """The first rows, about HEAD_ROWS of them, which a later pass will still see."""
        return first_batches(self.batches(wanted))

    def inspect(
        self, wanted: Wanted, look: Callable[[list[Batch]], State], types_suffice: bool
    ) -> State:
        """Apply `look` to the head, wherever it is. `types_suffice` if no number matters."""
        return look(self.head(wanted))

    def fold(
        self, wanted: Wanted, work: Callable[[Batch], State], merge: Callable[[list[State]], State]
    ) -> State:
        """Merge the work on every batch, in an order that does not depend on timing.

        There is always a batch, though it may have no rows.
        """
        states: list[State] = []
        for state in ordered_map(work, self.batches(wanted)):
            if len(states) == _MERGED_AT_ONCE:
                states = [merge(states)]
            states.append(state)
        return states[0] if len(states) == 1 else merge(states)


def first_batches(batches: Iterable[Batch]) -> list[Batch]:
    head, rows = [], 0
    for batch in batches:
        head.append(batch)
        rows += batch.rows
        if rows >= HEAD_ROWS:
            break
    return head
