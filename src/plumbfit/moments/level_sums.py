"""All that absorbed effects need to know of any number of rows. Like moments, they add.

The levels of all the factors share one numbering, in which the factor with the fewest comes first.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from plumbfit import limits
from plumbfit.errors import InputError
from plumbfit.moments.block import Block, Label
from plumbfit.moments.keys import Keys, joined
from plumbfit.moments.links import Links, add_masses, linked, relinked, weights_of, widened
from plumbfit.moments.mixing import Recipe, shares_of
from plumbfit.moments.pairing import UNIT_MASS, Entries
from plumbfit.moments.piles import Pile
from plumbfit.native import quads as q
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.pairs import add, multiply
from plumbfit.native.panel import address, prefetch_ahead
from plumbfit.native.quads import PAIR, WIDTH
from plumbfit.native.threads import do_all


def spans_of(keys: Sequence[Keys]) -> list[slice]:
    """Where each factor's levels are in the numbering."""
    spans = {}
    start = 0
    for factor in sorted(range(len(keys)), key=lambda factor: len(keys[factor])):
        spans[factor] = slice(start, start + len(keys[factor]))
        start += len(keys[factor])
    return [spans[factor] for factor in range(len(keys))]


def in_order(spans: Sequence[slice]) -> list[slice]:
    return sorted(spans, key=lambda span: span.start)


@dataclass(eq=False)
class LevelSums:
    keys: tuple[Keys, ...]  # of each factor, in the formula's order
    labels: tuple[Label, ...]
    sums: Array  # (quads, levels, 2, 4): Σ w·column, in the data's units
    mass: Array  # of each level; see `links`
    links: list[Links]  # of each factor, in the order of the numbering

    @property
    def spans(self) -> list[slice]:
        return spans_of(self.keys)

    @property
    def nbytes(self) -> int:
        pairs = sum(links.mass.nbytes + links.partners.nbytes for links in self.links)
        return self.sums.nbytes + self.mass.nbytes + pairs

    @property
    def weights(self) -> Extended:
        return weights_of(self.mass)

    def piled(self) -> Pile[LevelSums]:
        return Pile([self], add_level_sums)

    def mixed(self, recipes: Mapping[Label, Recipe]) -> LevelSums:
        """For new columns that are sums of multiples of these."""
        columns = q.from_pairs(self.sums, len(self.labels)).parts
        table = Extended(np.concatenate([self.weights.parts[:, :, None], columns], axis=2))
        sums = q.to_pairs(table @ shares_of(self.labels, recipes)[1:].T)
        return replace(self, labels=tuple(recipes), sums=sums)


def _empty(keys: Sequence[Keys], labels: tuple[Label, ...], height: int) -> LevelSums:
    levels = sum(map(len, keys))
    if levels * max(len(labels), WIDTH) > limits.LEVEL_SUMS:
        raise InputError(
            f"There are {levels:,} or more absorbed levels and {len(labels):,} columns; the limit "
            f"for their product is {limits.LEVEL_SUMS:,}. Absorb the large categories too."
        )
    sums = q.new_pairs(q.quad_count(len(labels)), levels)
    return LevelSums(tuple(keys), labels, sums, np.zeros((height, levels)), [])


def level_sums(block: Block, coded: Sequence[tuple[Keys, Array]]) -> LevelSums:
    """`coded` has each of the block's factors, as `Keys.distinct` gives it."""
    block = replace(block, dense=[np.asarray(column, np.float64) for column in block.dense])
    mass = _mass_of_rows(block)
    state = _empty([keys for keys, _ in coded], block.labels, len(mass))
    ranked = sorted(zip(state.spans, coded, strict=True), key=lambda each: each[0].start)
    codes = [own for _, (_, own) in ranked]
    smaller = codes[0][None] if len(codes) < 3 else np.array(codes[:-1])
    firsts = np.array([span.start for span, _ in ranked])
    linking = []
    summing = []
    for rank, (span, _) in enumerate(ranked):
        entries = Entries(codes[rank], smaller[:rank], firsts[:rank], mass)
        linking.append(partial(linked, span, span.start, [entries]))
        summing += _summing(block, codes[rank], span, state.sums)
        summing.append(partial(add_masses, codes[rank], span.start, mass, state.mass))
    # The longest tasks go first.
    state.links = do_all([*linking[::-1], *summing[::-1]])[: len(linking)][::-1]
    return state if len(set(block.labels)) == len(block.labels) else add_level_sums([state])


