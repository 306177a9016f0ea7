"""From a batch to a block: reading its columns, and leaving out the rows that do not count."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from plumbfit.design.base import Design, Values
from plumbfit.design.formula.expressions import Expression
from plumbfit.design.inputs import gaps_in
from plumbfit.design.levels import Levels
from plumbfit.engine.roles import (
    OF_LEVELS,
    Roles,
    missing_in,
    read_role,
    row_weights,
    title_of,
    unmatched_labels,
    wanted_by,
)
from plumbfit.engine.tally import RowCounts
from plumbfit.moments.block import Block
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch, Source, State, Wanted
from plumbfit.sources.cells.meaning import missing_cells


class Selected(NamedTuple):
    """The rows that meet any `where`, before those that do not count are left out."""

    rows: int
    positions: Array | None  # within the batch, unless these are all its rows
    roles: dict[str, Any]
    kept: Array | None  # the block's rows among these, unless it has them all
    losses: dict[str, Array]  # by column: the rows that its gaps leave out


class Encoded(NamedTuple):
    block: Block
    kept: Array | None  # the block's rows within the batch, unless it has them all
    counts: RowCounts
    values: Values  # that the block was made from
    selected: Selected


@dataclass(slots=True)
class Encoder:
    design: Design
    roles: Roles
    with_target: bool = True
    must_be_complete: tuple[str, ...] = ()  # more columns, whose gaps leave a row out

    @property
    def is_weighted(self) -> bool:
        return "weights" in self.roles or "sd" in self.roles

    def wanted(self) -> Wanted:
        wanted = self.design.wanted(self.with_target)
        if self.must_be_complete:
            wanted = {**dict.fromkeys(self.must_be_complete, False), **wanted}
        for name, as_text in wanted_by(self.roles).items() if self.roles else ():
            wanted = {**wanted, name: as_text or wanted.get(name, False)}
        return wanted

    def select(self, batch: Batch) -> Batch:
        return select_rows(self.roles.get("where"), batch)

    def in_place(self, source: Source) -> Block | None:
        """All the rows as one unchecked block, if that needs no copy. Kernels then split it."""
        if not self.design.is_plain or self.roles:
            return None
        columns = source.in_place(self.design.wanted(self.with_target))
        return None if columns is None else self.design.block_in_place(columns, self.with_target)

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

    def encode_checked(self, batch: Batch, skipped: Array | None = None) -> Encoded:
        """For rows that no kernel is about to read."""
        encoded = self.encode(batch, trusting=True, skipped=skipped)
        return encoded if encoded.block.is_finite() else self.encode(batch, False, skipped)

    def encode(self, batch: Batch, trusting: bool, skipped: Array | None = None) -> Encoded:
        """When `trusting`, plain numeric columns are not searched for NaN and infinity.

        Rows that are marked in `skipped` are left out like incomplete ones.
        """
        design = self.design
        where = self.roles.get("where")
        unmatched = unmatched_labels(where, batch) if where else ()
        excluded = batch.rows
        batch = select_rows(where, batch)
        excluded -= batch.rows
        values = design.read(batch, self.with_target)
        drops = design.allows_missing or not self.with_target
        roles = {role: column for role, column in self.roles.items() if role != "where"}
        extras: dict[str, Any] = {
            role: values.keys[column.name]  # an absorbed factor, which has been read
            if role in OF_LEVELS and column.name in values.keys
            else read_role(role, column, batch, drops)
            for role, column in roles.items()
        }
        gaps = {title_of(column): missing_in(extras[role]) for role, column in roles.items()}
        gaps |= gaps_in(values.derived)
        gaps |= {name: missing_cells(batch, name) for name in self.must_be_complete}
        missing = _missing_by_column(values, gaps, batch, design, trusting) if drops else {}
        if not drops and design.drops_missing_targets and not trusting:
            missing = dict(zip(design.target_names, design.target_gaps(values), strict=True))
        if skipped is not None:
            missing[""] = skipped if batch.picked is None else skipped[batch.picked]
        weights = row_weights(extras)
        counts = RowCounts(batch.rows, notes=batch.notes, excluded=excluded, unmatched=unmatched)
        kept, losses = _rows_that_count(missing, weights, counts)
        selected = Selected(batch.rows, batch.picked, extras, kept, losses)
        if kept is not None:
            values = values.take(kept)
            extras = {role: column[kept] for role, column in extras.items()}
            weights = None if weights is None else weights[kept]

        def place(row: int, column: int | None = None) -> str:
            return batch.place(row if kept is None else int(kept[row]), column)

        block = design.block(values, self.with_target, None if trusting else place)
        block.weights = weights
        block.extras |= extras
        counts.levels = {name: Levels.of(column) for name, column in values.labels.items()}
        if batch.picked is not None:
            kept = batch.picked if kept is None else batch.picked[kept]
        return Encoded(block, kept, counts, values, selected)


def select_rows(where: Expression | None, batch: Batch) -> Batch:
    """Before their other columns are read, so that nothing in the other rows can be at fault."""
    if where is None:
        return batch
    return batch.take(np.flatnonzero(read_role("where", where, batch, allows_missing=True) == 1))


def _missing_by_column(
    values: Values, role_gaps: dict[str, Array], batch: Batch, design: Design, trusting: bool
) -> dict[str, Array]:
    levels = values.labels | values.keys
    missing = {name: column.missing() for name, column in levels.items()} | role_gaps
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
                    problem = "and infinity cannot be fitted. Correct it, or remove the row."
                    raise batch.error(name, int(row), column.values[row], problem)
    return missing


def _rows_that_count(
    missing: dict[str, Array], weights: Array | None, counts: RowCounts
) -> tuple[Array | None, dict[str, Array]]:
    """Their positions, unless all do, and `Selected.losses`. The others leave `counts.kept`."""
    missing = {name: mask for name, mask in missing.items() if mask.any()}
    if not missing and (weights is None or weights.all()):
        return None, {}
    weighty = np.True_ if weights is None else weights != 0
    dropped = np.logical_or.reduce([np.zeros(counts.kept, bool), *missing.values()]) & weighty
    kept = np.flatnonzero(weighty & ~dropped)
    losses = {name: lost for name, mask in missing.items() if (lost := mask & weighty).any()}
    counts.dropped_by = {name: int(np.count_nonzero(lost)) for name, lost in losses.items()}
    counts.dropped = int(np.count_nonzero(dropped))
    counts.weightless = counts.kept - len(kept) - counts.dropped
    counts.kept = len(kept)
    return kept, losses
