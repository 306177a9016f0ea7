"""Coordinates in which the columns are orthonormal, so that float64 suffices for variances."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from plumbfit.moments.block import Block, Label
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.scatter import Scatter

_NUMBERS_AT_ONCE = 2**15


class Whitening:
    """Takes a row [1 x] to u, such that Σ w·u·uᵀ = I over the fitted rows, in scaled weights.

    If the parameters have covariance C in these coordinates, the fitted value has variance uᵀCu.
    """

    def __init__(self, scatter: Scatter, index: Mapping[Label, int]) -> None:
        self._index = index
        self._origin, self._exponent, self._intercept = (
            scatter.origin,
            scatter.exponent,
            scatter.intercept,
        )
        self._mean = (scatter.mean - np.ldexp(scatter.origin, -scatter.exponent)).high
        self._whitener, self._constant = scatter.factor.whitener(), 1 / math.sqrt(scatter.weight)

    def chunks(self, block: Block) -> Iterator[tuple[slice, Array, Array]]:
        """A few rows at a time: (which, u by column, their centred and scaled [terms, target])."""
        step = max(_NUMBERS_AT_ONCE // len(self._origin), 512)
        scales, mean = np.ldexp(1.0, -self._exponent)[:, None], self._mean[:, None]
        for rows, centred in block.matrices(self._index, self._origin, step):
            centred *= scales
            centred -= mean
            whitened = np.empty((len(self._whitener) + self._intercept, centred.shape[1]))
            whitened[: int(self._intercept)] = self._constant
            np.matmul(self._whitener, centred[:-1], out=whitened[int(self._intercept) :])
            yield rows, whitened, centred


def mixture_variances(whitened: Array, covariance: Array | None, variance: float) -> Array:
    """uᵀCu for each column u. With no `covariance`, C is `variance` times the identity."""
    weighted = whitened * variance if covariance is None else covariance @ whitened
    variances: Array = np.maximum(np.einsum("ij,ij->j", whitened, weighted), 0.0)
    return variances


def whitened_parameters(scatter: Scatter, mixtures: Extended | None) -> Array:
    """The u of each scaled parameter, by column; or of each row of `mixtures` of them.

    The intercept cancels heavily against the means, so this part is in extended precision.
    """
    factor = scatter.factor
    triangle = factor.triangle()
    u = Extended.of(np.zeros((factor.rank + 1, scatter.terms + 1)))
    u[1:, 1:] = triangle
    u[1:, 0] = -(triangle @ scatter.mean[:-1])
    u[0, 0] = 1.0
    lengths = np.sqrt(np.append(scatter.weight, factor.pivots[factor.kept]))
    whitened: Array = (u if mixtures is None else u @ mixtures.T).high / lengths[:, None]
    return whitened if scatter.intercept else whitened[1:]
