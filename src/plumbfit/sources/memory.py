"""Tables that are already in memory: arrays, dicts, and pandas, Polars and Arrow tables."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.sources.alignment import check_alignment
from plumbfit.sources.batch import HEAD_ROWS, Batch, Conventions, Source, Wanted
from plumbfit.sources.columns import Text, cell_text, is_usable_in_place, unwrapped
from plumbfit.sources.libraries import library_of
from plumbfit.sources.names import find_columns, loose, tidy
from plumbfit.sources.pandas_schema import PandasSchema
from plumbfit.sources.reading import Reading
from plumbfit.words import quoted

_SMALLEST_SLAB, _LARGEST_SLAB = 2**17, 2**20  # numbers
_OF_TABLES = "shape", "to_pylist", "collect_schema"  # a frame, a series or an array has one


def slab_rows(rows: int, width: int, numbers: int = 0) -> int:
    """Rows per batch. It depends on the shape alone, so the thread count changes no result."""
    numbers = numbers or min(max(rows * width // 16, _SMALLEST_SLAB), _LARGEST_SLAB)
    most = max(numbers // width, 6 * width)  # a wide slab must outweigh merging its moments
    if rows <= most:
        return max(rows, 1)
    slabs = 2 * -(-rows // (2 * most))
    return -(-rows // slabs)


def _sliced(raw: Any, start: int, stop: int) -> Any:
    return replace(raw, codes=raw.codes[start:stop]) if isinstance(raw, Text) else raw[start:stop]


def length_of(raw: Any) -> int:
    return (
        len(raw.codes)
        if isinstance(raw, Text)
        else int(raw.shape[0] if hasattr(raw, "shape") else len(raw))
    )


def slice_columns(raw: Mapping[str, Any], start: int, stop: int) -> dict[str, Any]:
    return {name: _sliced(column, start, stop) for name, column in raw.items()}


class MemoryTable(Source):
    """Columns that are fetched when asked for, and sliced without copying."""

    in_memory = True

    def __init__(
        self,
        names: Sequence[str],
        fetch: Callable[[int], Any],
        rows: int,
        reading: Reading,
        name: str = "the table",
    ) -> None:
        self.names = names
        self.rows = rows
        self.name = name
        self._fetch = fetch
        self._fetched: dict[int, Any] = {}
        self._reading = reading
        self._settled: dict[str, str] = {}
        self.slab_numbers = 0  # unless the shape is to decide

    def columns(self, wanted: Wanted) -> dict[str, Any]:
        raw = {}
        for name, position in find_columns(self.names, wanted, self.name).items():
            if position not in self._fetched:
                self._fetched[position] = self._fetch(position)
            raw[name] = self._fetched[position]
        return raw

    def in_place(self, wanted: Wanted) -> dict[str, Array] | None:
        columns = self.columns(wanted)
        usable = all(map(is_usable_in_place, columns.values()))
        return columns if usable and not self._reading.missing else None

    def _batch(self, wanted: Wanted) -> Batch:
        conventions = Conventions(
            self._reading, self.name, settled=self._settled, reread=self.batches
        )
        return Batch(self.columns(wanted), self.rows, conventions)

    def whole(self, wanted: Wanted) -> Iterator[Batch]:
        yield self._batch(wanted)

    def coarser(self, numbers: int) -> MemoryTable:
        table = copy.copy(self)
        table.slab_numbers = numbers
        return table

    def head(self, wanted: Wanted) -> list[Batch]:
        batch = self._batch(wanted)
        if self.rows <= HEAD_ROWS:
            return [batch]
        return [Batch(slice_columns(batch.raw, 0, HEAD_ROWS), HEAD_ROWS, batch.conventions)]

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        batch = self._batch(wanted)
        width = sum(map(_numbers_per_row, batch.raw.values())) or 1
        step = slab_rows(self.rows, width, self.slab_numbers)
        if step >= self.rows:
            yield batch
            return
        for start in range(0, self.rows, step):
            stop = min(start + step, self.rows)
            yield Batch(
                slice_columns(batch.raw, start, stop), stop - start, batch.conventions, start
            )


def _numbers_per_row(raw: Any) -> int:
    return int(raw.shape[1]) if getattr(raw, "ndim", 1) == 2 else 1


def as_array(values: Any, name: str) -> Array:
    """Anything array-like as a NumPy array, with masked entries as NaN."""
    if type(values) is np.ndarray:
        return values
    if "numpy.ma" in sys.modules and np.ma.is_masked(values):
        return np.ma.filled(values.astype(float if values.dtype.kind in "fiub" else object), np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(
            f"The rows of {name} differ in length. Give every row every value."
        ) from None
    # NumPy would turn the numbers, and the NaN, in a list with one word into text.
    return (
        np.asarray(values, object)
        if array.dtype.kind == "U" and isinstance(values, list)
        else array
    )


def raw_column(values: Any, name: str) -> Any:
    """One column, in a form that can be sliced and that `to_column` takes."""
    library = library_of(values)
    if library == "pandas" and values.ndim == 1:
        return _from_pandas(values)
    if library in {"polars", "pyarrow"} and len(getattr(values, "shape", (0,))) == 1:
        return unwrapped(_from_polars(values) if library == "polars" else values)
    array = as_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be one column of values, but its shape is {array.shape}.")
    return array


def _from_pandas(series: Any) -> Any:
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    if series.dtype.name.startswith("interval"):
        series = series.astype("category")
    values = getattr(series, "array", series)
    if series.dtype.name == "category":
        labels = [cell_text(label) for label in values.categories]
        return Text(values.codes.astype(np.int64), [], categorical=True, declared=True).relabelled(
            labels
        )
    if hasattr(values, "sp_values"):
        return values.to_dense()
    if series.dtype.name.startswith("period"):
        return values.to_timestamp().to_numpy()
    import pyarrow as pa

    return pa.array(values, from_pandas=True)


def _from_polars(series: Any) -> Any:
    # Arrow has no 128-bit integers.
    return (series.cast(str) if str(series.dtype).endswith("Int128") else series).to_arrow()


def is_table(data: object) -> bool:
    return (
        isinstance(data, Mapping)
        or (
            library_of(data) in {"pandas", "polars", "pyarrow"}
            and any(hasattr(type(data), own) for own in _OF_TABLES)
        )
        or bool(isinstance(data, np.ndarray) and data.dtype.names)
    )


def memory_table(data: Any, reading: Reading) -> MemoryTable:
    """Open anything for which `is_table` holds. A lone series is a table of one column."""
    library = library_of(data)
    if hasattr(data, "collect") and library == "polars":
        data = data.collect()
    if isinstance(data, np.ndarray):
        data = {name: data[name] for name in data.dtype.names or ()}
    elif library and len(getattr(data, "shape", (0,))) == 1:
        name = getattr(data, "name", None)
        data = {"x" if name in (None, "") else name: data}
    if isinstance(data, Mapping):
        return _from_mapping(data, reading)
    if library == "pyarrow":
        return _from_arrow_table(data, reading)
    labels = list(data.columns)
    unique = len(set(labels)) == len(labels)

    names = [tidy(str(label)) for label in labels]
    levels = _named_levels(data.index, names) if library == "pandas" else {}

    def fetch(position: int) -> Any:
        if position >= len(labels):
            level = list(levels.values())[position - len(labels)]
            return _from_pandas(data.index.get_level_values(level))
        if library == "pandas":
            return _from_pandas(data[labels[position]] if unique else data.iloc[:, position])
        return unwrapped(_from_polars(data.to_series(position)))

    table = MemoryTable([*names, *levels], fetch, len(data), reading)
    table.index_names = frozenset(levels)
    return table


def _named_levels(index: Any, columns: list[str]) -> dict[str, int]:
    """Of a pandas index, which serve as columns unless one has their name."""
    named = {tidy(name): at for at, name in enumerate(index.names) if isinstance(name, str)}
    taken = set(map(loose, columns)) if named else ()
    return {name: at for name, at in named.items() if loose(name) not in taken}


def _from_arrow_table(data: Any, reading: Reading) -> MemoryTable:
    schema = PandasSchema(data.schema)
    names = data.schema.names

    def fetch(position: int) -> Any:
        column = schema.restored(names[position], data.column(position))
        return unwrapped(column) if library_of(column) == "pyarrow" else column

    table = MemoryTable([tidy(name) for name in names], fetch, len(data), reading)
    table.index_names = schema.index_names
    return table


def _from_mapping(data: Mapping[Any, Any], reading: Reading) -> MemoryTable:
    check_alignment(data.values())
    names = [tidy(str(name)) for name in data]
    columns = [
        raw_column([values] if np.isscalar(values) else values, f"Column {quoted(name)}")
        for name, values in data.items()
    ]
    lengths = [length_of(column) for column in columns]
    for name, length in zip(names, lengths, strict=True):
        if length != lengths[0]:
            raise InputError(
                f"Column {quoted(name)} has {length:,} rows, but {quoted(names[0])} has "
                f"{lengths[0]:,}. Give every column the same length."
            )
    return MemoryTable(names, columns.__getitem__, lengths[0] if lengths else 0, reading)
