"""Drawing the rows that may decide a fit, in a number that does not grow with all the rows.

A row that is drawn with some chance stands for one over that many. Rows of high leverage, such as
those of a rare level, are sure to be drawn, and so are those nearest to a kink of the loss.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.concatenation import concatenate
from plumbfit.moments.piles import Pile
from plumbfit.moments.rowwise import row_hashes
from plumbfit.native.compiled import Array
from plumbfit.native.hashing import Index
from plumbfit.solvers.resistant.coordinates import copies

_CHANCE, HASH = "chance", "hash"  # in `Block.extras`
EVERYWHERE = 1e100  # a reach that takes in every row
_SURE_TO_BE_NEAR = 20  # rows beside those that the plane rests on


@dataclass
class Points:
    """Drawn rows. Those that are alike are one, whose frequency is their sum."""

    block: Block

    @property
    def nbytes(self) -> int:
        return 8 * self.block.numbers

    @property
    def chances(self) -> Array:
        chances: Array = self.block.extras[_CHANCE]
        return chances


def hashes_of(block: Block) -> Array:
    """The same for rows that differ only in their frequency."""
    hashes = row_hashes(block)
    if block.weights is not None:
        hashes += (block.weights / copies(block)).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return hashes


def _distinct(block: Block) -> Points:
    index = Index((block.extras[HASH] >> np.uint64(1)).view(np.int64))
    if len(index.firsts) == block.rows:
        return Points(block)
    distinct = block.take(index.firsts)
    distinct.weights = np.bincount(index.codes, block.weights)
    distinct.extras["frequencies"] = np.bincount(index.codes, block.extras["frequencies"])
    np.minimum.at(distinct.extras[_CHANCE], index.codes, block.extras[_CHANCE])
    return Points(distinct)


def _joined(parts: list[Points]) -> Points:
    return _distinct(concatenate([part.block for part in parts]))


def piled(block: Block, rows: Array | slice, chances: Array) -> Pile[Points]:
    """Those rows, which were drawn with those chances."""
    frequencies = {role: own for role, own in block.extras.items() if role == "frequencies"}
    drawn = replace(block, extras=frequencies).take(rows)
    extras = {"frequencies": copies(drawn) / chances, _CHANCE: chances, HASH: hashes_of(drawn)}
    weights = (1.0 if drawn.weights is None else drawn.weights) / chances
    return Pile([_distinct(replace(drawn, weights=weights, extras=extras))], _joined)


def reach(nearness: Array, chances: Array, size: int, parameters: int) -> float:
    """For a pass to draw about `size` rows, each at (reach·nearness)² times its plain chance.

    It goes by the nearness and the chances of some rows of a plain sample.
    """
    closest = 2 * parameters + _SURE_TO_BE_NEAR
    chances, nearness = chances[nearness > 0], nearness[nearness > 0]
    if len(nearness) <= closest:
        return EVERYWHERE
    # The plane was fitted to the sample, so the nearest of its rows are nearer than others' are.
    most = np.partition(nearness, -closest)[-closest]
    squares = np.clip(nearness / most, 1e-100, 1.0) ** 2
    sure_from = 1 / (chances * squares)
    order = np.argsort(sure_from)
    sure_from, squares = sure_from[order], squares[order]
    further = np.append(np.cumsum(squares[:0:-1])[::-1], 0.0)
    counts = np.cumsum(1 / chances[order]) + further * sure_from
    if size >= counts[-1]:
        return EVERYWHERE
    return float(np.interp(size, np.append(0, counts), np.append(0, np.sqrt(sure_from))) / most)
