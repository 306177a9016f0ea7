"""Dealing rows into the folds of a cross-validation, in the one pass that reads them.

A row's fold comes from a hash of its target's leading digits. So the order of the rows, their
chunks, the other columns' units and the names of levels change nothing.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from plumbfit.moments.block import TARGET, Block
from plumbfit.moments.rowwise import row_hashes
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.hashing import scrambled

BUCKETS = 60  # their counts measure ties
_MOST_TIES = 4


class Folds(NamedTuple):
    moments: Sequence[Moments]
    target_buckets: Sequence[int]  # rows in each
    search_version: int  # see `Spec`

    @property
    def tied(self) -> bool:
        """Whether so many rows share a target that its values cannot stand in for chance.

        If each row shares its value with m rows, the buckets' χ² is m times its usual size.
        """
        if not self.target_buckets:  # as with absorbed effects, whose rows are not dealt
            return self.search_version > 1
        counts = np.array(self.target_buckets, float)
        return bool(counts.var(ddof=1) > _MOST_TIES * counts.mean())

    def splits(self, whole: Scatter) -> list[tuple[Scatter, Scatter]]:
        """(the other folds, a fold) for each, or none if one fold has all the rows."""
        folds = [fold for fold in self.moments if fold.rows]
        if len(folds) < 2:
            return []
        scatter = partial(Scatter, labels=whole.labels, intercept=whole.intercept)
        return [
            (scatter(merge([fold for fold in folds if fold is not held_out])), scatter(held_out))
            for held_out in folds
        ]


def _target_hashes(block: Block) -> Array:
    with np.errstate(divide="ignore"):
        return _hash_fractions(np.log10(np.abs(block.column(TARGET), dtype=np.float64)))


@kernel
def _hash_fractions(logarithms: Array) -> Array:
    """A logarithm's fraction holds the leading digits, wherever the decimal point is."""
    hashes = np.zeros(len(logarithms), np.uint64)
    for r in range(len(logarithms)):
        if math.isfinite(logarithms[r]):
            fraction = int(np.rint(logarithms[r] * 2**32)) & (2**32 - 1)
            hashes[r] = scrambled(np.uint64(fraction + 1), np.uint64(0x9E3779B97F4A7C15))
    return hashes


@kernel
def _dealt(hashes: Array, piles: int) -> Array:
    dealt = np.zeros(len(hashes), np.uint8)
    for r in range(len(hashes)):
        dealt[r] = (hashes[r] >> np.uint64(32)) * np.uint64(piles) >> np.uint64(32)
    return dealt


def deal(block: Block, folds: int, search_version: int) -> tuple[Array, tuple[int, ...]]:
    """Each row's fold, and the rows in each of the target's buckets."""
    if search_version == 1:
        return _dealt(row_hashes(block), folds), ()
    hashes = _target_hashes(block)
    counts = np.bincount(_dealt(hashes, BUCKETS), block.extras.get("frequencies"), BUCKETS)
    return _dealt(hashes, folds), tuple(counts.astype(np.int64).tolist())
