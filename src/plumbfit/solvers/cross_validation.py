"""Choosing a penalty's strength from the moments of five folds."""

from __future__ import annotations

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.block import Block
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.rowwise import row_hashes
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.solvers.base import Problem
from plumbfit.solvers.penalised import active_set, coordinate_descent, pinning_constants

FOLDS = 5
_GRID_POINTS = 100
_WIDEST_SPAN = 1e8  # of the alphas that share one eigendecomposition


def fold_moments(block: Block) -> tuple[Moments, ...]:
    """A row's fold comes from its values, so that order and chunking change nothing."""
    folds = (row_hashes(block) >> np.uint64(32)) * np.uint64(FOLDS) >> np.uint64(32)
    return tuple(Moments.of(block.take(np.flatnonzero(folds == fold))) for fold in range(FOLDS))


def chosen_alpha(problem: Problem) -> tuple[dict[str, float], Array | None]:
    """({"alpha": the given or best strength}, the curve if it was cross-validated)."""
    if problem.penalty is None:
        return {}, None
    if problem.penalty.alpha is not None:
        return {"alpha": problem.penalty.alpha}, None
    whole, folds = problem.scatter, [fold for fold in problem.folds if fold.rows]
    if len(folds) < 2:
        raise FitError(
            "There are too few different rows to cross-validate. Give the penalty an alpha."
        )
    alphas = _grid(problem)
    squares = np.zeros(len(alphas))  # held out, in the units of `whole`
    for held_out in folds:
        training = Scatter(
            merge([fold for fold in folds if fold is not held_out]), whole.labels, whole.intercept
        )
        slopes = _path(problem, training, alphas)
        parameters = Extended.of(np.column_stack([alphas, slopes]))
        parameters[:, 0] = training.mean[-1] - slopes @ training.mean[:-1]
        test = Scatter(held_out, whole.labels, whole.intercept)
        exponent = (
            2 * (test.exponent[-1] - whole.exponent[-1])
            + test.weight_exponent
            - whole.weight_exponent
        )
        squares += np.ldexp(test.squares(parameters.ldexp(training.unit_exponents)), exponent)
    return {"alpha": float(alphas[np.argmin(np.nan_to_num(squares, nan=np.inf))])}, np.column_stack(
        [alphas, whole.cost(squares)]
    )


def _grid(problem: Problem) -> Array:
    """From a strength that flattens the model down to one that the noise makes irrelevant."""
    scatter = problem.scatter
    varying = np.flatnonzero(scatter.diagonal[:-1] > scatter.noise[:-1] ** 2)
    squares, total = scatter.diagonal[varying], scatter.diagonal[-1]
    if not varying.size or not total:
        return np.ones(1)
    l1, l2 = (strength[varying] for strength in problem.penalty.strengths(1.0, scatter))
    variance = 1e-2 * total / scatter.moments.rows
    if scatter.df_resid > 0:
        variance = max(scatter.factor.table[0, -1, -1] / scatter.df_resid, 1e-10 * variance)
    with np.errstate(all="ignore"):
        if l1.any():
            lowest = 1e-2 * (np.sqrt(squares * variance) / l1).min()
            highest = max((np.abs(scatter.matrix.high[-1, varying]) / l1).max(), lowest)
            lowest = min(lowest, 1e-3 * highest)
        else:
            highest, lowest = (
                1e3 * (squares / l2).max(),
                1e-2 * (squares / l2).min() * variance / total,
            )
    if not 1e-240 < lowest <= highest < 1e240:
        raise FitError(
            "The columns' units are too extreme to choose alpha. Rescale them, or give an alpha."
        )
    return np.geomspace(highest, lowest, _GRID_POINTS)


def _path(problem: Problem, scatter: Scatter, alphas: Array) -> Array:
    """The slopes at each of the falling `alphas`: (alphas, terms)."""
    l1, l2 = problem.penalty.strengths(1.0, scatter)
    if not l1.any() and not problem.positive:
        return _ridge_path(scatter, l2, alphas)
    path, slopes = np.zeros((len(alphas), scatter.terms)), np.zeros(scatter.terms)
    pinned = pinning_constants(scatter, np.zeros(scatter.terms))
    for row, alpha in enumerate(alphas):
        strengths = alpha * l1 + pinned, alpha * l2, problem.positive
        if not coordinate_descent(scatter.matrix.high, *strengths, slopes):
            slopes = active_set(scatter, *strengths, slopes).high.copy()
        path[row] = slopes
    return path


def _ridge_path(scatter: Scatter, l2: Array, alphas: Array) -> Array:
    """With S + a·D = LLᵀ and L⁻¹(a·D)L⁻ᵀ = QKQᵀ, every nearby alpha costs only a division."""
    matrix, right = scatter.matrix.high[:-1, :-1], scatter.matrix.high[-1, :-1]
    pieces = int(np.log(alphas[0] / alphas[-1]) / np.log(_WIDEST_SPAN)) + 1
    paths = []
    for piece in np.array_split(alphas, min(pieces, len(alphas))):
        middle = piece[len(piece) // 2]
        floor = 1e-13 * scatter.diagonal[:-1] + 1e-300  # keeps it positive definite in float64
        inverse = np.linalg.inv(np.linalg.cholesky(matrix + np.diag(middle * l2 + floor)))
        shares, vectors = np.linalg.eigh(inverse * (middle * l2) @ inverse.T)
        basis = vectors.T @ inverse
        paths.append(basis @ right / (1 + np.outer(piece / middle - 1, shares)) @ basis)
    return np.vstack(paths)
