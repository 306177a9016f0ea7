"""Batch gradient descent. Every step is taken on the moments, so the data is read once."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.extended import Extended
from plumbfit.solvers.base import Problem, Solution
from plumbfit.solvers.descent.base import Descent
from plumbfit.solvers.descent.objective import Objective
from plumbfit.solvers.history import Recorder

_WORK_PER_CALL = 10**8  # multiplications; Ctrl-C is noticed between calls
_MOST_WORK = 10**10
_STEPS_OF_DIVERGENCE = 20  # taken anyway, so that the error's history shows it


@dataclass(frozen=True, eq=False)
class GradientDescent(Descent):
    """Minimise the mean squared error by steps down its gradient.

    With no `learning_rate`, it scales the columns, takes conjugate-gradient steps and stops at the
    exact answer. With one, it follows the textbook rule on the raw columns from `start`, a pair
    (coef, intercept), for `steps` steps or else until the cost stops falling. Each step is an
    epoch. Raises `DivergenceError` if that rate is too large, and `ConvergenceError` if it gets
    stuck.
    """

    name = "gd"
    title = "Gradient descent"

    def solve(self, problem: Problem) -> Solution:
        objective = Objective(problem)
        start = objective.start(self.start)
        if self.learning_rate is None:
            return self._tuned(problem.scatter, objective, start)
        return self._textbook(problem.scatter, objective, start, self.learning_rate)

    def _textbook(
        self, scatter: Scatter, objective: Objective, parameters: Array, rate: float
    ) -> Solution:
        recorder = Recorder(parameters)
        stable_rate = 1 / max(objective.raw_curvature()[0], 1e-300)
        to_data = scatter.units.data_columns
        covariance = scatter.matrix.plus_diagonal(objective.l2).high / scatter.weight
        covariance = to_data(to_data(covariance).T).T
        mean = to_data(scatter.mean.high)
        work = 20 + len(parameters) ** 2

        def advance(until: int) -> None:
            while recorder.step < until:
                count = min(until - recorder.step, recorder.until_next, _WORK_PER_CALL // work + 1)
                _textbook_steps(covariance, mean, scatter.intercept, rate, count, parameters)
                recorder.add(count, parameters)

        if rate >= stable_rate:
            advance(_STEPS_OF_DIVERGENCE)
            raise self.diverged(objective, recorder, stable_rate)
        most = self.most_steps()
        if most is not None:
            advance(most)
        distance = objective.distance(objective.point(parameters))
        previous = math.inf
        while most is None and 1e-7 < distance < previous and recorder.step * work < _MOST_WORK:
            advance(recorder.step + recorder.step // 8 + 10)
            previous = distance
            distance = objective.distance(objective.point(parameters))
        # Without noise there are no standard errors to compare with, only the size of y.
        size = scatter.diagonal[-1] + scatter.weight * objective.mean[-1] ** 2
        arrived = distance <= 1e-3 or distance**2 * objective.variance <= 1e-18 * size
        return self.ending(objective, recorder, Extended.of(parameters), distance, arrived)

    def _tuned(self, scatter: Scatter, objective: Objective, start: Array) -> Solution:
        """Conjugate gradients: the best step and momentum each time, on columns of equal length."""
        recorder = Recorder(start)
        terms = scatter.terms
        assert objective.factor
        matrix = scatter.matrix.plus_diagonal(objective.l2)[:terms, :terms].copy()
        scaling = np.zeros(terms)  # stays 0 for dependent terms, which so never move
        scaling[objective.factor.kept] = 1 / matrix.high.diagonal()[objective.factor.kept]
        slopes = scatter.slopes(Extended.of(start)) * (scaling > 0)
        downhill = scatter.matrix[terms, :terms] - slopes @ matrix
        direction = downhill * scaling
        steepness = downhill @ direction
        parameters = Extended.of(start)
        norms = np.sqrt(scatter.diagonal)
        best = np.abs(objective.best_slopes.high)
        allowed = 2.0**-56 * best * norms[:-1] + 2.0**-80 * (best @ norms[:-1] + norms[-1])
        floor = 2.0**-210 * max(scatter.diagonal[-1], steepness.high)
        most = self.most_steps()
        for _ in range(1000 + 100 * terms if most is None else most):
            curved = direction @ matrix
            if (curvature := direction @ curved).high > 0:
                step = steepness / curvature
                slopes = slopes + direction * step
                downhill = downhill - curved * step
            parameters = scatter.parameters(slopes)
            recorder.add(1, parameters.high)
            scaled = downhill * scaling
            previous = steepness
            steepness = downhill @ scaled
            if (
                steepness.high <= floor
                or (np.abs((slopes - objective.best_slopes).high) * norms[:-1] <= allowed).all()
            ):
                break
            direction = scaled + direction * (steepness / previous)
        error = (slopes - objective.best_slopes).high
        offset = np.append(-objective.mean[:-1] @ error, error)
        distance = (
            math.sqrt(max(objective.inner(offset, offset), 0) / objective.variance)
            if recorder.step
            else objective.distance(objective.point(start))
        )
        return self.ending(objective, recorder, parameters, distance, distance <= 1e-5)


@kernel
def _textbook_steps(
    covariance: Array, mean: Array, intercept: bool, rate: float, count: int, parameters: Array
) -> None:
    """Xᵀ(y − ŷ)/N is the covariance of X with the residual, plus the product of their means."""
    terms = len(parameters) - 1
    downhill = np.zeros(terms)
    for _ in range(count):
        residual = mean[terms] - parameters[0]
        for j in range(terms):
            residual -= mean[j] * parameters[j + 1]
            downhill[j] = covariance[terms, j]
        for k in range(terms):
            coefficient = parameters[k + 1]
            row = covariance[k]
            for j in range(terms):
                downhill[j] -= row[j] * coefficient
        for j in range(terms):
            parameters[j + 1] += 2.0 * rate * (downhill[j] + mean[j] * residual)
        if intercept:
            parameters[0] += 2.0 * rate * residual
