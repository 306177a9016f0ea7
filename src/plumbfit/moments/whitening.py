"""Coordinates in which the columns are orthonormal, so that float64 suffices for variances."""

from collections.abc import Iterator, Mapping

import numpy as np

from plumbfit.moments.block import Block, Label
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.native.threads import interruptibly

_NUMBERS_AT_ONCE = 2**15
_HARMLESS_INFLATION = 2e4  # float64 then keeps 11 digits of the products


class Whitening:
    """Takes a row [1 x] to u, such that Σ w·u·uᵀ = I over the fitted rows, in working weights.

    If the parameters have covariance C in these coordinates, the fitted value has variance uᵀCu.
    """

    def __init__(self, scatter: Scatter, index: Mapping[Label, int]) -> None:
        self._index = index
        self._intercept = int(scatter.intercept)
        scales = scatter.units.working_columns(1.0)
        whitener = scatter.factor.whitener()
        self._centre = scatter.mean.high / scales
        # One column for each term, the target and unused columns, and one row for each of u.
        self._matrix = np.zeros((self._intercept + len(whitener), len(scales) + 1))
        self._matrix[self._intercept :, :-2] = whitener * scales[:-1]
        self._offset = np.append(
            [scatter.weight**-0.5] * self._intercept, -whitener @ scatter.mean.parts[1, :-1]
        )

    def placed(self, block: Block) -> tuple[Array, Array, Array]:
        """(shifts, matrix, offset), such that u = matrix·(columns - shifts) + offset."""
        positions = block.positions(self._index)
        shifts, left = block.share_origin(self._centre, positions)
        return shifts, self._matrix[:, positions], self._offset - self._matrix[:, :-1] @ left

    def chunks(self, block: Block) -> Iterator[tuple[slice, Array]]:
        """A few rows at a time: (which, their u by column)."""
        shifts, matrix, offset = self.placed(block)
        offset = offset[:, None]
        dense_part, sparse_part = matrix[:, : len(shifts)], matrix[:, len(shifts) :]
        sparse = block.sparse.matrix() if block.sparse.width else None
        sparse_part = sparse_part.T.copy()
        for rows, centred in block.dense_chunks(
            shifts, max(_NUMBERS_AT_ONCE // len(self._centre), 256)
        ):
            whitened = dense_part @ centred
            whitened += offset
            if sparse is not None:
                whitened += (sparse[rows] @ sparse_part).T
            yield rows, whitened


def whitened_products(scatter: Scatter, reweighted: Moments) -> Array:
    """Σ w·u·uᵀ for the same rows under other weights, with u as `scatter` defines it."""
    if not reweighted.sums[0, 0, 0] > 0:
        return np.zeros((scatter.factor.rank + scatter.intercept,) * 2)
    factor = scatter.factor
    other = Scatter(reweighted, scatter.labels, scatter.intercept)
    exponents = (other.units.column_exponents - scatter.units.column_exponents)[:-1]
    inner = other.matrix[:-1, :-1].ldexp(exponents[:, None] + exponents)
    triangle = factor.triangle()
    whitener = factor.whitener()
    lengths = np.sqrt(factor.pivots[factor.kept])
    if (whitener**2 @ scatter.diagonal[:-1]).sum() < _HARMLESS_INFLATION:
        spread = interruptibly(len(whitener), lambda: whitener @ inner.high @ whitener.T)
    else:
        spread = (triangle @ inner @ triangle.T).high / np.outer(lengths, lengths)
    gap = (triangle @ (other.mean[:-1].ldexp(exponents) - scatter.mean[:-1])).high / lengths
    mean = np.append([scatter.weight**-0.5] * scatter.intercept, gap)
    products: Array = other.weight * np.outer(mean, mean)
    products[int(scatter.intercept) :, int(scatter.intercept) :] += spread
    return np.ldexp(products, other.units.weight_exponent, out=products)


def whitened_parameters(scatter: Scatter, basis: Extended | None) -> Array:
    """The u of each working parameter, by column; or of each row of a map from the parameters."""
    return _whitened(scatter, basis and scatter.units.working_map(basis))


def whitened_mixtures(scatter: Scatter, mixtures: Extended) -> tuple[Array, Array]:
    """(the u of each row of shares in the parameters, what puts its error in the data's units)."""
    working, scales = scatter.units.working_mixtures(mixtures)
    return _whitened(scatter, working), scales


def _whitened(scatter: Scatter, mixtures: Extended | None) -> Array:
    """The intercept cancels heavily against the means, so this part is in extended precision."""
    factor = scatter.factor
    triangle = factor.triangle()
    u = Extended(np.zeros((2, factor.rank + 1, scatter.terms + 1)))
    u.parts[:, 1:, 1:] = triangle.parts
    u.parts[:, 1:, 0] = -(triangle @ scatter.mean[:-1]).parts
    u.parts[0, 0, 0] = 1.0
    lengths = np.sqrt(np.append(scatter.weight, factor.pivots[factor.kept]))
    if mixtures is not None:
        u = u @ mixtures.T
    whitened: Array = u.high / lengths[:, None]
    return whitened if scatter.intercept else whitened[1:]
