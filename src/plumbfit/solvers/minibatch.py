"""The compiled loop of stochastic gradient descent, and the feeding of rows to it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plumbfit.moments import vectors as v
from plumbfit.moments.block import Block, concatenate
from plumbfit.moments.compiled import Array, helper, kernel
from plumbfit.moments.panel import (
    COLUMN,
    ROWS,
    STEP,
    address,
    aligned,
    gather,
    new_panel,
    prefetch_rows,
)
from plumbfit.moments.rowwise import combine_columns
from plumbfit.moments.vectors import LANES
from plumbfit.solvers.base import Problem

_BUFFER_NUMBERS = 2**22  # rows from a file are shuffled within this many numbers


class Feed(NamedTuple):
    """A block as the kernel sees it. Column k counts as (value - shifts[k])·scales[k]."""

    addresses: Array
    rows: int
    starts: Array
    columns: Array
    values: Array
    weights: Array  # relative to the mean weight; empty for none
    positions: Array  # in [terms, target, unused]
    shifts: Array
    scales: Array
    memory: Array


class Rule(NamedTuple):
    """point += rate · P · (the batch's mean of r·[1 x] + drift - ridge·point).

    r = target_share·y - (point - anchor)·[1 x]. Plain SGD has no anchor or drift; the variance-
    reduced form has the full gradient at the anchor as its drift, and no share of the target.
    P removes `mean`, and then applies whitenerᵀ·whitener or, if that has no rows, `diagonal`.
    """

    rate: float
    intercept: bool
    target_share: float
    anchor: Array
    drift: Array
    ridge: Array
    mean: Array
    whitener: Array
    diagonal: Array


class Feeder:
    """Gives the rows epoch after epoch. They stay in memory if they fit one buffer."""

    def __init__(
        self, problem: Problem, origin: Array, exponent: Array, unbounded: bool = False
    ) -> None:
        self._problem, self._origin, self._scales = (
            problem,
            origin,
            np.append(np.ldexp(1.0, -exponent), 0.0),
        )
        self._unbounded = unbounded
        self._resident: tuple[Block, Feed] | None = None
        self.rows = problem.rows.length

    @property
    def resident(self) -> bool:
        return self._resident is not None

    def _buffers(self) -> Iterator[Block]:
        held: list[Block] = []
        numbers = 0
        for block in self._problem.rows.blocks():
            if numbers >= _BUFFER_NUMBERS and not self._unbounded:
                buffer, held, numbers = concatenate(held), [], 0
                yield buffer
            if block.rows:
                held.append(block)
                numbers += block.rows * block.dense_width + 2 * len(block.sparse.values)
        yield concatenate(held)

    def epoch(self) -> Iterator[Feed]:
        if self._resident:
            yield self._resident[1]
            return
        for block in self._buffers():  # which stays referenced while the kernel reads its addresses
            feed = self._feed(block)
            if block.rows == self.rows:
                self._resident = block, feed
            yield feed

    def _feed(self, block: Block) -> Feed:
        scatter = self._problem.scatter
        positions = block.positions(self._problem.positions)
        shifts, _ = block.spread(self._origin, positions)
        weights = np.zeros(0)
        if block.weights is not None:
            weights = np.ldexp(block.weights, -scatter.weight_exponent) * (
                self.rows / scatter.weight
            )
        positions[positions < 0] = scatter.terms + 1
        memory = new_panel(block.dense_width + 2)
        return Feed(
            block.addresses(),
            block.rows,
            *block.sparse[:3],
            weights,
            positions,
            shifts,
            self._scales[positions],
            memory,
        )


@helper
def _dot(a: int, shift: float, b: int, length: int) -> float:
    """(a - shift)·b, for two addresses."""
    shifts = v.splat(shift)
    total = other = v.splat(0.0)
    for at in range(0, length, STEP):
        total, other = other, v.times_plus(v.minus(v.load(a + at), shifts), v.load(b + at), total)
    return v.total(v.plus(total, other))  # type: ignore[no-any-return]


@helper
def _add_panel(
    feed: Feed, members: Array, count: int, level: float, factors: Array, ahead: Array, sums: Array
) -> float:
    """Add r·column to `sums` for the gathered rows, whose numbers are `members`. Gives Σr."""
    panel, width = aligned(feed.memory), len(feed.shifts)
    residuals, length = panel + (width + LANES) * COLUMN, (8 * count + STEP - 1) & -STEP
    combine_columns(panel, length, feed.shifts, factors, level, residuals, ahead)
    if len(feed.weights) or len(feed.starts):
        for r in range(count):
            row, residual = members[r], v.read(residuals + 8 * r)
            first, last = (feed.starts[row], feed.starts[row + 1]) if len(feed.starts) else (0, 0)
            for k in range(first, last):
                residual += factors[width + feed.columns[k]] * feed.values[k]
            residual *= feed.weights[row] if len(feed.weights) else 1.0
            for k in range(first, last):
                sums[width + feed.columns[k]] += residual * feed.values[k]
            v.write(residuals + 8 * r, residual)
    for r in range(count, length // 8):
        v.write(residuals + 8 * r, 0.0)
    for j in range(width):
        sums[j] += _dot(panel + j * COLUMN, feed.shifts[j], residuals, length)
    total = v.splat(0.0)
    for at in range(0, length, STEP):
        total = v.plus(total, v.load(residuals + at))
    return v.total(total)  # type: ignore[no-any-return]


@helper
def _move(rule: Rule, level: float, downhill: Array, step: Array, point: Array) -> None:
    terms = len(point) - 1
    level = level + rule.drift[0] if rule.intercept else 0.0
    for j in range(terms):
        downhill[j] += rule.drift[j + 1] - rule.ridge[j] * point[j + 1] - rule.mean[j] * level
        step[j] = 0.0 if len(rule.whitener) else rule.diagonal[j] * downhill[j]
    for i in range(len(rule.whitener)):
        row = rule.whitener[i]  # padded with zeros to whole vectors
        whitened = _dot(address(row), 0.0, address(downhill), 8 * len(row))
        for j in range(terms):
            step[j] += whitened * row[j]
    for j in range(terms):
        point[j + 1] += rule.rate * step[j]
        level -= rule.mean[j] * step[j]
    point[0] += rule.rate * level


@kernel
def take_steps(
    feed: Feed, rule: Rule, picks: Array, bounds: Array, run: int, point: Array, total: Array
) -> None:
    """Step once for each batch, and add each new point to `total`.

    Batch b is the runs of `run` rows that start at picks[bounds[b]:bounds[b + 1]].
    """
    terms, width, panel = len(point) - 1, len(feed.positions), aligned(feed.memory)
    mixture, downhill, step = np.zeros(terms + 2), np.zeros(terms + 2 + LANES), np.zeros(terms)
    factors, sums = np.zeros(width), np.zeros(width)
    members, ahead = np.zeros(ROWS, np.int64), np.zeros(len(feed.shifts), np.int64)
    for j in range(len(ahead)):
        ahead[j] = panel
    mixture[terms] = rule.target_share
    for batch in range(len(bounds) - 1):
        for j in range(terms):
            mixture[j], downhill[j] = rule.anchor[j + 1] - point[j + 1], 0.0
        for k in range(width):
            factors[k], sums[k] = mixture[feed.positions[k]] * feed.scales[k], 0.0
        level, held, size = 0.0, 0, 0
        for pick in range(bounds[batch], bounds[batch + 1]):
            prefetch_rows(feed.addresses, picks[min(pick + 4, len(picks) - 1)], run)
            count = min(run, feed.rows - picks[pick])
            gather(feed.addresses, picks[pick], count, panel + 8 * held)
            for r in range(count):
                members[held + r] = picks[pick] + r
            held, size = held + count, size + count
            if held + run > ROWS or pick == bounds[batch + 1] - 1:
                level += _add_panel(
                    feed, members, held, rule.anchor[0] - point[0], factors, ahead, sums
                )
                held = 0
        for k in range(width):
            if feed.positions[k] < terms:
                downhill[feed.positions[k]] += sums[k] * feed.scales[k] / size
        _move(rule, level / size, downhill, step, point)
        for j in range(terms + 1):
            total[j] += point[j]
