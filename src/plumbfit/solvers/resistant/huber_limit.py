"""Huber's estimate when its scale falls to zero, and its loss becomes the absolute residual."""

from functools import partial

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.passes import Rows, add_up
from plumbfit.solvers.resistant.huber_search import HuberSearch
from plumbfit.solvers.resistant.quantile_search import QuantileSearch
from plumbfit.solvers.resistant.search import find_planes


class _LeastAbsolute(QuantileSearch):
    takes_roots = True


def _outside(search: HuberSearch, block: Block) -> float:
    counts, roots = search.counts_and_roots(block)
    sizes = np.abs(search.coordinates.residuals(block, search.plane)) * roots
    return float(counts[sizes > search.c * search.least_scale].sum())


def settle_without_scale(search: HuberSearch, rows: Rows, title: str) -> None:
    """For a search that gave up. If only its sample had no scale, it starts again."""
    limit = _LeastAbsolute(search.coordinates, 0.5)
    rows = find_planes([limit], rows, title)
    search.plane = limit.plane
    search.is_flat = limit.may_have_twins
    search.outside = rows.fold(partial(_outside, search), add_up)
    if 2 * search.outside > search.coordinates.rows:
        search.start_again()
        find_planes([search], rows, title)
