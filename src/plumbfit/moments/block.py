"""A block of numeric rows, described in place rather than copied."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from plumbfit.moments.keys import Keys
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.panel import COLUMN, ROWS, address, aligned, gather, new_panel

# What a column stands for: a term's number, with category levels if it has any.
# Targets are numbered -1, -2, ...
Label = int | tuple[Any, ...]
TARGET = -1
OFFSET = "offset"  # in `Block.extras`: what was taken from the target, and belongs in a prediction
LEVELS = "levels"  # likewise: the number of the row's level in each absorbed factor
LEVERAGE = "leverage"  # likewise: what absorbed effects add to the row's leverage
SLAB_WORK = 2**21  # exact products; fewer take less time than waking a thread


def target_labels(count: int) -> tuple[int, ...]:
    return tuple(range(TARGET, TARGET - count, -1))


class Sparse(NamedTuple):
    """Compressed rows: row r owns `columns[starts[r]:starts[r + 1]]`, and the same of `values`."""

    starts: Array
    columns: Array
    values: Array
    width: int

    @classmethod
    def of(cls, matrix: Any) -> Sparse:
        """From a SciPy CSR matrix."""
        starts = matrix.indptr.astype(np.int64)
        columns = matrix.indices.astype(np.int64)
        return cls(starts, columns, matrix.data.astype(np.float64), matrix.shape[1])

    def matrix(self) -> Any:
        from scipy.sparse import csr_array

        shape = len(self.starts) - 1, self.width
        return csr_array((self.values, self.columns, self.starts), shape=shape)


NO_SPARSE = Sparse(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), 0)


def _address(array: Array) -> int:
    """`array.ctypes` takes a twentieth of a small fit's time, so it is the last resort."""
    if not array.flags.carray:
        array = array.T
    if array.flags.carray and array.size:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    return array.ctypes.data


def addresses_of(arrays: Sequence[Array]) -> Array:
    """For each: address, row step, column step, width and item size."""
    described: list[int] = []
    for array in arrays:
        if array.ndim == 1:
            described += _address(array), array.strides[0], 0, 1, array.itemsize
        else:
            described += _address(array), *array.strides, array.shape[1], array.itemsize
    return np.array(described, np.int64).reshape(-1, 5)


