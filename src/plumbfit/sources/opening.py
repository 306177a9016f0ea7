"""Choosing the source for whatever the caller passed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from plumbfit.errors import InputError
from plumbfit.sources.batch import Reading, Source
from plumbfit.sources.files import find_files, is_path, signature
from plumbfit.sources.joined import Beside, Several, Stream
from plumbfit.sources.libraries import library_of
from plumbfit.sources.matrix import Matrices, feature_matrix, target_array
from plumbfit.sources.memory import is_table, memory_table, raw_column

PARQUET_EXTENSIONS = {".parquet", ".pq", ".parq"}
_WORKBOOK_EXTENSIONS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_FOR_WORKBOOKS = "for workbooks, such as .xlsx files"


@dataclass(frozen=True)
class OnCluster:
    """Files for the workers of the active Dask cluster to read."""

    patterns: list[str]


def is_distributed(data: Any) -> bool:
    return isinstance(data, OnCluster) or library_of(data) == "dask"


def _refuse_column_names(reading: Reading) -> None:
    if reading.columns is not None:
        raise InputError(
            "The columns option names the columns of a file with no header, and this table has "
            'names. To choose columns, write a formula such as "y ~ a + b".'
        )


def _extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _refuse_encoding(reading: Reading, paths: list[str]) -> None:
    """Unless one of the paths is a text file."""
    if set(map(_extension, paths)) <= PARQUET_EXTENSIONS | _WORKBOOK_EXTENSIONS:
        reading.refuse(["encoding"], "for text files, such as .csv files")


def open_file(found: tuple[str, tuple[int, ...] | None], reading: Reading) -> Source:
    """Open a path, given with the signature that it had when it was found."""
    extension = _extension(found[0])
    if extension in _WORKBOOK_EXTENSIONS:
        from plumbfit.sources.workbook import Workbook

        return Workbook(*found, reading)
    reading.refuse(["sheet"], _FOR_WORKBOOKS)
    if extension in PARQUET_EXTENSIONS:
        from plumbfit.sources.parquet import ParquetFile

        _refuse_column_names(reading)
        return ParquetFile(*found, reading)
    from plumbfit.sources.delimited import DelimitedFile

    return DelimitedFile(*found, reading)


def paths_in(data: Any) -> list[Any] | None:
    """The paths or patterns that `data` is; None if it is something else."""
    given = data if isinstance(data, list | tuple) else [data]
    return list(given) if given and is_path(given[0]) and all(map(is_path, given)) else None


def is_one_shot(data: Any) -> bool:
    """Whether reading `data` uses it up."""
    if paths := paths_in(data):
        return any(signature(os.fspath(path)) is None and not os.path.isdir(path) for path in paths)
    return isinstance(data, Iterator) or hasattr(data, "read_next_batch")


def open_table(data: Any, reading: Reading) -> Source | None:
    """The source for a table; None if `data` is an array or like one."""
    if isinstance(data, np.ndarray) and not data.dtype.names:
        return None
    if isinstance(data, OnCluster):
        from plumbfit.sources.partitioned import RemoteFiles

        _refuse_encoding(reading, find_files(data.patterns))
        return RemoteFiles(data.patterns, partial(open_file, reading=reading))
    if not paths_in(data):
        _refuse_column_names(reading)
        _refuse_encoding(reading, [])
        reading.refuse(["sheet"], _FOR_WORKBOOKS)
    if hasattr(data, "map_partitions"):
        from plumbfit.sources.partitioned import DaskFrame

        return DaskFrame(data, reading)
    if paths := paths_in(data):
        files = [(path, signature(path)) for path in find_files(paths)]
        _refuse_encoding(reading, [path for path, _ in files])
        if len(files) == 1:
            return open_file(files[0], reading)
        return Several(files, partial(open_file, reading=reading), all(seen for _, seen in files))
    if is_one_shot(data):
        return Stream(data, reading)
    if is_table(data):
        return memory_table(data, reading)
    if (
        isinstance(data, list | tuple)
        and data
        and all(is_table(p) and len(getattr(p, "shape", "2d")) == 2 for p in data)
    ):
        return Several(data, partial(memory_table, reading=reading), True)
    return None


def with_columns(table: Source, arrays: dict[str, Any]) -> Source:
    """A table with arrays beside it."""
    if not arrays:
        return table
    if hasattr(table, "with_columns"):
        return cast(Source, table.with_columns(arrays))
    return Beside(
        table, {name: raw_column(values, name.strip("<>")) for name, values in arrays.items()}
    )


def open_arrays(features: Any, targets: Any, beside: dict[str, Any], several: bool = False) -> Any:
    """The source for X and y. It has a `width`."""
    if library_of(features) == "dask":
        from plumbfit.sources.partitioned import DaskArrays

        return DaskArrays(features, targets, beside)
    return Matrices(
        feature_matrix(features),
        None if targets is None else target_array(targets, several),
        beside,
    )
