"""Making sure that columns which are passed side by side belong to the same rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.sources.libraries import library_of


def has_index(part: Any) -> bool:
    return library_of(part) == "pandas" and hasattr(part, "iloc")


def _indexes(parts: Iterable[Any]) -> Iterator[Any]:
    for part in parts:
        if has_index(part):
            yield part.index
        elif isinstance(part, Mapping):
            yield from _indexes(part.values())
        elif isinstance(part, list | tuple) and part and all(map(_is_frame, part)):
            yield part[0].index.append([frame.index for frame in part[1:]])


def _is_frame(part: Any) -> bool:
    return has_index(part) and part.ndim == 2


def check_alignment(parts: Iterable[Any]) -> None:
    """Rows are paired by position, so pandas objects must agree on which row is which."""
    _check_equal(list(_indexes(parts)))


def _check_equal(indexes: list[Any]) -> None:
    if any(len(index) == len(indexes[0]) and not index.equals(indexes[0]) for index in indexes):
        raise InputError(
            "The pandas objects have different indexes, or the same in another order, so their "
            "rows may not belong together. Align them first or, to pair by position, use "
            ".to_numpy()."
        )


def aligned(data: Any, y: Any, arrays: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """The same, with their indexes checked. An iterator's are checked as it is read."""
    if not arrays and (y is None or isinstance(y, np.ndarray | str)):
        return data, y, arrays
    y = _collected(y, data)
    arrays = {name: _collected(array, data) for name, array in arrays.items()}
    check_alignment([data, y, *arrays.values()])
    if isinstance(data, Iterator) and (indexes := list(_indexes([y, *arrays.values()]))):
        data = _following(indexes[0], data)
    return data, y, arrays


def _following(index: Any, tables: Iterator[Any]) -> Iterator[Any]:
    start = 0
    for table in tables:
        if has_index(table):
            _check_equal([table.index, index[start : start + len(table)]])
            start += len(table)
        yield table


def _collected(column: Any, beside: Any) -> Any:
    """A lazy column in memory, where its index can be checked, unless it is `beside` Dask data."""
    library = library_of(column)
    if library == "polars" and hasattr(column, "collect"):
        return column.collect()
    if hasattr(column, "to_arrow_table"):  # a DuckDB relation
        return column.to_arrow_table()
    if library == "dask" and library_of(beside) != "dask":
        return column.compute()
    return column


def check_dask_alignment(frame: Any, series: Any, name: str) -> None:
    """Dask matches indexes across partitions only if it knows their divisions."""
    from dask.dataframe.dask_expr._expr import are_co_aligned

    both_known = frame.known_divisions and series.known_divisions
    both_whole = frame.npartitions == series.npartitions == 1
    if not (both_known or both_whole or are_co_aligned(frame.expr, series.expr)):
        raise InputError(
            f"The Dask series for {name.strip('<>')} is partitioned apart from the frame, and "
            "their divisions are unknown, so their rows cannot be aligned. Keep it as a column of "
            "the frame and give its name, or set the same index on both."
        )
