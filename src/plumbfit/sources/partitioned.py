"""Dask collections, and files on a Dask cluster: one task a partition, and a tree of merges."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import dask
import numpy as np

from plumbfit.errors import InputError
from plumbfit.moments.passes import chained
from plumbfit.native.threads import one_thread
from plumbfit.sources.alignment import check_dask_alignment
from plumbfit.sources.batch import HEAD_ROWS, Batch, Source, State, Wanted, first_batches
from plumbfit.sources.files import Found, portable_signature
from plumbfit.sources.joined import WithColumns
from plumbfit.sources.libraries import library_of
from plumbfit.sources.matrix import (
    FEATURES,
    TARGETS,
    Matrices,
    count_targets,
    feature_matrix,
    target_array,
)
from plumbfit.sources.memory import memory_table, raw_column
from plumbfit.sources.names import find_columns, tidy
from plumbfit.sources.reading import Reading
from plumbfit.words import printable

_FAN_IN = 8
_PARTITIONS_AT_ONCE = 4  # whose rows are on their way to this process
Opener = Callable[[Any, int], Source]  # (a partition's contents, its number)


def _is_frame(values: Any) -> bool:
    """Or a series."""
    return hasattr(values, "map_partitions")


class _Opaque:
    """Hides a task's function and fixed arguments, which Dask would search for keys and rebuild."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function = function
        self.arguments = arguments
        self.__name__ = "plumbfit" + getattr(function, "__name__", "")

    def __call__(self, *parts: Any) -> Any:
        with one_thread():  # Dask decides how many cores are busy
            return self.function(*self.arguments, *parts)


def _task(function: Callable[..., Any], fixed: Sequence[Any], parts: Iterable[Any]) -> Any:
    return dask.delayed(_Opaque(function, *fixed), pure=False)(*parts)


def _fold_partition(
    opener: Opener, number: int, wanted: Wanted, work: Any, merge: Any, part: Any
) -> Any:
    return opener(part, number).fold(wanted, work, merge)


def _in_a_list(work: Any, batch: Batch) -> list[Any]:
    return [work(batch)]


def _merge_states(merge: Any, *states: Any) -> Any:
    return merge(list(states))


def _inspect_partitions(
    opener: Opener, wanted: Wanted, look: Any, last_try: bool, *parts: Any
) -> Any:
    heads = (
        batch for number, part in enumerate(parts) for batch in opener(part, number).head(wanted)
    )
    head = first_batches(heads)
    return look(head) if last_try or sum(batch.rows for batch in head) >= HEAD_ROWS else None


class Partitioned(Source):
    """Rows that stay where they are. Only what is made of them travels."""

    distributed = True
    opener: Opener
    meta: Any = None

    def parts(self, wanted: Wanted) -> list[Any]:
        raise NotImplementedError

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        raise InputError("This needs the rows in one process, so it cannot run on Dask data.")

    def inspect(
        self, wanted: Wanted, look: Callable[[list[Batch]], State], types_suffice: bool
    ) -> State:
        if types_suffice and self.meta is not None:
            head = self.opener(self.meta, 0).head(wanted)
            if all(
                getattr(getattr(raw, "dtype", None), "kind", "O") in "fiubM"
                for raw in head[0].raw.values()
            ):
                return look(head)
        parts = self.parts(wanted)
        count = 1
        while True:
            fixed = self.opener, wanted, look, count >= len(parts)
            found: State | None = _task(_inspect_partitions, fixed, parts[:count]).compute()
            if found is not None:
                return found
            count *= 4

    def _tasks(self, wanted: Wanted, work: Any, merge: Any) -> list[Any]:
        return [
            _task(_fold_partition, (self.opener, number, wanted, work, merge), [part])
            for number, part in enumerate(self.parts(wanted))
        ]

    def each(self, wanted: Wanted, work: Callable[[Batch], State]) -> Iterator[State]:
        tasks = self._tasks(wanted, partial(_in_a_list, work), chained)
        for at in range(0, len(tasks), _PARTITIONS_AT_ONCE):
            yield from chain.from_iterable(dask.compute(*tasks[at : at + _PARTITIONS_AT_ONCE]))

    def fold(
        self, wanted: Wanted, work: Callable[[Batch], State], merge: Callable[[list[State]], State]
    ) -> State:
        states = self._tasks(wanted, work, merge)
        while len(states) > 1:
            starts = range(0, len(states), _FAN_IN)
            states = [_task(_merge_states, [merge], states[at : at + _FAN_IN]) for at in starts]
        state: State = states[0].compute()
        return state


