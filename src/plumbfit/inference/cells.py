"""Scores summed within cells: clusters, periods, or their combinations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from plumbfit.inference.scores import Scores
from plumbfit.moments.block import Block
from plumbfit.moments.keys import Keys, joined, padded_twins
from plumbfit.moments.pairing import numbered_pairs
from plumbfit.moments.piles import Pile
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.panel import address, prefetch_ahead
from plumbfit.notes import Note

_FEW_CELLS = 2**21  # that may repeat until the end


@kernel
def _add_by_code(scores: Array, codes: Array, sums: Array) -> None:
    for r in range(len(codes)):
        prefetch_ahead(address(sums), sums.strides[0], codes, r)
        code = np.uint32(codes[r])
        for j in range(len(scores)):
            sums[code, j] += scores[j, r]


@kernel
def _settle(levels: Array, codes: Array, homes: Array) -> bool:
    """Note the one code that each level has. False if one has two."""
    for r in range(len(levels)):
        prefetch_ahead(address(homes), 4, levels, r)
        level = np.uint32(levels[r])
        if homes[level] >= 0 and homes[level] != codes[r]:
            return False
        homes[level] = codes[r]
    return True


@dataclass(eq=False)
class Cells:
    """Each cell has a key in each *way*. Until they are `summed`, cells may repeat."""

    keys: list[Keys]  # the distinct ones of each way
    codes: list[Array]  # of each cell, in each way
    sums: Array  # (cells, scores)
    # By (factor, way), while each absorbed level has one key there: its code, or -1 if unseen.
    homes: dict[tuple[int, int], Array] = field(default_factory=dict)
    is_summed: bool = False

    @property
    def nbytes(self) -> int:
        return self.sums.nbytes + sum(codes.nbytes for codes in self.codes)

    def by(self, ways: Sequence[int]) -> Cells:
        """Summed over the other ways."""
        if self.is_summed and len(ways) == len(self.keys):
            return self
        keys = [self.keys[way] for way in ways]
        cells, codes = _numbered(keys, [self.codes[way] for way in ways])
        sums = np.zeros((len(codes[0]), self.sums.shape[1]))
        _add_by_code(self.sums.T, cells, sums)
        return Cells(keys, codes, sums, self.homes, is_summed=True)

    def doubts(self, role: str) -> tuple[Note, ...]:
        found = filter(None, map(padded_twins, self.keys))
        return tuple(Note(f"The {role} column {twins}", warns=True) for twins in found)

    def summed(self) -> Cells:
        return self.by(range(len(self.keys)))


def _numbered(keys: list[Keys], codes: list[Array]) -> tuple[Array, list[Array]]:
    """(the cell of each entry, the codes of each cell)."""
    cells = codes[0]
    if len(keys) == 1:
        return cells, [np.arange(len(keys[0]), dtype=np.int32)]
    for more in codes[1:]:
        cells, firsts = numbered_pairs(cells, more)
    return cells, [own.take(firsts) for own in codes]


def cells_of(scores: Scores, block: Block, ways: Sequence[tuple[Keys, Array]]) -> Cells:
    """Each way is as `Keys.distinct` gives it. If cells may outnumber rows, each row is one."""
    keys = [own for own, _ in ways]
    codes = [own for _, own in ways]
    if len(ways) > 1 and math.prod(map(len, keys)) > block.rows:
        sums = np.empty((scores.size, block.rows))
        for rows, own in scores.chunks(block):
            sums[:, rows] = own
        return Cells(keys, codes, sums.T)
    cells, distinct = _numbered(keys, codes)
    sums = np.zeros((len(distinct[0]), scores.size))
    for rows, own in scores.chunks(block):
        _add_by_code(own, cells[rows], sums)
    return Cells(keys, distinct, sums, is_summed=True)


def homes_of(levels: Array, codes: Array) -> Array | None:
    homes = np.full(levels.max(initial=0) + 1, -1, np.int32)
    return homes if _settle(np.ascontiguousarray(levels), codes, homes) else None


def _add_cells(parts: list[Cells]) -> Cells:
    ways = [joined(own) for own in zip(*(part.keys for part in parts), strict=True)]
    codes = [
        np.concatenate([own.take(part.codes[way]) for own, part in zip(places, parts, strict=True)])
        for way, (_, places) in enumerate(ways)
    ]
    cells = Cells([keys for keys, _ in ways], codes, np.hstack([part.sums.T for part in parts]).T)
    for pair in set.intersection(*(set(part.homes) for part in parts)):
        levels = [np.flatnonzero(part.homes[pair] >= 0).astype(np.int32) for part in parts]
        each = zip(ways[pair[1]][1], parts, levels, strict=True)
        homes = np.concatenate([places[part.homes[pair][own]] for places, part, own in each])
        if (settled := homes_of(np.concatenate(levels), homes)) is not None:
            cells.homes[pair] = settled
    is_sparse = math.prod(map(len, cells.keys)) > len(cells.sums)
    return cells if is_sparse and len(cells.sums) < _FEW_CELLS else cells.summed()


def pile_of(cells: Cells) -> Pile[Cells]:
    return Pile([cells], _add_cells)
