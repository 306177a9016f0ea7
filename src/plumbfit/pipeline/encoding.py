"""From a batch to a block: reading its columns, and leaving out the rows that do not count."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plumbfit.design.base import Design, Values
from plumbfit.design.levels import Levels
from plumbfit.moments.block import Block
from plumbfit.moments.compiled import Array
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.pipeline.census import Census
from plumbfit.pipeline.roles import read_role, row_weights
from plumbfit.sources.batch import Batch, Source, State, Wanted
from plumbfit.sources.columns import is_usable_in_place


class Encoded(NamedTuple):
    block: Block
    kept: Array | None  # the block's rows within the batch, unless it has them all
    census: Census


class Encoder(NamedTuple):
    design: Design
    roles: Mapping[str, str]
    with_target: bool = True

    def wanted(self) -> Wanted:
        wanted = self.design.wanted(self.with_target)
        for role, name in self.roles.items():
            wanted = {**wanted, name: role == "cluster" or wanted.get(name, False)}
        return wanted

    def in_place(self, source: Source) -> Block | None:
        """All the rows as one unchecked block, if that needs no copy. Kernels then split it."""
        if not (source.in_memory and self.design.is_plain) or self.roles:
            return None
        [batch] = source.whole(self.wanted())
        if batch.habits.reading.missing or not all(map(is_usable_in_place, batch.raw.values())):
            return None
        return self.design.block(self.design.read(batch, self.with_target), self.with_target, None)

    def attempt(
        self, batch: Batch, use: Callable[[Encoded, bool], State], skipped: Array | None = None
    ) -> State:
        """Most batches have no NaN or infinity, and kernels notice them for free. So try first.

        `use` is also told whether the values have been checked.
        """
        try:
            return use(self.encode(batch, trusting=True, skipped=skipped), False)
        except NotFiniteError:
            return use(self.encode(batch, trusting=False, skipped=skipped), True)

    def encode(self, batch: Batch, trusting: bool, skipped: Array | None = None) -> Encoded:
        """When `trusting`, plain numeric columns are not searched for NaN and infinity.

        Rows that are marked in `skipped` are left out like incomplete ones.
        """
        design = self.design
        values = design.read(batch, self.with_target)
        drops = design.allows_missing or not self.with_target
        extras = {role: read_role(role, name, batch, drops) for role, name in self.roles.items()}
        missing = _missing_by_column(values, batch, design, trusting) if drops else {}
        for role, name in self.roles.items():
            missing[name.strip("<>")] = extras[role] != extras[role]
        if skipped is not None:
            missing[""] = skipped
        weights = row_weights(extras)
        kept, census = None, Census(batch.rows, notes=batch.notes)
        if missing or weights is not None:
            kept, census = _rows_that_count(missing, weights, census)
        if kept is not None:
            values, extras = (
                values.take(kept),
                {role: column[kept] for role, column in extras.items()},
            )
            weights = None if weights is None else weights[kept]
        place = (
            None if trusting else lambda row: batch.place(row if kept is None else int(kept[row]))
        )
        block = design.block(values, self.with_target, place)
        block.weights, block.extras = weights, extras
        if values.labels:
            census = census._replace(
                levels={name: Levels.of(column) for name, column in values.labels.items()}
            )
        return Encoded(block, kept, census)


def _missing_by_column(
    values: Values, batch: Batch, design: Design, trusting: bool
) -> dict[str, Array]:
    missing = {name: column.missing() for name, column in values.labels.items()}
    # Once a row is known to be dropped, every column must be searched, to count its own losses.
    suspects = [name for name in values.numbers if name in design.computed]
    if (
        not trusting
        or any(mask.any() for mask in missing.values())
        or not all(np.isfinite(values.numbers[name].values).all() for name in suspects)
    ):
        for name, column in values.numbers.items():
            absent = column.missing()
            missing[name] = absent if absent.ndim == 1 else np.asarray(absent.any(axis=1))
            if design.allows_missing:
                for row in np.flatnonzero(np.isinf(column.values))[:1]:
                    raise batch.error(
                        name,
                        int(row),
                        column.values[row],
                        "and infinity cannot be fitted. Correct it, or remove the row.",
                    )
    return missing


def _rows_that_count(
    missing: dict[str, Array], weights: Array | None, census: Census
) -> tuple[Array | None, Census]:
    missing = {name: mask for name, mask in missing.items() if mask.any()}
    weighty = np.True_ if weights is None else weights != 0
    if not missing and weighty.all():
        return None, census
    dropped = np.logical_or.reduce([np.zeros(census.kept, bool), *missing.values()]) & weighty
    kept = np.flatnonzero(weighty & ~dropped)
    losses = {name: int(np.count_nonzero(mask & weighty)) for name, mask in missing.items()}
    lost = int(np.count_nonzero(dropped))
    return kept, census._replace(
        kept=len(kept),
        weightless=census.kept - len(kept) - lost,
        dropped=lost,
        dropped_by={name: rows for name, rows in losses.items() if rows},
    )


def _on_block(encoder: Encoder, trusting: bool, work: Callable[[Block], Any], batch: Batch) -> Any:
    return work(encoder.encode(batch, trusting).block)


class SourceRows:
    """A source's rows as blocks, for passes after the first."""

    def __init__(self, source: Source, encoder: Encoder, census: Census | None = None) -> None:
        self._source, self._encoder = source, encoder
        self.length = census.kept if census else 0
        self._trusting = census is not None and not census.dropped

    def fold(self, work: Callable[[Block], State], merge: Callable[[list[State]], State]) -> State:
        return self._source.fold(
            self._encoder.wanted(), partial(_on_block, self._encoder, self._trusting, work), merge
        )

    def blocks(self) -> Iterator[Block]:
        for batch in self._source.whole(self._encoder.wanted()):
            yield self._encoder.encode(batch, self._trusting).block
