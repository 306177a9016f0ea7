"""The cost as a function of the parameters: what a descent goes down, and how it knows to stop."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from plumbfit.errors import FitError, InputError
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.solvers.base import Problem
from plumbfit.solvers.cross_validation import chosen_alpha
from plumbfit.solvers.iterative import SparseScatter
from plumbfit.solvers.penalised import ridge_factor


class Bowl:
    """rss + l2·slopes² in scaled units, at a *point*: [fitted value at the origin, slopes]."""

    def __init__(self, problem: Problem) -> None:
        scatter: Any = problem.scatter
        self.scatter = scatter
        self.figures, self.curve = chosen_alpha(problem)
        self.alpha = self.figures.get("alpha", 0.0)
        self.l2 = (
            problem.penalty.strengths(self.alpha, scatter)[1]
            if self.alpha
            else np.zeros(scatter.terms)
        )
        self.mean: Array = (scatter.mean - np.ldexp(scatter.origin, -scatter.exponent)).high
        self.factor = None if isinstance(scatter, SparseScatter) else ridge_factor(scatter, self.l2)
        self.best_slopes = (
            self.factor.regression(scatter.terms) if self.factor else scatter.slopes_for(self.l2)
        )
        slopes = self.best_slopes.high
        self.best = np.append(self.mean[-1] - self.mean[:-1] @ slopes, slopes)
        self.least_squares = self.squares(self.best)
        # Noise-free data has no statistical error, so rounding sets the scale there.
        sizes = np.abs(np.append(slopes, 1.0))
        level = 1e-14 * np.abs(self.mean) + 1e-17 * np.abs(scatter.mean.high)
        rounding = sizes @ (1e-12 * np.sqrt(scatter.diagonal) + level * scatter.weight**0.5)
        self.rank = min(self.factor.rank if self.factor else scatter.terms, scatter.moments.rows)
        freedom = max(scatter.moments.rows - self.rank - scatter.intercept, 1)
        self.variance = max(self.least_squares / freedom, rounding**2, 1e-300)

    def parameters(self, point: Array) -> Extended:
        scatter = self.scatter
        parameters = Extended.of(point).ldexp(scatter.unit_exponents)
        if scatter.origin.any():
            parameters[0] = (
                parameters[0] + scatter.origin[-1] - parameters[1:] @ scatter.origin[:-1]
            )
        return parameters

    def point(self, parameters: Array) -> Array:
        scatter, moved = self.scatter, Extended.of(parameters)
        if scatter.origin.any():
            moved[0] = moved[0] - scatter.origin[-1] + moved[1:] @ scatter.origin[:-1]
        point: Array = moved.ldexp(-scatter.unit_exponents).high
        return point

    def _moments_of(self, level: float, mixture: Array) -> Array:
        """The products of r = level + mixture·[terms, target] with [1, terms, target]."""
        total = self.scatter.weight * (level + self.mean @ mixture)
        return np.append(
            total * self.scatter.intercept, self.scatter.times(mixture) + total * self.mean
        )

    def downhill(self, point: Array) -> Array:
        """Minus half the gradient of rss."""
        return self._moments_of(-point[0], np.append(-point[1:], 1.0))[:-1]

    def inner(self, a: Array, b: Array) -> float:
        """aᵀHb for two changes of point, where H is half the Hessian."""
        offsets = (a[0] + self.mean[:-1] @ a[1:]) * (b[0] + self.mean[:-1] @ b[1:])
        curved = self.scatter.times(np.append(b[1:], 0.0))[:-1] + self.l2 * b[1:]
        return float(self.scatter.weight * offsets + a[1:] @ curved)

    def squares(self, point: Array) -> float:
        mixture = np.append(-point[1:], 1.0)
        offset = self.mean @ mixture - point[0]
        return max(
            float(mixture @ self.scatter.times(mixture) + self.scatter.weight * offset**2), 0.0
        )

    def distance(self, point: Array) -> float:
        """From the optimum, in standard errors. This bounds each coefficient's distance."""
        if not np.abs(point).max() < 1e140:
            return math.inf
        return math.sqrt(max(self.inner(point - self.best, point - self.best), 0.0) / self.variance)

    def costs(self, parameters: Array) -> Array:
        """The mean squared error of each row of parameters."""
        costs: Array = self.scatter.cost(self.scatter.squares(Extended.of(parameters)))
        return np.where(np.isnan(costs), np.inf, costs)

    def start(self, given: Any) -> Array:
        """The parameters for a caller's (coef, intercept), or zeros."""
        size = self.scatter.terms + 1
        if given is None:
            return np.zeros(size)
        coef, intercept = given
        if len(coef) != size - 1 or (intercept and not self.scatter.intercept):
            raise InputError(
                f"start must be (coef, intercept) with {size - 1} coefficients, and the intercept "
                f"0 for a model without one; it has {len(coef)}, and {intercept:g}."
            )
        return np.array([intercept, *coef])

    def raw_curvature(self) -> tuple[float, float]:
        """The largest eigenvalue and the trace of [1 X]ᵀ[1 X]/N, plus ridge, in raw units."""
        scatter = self.scatter
        exponent, mean = scatter.exponent[:-1], scatter.mean.high[:-1]
        if np.abs(scatter.exponent).max() > 450:
            raise FitError(
                "The columns' units are too extreme for the textbook rule. Leave out learning_rate."
            )

        def times(vector: Array) -> Array:
            slopes = np.ldexp(vector.ravel()[1:], exponent)
            level = vector.ravel()[0] * scatter.intercept + mean @ slopes
            curved = (
                scatter.times(np.append(slopes, 0.0))[:-1] + self.l2 * slopes
            ) / scatter.weight
            return np.append(level * scatter.intercept, np.ldexp(curved + level * mean, exponent))

        squares = np.ldexp(
            (scatter.diagonal[:-1] + self.l2) / scatter.weight + mean**2, 2 * exponent
        )
        return largest_eigenvalue(times, scatter.terms + 1), scatter.intercept + float(
            squares.sum()
        )


def largest_eigenvalue(times: Any, size: int, tolerance: float = 1e-9) -> float:
    """Of a symmetric matrix, given as the function that multiplies a vector by it."""
    if size <= 64:
        return float(np.linalg.eigvalsh(np.array([times(unit) for unit in np.eye(size)]))[-1])
    from scipy.sparse.linalg import LinearOperator, eigsh

    start = np.random.default_rng(0).standard_normal(size)
    operator = LinearOperator((size, size), times, dtype=float)
    return float(eigsh(operator, 1, v0=start, tol=tolerance, return_eigenvectors=False)[0])
