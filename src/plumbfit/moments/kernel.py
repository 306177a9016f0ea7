"""One pass over a block's rows, into the sums of w·z_i·z_j.

Here z_0 = 1 and z_j = (x_j - origin_j) / 2^exponent_j. The rows of a `frame` hold the origins,
the exponents and the digits that the values use; the exponent in column 0 is that of the weights.
"""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from plumbfit.moments.block import Block, target_labels
from plumbfit.moments.precision import DOUBLE, digits_used
from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.pairs import add, multiply, shifted
from plumbfit.native.panel import (
    COLUMN,
    ROWS,
    STEP,
    address,
    aligned,
    gather,
    keep_alive,
    new_panel,
    upcoming,
)
from plumbfit.native.threads import share_out
from plumbfit.native.tiles import EXACT_SHAPE, PLAIN_SHAPE, add_tile, tile_corners
from plumbfit.native.vectors import LANES

ORIGIN, EXPONENT, DIGITS = range(3)
EMPTY_EXPONENT = -1000.0  # for a column of zeros; below any other, so that merging ignores it
_DONE, _RETRY, _NOT_FINITE = range(3)
_SCALE, _PEAK, _NORM = range(3)  # the rows of `notes`, which has one column per column
_PANELS_AHEAD = 3  # separate columns need that much warning to arrive from memory in time
_PADDING = 8  # columns that a tile may reach beyond the last


class NotFiniteError(Exception):
    """A block holds NaN or infinity. Whoever built it knows where, and what that means."""


@helper
def exponent_of(peak: float) -> float:
    """Clamped, so that both 2^exponent and its inverse are finite."""
    exponent = float(math.frexp(peak)[1]) if peak > 0.0 else EMPTY_EXPONENT
    return min(max(exponent, EMPTY_EXPONENT), -EMPTY_EXPONENT)


@helper
def _choose_origin(column: int, count: int) -> float:
    """The middle of values that huddle far from zero, such as timestamps; otherwise zero."""
    least = most = v.read(column)
    for r in range(1, count):
        value = v.read(column + 8 * r)
        least, most = min(least, value), max(most, value)
        if most - least > abs(most) / 1024:
            return 0.0
    return least + (most - least) / 2 if abs(most) < 1e300 else 0.0


@helper
def _prepare(
    column: int, length: int, origin: float, scale: float, weights: int
) -> tuple[float, float]:
    """Shift and scale a panel column. Gives its weighted sum of squares and unscaled peak.

    `weights` is the address of the weight column, or 0.
    """
    origins = v.splat(origin)
    scales = v.splat(scale)
    squares = other_squares = peak = v.splat(0.0)
    for at in range(0, length, STEP):
        moved = v.minus(v.load(column + at), origins)
        z = v.times(moved, scales)
        v.store(column + at, z)
        peak = v.larger(peak, v.magnitude(moved))
        weighted = z if weights == 0 else v.times(z, v.load(weights + at))
        squares, other_squares = other_squares, v.times_plus(weighted, z, squares)
    return v.total(v.plus(squares, other_squares)), v.largest(peak)


@helper
def _review(frame: Array, notes: Array, width: int, exact: bool) -> int:
    """Check that every subtraction was exact and no square left the range; if not, adjust."""
    outcome = _DONE
    for j in range(1, width):
        peak = notes[_PEAK, j]
        origin = abs(frame[ORIGIN, j])
        if math.isinf(peak):
            return _NOT_FINITE
        frame[EXPONENT, j] = exponent_of(max(peak, origin))
        if exact and origin != 0.0 and peak > origin / 2:  # beyond Sterbenz's lemma
            frame[ORIGIN, j] = 0.0
            outcome = _RETRY
        elif peak != 0.0 and not 1e-60 < peak * notes[_SCALE, j] < 1e60:
            notes[_SCALE, j] = shifted(1.0, -exponent_of(peak))
            outcome = _RETRY
    return outcome


def dense_memory(width: int) -> Array:
    """What `dense_sums` works in. It can be used again."""
    return new_panel(width + _PADDING + 1)


