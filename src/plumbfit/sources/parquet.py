"""Parquet files."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from plumbfit.native.threads import ordered_map, thread_count
from plumbfit.sources.batch import HEAD_ROWS, Batch, Conventions, Wanted
from plumbfit.sources.files import File
from plumbfit.sources.names import find_columns, tidy
from plumbfit.sources.pandas_schema import PandasSchema
from plumbfit.sources.reading import Reading

_BATCH_NUMBERS = 2**20
_LARGEST_GROUP = 4 * _BATCH_NUMBERS  # numbers in a row group that is decoded whole


class ParquetFile(File):
    def __init__(self, path: str, first_seen: tuple[int, ...] | None, reading: Reading) -> None:
        super().__init__(path, first_seen)
        with self.reading(pa.ArrowException), self._open(None) as file:
            self._metadata = file.metadata
            self._schema = file.schema_arrow
        self.names = [tidy(name) for name in self._schema.names]
        self._pandas = PandasSchema(self._schema)
        self.index_names = self._pandas.index_names
        self._conventions = Conventions(reading, self.name, reread=self.batches)

    def _open(self, metadata: Any) -> Any:
        # A file object rather than a path, which Arrow would take for an address or a partition.
        source = pa.OSFile(self.path)
        return parquet.ParquetFile(
            source,
            metadata=metadata,
            pre_buffer=False,
            buffer_size=2**20,
            coerce_int96_timestamp_unit="us",  # nanoseconds wrap around outside 1677 to 2262
            page_checksum_verification=True,
        )

    def _group(self, columns: list[str], number: int) -> Any:
        with self._open(self._metadata) as file:
            return file.read_row_group(number, columns, use_threads=False)

    def _tables(self, columns: list[str], rows: int | None) -> Iterator[Any]:
        groups = range(self._metadata.num_row_groups)
        width = max(len(columns), 1)
        if not self._metadata.num_rows:
            yield self._schema.empty_table()
        elif not rows and all(
            self._metadata.row_group(g).num_rows * width <= _LARGEST_GROUP for g in groups
        ):
            yield from ordered_map(partial(self._group, columns), groups)
        else:
            with self._open(self._metadata) as file:
                yield from file.iter_batches(
                    rows or max(_BATCH_NUMBERS // width, 2 * width),
                    columns=columns,
                    use_threads=pa.cpu_count() <= thread_count(),
                )

    def _batches(self, wanted: Wanted, rows: int | None) -> Iterator[Batch]:
        positions = find_columns(self.names, wanted, self.name)
        names = self._schema.names
        stored = {name: names[position] for name, position in positions.items()}
        offset = 0
        with self.reading(pa.ArrowException):
            for table in self._tables(list(dict.fromkeys(stored.values())), rows):
                raw = {
                    name: self._pandas.restored(column, table.column(column))
                    for name, column in stored.items()
                }
                yield Batch(raw, table.num_rows, self._conventions, offset, first_row_number=1)
                offset += table.num_rows
                self.report(offset / max(self._metadata.num_rows, 1))

    def head(self, wanted: Wanted) -> list[Batch]:
        return [next(self._batches(wanted, HEAD_ROWS))]

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return self._batches(wanted, None)
