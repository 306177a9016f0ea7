"""The moments of what the effects leave of each column. No row is demeaned.

They are ZᵀZ - SᵀA - AᵀR, for the sums S, effects A and residual R = S - G·A. The error of that is
the square of the error in A, and all of it is taken in double-double.
"""

from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from plumbfit.moments.factor import Factor
from plumbfit.native import quads as q
from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.extended import Extended, mirrored
from plumbfit.native.panel import address
from plumbfit.native.quads import PAIR, QUAD, WIDTH
from plumbfit.native.threads import do_all
from plumbfit.solvers.effects.elimination import MOST_LEVELS, Elimination
from plumbfit.solvers.effects.equations import Equations, extended
from plumbfit.solvers.effects.gradients import Gradients, not_converged

TOLERANCE = 1e-21  # the share of a column's remaining squares that the effects may still explain
_FLOOR = 1e-42  # the same, of its squares before any effects; far below their rounding
_ROUGH_FLOOR = 1e-26  # and that which a residual in float64 can show
_UNEQUAL, _VERY_UNEQUAL = 1e3, 1e7  # see `Equations.inequality`
_MOST_ROUNDS = 12
_LEVELS_PER_TASK = 2**15


@kernel
def _add_products(left: Array, right: Array, out: Array) -> None:
    to = address(out)
    for level in range(len(left)):
        own = q.load_pair(address(right) + PAIR * level)
        for lane in range(WIDTH):
            at = address(left) + PAIR * level + 8 * lane
            q.add_to(to + PAIR * lane, q.scale(own, v.read(at), v.read(at + QUAD)))
        if level % 16 == 15:
            for lane in range(WIDTH):
                q.store_pair(to + PAIR * lane, q.tidy(q.load_pair(to + PAIR * lane)))


def upper_products(left: Array, right: Array) -> Extended:
    """leftᵀ·right on and above the diagonal, for tables of pairs."""
    quads, levels, *_ = left.shape
    step = max(_LEVELS_PER_TASK * quads, -(-levels // 8))
    slabs = [slice(start, start + step) for start in range(0, levels, step)]
    outs = q.new_pairs(len(slabs), quads, WIDTH * quads)
    do_all([
        partial(_add_products, left[a, own], right[b, own], out[b, WIDTH * a : WIDTH * (a + 1)])
        for own, out in zip(slabs, outs, strict=True)
        for a, b in combinations_with_replacement(range(quads), 2)
    ])  # fmt: skip
    return q.from_pairs(q.total(outs), WIDTH * quads)


def symmetric(upper: Extended, size: int) -> Extended:
    return Extended(mirrored(upper.parts[:, :size, :size]))


def _tolerance(within: Extended) -> float:
    """Where columns are nearly collinear, what is left of their mixtures must be right too."""
    squares = within.high.diagonal()
    pivots = Factor.of(within, len(squares)).pivots
    least = (pivots[squares > 0] / squares[squares > 0]).min(initial=1.0)
    return TOLERANCE * min(1.0, 1e6 * float(least))


def _allowed(tolerance: float, squares: Array, floor: Array, explained: Array) -> Array:
    """float64 shows only so much progress, and the next round takes up the rest."""
    left = np.maximum(squares - explained, 1e-3 * squares)
    allowed: Array = np.maximum(np.maximum(tolerance * left, floor) / 2, 1e-26 * explained)
    return allowed


def _evaluated(
    equations: Equations, sums: Array, effects: Array, is_rough: bool
) -> tuple[Array, Extended]:
    """(R, SᵀA + AᵀR). It sets the largest factor's effects."""
    residuals = q.new_pairs(len(sums), equations.rest)
    for quad, residual in enumerate(residuals):
        extended(residual)[:] = equations.residual(sums[quad], effects[quad], is_rough)
    explained = upper_products(sums, effects)
    if equations.rest and not is_rough:
        explained += upper_products(effects[:, : equations.rest], residuals)
    return residuals, explained


def solved(equations: Equations, sums: Array, products: Extended) -> tuple[Array, Extended]:
    """(the effects on each column, what they leave of the columns' `products`).

    Each round solves in float64 for a residual that is taken in double-double.
    """
    size = products.shape[0]
    effects = q.new_pairs(*sums.shape[:2])
    own = effects[:, : equations.rest]
    inequality = equations.inequality()
    is_direct = inequality > _VERY_UNEQUAL and equations.rest <= MOST_LEVELS
    solver = Elimination(equations) if is_direct else Gradients(equations)
    # An error costs few squares on a light row, whose effects must be right all the same.
    strictness = (_UNEQUAL / max(inequality, _UNEQUAL)) ** 2

    def by_quad(matrix: Extended) -> Array:
        squares = np.maximum(matrix.high.diagonal(), 0.0)
        return np.pad(squares, (0, -size % WIDTH)).reshape(-1, WIDTH)

    floors = np.maximum(_FLOOR * by_quad(products), 1e-300)
    for number in range(_MOST_ROUNDS):
        is_rough = not number and equations.rest > 0
        residuals, explained = _evaluated(equations, sums, effects, is_rough)
        within = products - symmetric(explained, size)
        tolerance = strictness * _tolerance(within) if equations.rest else TOLERANCE
        has_converged = not is_rough
        for quad, squares in enumerate(by_quad(within)):
            right = residuals[quad, :, 0].copy()
            floor = floors[quad] * (_ROUGH_FLOOR / _FLOOR if is_rough else 1)
            if not (solver.remaining(right) <= np.maximum(tolerance * squares, floor)).all():
                has_converged = False
                step = solver.solve(right, partial(_allowed, tolerance, squares, floor))
                extended(own[quad])[:] = extended(own[quad]) + step
        if has_converged:
            return effects, within
    raise not_converged()
