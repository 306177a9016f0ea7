"""The plane of one quantile."""

from __future__ import annotations

import math

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.passes import add_up
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.panel import ROWS
from plumbfit.solvers.resistant import simplex
from plumbfit.solvers.resistant.coordinates import Coordinates, Lottery, copies
from plumbfit.solvers.resistant.reading import (
    ANYWHERE,
    CHANCE,
    COPIES,
    FACTOR,
    LENGTH,
    RESIDUAL,
    WEIGHT,
    Draw,
    Reader,
    add_panel,
    draw_panel,
    read_panel,
)
from plumbfit.solvers.resistant.sampling import HASH, hashes_of, piled, reach
from plumbfit.solvers.resistant.search import Sample, Search, Survey, merged_surveys, typical_size
from plumbfit.solvers.resistant.selection import key_reaching

_TIED = 2.0**-88  # of the plane's size: what double-double leaves of a residual that is zero
_STILL = 2.0**16  # times that: a move that changes no digit
_NOISE = 2.0**-49
_LEVEL = 2.0**14  # times the noise: a slope that two passes may not agree on
_MOST_REFINEMENTS = 5
_TINY = 1e-300
_NONE = np.zeros(0)


def _random_parts(hashes: Array) -> Array:
    mixed = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    parts: Array = (mixed >> np.uint64(11)) * 2.0**-53
    return parts


@kernel
def _survey(
    reader: Reader,
    quantile: float,
    takes_roots: bool,
    tolerance: float,
    reach: float,
    extra: Array,
    draw: Draw,
    tied: Array,
    sums: Array,
) -> tuple[int, int]:
    """Counts those drawn, and those `tied`, which it leaves alone. `extra` adds to residuals."""
    room = reader.room
    residuals, lengths, chances, factors = room[RESIDUAL], room[LENGTH], room[CHANCE], room[FACTOR]
    weights, copies = room[WEIGHT], room[COPIES]
    drawn = ties = 0
    for start in range(0, reader.rows, ROWS):
        count = read_panel(reader, start)
        for r in range(count if len(extra) else 0):
            residuals[r] += extra[start + r]
        own_ties = 0
        for r in range(count):
            gap = abs(residuals[r])
            is_apart = gap > tolerance
            weight = math.sqrt(weights[r] * copies[r]) if takes_roots else weights[r]
            factors[r] = weight * (quantile - (residuals[r] < 0.0)) * is_apart
            nearness = reach * lengths[r] / (gap + _TINY)
            chance = chances[r] * (ANYWHERE + nearness * nearness)
            chances[r] = chance if is_apart else 0.0
            own_ties += not is_apart
        for r in range(count if own_ties else 0):
            tied[ties] = start + r
            ties += abs(residuals[r]) <= tolerance
        before = drawn
        drawn = draw_panel(reader, start, count, draw, drawn)
        for at in range(before, drawn):
            factors[draw.rows[at] - start] *= 1 - 1 / draw.chances[at]
        add_panel(reader, start, count, sums)
    return drawn, ties


