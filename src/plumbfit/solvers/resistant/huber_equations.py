"""Huber's equations, for a small step from a plane.

A row is *inside* if its residual is within the threshold, and then counts as in least squares. The
others pull with a fixed force. So a few sums give Newton's step, and only rows that cross the
threshold change them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plumbfit.native.compiled import Array, kernel

UNCOUNTED = 2.0  # the side of a row that is in no sum yet; an inside row's is 0
FLAT = 1e-10  # curvature, where all the rows together give 1
_ROUNDING = 1e-13
_MOST_STEPS = 200
_MOST_HALVINGS = 120


class Sums(NamedTuple):
    """Of v = [the whitened row, its residual at the plane], times the root of its weight."""

    inside: Array  # Σ v·vᵀ
    outside: Array  # Σ side·v, with the count of those rows in place of the residual


@kernel
def _resort(
    rows: Array, counts: Array, step: Array, threshold: float, sides: Array, sums: Sums, out: Array
) -> int:
    """Put the residuals after `step` in `out`, and update the `sums`. Counts the crossings."""
    last = len(step)
    for row in range(len(out)):
        out[row] = rows[last, row]
    for j in range(last):
        share, column = step[j], rows[j]
        for row in range(len(out)):
            out[row] -= share * column[row]
    crossed = 0
    own = np.empty(last + 1)
    for row in range(len(out)):
        new = 1.0 * (out[row] > threshold) - (out[row] < -threshold)
        old = sides[row]
        if new == old:
            continue
        crossed += 1
        sides[row] = new
        for j in range(last + 1):
            own[j] = rows[j, row]
        if new == 0.0 or old == 0.0:
            for i in range(last + 1):
                share = own[i] * (counts[row] if new == 0.0 else -counts[row])
                products = sums.inside[i]
                for j in range(last + 1):
                    products[j] += share * own[j]
        old = 0.0 if old == UNCOUNTED else old
        for j in range(last):
            sums.outside[j] += (new - old) * counts[row] * own[j]
        sums.outside[last] += (abs(new) - abs(old)) * counts[row]
    return crossed


@dataclass
class Equations:
    rows: Array  # v, by column
    counts: Array
    sides: Array
    sums: Sums
    c: float
    ridge: Array | None  # times [step, 1] and the scale: the pull of a penalty, negated

    def __post_init__(self) -> None:
        self.step = np.zeros(len(self.rows) - 1)
        self.residuals = self.rows[-1].copy()
        self.is_flat = False

    def _go_to(self, step: Array, scale: float) -> int:
        self.step = step
        state = self.sides, self.sums, self.residuals
        return _resort(self.rows, self.counts, step, self.c * scale, *state)

    def begin(self, scale: float) -> None:
        self._go_to(self.step, scale)

    @property
    def inside_squares(self) -> float:
        mixture = np.append(-self.step, 1.0)
        return max(float(mixture @ self.sums.inside @ mixture), 0.0)

    def _pull(self, scale: float) -> Array:
        inside, outside = self.sums
        pull: Array = inside[-1, :-1] - inside[:-1, :-1] @ self.step + self.c * scale * outside[:-1]
        return (
            pull if self.ridge is None else pull - scale * (self.ridge @ np.append(self.step, 1.0))
        )

    def newton_step(self, scale: float, crosses_flats: bool = False) -> Array:
        """Along a direction that no inside row bends, it goes nowhere, or else very far."""
        curvature = self.sums.inside[:-1, :-1]
        if self.ridge is not None:
            curvature = curvature + scale * self.ridge[:, :-1]
        bends, directions = np.linalg.eigh(curvature)
        pulls = self._pull(scale) @ directions
        self.is_flat = bool(bends[0] < FLAT)
        self._is_convex = bool(bends[0] > -FLAT)  # or else the drawn rows misjudge the others
        if self.is_flat:
            rounding = (
                _ROUNDING * scale * math.sqrt(self.counts.sum()) if crosses_flats else math.inf
            )
            pulls[(bends < FLAT) & (np.abs(pulls) < rounding)] = 0.0
        change: Array = directions @ (pulls / np.maximum(np.abs(bends), FLAT))
        return change

    def solve(self, scale: float) -> bool:
        """For a given scale. False if it did not arrive."""
        has_crossed = self._go_to(self.step + self.newton_step(scale), scale)
        for _ in range(_MOST_STEPS):
            if not has_crossed and not self.is_flat:
                return True
            change = self.newton_step(scale, crosses_flats=True)
            if not self._is_convex:
                break
            if change @ change <= (_ROUNDING * scale) ** 2 + 1e-30 * (self.step @ self.step):
                return True
            has_crossed = self._descend(change, scale)
        return False

    def _descend(self, change: Array, scale: float) -> int:
        """To about where the loss stops falling along that line. Counts the crossings."""
        start = self.step
        fall = self._pull(scale) @ change
        share, near, far = 1.0, 0.0, 1.0
        crossed = 0
        for _ in range(_MOST_HALVINGS):
            crossed += self._go_to(start + share * change, scale)
            left = self._pull(scale) @ change
            if not crossed or (left >= -0.1 * fall and (share == 1 or left <= 0.1 * fall)):
                break
            near, far = (share, far) if left > 0 else (near, share)
            share = (near + far) / 2
        return crossed
