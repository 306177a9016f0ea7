"""The cost as a function of the parameters: what a descent goes down, and how it knows to stop."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plumbfit.errors import FitError, InputError
from plumbfit.moments.factor import Factor
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.solvers.base import Problem
from plumbfit.solvers.penalised.cross_validation import chosen_shrinkage
from plumbfit.solvers.penalised.minimum import strengths_of


class Objective:
    """rss + l2·slopes² in working units, at a *point*: [fitted value at the origin, slopes]."""

    def __init__(self, problem: Problem) -> None:
        self.scatter = scatter = problem.operator
        self.shrinkage = chosen_shrinkage(problem)
        _, self.l2 = strengths_of(problem, self.shrinkage)
        self.mean = scatter.mean_from_origin
        if isinstance(scatter, Scatter):
            self.factor: Factor | None = scatter.ridge_factor(self.l2)
            self.best_slopes = self.factor.regression(scatter.terms)
        else:
            self.factor = None
            self.best_slopes = scatter.ridge_slopes(self.l2)
        slopes = self.best_slopes.high
        self.best = np.append(self.mean[-1] - self.mean[:-1] @ slopes, slopes)
        self.least_squares = self.squares(self.best)
        # Noise-free data has no statistical error, so rounding sets the scale there.
        sizes = np.abs(np.append(slopes, 1.0))
        level = 1e-14 * np.abs(self.mean) + 1e-17 * np.abs(scatter.mean.high)
        rounding = sizes @ (1e-12 * np.sqrt(scatter.diagonal) + level * scatter.weight**0.5)
        self.rank = min(self.factor.rank if self.factor else scatter.terms, scatter.rows)
        df_resid = max(scatter.room - self.rank, 1)
        self.variance = max(self.least_squares / df_resid, rounding**2, 1e-300)

    def parameters(self, point: Array) -> Extended:
        origin = self.scatter.origin
        parameters: Extended = self.scatter.units.data_parameters(Extended.of(point))
        if origin.any():
            parameters[0] = parameters[0] + origin[-1] - parameters[1:] @ origin[:-1]
        return parameters

    def point(self, parameters: Array) -> Array:
        origin = self.scatter.origin
        moved = Extended.of(parameters)
        if origin.any():
            moved[0] = moved[0] - origin[-1] + moved[1:] @ origin[:-1]
        point: Array = self.scatter.units.working_parameters(moved).high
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

    def raw_ridge(self) -> Array:
        """The ridge on each coefficient of the mean squared error, in the data's units."""
        units = self.scatter.units
        ridge: Array = units.data_terms(units.data_terms(self.l2 / self.scatter.weight))
        return ridge

    def raw_hessian(self) -> Array:
        """[1 X]ᵀ[1 X]/N plus ridge, in the data's units."""
        times, _ = self._raw_product()
        return np.array([times(unit) for unit in np.eye(self.scatter.terms + 1)])

    def raw_curvature(self) -> tuple[float, float]:
        """That matrix's largest eigenvalue and its trace."""
        times, trace = self._raw_product()
        return largest_eigenvalue(times, self.scatter.terms + 1), trace

    def _raw_product(self) -> tuple[Callable[[Array], Array], float]:
        scatter = self.scatter
        units = scatter.units
        if units.are_extreme:
            raise FitError(
                "The columns' units are too extreme for the textbook rule. Leave out learning_rate."
            )
        mean = units.data_terms(scatter.mean.high[:-1])
        ridge = self.raw_ridge()

        def times(vector: Array) -> Array:
            coef = vector.ravel()[1:]
            level = vector.ravel()[0] * scatter.intercept + mean @ coef
            products = scatter.times(np.append(units.data_terms(coef), 0.0))[:-1]
            curved = units.data_terms(products / scatter.weight) + ridge * coef
            return np.append(level * scatter.intercept, curved + level * mean)

        squares = units.data_terms(scatter.spread[:-1]) ** 2 + mean**2 + ridge
        trace = scatter.intercept + float(squares.sum())
        return times, trace


def largest_eigenvalue(times: Any, size: int, tolerance: float = 1e-9) -> float:
    """Of a symmetric matrix, given as the function that multiplies a vector by it."""
    if size <= 64:
        return float(np.linalg.eigvalsh(np.array([times(unit) for unit in np.eye(size)]))[-1])
    from scipy.sparse.linalg import LinearOperator, eigsh

    start = np.random.default_rng(0).standard_normal(size)
    operator = LinearOperator((size, size), times, dtype=float)
    return float(eigsh(operator, 1, v0=start, tol=tolerance, return_eigenvectors=False)[0])
