"""What every pass of a search does with a panel of rows, so that it reads each row once."""

from typing import NamedTuple

import numpy as np

from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.hashing import scrambled
from plumbfit.native.pairs import add, lanes_sum_error, multiply
from plumbfit.native.panel import COLUMN, ROWS, STEP, address, aligned, gather, upcoming

PROBES = 4
# The rows of `Reader.room`. A weight has the copies multiplied in. A length is that of the whitened
# row, roughly. The chance is that of a plain draw, until a pass changes it.
RESIDUAL, LENGTH, WEIGHT, COPIES, CHANCE, FACTOR, _LOW, _SHADOW = range(8)
ROOM = _SHADOW + PROBES, COLUMN // 8
ANYWHERE = 0.25  # of a plain draw, which keeps a long step from running away


class Reader(NamedTuple):
    """One block and one plane. Columns count the block's own, after one for the constant."""

    rows: int
    addresses: Array
    sparse: tuple[Array, Array, Array]
    shares: Array  # in a residual: highs and lows
    shifts: Array  # of the dense columns, for all but the residual
    probes: Array  # for each column: its shares in the whitened row's shadows
    weights: Array  # these two are empty if all are 1
    copies: Array
    odds: Array  # the unit of weight; and the chance for each unit of leverage, weight and copies
    usual_squares: float  # of a whitened row, which steady the rough lengths
    seed: np.uint64
    memory: Array
    room: Array
    ahead: Array


@kernel
def read_panel(reader: Reader, start: int) -> int:
    """Fill the room for the rows from `start`, and count them. Residuals keep every digit."""
    count = min(ROWS, reader.rows - start)
    panel, room, ahead = aligned(reader.memory), reader.room, reader.ahead
    shares, shifts, probes = reader.shares, reader.shifts, reader.probes
    gather(reader.addresses, start, count, panel)
    upcoming(reader.addresses, start + 2 * ROWS, ROWS, ahead)
    for at in range(0, 8 * count, STEP):
        high, low = v.splat(shares[0, 0]), v.splat(shares[1, 0])
        a, b = v.splat(probes[0, 0]), v.splat(probes[0, 1])
        c, d = v.splat(probes[0, 2]), v.splat(probes[0, 3])
        for j in range(len(shifts)):
            v.prefetch(ahead[j] + at)
            x = v.load(panel + j * COLUMN + at)
            share = v.splat(shares[0, j + 1])
            product = v.times(x, share)
            lost = v.times_plus(x, share, v.negative(product))
            lost = v.times_plus(x, v.splat(shares[1, j + 1]), lost)
            low = v.plus(low, v.plus(lost, lanes_sum_error(high, product)))
            high = v.plus(high, product)
            x = v.minus(x, v.splat(shifts[j]))
            v.store(panel + j * COLUMN + at, x)
            a = v.times_plus(x, v.splat(probes[j + 1, 0]), a)
            b = v.times_plus(x, v.splat(probes[j + 1, 1]), b)
            c = v.times_plus(x, v.splat(probes[j + 1, 2]), c)
            d = v.times_plus(x, v.splat(probes[j + 1, 3]), d)
        to = address(room) + at
        v.store(to + RESIDUAL * COLUMN, high)
        v.store(to + _LOW * COLUMN, low)
        v.store(to + _SHADOW * COLUMN, a)
        v.store(to + (_SHADOW + 1) * COLUMN, b)
        v.store(to + (_SHADOW + 2) * COLUMN, c)
        v.store(to + (_SHADOW + 3) * COLUMN, d)
    _add_sparse(reader, start, count)
    _weigh(reader, start, count)
    return count


@helper
def _add_sparse(reader: Reader, start: int, count: int) -> None:
    starts, columns, values = reader.sparse
    room, shares, probes = reader.room, reader.shares, reader.probes
    for r in range(count if len(starts) else 0):
        for entry in range(starts[start + r], starts[start + r + 1]):
            j = 1 + len(reader.shifts) + columns[entry]
            term = multiply((shares[0, j], shares[1, j]), (values[entry], 0.0))
            room[RESIDUAL, r], room[_LOW, r] = add((room[RESIDUAL, r], room[_LOW, r]), term)
            for probe in range(PROBES):
                room[_SHADOW + probe, r] += probes[j, probe] * values[entry]


