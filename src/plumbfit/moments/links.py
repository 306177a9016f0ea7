"""How much weight each pair of levels shares: the off-diagonal part of the dummies' moments.

A *mass* is an array with a column for each row, level or pair. Its first row is the weight and its
last the count of rows. Without precision weights they are one; with them, lows lie between.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.hashing import Index
from plumbfit.native.pairs import add
from plumbfit.native.panel import address, prefetch_ahead
from plumbfit.native.vectors import prefetch

UNIT_MASS = np.zeros((1, 0))  # stands for the weight 1 on each row
_ROWS_AT_ONCE = 128


class Links(NamedTuple):
    """Level first + i is linked with `partners[starts[i]:starts[i + 1]]`, which all precede it."""

    first: int
    starts: Array
    partners: Array
    mass: Array

    def owners(self, numbers: Array) -> Array:
        """Of each link, as `numbers` has the levels."""
        return np.repeat(numbers[self.first :][: len(self.starts) - 1], np.diff(self.starts))


def widened(mass: Array, height: int) -> Array:
    return mass if len(mass) == height else np.array([mass[0], 0 * mass[0], mass[0]])


@helper
def add_mass(to: Array, slot: int, mass: Array, row: int, sign: float) -> None:
    last = len(mass) - 1
    to[last, slot] += sign * mass[last, row]
    if last:
        more = sign * mass[0, row], sign * mass[1, row]
        to[0, slot], to[1, slot] = add((to[0, slot], to[1, slot]), more)


@kernel
def add_masses(codes: Array, first: int, mass: Array, to: Array) -> None:
    if mass.shape[1]:
        for row in range(len(codes)):
            for part in range(len(to)):
                prefetch_ahead(address(to) + part * to.strides[0] + 8 * first, 8, codes, row)
            add_mass(to, first + codes[row], mass, row, 1.0)
    else:
        counts = to[0, first:]
        for row in range(len(codes)):
            prefetch_ahead(address(counts), 8, codes, row)
            counts[np.uint32(codes[row])] += 1.0


class Entries(NamedTuple):
    """Row r links an owner with firsts[c] + others[c, r], for each c."""

    owners: Array
    others: Array
    firsts: Array
    mass: Array


@kernel
def _count_owners(owners: Array, width: int, counts: Array) -> None:
    for row in range(len(owners)):
        prefetch_ahead(address(counts), 8, owners, row)
        counts[np.uint32(owners[row])] += width


@kernel
def _place(entries: Entries, ends: Array, partners: Array, sums: Array) -> None:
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
def _sum_repeats(ends: Array, has_mass: bool, slots: Array, links: Links) -> int:
    """In place. Gives how many pairs are left."""
    _, starts, partners, sums = links
    count = start = 0
    for level in range(len(starts) - 1):
        own_first = count
        for place in range(np.uint64(start), np.uint64(ends[level])):
            partner = np.uint32(partners[place])
            slot = slots[partner]
            if slot < own_first:
                slots[partner] = count
                partners[np.uint64(count)] = partner
                sums[0, np.uint64(count)] = sums[0, place] if has_mass else 1.0
                for part in range(1, len(sums)):
                    sums[part, count] = sums[part, place]
                count += 1
            elif len(sums) > 1:
                add_mass(sums, slot, sums, int(place), 1.0)
            else:
                sums[0, np.uint64(slot)] += sums[0, place] if has_mass else 1.0
        start = ends[level]
        starts[level + 1] = count
    return count


@kernel
def _count_cells(entries: Entries, width: int, links: Links) -> int:
    """For rows of weight 1, where the table of all pairs is no larger than they are."""
    owners, others, firsts, _ = entries
    _, starts, partners, mass = links
    table = mass[0]
    table[:] = 0.0
    for column in range(len(firsts)):
        own = others[column]
        for row in range(len(owners)):
            prefetch_ahead(address(table) + 4 * width, 8 * width, owners, row)
            table[np.uint64(owners[row] * width + firsts[column] + own[row])] += 1.0
    count = np.uint64(0)
    for level in range(len(starts) - 1):
        for partner in range(width):
            weight = table[np.uint64(level * width + partner)]
            partners[count] = partner
            table[count] = weight
            count += np.uint64(weight > 0)
        starts[level + 1] = count
    return int(count)


def linked(span: slice, width: int, parts: list[Entries]) -> Links:
    """Of owners that count from span.start, and partners below `width`. It empties `parts`."""
    levels = span.stop - span.start
    height, has_mass = len(parts[0].mass), any(part.mass.size for part in parts)
    size = sum(part.others.size for part in parts)
    is_dense = not has_mass and len(parts) == 1 and levels * width <= size
    room = levels * width if is_dense else size
    starts = np.zeros(levels + 1, np.int64)
    links = Links(span.start, starts, np.empty(room, np.int32), np.empty((height, room)))
    if not room:
        return links
    if is_dense:
        count = _count_cells(parts.pop(), width, links)
    else:
        ends = np.zeros(levels + 1, np.int64)
        for part in parts:
            _count_owners(part.owners, len(part.firsts), ends[1:])
        np.cumsum(ends, out=ends)
        while parts:
            _place(parts.pop(0), ends, links.partners, links.mass)
        count = _sum_repeats(ends, has_mass, np.full(width, -1), links)
    return _part(links, span, copies=count < 0.8 * room)


def _part(links: Links, span: slice, copies: bool) -> Links:
    """Unless it `copies`, a view can keep all their room."""
    starts = links.starts[span.start - links.first : span.stop - links.first + 1]
    own = slice(starts[0], starts[-1])
    copy = True if copies else None
    partners, mass = (
        np.array(a, copy=copy, order="C") for a in (links.partners[own], links.mass[:, own])
    )
    return Links(span.start, starts - starts[0], partners, mass)


def relinked(spans: list[slice], pairs: Iterable[tuple[Array, Array, Array]]) -> list[Links]:
    """The links of each span, from arrays of (one level, another, their mass) in any order."""
    parts = [
        Entries(np.maximum(one, other), np.minimum(one, other)[None], np.zeros(1, np.int64), mass)
        for one, other, mass in pairs
    ]
    whole = linked(slice(0, spans[-1].stop), spans[-1].start, parts)
    return [_part(whole, span, copies=False) for span in spans]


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
    _count_owners(one, 2, ends[1:])
    np.cumsum(ends, out=ends)
    in_order = np.empty(2 * len(one), np.int32)
    entries = Entries(one, np.array([other, codes]), np.zeros(2, np.int64), UNIT_MASS)
    _place(entries, ends, in_order, UNIT_MASS)
    firsts = np.empty(len(one), np.int64)
    count = _number_pairs(ends[:-1], in_order, np.full(sizes[1], -1), codes, firsts)
    return codes, firsts[:count]