def _mass_of_rows(block: Block) -> Array:
    weights = block.weights
    frequencies = block.extras.get("frequencies")
    if weights is None:
        return UNIT_MASS
    if "weights" not in block.extras and "sd" not in block.extras:
        return weights.reshape(1, -1)
    counts = np.ones(block.rows) if frequencies is None else frequencies
    return np.array([weights, np.zeros(block.rows), counts])


def _summing(block: Block, codes: Array, span: slice, sums: Array) -> list[Callable[[], None]]:
    """For a block whose dense arrays are single float64 columns."""
    columns = block.dense
    weights = np.zeros(0) if block.weights is None else block.weights
    tasks: list[Callable[[], None]] = [
        partial(_add_dense, *q.columns_at(columns[at : at + WIDTH]), codes, weights, own[span])
        for at, own in zip(range(0, len(columns), WIDTH), sums, strict=False)
    ]
    if not block.sparse.width:
        return tasks

    def add_all() -> None:  # in turn, since a quad can hold columns of both kinds
        for task in tasks:
            task()
        _add_sparse(*block.sparse[:3], len(columns), codes, weights, span.start, sums)

    return [add_all]


@kernel
def _add_dense(starts: Any, steps: Any, codes: Array, weights: Array, sums: Array) -> None:
    to = address(sums)
    for r in range(len(codes)):
        prefetch_ahead(to, PAIR, codes, r)
        row = q.load_row(starts, steps, r), q.splat(0.0)
        if len(weights):
            row = q.scale(row, weights[r], 0.0)
        q.add_to(to + PAIR * codes[r], row)


@kernel
def _add_sparse(
    starts: Array,
    columns: Array,
    values: Array,
    width: int,
    codes: Array,
    weights: Array,
    first: int,
    sums: Array,
) -> None:
    for row in range(len(codes)):
        weight = weights[row] if len(weights) else 1.0
        for k in range(starts[row], starts[row + 1]):
            quad, lane = divmod(width + columns[k], WIDTH)
            pair = sums[quad, first + codes[row]]
            term = multiply((values[k], 0.0), (weight, 0.0))
            pair[0, lane], pair[1, lane] = add((pair[0, lane], pair[1, lane]), term)


@kernel
def _add_part(part: Array, levels: Array, places: Array, sums: Array) -> None:
    for column in range(0, len(places), WIDTH):
        source = part[column // WIDTH]
        own = places[column : column + WIDTH]
        for level in range(len(levels)):
            prefetch_ahead(address(sums) + (own[0] >> 2) * sums.strides[0], PAIR, levels, level)
            for j in range(len(own)):
                quad, lane = own[j] >> 2, own[j] & 3
                to = levels[level]
                before = sums[quad, to, 0, lane], sums[quad, to, 1, lane]
                total = add(before, (source[level, 0, j], source[level, 1, j]))
                sums[quad, to, 0, lane], sums[quad, to, 1, lane] = total


def add_level_sums(parts: list[LevelSums]) -> LevelSums:
    """A level or a column that a part lacks had no rows there, or was zero."""
    labels = tuple(dict.fromkeys(chain.from_iterable(part.labels for part in parts)))
    index = {label: place for place, label in enumerate(labels)}
    factors = [joined(own) for own in zip(*(part.keys for part in parts), strict=True)]
    height = max(len(part.mass) for part in parts)
    state = _empty([keys for keys, _ in factors], labels, height)
    numberings = []
    for number, part in enumerate(parts):
        numberings.append(levels := np.empty(part.mass.shape[1], np.int32))
        for old, new, (_, codes) in zip(part.spans, state.spans, factors, strict=True):
            levels[old] = codes[number] + new.start

    def add_sums() -> None:
        for part, levels in zip(parts, numberings, strict=True):
            _add_part(part.sums, levels, np.array([index[x] for x in part.labels]), state.sums)
            add_masses(levels, 0, widened(part.mass, height), state.mass)

    pairs = (
        (links.owners(levels), levels.take(links.partners), widened(links.mass, height))
        for part, levels in zip(parts, numberings, strict=True)
        for links in part.links
    )
    state.links, _ = do_all([partial(relinked, in_order(state.spans), pairs), add_sums])
    return state
