"""Telling early that SGD at a fixed rate will not arrive.

On average its steps are those of batch descent, whose whole course follows from the eigenvectors
of the curvature. What is left between a run and that course is the batches' noise.
"""

import math

import numpy as np

from plumbfit.native.compiled import Array
from plumbfit.solvers.descent.base import NEAR_ENOUGH
from plumbfit.solvers.descent.objective import Objective

_MOST_TERMS = 500
_FIRST_STEPS = 2000  # taken anyway, so that the error's history shows the run
_LOOKS = 40  # at the noise, before it is judged
_PATIENCE = 100  # times the steps that the average course needs


class Outlook:
    def __init__(self, objective: Objective, rate: float, start: Array, most_steps: int) -> None:
        self._objective = objective
        self._noise: list[float] = []
        self._settled_at = math.inf
        self._is_known = bool(objective.factor) and len(start) <= _MOST_TERMS
        if not self._is_known:
            return
        curvatures, self._directions = np.linalg.eigh(objective.raw_hessian())
        self._logs = np.log1p(-np.minimum(2 * rate * np.maximum(curvatures, 0), 1 - 1e-16))
        self._best = objective.parameters(objective.best).high
        self._errors = self._directions.T @ (start - self._best)
        self._is_too_slow = self._distance(self._course(most_steps)) > 1.2 * NEAR_ENOUGH

    def _course(self, step: int) -> Array:
        course: Array = self._best + self._directions @ (self._errors * np.exp(self._logs * step))
        return course

    def _distance(self, parameters: Array) -> float:
        return self._objective.distance(self._objective.point(parameters))

    def verdict(self, step: int, parameters: Array) -> str:
        """Why it is hopeless, if it is."""
        if not self._is_known:
            return ""
        course = self._course(step)
        distance = self._distance(course)
        if distance**2 < self._objective.scatter.rows:  # until then, the noise is still falling
            self._noise.append(self._distance(self._best + parameters - course))
        if distance < NEAR_ENOUGH / 2:
            self._settled_at = min(self._settled_at, step)
        if step < _FIRST_STEPS:
            return ""
        if self._is_too_slow:
            return "At this rate it would need too many more. "
        is_far = len(self._noise) > _LOOKS and min(self._noise[-_LOOKS:]) > 4 * NEAR_ENOUGH
        if is_far or step > _PATIENCE * self._settled_at:
            return "At this rate the batches' noise keeps it from settling. "
        return ""
