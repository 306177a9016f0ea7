"""Parquet files."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from plumbfit.native.threads import ordered_map, thread_count
from plumbfit.sources.arrow import BATCH_NUMBERS, TypedFile, batch_rows
from plumbfit.sources.batch import HEAD_ROWS, Wanted
from plumbfit.sources.reading import Reading

_LARGEST_GROUP = 4 * BATCH_NUMBERS  # numbers in a row group that is decoded whole


class ParquetFile(TypedFile):
    def __init__(self, path: str, first_seen: tuple[int, ...] | None, reading: Reading) -> None:
        super().__init__(path, first_seen)
        with self.reading(*self.faults), self._open(None) as file:
            self._metadata = file.metadata
            self.describe(file.schema_arrow, reading)
        self.rows = self._metadata.num_rows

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

    def is_small(self, wanted: Wanted) -> bool:
        return bool(self._metadata.num_rows * len(wanted) <= _LARGEST_GROUP)

    def _group(self, columns: list[str], number: int) -> Any:
        with self._open(self._metadata) as file:
            return file.read_row_group(number, columns, use_threads=False)

    def _stored(self, columns: list[str], is_head: bool) -> Iterator[Any]:
        groups = range(self._metadata.num_row_groups)
        sizes = (self._metadata.row_group(group).num_rows * len(columns) for group in groups)
        if not is_head and all(size <= _LARGEST_GROUP for size in sizes):
            yield from ordered_map(partial(self._group, columns), groups)
            return
        with self._open(self._metadata) as file:
            yield from file.iter_batches(
                HEAD_ROWS if is_head else batch_rows(len(columns)),
                columns=columns,
                use_threads=pa.cpu_count() <= thread_count(),
            )

    def tables(self, positions: list[int], is_head: bool) -> Iterator[Any]:
        names = self._schema.names
        columns = [names[position] for position in positions]
        # A name with a dot also brings the fields of any struct that it could be a path in.
        return (table.select(columns) for table in self._stored(columns, is_head) if self.rows)