def _open_frame(reading: Reading, names: Sequence[str], part: Sequence[Any], number: int) -> Source:
    frame, *blocks = part
    table = memory_table(frame, reading)
    table.name = f"partition {number}"
    arrays = {name: raw_column(block, name) for name, block in zip(names, blocks, strict=True)}
    return WithColumns(table, arrays) if arrays else table


def _check_beside(frame: Any, values: Any, name: str) -> None:
    if library_of(values) != "dask":
        raise InputError(
            "Beside a Dask data frame, give a column's name or a Dask series, not an array."
        )
    if _is_frame(values):
        check_dask_alignment(frame, values, name)
    elif values.numblocks[0] != frame.npartitions:
        raise InputError(
            f"The Dask array for {name.strip('<>')} has {values.numblocks[0]:,} chunks, but the "
            f"frame has {frame.npartitions:,} partitions. Give it one chunk for each."
        )


class DaskFrame(Partitioned):
    """Series beside it join it by index. Arrays have none, so each chunk must fit a partition."""

    def __init__(self, frame: Any, reading: Reading, arrays: dict[str, Any] | None = None) -> None:
        self.frame = frame if frame.ndim == 2 else frame.to_frame()
        self._reading = reading
        self._arrays = arrays or {}
        self._own_names = [tidy(str(name)) for name in self.frame.columns]
        self.names = [
            *(name for name in self._own_names if name not in self._arrays),
            *self._arrays,
        ]
        self.meta = None if self._arrays else [self.frame._meta]  # noqa: SLF001
        self.opener = partial(_open_frame, reading, list(self._arrays))

    def with_columns(self, arrays: dict[str, Any]) -> DaskFrame:
        for name, values in arrays.items():
            _check_beside(self.frame, values, name)
        series = {name: v for name, v in arrays.items() if _is_frame(v)}
        plain = {name: whole_rows(v) for name, v in arrays.items() if name not in series}
        frame = self.frame.assign(**series) if series else self.frame
        return DaskFrame(frame, self._reading, self._arrays | plain)

    def selected(self, wanted: Wanted) -> Any:
        own = [name for name in wanted if name not in self._arrays]
        positions = sorted(set(find_columns(self._own_names, own, self.name).values()))
        return self.frame[[self.frame.columns[position] for position in positions]]

    def parts(self, wanted: Wanted) -> list[Any]:
        blocks = (array.to_delayed().ravel() for array in self._arrays.values())
        return [
            list(part) for part in zip(self.selected(wanted).to_delayed(), *blocks, strict=True)
        ]


def _open_arrays(names: Sequence[str], blocks: Sequence[Any], number: int) -> Source:
    arrays = dict(zip(names, blocks, strict=True))
    features = feature_matrix(arrays.pop(FEATURES))
    targets = target_array(arrays.pop(TARGETS))
    table = Matrices(features, targets, arrays)
    table.name = f"partition {number}"
    return table


def whole_rows(array: Any) -> Any:
    """A Dask array whose blocks span all its columns."""
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _chunked_like(features: Any, values: Any, name: str) -> Any:
    """Chunks of unknown size are compared when they are opened."""
    import dask.array as da

    array = whole_rows(
        values.to_dask_array() if hasattr(values, "to_dask_array") else da.asarray(values)
    )
    known = not np.isnan(array.shape[0] + features.shape[0])
    if known and array.shape[0] == features.shape[0]:
        return array.rechunk({0: features.chunks[0]})
    if known or array.numblocks[0] != features.numblocks[0]:
        raise InputError(
            f"X has {features.shape[0]:,} rows, but the length of {name.strip('<>')} is "
            f"{array.shape[0]:,}. Give one value for each row, in chunks of known size."
        )
    return array


def _joined_by_index(columns: dict[str, Any]) -> dict[str, Any]:
    """Dask series lose their index beside an array, so they are matched with each other first."""
    series = {name: v for name, v in columns.items() if getattr(v, "ndim", 0) == 1 and _is_frame(v)}
    if len(series) < 2:
        return columns
    first = next(iter(series.values())).to_frame(name=TARGETS)
    joined = DaskFrame(first, Reading()).with_columns(series).frame
    return columns | {name: joined[name] for name in series}