@kernel
def dense_sums(
    addresses: Array,
    rows: int,
    width: int,
    weights: Array | None,
    plain: bool | None,
    corners: Array,
    ahead: Array,
    memory: Array,
    sums: Array,
    frame: Array,
) -> bool:
    """Fill the first `width` rows and columns of `sums` and `frame`. False if not all finite.

    `weights` and `plain` are None or not, so that each case compiles to its own loop.
    """
    panel = aligned(memory)
    height, breadth = EXACT_SHAPE if plain is None else PLAIN_SHAPE
    cells = height * breadth
    tile_size = 2 * cells if plain is None else cells
    tiles = np.zeros((len(corners), tile_size))
    notes = np.zeros((3, width + _PADDING))
    weight_column = 0 if weights is None else panel + (width + _PADDING + LANES) * COLUMN
    norms = address(notes[_NORM])
    for j in range(width):
        notes[_SCALE, j] = 1.0

    # Rounding grows with a panel's length and averages out over panels, so few rows get short ones.
    step = ROWS >> ((rows < 4096) + (rows < 1024) + (rows < 256))
    outcome = _RETRY
    choosing = plain is None
    while outcome == _RETRY:
        for start in range(0, rows, step):
            count = min(step, rows - start)
            length = (8 * count + STEP - 1) & -STEP
            gather(addresses, start, count, panel + COLUMN)
            upcoming(addresses, start + _PANELS_AHEAD * step, step, ahead)
            if start == 0 or count < step:
                for r in range(length // 8):
                    v.write(panel + 8 * r, 1.0 if r < count else 0.0)
            if weights is not None:
                scale = shifted(1.0, -frame[EXPONENT, 0])
                for r in range(count):
                    v.write(weight_column + 8 * r, weights[start + r] * scale)
            notes[_NORM, 0] = 1.42 * math.sqrt(count)
            for j in range(int(weights is None), width):
                column = panel + j * COLUMN
                if j > 0:
                    if choosing:
                        frame[ORIGIN, j] = _choose_origin(column, count)
                    if frame[DIGITS, j] != DOUBLE:
                        frame[DIGITS, j] = digits_used(column, count, frame[DIGITS, j])
                    for r in range(count, length // 8):  # padding, which the shift turns to zero
                        v.write(column + 8 * r, frame[ORIGIN, j])
                squares, peak = _prepare(
                    column, length, frame[ORIGIN, j], notes[_SCALE, j], weight_column
                )
                # By Cauchy-Schwarz, no partial sum then reaches half of its offset.
                notes[_NORM, j] = 1.42 * math.sqrt(squares)
                notes[_PEAK, j] = max(notes[_PEAK, j], peak)
                if math.isnan(squares):
                    return False
            choosing = False
            for t in range(len(corners)):
                out = address(tiles) + 8 * t * tile_size
                wanted = ahead[t] if t < width - 1 else panel
                i = corners[t, 0]
                j = corners[t, 1]
                add_tile((out, panel, i, j, length, wanted, weight_column, norms), weights, plain)
        outcome = _review(frame, notes, width, plain is None)
        if outcome == _RETRY:
            for t in range(len(corners)):
                for cell in range(tile_size):
                    tiles[t, cell] = 0.0
            for j in range(width):
                notes[_PEAK, j] = 0.0
    if outcome == _NOT_FINITE:
        return False

    for j in range(1, width):
        notes[_SCALE, j] = shifted(1.0 / notes[_SCALE, j], -frame[EXPONENT, j])
    for t in range(len(corners)):
        for cell in range(tile_size):
            i = corners[t, 0] + cell % cells // breadth
            j = corners[t, 1] + cell % breadth
            if i <= j < width:
                value = tiles[t, cell] * notes[_SCALE, i] * notes[_SCALE, j]
                sums[cell // cells, i, j] = sums[cell // cells, j, i] = value
    if weights is None:
        sums[0, 0, 0] = rows
    return True


@kernel
def sparse_sums(
    addresses: Array,
    starts: Array,
    columns: Array,
    values: Array,
    weights: Array,
    width: int,
    sums: Array,
    frame: Array,
) -> bool:
    """Fill the rest of `sums` and `frame`, after the dense columns. `weights` may be empty."""
    memory = new_panel(width)
    panel = aligned(memory)
    rows = len(starts) - 1
    full_width = frame.shape[1]
    scales = np.zeros(full_width)
    dense = np.zeros(width)
    for k in range(len(values)):
        if not math.isfinite(values[k]):
            return False
        j = width + columns[k]
        scales[j] = max(scales[j], abs(values[k]))
        if values[k] != 1.0 and frame[DIGITS, j] != DOUBLE:
            frame[DIGITS, j] = digits_used(address(values) + 8 * k, 1, frame[DIGITS, j])
    for j in range(full_width):
        if j >= width:
            frame[EXPONENT, j] = exponent_of(scales[j])
        scales[j] = shifted(1.0, -frame[EXPONENT, j])
    dense[0] = 1.0
    for row in range(rows):
        if row % ROWS == 0:
            gather(addresses, row, min(ROWS, rows - row), panel + COLUMN)
        for j in range(1, width):
            dense[j] = (v.read(panel + j * COLUMN + 8 * (row % ROWS)) - frame[ORIGIN, j]) * scales[
                j
            ]
        weight = weights[row] * scales[0] if len(weights) else 1.0
        for k in range(starts[row], starts[row + 1]):
            i = width + columns[k]
            left = multiply((values[k] * scales[i], 0.0), (weight, 0.0))
            for j in range(width):
                term = multiply(left, (dense[j], 0.0))
                sums[0, i, j], sums[1, i, j] = add((sums[0, i, j], sums[1, i, j]), term)
            for other in range(starts[row], starts[row + 1]):
                j = width + columns[other]
                if j <= i:
                    term = multiply(left, (values[other] * scales[j], 0.0))
                    sums[0, i, j], sums[1, i, j] = add((sums[0, i, j], sums[1, i, j]), term)
    for i in range(width, full_width):
        for j in range(i):
            if sums[0, i, j] != 0.0:  # few are, and untouched memory costs nothing
                sums[0, j, i], sums[1, j, i] = sums[0, i, j], sums[1, i, j]
    keep_alive(memory)
    return True


def products_per_row(size: int) -> int:
    """With the cost of reading a row, in the same terms."""
    return size * (size + 24) // 2


@lru_cache(maxsize=64)
def _most_slabs(rows: int, size: int, products: int) -> int:
    """Each slab's sums cost memory and a merge, which the `products` of its rows must outweigh."""
    sparsity = max(size * size // (2 * products), 1)
    return min(rows // (8 * size * sparsity**2), max(2**24 // size**2, 2), 64)


def cross_products(block: Block, plain_origin: Array | None, threaded: bool) -> tuple[Array, Array]:
    """The sums and the frame of each slab of a block, stacked, to about 31 digits.

    With `plain_origin`, one value per dense column, they are taken about it, to about 16 digits.
    """
    size = len(block.labels) + 1
    width = block.dense_width + 1
    weights = block.weights
    targets = block.targets
    if targets == 1 or block.labels[: width - 1][-targets:] != target_labels(targets):
        targets = 0  # or else the two parts of one target would not be multiplied
    products = products_per_row(size) - targets**2 // 2
    slabs = block.slabs(products, _most_slabs(block.rows, size, products) if threaded else 1)
    sums = np.zeros((len(slabs), 2, size, size))
    frames = np.zeros((len(slabs), 3, size))
    plain = None
    if plain_origin is not None:
        plain = True
        frames[:, ORIGIN, 1:width] = plain_origin
    if weights is not None:
        frames[:, EXPONENT, 0] = exponent_of(float(weights.max(initial=0.0)))
    first = int(weights is None and width > 1)  # the sum of the ones is known
    corners = tile_corners(width, PLAIN_SHAPE if plain else EXACT_SHAPE, targets, first)

    def fill(number: int) -> None:
        rows, addresses = slabs[number]
        own = None if weights is None else weights[rows]
        ahead = np.zeros(width, np.int64)  # made here, since each kind of array is slow to compile
        count = rows.stop - rows.start
        memory = dense_memory(width)
        out = sums[number], frames[number]
        if not dense_sums(addresses, count, width, own, plain, corners, ahead, memory, *out):
            raise NotFiniteError

    fill(0) if len(slabs) == 1 else share_out(fill, len(slabs))
    if size > width:
        weights = np.zeros(0) if weights is None else weights
        if not sparse_sums(slabs[0][1], *block.sparse[:3], weights, width, sums[0], frames[0]):
            raise NotFiniteError
    return sums, frames
