"""Dealing rows into the folds of a cross-validation, in the one pass that reads them.

A row's fold comes from a hash of its target's leading digits. So the order of the rows, their
chunks, the other columns' units and the names of levels change nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plumbfit.moments.block import TARGET, Block
from plumbfit.moments.compiled import Array
from plumbfit.moments.rowwise import row_hashes, scramble
from plumbfit.moments.state import Moments

FOLDS = 5
BUCKETS = 12 * FOLDS  # finer than the folds, so that their counts measure ties
SEARCH_VERSION = 2  # models of version 1 hash the whole row, and never extend their grid
_MOST_TIES = 4


class Folds(NamedTuple):
    moments: Sequence[Moments] = ()
    target_buckets: Sequence[int] = ()  # rows in each
    search_version: int = SEARCH_VERSION

    @property
    def tied(self) -> bool:
        """Whether so many rows share a target that its values cannot stand in for chance.

        If each row shares its value with m rows, the buckets' χ² is m times its usual size.
        """
        if not self.target_buckets:
            return False
        counts = np.array(self.target_buckets, float)
        return bool(counts.var(ddof=1) > _MOST_TIES * counts.mean())


def _target_hashes(block: Block) -> Array:
    target = block.matrix({TARGET: 0}, np.zeros(1))[0]
    logarithm = np.log10(np.abs(target), out=np.zeros(block.rows), where=target != 0)
    with np.errstate(invalid="ignore"):  # the moments will report what is not finite
        leading_digits = np.rint(logarithm * 2**24).astype(np.int64) % 2**24
    return scramble(leading_digits + (target != 0))


def _dealt(hashes: Array, piles: int) -> Array:
    return ((hashes >> np.uint64(32)) * np.uint64(piles) >> np.uint64(32)).astype(np.int64)


def deal(block: Block, search_version: int) -> tuple[tuple[Moments, ...], tuple[int, ...]]:
    """The moments of each fold, and the rows in each of the target's buckets."""
    counts: Array = np.zeros(0)
    if search_version == 1:
        folds = _dealt(row_hashes(block), FOLDS)
    else:
        buckets = _dealt(_target_hashes(block), BUCKETS)
        counts = np.bincount(buckets, block.extras.get("frequencies"), BUCKETS)
        folds = buckets // (BUCKETS // FOLDS)
    parts = (block.take(np.flatnonzero(folds == fold)) for fold in range(FOLDS))
    return tuple(map(Moments.of, parts)), tuple(map(int, counts))
