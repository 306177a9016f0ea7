"""The moments: all that least squares needs to know of any number of rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Protocol

import numpy as np

from plumbfit import limits
from plumbfit.moments.absorbed import NO_EFFECTS, Absorbed
from plumbfit.moments.block import TARGET, Block, Label
from plumbfit.moments.kernel import DIGITS, EMPTY_EXPONENT, EXPONENT, ORIGIN, cross_products
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.pairs import add, multiply, shifted


@dataclass(slots=True)
class Moments:
    """The weighted cross products of [1 X y], in double-double precision.

    Row and column 0 of `sums` and `frame` belong to the ones; `labels` and `precision` describe
    the others. `kernel` defines the units. See `Block.targets` for what is not kept.
    """

    sums: Array  # (2, m, m): highs and lows
    frame: Array  # (3, m): origins, exponents and digits
    labels: tuple[Label, ...]
    precision: tuple[float, ...]  # the relative rounding of the type that held each column
    rows: int
    # Of columns that are what is left of others. Such moments do not merge.
    absorbed: Absorbed = NO_EFFECTS
    rounding: Array | None = None  # per column: the norm of the error that it inherits

    @classmethod
    def of(cls, block: Block, plain_origin: Array | None = None, threaded: bool = False) -> Moments:
        sums, frames = cross_products(block, plain_origin, threaded)
        whole, frame = _merged_slabs(sums, frames) if len(sums) > 1 else (sums[0], frames[0])
        moments = cls(whole, frame, block.labels, block.precision, block.count)
        return moments if len(set(block.labels)) == len(block.labels) else _summed([moments])

    def select(self, labels: Mapping[Label, Label]) -> Moments:
        """Of some of the columns, each under a new label."""
        index = {label: position for position, label in enumerate(self.labels, 1)}
        place = np.array([0, *map(index.__getitem__, labels)])
        sums = self.sums.take(place, 1).take(place, 2)
        precision = tuple(self.precision[at - 1] for at in place[1:].tolist())
        return Moments(sums, self.frame.take(place, 1), (*labels.values(),), precision, self.rows)

    def of_targets(self, numbers: Sequence[int]) -> Moments:
        """With just these of the targets, which are counted from 0, and are labelled anew."""
        terms = (label for label in self.labels if isinstance(label, tuple) or label >= 0)
        labels: dict[Label, Label] = {label: label for label in terms}
        labels.update((TARGET - number, TARGET - place) for place, number in enumerate(numbers))
        return self.select(labels)

    def is_in_range(self) -> bool:
        return are_in_range(self.sums, self.frame, self.precision) and 0 <= self.rows < 2**100


def are_in_range(sums: Array, frames: Array, precision: Sequence[float]) -> bool:
    """Whether kernels can compute with these, as they can with any that they made."""
    finite = np.isfinite(frames).all() and all(0 <= each < 1 for each in precision)
    bounded = sums.min(initial=0) > -1e60 and sums.max(initial=0) < 1e60
    return bool(finite and bounded and (np.abs(frames[..., EXPONENT, :]) <= 1100).all())


def merge(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' rows. A label that a part lacks was zero in its rows."""
    filled = [part for part in parts if part.rows] or parts[:1]
    return filled[0] if len(filled) == 1 else _summed(filled)


def moments_by_key(block: Block, keys: Array) -> dict[int, Moments]:
    """The moments of the rows under each key that occurs. `keys` numbers them from 0."""
    order, starts = grouped(keys.astype(np.int32), int(keys.max(initial=0)) + 1)
    groups = enumerate(order[start:stop] for start, stop in pairwise(starts.tolist()))
    return {key: Moments.of(block.take(rows)) for key, rows in groups if len(rows)}


@kernel
def sizes(keys: Array, count: int) -> Array:
    """How many rows have each int32 key. NumPy would first copy them twice."""
    rows = np.zeros(count, np.int64)
    for key in keys:
        rows[np.uint32(key)] += 1
    return rows


@kernel
def grouped(keys: Array, count: int) -> tuple[Array, Array]:
    """A counting sort of int32 keys: the rows in the order of their keys, and where each starts."""
    starts = np.zeros(count + 2, np.int64)
    for key, rows in enumerate(sizes(keys, count)):
        starts[key + 2] = starts[key + 1] + rows
    order = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        slot = np.uint32(keys[row] + 1)
        order[np.uint64(starts[slot])] = row
        starts[slot] += 1
    return order, starts[:-1]


def merge_by_key(parts: Sequence[Mapping[int, Moments]]) -> dict[int, Moments]:
    keys = sorted({key for part in parts for key in part})
    return {key: merge([part[key] for part in parts if key in part]) for key in keys}


class Labelled(Protocol):
    labels: tuple[Label, ...]
    precision: tuple[float, ...]


