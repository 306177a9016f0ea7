"""The rows of some blocks, laid group by group."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.concatenation import concatenate
from plumbfit.moments.state import sizes
from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.panel import COLUMN, ROWS, address, aligned, gather, new_panel
from plumbfit.native.threads import do_all


class Coded(NamedTuple):
    """Row r of the block belongs to the group `homes[codes[r]]`."""

    block: Block
    codes: Array  # int32
    homes: Array  # distinct


@kernel
def _deal(
    addresses: Array, codes: Array, slots: Array, memory: Array, out: Array, positions: Array
) -> None:
    """Copy each row to its code's next slot. Whole rows miss the cache once, not once a column."""
    panel = aligned(memory)
    step = out.strides[0]
    targets = np.empty(ROWS, np.int64)
    for start in range(0, len(codes), ROWS):
        count = min(ROWS, len(codes) - start)
        for r in range(count):
            code = np.uint32(codes[np.uint64(start + r)])
            targets[r] = address(out) + slots[code] * step
            v.prefetch(targets[r] + step - 8)
            if len(positions):
                positions[np.uint64(start + r)] = slots[code]
            slots[code] += 1
        gather(addresses, start, count, panel)
        for j in range(out.shape[1]):
            for r in range(count):
                v.write(targets[r] + 8 * j, v.read(panel + j * COLUMN + 8 * r))


def _dense_labels(block: Block) -> tuple[object, ...]:
    return block.labels[: block.dense_width], block.precision[: block.dense_width]


def _without_dense(block: Block) -> Block:
    width = block.dense_width
    return replace(block, dense=[], labels=block.labels[width:], precision=block.precision[width:])


def by_group(parts: Sequence[Coded], groups: int) -> tuple[Block, Array]:
    """With where each group starts. Within a group, the rows keep their order."""
    if len({_dense_labels(part.block) for part in parts}) > 1:
        codes = np.concatenate([part.homes[part.codes] for part in parts], dtype=np.int32)
        parts = [Coded(concatenate([part.block for part in parts]), codes, np.arange(groups))]
    first = parts[0].block
    width = first.dense_width
    starts = np.zeros(groups + 1, np.int64)
    earlier = []  # for each part: the rows that its groups have in the parts before it
    for _, codes, homes in parts:
        earlier.append(starts[1:][homes])
        starts[1:][homes] = earlier[-1] + sizes(codes, len(homes))
    np.cumsum(starts, out=starts)
    dense = np.empty((starts[-1], width))
    has_more = any(b.sparse.width or b.extras or b.weights is not None for b, _, _ in parts)

    def deal(part: Coded, before: Array) -> Array:
        positions = np.empty(part.block.rows * has_more, np.int64)
        slots = starts[part.homes] + before
        _deal(part.block.addresses(), part.codes, slots, new_panel(width), dense, positions)
        return positions

    positions = do_all([partial(deal, *own) for own in zip(parts, earlier, strict=True)])
    labels, precision = first.labels[:width], first.precision[:width]
    if not has_more:
        return Block(len(dense), [dense], labels, precision), starts
    order = np.empty(len(dense), np.int64)
    order[np.concatenate(positions)] = np.arange(len(dense))
    block = concatenate([_without_dense(part.block) for part in parts]).take(order)
    block.dense = [dense]
    block.labels = labels + block.labels
    block.precision = precision + block.precision
    return block, starts
