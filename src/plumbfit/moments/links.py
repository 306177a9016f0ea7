"""How much weight each pair of levels shares: the off-diagonal part of the dummies' moments.

A *mass* is an array with a column for each row, level or pair. Its first row is the weight and its
last the count of rows. Without precision weights they are one; with them, lows lie between.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from plumbfit.moments.pairing import Entries, count_owners, place_by_owner
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.pairs import add
from plumbfit.native.panel import address, prefetch_ahead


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


def weights_of(mass: Array) -> Extended:
    return Extended(widened(mass, 3)[:2])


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
            count_owners(part.owners, len(part.firsts), ends[1:])
        np.cumsum(ends, out=ends)
        while parts:
            place_by_owner(parts.pop(0), ends, links.partners, links.mass)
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
