"""Bringing each group's rows together, for fits that need more of them than a stack holds."""

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from plumbfit.engine.rows import HeldRows
from plumbfit.moments.block import Block
from plumbfit.moments.concatenation import concatenate
from plumbfit.moments.keys import Keys
from plumbfit.moments.state import grouped
from plumbfit.native.compiled import Array
from plumbfit.sources.spool import explaining_faults

_NUMBERS_IN_A_LOT = 2**22  # of groups whose rows are sorted in memory together


class Shelf:
    """Things set aside. Past a few megabytes they go to a file with no name."""

    def __init__(self, stays_in_memory: bool) -> None:
        most = 0 if stays_in_memory else 8 * _NUMBERS_IN_A_LOT
        self._file = tempfile.SpooledTemporaryFile(most, prefix="plumbfit-")  # noqa: SIM115

    def close(self) -> None:
        with suppress(OSError):  # the rest of a write that has already failed
            self._file.close()

    def put(self, thing: Any) -> int:
        """Gives its ticket."""
        with explaining_faults():
            ticket = self._file.seek(0, os.SEEK_END)
            pickle.dump(thing, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return ticket

    def get(self, tickets: Iterable[int]) -> Iterator[Any]:
        for ticket in tickets:
            with explaining_faults():
                self._file.seek(ticket)
                thing = pickle.load(self._file)
            yield thing


class RowsByGroup:
    def __init__(self, stays_in_memory: bool) -> None:
        self._shelf = Shelf(stays_in_memory)
        self.close = self._shelf.close
        self._tickets: list[int] = []
        self._width = 1  # numbers in a row

    def add(self, block: Block, keys: Keys, codes: Array) -> None:
        """Row r is of the group keys[codes[r]]."""
        self._tickets.append(self._shelf.put((block, keys, codes)))
        width = block.numbers // max(block.rows, 1) + len(block.extras) + len(block.factors)
        self._width = max(self._width, width)
        self._no_rows = block.take(codes[:0]).compact()

    def _lots(self, sizes: Array) -> Array:
        """The first group of each, and then the count of all. A large group is a lot of its own."""
        numbers = sizes * self._width
        steps = np.diff(np.cumsum(numbers) // _NUMBERS_IN_A_LOT, prepend=0)
        large = np.flatnonzero(numbers >= _NUMBERS_IN_A_LOT)
        return np.unique(np.concatenate([[0, len(sizes)], np.flatnonzero(steps), large + 1]))

    def _dealt(self, keys: Keys, firsts: Array) -> list[list[int]]:
        """For each lot, the tickets of its rows, with their groups' numbers within it."""
        tickets: list[list[int]] = [[] for _ in firsts[1:]]
        for block, own_keys, codes in self._shelf.get(self._tickets):
            groups = keys.find(own_keys)[codes]
            lots = np.searchsorted(firsts, groups, "right").astype(np.int32) - 1
            order, starts = grouped(lots, len(tickets))
            for lot in np.flatnonzero(np.diff(starts)):
                rows = order[starts[lot] : starts[lot + 1]]
                piece = block.take(rows).compact(), groups[rows] - firsts[lot]
                tickets[lot].append(self._shelf.put(piece))
        return tickets

    def _blocks(self, tickets: list[int]) -> Iterator[Block]:
        return (block for block, _ in self._shelf.get(tickets))

    def each(self, keys: Keys, sizes: Array) -> Iterator[HeldRows]:
        """The rows of each of the groups, which have these sizes, in the order that they came."""
        firsts = self._lots(sizes.astype(np.int64))
        for tickets, (first, last) in zip(self._dealt(keys, firsts), pairwise(firsts), strict=True):
            if not tickets:
                yield from [HeldRows.of(self._no_rows)] * (last - first)
            elif last - first == 1:
                yield HeldRows(partial(self._blocks, tickets), int(sizes[first]))
            else:
                blocks, groups = zip(*self._shelf.get(tickets), strict=True)
                lot = concatenate(blocks)
                order, starts = grouped(np.concatenate(groups).astype(np.int32), last - first)
                for start, stop in pairwise(starts):
                    yield HeldRows.of(lot.take(order[start:stop]).compact())
