"""Sources made of other sources: one after another, or with more columns beside."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.native.threads import ordered_map
from plumbfit.sources.batch import HEAD_ROWS, Batch, Source, Wanted, first_batches
from plumbfit.sources.columns import is_usable_in_place
from plumbfit.sources.files import report
from plumbfit.sources.memory import is_table, length_of, memory_table, slice_columns
from plumbfit.sources.names import find_columns
from plumbfit.sources.reading import Reading
from plumbfit.words import quoted


class Concatenated(Source):
    """Tables read one after another, matched by column name. Each is opened when it is reached."""

    def __init__(
        self,
        parts: Sequence[Any],
        open_part: Callable[[Any], Source],
        rereadable: bool,
        files: Sequence[str] = (),
    ) -> None:
        self.files = tuple(files)
        self._first = open_part(parts[0])
        self._rest = parts[1:]
        self._open = open_part
        self.names = self._first.names
        self.name = self._first.name
        self.decimal = self._first.decimal
        self.index_names = self._first.index_names
        self.rereadable = rereadable
        self.in_memory = self._first.in_memory

    def _sources(self) -> Iterator[Source]:
        return chain([self._first], map(self._open, self._rest))

    def head(self, wanted: Wanted) -> list[Batch]:
        sources = self._sources() if self.rereadable else [self._first]
        return first_batches(batch for source in sources for batch in source.head(wanted))

    def _ahead(self, wanted: Wanted, part: Any) -> tuple[Source, Iterable[Batch]]:
        source = self._open(part)
        batches = source.batches(wanted)
        return source, list(batches) if source.is_small(wanted) else batches

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        stated: dict[str, tuple[str, str]] = {}
        each = ordered_map if self._first.is_small(wanted) else map
        rest = each(partial(self._ahead, wanted), self._rest)
        parts = chain([(self._first, self._first.batches(wanted))], rest)
        for number, (source, batches) in enumerate(parts):
            _check_units(source, wanted, stated)
            if self.files and source.is_small(wanted):
                report(source.name, number / len(self.files))
            yield from batches


def _check_units(source: Source, wanted: Wanted, stated: dict[str, tuple[str, str]]) -> None:
    """`stated` keeps the first unit of each column, and the table that gave it."""
    if not source.units:
        return
    for name, at in find_columns(source.names, wanted, source.name).items():
        if unit := source.units.get(at):
            first_unit, first_table = stated.setdefault(name, (unit, source.name))
            if unit != first_unit:
                raise InputError(
                    f"Column {quoted(name)} is in {quoted(first_unit)} in {first_table}, but in "
                    f"{quoted(unit)} in {source.name}. Convert one of them or, if they mean the "
                    "same, pass over the line of units with the skip option, as in --skip 2-2."
                )


class TableIterator(Source):
    """An iterator of in-memory tables, which can be read once."""

    rereadable = False
    name = "the first batch"

    def __init__(self, tables: Iterable[Any], reading: Reading) -> None:
        self._tables = enumerate(tables, 1)
        self._reading = reading
        self._held = []
        rows = 0
        for number, table in self._tables:
            self._held.append(self._open(number, table))
            rows += self._held[-1].rows
            if rows >= HEAD_ROWS:
                break
        if not self._held:
            raise InputError(
                "The iterator gave no tables, so there are no rows. Was it used already?"
            )
        self.names = next((table.names for table in self._held if table.names), ())
        self.index_names = self._held[0].index_names

    def _open(self, number: int, table: Any) -> Any:
        if not is_table(table):
            raise InputError(
                f"Item {number} of the iterator is a {type(table).__name__}. Each must be a table: "
                "a pandas, Polars or Arrow table, or a dict of columns. For a file, pass its path."
            )
        # Batches are read ahead, and a producer may refill the arrays that it has just yielded.
        if isinstance(table, dict):
            table = {
                k: copy.copy(v) if isinstance(v, np.ndarray | list) else v for k, v in table.items()
            }
        elif hasattr(table, "copy"):
            table = table.copy()
        opened = memory_table(table, self._reading)
        opened.name = f"batch {number}"
        return opened

    def _filled(self) -> list[Any]:
        return [table for table in self._held if table.rows] or self._held[:1]

    def head(self, wanted: Wanted) -> list[Batch]:
        return [batch for table in self._filled() for batch in table.head(wanted)]

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        later = (self._open(number, table) for number, table in self._tables)
        for table in chain(self._filled(), (table for table in later if table.rows)):
            yield from table.batches(wanted)


class WithColumns(Source):
    """A table with arrays as further columns, which hide any of its own of the same name."""

    def __init__(self, table: Source, arrays: dict[str, Any]) -> None:
        self._table = table
        self._arrays = arrays
        self.decimal = table.decimal
        self.names = [*(name for name in table.names if name not in arrays), *arrays]
        self.index_names = table.index_names.difference(arrays)
        self.name = table.name
        self.files = table.files
        self.notes = table.notes
        self.rereadable = table.rereadable
        self.in_memory = table.in_memory

    def _joined(
        self, read: Callable[[Wanted], Iterable[Batch]], wanted: Wanted, complete: bool
    ) -> Iterator[Batch]:
        arrays = {name: array for name, array in self._arrays.items() if name in wanted}
        rows = 0
        for batch in read({name: text for name, text in wanted.items() if name not in arrays}):
            start = rows
            rows += batch.rows
            if any(length_of(array) < rows for array in arrays.values()):
                if not complete:
                    yield from self.batches(wanted)  # which counts all the rows, and then raises
                continue
            yield replace(batch, raw=batch.raw | slice_columns(arrays, start, rows))
        for name, array in arrays.items():
            if complete and length_of(array) != rows:
                raise InputError(
                    f"The length of {name.strip('<>')} is {length_of(array):,}, but {self.name} "
                    f"has {rows:,} rows. Give one value for each row."
                )

    def head(self, wanted: Wanted) -> list[Batch]:
        return list(self._joined(self._table.head, wanted, complete=False))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return self._joined(self._table.batches, wanted, complete=True)

    def expect(self, names: Iterable[str]) -> None:
        self._table.expect(name for name in names if name not in self._arrays)

    def coarser(self, numbers: int) -> Source:
        return WithColumns(self._table.coarser(numbers), self._arrays)

    def in_place(self, wanted: Wanted) -> dict[str, Array] | None:
        own = self._table.in_place({name: False for name in wanted if name not in self._arrays})
        if not own:
            return None
        [batch] = self.whole(wanted)
        return batch.raw if all(map(is_usable_in_place, batch.raw.values())) else None

    def whole(self, wanted: Wanted) -> Iterator[Batch]:
        return self._joined(self._table.whole, wanted, complete=True)
