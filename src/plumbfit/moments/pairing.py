"""Bringing together the rows that share a pair of codes, by a counting sort."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from plumbfit.native.compiled import Array, kernel
from plumbfit.native.hashing import Index
from plumbfit.native.panel import address, prefetch_ahead
from plumbfit.native.vectors import prefetch

UNIT_MASS = np.zeros((1, 0))  # stands for the weight 1 on each row; see `links`
_ROWS_AT_ONCE = 128


class Entries(NamedTuple):
    """Row r links an owner with firsts[c] + others[c, r], for each c."""

    owners: Array
    others: Array
    firsts: Array
    mass: Array


@kernel
def count_owners(owners: Array, width: int, counts: Array) -> None:
    for row in range(len(owners)):
        prefetch_ahead(address(counts), 8, owners, row)
        counts[np.uint32(owners[row])] += width


@kernel
def place_by_owner(entries: Entries, ends: Array, partners: Array, sums: Array) -> None:
    """One step of a counting sort by owner. `ends` move from each one's start to its end."""
    owners, others, firsts, mass = entries
    places = np.empty(_ROWS_AT_ONCE, np.uint64)
    parts = len(mass) if mass.shape[1] else 0
    for start in range(0, len(owners), _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, len(owners))
        for row in range(start, stop):  # first the places, so that their memory is on its way
            prefetch_ahead(address(ends), 8, owners, row)
            owner = np.uint32(owners[np.uint64(row)])
            place = ends[owner]
            ends[owner] = place + len(firsts)
            places[np.uint64(row - start)] = place
            prefetch(address(partners) + 4 * place)
            for part in range(parts):
                prefetch(address(sums) + part * sums.strides[0] + 8 * place)
        for column in range(len(firsts)):
            own, to, first = others[column, start:stop], partners[column:], firsts[column]
            for row in range(len(own)):
                to[places[row]] = own[row] + first
            for part in range(parts):
                for row in range(len(own)):
                    sums[part, int(places[row]) + column] = mass[part, start + row]


@kernel
def _number_pairs(ends: Array, in_order: Array, slots: Array, codes: Array, firsts: Array) -> int:
    """`in_order` has each owner's (partner, row). `codes` starts as the rows' own numbers."""
    start = 0
    for stop in ends:
        for place in range(start, stop, 2):
            partner = np.uint32(in_order[np.uint64(place)])
            if slots[partner] < start:
                slots[partner] = place
            else:
                codes[in_order[place + 1]] = in_order[slots[partner] + 1]
        start = stop
    count = 0
    for row in range(len(codes)):
        if codes[row] == row:
            firsts[np.uint64(count)] = row
            codes[row] = count
            count += 1
        else:
            codes[row] = codes[codes[row]]
    return count


def numbered_pairs(one: Array, other: Array) -> tuple[Array, Array]:
    """Of two int32 codes for each row: (the code of its pair, the first row of each pair)."""
    sizes = [int(codes.max(initial=0)) + 1 for codes in (one, other)]
    if sizes[0] * sizes[1] <= 2 * len(one):
        index = Index(one * np.int64(sizes[1]) + other)
        return index.codes, index.firsts
    if sizes[0] < sizes[1]:
        return numbered_pairs(other, one)
    # Sorting takes half the time of hashing.
    codes = np.arange(len(one), dtype=np.int32)
    ends = np.zeros(sizes[0] + 1, np.int64)
    count_owners(one, 2, ends[1:])
    np.cumsum(ends, out=ends)
    in_order = np.empty(2 * len(one), np.int32)
    entries = Entries(one, np.array([other, codes]), np.zeros(2, np.int64), UNIT_MASS)
    place_by_owner(entries, ends, in_order, UNIT_MASS)
    firsts = np.empty(len(one), np.int64)
    count = _number_pairs(ends[:-1], in_order, np.full(sizes[1], -1), codes, firsts)
    return codes, firsts[:count]
