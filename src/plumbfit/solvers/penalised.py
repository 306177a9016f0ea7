"""Minimising ½·rss + l1·|s| + ½·l2·s² over the slopes s, perhaps with s ≥ 0, on the moments.

Coordinate descent in float64 finds roughly which slopes are zero. An active-set method in
extended precision then finishes exactly, however correlated the columns are.
"""

from __future__ import annotations

import math

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.compiled import Array, kernel
from plumbfit.moments.extended import Extended
from plumbfit.moments.factor import Factor
from plumbfit.moments.scatter import Scatter
from plumbfit.solvers.penalties import Penalty

_SWEEPS = 300
# Keeps dependent active columns solvable: the step runs along them until a slope reaches zero.
_DAMPING = 1e-27


def with_diagonal(matrix: Extended, extra: Array | Extended) -> Extended:
    """A copy with `extra` added to the first entries of the diagonal."""
    result, at = matrix.copy(), np.arange(extra.shape[0])
    result[at, at] = matrix[at, at] + extra
    return result


def ridge_factor(scatter: Scatter, l2: Array) -> Factor:
    if not l2.any():
        return scatter.factor
    return Factor.of(with_diagonal(scatter.matrix, l2), scatter.terms, scatter.noise)


def penalised_slopes(
    scatter: Scatter, penalty: Penalty | None, alpha: float, positive: bool
) -> Extended:
    zeros = np.zeros(scatter.terms)
    l1, l2 = penalty.strengths(alpha, scatter) if penalty else (zeros, zeros)
    if not positive and not l1.any():
        return ridge_factor(scatter, l2).regression(scatter.terms)
    slopes, l1 = zeros.copy(), pinning_constants(scatter, l1)
    coordinate_descent(scatter.matrix.high, l1, l2, positive, slopes)
    return active_set(scatter, l1, l2, positive, slopes)


def pinning_constants(scatter: Scatter, l1: Array) -> Array:
    """`l1`, made infinite in effect for columns that vary only by rounding."""
    return np.where(scatter.diagonal[:-1] > scatter.noise[:-1] ** 2, l1, 1e250)


@kernel
def coordinate_descent(matrix: Array, l1: Array, l2: Array, positive: bool, slopes: Array) -> bool:
    """Improve `slopes` in place. True if they have settled to about 9 digits."""
    terms = len(slopes)
    pull = np.zeros(terms)  # minus the gradient of ½·rss
    for j in range(terms):
        pull[j] = matrix[terms, j]
        for k in range(terms):
            pull[j] -= matrix[j, k] * slopes[k]
    for _ in range(_SWEEPS):
        largest = 0.0
        for j in range(terms):
            free = pull[j] + matrix[j, j] * slopes[j]
            excess = (free if positive else abs(free)) - l1[j]
            new = math.copysign(excess, free) / (matrix[j, j] + l2[j]) if excess > 0.0 else 0.0
            change = new - slopes[j]
            if change != 0.0:
                slopes[j], row = new, matrix[j]
                largest = max(largest, change * change * matrix[j, j])
                for k in range(terms):
                    pull[k] -= change * row[k]
        if largest <= 1e-20 * matrix[terms, terms]:
            return True
    return False


def active_set(scatter: Scatter, l1: Array, l2: Array, positive: bool, start: Array) -> Extended:
    """The exact minimum, from a start that satisfies any constraint."""
    terms, norms = scatter.terms, np.sqrt(scatter.diagonal)
    matrix = with_diagonal(scatter.matrix[:terms, :terms], l2)
    slopes, signs = Extended.of(start), np.sign(start)
    for _ in range(100 + 20 * terms):
        if (active := np.flatnonzero(signs)).size:
            inner = matrix[active[:, None], active]
            factor = Factor.of(with_diagonal(inner, _DAMPING * inner.high.diagonal()), len(active))
            goal, right = slopes[active], scatter.matrix[terms, active] - l1[active] * signs[active]
            for _ in range(2):  # the second pass removes the damping's bias
                goal = goal + factor.solve(right - inner @ goal)
            crossing = np.flatnonzero(goal.high * signs[active] <= 0)
            if crossing.size:
                step = goal - slopes[active]
                shares = np.abs(slopes.high[active[crossing]]) / (
                    np.abs(step.high[crossing]) + 1e-300
                )
                slopes[active] = slopes[active] + step * shares.min()
                dropped = active[crossing[shares == shares.min()]]
                slopes[dropped], signs[dropped] = 0.0, 0.0
                continue
            slopes[active] = goal
        pull = (scatter.matrix[terms, :terms] - slopes @ matrix).high
        rounding = 1e-15 * l1 + 1e-24 * norms[:-1] * (norms[-1] + np.abs(slopes.high) @ norms[:-1])
        excess = np.where(signs == 0, (pull if positive else np.abs(pull)) - l1 - rounding, 0.0)
        if not (excess > 0).any():
            return slopes
        worst = np.argmax(np.maximum(excess, 0) / np.maximum(norms[:-1], 1e-30))
        signs[worst] = np.sign(pull[worst])
    raise FitError(
        "The penalised fit did not settle. Remove nearly dependent columns, or raise alpha."
    )
