"""Finding a plane in a few passes, for a loss that is simple between its kinks.

It builds on Portnoy and Koenker's reduction. A plain sample gives a first plane. Each pass then
sums all the rows as they lie about the plane, and draws some, to show what changes when rows cross
a kink. That small problem is solved exactly. Each plane is far closer than the last, until every
row that crosses is one that was sure to be drawn, and then the answer is that of all the rows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plumbfit import limits
from plumbfit.errors import ConvergenceError, FitError, InputError
from plumbfit.moments.block import Block
from plumbfit.moments.passes import Rows, State
from plumbfit.moments.piles import Pile, merge_piles
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.solvers.resistant.coordinates import Coordinates, Lottery
from plumbfit.solvers.resistant.reading import Draw, draw_plainly
from plumbfit.solvers.resistant.sampling import Points, piled

FEWEST_DRAWN, MOST_DRAWN = 3000, 2**16
_DRAWN_PER_PARAMETER = 60
_USUAL_PASSES = 3  # after which each draws twice as many
_MOST_DOUBLINGS = 4
MOST_PASSES = 40
_PATIENCE = 2**25  # bytes of drawn rows, before those that are alike are merged
_SMALLEST_TARGETS = 1e-140  # beside the largest, or squares would underflow


class Sample:
    def __init__(self, coordinates: Coordinates, points: Points) -> None:
        self.block = points.block
        self.chances = points.chances
        self.are_sure = self.chances == 1  # so each stands for itself alone
        self.whitened = coordinates.whitened(self.block)
        self.weights = coordinates.weights(self.block)


class Survey(NamedTuple):
    drawn: Pile[Points]
    sums: Any  # over all the rows


class Search(ABC):
    """It is sent to each Dask task, so it keeps no rows."""

    plane: Extended
    is_done = False
    has_given_up = False  # for its caller to find the plane in another way

    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates = coordinates

    @property
    def is_open(self) -> bool:
        return not (self.is_done or self.has_given_up)

    @abstractmethod
    def start(self, sample: Sample) -> None: ...

    @abstractmethod
    def aim(self, sample: Sample, lengths: Array, size: int) -> None:
        """Get ready to draw about `size` rows, judging by the plain sample."""

    @abstractmethod
    def survey(self, block: Block, lottery: Lottery) -> Survey: ...

    @staticmethod
    @abstractmethod
    def merge_sums(parts: list[Any]) -> Any: ...

    @abstractmethod
    def step(self, sample: Sample, sums: Any = None) -> None:
        """Move the plane, and settle `is_done`. With no `sums`, the sample is all there is."""


def typical_size(values: Array) -> float:
    """In working units. If most are zero, that of the smallest of the others."""
    sizes = np.abs(values)
    middle = (len(sizes) - 1) // 2
    typical = float(np.partition(sizes, middle)[middle] or sizes.min(initial=1, where=sizes > 0))
    if typical < _SMALLEST_TARGETS:
        raise FitError(
            f"The largest target is over {1 / _SMALLEST_TARGETS:g} times most others. If it is a "
            "code, name it with missing=."
        )
    return typical


class _Held:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.length = block.rows

    def fold(self, work: Callable[[Block], State], merge: Callable[[list[State]], State]) -> State:
        return work(self.block)

    def blocks(self) -> Iterator[Block]:
        yield self.block


def _sample_size(rows: int, parameters: int) -> int:
    size = min(int(rows ** (2 / 3) * parameters**0.5 / 2), MOST_DRAWN)
    return max(size, FEWEST_DRAWN, _DRAWN_PER_PARAMETER * parameters)


def _whole(block: Block) -> Pile[Points]:
    return piled(block, slice(None), np.ones(block.rows))


def _plain_draw(coordinates: Coordinates, size: int, block: Block) -> Pile[Points]:
    draw = Draw.with_room(block.rows)
    drawn = draw_plainly(coordinates.reader(block, coordinates.zero(), Lottery(size)), draw)
    return piled(block, *draw.first(drawn))


def _surveys(searches: Sequence[Search], size: int, turn: int, block: Block) -> list[Survey]:
    return [search.survey(block, Lottery(size, turn)) for search in searches]


_merge_drawn = partial(merge_piles, patience=_PATIENCE)


def merged_surveys(merge_sums: Callable[[list[Any]], Any], parts: Sequence[Survey]) -> Survey:
    drawn, sums = map(list, zip(*parts, strict=True))
    return Survey(_merge_drawn(drawn), merge_sums(sums))


def _merged_by_search(
    merge_sums: Callable[[list[Any]], Any], parts: list[list[Survey]]
) -> list[Survey]:
    return [merged_surveys(merge_sums, alike) for alike in zip(*parts, strict=True)]


def unsettled(title: str) -> ConvergenceError:
    return ConvergenceError(
        f"{title} did not converge in {MOST_PASSES} passes. Terms that are nearly dependent can "
        "cause this, and so can weights that span more than 20 powers of ten."
    )


def _settle(search: Search, sample: Sample) -> None:
    search.start(sample)
    for _ in range(MOST_PASSES):
        search.step(sample)
        if not search.is_open:
            return


def _refine(searches: Sequence[Search], sample: Sample, rows: Rows, size: int) -> None:
    coordinates = searches[0].coordinates
    lengths = coordinates.lengths(sample.block)
    searches = [search for search in searches if not search.has_given_up]
    for turn in range(1, MOST_PASSES):
        if not searches:
            return
        doublings = min(max(turn - _USUAL_PASSES, 0), _MOST_DOUBLINGS)
        for search in searches:
            search.aim(sample, lengths, size << doublings)
        work = partial(_surveys, searches, size, turn)
        surveys = rows.fold(work, partial(_merged_by_search, searches[0].merge_sums))
        for search, (drawn, sums) in zip(searches, surveys, strict=True):
            search.step(Sample(coordinates, drawn.summed()), sums)
        searches = [search for search in searches if search.is_open]


def coordinates_of(scatter: Scatter, title: str) -> Coordinates:
    if scatter.terms > limits.RESISTANT_TERMS:
        raise InputError(
            f"{title} takes up to {limits.RESISTANT_TERMS:,} terms, and this model has "
            f"{scatter.terms:,}. Merge some levels, or fit each on its own with by=."
        )
    if not scatter.intercept and not scatter.factor.rank:
        raise FitError("Every term is always zero, so there is nothing to fit.")
    return Coordinates(scatter)


def find_planes(searches: Sequence[Search], rows: Rows, title: str) -> Rows:
    """They share each pass. Gives the rows again, which are held now if they are few."""
    coordinates = searches[0].coordinates
    size = _sample_size(rows.length, coordinates.size)
    are_few = rows.length <= 2 * size
    work = _whole if are_few else partial(_plain_draw, coordinates, size)
    sample = Sample(coordinates, rows.fold(work, _merge_drawn).summed())
    for search in searches:
        _settle(search, sample)
    if not are_few:
        _refine(searches, sample, rows, size)
    if any(search.is_open for search in searches):
        raise unsettled(title)
    return _Held(sample.block) if are_few else rows
