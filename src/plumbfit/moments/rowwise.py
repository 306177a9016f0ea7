"""Passes over a block that are linear in its width: fitted values, gradients and row hashes."""

from __future__ import annotations

import math
import zlib

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.hashing import scrambled
from plumbfit.native.pairs import lanes_sum_error
from plumbfit.native.panel import (
    COLUMN,
    ROWS,
    STEP,
    address,
    aligned,
    gather,
    new_panel,
    rows_in_cache,
    upcoming,
)
from plumbfit.native.threads import share_out
from plumbfit.native.vectors import LANES


@helper
def combine_columns(
    panel: int, length: int, shifts: Array, factors: Array, level: float, to: int, ahead: Array
) -> None:
    """Write level + Σ factor·(column - shift) at `to`, while prefetching the stretches `ahead`."""
    for at in range(0, length, STEP):
        v.store(to + at, v.splat(level))
    for j in range(len(shifts)):
        column = panel + j * COLUMN
        shift = v.splat(shifts[j])
        factor = v.splat(factors[j])
        for at in range(0, length, STEP):
            v.prefetch(ahead[j] + at)
            v.store(
                to + at, v.times_plus(v.minus(v.load(column + at), shift), factor, v.load(to + at))
            )


@kernel
def _combine(
    addresses: Array, shifts: Array, factors: Array, level: float, memory: Array, out: Array
) -> bool:
    panel = aligned(memory)
    width = len(shifts)
    sums = panel + (width + LANES) * COLUMN
    ahead = np.zeros(width, np.int64)
    finite = True
    step = rows_in_cache(width)
    for start in range(0, len(out), step):
        count = min(step, len(out) - start)
        gather(addresses, start, count, panel)
        upcoming(addresses, start + step, step, ahead)
        combine_columns(panel, 8 * count, shifts, factors, level, sums, ahead)
        values = out[start : start + count]
        for r in range(count):
            values[r] = v.read(sums + 8 * r)
            finite &= math.isfinite(values[r])
    return finite


def combine(block: Block, shifts: Array, factors: Array, level: float, out: Array) -> bool:
    """Fill `out` with level + Σ factor·(column - shift). False if a value is not finite.

    `shifts` covers the dense columns, and `factors` all of them.
    """
    width = len(shifts)
    slabs = block.slabs(8 * width + 16)
    faults = []

    def fill(number: int) -> None:
        rows, addresses = slabs[number]
        if not _combine(addresses, shifts, factors, level, new_panel(width + 1), out[rows]):
            faults.append(number)

    share_out(fill, len(slabs))
    if block.sparse.width:
        out += block.sparse.matrix() @ factors[width:]
        return bool(np.isfinite(out).all())
    return not faults


@kernel
def _residual_products(
    addresses: Array, rows: int, mixture: Array, memory: Array, out: Array
) -> None:
    panel = aligned(memory)
    width = len(mixture)
    highs, lows = panel + (width + LANES) * COLUMN, panel + (width + LANES + 1) * COLUMN
    ahead = np.zeros(width, np.int64)
    step = rows_in_cache(width)
    for start in range(0, rows, step):
        count = min(step, rows - start)
        length = (8 * count + STEP - 1) & -STEP
        gather(addresses, start, count, panel + COLUMN)
        upcoming(addresses, start + step, step, ahead)
        for r in range(length // 8):
            v.write(panel + 8 * r, 1.0)
            v.write(highs + 8 * r, 0.0)
            v.write(lows + 8 * r, 0.0)
        for j in range(width):
            column = panel + j * COLUMN
            factor = v.splat(mixture[j])
            for r in range(count, length // 8):
                v.write(column + 8 * r, 0.0)
            for at in range(0, length, STEP):
                v.prefetch(ahead[j] + at)
                x = v.load(column + at)
                high = v.load(highs + at)
                product = v.times(x, factor)
                lost = v.plus(
                    v.times_plus(x, factor, v.negative(product)), lanes_sum_error(high, product)
                )
                v.store(highs + at, v.plus(high, product))
                v.store(lows + at, v.plus(v.load(lows + at), lost))
        for at in range(0, length, STEP):
            high, low = v.load(highs + at), v.load(lows + at)
            v.store(highs + at, v.plus(high, low))
            v.store(lows + at, lanes_sum_error(high, low))
        for j in range(width + 1):
            column = panel + j * COLUMN if j < width else highs
            to = address(out) + j * STEP
            high, low = v.load(to), v.load(to + (width + 1) * STEP)
            for at in range(0, length, STEP):
                x = v.load(column + at)
                residual = v.load(highs + at)
                product = v.times(x, residual)
                lost = v.times_plus(
                    x, v.load(lows + at), v.times_plus(x, residual, v.negative(product))
                )
                low = v.plus(low, v.plus(lost, lanes_sum_error(high, product)))
                high = v.plus(high, product)
            v.store(to, v.plus(high, low))
            v.store(to + (width + 1) * STEP, lanes_sum_error(high, low))


def residual_products(block: Block, mixture: Array) -> Extended:
    """With r = [1 columns]·mixture: the dot products of r with 1, each column, and r itself.

    For a dense, unweighted block. All but the last carry about 30 digits.
    """
    slabs = block.slabs(16 * len(mixture))
    out = np.zeros((len(slabs), 2, len(mixture) + 1, LANES))

    def fill(number: int) -> None:
        rows, addresses = slabs[number]
        _residual_products(
            addresses, rows.stop - rows.start, mixture, new_panel(len(mixture) + 2), out[number]
        )

    share_out(fill, len(slabs))
    return Extended(np.concatenate(out, axis=2)) @ np.ones(len(slabs) * LANES)


@kernel
def _hash(
    addresses: Array,
    starts: Array,
    columns: Array,
    values: Array,
    salts: Array,
    width: int,
    memory: Array,
    out: Array,
) -> None:
    """`values` and `memory` are unsigned integers, which stand for the bits of floats."""
    panel = aligned(memory)
    ahead = np.zeros(width, np.int64)
    for start in range(0, len(out), ROWS):
        hashes = out[start : start + ROWS]
        gather(addresses, start, len(hashes), panel)
        upcoming(addresses, start + ROWS, ROWS, ahead)
        for j in range(width):
            salt = salts[j]
            column = memory[(panel - address(memory) + j * COLUMN) // 8 :]
            for at in range(0, 8 * ROWS, 64):
                v.prefetch(ahead[j] + at)
            for r in range(len(hashes)):
                hashes[r] += scrambled(column[r], salt)
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            out[row] += scrambled(values[k], salts[width + columns[k]])


def row_hashes(block: Block) -> Array:
    """A number for each row that depends on its labelled values, and on nothing else."""
    salts = np.array([zlib.crc32(repr(label).encode()) for label in block.labels], np.uint64)
    salts *= np.uint64(0x9E3779B97F4A7C15)
    out = np.zeros(block.rows, np.uint64)
    width = block.dense_width
    starts, columns, values, _ = block.sparse
    memory = new_panel(width).view(np.uint64)
    _hash(block.addresses(), starts, columns, values.view(np.uint64), salts, width, memory, out)
    return out
