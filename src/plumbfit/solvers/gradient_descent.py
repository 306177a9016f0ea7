"""Batch gradient descent. Every step is taken on the moments, so the data is read once."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from plumbfit.moments.compiled import Array, kernel
from plumbfit.moments.extended import Extended
from plumbfit.solvers.base import Problem, Solution
from plumbfit.solvers.bowl import Bowl
from plumbfit.solvers.descent import Descent
from plumbfit.solvers.history import Recorder
from plumbfit.solvers.penalised import with_diagonal

_WORK_PER_CALL = 10**8  # multiplications; Ctrl-C is noticed between calls
_MOST_WORK = 10**10
_STEPS_OF_DIVERGENCE = 20  # taken anyway, so that the error's history shows it


@dataclass(frozen=True, eq=False)
class GradientDescent(Descent):
    """Minimise the mean squared error by steps down its gradient.

    With no `learning_rate`, it scales the columns, takes conjugate-gradient steps and stops at the
    exact answer. With one, it follows the textbook rule on the raw columns from `start`, a pair
    (coef, intercept), for `steps` steps or else until the cost stops falling. Raises
    `DivergenceError` if that rate is too large, and `ConvergenceError` if it gets stuck.
    """

    name = "gd"
    title = "Gradient descent"

    def solve(self, problem: Problem) -> Solution:
        bowl = Bowl(problem)
        start = bowl.start(self.start)
        return (
            self._tuned(bowl, start)
            if self.learning_rate is None
            else self._textbook(bowl, start, self.learning_rate)
        )

    def _textbook(self, bowl: Bowl, parameters: Array, rate: float) -> Solution:
        scatter, recorder = bowl.scatter, Recorder(parameters)
        stable_rate = 1 / max(bowl.raw_curvature()[0], 1e-300)
        exponent = scatter.exponent
        spread = np.ldexp(
            with_diagonal(scatter.matrix, bowl.l2).high / scatter.weight,
            exponent[:, None] + exponent,
        )
        mean, work = np.ldexp(scatter.mean.high, exponent), 20 + len(parameters) ** 2

        def advance(until: int) -> None:
            while recorder.step < until:
                count = min(until - recorder.step, recorder.until_next, _WORK_PER_CALL // work + 1)
                _textbook_steps(spread, mean, scatter.intercept, rate, count, parameters)
                recorder.add(count, parameters)

        if rate >= stable_rate:
            advance(_STEPS_OF_DIVERGENCE)
            raise self.diverged(bowl, recorder, stable_rate)
        if self.steps is not None:
            advance(self.steps)
        distance, previous = bowl.distance(bowl.point(parameters)), math.inf
        while (
            self.steps is None and 1e-7 < distance < previous and recorder.step * work < _MOST_WORK
        ):
            advance(recorder.step + recorder.step // 8 + 10)
            previous, distance = distance, bowl.distance(bowl.point(parameters))
        # Without noise there are no standard errors to compare with, only the size of y.
        size = scatter.diagonal[-1] + scatter.weight * bowl.mean[-1] ** 2
        converged = distance <= 1e-3 or distance**2 * bowl.variance <= 1e-18 * size
        return self.ending(bowl, recorder, Extended.of(parameters), distance, converged)

    def _tuned(self, bowl: Bowl, start: Array) -> Solution:
        """Conjugate gradients: the best step and momentum each time, on columns of equal length."""
        scatter, recorder, terms = bowl.scatter, Recorder(start), bowl.scatter.terms
        assert bowl.factor
        matrix = with_diagonal(scatter.matrix, bowl.l2)[:terms, :terms].copy()
        scaling = np.zeros(terms)  # stays 0 for dependent terms, which so never move
        scaling[bowl.factor.kept] = 1 / matrix.high.diagonal()[bowl.factor.kept]
        slopes = scatter.slopes(Extended.of(start)) * (scaling > 0)
        downhill = scatter.matrix[terms, :terms] - slopes @ matrix
        direction = downhill * scaling
        steepness = downhill @ direction
        parameters, norms = Extended.of(start), np.sqrt(scatter.diagonal)
        best = np.abs(bowl.best_slopes.high)
        allowed = 2.0**-56 * best * norms[:-1] + 2.0**-80 * (best @ norms[:-1] + norms[-1])
        floor = 2.0**-210 * max(scatter.diagonal[-1], steepness.high)
        for _ in range(1000 + 100 * terms if self.steps is None else self.steps):
            curved = direction @ matrix
            if (curvature := direction @ curved).high > 0:
                step = steepness / curvature
                slopes, downhill = slopes + direction * step, downhill - curved * step
            parameters = scatter.parameters(slopes)
            recorder.add(1, parameters.high)
            scaled = downhill * scaling
            previous, steepness = steepness, downhill @ scaled
            if (
                steepness.high <= floor
                or (np.abs((slopes - bowl.best_slopes).high) * norms[:-1] <= allowed).all()
            ):
                break
            direction = scaled + direction * (steepness / previous)
        error = (slopes - bowl.best_slopes).high
        offset = np.append(-bowl.mean[:-1] @ error, error)
        distance = (
            math.sqrt(max(bowl.inner(offset, offset), 0) / bowl.variance)
            if recorder.step
            else bowl.distance(bowl.point(start))
        )
        return self.ending(bowl, recorder, parameters, distance, distance <= 1e-5)


@kernel
def _textbook_steps(
    spread: Array, mean: Array, intercept: bool, rate: float, count: int, parameters: Array
) -> None:
    """Xᵀ(y − ŷ)/N is the covariance of X with the residual, plus the product of their means."""
    terms = len(parameters) - 1
    downhill = np.zeros(terms)
    for _ in range(count):
        residual = mean[terms] - parameters[0]
        for j in range(terms):
            residual -= mean[j] * parameters[j + 1]
            downhill[j] = spread[terms, j]
        for k in range(terms):
            coefficient, row = parameters[k + 1], spread[k]
            for j in range(terms):
                downhill[j] -= row[j] * coefficient
        for j in range(terms):
            parameters[j + 1] += 2.0 * rate * (downhill[j] + mean[j] * residual)
        if intercept:
            parameters[0] += 2.0 * rate * residual
