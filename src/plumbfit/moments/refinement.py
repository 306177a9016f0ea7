"""A faster way to the same answer for wide, well-conditioned data in memory.

Plain float64 products cost less than half of exact ones. They serve as a preconditioner: one more
pass, linear in the width, finds the exact gradient, and a Newton step restores every digit of the
coefficients. The moments keep about 15 digits, so the path is taken only when the columns are
independent enough for standard errors and updates to keep 10.
"""

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.factor import Factor
from plumbfit.moments.kernel import EXPONENT, ORIGIN, NotFiniteError
from plumbfit.moments.rowwise import residual_products
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended

_NARROWEST = 96  # terms; below that the exact kernel is as fast
_LEAST_WORK = 1e8  # rows · terms², below which the extra steps cost more than they save
_LARGEST_INFLATION = 5e4  # summed over the terms; times 1e-15, it bounds the errors' error
_SAMPLE_ROWS = 96
_SAMPLE_COLUMNS = 32


def _sample(block: Block) -> Array:
    """Rows from all over the block, as (columns, rows)."""
    rows = np.linspace(0, block.rows - 1, _SAMPLE_ROWS).astype(np.int64)
    return np.vstack([array[rows].T for array in block.dense], dtype=np.float64)


def _looks_collinear(sample: Array) -> bool:
    """A glance at a few columns, which often saves a pass that would be thrown away."""
    first = len(sample) // 3
    block = Block(
        _SAMPLE_ROWS,
        [sample[first : first + _SAMPLE_COLUMNS].T],
        tuple(range(_SAMPLE_COLUMNS)),
        (0.0,) * _SAMPLE_COLUMNS,
    )
    scatter = Scatter(Moments.of(block), block.labels, intercept=True)
    pivots = scatter.factor.pivots  # 0 for a rare column that the sample missed
    return bool((scatter.diagonal[:-1][pivots > 0] / pivots[pivots > 0]).sum() > _LARGEST_INFLATION)


def refined_moments(block: Block, intercept: bool) -> tuple[Moments, Extended] | None:
    """The moments and their exact optimum; None if the data needs the exact kernel."""
    terms = len(block.labels) - 1
    if terms < _NARROWEST or block.rows < max(2 * terms, _LEAST_WORK / terms**2):
        return None
    try:
        sample = _sample(block)
        if not np.isfinite(sample).all() or _looks_collinear(sample):
            return None
        moments = Moments.of(block, np.median(sample[:, ::3], axis=1), threaded=True)
    except NotFiniteError:
        return None
    scatter = Scatter(moments, moments.labels, intercept)
    factor = Factor.of(scatter.matrix, scatter.terms, scatter.noise, rough=True)
    whitener = factor.whitener()
    # Rounding was relative to the squares about the origin, which may exceed those about the mean.
    squares = np.maximum(moments.sums[0].diagonal()[1:], scatter.diagonal)[:-1]
    inflation = np.einsum("ij,ij->j", whitener, whitener) @ squares
    extreme = np.abs(scatter.units.column_exponents).max() > 200
    if factor.dependent or inflation > _LARGEST_INFLATION or extreme:
        return None

    rough = scatter.parameters(factor.regression(scatter.terms)).high
    products = residual_products(block, np.append(-rough, 1.0))
    exponent = scatter.units.column_exponents
    scaled = products.ldexp(-exponent[-1] - np.concatenate([[0], exponent, exponent[-1:]]))
    whitened = np.einsum("ij,j", whitener, (scaled[1:-2] - scatter.mean[:-1] * scaled[0]).high)
    slopes = np.einsum("i,ij", whitened, whitener)
    level = scaled[0] / scatter.weight * intercept
    correction = Extended.of(np.append(0.0, slopes))
    correction[0] = level - scatter.mean[:-1] @ slopes
    parameters = scatter.units.data_parameters(correction) + rough
    rss = max(scaled.high[-1] - whitened @ whitened - scatter.weight * level.high**2, 0.0)

    residual_sum = 0.0 if intercept else scaled.high[0]
    _restate_target(moments, parameters, rss, residual_sum)
    return moments, parameters


def _restate_target(
    moments: Moments, parameters: Extended, rss: float, residual_sum: float
) -> None:
    """Rewrite the target's sums so that these moments, solved, give exactly this fit."""
    origin = moments.frame[ORIGIN, 1:]
    exponent = moments.frame[EXPONENT, 1:].astype(np.int64)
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
