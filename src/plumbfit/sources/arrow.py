"""What all sources of Arrow's tables share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from plumbfit.sources.batch import HEAD_ROWS, Batch, Conventions, Source, Wanted, first_batches
from plumbfit.sources.columns import unwrapped
from plumbfit.sources.files import File
from plumbfit.sources.names import find_columns, tidy
from plumbfit.sources.pandas_schema import PandasSchema
from plumbfit.sources.reading import Reading

BATCH_NUMBERS = 2**20


def batch_rows(columns: int) -> int:
    return max(BATCH_NUMBERS // max(columns, 1), 2 * columns)


def resized(tables: Iterable[Any], rows: int) -> Iterator[Any]:
    """Tables or record batches, with the small ones joined and the large ones cut."""
    held: list[Any] = []
    count = 0
    for table in (own for own in tables if own.num_rows):
        if held and not table.schema.equals(held[0].schema):
            yield pa.concat_tables(held)
            held, count = [], 0
        held.append(pa.Table.from_batches([table]) if isinstance(table, pa.RecordBatch) else table)
        count += table.num_rows
        if 4 * count >= rows:
            whole = pa.concat_tables(held)
            step = -(-count // max(count // rows, 1))
            yield from (whole.slice(start, step) for start in range(0, count, step))
            held, count = [], 0
    if held:
        yield pa.concat_tables(held)


class Typed(Source):
    """Its columns come with their types."""

    first_row_number = 0

    def describe(self, schema: Any, reading: Reading) -> None:
        self._schema = schema
        self.names = [tidy(name) for name in schema.names]
        self._pandas = PandasSchema(schema)
        self.index_names = self._pandas.index_names
        self._conventions = Conventions(
            reading, self.name, reread=self.batches if self.rereadable else None
        )

    def positions(self, wanted: Iterable[str]) -> list[int]:
        """In order, and each once. There is one even if none is wanted, to count the rows by."""
        return sorted(set(find_columns(self.names, wanted, self.name).values())) or [0]

    def column(self, stored: Any, position: int, as_text: bool) -> Any:
        """The raw column for one of a table's."""
        restored = self._pandas.restored(self._schema.names[position], stored)
        return unwrapped(restored) if restored is stored and not as_text else restored

    def as_batches(
        self, tables: Iterable[Any], positions: Sequence[int], wanted: Wanted
    ) -> Iterator[Batch]:
        """The tables have the columns at these `positions`."""
        places = {position: place for place, position in enumerate(positions)}
        found: Mapping[str, int] = find_columns(self.names, wanted, self.name)

        def batch_of(table: Any, offset: int) -> Batch:
            raw = {
                name: self.column(table.column(places[at]), at, wanted[name])
                for name, at in found.items()
            }
            return Batch(raw, table.num_rows, self._conventions, offset, self.first_row_number)

        offset = 0
        for table in tables:
            if table.num_rows:
                yield batch_of(table, offset)
                offset += table.num_rows
        if not offset:
            yield batch_of(self._schema.empty_table().select(positions), 0)


class TypedFile(File, Typed):
    first_row_number = 1
    faults: tuple[type[Exception], ...] = (pa.ArrowException,)
    rows: int | None = None  # if the file says

    def tables(self, positions: list[int], is_head: bool) -> Iterable[Any]:
        raise NotImplementedError

    def _batches(self, wanted: Wanted, is_head: bool) -> Iterator[Batch]:
        positions = self.positions(wanted)
        with self.reading(*self.faults):
            for batch in self.as_batches(self.tables(positions, is_head), positions, wanted):
                yield batch
                self.report((batch.offset + batch.rows) / self.rows if self.rows else None)

    def head(self, wanted: Wanted) -> list[Batch]:
        return first_batches(self._batches(wanted, is_head=True))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return self._batches(wanted, is_head=False)


class FeatherFile(TypedFile):
    def __init__(self, path: str, first_seen: tuple[int, ...] | None, reading: Reading) -> None:
        super().__init__(path, first_seen)
        with self.reading(*self.faults), pa.OSFile(path) as file:
            self.describe(pa.ipc.open_file(file).schema, reading)

    def tables(self, positions: list[int], is_head: bool) -> Iterator[Any]:
        options = pa.ipc.IpcReadOptions(included_fields=positions)
        with pa.OSFile(self.path) as file:
            reader = pa.ipc.open_file(file, options=options)
            stored = map(_validated, map(reader.get_batch, range(reader.num_record_batches)))
            yield from resized(stored, HEAD_ROWS if is_head else batch_rows(len(positions)))


def _validated(batch: Any) -> Any:
    """Arrow takes such a file's offsets on trust, and a damaged one would crash the process."""
    batch.validate(full=True)
    return batch
