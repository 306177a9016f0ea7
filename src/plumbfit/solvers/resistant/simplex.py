"""The least check loss of some rows, by the simplex method with Barrodale and Roberts' long steps.

The plane rests on as many rows as it has parameters, its *basis*. Each pivot lets one of them go,
and turns the plane for as long as the loss falls, past any number of rows.

Ties are broken as if each target had a tiny random part, whose residual is the row's *nudge*. So
the method cannot cycle, however many residuals are zero.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from plumbfit.native.compiled import WORK_PER_CALL, Array, helper, kernel
from plumbfit.solvers.resistant.selection import key_reaching

OPTIMAL, UNBOUNDED, UNFINISHED = range(3)
FREE = -1  # a place in the basis that no row has taken yet
# The entries of `totals`: the lengths of the steps, and those times the slope of the loss;
# the length of the last; and how many edges were level at the end.
TRAVEL, GAIN, _LAST_STEP, LEVEL_EDGES = range(4)
_DRIFT = 2.0**-42  # of a residual, for each unit of travel
_ANY_STEP = 1e200
_SMALLEST_PIVOT = 2.0**-34
_PIVOTS_PER_PARAMETER = 300
_ROWS_AT_ONCE = 1024


class Simplex(NamedTuple):
    rows: Array  # whitened, by column
    lengths: Array
    weights: Array
    residuals: Array
    nudges: Array
    sides: Array  # 1 above the plane and -1 below. A row of the basis keeps the last that it had
    pull: Array  # the gradient of the loss, negated, with each row on its side
    basis: Array
    edges: Array  # each moves the plane by 1 at one row of the basis, and by 0 at the others
    moves: Array  # so far: of the plane, and of that of the nudges
    totals: Array


def sides_of(residuals: Array, nudges: Array) -> Array:
    sides: Array = np.copysign(1.0, np.where(residuals == 0, nudges, residuals))
    return sides


@helper
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@helper
def _put_on_side(simplex: Simplex, row: int, side: float) -> None:
    change = (side - simplex.sides[row]) / 2 * simplex.weights[row]
    simplex.sides[row] = side
    for j in range(len(simplex.pull)):
        simplex.pull[j] += change * simplex.rows[j, row]


@helper
def _steepest_edge(simplex: Simplex, noise: float) -> tuple[int, float, float]:
    """(its place, or -1; which way along it; how fast the loss falls).

    A level edge counts if it leads down, so that of several optima the lowest is found.
    """
    best, best_way, best_fall, best_rank = -1, 0.0, 0.0, -math.inf
    simplex.totals[LEVEL_EDGES] = 0.0
    for place in range(len(simplex.basis)):
        row, edge = simplex.basis[place], simplex.edges[place]
        length = math.sqrt(_dot(edge, edge))
        pull = _dot(simplex.pull, edge)
        rise = edge[0]
        for j in range(1, len(edge)):
            rise += edge[j] * 1e-6 / math.sqrt(j + math.pi)
        for way in 1.0, -1.0:
            fall = way * pull
            if row != FREE and simplex.sides[row] == way:
                fall -= simplex.weights[row]
            is_level = abs(fall) <= noise * length
            simplex.totals[LEVEL_EDGES] += is_level
            rank = fall / length + (1e300 if row == FREE else 0.0)
            if (way * rise < 0 if is_level else fall > 0) and rank > best_rank:
                best, best_way, best_fall, best_rank = place, way, fall, rank
    return best, best_way, best_fall


@helper
def _find_rates(rows: Array, edge: Array, way: float, rates: Array) -> None:
    """How fast the plane rises at each row. A stretch of them at a time stays in the cache."""
    for start in range(0, len(rates), _ROWS_AT_ONCE):
        own = rates[start : start + _ROWS_AT_ONCE]
        for row in range(len(own)):
            own[row] = 0.0
        for j in range(len(edge)):
            share, column = way * edge[j], rows[j, start:]
            for row in range(len(own)):
                own[row] += share * column[row]


@helper
def _first_to_stop(
    simplex: Simplex, rates: Array, need: float, limit: float, floor: float, room: Array
) -> int:
    """The row at which the loss stops falling, or -1 if that is not within `limit`."""
    residuals, sides, lengths = simplex.residuals, simplex.sides, simplex.lengths
    keys, masses, found = room[0], room[1], room[2]
    count = 0
    for row in range(len(rates)):
        rate = rates[row] * sides[row]
        found[np.uint64(count)] = row
        count += (abs(residuals[row]) <= limit * rate) & (rate > floor * lengths[row])
    # The tied rows come first, in the order of their nudges.
    for takes_all in False, True:
        values = residuals if takes_all else simplex.nudges
        taken = 0
        total = 0.0
        for at in range(count):
            row = int(found[at])
            if takes_all or residuals[row] == 0.0:
                keys[taken] = values[row] / rates[row]
                masses[taken] = simplex.weights[row] * abs(rates[row])
                total += masses[taken]
                taken += 1
        if taken and total >= need:
            key = key_reaching(keys, masses, taken, need)
            for at in range(count):
                row = int(found[at])
                if (takes_all or residuals[row] == 0.0) and values[row] / rates[row] == key:
                    return row
    return -1


@helper
def _entering(simplex: Simplex, rates: Array, need: float, length: float, room: Array) -> int:
    """Most steps are about as short as the last, so it looks nearby first."""
    last = simplex.totals[_LAST_STEP] / length
    for limit in 4 * last, 64 * last, _ANY_STEP:
        row = _first_to_stop(simplex, rates, need, limit, _SMALLEST_PIVOT * length, room)
        if row >= 0:
            break
    return row


@helper
def _advance(simplex: Simplex, rates: Array, step: float, nudge: float) -> None:
    residuals, nudges, lengths = simplex.residuals, simplex.nudges, simplex.lengths
    drift = _DRIFT * simplex.totals[TRAVEL]
    for row in range(len(rates)):
        residual = residuals[row] - step * rates[row]
        residuals[row] = residual if abs(residual) > drift * lengths[row] else 0.0
        nudges[row] -= nudge * rates[row]
    for row in simplex.basis:
        if row != FREE:
            residuals[row] = nudges[row] = 0.0
    sides = simplex.sides
    for row in range(len(rates)):  # whose use is over
        rates[row] = (residuals[row] if residuals[row] != 0.0 else nudges[row]) * sides[row]
    for row in range(len(rates)):
        if rates[row] < 0:
            _put_on_side(simplex, row, -sides[row])


@helper
def _exchange(simplex: Simplex, place: int, entering: int) -> None:
    edges = simplex.edges
    row = simplex.rows[:, entering].copy()
    pivot = _dot(edges[place], row)
    for j in range(len(row)):
        edges[place, j] /= pivot
    for other in range(len(row)):
        share = _dot(edges[other], row) if other != place else 0.0
        for j in range(len(row)):
            edges[other, j] -= share * edges[place, j]
    simplex.basis[place] = entering


@kernel
def _pivot(simplex: Simplex, noise: float, most: int, room: Array) -> int:
    rates = room[3]
    totals = simplex.totals
    for _ in range(most):
        place, way, fall = _steepest_edge(simplex, noise)
        if place < 0:
            return OPTIMAL
        edge = simplex.edges[place]
        length = math.sqrt(_dot(edge, edge))
        if simplex.basis[place] != FREE:
            _put_on_side(simplex, simplex.basis[place], -way)
        _find_rates(simplex.rows, edge, way, rates)
        entering = _entering(simplex, rates, fall - noise * length, length, room)
        if entering < 0:
            return UNBOUNDED
        step = simplex.residuals[entering] / rates[entering]
        nudge = simplex.nudges[entering] / rates[entering]
        for j in range(len(edge)):
            simplex.moves[0, j] += step * way * edge[j]
            simplex.moves[1, j] += nudge * way * edge[j]
        totals[TRAVEL] += step * length
        totals[GAIN] += step * fall
        totals[_LAST_STEP] = step * length or totals[_LAST_STEP]
        _exchange(simplex, place, entering)
        _advance(simplex, rates, step, nudge)
    return UNFINISHED


def minimised(
    rows: Array,
    weights: Array,
    residuals: Array,
    nudges: Array,
    quantile: float,
    pull: Array,
    noise: float,
) -> tuple[Simplex, int]:
    """The state at the end, and how it ended. `pull` is that of other rows, which keep their sides.

    `noise` is the rounding in the whole pull.
    """
    size, count = rows.shape
    sides = sides_of(residuals, nudges)
    forces = weights * (quantile - (sides < 0))
    simplex = Simplex(
        rows,
        np.sqrt(np.einsum("ij,ij->j", rows, rows)),
        weights,
        residuals,
        nudges,
        sides,
        pull + np.einsum("ij,j->i", rows, forces),
        np.full(size, FREE),
        np.eye(size),
        np.zeros((2, size)),
        np.zeros(4),
    )
    room = np.empty((4, count))
    most = _PIVOTS_PER_PARAMETER * (size + 10)
    at_once = min(WORK_PER_CALL // (size * (count + size)) + 1, most)
    for _ in range(0, most, at_once):
        if (ending := _pivot(simplex, noise, at_once, room)) != UNFINISHED:
            break
    return simplex, ending
