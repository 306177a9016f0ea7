"""Coordinates in which the columns are orthonormal, so that float64 suffices for variances."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from plumbfit.moments.block import Block, Label
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.scatter import Scatter

_NUMBERS_AT_ONCE = 2**15
_HARMLESS_INFLATION = 2e4  # float64 then keeps 11 digits of the products


class Whitening:
    """Takes a row [1 x] to u, such that Σ w·u·uᵀ = I over the fitted rows, in scaled weights.

    If the parameters have covariance C in these coordinates, the fitted value has variance uᵀCu.
    """

    def __init__(self, scatter: Scatter, index: Mapping[Label, int]) -> None:
        self._index, self._intercept = index, int(scatter.intercept)
        scales, whitener = np.ldexp(1.0, -scatter.exponent), scatter.factor.whitener()
        self._centre = scatter.mean.high / scales
        # One column for each term, the target and unused columns, and one row for each of u.
        self._matrix = np.pad(whitener * scales[:-1], [(self._intercept, 0), (0, 2)])
        self._offset = np.append(
            [scatter.weight**-0.5] * self._intercept, -whitener @ scatter.mean.parts[1, :-1]
        )

    def chunks(self, block: Block) -> Iterator[tuple[slice, Array]]:
        """A few rows at a time: (which, their u by column)."""
        positions, width = block.positions(self._index), block.dense_width
        shifts, left = block.spread(self._centre, positions)
        offset = (self._offset - self._matrix[:, :-1] @ left)[:, None]
        dense_part, sparse_part = np.hsplit(self._matrix[:, positions], [width])
        sparse, sparse_part = (
            block.sparse.matrix() if block.sparse.width else None,
            sparse_part.T.copy(),
        )
        for rows, centred in block.dense_chunks(
            shifts, max(_NUMBERS_AT_ONCE // len(self._centre), 256)
        ):
            whitened = dense_part @ centred
            whitened += offset
            if sparse is not None:
                whitened += (sparse[rows] @ sparse_part).T
            yield rows, whitened


def whitened_products(scatter: Scatter, other: Scatter) -> Array:
    """Σ w·u·uᵀ for the same rows under the weights of `other`, with u as `scatter` defines it."""
    factor, exponents = scatter.factor, (other.exponent - scatter.exponent)[:-1]
    inner = other.matrix[:-1, :-1].ldexp(exponents[:, None] + exponents)
    triangle, whitener, lengths = (
        factor.triangle(),
        factor.whitener(),
        np.sqrt(factor.pivots[factor.kept]),
    )
    if (whitener**2 @ scatter.diagonal[:-1]).sum() < _HARMLESS_INFLATION:
        spread = whitener @ inner.high @ whitener.T
    else:
        spread = (triangle @ inner @ triangle.T).high / np.outer(lengths, lengths)
    gap = (triangle @ (other.mean[:-1].ldexp(exponents) - scatter.mean[:-1])).high / lengths
    mean = np.append([scatter.weight**-0.5] * scatter.intercept, gap)
    products: Array = np.pad(spread, (int(scatter.intercept), 0)) + other.weight * np.outer(
        mean, mean
    )
    return np.ldexp(products, other.weight_exponent, out=products)


class Covariance(NamedTuple):
    """Of the parameters, in whitened coordinates."""

    noise_variance: float
    matrix: Array | None  # None for `noise_variance` times the identity
    blind: Array | None  # see `Solution`
    from_scores: bool  # so it is zero wherever the residuals happen to be

    def variances(self, whitened: Array) -> Array:
        """uᵀCu for each column u; NaN if that leaves out some of its noise, or all of it."""
        lengths: Array = np.einsum("ij,ij->j", whitened, whitened)
        if self.matrix is None:
            return lengths * self.noise_variance
        variances: Array = np.maximum(np.einsum("ij,ij->j", whitened, self.matrix @ whitened), 0.0)
        if self.from_scores:
            variances[variances < 1e-13 * self.noise_variance * lengths] = np.nan
        if self.blind is not None:
            variances[((self.blind.T @ whitened) ** 2).sum(axis=0) > 1e-6 * lengths] = np.nan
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
