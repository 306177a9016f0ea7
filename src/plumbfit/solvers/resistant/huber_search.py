"""The plane and the scale of Huber's M-estimate."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.precision import FLOAT64_PRECISION
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.whitening import whitened_products
from plumbfit.native.compiled import Array
from plumbfit.solvers.resistant.coordinates import Coordinates, Lottery, copies
from plumbfit.solvers.resistant.huber_equations import UNCOUNTED, Equations, Sums
from plumbfit.solvers.resistant.huber_pass import Kinks, Totals, gaps, merge_totals, surveyed
from plumbfit.solvers.resistant.sampling import reach
from plumbfit.solvers.resistant.search import Sample, Search, Survey, typical_size
from plumbfit.solvers.resistant.selection import key_reaching

MEDIAN_OF_NORMAL = 0.6745  # of its absolute values, as MASS rounds it
_MOST_SCALES = 200
_SETTLED = 1e-14
_DEEPEST_FALL = 1e-7  # of the scale in one step, beyond which the residuals are found anew
_DEEPEST_FALL_IN_A_PASS = 1e-4
_LONGEST = 4  # times its rough length: a generous bound on a row's share in a step


class _Solved(NamedTuple):
    step: Array
    scale: float
    is_root: bool


class HuberSearch(Search):
    """The scale follows the median absolute residual."""

    gives_up_without_scale = True
    weights_count = False  # as frequencies do
    merge_sums = staticmethod(merge_totals)

    def __init__(self, coordinates: Coordinates, scatter: Scatter, c: float) -> None:
        super().__init__(coordinates)
        self.c = c
        self._scatter: Scatter | None = scatter

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_scatter": None}  # which a survey does not need

    def counts_and_roots(self, block: Block) -> tuple[Array, Array]:
        """How many rows each stands for, and what gives their residuals one variance."""
        weights = self.coordinates.weights(block)
        counts = weights if self.weights_count else copies(block)
        return counts, np.sqrt(weights / counts)

    def ridge(self) -> Array | None:
        return None

    def least_scale_for(self, targets: Array) -> float:
        return 4 * FLOAT64_PRECISION * typical_size(targets)

    def start(self, sample: Sample) -> None:
        """From least squares."""
        assert self._scatter
        self.plane = self._scatter.units.working_parameters(self._scatter.optimum())
        counts, roots = self.counts_and_roots(sample.block)
        targets = self.coordinates.residuals(sample.block, self.coordinates.zero())
        self.least_scale = self.least_scale_for(targets * roots)
        sizes = np.abs(self.coordinates.residuals(sample.block, self.plane) * roots)
        median = key_reaching(sizes, counts.copy(), len(counts), counts.sum() / 2)
        self.scale = max(median / MEDIAN_OF_NORMAL, 2 * self.least_scale)

    def start_again(self) -> None:
        self.gives_up_without_scale = self.has_given_up = self.is_done = False

    @property
    def _kinks(self) -> Kinks:
        length = 2 * math.sqrt(self.coordinates.size / self.coordinates.rows)
        return Kinks(self.c * self.scale, MEDIAN_OF_NORMAL * self.scale, length)

    def aim(self, sample: Sample, lengths: Array, size: int) -> None:
        _, roots = self.counts_and_roots(sample.block)
        sizes = np.abs(self.coordinates.residuals(sample.block, self.plane)) * roots
        nearness = (lengths * roots + self._kinks.scale_length) / gaps(sizes, self._kinks)
        self._reach = reach(nearness, sample.chances, size, self.coordinates.size)

    def survey(self, block: Block, lottery: Lottery) -> Survey:
        reader = self.coordinates.reader(block, self.plane, lottery)
        return surveyed(
            self.coordinates, block, reader, self._kinks, self._reach, self.weights_count
        )

    def _equations(self, sample: Sample, totals: Totals | None) -> tuple[Equations, float]:
        """With how many of the rows that it holds are below the median of all."""
        counts, roots = self.counts_and_roots(sample.block)
        residuals = self.coordinates.residuals(sample.block, self.plane)
        rows = np.vstack([sample.whitened, residuals]) * roots
        size = len(rows)
        sums = Sums(np.zeros((size, size)), np.zeros(size))
        sides = np.full(len(counts), UNCOUNTED)
        rank = counts.sum() / 2
        if totals:
            assert self._scatter
            squares, outside, below = totals.counts
            beyond = whitened_products(
                self._scatter, totals.outside
            ) * self.coordinates.units.working_weights(1.0)
            sums.inside[:-1, :-1] = np.eye(size - 1) - beyond
            sums.inside[-1] = sums.inside[:, -1] = np.append(totals.pulls[0], squares)
            sums.outside[:] = np.append(totals.pulls[1], outside)
            sizes = np.abs(rows[-1])
            sides = np.sign(rows[-1]) * (sizes > self.c * self.scale)
            undrawn_below = below - counts[sizes <= MEDIAN_OF_NORMAL * self.scale].sum()
            rank = self.coordinates.rows / 2 - undrawn_below
        return Equations(rows, counts, sides, sums, self.c, self.ridge()), rank

    def implied_scale(self, equations: Equations, scale: float, rank: float) -> float:
        """By the residuals that this scale leads to."""
        sizes, counts = np.abs(equations.residuals), equations.counts.copy()
        middle = (key_reaching(sizes, counts, len(counts), rank + side) for side in (-0.25, 0.25))
        return sum(middle) / 2 / MEDIAN_OF_NORMAL

    def _solved(self, equations: Equations, rank: float, least: float) -> _Solved | None:
        """For the scale that implies itself, by secants within a bracket, or for the last tried."""
        scale = self.scale
        low, high = 0.0, math.inf
        last = last_gap = math.nan
        solved = None
        equations.begin(scale)
        for _ in range(_MOST_SCALES):
            if not equations.solve(scale):
                break
            gap = self.implied_scale(equations, scale, rank) - scale
            low, high = (scale, high) if gap > 0 else (low, scale)
            is_root = min(abs(gap), high - low) <= _SETTLED * scale or high == self.least_scale
            solved = _Solved(equations.step, scale, is_root)
            if is_root or high == least:
                break
            slope = (gap - last_gap) / (scale - last)
            guess = scale - gap / slope if slope < 0 else scale + gap
            if slope >= 0:  # no root is near, so hurry
                guess = scale + math.copysign(max(abs(gap), 2 * abs(scale - last)), gap)
            lowest = max(min(scale + gap, scale / 16), scale / 4096, least)
            guess = min(max(guess, lowest), max(scale + gap, 16 * scale))
            is_slow = low and high < math.inf and abs(gap) > abs(last_gap) / 2
            last, last_gap = scale, gap
            scale = guess if low < guess < high and not is_slow else (low + high) / 2
        return solved

    @property
    def has_scale(self) -> bool:
        return self.scale > self.least_scale

    def step(self, sample: Sample, sums: Totals | None = None) -> None:
        equations, rank = self._equations(sample, sums)
        fall = _DEEPEST_FALL if sums is None else _DEEPEST_FALL_IN_A_PASS
        solved = self._solved(equations, rank, max(self.least_scale, fall * self.scale))
        self.is_done = False
        if solved is None:  # a larger scale is nearer to least squares, and easier
            self.scale *= 1e4 if sums is None else 4
            return
        step, scale, is_root = solved
        length, change = math.sqrt(step @ step), abs(scale - self.scale)
        if sums is None:  # after a longer move, rounding shows
            is_exact = length / math.sqrt(equations.counts.sum()) + change <= scale
        else:  # no row that might not have been drawn can have reached a kink
            moves = max(self.c, MEDIAN_OF_NORMAL) * change, _LONGEST * length
            is_exact = bool(sums.closest @ moves < 1) and change <= scale
        self.plane = self.coordinates.moved(self.plane, step)
        self.scale = scale
        self.is_done = bool(is_root and is_exact)
        self.has_given_up = self.gives_up_without_scale and not self.has_scale
        self.inside_squares = equations.inside_squares
        self.outside = float(equations.sums.outside[-1])
        self.is_flat = equations.is_flat
