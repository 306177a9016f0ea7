"""Held-out errors at given strengths, on splits that the caller chose, or leaving one row out."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.solvers.penalised.cross_validation import ridge_spectra, slopes_along, squares_along
from plumbfit.solvers.penalised.minimum import penalised_slopes
from plumbfit.solvers.penalties import Penalty, Ridge

_RIDGE = Ridge(1.0)


def mean_squares(
    penalty: Penalty, positive: bool, training: Scatter, test: Scatter, alphas: Array
) -> Array:
    """At each of the falling `alphas`."""
    squares = np.empty(len(alphas))
    is_penalised = alphas > 0
    if is_penalised.any():
        path = partial(slopes_along, penalty, positive)
        squares[is_penalised] = squares_along(path, training, test, alphas[is_penalised])
    if not is_penalised.all():
        zeros = np.zeros(training.terms)
        slopes = penalised_slopes(training, zeros, zeros, positive)
        squares[~is_penalised] = test.rss(training.parameters(slopes))
    return test.cost(squares)


def left_out_residuals(
    scatter: Scatter, X: Array, Y: Array, weights: Array, alphas: Array
) -> Iterator[Array]:
    """For each of the falling `alphas`: each row's residuals under a ridge on all the others.

    That is its own residual over 1 - leverage. The `scatter` is of X; Y is (rows, targets).
    """
    if scatter.intercept:
        X = X - scatter.data_means()[:-1]
        Y = Y - np.average(Y, axis=0, weights=weights)
    weights = scatter.units.working_weights(weights)
    scales = scatter.units.working_columns(1.0)[:-1]
    for basis, diagonals in ridge_spectra(scatter, _RIDGE.strengths(1.0, scatter)[1], alphas):
        rotated = X @ (basis * scales).T
        pulls = rotated.T @ (weights[:, None] * Y)
        squares = rotated**2
        for diagonal in diagonals:
            leverage = weights * (squares @ diagonal + scatter.intercept / scatter.weight)
            yield (Y - rotated @ (diagonal[:, None] * pulls)) / (1 - leverage)[:, None]
