"""Minimising ½·rss + l1·|s| + ½·l2·s² over the slopes s, perhaps with s ≥ 0, on the moments.

Coordinate descent in float64 finds roughly which slopes are zero. An active-set method in
extended precision then finishes exactly, however correlated the columns are.
"""

import math
from functools import partial

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.factor import Factor
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.extended import Extended
from plumbfit.solvers.base import Problem, Shrinkage
from plumbfit.solvers.penalties import PINNING_STRENGTH

_SWEEPS = 300
# Keeps dependent active columns solvable: the step runs along them until a slope reaches zero.
_DAMPING = 1e-27


def strengths_of(problem: Problem, shrinkage: Shrinkage | None) -> tuple[Array, Array]:
    """(l1, l2) per term."""
    if problem.penalty and shrinkage:
        return problem.penalty.strengths(shrinkage.alpha, problem.operator)
    zeros = np.zeros(problem.operator.terms)
    return zeros, zeros


def penalised_slopes(scatter: Scatter, l1: Array, l2: Array, positive: bool) -> Extended:
    l1 = l1 + _pinning(scatter)
    slopes = np.zeros(scatter.terms)
    _coordinate_descent(scatter.matrix.high, l1, l2, positive, slopes)
    return _active_set(scatter, l1, l2, positive, slopes)


def penalised_path(scatter: Scatter, l1: Array, l2: Array, positive: bool, alphas: Array) -> Array:
    """The slopes at each of the falling multiples `alphas` of l1 and l2, to about 9 digits."""
    path = np.zeros((len(alphas), scatter.terms))
    slopes = np.zeros(scatter.terms)
    all_l1 = np.outer(alphas, l1) + _pinning(scatter)
    all_l2 = np.outer(alphas, l2)
    follow = partial(_follow_path, scatter.matrix.high, all_l1, all_l2, positive, path)
    done = 0
    while (done := follow(slopes, done)) < len(path):
        slopes = _active_set(scatter, all_l1[done], all_l2[done], positive, slopes).high.copy()
        path[done] = slopes
        done += 1
    return path


def _pinning(scatter: Scatter) -> Array:
    """An addition to l1 that holds at zero the columns that vary only by rounding."""
    return np.where(scatter.varies[:-1], 0.0, PINNING_STRENGTH)


@kernel
def _follow_path(
    matrix: Array, l1: Array, l2: Array, positive: bool, path: Array, slopes: Array, first: int
) -> int:
    """Fill the rows of `path` from `first` on. Gives the row at which descent did not settle."""
    for row in range(first, len(path)):
        if not _coordinate_descent(matrix, l1[row], l2[row], positive, slopes):
            return row
        for j in range(len(slopes)):
            path[row, j] = slopes[j]
    return len(path)


@kernel
def _coordinate_descent(matrix: Array, l1: Array, l2: Array, positive: bool, slopes: Array) -> bool:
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
                slopes[j] = new
                row = matrix[j]
                largest = max(largest, change * change * matrix[j, j])
                for k in range(terms):
                    pull[k] -= change * row[k]
        if largest <= 1e-20 * matrix[terms, terms]:
            return True
    return False


def _active_set(scatter: Scatter, l1: Array, l2: Array, positive: bool, start: Array) -> Extended:
    """The exact minimum, from a start that satisfies any constraint."""
    terms = scatter.terms
    norms = np.sqrt(scatter.diagonal)
    matrix = scatter.matrix[:terms, :terms].plus_diagonal(l2)
    slopes = Extended.of(start)
    signs = np.sign(start)
    for _ in range(100 + 20 * terms):
        if (active := np.flatnonzero(signs)).size:
            inner = matrix[active[:, None], active]
            factor = Factor.of(inner.plus_diagonal(_DAMPING * inner.high.diagonal()), len(active))
            goal = slopes[active]
            right = scatter.matrix[terms, active] - l1[active] * signs[active]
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
                slopes[dropped] = 0.0
                signs[dropped] = 0.0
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
