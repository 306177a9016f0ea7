"""How much weight each pair of levels shares: the off-diagonal part of the dummies' moments.

A *mass* is an array with a column for each row, level or pair. Its first row is the weight and its
last the count of rows. Without precision weights they are one; with them, lows lie between.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from plumbfit.native.compiled import Array, helper, kernel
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

    def owners(self) -> Array:
        levels = np.arange(self.first, self.first + len(self.starts) - 1, dtype=np.int32)
        return np.repeat(levels, np.diff(self.starts))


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


@kernel
def _sort_by_owner(owners: Array, others: Array, ends: Array, rows: Array, out: Array) -> None:
    """A counting sort of `others`, and of the rows' numbers if there is room for them."""
    for row in range(len(owners)):
        prefetch_ahead(address(ends) + 8, 8, owners, row)
        ends[np.uint32(owners[row] + 1)] += 1
    for level in range(1, len(ends)):
        ends[level] += ends[level - 1]
    places = np.empty(_ROWS_AT_ONCE, np.uint64)
    for start in range(0, len(owners), _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, len(owners))
        for row in range(start, stop):  # first the places, so that their memory is on its way
            prefetch_ahead(address(ends), 8, owners, row)
            owner = np.uint32(owners[np.uint64(row)])
            place = ends[owner]
            ends[owner] = place + 1
            places[np.uint64(row - start)] = place
            prefetch(address(out) + place * out.strides[0])
        for column in range(len(others)):
            own = others[column, start:stop]
            for row in range(len(own)):
                out[places[row], column] = own[row]
        for row in range(stop - start if len(rows) else 0):
            rows[places[row]] = start + row


@kernel
def _sum_repeats(
    ends: Array, rows: Array, others: Array, firsts: Array, mass: Array, slots: Array, links: Links
) -> int:
    _, starts, partners, sums = links
    count = 0
    start = 0
    for level in range(len(starts) - 1):
        own_first = count
        for place in range(start, ends[level]):
            for part in range(len(mass) if len(rows) else 0):
                prefetch_ahead(address(mass) + part * mass.strides[0], 8, rows, place)
            for column in range(len(firsts)):
                partner = np.uint32(others[np.uint64(place), column] + firsts[column])
                slot = slots[partner]
                if slot < own_first:
                    slots[partner] = slot = count
                    partners[np.uint64(slot)] = partner
                    count += 1
                    if not len(rows):
                        sums[0, np.uint64(slot)] = 1.0
                        continue
                    for part in range(len(sums)):
                        sums[part, slot] = 0.0
                if len(rows):
                    add_mass(sums, slot, mass, rows[place], 1.0)
                else:
                    sums[0, np.uint64(slot)] += 1.0
        start = ends[level]
        starts[level + 1] = count
    return count


@kernel
def _count_cells(owners: Array, others: Array, firsts: Array, width: int, links: Links) -> int:
    """For rows of weight 1, where the table of all pairs is no larger than they are."""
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


def linked(span: slice, owners: Array, others: Array, firsts: Array, mass: Array) -> Links:
    """Each row links the level span.start + owner with firsts[c] + others[c], for each column c."""
    levels = span.stop - span.start
    starts = np.zeros(levels + 1, np.int64)
    most = min(others.size, levels * span.start)
    links = Links(span.start, starts, np.empty(most, np.int32), np.empty((len(mass), most)))
    if not most:
        return links
    if most == levels * span.start and not mass.shape[1]:
        count = _count_cells(owners, others, firsts, span.start, links)
    else:
        ends = np.zeros(levels + 1, np.int64)
        rows = np.empty(mass.shape[1], np.int64)
        in_order = np.empty(others.shape[::-1], np.int32)
        _sort_by_owner(owners, others, ends, rows, in_order)
        count = _sum_repeats(ends, rows, in_order, firsts, mass, np.full(span.start, -1), links)
    partners, sums = links.partners[:count], np.ascontiguousarray(links.mass[:, :count])
    if count < 0.8 * most:  # or a view would keep all that room
        partners, sums = partners.copy(), sums.copy()
    return Links(span.start, starts, partners, sums)


def relinked(spans: list[slice], pairs: list[tuple[Array, Array, Array]]) -> list[Links]:
    """The links of each span, from lists of (one level, another, their mass) in any order."""
    one, other, mass = (np.concatenate(own, axis=-1) for own in zip(*pairs, strict=True))
    pairs.clear()  # to halve the memory
    owners = np.maximum(one, other)
    partners = np.minimum(one, other, out=one)
    del other
    links = []
    for span in spans:
        is_own = (owners >= span.start) & (owners < span.stop)
        rows = slice(None) if is_own.all() else np.flatnonzero(is_own)
        own = np.ascontiguousarray(mass[:, rows])
        codes = owners[rows] - np.int32(span.start)
        links.append(linked(span, codes, partners[None, rows], np.zeros(1, np.int64), own))
    return links