class DaskArrays(Partitioned):
    def __init__(self, features: Any, targets: Any, beside: dict[str, Any]) -> None:
        import dask.array as da

        features = whole_rows(da.asarray(features))
        self.width = features.shape[1] if features.ndim == 2 else 1
        self._arrays = {FEATURES: features}
        beside = _joined_by_index({TARGETS: targets, **beside})
        for name, values in beside.items():
            self._arrays[name] = _chunked_like(features, values, name)
        self.targets = count_targets(self._arrays[TARGETS])
        self.names = list(self._arrays)
        self.opener = partial(_open_arrays, self.names)

    def with_columns(self, arrays: dict[str, Any]) -> DaskArrays:
        beside = self._arrays | arrays
        return DaskArrays(beside.pop(FEATURES), beside.pop(TARGETS), beside)

    def parts(self, wanted: Wanted) -> list[Any]:
        blocks = (array.to_delayed().ravel() for array in self._arrays.values())
        return [list(part) for part in zip(*blocks, strict=True)]


def _open_file(open_file: Callable[[Any], Source], files: list[Any], _: Any, number: int) -> Source:
    return open_file(files[number])


def _column_names(opener: Opener) -> tuple[Sequence[str], frozenset[str]]:
    first = opener(None, 0)
    return first.names, first.index_names


class RemoteFiles(Partitioned):
    """Files that the workers read, each as a partition."""

    def __init__(self, found: Sequence[Found], open_file: Callable[[Found], Source]) -> None:
        paths = [own.path for own in found]
        files = [
            own._replace(path=os.path.abspath(own.path), seen=portable_signature(own.path))
            for own in found
        ]
        if not all(own.seen for own in files):
            raise InputError("Workers cannot read standard input or a pipe. Give them files.")
        self._count = len(files)
        self.name = files[0][0]
        self.files = tuple(map(printable, paths))
        self.opener = partial(_open_file, open_file, files)
        self.names, self.index_names = _task(_column_names, [self.opener], []).compute()

    def parts(self, wanted: Wanted) -> list[Any]:
        return [None] * self._count


RowFunction = Callable[[Any, dict[str, Any]], Any]  # of rows and the arrays beside them


def map_rows(data: Any, arrays: dict[str, Any], function: RowFunction) -> Any:
    """Lazily apply a function that gives one float for each row. Gives a Dask array or series."""
    if _is_frame(data):
        if arrays:
            if not all(_is_frame(values) for values in arrays.values()):
                raise InputError("Beside a Dask data frame, give a column's name or a Dask series.")
            data = DaskFrame(data, Reading()).with_columns(arrays).frame
        work = _Opaque(_map_partition, function, list(arrays))
        return data.map_partitions(work, meta=("prediction", "f8"))
    import dask.array as da

    features = whole_rows(data)
    operands = [features, *(_chunked_like(features, v, name) for name, v in arrays.items())]
    axes = ["i" + "jk"[number > 0] * (a.ndim - 1) for number, a in enumerate(operands)]
    return da.blockwise(
        _Opaque(_map_block, function, list(arrays)),
        "i",
        *chain.from_iterable(zip(operands, axes, strict=True)),
        concatenate=True,
        align_arrays=False,
        meta=np.zeros(0),
    )


def side_by_side(columns: Sequence[Any], names: Sequence[str]) -> Any:
    """Of what `map_rows` gave for the same rows: a Dask frame, or an array with two dimensions."""
    if _is_frame(columns[0]):
        return columns[0].to_frame(names[0]).assign(**dict(zip(names, columns, strict=True)))
    import dask.array as da

    return da.stack(columns, axis=1, allow_unknown_chunksizes=True)


def _map_block(function: RowFunction, names: list[str], rows: Any, *beside: Any) -> Any:
    return function(rows, dict(zip(names, beside, strict=True)))


def _map_partition(function: RowFunction, names: list[str], frame: Any) -> Any:
    import pandas as pd

    beside = {name: frame[name] for name in names}
    rows = frame.drop(columns=names) if names else frame
    return pd.Series(function(rows, beside), frame.index, name="prediction")
