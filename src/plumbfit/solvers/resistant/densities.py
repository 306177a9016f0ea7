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


def _products(
    bandwidths: dict[QuantileSearch, float], is_weighted: bool, block: Block
) -> list[Moments]:
    """Under the kernel of each and then, if the rows are weighted, under none."""
    each = []
    for search, bandwidth in bandwidths.items():
        residuals, weights = _weighted_residuals(search, block)
        squares = weights * weights * copies(block)
        near = np.flatnonzero(np.abs(residuals) < _WIDEST * bandwidth)
        densities = np.exp(-0.5 * (residuals[near] / bandwidth) ** 2)
        each.append(
            replace(replace(block, extras={}).take(near), weights=densities * squares[near])
        )
    return list(map(Moments.of, each + [replace(block, weights=squares)] * is_weighted))


def _merged_products(parts: list[list[Moments]]) -> list[Moments]:
    return list(map(merge, zip(*parts, strict=True)))


def _doubts(search: QuantileSearch, kernel: _Kernel) -> tuple[Note, ...]:
    rows, size = search.coordinates.rows, search.coordinates.size
    if not kernel.spread:
        text = "At least half of the residuals are alike, so their density is unknown"
        return (Note(f"{text}, and there are no standard errors.", warns=True),)
    notes = []
    if kernel.tied > max(2 * size, _MANY_TIED * rows):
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
    if bandwidths:
        moments = rows.fold(partial(_products, bandwidths, is_weighted), _merged_products)
        products = [whitened_products(scatter, own) for own in moments]
        weight = scatter.units.working_weights(1.0)
        meat = products[-1] if is_weighted else np.eye(len(products[0])) * weight
        for (search, bandwidth), densities in zip(bandwidths.items(), products, strict=False):
            bread = np.linalg.inv(densities) * (bandwidth * math.sqrt(math.tau))
            matrix = search.quantile * (1 - search.quantile) * bread @ meat @ bread
            errors[search] = Errors("by a kernel", matrix, noise=kernels[search].spread ** 2)
    return [(errors.get(search), _doubts(search, kernels[search])) for search in searches]