@dataclass(slots=True)
class Block:
    """Some rows of [X y].

    `dense` holds float64 or float32 arrays, 1-D or 2-D, with any strides. `labels` and `precision`
    describe the dense columns and then the sparse ones. Columns that share a label are summed,
    which is how a value carries more digits than one float64.
    """

    rows: int
    dense: list[Array]
    labels: tuple[Label, ...]
    precision: tuple[float, ...]
    sparse: Sparse = NO_SPARSE
    weights: Array | None = None  # positive; frequencies are multiplied in
    extras: dict[str, Any] = field(default_factory=dict)  # per row, by role
    factors: tuple[Keys, ...] = ()  # whose effects are absorbed
    targets: int = 1  # several are the last dense columns, and are not multiplied with each other

    @property
    def dense_width(self) -> int:
        return len(self.labels) - self.sparse.width

    @property
    def numbers(self) -> int:
        """About how many it holds."""
        return self.rows * self.dense_width + 2 * len(self.sparse.values)

    @property
    def count(self) -> int:
        """The rows that the block stands for."""
        frequencies = self.extras.get("frequencies")
        return self.rows if frequencies is None else int(frequencies.sum())

    def addresses(self) -> Array:
        return addresses_of(self.dense)

    def slabs(self, work_per_row: int, most: int = 64) -> list[tuple[slice, Array]]:
        """Equal ranges of rows for threads to share, each with its `addresses`.

        They depend on the shape alone, so the thread count changes no result.
        """
        addresses = self.addresses()
        worthwhile = self.rows * work_per_row // SLAB_WORK
        count = worthwhile and min(worthwhile, most, self.rows // ROWS) & -2
        if count < 2 or self.sparse.width:
            return [(slice(0, self.rows), addresses)]
        bounds = [self.rows * number // count for number in range(count + 1)]
        shifted = np.repeat(addresses[None], count, axis=0)
        shifted[:, :, 0] += np.multiply.outer(bounds[:-1], addresses[:, 1])
        return list(zip(map(slice, bounds, bounds[1:]), shifted, strict=False))

    def take(self, rows: Array | slice) -> Block:
        """The rows at these positions."""
        is_slice = isinstance(rows, slice)
        return replace(
            self,
            rows=len(range(self.rows)[rows] if isinstance(rows, slice) else rows),
            dense=[
                a[rows] if is_slice or not a.flags.c_contiguous else a.take(rows, 0)  # type: ignore[arg-type]
                for a in self.dense
            ],
            factors=tuple(keys[rows] for keys in self.factors),
            sparse=Sparse.of(self.sparse.matrix()[rows]) if self.sparse.width else NO_SPARSE,
            weights=None if self.weights is None else self.weights[rows],
            extras={role: values[rows] for role, values in self.extras.items()},
        )

    def with_columns(self, columns: Mapping[Label, Array], precision: float) -> Block:
        width = self.dense_width
        return replace(
            self,
            dense=[*self.dense, *columns.values()],
            labels=(*self.labels[:width], *columns, *self.labels[width:]),
            precision=(
                *self.precision[:width],
                *[precision] * len(columns),
                *self.precision[width:],
            ),
        )

    def dense_part(self) -> Block:
        width = self.dense_width
        labels = self.labels[:width]
        return replace(self, labels=labels, precision=self.precision[:width], sparse=NO_SPARSE)

    def column(self, label: Label) -> Array:
        """The first dense column with this label, in place."""
        return next(islice(self.dense_columns(), self.labels.index(label), None))

    def dense_columns(self) -> Iterator[Array]:
        return (column for array in self.dense for column in np.atleast_2d(array.T))

    def parts(self) -> list[tuple[Label, int]]:
        """Each column's label, and how many columns before it have that label too."""
        seen: dict[Label, int] = {}
        parts = []
        for label in self.labels:
            seen[label] = seen.get(label, -1) + 1
            parts.append((label, seen[label]))
        return parts

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in (*self.dense, self.sparse.values))

    def compact(self) -> Block:
        """Without the sparse columns and the levels that only other rows had."""
        extras = {
            role: own.compact() if isinstance(own, Keys) else own
            for role, own in self.extras.items()
        }
        block = replace(self, extras=extras, factors=tuple(keys.compact() for keys in self.factors))
        if self.sparse.width:
            used, columns = np.unique(self.sparse.columns, return_inverse=True)
            kept = [*range(self.dense_width), *(used + self.dense_width).tolist()]
            block.labels = tuple(self.labels[at] for at in kept)
            block.precision = tuple(self.precision[at] for at in kept)
            block.sparse = self.sparse._replace(columns=columns, width=len(used))
        return block

    def positions(self, index: Mapping[Label, int]) -> Array:
        """Where each column belongs in `index`; -1 if nowhere."""
        return np.array([index.get(label, -1) for label in self.labels], np.int64)

    def share_origin(self, origin: Array, positions: Array) -> tuple[Array, Array]:
        """Share out an origin: (per dense column, what is left for terms with no dense column).

        Only the first column of each label is shifted.
        """
        left = [*origin.tolist(), 0.0]
        shifts = []
        for position in positions[: self.dense_width].tolist():
            shifts.append(left[position])
            left[position] = 0.0
        return np.array(shifts), np.array(left[:-1])

    def dense_chunks(self, shifts: Array, step: int) -> Iterator[tuple[slice, Array]]:
        """`step` rows at a time: (which, the dense columns less `shifts` as (columns, rows))."""
        addresses = self.addresses()
        memory = new_panel(len(shifts))
        for start in range(0, max(self.rows, 1), step):
            out = np.empty((len(shifts), min(step, self.rows - start)))
            _copy_columns(addresses, start, shifts, memory, out)
            yield slice(start, start + step), out

    def matrix(self, index: Mapping[Label, int], origin: Array) -> Array:
        """The labelled columns less `origin`, as an array of shape (len(origin), rows)."""
        positions = self.positions(index)
        width = self.dense_width
        shifts, left = self.share_origin(origin, positions)
        [(_, columns)] = self.dense_chunks(shifts, self.rows or 1)
        out = np.repeat(np.append(-left, 0.0)[:, None], self.rows, axis=1)
        for position, column in zip(positions, columns, strict=False):
            out[position] += column
        if self.sparse.width:
            starts, own, values, _ = self.sparse
            cells = positions[width:][own] * self.rows + np.repeat(
                np.arange(self.rows), np.diff(starts)
            )
            np.add.at(out.ravel(), cells, values)
        return out[:-1]


@kernel
def _copy_columns(addresses: Array, first: int, shifts: Array, memory: Array, out: Array) -> None:
    panel = aligned(memory)
    for start in range(0, out.shape[1], ROWS):
        count = min(ROWS, out.shape[1] - start)
        gather(addresses, first + start, count, panel)
        for j in range(len(shifts)):
            to = out[j, start:]
            column = memory[(panel - address(memory) + j * COLUMN) // 8 :]
            shift = shifts[j]
            for r in range(count):
                to[r] = column[r] - shift
