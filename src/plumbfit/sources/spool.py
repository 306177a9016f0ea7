"""Keeping the used columns of a pipe or an iterator, so that they can be read again."""

import json
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO, Any

import numpy as np

from plumbfit.errors import OutputError
from plumbfit.sources.batch import Batch, Source, Wanted
from plumbfit.sources.columns import Coded, Column, Numbers, Text, arrow_values
from plumbfit.sources.files import report
from plumbfit.words import quoted

_COLUMN_KINDS: dict[str, Any] = {"Numbers": Numbers, "Text": Text, "Coded": Coded}


@contextmanager
def explaining_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            "These rows are needed again, but they cannot be kept in "
            f"{quoted(tempfile.tempdir or 'a temporary folder')}: {error.strerror or error}. Make "
            "room there, set TMPDIR to another folder, or give a file in place of a pipe."
        ) from None


def spooled(source: Source) -> Source:
    """The source itself if it can be read again, or else a spool of it.

    The spool's file has no name, so the system removes it however the process ends.
    """
    return source if source.rereadable else _Spool(source)


@contextmanager
def rereadable(source: Source) -> Iterator[Source]:
    """The same, but it gives back the spool's room as soon as it is left."""
    own = spooled(source)
    try:
        yield own
    finally:
        if isinstance(own, _Spool) and own is not source:
            own.close()


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # the rest of a write that has already failed
        file.close()


class _Spool(Source):
    """The first pass copies its columns to a temporary Arrow file, and later passes read that."""

    is_spool = True

    def __init__(self, source: Source) -> None:
        self.names = source.names
        self.name = source.name
        self.files = source.files
        self.notes = source.notes
        with explaining_faults():
            self._file = tempfile.TemporaryFile(prefix="plumbfit-")  # noqa: SIM115
        self.close = weakref.finalize(self, _close, self._file)
        self._unread: Source | None = source
        self._kept: list[tuple[Batch, int]] = []  # each without its columns, and their size

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        """A later pass may want only what the first did."""
        source = self._unread
        self._unread = None
        return self._record(source, wanted) if source else self._replay(wanted)

    def _record(self, source: Source, wanted: Wanted) -> Iterator[Batch]:
        for batch in source.batches(wanted):
            columns = {name: batch.column(name, as_labels) for name, as_labels in wanted.items()}
            with explaining_faults():
                size = self._file.write(_serialised(columns))
                self._file.flush()
            conventions = replace(batch.conventions, reread=None)  # which would hold the rows
            self._kept.append((replace(batch, raw={}, conventions=conventions, lines=None), size))
            yield replace(batch, raw=columns)

    def _replay(self, wanted: Wanted) -> Iterator[Batch]:
        start, total = 0, sum(size for _, size in self._kept)
        for batch, size in self._kept:
            with explaining_faults():
                self._file.seek(start)
                columns = _deserialised(self._file.read(size))
            start += size
            report(f"{self.name} again", start / total)
            yield replace(batch, raw={name: columns[name] for name in wanted})


def _serialised(columns: dict[str, Column]) -> Any:
    """One Arrow stream. Each field of a column is an array there, or else goes in the metadata."""
    import pyarrow as pa

    arrays = []
    described = {}
    for name, column in columns.items():
        values = {field: getattr(column, field) for field in column.__dataclass_fields__}
        own = {field: values.pop(field) for field in list(values) if _is_array(values[field])}
        described[name] = type(column).__name__, values, {f: a.dtype.str for f, a in own.items()}
        for array in own.values():
            kind = pa.from_numpy_dtype(array.dtype)
            buffers = [None, pa.py_buffer(np.ascontiguousarray(array))]
            arrays.append(pa.Array.from_buffers(kind, len(array), buffers))
    names = [str(number) for number in range(len(arrays))]
    batch = pa.RecordBatch.from_arrays(arrays, names, metadata={"columns": json.dumps(described)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def _deserialised(stream: bytes) -> dict[str, Column]:
    import pyarrow as pa

    batch = pa.ipc.open_stream(stream).read_next_batch()
    arrays = iter(batch.columns)
    columns = {}
    for name, (kind, values, dtypes) in json.loads(batch.schema.metadata[b"columns"]).items():
        own = {field: arrow_values(next(arrays), dtype) for field, dtype in dtypes.items()}
        columns[name] = _COLUMN_KINDS[kind](**values, **own)
    return columns
