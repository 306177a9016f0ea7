"""One pass of Huber's search over a block."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.passes import add_up
from plumbfit.moments.state import Moments, merge
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.panel import ROWS
from plumbfit.solvers.resistant.coordinates import Coordinates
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
from plumbfit.solvers.resistant.sampling import piled
from plumbfit.solvers.resistant.search import Survey


class Kinks(NamedTuple):
    """In the size of a residual, times the root of its weight."""

    threshold: float
    median: float
    scale_length: float  # the length of a row that its plane moves about as far as the scale does


@helper
def gaps(sizes: Any, kinks: Kinks) -> Any:
    """To the nearer kink. It takes numbers or arrays."""
    middle, half = (kinks.threshold + kinks.median) / 2, abs(kinks.threshold - kinks.median) / 2
    return abs(abs(sizes - middle) - half) + 1e-14 * kinks.median


class Totals(NamedTuple):
    outside: Moments
    pulls: Array  # Σ residual·u inside, and Σ side·u outside
    counts: Array  # the squares inside; the rows outside; the rows below the median
    closest: Array  # of the rows that may not have been drawn: 1 / gap, and length / gap


def merge_totals(parts: list[Totals]) -> Totals:
    outside, pulls, counts, closest = map(list, zip(*parts, strict=True))
    return Totals(merge(outside), add_up(pulls), add_up(counts), np.max(closest, axis=0))


@kernel
def _survey(
    reader: Reader,
    kinks: Kinks,
    reach: float,
    weights_count: bool,
    draw: Draw,
    outside: Array,
    pulls: Array,
    tallies: Array,
) -> tuple[int, int]:
    """Counts those drawn, and those `outside`. Each row of a panel adds to tallies of its own."""
    room = reader.room
    residuals, lengths, chances, factors = room[RESIDUAL], room[LENGTH], room[CHANCE], room[FACTOR]
    weights, counts = room[WEIGHT], room[WEIGHT if weights_count else COPIES]
    squares, beyond, below = tallies[0], tallies[1], tallies[2]
    inverse_gaps, nearness, roots = tallies[3], tallies[4], tallies[5]
    is_weighted = len(reader.weights) > 0
    drawn = outsiders = 0
    for start in range(0, reader.rows, ROWS):
        count = read_panel(reader, start)
        for r in range(count if is_weighted or not start else 0):
            roots[r] = math.sqrt(weights[r] / counts[r])
        for r in range(count):
            residuals[r] *= roots[r]
            inverse = 1 / gaps(abs(residuals[r]), kinks)
            length = lengths[r] * roots[r]
            boost = reach * (length + kinks.scale_length) * inverse
            chances[r] *= ANYWHERE + boost * boost
            inverse = inverse if chances[r] < 1.0 else 0.0
            inverse_gaps[r] = inverse if inverse > inverse_gaps[r] else inverse_gaps[r]
            nearness[r] = length * inverse if length * inverse > nearness[r] else nearness[r]
        drawn = draw_panel(reader, start, count, draw, drawn)
        for r in range(count):
            inside = residuals[r] if abs(residuals[r]) <= kinks.threshold else 0.0
            squares[r] += counts[r] * inside * inside
            below[r] += counts[r] if abs(residuals[r]) <= kinks.median else 0.0
            factors[r] = counts[r] * roots[r] * inside
        add_panel(reader, start, count, pulls[0])
        for r in range(count):
            own = 0.0 if abs(residuals[r]) <= kinks.threshold else counts[r]
            beyond[r] += own
            factors[r] = math.copysign(own * roots[r], residuals[r])
        add_panel(reader, start, count, pulls[1])
        for r in range(count):
            outside[np.uint64(outsiders)] = start + r
            outsiders += factors[r] != 0.0
    return drawn, outsiders


def surveyed(
    coordinates: Coordinates,
    block: Block,
    reader: Reader,
    kinks: Kinks,
    reach: float,
    weights_count: bool,
) -> Survey:
    draw, outside = Draw.with_room(block.rows), np.empty(block.rows + 1, np.int64)
    pulls, tallies = np.zeros((2, len(block.labels) + 1)), np.zeros((6, ROWS))
    drawn, outsiders = _survey(reader, kinks, reach, weights_count, draw, outside, pulls, tallies)
    beyond = replace(block, extras={}).take(outside[:outsiders])
    pulls = coordinates.whitened_sums(block, pulls)
    totals = Totals(Moments.of(beyond), pulls, tallies[:3].sum(axis=1), tallies[3:5].max(axis=1))
    return Survey(piled(block, *draw.first(drawn)), totals)