def all_columns(
    parts: Sequence[Labelled],
) -> tuple[tuple[Label, ...], tuple[float, ...], list[Array]]:
    """(each label once, its precision, where each part's ones and columns go among those)."""
    labels = tuple(dict.fromkeys(chain.from_iterable(part.labels for part in parts)))
    limits.check_terms(sum(isinstance(label, tuple) for label in labels))
    index = {label: position for position, label in enumerate(labels, 1)}
    places = [
        np.arange(len(labels) + 1)
        if part.labels == labels
        else np.array([0, *map(index.__getitem__, part.labels)])
        for part in parts
    ]
    precision = np.zeros(len(labels) + 1)
    for part, place in zip(parts, places, strict=True):
        np.maximum.at(precision, place[1:], part.precision)
    return labels, tuple(precision[1:].tolist()), places


def _summed(parts: Sequence[Moments]) -> Moments:
    labels, precision, places = all_columns(parts)
    size = len(labels) + 1
    sums = np.zeros((2, size, size))
    frame = np.zeros((3, size))
    for number, (part, place) in enumerate(zip(parts, places, strict=True)):
        widen_frame(frame, part.frame, place, number == 0)
    for part, place in zip(parts, places, strict=True):
        add_restated(sums, frame, part.sums, part.frame, place)
    return Moments(sums, frame, labels, precision, sum(part.rows for part in parts))


def _merged_slabs(slabs: Array, frames: Array) -> tuple[Array, Array]:
    sums = np.zeros(slabs.shape[1:])
    frame = np.zeros(frames.shape[1:])
    _merge_alike(sums, frame, slabs, frames, np.arange(frame.shape[1]))
    return sums, frame


@kernel
def _merge_alike(sums: Array, frame: Array, slabs: Array, frames: Array, place: Array) -> None:
    for number in range(len(slabs)):
        widen_frame(frame, frames[number], place, number == 0)
    for number in range(len(slabs)):
        add_restated(sums, frame, slabs[number], frames[number], place)


@kernel
def widen_frame(frame: Array, part_frame: Array, place: Array, first: bool) -> None:
    """Make `frame` suit a part too. An origin survives only while all parts lie close to it."""
    origins = np.zeros(frame.shape[1])
    for j in range(len(place) - 1, -1, -1):  # backwards: a label's first column decides
        origins[place[j]] = part_frame[ORIGIN, j]
    for k in range(len(origins)):
        if first:
            frame[ORIGIN, k], frame[EXPONENT, k] = origins[k], EMPTY_EXPONENT
        elif abs(origins[k] - frame[ORIGIN, k]) > abs(origins[k]) / 256:
            frame[ORIGIN, k] = 0.0
    for j in range(len(place)):
        frame[EXPONENT, place[j]] = max(frame[EXPONENT, place[j]], part_frame[EXPONENT, j])
        frame[DIGITS, place[j]] = max(frame[DIGITS, place[j]], part_frame[DIGITS, j])


@kernel
def add_restated(sums: Array, frame: Array, part: Array, part_frame: Array, place: Array) -> None:
    """Add a part's sums, restated in `frame`, where each z_j becomes scale_j·z_j + move_j."""
    size = len(place)
    weight = shifted(1.0, part_frame[EXPONENT, 0] - frame[EXPONENT, 0])
    scales = np.zeros(size)
    moves = np.zeros(size)
    unmet = np.zeros(frame.shape[1])
    totals = np.zeros((2, size))  # of each restated column
    for k in range(len(unmet)):
        unmet[k] = frame[ORIGIN, k]
    scales[0] = 1.0
    for j in range(size):
        if j > 0:
            scales[j] = shifted(1.0, part_frame[EXPONENT, j] - frame[EXPONENT, place[j]])
            moves[j] = shifted(part_frame[ORIGIN, j] - unmet[place[j]], -frame[EXPONENT, place[j]])
            unmet[place[j]] = 0.0
        moved = multiply((moves[j], 0.0), (part[0, 0, 0], part[1, 0, 0]))
        totals[0, j], totals[1, j] = add(
            (part[0, 0, j] * scales[j], part[1, 0, j] * scales[j]), moved
        )
    for i in range(size):
        own_total = part[0, 0, i] * scales[i], part[1, 0, i] * scales[i]
        for j in range(size):
            scale = scales[i] * scales[j]
            value = part[0, i, j] * scale, part[1, i, j] * scale
            if moves[i] != 0.0 or moves[j] != 0.0:
                value = add(value, multiply((moves[i], 0.0), (totals[0, j], totals[1, j])))
                value = add(value, multiply((moves[j], 0.0), own_total))
            if value[0] != 0.0:
                a = place[i]
                b = place[j]
                sums[0, a, b], sums[1, a, b] = add(
                    (sums[0, a, b], sums[1, a, b]), (value[0] * weight, value[1] * weight)
                )
