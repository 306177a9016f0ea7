"""Moments and level sums as stored. Kernels trust shapes and positions, so reading checks them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plumbfit import limits
from plumbfit.moments.block import TARGET, Label
from plumbfit.moments.keys import Keys, combination
from plumbfit.moments.level_sums import LevelSums, in_order, spans_of
from plumbfit.moments.links import Links
from plumbfit.moments.stack import Stack
from plumbfit.moments.state import Moments, are_in_range
from plumbfit.native import quads
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.sources.cells.keys import keys_of_levels, spelled
from plumbfit.store.codec import require

StoredLabels = list[int | list[int | str]]
_SPARSE_FROM = 100  # columns


@dataclass
class StoredMoments:
    key: int
    rows: int
    labels: StoredLabels
    precision: tuple[float, ...]
    frame: list[list[float]]
    sums: Array  # the upper triangles of the highs and the lows
    places: Array | None = None  # if most are zero: where the others are, in the flattened square


def _upper(size: int) -> Array:
    return ~np.tri(size, k=-1, dtype=bool)


def _labels(stored: StoredLabels) -> tuple[Label, ...]:
    labels = tuple(x if isinstance(x, int) else tuple(x) for x in stored)
    require(len(set(labels)) == len(labels) and TARGET in labels, "its moments are mislabelled")
    return labels


def stored_moments(key: int, moments: Moments) -> StoredMoments:
    labels: list[Any] = list(moments.labels)
    kept = _upper(len(labels) + 1)
    places = None
    if len(labels) > _SPARSE_FROM and 4 * np.count_nonzero(moments.sums[0]) < kept.size:
        kept &= moments.sums.any(axis=0)
        places = np.flatnonzero(kept)
    sums = np.array([part[kept] for part in moments.sums])
    frame = moments.frame.tolist()
    return StoredMoments(key, moments.rows, labels, moments.precision, frame, sums, places)


def moments_from(stored: StoredMoments) -> Moments:
    labels = _labels(stored.labels)
    size = len(labels) + 1
    frame = np.array(stored.frame)
    count = size * (size + 1) // 2 if stored.places is None else len(stored.places)
    shapes = frame.shape, stored.sums.shape, len(stored.precision)
    require(shapes == ((3, size), (2, count), size - 1), "an array is misshapen")
    limits.check_terms(size // 4)
    sums = np.zeros((2, size, size))
    kept = _upper(size) if stored.places is None else np.unravel_index(stored.places, (size, size))
    for part, values in zip(sums, stored.sums, strict=True):
        part[kept] = part.T[kept] = values
    moments = Moments(sums, frame, labels, stored.precision, stored.rows)
    require(moments.is_in_range(), "its moments are out of range")
    return moments


@dataclass
class StoredStack:
    labels: StoredLabels
    precision: tuple[float, ...]
    rows: Array
    frames: Array
    sums: Array  # (groups, 2, the upper triangle)


def stored_stack(stack: Stack) -> StoredStack:
    labels: list[Any] = list(stack.labels)
    kept = np.flatnonzero(_upper(len(labels) + 1))
    sums = stack.sums.reshape(len(stack), 2, -1).take(kept, axis=2)
    return StoredStack(labels, stack.precision, stack.rows, stack.frames, sums)


def stack_from(stored: StoredStack, groups: int) -> Stack:
    labels = _labels(stored.labels)
    size = len(labels) + 1
    shapes = stored.rows.shape, stored.frames.shape, stored.sums.shape, len(stored.precision)
    expected = (groups,), (groups, 3, size), (groups, 2, size * (size + 1) // 2), size - 1
    require(shapes == expected, "an array is misshapen")
    frames, rows = stored.frames.astype(np.float64, copy=False), stored.rows.astype(np.int64)
    is_in_range = are_in_range(stored.sums, frames, stored.precision) and (rows >= 0).all()
    require(is_in_range, "its moments are out of range")
    places = np.zeros((size, size), np.int64)
    places[_upper(size)] = places.T[_upper(size)] = np.arange(expected[2][2])
    sums = stored.sums.astype(np.float64, copy=False).take(places, axis=2)
    return Stack(sums, frames, labels, stored.precision, rows)


@dataclass
class StoredColumn:
    """Of a factor's levels. It has one or the other."""

    numbers: Array
    labels: list[str]


@dataclass
class _StoredLinks:
    starts: Array
    partners: Array
    mass: Array


@dataclass
class StoredLevelSums:
    factors: list[list[StoredColumn]]
    labels: StoredLabels
    sums: Array  # (2, levels, columns)
    mass: Array
    links: list[_StoredLinks]


def stored_column(spellings: Array) -> StoredColumn:
    if spellings.dtype == object:
        return StoredColumn(np.zeros(0), spelled(spellings))
    return StoredColumn(spellings, [])


def stored_level_sums(state: LevelSums) -> StoredLevelSums:
    labels: list[Any] = list(state.labels)
    return StoredLevelSums(
        [list(map(stored_column, keys.spellings)) for keys in state.keys],
        labels,
        quads.from_pairs(state.sums, len(labels)).parts,
        state.mass,
        [_StoredLinks(*links[1:]) for links in state.links],
    )


def keys_from(columns: list[StoredColumn]) -> Keys:
    require(all((abs(own.numbers) < 2**53).all() for own in columns), "a level is out of range")
    keys = combination([
        keys_of_levels(own.labels) if own.labels else Keys(own.numbers, (own.numbers,))
        for own in columns
    ])  # fmt: skip
    require(
        keys.values.ndim == 1 and len(keys.distinct()[0]) == len(keys) > 0, "a level is repeated"
    )
    return keys


def _mass(mass: Array, height: int, size: int) -> Array:
    require(mass.shape == (height, size) and height in (1, 3), "an array is misshapen")
    is_positive = (mass[0] > 0).all() and (mass[-1] >= 1).all()
    require(is_positive and np.isfinite(mass).all(), "a weight is out of range")
    return mass.astype(np.float64, copy=False)


def _links(stored: _StoredLinks, span: slice, height: int) -> Links:
    starts, partners = stored.starts, stored.partners
    shapes = starts.shape, partners.shape, starts.dtype.kind, partners.dtype.kind
    require(
        shapes == ((span.stop - span.start + 1,), (starts[-1],), "i", "i"), "an array is misshapen"
    )
    are_known = ((partners >= 0) & (partners < span.start)).all()
    require(are_known and starts[0] == 0 and (np.diff(starts) >= 0).all(), "a link is out of range")
    mass = _mass(stored.mass, height, len(partners))
    return Links(span.start, starts.astype(np.int64), partners.astype(np.int32), mass)


def level_sums_from(stored: StoredLevelSums) -> LevelSums:
    keys = tuple(map(keys_from, stored.factors))
    labels = _labels(stored.labels)
    levels = sum(map(len, keys))
    require(stored.sums.shape == (2, levels, len(labels)), "an array is misshapen")
    require(np.isfinite(stored.sums).all(), "its sums are out of range")
    mass = _mass(stored.mass, len(stored.mass), levels)
    spans = in_order(spans_of(keys))
    links = [_links(own, span, len(mass)) for own, span in zip(stored.links, spans, strict=True)]
    return LevelSums(keys, labels, quads.to_pairs(Extended(stored.sums)), mass, links)
