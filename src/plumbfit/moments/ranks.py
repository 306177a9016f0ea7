"""Exact quantiles of more values than memory holds, whatever their order.

Floats are sorted by their bits. Too many distinct ones are counted by their leading bits instead,
and another pass looks only inside the few bins that hold a wanted rank.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from plumbfit.native.compiled import Array

MOST_KEYS = 2**21
_BITS_DROPPED_AT_ONCE = 8
_QUICKER_THAN_A_SORT = 4  # ranks, found one by one
_FIRST_SHIFT = 48  # which leaves 16 bins from one power of two to the next
_SIGN = np.int64(2**63 - 1)


def _reordered(bits: Array) -> Array:
    """Between a float's bits and an integer that sorts as the float does. It is its own inverse."""
    keys: Array = bits ^ ((bits >> 63) & _SIGN)
    return keys


class Census(NamedTuple):
    """Keys without their last `shift` bits, in any order and perhaps repeated."""

    keys: list[Array]
    counts: list[Array | None]  # None where each counts once
    shift: int = 0
    most_shift: int = 56  # so that each pass sees more bits than the one before

    @property
    def size(self) -> int:
        pairs = zip(self.keys, self.counts, strict=True)
        return sum(len(keys) if counts is None else int(counts.sum()) for keys, counts in pairs)

    def values_at(self, ranks: Array) -> Array:
        if ranks.size > _QUICKER_THAN_A_SORT or any(own is not None for own in self.counts):
            return values_at(*self.tallied(), self.shift, ranks)
        keys = np.concatenate(self.keys)
        for done, rank in pairwise([-1, *np.unique(ranks).tolist()]):
            keys[done + 1 :].partition(rank - done - 1)
        return _reordered(keys[ranks] << self.shift).view(np.float64)

    def tallied(self) -> tuple[Array, Array]:
        """(the keys in order, how many values are at or before each)."""
        keys = np.concatenate(self.keys)
        if all(counts is None for counts in self.counts):
            keys.sort()
            return keys, np.arange(1, len(keys) + 1)
        pairs = zip(self.keys, self.counts, strict=True)
        counts = np.concatenate([np.ones(len(k), np.int64) if n is None else n for k, n in pairs])
        order = np.argsort(keys, kind="stable")
        return keys[order], np.cumsum(counts[order])


def census_of(values: Array, frequencies: Array | None) -> Census:
    keys = _reordered((values + 0.0).view(np.int64))
    return Census([keys], [None if frequencies is None else frequencies.astype(np.int64)])


def values_at(keys: Array, reached: Array, shift: int, ranks: Array) -> Array:
    """From a tallied census, with ranks from 0. They are exact if no bits were dropped."""
    found = keys[np.searchsorted(reached, ranks, side="right")]
    return _reordered(found << shift).view(np.float64)


def merge_censuses(parts: Sequence[Census]) -> Census:
    shift = max(part.shift for part in parts)
    keys = [own >> (shift - p.shift) if shift > p.shift else own for p in parts for own in p.keys]
    merged = Census(
        keys, [counts for part in parts for counts in part.counts], shift, parts[0].most_shift
    )
    if sum(map(len, keys)) <= MOST_KEYS:
        return merged
    return _coarsened(*merged.tallied(), shift, merged.most_shift, MOST_KEYS // 8)


def _coarsened(keys: Array, reached: Array, shift: int, most_shift: int, most: int) -> Census:
    """From a tallied one: with each key once, and with bits dropped until at `most` are left."""
    while True:
        last = np.append(keys[1:] != keys[:-1], True)[: len(keys)]
        keys, reached = keys[last], reached[last]
        if len(keys) <= most or shift >= most_shift:
            return Census([keys], [np.diff(reached, prepend=0)], shift, most_shift)
        keys = keys >> _BITS_DROPPED_AT_ONCE
        shift += _BITS_DROPPED_AT_ONCE


@dataclass
class QuantileSearch:
    """For R's type 7. Give `narrow` the merged `census` of all the values, until it gives them."""

    shares: Array
    rows: int = 0  # if they are known to be many, each part is coarsened before it is merged
    _bins: Array | None = None  # that hold the wanted ranks
    _shift: int = 0
    _ranks: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # within those bins
    _fractions: Array = field(default_factory=lambda: np.zeros(0))

    def census(self, values: Array, frequencies: Array | None) -> Census:
        whole = census_of(values, frequencies)
        if self._bins is None and self.rows <= MOST_KEYS:
            return whole
        if self._bins is None:
            keys, reached = whole.tallied()
            return _coarsened(
                keys >> _FIRST_SHIFT, reached, _FIRST_SHIFT, whole.most_shift, len(keys)
            )
        [keys], [counts], *_ = whole
        inside = np.isin(keys >> self._shift, self._bins)
        most_shift = self._shift - _BITS_DROPPED_AT_ONCE
        return Census([keys[inside]], [None if counts is None else counts[inside]], 0, most_shift)

    def narrow(self, census: Census) -> Array | None:
        if self._bins is None:
            places = (census.size - 1) * self.shares
            self._fractions = places - np.floor(places)
            self._ranks = np.array([np.floor(places), np.ceil(places)], np.int64)
        if not census.shift:
            below, above = census.values_at(self._ranks)
            between = (1 - self._fractions) * below + self._fractions * above
            quantiles: Array = np.where(below == above, below, between)
            return quantiles
        keys, reached = census.tallied()
        found = np.searchsorted(reached, self._ranks, side="right")
        self._bins = np.unique(keys[found])
        self._shift = census.shift
        counts = np.diff(reached, prepend=0)
        self._ranks = self._ranks - np.cumsum(counts * ~np.isin(keys, self._bins))[found]
        return None
