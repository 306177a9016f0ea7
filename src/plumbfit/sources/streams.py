"""Rows that something else computes or fetches. They are asked for once, and never again.

A second run of a query could give other rows, or another order.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from plumbfit.errors import InputError, PlumbfitError
from plumbfit.sources.arrow import Typed, batch_rows, resized
from plumbfit.sources.batch import HEAD_ROWS, Batch, Wanted
from plumbfit.sources.files import report
from plumbfit.sources.libraries import library_of
from plumbfit.sources.open_streams import remember
from plumbfit.sources.reading import Reading
from plumbfit.words import printable

Tables = Generator[Any, None, None]


class Stream(Typed):
    rereadable = False

    def __init__(self, name: str) -> None:
        self.name = name
        self._expected: list[str] = []
        self._tables: Tables | None = None
        self._head: list[Any] = []
        remember(self)

    def run(self, positions: list[int]) -> Tables:
        """Tables or record batches of just these columns."""
        raise NotImplementedError

    def close(self) -> None:
        if self._tables:
            self._tables.close()

    def explained(self, error: Exception) -> str:
        return str(error)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Each library has faults of its own."""
        try:
            yield
        except (PlumbfitError, MemoryError):
            raise
        except Exception as error:
            cause = printable(" ".join(self.explained(error).split()))[:500].rstrip(".")
            raise InputError(f"Cannot read {self.name}: {cause}.") from None

    def expect(self, names: Iterable[str]) -> None:
        self._expected += names

    def _read(self) -> Tables:
        with self.reading(), closing(self.run(self._positions)) as tables:
            yield from resized(tables, batch_rows(len(self._positions)))

    def _start(self, wanted: Wanted) -> Tables:
        if self._tables is None:
            self._positions = self.positions([*self._expected, *wanted])
            self._tables = self._read()
        return self._tables

    def head(self, wanted: Wanted) -> list[Batch]:
        tables = self._start(wanted)
        while sum(map(len, self._head)) < HEAD_ROWS and (table := next(tables, None)) is not None:
            self._head.append(table)
        return list(self.as_batches(self._head, self._positions, wanted))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        tables = chain(self._head, self._start(wanted))
        self._head = []
        for batch in self.as_batches(tables, self._positions, wanted):
            report(f"{self.name}, row {batch.offset + batch.rows:,}", None)
            yield batch


def _of_reader(reader: Any, positions: list[int]) -> Tables:
    with reader:
        yield from (batch.select(positions) for batch in reader)


def _of_single_use(reader: Any, positions: list[int]) -> Tables:
    tables = _of_reader(reader, positions)
    if (first := next(tables, None)) is None:
        raise InputError("The reader gave no batches, so there are no rows. Was it used already?")
    yield first
    yield from tables


def _of_lazy_frame(frame: Any, positions: list[int]) -> Tables:
    import polars as pl

    wide = pl.selectors.by_dtype(pl.Int128)  # which Arrow lacks
    chosen = frame.select(pl.nth(positions)).with_columns(wide.cast(pl.String))
    for part in chosen.collect_batches(lazy=True):
        yield part.to_arrow()


def _of_relation(relation: Any, positions: list[int]) -> Tables:
    chosen = relation.project(", ".join(f"#{position + 1}" for position in positions))
    with chosen.to_arrow_reader(batch_rows(len(positions))) as reader:
        yield from reader


def _of_dataset(dataset: Any, positions: list[int]) -> Tables:
    from pyarrow.dataset import ParquetFileFormat, ParquetFragmentScanOptions

    columns = [dataset.schema.names[position] for position in positions]
    # With threads, or with its own buffering, Arrow reads ahead without limit.
    options: dict[str, Any] = {"use_threads": False, "batch_readahead": 1, "fragment_readahead": 2}
    if isinstance(getattr(dataset, "format", None), ParquetFileFormat):
        options["fragment_scan_options"] = ParquetFragmentScanOptions(pre_buffer=False)
    yield from dataset.to_batches(columns=columns, **options)


def _untyped(names: Iterable[str]) -> Any:
    return pa.schema([(name, pa.null()) for name in names])


class LibraryStream(Stream):
    """A lazy frame, a relation or a dataset is asked for the used columns alone."""

    def __init__(self, data: Any, reading: Reading) -> None:
        super().__init__(f"the {type(data).__name__}")
        self._run: Callable[[list[int]], Tables]
        with self.reading():
            if library_of(data) == "polars":
                schema, self._run = _untyped(data.collect_schema()), partial(_of_lazy_frame, data)
            elif hasattr(data, "to_arrow_reader"):
                schema, self._run = _untyped(data.columns), partial(_of_relation, data)
            elif hasattr(data, "get_fragments"):
                schema, self._run = data.schema, partial(_of_dataset, data)
            else:
                is_scanner = hasattr(data, "projected_schema")
                reader = data.to_reader() if is_scanner else pa.RecordBatchReader.from_stream(data)
                run = _of_single_use if isinstance(data, pa.RecordBatchReader) else _of_reader
                schema, self._run = reader.schema, partial(run, reader)
        self.describe(schema, reading)

    def run(self, positions: list[int]) -> Tables:
        return self._run(positions)
