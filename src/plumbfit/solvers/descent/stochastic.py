"""Stochastic gradient descent: steps on small random batches of rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from plumbfit.checks import checked_count
from plumbfit.errors import InputError
from plumbfit.moments.passes import Needs
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.solvers.base import Problem, Solution
from plumbfit.solvers.descent.base import NEAR_ENOUGH, Descent
from plumbfit.solvers.descent.minibatch import Epochs, KernelRows, StepRule, take_steps
from plumbfit.solvers.descent.objective import Objective
from plumbfit.solvers.descent.outlook import Outlook
from plumbfit.solvers.descent.tuning import TunedDescent, steps_per_call
from plumbfit.solvers.history import Recorder

BATCH_SIZE = 32
_MOST_ROWS, _MOST_EPOCHS = 2 * 10**7, 100  # without `steps`, it gives up once past both


@dataclass(frozen=True, eq=False, kw_only=True)
class SGD(Descent):
    """Minimise the mean squared error by steps on random batches of rows.

    With no `learning_rate`, it whitens the columns, picks its own steps and stops within a fifth
    of a standard error of the optimum. With one, it follows the textbook rule on the raw columns:
    on shuffled batches of `batch_size` rows for so many `steps` or `epochs`, or on your own
    `batches` of row numbers. Raises `DivergenceError` if that rate is too large, and
    `ConvergenceError` if it has no fixed length and cannot arrive. The same `seed` gives the same
    result.
    """

    name = "sgd"
    title = "Stochastic gradient descent"
    matrix_free = True
    needs = Needs.ORDERED_PASSES

    batch_size: int | None = None
    seed: int | None = 0
    batches: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size is not None:
            self._set("batch_size", checked_count(self.batch_size, "batch_size"))
        if self.seed is not None:
            self._set("seed", checked_count(self.seed, "seed", least=0))
        if self.batches is not None:
            if self.learning_rate is None or self.batch_size or self.epochs is not None:
                raise InputError(
                    "batches replays the textbook rule: give a learning_rate, and no batch_size "
                    "or epochs."
                )
            batches = [np.array(batch) for batch in islice(self.batches, self.steps)]
            if not batches or any(
                b.ndim != 1 or b.dtype.kind not in "iu" or not b.size for b in batches
            ):
                raise InputError("batches must be a sequence of non-empty arrays of row numbers.")
            if len(batches) < (self.steps or 0):
                raise InputError(
                    f"steps is {self.steps:,}, but there are only {len(batches):,} batches."
                )
            self._set("batches", batches)
            self._set("steps", len(batches))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"batches": None}

    def solve(self, problem: Problem) -> Solution:
        objective = Objective(problem)
        random = np.random.default_rng(self.seed)
        start = objective.start(self.start)
        recorder = Recorder(start)
        if self.learning_rate is not None:
            return self._textbook(problem, objective, recorder, start, random)
        descent = TunedDescent(
            problem, objective, recorder, random, self.batch_size, self.most_steps
        )
        point, distance = descent.run(objective.point(start))
        return self.ending(
            objective, recorder, objective.parameters(point), distance, distance <= NEAR_ENOUGH
        )

    def _plans(
        self, epochs: Epochs, random: np.random.Generator
    ) -> Iterator[tuple[KernelRows, Array, Array]]:
        """Without end: rows, row numbers in the order to use them, and where the batches divide."""
        while True:
            for buffer in epochs.epoch():
                if self.batches is not None:
                    picks = np.concatenate(self.batches).astype(np.int64)
                    if picks.min() < 0 or picks.max() >= buffer.rows:
                        raise InputError(
                            f"batches must hold row numbers from 0 to {buffer.rows - 1:,}."
                        )
                    yield buffer, picks, np.cumsum([0, *map(len, self.batches)])
                else:
                    # Every batch is full; the few rows left over differ from epoch to epoch.
                    size = min(self.batch_size or BATCH_SIZE, buffer.rows)
                    yield (
                        buffer,
                        random.permutation(buffer.rows),
                        np.arange(0, buffer.rows + 1, size),
                    )

    def _textbook(
        self,
        problem: Problem,
        objective: Objective,
        recorder: Recorder,
        parameters: Array,
        random: np.random.Generator,
    ) -> Solution:
        scatter = objective.scatter
        zeros = np.zeros(len(parameters))
        epochs = Epochs(problem, raw=True, unbounded=self.batches is not None)
        size = min(
            len(self.batches[0]) if self.batches else self.batch_size or BATCH_SIZE, epochs.rows
        )
        sharpness, trace = objective.raw_curvature()
        rate = self.learning_rate or 0.0
        rule = StepRule.plain(2 * rate, scatter.intercept, objective.raw_ridge())
        # A small batch curves more steeply than all the rows do.
        stable_rate = 1 / max(sharpness + trace * (1 / size - 1 / epochs.rows), 1e-300)
        distance = objective.distance(objective.point(parameters))
        blown_up = 10 * max(
            distance, objective.distance(objective.point(zeros)), math.sqrt(epochs.rows)
        )
        fixed = self.most_steps(epochs.rows // size)
        most = max(_MOST_ROWS, _MOST_EPOCHS * epochs.rows) // size if fixed is None else fixed
        outlook = Outlook(objective, rate, parameters, most) if fixed is None else None
        verdict = ""
        checked = 0
        for buffer, picks, bounds in self._plans(epochs, random):
            while len(bounds) > 1 and recorder.step < most:
                count = min(
                    len(bounds) - 1,
                    most - recorder.step,
                    recorder.until_next,
                    steps_per_call(size, scatter.terms),
                )
                take_steps(buffer, rule, picks, bounds[: count + 1], 1, parameters, zeros.copy())
                bounds = bounds[count:]
                recorder.add(count, parameters)
                if recorder.step >= min(checked + checked // 16 + 20, most):
                    checked = recorder.step
                    distance = objective.distance(objective.point(parameters))
                    if rate * sharpness >= 1 or not distance <= blown_up:
                        raise self.diverged(
                            objective, recorder, min(stable_rate, 0.9 * rate), "about "
                        )
                    verdict = outlook.verdict(checked, parameters) if outlook else ""
                    if outlook and (distance <= NEAR_ENOUGH or verdict):
                        most = recorder.step
            if recorder.step >= most:
                break
        return self.ending(
            objective, recorder, Extended.of(parameters), distance, distance <= NEAR_ENOUGH, verdict
        )
