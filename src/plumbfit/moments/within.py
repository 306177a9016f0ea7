"""Between moments and level sums, which share the columns' scaling but not that of the weights."""

from dataclasses import replace

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.absorbed import Absorbed
from plumbfit.moments.kernel import EMPTY_EXPONENT, EXPONENT, ORIGIN
from plumbfit.moments.level_sums import LevelSums
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.native import quads as q
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.panel import address
from plumbfit.native.quads import PAIR, WIDTH


@kernel
def _restate(sums: Array, mass: Array, origins: Array, scales: Array, out: Array) -> None:
    origin = q.load(address(origins)), q.splat(0.0)
    scale = q.load(address(scales))
    for level in range(len(sums)):
        moved = q.scale(origin, mass[0, level], mass[1, level] if len(mass) > 1 else 0.0)
        high, low = q.tidy(q.subtract(q.load_pair(address(sums) + PAIR * level), moved))
        q.store_pair(address(out) + PAIR * level, (q.times(high, scale), q.times(low, scale)))


def framing(moments: Moments) -> tuple[Array, Array]:
    """(origins, scales) as quads. A column in the moments' frame is (value - origin)·scale."""
    width = len(moments.labels)
    table = np.zeros((2, WIDTH * q.quad_count(width)))
    table[:, :width] = moments.frame[[ORIGIN, EXPONENT], 1:]
    exponents = np.where(table[1] == EMPTY_EXPONENT, 0, table[1])
    weight = moments.frame[EXPONENT, 0]
    if abs(weight) > 600 or np.abs(exponents + weight).max() > 900:
        raise FitError("A column or the weights are too large or too small to sum. Rescale them.")
    return table[0].reshape(-1, WIDTH), np.exp2(-exponents).reshape(-1, WIDTH)


def in_frame(state: LevelSums, moments: Moments) -> LevelSums:
    """A copy with the moments' columns, origins and scales. The weights stay as they are."""
    if state.labels != moments.labels:
        state = state.mixed({label: {label: 1.0} for label in moments.labels})
    sums = q.new_pairs(*state.sums.shape[:2])
    for own, origins, scales, out in zip(state.sums, *framing(moments), sums, strict=True):
        _restate(own, state.mass, origins, scales, out)
    return replace(state, sums=sums)


def products_of(moments: Moments) -> Extended:
    """Of [1 columns], with the weights as they were given."""
    return Extended(moments.sums).ldexp(int(moments.frame[EXPONENT, 0]))


def with_products(moments: Moments, products: Extended, rows: int) -> Moments:
    """It undoes `products_of`."""
    return replace(moments, sums=products.ldexp(-int(moments.frame[EXPONENT, 0])).parts, rows=rows)


def within_moments(original: Moments, left: Moments, absorbed: Absorbed) -> Moments:
    """`left` has the products of what effects leave. What is no more than rounding becomes zero."""
    rounding = Scatter(original, original.labels, intercept=True).noise
    varies = np.append(False, left.sums[0].diagonal()[1:] > rounding**2)
    sums = left.sums * np.outer(varies, varies)
    sums[:, 0, 0] = left.sums[:, 0, 0]
    frame = left.frame.copy()
    frame[ORIGIN] = 0.0
    return replace(left, sums=sums, frame=frame, absorbed=absorbed, rounding=rounding)
