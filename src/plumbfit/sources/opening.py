"""Choosing the source for whatever the caller passed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np

from plumbfit.sources.batch import Source
from plumbfit.sources.files import File, find_files, is_path, signature
from plumbfit.sources.joined import Concatenated, TableIterator, WithColumns
from plumbfit.sources.matrix import Matrices, feature_matrix, target_array
from plumbfit.sources.memory import is_table, memory_table, raw_column
from plumbfit.sources.reading import Reading
from plumbfit.words import printable

PARQUET_EXTENSIONS = ".parquet", ".pq", ".parq"
# Each is imported only when a file needs it. A file with any other extension is text.
FILE_READERS = {
    **dict.fromkeys(PARQUET_EXTENSIONS, "plumbfit.sources.parquet:ParquetFile"),
    **dict.fromkeys(
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "plumbfit.sources.sheets.workbook:Workbook"
    ),
}
_TEXT_READER = "plumbfit.sources.sheets.delimited:DelimitedFile"


@dataclass(frozen=True)
class OnCluster:
    """Files for the workers of the active Dask cluster to read."""

    patterns: list[str]


_resolved = cache(resolve_name)


def _reader(path: str) -> Any:
    return _resolved(FILE_READERS.get(os.path.splitext(path)[1].lower(), _TEXT_READER))


def open_file(found: tuple[str, tuple[int, ...] | None], reading: Reading) -> Source:
    """Open a path, given with the signature that it had when it was found."""
    source: Source = _reader(found[0])(*found, reading)
    return source


def _open_files(patterns: Sequence[Any], reading: Reading, on_cluster: bool) -> Source:
    paths = find_files(patterns)
    reading.refuse_unless({option for path in paths for option in _reader(path).options})
    opener = partial(open_file, reading=reading)
    if on_cluster:
        from plumbfit.sources.partitioned import RemoteFiles

        return RemoteFiles(paths, opener)
    files = [(path, signature(path)) for path in paths]
    first = cast(File, opener(files[0]))
    if len(files) == 1:
        return first

    def open_part(found: tuple[str, tuple[int, ...] | None]) -> Source:
        if found is files[0]:
            return first
        is_alike = _reader(found[0]) is type(first)
        return first.open_another(*found, reading) if is_alike else opener(found)

    rereadable = all(seen for _, seen in files)
    return Concatenated(files, open_part, rereadable, list(map(printable, paths)))


def open_table(data: Any, reading: Reading) -> Source | None:
    """The source for a table; None if `data` is an array or like one."""
    if isinstance(data, np.ndarray) and not data.dtype.names:
        return None
    if isinstance(data, OnCluster):
        return _open_files(data.patterns, reading, on_cluster=True)
    parts = data if isinstance(data, list | tuple) else [data]
    if parts and all(map(is_path, parts)):
        return _open_files(parts, reading, on_cluster=False)
    reading.refuse_unless(())
    if hasattr(data, "map_partitions"):
        from plumbfit.sources.partitioned import DaskFrame

        return DaskFrame(data, reading)
    if isinstance(data, Iterator) or hasattr(data, "read_next_batch"):
        return TableIterator(data, reading)
    if is_table(data):
        return memory_table(data, reading)
    if parts and all(is_table(part) and len(getattr(part, "shape", "2d")) == 2 for part in parts):
        return Concatenated(parts, partial(memory_table, reading=reading), rereadable=True)
    return None


def with_columns(table: Source, arrays: dict[str, Any]) -> Source:
    """A table with arrays beside it."""
    if not arrays:
        return table
    if hasattr(table, "with_columns"):
        return cast(Source, table.with_columns(arrays))
    return WithColumns(
        table, {name: raw_column(values, name.strip("<>")) for name, values in arrays.items()}
    )


def open_arrays(features: Any, targets: Any, beside: dict[str, Any]) -> Any:
    """The source for X and y. It has a `width`, and a count of `targets`."""
    if hasattr(features, "numblocks"):
        from plumbfit.sources.partitioned import DaskArrays

        return DaskArrays(features, targets, beside)
    if targets is not None:
        targets = target_array(targets)
    return Matrices(feature_matrix(features), targets, beside)
