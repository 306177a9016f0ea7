"""The errors of quantiles, by Powell's kernel sandwich with Hall and Sheather's bandwidth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from plumbfit.inference.errors import Errors
from plumbfit.moments import ranks
from plumbfit.moments.block import Block
from plumbfit.moments.passes import Rows, add_up
from plumbfit.moments.precision import FLOAT64_PRECISION
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.moments.whitening import whitened_products
from plumbfit.native.compiled import Array
from plumbfit.notes import Note
from plumbfit.solvers.resistant.coordinates import copies
from plumbfit.solvers.resistant.quantile_search import QuantileSearch
from plumbfit.words import counted

_NORMAL = NormalDist()
_QUARTILES = np.array([0.25, 0.75])
_FEW_BEYOND = 5  # rows for each parameter
_WIDEST = 9  # bandwidths, beyond which a row adds less than rounding does
_MANY_TIED = 0.05
_SELF_MADE = 0.35  # the share of a density that the rows on the plane may supply, among many rows
_BLIND_SHARE = 0.1  # wide, since the kernel mixes a little of each direction into the others
_TOO_FEW = Note(
    "Some terms rest on too few rows near this quantile, through a rare level, uneven weights or "
    "little data, so they have no standard errors.",
    warns=True,
)


class _Spread(NamedTuple):
    census: ranks.Census
    sums: Array  # of the residuals, of their squares, and of those that are zero


def _weighted_residuals(search: QuantileSearch, block: Block) -> tuple[Array, Any]:
    """With the weight of one copy of each row, or of all."""
    weights = search.coordinates.units.working_weights(1.0)
    if block.weights is not None:
        weights = weights * block.weights / block.extras.get("frequencies", 1.0)
    residuals = search.residuals(block)
    residuals *= weights
    return residuals, weights


def _spreads(
    open_ones: Sequence[tuple[QuantileSearch, ranks.QuantileSearch]], block: Block
) -> list[_Spread]:
    spreads = []
    counts = block.extras.get("frequencies")
    for search, quartiles in open_ones:
        residuals, _ = _weighted_residuals(search, block)
        counted = residuals if counts is None else residuals * counts
        tied = np.count_nonzero(residuals == 0) if counts is None else counts[residuals == 0].sum()
        sums = np.array([counted.sum(), np.einsum("i,i", counted, residuals), tied])
        spreads.append(_Spread(quartiles.census(residuals, counts), sums))
    return spreads


def _merged_spreads(parts: list[list[_Spread]]) -> list[_Spread]:
    return [
        _Spread(
            ranks.merge_censuses([own.census for own in alike]), add_up([own.sums for own in alike])
        )
        for alike in zip(*parts, strict=True)
    ]


def _span(quantile: float, rows: int) -> float:
    """The bandwidth for noise of standard deviation 1."""
    z = _NORMAL.inv_cdf(quantile)
    shape = 1.5 * _NORMAL.pdf(z) ** 2 / (2 * z * z + 1)
    half = (_NORMAL.inv_cdf(0.975) ** 2 * shape / rows) ** (1 / 3)
    while half >= min(quantile, 1 - quantile):
        half /= 2
    return _NORMAL.inv_cdf(quantile + half) - _NORMAL.inv_cdf(quantile - half)


class _Kernel(NamedTuple):
    spread: float  # of the residuals; 0 if it is no more than rounding
    tied: float  # rows


def _kernels(searches: Sequence[QuantileSearch], rows: Rows) -> dict[QuantileSearch, _Kernel]:
    open_ones = [(search, ranks.QuantileSearch(_QUARTILES, rows.length)) for search in searches]
    kernels = {}
    while open_ones:
        spreads = rows.fold(partial(_spreads, open_ones), _merged_spreads)
        for (search, quartiles), (census, sums) in zip(open_ones, spreads, strict=True):
            if (found := quartiles.narrow(census)) is not None:
                count = search.coordinates.rows
                total, squares, tied = sums
                variance = max(squares - total * total / count, 0.0) / max(count - 1, 1)
                spread = min(math.sqrt(variance), (found[1] - found[0]) / 1.34)
                rounding = (
                    2 * FLOAT64_PRECISION * search.typical * search.coordinates.weight / count
                )
                kernels[search] = _Kernel(spread if spread > rounding else 0.0, tied)
        open_ones = [own for own in open_ones if own[0] not in kernels]
    return kernels


def _has_ties(search: QuantileSearch, kernel: _Kernel) -> bool:
    return kernel.tied > max(2 * search.coordinates.size, _MANY_TIED * search.coordinates.rows)


class _Products(NamedTuple):
    # Under the kernel of each and then, if the rows are weighted, under none.
    moments: list[Moments]
    on_planes: Array  # for each, the whitened products of the rows that it passes through


def _products(
    bandwidths: dict[QuantileSearch, float], is_weighted: bool, block: Block
) -> _Products:
    each, on_planes = [], []
    for search, bandwidth in bandwidths.items():
        residuals, weights = _weighted_residuals(search, block)
        squares = weights * weights * copies(block)
        near = np.flatnonzero(np.abs(residuals) < _WIDEST * bandwidth)
        densities = np.exp(-0.5 * (residuals[near] / bandwidth) ** 2)
        each.append(
            replace(replace(block, extras={}).take(near), weights=densities * squares[near])
        )
        on = np.flatnonzero(residuals == 0)
        whitened = search.coordinates.whitened(block.take(on))
        on_planes.append(whitened * squares[on] @ whitened.T)
    each += [replace(block, weights=squares)] * is_weighted
    return _Products(list(map(Moments.of, each)), np.array(on_planes))


def _merged_products(parts: list[_Products]) -> _Products:
    moments, on_planes = zip(*parts, strict=True)
    return _Products(list(map(merge, zip(*moments, strict=True))), add_up(list(on_planes)))


def _self_made(densities: Array, meat: Array, on_plane: Array, rows: int) -> Array | None:
    """The directions along which the density is mostly that of the rows that fix the plane.

    Their residuals are 0 whatever the noise, so the errors there would be far too small. A
    few rows can also huddle by chance, so the share is averaged with that in the usual density.
    """
    inverse = np.linalg.inv(meat)
    usual = inverse * (len(meat) / np.sum(inverse * densities))
    shares, directions = np.linalg.eig((np.linalg.inv(densities) + usual) / 2 @ on_plane)
    # Among few rows, the kernel is so wide that the errors are too large anyway.
    found = directions[:, shares.real > min(_SELF_MADE + 4 * len(meat) / rows, 0.999)]
    if not found.size:
        return None
    # Rounding can give equal shares a pair of complex directions.
    basis: Array = np.linalg.qr(found.real + found.imag)[0]
    return basis


def _doubts(search: QuantileSearch, kernel: _Kernel) -> tuple[Note, ...]:
    rows, size = search.coordinates.rows, search.coordinates.size
    if not kernel.spread:
        text = "At least half of the residuals are alike, so their density is unknown"
        return (Note(f"{text}, and there are no standard errors.", warns=True),)
    notes = []
    if _has_ties(search, kernel):
        text = (
            f"The fit passes through {counted(int(kernel.tied), 'row')}. These standard errors "
            "assume a target without such ties, so they are only a rough guide."
        )
        notes.append(Note(text))
    if min(search.quantile, 1 - search.quantile) * rows < _FEW_BEYOND * size:
        notes.append(Note("Few rows lie beyond this quantile, so its standard errors are rough."))
    return tuple(notes)


def kernel_errors(
    searches: Sequence[QuantileSearch], scatter: Scatter, rows: Rows, is_weighted: bool
) -> list[tuple[Errors | None, tuple[Note, ...]]]:
    """For each, with what there is to say of them."""
    kernels = _kernels(searches, rows)
    bandwidths = {
        search: kernel.spread * _span(search.quantile, scatter.rows)
        for search, kernel in kernels.items()
        if kernel.spread
    }
    errors = {}
    notes = {search: _doubts(search, kernels[search]) for search in searches}
    if bandwidths:
        sums = rows.fold(partial(_products, bandwidths, is_weighted), _merged_products)
        products = [whitened_products(scatter, own) for own in sums.moments]
        weight = scatter.units.working_weights(1.0)
        meat = products[-1] if is_weighted else np.eye(len(products[0])) * weight
        for search, densities, on_plane in zip(bandwidths, products, sums.on_planes, strict=False):
            kernel = kernels[search]
            bread = np.linalg.inv(densities) * (bandwidths[search] * math.sqrt(math.tau))
            matrix = search.quantile * (1 - search.quantile) * bread @ meat @ bread
            blind = None
            if not _has_ties(search, kernel):
                blind = _self_made(densities, meat, on_plane, scatter.rows)
            errors[search] = Errors(
                "by a kernel", matrix, blind, _BLIND_SHARE, noise=kernel.spread**2
            )
            notes[search] += (_TOO_FEW,) * (blind is not None)
    return [(errors.get(search), notes[search]) for search in searches]
