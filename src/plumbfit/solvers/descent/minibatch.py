"""The compiled loop of stochastic gradient descent, and the feeding of rows to it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.concatenation import concatenate
from plumbfit.moments.rowwise import combine_columns
from plumbfit.moments.working import WorkingRows
from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.panel import (
    COLUMN,
    ROWS,
    STEP,
    address,
    aligned,
    gather,
    new_panel,
    prefetch_rows,
)
from plumbfit.native.vectors import LANES
from plumbfit.solvers.base import Problem

_BUFFER_NUMBERS = 2**22  # rows from a file are shuffled within this many numbers


class KernelRows(NamedTuple):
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


class StepRule(NamedTuple):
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

    @classmethod
    def plain(cls, rate: float, intercept: bool, ridge: Array) -> StepRule:
        zeros = np.zeros(len(ridge) + 1)
        return cls(rate, intercept, 1.0, zeros, zeros, ridge, zeros, np.zeros((0, 0)), zeros + 1)


class Epochs:
    """Gives the rows epoch after epoch. They stay in memory if they fit one buffer."""

    def __init__(self, problem: Problem, raw: bool, unbounded: bool = False) -> None:
        """`raw` rows are in the data's units, and others in working units."""
        self._problem = problem
        self._working = WorkingRows(problem.operator)
        self._raw = raw
        self._unbounded = unbounded
        self._resident: tuple[Block, KernelRows] | None = None
        self.rows = problem.rows.length

    @property
    def resident(self) -> bool:
        return self._resident is not None

    def _buffers(self) -> Iterator[Block]:
        held: list[Block] = []
        numbers = 0
        for block in self._problem.rows.blocks():
            if numbers >= _BUFFER_NUMBERS and not self._unbounded:
                buffer = concatenate(held)
                held = []
                numbers = 0
                yield buffer
            if block.rows:
                held.append(block)
                numbers += block.numbers
        yield concatenate(held)

    def epoch(self) -> Iterator[KernelRows]:
        if self._resident:
            yield self._resident[1]
            return
        for block in self._buffers():  # which stays referenced while the kernel reads its addresses
            buffer = self._for_kernel(block)
            if block.rows == self.rows:
                self._resident = block, buffer
            yield buffer

    def _for_kernel(self, block: Block) -> KernelRows:
        scatter = self._problem.operator
        positions, shifts, scales = self._working.placement(block)
        if self._raw:
            shifts = np.zeros_like(shifts)
            scales = 1.0 * (positions >= 0)
        positions[positions < 0] = scatter.terms + 1
        weights = np.zeros(0)
        if block.weights is not None:
            weights = self._working.weights(block) * (self.rows / scatter.weight)
        memory = new_panel(block.dense_width + 2)
        layout = block.addresses(), block.rows, *block.sparse[:3]
        return KernelRows(*layout, weights, positions, shifts, scales, memory)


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
    buffer: KernelRows,
    members: Array,
    count: int,
    level: float,
    factors: Array,
    ahead: Array,
    sums: Array,
) -> float:
    """Add r·column to `sums` for the gathered rows, whose numbers are `members`. Gives Σr."""
    panel = aligned(buffer.memory)
    width = len(buffer.shifts)
    residuals = panel + (width + LANES) * COLUMN
    length = (8 * count + STEP - 1) & -STEP
    combine_columns(panel, length, buffer.shifts, factors, level, residuals, ahead)
    if len(buffer.weights) or len(buffer.starts):
        for r in range(count):
            row = members[r]
            residual = v.read(residuals + 8 * r)
            first, last = (
                (buffer.starts[row], buffer.starts[row + 1]) if len(buffer.starts) else (0, 0)
            )
            for k in range(first, last):
                residual += factors[width + buffer.columns[k]] * buffer.values[k]
            residual *= buffer.weights[row] if len(buffer.weights) else 1.0
            for k in range(first, last):
                sums[width + buffer.columns[k]] += residual * buffer.values[k]
            v.write(residuals + 8 * r, residual)
    for r in range(count, length // 8):
        v.write(residuals + 8 * r, 0.0)
    for j in range(width):
        sums[j] += _dot(panel + j * COLUMN, buffer.shifts[j], residuals, length)
    total = v.splat(0.0)
    for at in range(0, length, STEP):
        total = v.plus(total, v.load(residuals + at))
    return v.total(total)  # type: ignore[no-any-return]


@helper
def _move(rule: StepRule, level: float, downhill: Array, step: Array, point: Array) -> None:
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
    buffer: KernelRows,
    rule: StepRule,
    picks: Array,
    bounds: Array,
    run: int,
    point: Array,
    total: Array,
) -> None:
    """Step once for each batch, and add each new point to `total`.

    Batch b is the runs of `run` rows that start at picks[bounds[b]:bounds[b + 1]].
    """
    terms = len(point) - 1
    width = len(buffer.positions)
    panel = aligned(buffer.memory)
    mixture = np.zeros(terms + 2)
    downhill = np.zeros(terms + 2 + LANES)
    step = np.zeros(terms)
    factors = np.zeros(width)
    sums = np.zeros(width)
    members = np.zeros(ROWS, np.int64)
    ahead = np.zeros(len(buffer.shifts), np.int64)
    for j in range(len(ahead)):
        ahead[j] = panel
    mixture[terms] = rule.target_share
    for batch in range(len(bounds) - 1):
        for j in range(terms):
            mixture[j] = rule.anchor[j + 1] - point[j + 1]
            downhill[j] = 0.0
        for k in range(width):
            factors[k] = mixture[buffer.positions[k]] * buffer.scales[k]
            sums[k] = 0.0
        level = 0.0
        held = 0
        size = 0
        for pick in range(bounds[batch], bounds[batch + 1]):
            prefetch_rows(buffer.addresses, picks[min(pick + 4, len(picks) - 1)], run)
            count = min(run, buffer.rows - picks[pick])
            gather(buffer.addresses, picks[pick], count, panel + 8 * held)
            for r in range(count):
                members[held + r] = picks[pick] + r
            held += count
            size += count
            if held + run > ROWS or pick == bounds[batch + 1] - 1:
                level += _add_panel(
                    buffer, members, held, rule.anchor[0] - point[0], factors, ahead, sums
                )
                held = 0
        for k in range(width):
            if buffer.positions[k] < terms:
                downhill[buffer.positions[k]] += sums[k] * buffer.scales[k] / size
        _move(rule, level / size, downhill, step, point)
        for j in range(terms + 1):
            total[j] += point[j]
