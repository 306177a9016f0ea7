"""Blocks one after another, with every digit and every role."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from plumbfit.moments import periods
from plumbfit.moments.block import NO_SPARSE, Block, Label, Sparse
from plumbfit.moments.keys import Keys, joined
from plumbfit.native.compiled import Array
from plumbfit.native.threads import do_all

_Part = tuple[Label, int]  # see `Block.parts`
_WORTH_THREADS = 50_000  # rows


def concatenate_role(parts: Sequence[Any]) -> Any:
    """Arrays, `Keys` or `Times`, with none missing."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], periods.Times):
        return periods.concatenated(list(parts))
    if not isinstance(parts[0], Keys):
        return np.concatenate(parts)
    coded = [part.distinct() for part in parts]
    keys, places = joined([levels for levels, _ in coded])
    codes = [place[own] for place, (_, own) in zip(places, coded, strict=True)]
    return Keys(keys.values, keys.spellings, np.concatenate(codes))


def _dense_column(blocks: Sequence[Block], columns: list[dict[_Part, Array]], part: _Part) -> Array:
    pieces = [
        own[part] if part in own else np.zeros(block.rows)
        for block, own in zip(blocks, columns, strict=True)
    ]
    return np.concatenate(pieces, dtype=np.float64)


def _sparse(blocks: Sequence[Block], parts: list[list[_Part]]) -> tuple[list[_Part], Sparse]:
    index: dict[_Part, int] = {}
    columns = []
    for block, own in zip(blocks, parts, strict=True):
        places = [index.setdefault(part, len(index)) for part in own[block.dense_width :]]
        columns.append(np.array(places, np.int64)[block.sparse.columns])
    if not index:
        return [], NO_SPARSE
    lengths = [
        np.diff(block.sparse.starts) if block.sparse.width else np.zeros(block.rows, np.int64)
        for block in blocks
    ]
    starts = np.append(0, np.cumsum(np.concatenate(lengths)))
    values = np.concatenate([block.sparse.values for block in blocks])
    return list(index), Sparse(starts, np.concatenate(columns), values, len(index))


def concatenate(blocks: Sequence[Block]) -> Block:
    """A column that a block lacks is zero there."""
    blocks = [block for block in blocks if block.rows] or blocks[:1]
    if len(blocks) == 1:
        return blocks[0]
    first = blocks[0]
    rows = sum(block.rows for block in blocks)
    parts = [block.parts() for block in blocks]
    precision: dict[_Part, float] = {}
    columns = []
    for block, own in zip(blocks, parts, strict=True):
        columns.append(dict(zip(own, block.dense_columns(), strict=False)))
        for part, rounding in zip(own, block.precision, strict=True):
            precision[part] = max(precision.get(part, 0.0), rounding)
    dense_parts = list(dict.fromkeys(part for own in columns for part in own))
    copies = [partial(_dense_column, blocks, columns, part) for part in dense_parts]
    sparse_parts, sparse = _sparse(blocks, parts)
    weights = [block.weights for block in blocks if block.weights is not None]
    return Block(
        rows,
        do_all(copies) if rows > _WORTH_THREADS else [copy() for copy in copies],
        tuple(label for label, _ in dense_parts + sparse_parts),
        tuple(precision[part] for part in dense_parts + sparse_parts),
        sparse,
        np.concatenate(weights) if weights else None,
        {role: concatenate_role([block.extras[role] for block in blocks]) for role in first.extras},
        tuple(map(concatenate_role, zip(*(block.factors for block in blocks), strict=True))),
    )
