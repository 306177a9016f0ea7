"""A faster way to the same answer for wide, well-conditioned data in memory.

Plain float64 products cost less than half of exact ones. They serve as a preconditioner: one more
pass, linear in the width, finds the exact gradient, and a Newton step restores every digit of the
coefficients. The moments keep about 15 digits, so the path is taken only when the columns are
independent enough for standard errors and updates to keep 10.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from plumbfit.moments.block import TARGET, Block
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.kernel import EXPONENT, ORIGIN, NotFiniteError
from plumbfit.moments.rowwise import residual_products
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.pipeline.census import Tally, merge_tallies
from plumbfit.pipeline.encoding import Encoder, SourceRows
from plumbfit.solvers.base import add_up
from plumbfit.sources.batch import Batch, Source

NARROWEST = 160  # terms; below that the exact kernel is as fast
_LARGEST_INFLATION = 5e4  # summed over the terms; times 1e-15, it bounds the errors' error
_SAMPLE_ROWS = 63


class _Unsuitable(Exception):
    pass


def _plain_tally(encoder: Encoder, origin: Array, batch: Batch) -> Tally:
    block, kept, census = encoder.encode(batch, trusting=True)
    if kept is not None or block.labels != (*range(len(origin) - 1), TARGET):
        raise _Unsuitable
    return Tally((Moments.of(block, origin),), census)


def _typical_row(block: Block) -> Array:
    sample = block.take(np.linspace(0, block.rows - 1, _SAMPLE_ROWS).astype(np.int64))
    return np.median(np.column_stack(sample.dense).astype(np.float64), axis=0)


def refined_fit(source: Source, encoder: Encoder) -> tuple[Tally, Scatter, Extended] | None:
    """(tally, its scatter, the exact parameters); None if the data needs the exact kernel."""
    intercept, wanted = encoder.design.intercept, encoder.wanted()
    first = encoder.encode(next(source.batches(wanted)), trusting=True).block
    if first.sparse.width or first.rows < 2 * len(first.labels):
        return None
    try:
        origin = _typical_row(first)
        tally = source.fold(wanted, partial(_plain_tally, encoder, origin), merge_tallies)
    except (_Unsuitable, NotFiniteError):
        return None
    [moments] = tally.folds
    scatter = Scatter(moments, moments.labels, intercept)
    whitener = scatter.factor.whitener()
    # Rounding was relative to the squares about the origin, which may exceed those about the mean.
    inflation = (
        np.einsum("ij,ij->j", whitener, whitener)
        @ np.maximum(moments.sums[0].diagonal()[1:], scatter.diagonal)[:-1]
    )
    if (
        scatter.factor.dependent
        or inflation > _LARGEST_INFLATION
        or np.abs(scatter.exponent).max() > 200
    ):
        return None

    rough = scatter.optimum().high
    work = partial(residual_products, mixture=np.append(-rough, 1.0))
    products = SourceRows(source, encoder, tally.census).fold(work, add_up)
    exponent = scatter.exponent
    scaled = products.ldexp(-exponent[-1] - np.concatenate([[0], exponent, exponent[-1:]]))
    whitened = np.einsum("ij,j", whitener, (scaled[1:-2] - scatter.mean[:-1] * scaled[0]).high)
    slopes, level = np.einsum("i,ij", whitened, whitener), scaled[0] / scatter.weight * intercept
    correction = Extended.of(np.append(0.0, slopes))
    correction[0] = level - scatter.mean[:-1] @ slopes
    parameters = correction.ldexp(scatter.unit_exponents) + rough
    rss = max(scaled.high[-1] - whitened @ whitened - scatter.weight * level.high**2, 0.0)

    residual_sum = 0.0 if intercept else scaled.high[0]
    _restate_target(moments, parameters, rss, residual_sum)
    return tally, Scatter(moments, moments.labels, intercept), parameters


def _restate_target(
    moments: Moments, parameters: Extended, rss: float, residual_sum: float
) -> None:
    """Rewrite the target's sums so that these moments, solved, give exactly this fit."""
    origin, exponent = moments.frame[ORIGIN, 1:], moments.frame[EXPONENT, 1:].astype(np.int64)
    point = parameters.copy()
    point[0] = parameters[0] + parameters[1:] @ origin[:-1] - origin[-1]
    point = point.ldexp(np.append(0, exponent[:-1]) - exponent[-1])
    sums = Extended(moments.sums)
    mixture = Extended.of(np.zeros(len(origin) + 1))
    mixture[:-1] = point
    # The residuals are orthogonal to the raw columns, and so not quite to the shifted ones.
    residual = Extended.of(np.append(1.0, -np.ldexp(origin[:-1], -exponent[:-1]))) * residual_sum
    column = (mixture @ sums)[:-1] + residual
    sums[-1, :-1] = sums[:-1, -1] = column
    sums[-1, -1] = (column + residual) @ point + rss
