"""Choosing a penalty's strength by its error on held-out rows, from the moments alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import cast

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.solvers.base import Problem, Shrinkage
from plumbfit.solvers.penalised.minimum import penalised_path
from plumbfit.solvers.penalties import Penalty

_GRID_POINTS = 100
_EXTENSION = np.geomspace(10**0.25, 10**3, 12)  # factors beyond an end of the grid
_MOST_EXTENSIONS = 10
_WIDEST_SPAN = 1e8  # of the alphas that share one eigendecomposition

# From falling alphas to the held-out sum of squares at each, in the units of the whole scatter.
Criterion = Callable[[Array], Array]
# From some rows' scatter and falling alphas to the slopes at each: (alphas, terms).
Path = Callable[[Scatter, Array], Array]


def chosen_shrinkage(problem: Problem) -> Shrinkage | None:
    """The given strength, or else the best."""
    penalty = problem.penalty
    if penalty is None:
        return None
    if penalty.alpha is not None:
        return Shrinkage(penalty.alpha)
    scatter = problem.scatter
    folds = problem.folds
    assert folds
    path = partial(slopes_along, penalty, problem.positive)
    if folds.tied:
        criterion = _generalised(scatter, path, penalty.strengths(1.0, scatter)[1])
    else:
        criterion = _by_folds(scatter, path, folds.splits(scatter))
    alphas = _grid(scatter, penalty)
    squares = criterion(alphas)
    if folds.search_version == 1 or len(alphas) == 1:
        alpha = alphas[np.argmin(np.nan_to_num(squares, nan=np.inf))]
    else:
        alpha, alphas, squares = _search(scatter, criterion, alphas, squares)
    return Shrinkage(float(alpha), np.column_stack([alphas, scatter.cost(squares)]))


def _search(
    scatter: Scatter, criterion: Criterion, alphas: Array, squares: Array
) -> tuple[float, Array, Array]:
    """Extend the grid until the best alpha is inside, or the curve is flat at its weak end."""
    for extensions in range(_MOST_EXTENSIONS + 1):
        least = np.nanmin(squares)
        # Far less than one row's squared error. Of alphas that tie, the weakest is best.
        tie = 1e-4 * least / scatter.rows + 1e-16 * scatter.diagonal[-1]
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
    return cast(Extended, scatter.units.data_parameters(parameters))


def squares_along(path: Path, training: Scatter, test: Scatter, alphas: Array) -> Array:
    """On the test rows, and in their units."""
    return test.squares(_parameters(training, path(training, alphas)))


def _by_folds(whole: Scatter, path: Path, splits: list[tuple[Scatter, Scatter]]) -> Criterion:
    if not splits:
        raise FitError(
            "There are too few different rows to cross-validate. Give the penalty an alpha."
        )

    def criterion(alphas: Array) -> Array:
        squares = np.zeros(len(alphas))
        for training, test in splits:
            own = squares_along(path, training, test, alphas)
            squares += whole.units.squares_from(test.units, own)
        return squares

    return criterion


def parameter_counter(scatter: Scatter, l2: Array) -> Callable[[float, Array], float]:
    """From an alpha and its slopes to the effective parameters. `l2` is that of alpha = 1."""

    @cache
    def spectrum(active: tuple[int, ...]) -> Array:
        scales = l2[list(active)] ** -0.5
        matrix = scatter.matrix.high[np.ix_(active, active)] * np.outer(scales, scales)
        eigenvalues: Array = np.linalg.eigvalsh(matrix)
        return np.maximum(eigenvalues, 0.0)

    def effective_parameters(alpha: float, slopes: Array) -> float:
        active = tuple(np.flatnonzero(slopes).tolist())
        count = float(len(active))
        if active and alpha and l2.all():
            count = (spectrum(active) / (spectrum(active) + alpha)).sum()
        return min(count, scatter.factor.rank) + scatter.intercept

    return effective_parameters


def _generalised(scatter: Scatter, path: Path, l2: Array) -> Criterion:
    """Generalised cross-validation, which needs no folds: rss·(rows / df)².

    df is the rows less the effective parameters. The logarithm of that estimate has a standard
    error of √(2 / df), and five of those are added, or else a fit through nearly every row can win.
    For that reason, too, a fit must leave an eighth of the rows as df.
    """
    effective_parameters = parameter_counter(scatter, l2)

    def criterion(alphas: Array) -> Array:
        rows = scatter.room + scatter.intercept
        slopes = path(scatter, alphas)
        counts = np.array(list(map(effective_parameters, alphas, slopes)))
        df = np.maximum(rows - counts, 0.1)
        squares = scatter.squares(_parameters(scatter, slopes))
        caution = np.exp(5 * (np.sqrt(2 / df) - np.sqrt(2 / rows)))
        return np.where(df > max(rows / 8, 1), squares * caution * (rows / df) ** 2, np.inf)

    return criterion


def least_flattening(scatter: Scatter, l1: Array, positive: bool = False) -> float:
    """The weakest multiple of `l1` at which every slope is zero."""
    pulls = scatter.matrix.high[-1, :-1] * scatter.varies[:-1]
    return float(((pulls if positive else np.abs(pulls)) / l1).max(initial=0))


def _grid(scatter: Scatter, penalty: Penalty) -> Array:
    """From a strength that flattens the model down to one that the noise makes irrelevant."""
    varying = np.flatnonzero(scatter.varies[:-1])
    squares = scatter.diagonal[varying]
    total = scatter.diagonal[-1]
    if not varying.size or not total:
        return np.ones(1)
    l1, l2 = (strength[varying] for strength in penalty.strengths(1.0, scatter))
    variance = 1e-2 * total / scatter.rows
    if scatter.df_resid > 0:
        variance = max(scatter.least_rss / scatter.df_resid, 1e-10 * variance)
    with np.errstate(all="ignore"):
        if l1.any():
            lowest = 1e-2 * (np.sqrt(squares * variance) / l1).min()
            highest = max(least_flattening(scatter, penalty.strengths(1.0, scatter)[0]), lowest)
            lowest = min(lowest, 1e-3 * highest)
        else:
            highest = 1e3 * (squares / l2).max()
            lowest = 1e-2 * (squares / l2).min() * variance / total
    if not 1e-240 < lowest <= highest < 1e240:
        raise FitError(
            "The columns' units are too extreme to choose alpha. Rescale them, or give an alpha."
        )
    return np.geomspace(highest, lowest, _GRID_POINTS)


def slopes_along(penalty: Penalty, positive: bool, scatter: Scatter, alphas: Array) -> Array:
    l1, l2 = penalty.strengths(1.0, scatter)
    if l1.any() or positive:
        return penalised_path(scatter, l1, l2, positive, alphas)
    return _ridge_path(scatter, l2, alphas)


def ridge_spectra(scatter: Scatter, l2: Array, alphas: Array) -> Iterator[tuple[Array, Array]]:
    """For each run of nearby alphas: B and d, such that (S + alpha·D)⁻¹ = Bᵀ·diag(d[alpha])·B.

    With S + a·D = LLᵀ and L⁻¹(a·D)L⁻ᵀ = QKQᵀ, every nearby alpha costs only a division.
    """
    matrix = scatter.matrix.high[:-1, :-1]
    pieces = int(np.log(alphas[0] / alphas[-1]) / np.log(_WIDEST_SPAN)) + 1
    for piece in np.array_split(alphas, min(pieces, len(alphas))):
        middle = piece[len(piece) // 2]
        floor = 1e-13 * scatter.diagonal[:-1] + 1e-300  # keeps it positive definite in float64
        inverse = np.linalg.inv(np.linalg.cholesky(matrix + np.diag(middle * l2 + floor)))
        shares, vectors = np.linalg.eigh(inverse * (middle * l2) @ inverse.T)
        yield vectors.T @ inverse, 1 / (1 + np.outer(piece / middle - 1, shares))


def _ridge_path(scatter: Scatter, l2: Array, alphas: Array) -> Array:
    right = scatter.matrix.high[-1, :-1]
    spectra = ridge_spectra(scatter, l2, alphas)
    return np.vstack([basis @ right * diagonals @ basis for basis, diagonals in spectra])