class QuantileSearch(Search):
    """It is done when, with the pull of all the rows, the simplex method has no step to make.

    Those are the conditions for an optimum.
    """

    merge_sums = staticmethod(add_up)
    takes_roots = False  # of the weights

    def __init__(self, coordinates: Coordinates, quantile: float) -> None:
        super().__init__(coordinates)
        self.quantile = quantile
        self.plane = coordinates.zero()
        self.may_have_twins = False
        self._nudged = coordinates.zero()  # the plane of the random parts
        self._has_drifted = False

    def start(self, sample: Sample) -> None:
        targets = self.coordinates.residuals(sample.block, self.plane)
        self.typical = typical_size(targets)
        if self.coordinates.intercept:
            need = self.quantile * sample.weights.sum()
            self.plane[0] = key_reaching(targets, sample.weights.copy(), len(targets), need)

    @property
    def _tolerance(self) -> float:
        return _TIED * (self.typical + float(np.abs(self.plane.high).sum()))

    def residuals(self, block: Block) -> Array:
        residuals = self.coordinates.residuals(block, self.plane)
        residuals[np.abs(residuals) <= self._tolerance] = 0.0
        return residuals

    def _nudges(self, sample: Sample) -> Array:
        nudges = self.coordinates.residuals(sample.block, self._nudged, target=0.0)
        nudges += _random_parts(sample.block.extras[HASH])
        return nudges

    def aim(self, sample: Sample, lengths: Array, size: int) -> None:
        residuals = self.residuals(sample.block)
        is_tied = residuals == 0
        nearness = lengths / np.where(
            is_tied, np.abs(self._nudges(sample)) + _NOISE, np.abs(residuals)
        )
        self._reach, self._reach_of_ties = (
            reach(nearness[own], sample.chances[own], size, self.coordinates.size)
            for own in (~is_tied, is_tied)
        )

    def _surveyed(
        self, block: Block, reader: Reader, tolerance: float, reach: float, extra: Array
    ) -> tuple[Survey, Array]:
        draw, tied = Draw.with_room(block.rows), np.empty(block.rows + 1, np.int64)
        sums = np.zeros(len(block.labels) + 1)
        loss = self.quantile, self.takes_roots
        drawn, ties = _survey(reader, *loss, tolerance, reach, extra, draw, tied, sums)
        pull = self.coordinates.whitened_sums(block, sums)
        return Survey(piled(block, *draw.first(drawn)), pull), tied[:ties]

    def survey(self, block: Block, lottery: Lottery) -> Survey:
        """Its sum is the pull of the rows that the drawn ones do not stand for."""
        reader = self.coordinates.reader(block, self.plane, lottery)
        apart, tied = self._surveyed(block, reader, self._tolerance, self._reach, _NONE)
        if not len(tied):
            return apart
        block = block.take(tied)
        reader = self.coordinates.reader(block, self._nudged, lottery, target=0.0)
        parts = _random_parts(hashes_of(block))
        nudged, _ = self._surveyed(block, reader, -1.0, self._reach_of_ties, parts)
        return merged_surveys(add_up, [apart, nudged])

    def step(self, sample: Sample, sums: Array | None = None) -> None:
        coordinates = self.coordinates
        residuals, nudges = self.residuals(sample.block), self._nudges(sample)
        sides = simplex.sides_of(residuals, nudges)
        pull = np.zeros(coordinates.size) if sums is None else sums
        noise = _NOISE * np.sqrt(coordinates.weight * coordinates.size)
        weights = (
            np.sqrt(sample.weights * copies(sample.block)) if self.takes_roots else sample.weights
        )
        end, ending = simplex.minimised(
            sample.whitened, weights, residuals, nudges, self.quantile, pull, noise
        )
        has_basis = (end.basis != simplex.FREE).all()
        is_exact = ending == simplex.OPTIMAL and has_basis
        if is_exact and sums is not None:
            is_exact = (
                sample.are_sure[end.sides != sides].all() and sample.are_sure[end.basis].all()
            )
        travel, gain = end.totals[[simplex.TRAVEL, simplex.GAIN]]
        is_still = travel <= _STILL * self._tolerance * np.sqrt(coordinates.weight)
        # Among several optima, rounding could lead each pass to another.
        drifts = is_exact and not is_still and gain <= _LEVEL * noise * travel
        self.is_done = bool(is_exact and (is_still or (drifts and self._has_drifted)))
        self._has_drifted = bool(drifts)
        self.may_have_twins = bool(end.totals[simplex.LEVEL_EDGES])
        self._nudged = coordinates.moved(self._nudged, end.moves[1])
        if travel and not self.is_done:
            self.plane = coordinates.moved(self.plane, end.moves[0])
            if has_basis:
                self._rest_on(sample.block.take(end.basis), end.edges)

    def _rest_on(self, basis: Block, edges: Array) -> None:
        """Pass through those rows, to about 30 digits."""
        for _ in range(_MOST_REFINEMENTS):
            residuals = self.coordinates.residuals(basis, self.plane)
            if np.abs(residuals).max() <= self._tolerance / 2**12:
                break
            self.plane = self.coordinates.moved(self.plane, residuals @ edges)
        self.plane.parts[:, np.abs(self.plane.high) <= self._tolerance / 2**8] = 0.0