@helper
def _weigh(reader: Reader, start: int, count: int) -> None:
    room, odds = reader.room, reader.odds
    for field, given, unit in (WEIGHT, reader.weights, odds[0]), (COPIES, reader.copies, 1.0):
        to, own = room[field], given[start:]
        for r in range(count if len(given) or not start else 0):
            to[r] = own[r] * unit if len(given) else unit
    for at in range(address(room), address(room) + 8 * count, STEP):
        v.store(at, v.plus(v.load(at + RESIDUAL * COLUMN), v.load(at + _LOW * COLUMN)))
        squares = v.splat(0.0)
        for probe in range(PROBES):
            shadow = v.load(at + (_SHADOW + probe) * COLUMN)
            squares = v.times_plus(shadow, shadow, squares)
        v.store(at + LENGTH * COLUMN, v.root(v.plus(squares, v.splat(reader.usual_squares))))
        per_weight = v.times_plus(squares, v.splat(odds[1]), v.splat(odds[2]))
        for_copies = v.times(v.load(at + COPIES * COLUMN), v.splat(odds[3]))
        v.store(
            at + CHANCE * COLUMN, v.times_plus(per_weight, v.load(at + WEIGHT * COLUMN), for_copies)
        )


@kernel
def add_panel(reader: Reader, start: int, count: int, sums: Array) -> None:
    """Add each shifted column, and the ones, times the room's `FACTOR`."""
    panel = aligned(reader.memory)
    factors = reader.room[FACTOR]
    own = address(factors)
    v.store(own + 8 * count, v.splat(0.0))
    width = len(reader.shifts)
    for j in range(-1, width):
        total = other = v.splat(0.0)
        for at in range(0, 8 * count, STEP):
            x = v.load(panel + j * COLUMN + at) if j >= 0 else v.splat(1.0)
            total, other = other, v.times_plus(x, v.load(own + at), total)
        sums[j + 1] += v.total(v.plus(total, other))
    starts, columns, values = reader.sparse
    for r in range(count if len(starts) else 0):
        for entry in range(starts[start + r], starts[start + r + 1]):
            sums[1 + width + columns[entry]] += factors[r] * values[entry]


class Draw(NamedTuple):
    rows: Array
    chances: Array

    @classmethod
    def with_room(cls, rows: int) -> "Draw":
        return cls(np.empty(rows, np.int64), np.empty(rows))

    def first(self, count: int) -> "Draw":
        return Draw(self.rows[:count].copy(), self.chances[:count].copy())


@kernel
def draw_panel(reader: Reader, start: int, count: int, draw: Draw, drawn: int) -> int:
    """Take a row whenever the sum of the chances passes a whole number. Gives the new `drawn`."""
    chances = reader.room[CHANCE]
    bits = scrambled(np.uint64(start + 1), reader.seed)
    due = np.int64(bits >> np.uint64(11)) * 2.0**-53
    for r in range(count):
        due -= chances[r] if chances[r] < 1.0 else 0.0
        if due < 0.0 or not chances[r] < 1.0:
            due += due < 0.0
            draw.rows[drawn] = start + r
            draw.chances[drawn] = chances[r] if chances[r] < 1.0 else 1.0
            drawn += 1
    return drawn


@kernel
def read_field(reader: Reader, field: int, out: Array) -> None:
    for start in range(0, reader.rows, ROWS):
        to, own = out[start:], reader.room[field]
        for r in range(read_panel(reader, start)):
            to[r] = own[r]


@kernel
def draw_plainly(reader: Reader, draw: Draw) -> int:
    drawn = 0
    for start in range(0, reader.rows, ROWS):
        drawn = draw_panel(reader, start, read_panel(reader, start), draw, drawn)
    return drawn
