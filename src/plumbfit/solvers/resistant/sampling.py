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
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.hashing import Index, scrambled
from plumbfit.solvers.resistant.coordinates import Coordinates, copies

CHANCE, HASH = "chance", "hash"  # in `Block.extras`
EVERYWHERE = 1e150  # a reach that takes in every row
_ANYWHERE = 0.25  # of a plain sample, which keeps a long step from running away
_SURE_TO_BE_NEAR = 20  # rows beside those that the plane rests on


@dataclass
class Points:
    """Drawn rows. Those that are alike are one, whose frequency is their sum."""

    block: Block

    @property
    def nbytes(self) -> int:
        return 8 * self.block.numbers

    @property
    def are_sure(self) -> Array:
        """Whether each stands for itself alone."""
        are_sure: Array = self.block.extras[CHANCE] == 1
        return are_sure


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
    np.minimum.at(distinct.extras[CHANCE], index.codes, block.extras[CHANCE])
    return Points(distinct)


def _joined(parts: list[Points]) -> Points:
    return _distinct(concatenate([part.block for part in parts]))


def piled(block: Block, rows: Array | slice, chances: Array) -> Pile[Points]:
    """Those rows, which were drawn with those chances."""
    frequencies = {role: own for role, own in block.extras.items() if role == "frequencies"}
    drawn = replace(block, extras=frequencies).take(rows)
    extras = {"frequencies": copies(drawn) / chances, CHANCE: chances, HASH: hashes_of(drawn)}
    weights = (1.0 if drawn.weights is None else drawn.weights) / chances
    return Pile([_distinct(replace(drawn, weights=weights, extras=extras))], _joined)


@kernel
def _drawn(chances: Array, seed: np.uint64) -> Array:
    rows = np.empty(len(chances) + 1, np.int64)
    count = 0
    for row in range(len(chances)):
        bits = scrambled(np.uint64(row + 1) * np.uint64(0x9E3779B97F4A7C15), seed)
        rows[count] = row
        count += np.int64(bits >> np.uint64(11)) < chances[row] * 2.0**53
    return rows[:count]


class Lottery:
    """For the rows of one block."""

    def __init__(self, coordinates: Coordinates, block: Block, size: int, turn: int) -> None:
        """A plain draw from all the blocks takes about `size` rows."""
        self.lengths = coordinates.lengths(block)
        self.weights = coordinates.weights(block)
        shares = self.lengths * self.lengths
        shares *= size / 3 / coordinates.size
        shares += size / 3 / coordinates.weight
        shares *= self.weights
        shares += block.extras.get("frequencies", 1.0) * (size / 3 / coordinates.rows)
        self._plain_chances = shares
        self._seed = np.float64(shares[:64].sum() * (1 + turn)).view(np.uint64)

    def draw(self, nearness: Array | None = None) -> tuple[Array, Array]:
        """(the rows, the chance that each had). A nearness of 1 makes that of a plain draw."""
        chances = self._plain_chances
        if nearness is not None:
            chances = chances * (nearness + _ANYWHERE)
        rows = _drawn(chances, self._seed)
        return rows, np.minimum(chances[rows], 1.0)


def reach(nearness: Array, chances: Array, size: int, parameters: int) -> float:
    """The multiple of nearness that draws about `size` rows, as some of a plain sample suggest."""
    closest = 2 * parameters + _SURE_TO_BE_NEAR
    chances, nearness = chances[nearness > 0], nearness[nearness > 0]
    if len(nearness) <= closest:
        return EVERYWHERE
    # The plane was fitted to the sample, so the nearest of its rows are nearer than others' are.
    nearness = np.minimum(nearness, np.partition(nearness, -closest)[-closest])
    sure_from = 1 / (chances * nearness)
    order = np.argsort(sure_from)
    sure = np.cumsum(1 / chances[order])
    unsure = np.cumsum(nearness[order][::-1])[::-1] - nearness[order]
    counts = sure + unsure * sure_from[order]
    return float(
        np.interp(size, np.append(0, counts), np.append(0, sure_from[order]), 0, EVERYWHERE)
    )
