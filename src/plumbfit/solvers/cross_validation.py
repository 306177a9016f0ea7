"""Choosing a penalty's strength by its error on held-out rows, from the moments alone."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import merge
from plumbfit.solvers.base import Problem
from plumbfit.solvers.penalised import active_set, coordinate_descent, pinning_constants

_GRID_POINTS = 100
_EXTENSION = np.geomspace(10**0.25, 10**3, 12)  # factors beyond an end of the grid
_MOST_EXTENSIONS = 10
_WIDEST_SPAN = 1e8  # of the alphas that share one eigendecomposition

# From falling alphas to the held-out sum of squares at each, in the units of the whole scatter.
Criterion = Callable[[Array], Array]


def chosen_alpha(problem: Problem) -> tuple[dict[str, float], Array | None]:
    """({"alpha": the given or best strength}, the curve if it was cross-validated)."""
    if problem.penalty is None:
        return {}, None
    if problem.penalty.alpha is not None:
        return {"alpha": problem.penalty.alpha}, None
    criterion = _generalised(problem) if problem.folds.tied else _by_folds(problem)
    alphas = _grid(problem)
    squares = criterion(alphas)
    if problem.folds.search_version == 1 or len(alphas) == 1:
        alpha = alphas[np.argmin(np.nan_to_num(squares, nan=np.inf))]
    else:
        alpha, alphas, squares = _search(problem.scatter, criterion, alphas, squares)
    return {"alpha": float(alpha)}, np.column_stack([alphas, problem.scatter.cost(squares)])


def _search(
    scatter: Scatter, criterion: Criterion, alphas: Array, squares: Array
) -> tuple[float, Array, Array]:
    """Extend the grid until the best alpha is inside, or the curve is flat at its weak end."""
    for extensions in range(_MOST_EXTENSIONS + 1):
        least = np.nanmin(squares)
        # Far less than one row's squared error. Of alphas that tie, the weakest is best.
        tie = 1e-4 * least / scatter.moments.rows + 1e-16 * scatter.diagonal[-1]
        best = np.flatnonzero(squares <= least + tie)[-1]
        falling = best == len(alphas) - 1 and squares[-len(_EXTENSION)] > least + tie
        if extensions == _MOST_EXTENSIONS or (best > 0 and not falling):
            break
        if falling:
            weaker = alphas[-1] / _EXTENSION
            alphas = np.append(alphas, weaker)
            squares = np.append(squares, criterion(weaker))
        else:
            stronger = alphas[0] * _EXTENSION[::-1]
            alphas = np.append(stronger, alphas)
            squares = np.append(criterion(stronger), squares)
    # Dependent terms need some penalty, however weak, to share out their effect.
    no_penalty = best == len(alphas) - 1 and not scatter.factor.dependent
    return 0.0 if no_penalty else alphas[best], alphas, squares


def _parameters(scatter: Scatter, slopes: Array) -> Extended:
    """For each row of slopes."""
    parameters = Extended.of(np.pad(slopes, [(0, 0), (1, 0)]))
    parameters[:, 0] = scatter.mean[-1] - slopes @ scatter.mean[:-1]
    return parameters.ldexp(scatter.unit_exponents)


def _by_folds(problem: Problem) -> Criterion:
    whole = problem.scatter
    folds = [fold for fold in problem.folds.moments if fold.rows]
    if len(folds) < 2:
        raise FitError(
            "There are too few different rows to cross-validate. Give the penalty an alpha."
        )

    def criterion(alphas: Array) -> Array:
        squares = np.zeros(len(alphas))
        for held_out in folds:
            others = merge([fold for fold in folds if fold is not held_out])
            training = Scatter(others, whole.labels, whole.intercept)
            test = Scatter(held_out, whole.labels, whole.intercept)
            parameters = _parameters(training, _path(problem, training, alphas))
            exponent = 2 * (test.exponent[-1] - whole.exponent[-1])
            exponent += test.weight_exponent - whole.weight_exponent
            squares += np.ldexp(test.squares(parameters), exponent)
        return squares

    return criterion


def _generalised(problem: Problem) -> Criterion:
    """Generalised cross-validation, which needs no folds: rss / (1 - parameters / rows)².

    It counts the effective parameters, and one more, which keeps it from favouring a fit that
    passes through every row.
    """
    scatter = problem.scatter
    _, l2 = problem.penalty.strengths(1.0, scatter)

    @cache
    def spectrum(active: tuple[int, ...]) -> Array:
        scales = l2[list(active)] ** -0.5
        matrix = scatter.matrix.high[np.ix_(active, active)] * np.outer(scales, scales)
        eigenvalues: Array = np.linalg.eigvalsh(matrix)
        return np.maximum(eigenvalues, 0.0)

    def effective_parameters(alpha: float, slopes: Array) -> float:
        active = tuple(np.flatnonzero(slopes).tolist())
        count = float(len(active))
        if active and l2.all():
            count = (spectrum(active) / (spectrum(active) + alpha)).sum()
        return min(count, scatter.factor.rank) + scatter.intercept

    def criterion(alphas: Array) -> Array:
        path = _path(problem, scatter, alphas)
        counts = np.array(list(map(effective_parameters, alphas, path)))
        room = 1 - (counts + 1) / scatter.moments.rows
        squares = scatter.squares(_parameters(scatter, path))
        return np.where(room > 0, squares / np.maximum(room, 1e-9) ** 2, np.inf)

    return criterion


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
        variance = max(scatter.least_rss / scatter.df_resid, 1e-10 * variance)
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
