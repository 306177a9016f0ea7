"""SGD that picks its own steps.

The first epoch is plain SGD on whitened columns, with its second half averaged. Later rounds are
variance-reduced (SVRG). The coefficients move only by steps on batches of rows; the moments give
the whitening, each round's anchor gradient, and the test for stopping.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from plumbfit.native.compiled import Array
from plumbfit.native.vectors import LANES
from plumbfit.solvers.base import Problem
from plumbfit.solvers.descent.minibatch import Epochs, StepRule, take_steps
from plumbfit.solvers.descent.objective import Objective, largest_eigenvalue
from plumbfit.solvers.history import Recorder

_GOAL = 0.2  # standard errors
_MOST_ROUNDS = 500
# A round's reach is its steps times their size. Whitened, the error falls by e^-reach.
_FIRST_REACH = 40.0
_LATER_REACH = 4.0
_RECORDS_PER_ROUND = 16


def steps_per_call(batch_size: int, terms: int) -> int:
    """Few enough for Ctrl-C to be noticed promptly."""
    return 10**7 // (batch_size * min(terms + 10, 2000) + terms * min(terms, 2000) // 4) + 1


class TunedDescent:
    def __init__(
        self,
        problem: Problem,
        objective: Objective,
        recorder: Recorder,
        random: np.random.Generator,
        batch_size: int | None,
        most_steps: Callable[[int], int | None],
    ) -> None:
        scatter = objective.scatter
        terms = scatter.terms
        self._objective = objective
        self._recorder = recorder
        self._random = random
        self._epochs = Epochs(problem, raw=False)
        rows = self._epochs.rows
        self._size = min(batch_size or max(min(rows // 32, max(256, terms)), 1), rows)
        # Short runs of neighbouring rows read memory several times faster than single rows.
        self._run = max(min(rows // 4096, self._size // 8, 32) // LANES * LANES, 1)
        self._size -= self._size % self._run
        most = most_steps(-(-rows // self._size))
        self._most_steps = math.inf if most is None else most
        whitener, diagonal, sharpness = self._preconditioner()
        plain = StepRule.plain(0.0, scatter.intercept, objective.l2 / scatter.weight)
        mean = objective.mean[:-1].copy()
        self._rule = plain._replace(mean=mean, whitener=whitener, diagonal=diagonal)
        self._fastest_rate = 0.5 / (sharpness + (objective.rank + 1) / self._size)

    def _preconditioner(self) -> tuple[Array, Array, float]:
        """(whitener, diagonal, the largest curvature that is left)."""
        objective = self._objective
        scatter = objective.scatter
        if objective.factor:
            whitener = objective.factor.whitener() * math.sqrt(scatter.weight)
            padded = np.pad(whitener, [(0, 0), (0, -scatter.terms % LANES)])
            return padded, np.zeros(scatter.terms), 1.0
        scales = scatter.unit_scales(objective.l2)

        sharpness = largest_eigenvalue(
            partial(scatter.unit_times, scales, objective.l2), scatter.terms, 0.05
        )
        return np.zeros((0, 0)), scales**2 * scatter.weight, max(sharpness, 1.0)

    def run(self, point: Array) -> tuple[Array, float]:
        """Descend from `point`. Gives where it stopped, and how far that is from the optimum."""
        objective = self._objective
        rows = self._epochs.rows
        terms = objective.scatter.terms
        if objective.factor:
            point[1 + np.array(objective.factor.dependent, np.int64)] = 0.0
        distance = objective.distance(point)
        length = rows
        reach = _FIRST_REACH
        for number in range(_MOST_ROUNDS):
            if self._recorder.step >= self._most_steps or (number and distance <= _GOAL):
                break
            steps = -(-length // self._size)
            reach = min(reach, self._fastest_rate * steps)
            rule = self._rule._replace(rate=reach / steps)
            if number:
                rule = rule._replace(
                    target_share=0.0,
                    anchor=point,
                    drift=objective.downhill(point) / objective.scatter.weight,
                )
            change = self._round(rule, point.copy(), steps, averaged=not number) - point
            # The best multiple of the change says whether the round overshot or fell short.
            curvature = objective.inner(change, change) if np.abs(change).max() < 1e100 else 0.0
            share = (
                objective.inner(objective.best - point, change) / curvature
                if curvature > 0
                else 0.0
            )
            if share > 0:
                point = point + (change if share >= 0.6 else share * change)
            self._recorder.add(0, objective.parameters(point).high)
            before = distance
            distance = objective.distance(point)
            if not number:
                length = (
                    min(rows, max(500 * terms, 100 * self._size)) if self._epochs.resident else rows
                )
                reach = _LATER_REACH
            elif distance > before / 3:
                length = min(4 * length, rows)
                reach *= 0.5 if share < 0.8 else 2.0 if share > 1.3 else 1.0
        return point, distance

    def _round(self, rule: StepRule, point: Array, steps: int, averaged: bool) -> Array:
        recorder = self._recorder
        runs_per_batch = self._size // self._run
        steps = int(min(steps, self._most_steps - recorder.step))
        stride = min(-(-steps // _RECORDS_PER_ROUND), steps_per_call(self._size, len(point)))
        total = np.zeros(len(point))
        done = 0
        summed = 0
        for buffer in self._epochs.epoch():
            picks = self._random.permutation(-(-buffer.rows // self._run)) * self._run
            batches = max(round(len(picks) / runs_per_batch), 1)
            bounds = np.arange(batches + 1) * len(picks) // batches
            for first in range(0, batches, stride):
                count = min(stride, batches - first, steps - done)
                if count <= 0:
                    break
                if 2 * done < steps:
                    total[:] = 0.0
                    summed = 0
                take_steps(
                    buffer, rule, picks, bounds[first : first + count + 1], self._run, point, total
                )
                done += count
                summed += count
                if not np.abs(point).max() < 1e100:
                    return point
                recorder.add(count, self._objective.parameters(point).high)
        return total / summed if averaged else point
