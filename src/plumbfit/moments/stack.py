"""The moments of many groups of rows, in a few arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from plumbfit import limits
from plumbfit.errors import InputError
from plumbfit.moments.block import Label
from plumbfit.moments.grouping import Coded, by_group
from plumbfit.moments.kernel import (
    EXPONENT,
    NotFiniteError,
    dense_memory,
    dense_sums,
    exponent_of,
    sparse_sums,
)
from plumbfit.moments.state import Moments, add_restated, all_columns, widen_frame
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.threads import do_all, share_out
from plumbfit.native.tiles import EXACT_SHAPE, tile_corners

_NUMBERS_AT_ONCE = 2**20  # for one thread
_NUMBERS_PER_GROUP = 256  # that take as long as starting a group does


@dataclass(slots=True)
class Stack:
    """As `Moments`, with a first axis for the groups."""

    sums: Array
    frames: Array
    labels: tuple[Label, ...]
    precision: tuple[float, ...]
    rows: Array

    @classmethod
    def empty(cls, groups: int, labels: tuple[Label, ...], precision: tuple[float, ...]) -> Stack:
        size = len(labels) + 1
        if groups * size**2 > limits.GROUP_SUMS:
            raise InputError(
                f"There are {groups:,} or more groups, of {size:,} columns each. The limit for the "
                f"groups times the columns squared is {limits.GROUP_SUMS:,}. Use fewer terms, or "
                "fit some of the groups at a time, with where=."
            )
        sums = np.zeros((groups, 2, size, size))
        return cls(sums, np.zeros((groups, 3, size)), labels, precision, np.zeros(groups, np.int64))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, group: int) -> Moments:
        sums = self.sums[group].copy()
        frame = self.frames[group].copy()
        return Moments(sums, frame, self.labels, self.precision, int(self.rows[group]))


@kernel
def _group_sums(
    addresses: Array,
    starts: Array,
    width: int,
    weights: Array | None,
    sparse: Any,
    corners: Array,
    memory: Array,
    sums: Array,
    frames: Array,
) -> bool:
    """Of rows that lie group by group. `weights` and `sparse` may be None."""
    ahead = np.zeros(width, np.int64)
    own = addresses.copy()
    for group in range(len(sums)):
        start, stop = starts[group], starts[group + 1]
        if start == stop:
            continue
        for array in range(len(own)):
            own[array, 0] = addresses[array, 0] + start * addresses[array, 1]
        out, frame = sums[group], frames[group]
        count = stop - start
        if weights is None:
            finite = dense_sums(own, count, width, None, None, corners, ahead, memory, out, frame)
            own_weights = frame[0, :0]
        else:
            own_weights = weights[start:stop]
            peak = 0.0
            for weight in own_weights:
                peak = max(peak, weight)
            frame[EXPONENT, 0] = exponent_of(peak)
            finite = dense_sums(
                own, count, width, own_weights, None, corners, ahead, memory, out, frame
            )
        if sparse is not None:
            bounds, columns, values = sparse
            entries = slice(bounds[start], bounds[stop])
            bounds = bounds[start : stop + 1] - bounds[start]
            finite &= sparse_sums(
                own, bounds, columns[entries], values[entries], own_weights, width, out, frame
            )
        if not finite:
            return False
    return True


def stack_of(parts: Sequence[Coded], groups: int) -> Stack:
    block, starts = by_group(parts, groups)
    stack = Stack.empty(groups, block.labels, block.precision)
    stack.rows = np.diff(starts)
    if "frequencies" in block.extras:
        codes = np.repeat(np.arange(groups), stack.rows)
        stack.rows = np.bincount(codes, block.extras["frequencies"], groups).astype(np.int64)
    block.extras = {}
    width = block.dense_width + 1

    def fill(first: int, last: int) -> None:
        rows = block.take(slice(starts[first], starts[last]))
        own = starts[first : last + 1] - starts[first]
        sparse = rows.sparse[:3] if rows.sparse.width else None
        room = tile_corners(width, EXACT_SHAPE), dense_memory(width)
        out = stack.sums[first:last], stack.frames[first:last]
        if not _group_sums(rows.addresses(), own, width, rows.weights, sparse, *room, *out):
            raise NotFiniteError

    work = starts * width + _NUMBERS_PER_GROUP * np.arange(groups + 1)
    cuts = np.searchsorted(work, np.arange(0, work[-1], _NUMBERS_AT_ONCE)).tolist()
    do_all([partial(fill, *span) for span in pairwise(dict.fromkeys([*cuts, groups]))])
    if len(set(block.labels)) == len(block.labels):
        return stack
    return merge_stacks([stack], [np.arange(groups)], groups)


@kernel
def _widen_each(
    frames: Array, rows: Array, part_frames: Array, part_rows: Array, homes: Array, place: Array
) -> None:
    for group, home in enumerate(homes):
        if part_rows[group]:
            widen_frame(frames[home], part_frames[group], place, rows[home] == 0)
            rows[home] += part_rows[group]


@kernel
def _add_each(
    sums: Array, frames: Array, part: Array, part_frames: Array, homes: Array, place: Array
) -> None:
    for group, home in enumerate(homes):
        if part[group, 0, 0, 0]:
            add_restated(sums[home], frames[home], part[group], part_frames[group], place)


def merge_stacks(parts: Sequence[Stack], homes: Sequence[Array], groups: int) -> Stack:
    """`homes` say which of all the groups those of each part are."""
    labels, precision, places = all_columns(parts)
    whole = Stack.empty(groups, labels, precision)
    homes = [own.astype(np.int64) for own in homes]
    step = _NUMBERS_AT_ONCE // (len(labels) + 1) ** 2 + 1

    def add(part: Stack, home: Array, place: Array, number: int) -> None:
        own = slice(number * step, (number + 1) * step)
        _add_each(whole.sums, whole.frames, part.sums[own], part.frames[own], home[own], place)

    for part, home, place in zip(parts, homes, places, strict=True):
        _widen_each(whole.frames, whole.rows, part.frames, part.rows, home, place)
    for part, home, place in zip(parts, homes, places, strict=True):
        share_out(partial(add, part, home, place), -(-len(part) // step))
    return whole
