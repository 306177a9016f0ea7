"""Choosing the source for whatever the caller passed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from plumbfit.errors import InputError
from plumbfit.sources.batch import Source
from plumbfit.sources.databases.query import Query
from plumbfit.sources.file_sets import Picker, open_files
from plumbfit.sources.files import is_path
from plumbfit.sources.joined import Concatenated, TableIterator, WithColumns
from plumbfit.sources.matrix import Matrices, feature_matrix, target_array
from plumbfit.sources.memory import is_table, memory_table, raw_column
from plumbfit.sources.reading import Reading

_READABLE = (
    "It reads arrays, lists and SciPy's sparse matrices; the paths of files and folders; pandas, "
    "Polars, Arrow and Dask tables, and dicts of columns; lists and iterators of those; lazy "
    "frames, Arrow datasets, DuckDB relations and Arrow streams; and pf.Query(database, sql)."
)
_OF_STREAMS = "__arrow_c_stream__", "get_fragments", "projected_schema", "collect_batches"
_OF_ARRAYS = "__array__", "__array_interface__", "tocsr", "__float__"


@dataclass(frozen=True)
class OnCluster:
    """Files for the workers of the active Dask cluster to read."""

    patterns: list[str]


def _open_query(query: Query, reading: Reading) -> Source:
    if query.is_postgres:
        from plumbfit.sources.databases.postgres import PostgresStream

        return PostgresStream(os.fspath(query.database), query.sql, reading)
    from plumbfit.sources.databases.sqlite import SqliteStream

    return SqliteStream(os.fspath(query.database), query.sql, reading)


def open_table(data: Any, reading: Reading, picker: Picker | None = None) -> Source | None:
    """The source for a table; None if `data` is an array or like one."""
    if isinstance(data, np.ndarray) and not data.dtype.names:
        return None
    if isinstance(data, OnCluster):
        return open_files(data.patterns, reading, True, picker)
    parts = data if isinstance(data, list | tuple) else [data]
    if parts and all(map(is_path, parts)):
        return open_files(parts, reading, False, picker)
    reading.refuse_unless(())
    if isinstance(data, Query):
        return _open_query(data, reading)
    kind = type(data)
    if hasattr(kind, "map_partitions"):
        from plumbfit.sources.partitioned import DaskFrame

        return DaskFrame(data, reading)
    if is_table(data) and not hasattr(kind, "collect_batches"):
        return memory_table(data, reading)
    if any(hasattr(kind, name) for name in _OF_STREAMS):
        from plumbfit.sources.streams import LibraryStream

        return LibraryStream(data, reading)
    is_handle = hasattr(data, "execute") or hasattr(data, "readline")
    if isinstance(data, Iterator) and not is_handle:
        return TableIterator(data, reading)
    if parts and all(_is_frame(part) for part in parts):
        return Concatenated(parts, partial(memory_table, reading=reading), rereadable=True)
    is_sequence = isinstance(data, Sequence) and not isinstance(data, bytes)
    if not is_sequence and not any(hasattr(data, name) for name in _OF_ARRAYS):
        raise InputError(f"plumbfit cannot read an object of the type {kind.__name__}. {_READABLE}")
    return None


def _is_frame(part: Any) -> bool:
    return is_table(part) and len(getattr(part, "shape", "2d")) == 2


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
