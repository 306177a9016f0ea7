"""Removing each row that is alone in a level, until none is, without having the rows.

Once a level has one row left, its sums are that row, and its links say where else the row counts.
"""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from plumbfit.moments.level_sums import LevelSums, in_order
from plumbfit.moments.links import Links, add_mass, relinked
from plumbfit.native import quads as q
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.panel import address


class Singletons(NamedTuple):
    sums: Array  # as `LevelSums` has them, with a level for each row
    mass: Array


@kernel
def _total_partners(links: Links, factors: Array, totals: Array) -> None:
    """For each level and factor: the sum of its rows' levels there. Overflow does no harm."""
    first, starts, partners, mass = links
    for i in range(len(starts) - 1):
        for k in range(starts[i], starts[i + 1]):
            count = int(mass[-1, k])
            totals[first + i, factors[partners[k]]] += count * partners[k]
            totals[partners[k], factors[first + i]] += count * (first + i)


@kernel
def _peel(totals: Array, factors: Array, sums: Array, mass: Array, queue: Array, count: int) -> int:
    """Take each lone row out of its other levels. `queue` starts with `count` lone levels.

    It ends with those that hold a row, and their `totals` with that row's levels. Gives how many.
    """
    done = peeled = 0
    while done < count:
        level = queue[done]
        done += 1
        if mass[-1, level] != 1:
            continue
        queue[peeled] = level
        peeled += 1
        row = totals[level]
        row[factors[level]] = level
        for factor in range(len(row)):
            if not 0 <= row[factor] < len(factors) or factors[row[factor]] != factor:
                raise ValueError("The counts of these levels come from no rows.")
        for other in row:
            if other == level:
                continue
            for factor in range(len(row)):
                totals[other, factor] -= row[factor]
            add_mass(mass, other, mass, level, -1.0)
            for quad in sums:
                at = address(quad) + q.PAIR * other
                own = q.load_pair(address(quad) + q.PAIR * level)
                q.store_pair(at, q.tidy(q.subtract(q.load_pair(at), own)))
            if mass[-1, other] == 1:
                queue[count] = other
                count += 1
    return peeled


def _without_empty(links: Links) -> Links:
    is_kept = links.mass[-1] > 0
    starts = np.append(0, np.cumsum(is_kept))[links.starts]
    return Links(links.first, starts, links.partners[is_kept], links.mass.compress(is_kept, axis=1))


def without_singletons(state: LevelSums) -> tuple[LevelSums, Singletons | None]:
    """A level that loses all its rows keeps its number, and has zeros. It changes `state.sums`."""
    lone = np.flatnonzero(state.mass[-1] == 1)
    if not len(lone):
        return state, None
    spans = in_order(state.spans)
    factors = np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans])
    totals = np.zeros((len(factors), len(spans)), np.int64)
    for links in state.links:
        _total_partners(links, factors, totals)
    mass = state.mass.copy()
    queue = np.resize(lone, len(factors))
    peeled = queue[: _peel(totals, factors, state.sums, mass, queue, len(lone))]
    singletons = Singletons(state.sums.take(peeled, axis=1), mass.take(peeled, axis=1))
    mass[-1, peeled] = 0
    empty = np.flatnonzero(mass[-1] == 0)
    mass[:, empty] = state.sums[:, empty] = 0.0
    numbers = np.arange(len(factors), dtype=np.int32)
    pairs = [(links.owners(numbers), links.partners, links.mass) for links in state.links]
    rows = totals[peeled].T.astype(np.int32)
    pairs += [(one, other, -singletons.mass) for one, other in combinations(rows, 2)]
    left = list(map(_without_empty, relinked(spans, pairs)))
    return replace(state, mass=mass, links=left), singletons
