"""The pass for groups."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plumbfit.design.base import Design
from plumbfit.engine.encoding import Encoded, Encoder
from plumbfit.engine.job import Job
from plumbfit.engine.many.by_variant import outcomes_by_variant
from plumbfit.engine.many.census import KEPT, Census, census_of, merge_censuses
from plumbfit.engine.many.fits import Fits, Outcome, Solved, checked_fit, outcome_of
from plumbfit.engine.many.stacked import Stacked
from plumbfit.engine.many.tallied import Bundles, Tallied
from plumbfit.engine.rows import HeldRows
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import Tally, merge_tallies
from plumbfit.engine.tallying import tally_of_block
from plumbfit.engine.training import add_origin, check_counts
from plumbfit.moments.block import Block
from plumbfit.moments.grouping import Coded
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.moments.keys import Keys, joined
from plumbfit.moments.passes import GROUPS, merged_in_order
from plumbfit.moments.piles import Pile, merge_piles
from plumbfit.moments.stack import Stack, merge_stacks, stack_of
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.keys import joined_in_order

_PATIENCE = 2**27  # bytes of rows that wait for more of their groups
_WORTH_A_STACK = 8  # times as many numbers in a batch's rows as in one half of their moments

Join = Callable[[Sequence[Keys]], tuple[Keys, list[Array]]]


@dataclass
class _Part:
    """Of some batches. With few rows to a group, the rows are smaller than their moments."""

    census: Census
    stack: Stack | None = None
    rows: tuple[Block, Array] | None = None  # with the number of each one's group

    @property
    def nbytes(self) -> int:
        held = (
            self.stack.sums.nbytes if self.stack else 8 * self.rows[0].numbers if self.rows else 0
        )
        return self.census.nbytes + held


def _summed(parts: list[_Part], join: Join = joined) -> _Part:
    keys, homes = join([part.census.keys for part in parts])
    census = merge_censuses([part.census for part in parts], keys, homes)
    placed = list(zip(parts, homes, strict=True))
    stacks = [(part.stack, home) for part, home in placed if part.stack is not None]
    if waiting := [Coded(*part.rows, home) for part, home in placed if part.rows]:
        stack = stack_of(waiting, len(keys))
        if not stacks:
            return _Part(census, stack)
        stacks.append((stack, np.arange(len(keys))))
    if not stacks:
        return _Part(census)
    all_stacks, all_homes = zip(*stacks, strict=True)
    return _Part(census, merge_stacks(all_stacks, all_homes, len(keys)))


def _part(may_stack: bool, encoded: Encoded, checked: bool) -> _Part:
    census, codes = census_of(encoded)
    extras = {role: own for role, own in encoded.block.extras.items() if role not in GROUPS}
    block = replace(encoded.block, extras=extras)
    groups = len(census.keys)
    if may_stack and block.numbers > _WORTH_A_STACK * groups * (len(block.labels) + 1) ** 2:
        return _Part(census, stack_of([Coded(block, codes, np.arange(groups))], groups))
    if not checked and not block.is_finite():
        raise NotFiniteError
    return _Part(census, rows=(block, codes))


def _part_of_batch(encoder: Encoder, may_stack: bool, batch: Batch) -> _Part:
    return encoder.attempt(batch, partial(_part, may_stack))


def _pile_of_batch(encoder: Encoder, batch: Batch) -> Pile[_Part]:
    return Pile([_part_of_batch(encoder, True, batch)], _summed)


def _stacked(job: Job) -> Stacked:
    encoder = job.encoder()
    merge = partial(merge_piles, patience=_PATIENCE)
    pile = job.source.fold(encoder.wanted(), partial(_pile_of_batch, encoder), merge)
    whole = _summed(pile.parts, joined_in_order)
    assert whole.stack is not None
    census = whole.census
    add_origin(job, census.overall)
    return Stacked(
        job.spec.lone, job.kept_design or job.design, census.overall, census, whole.stack
    )


def _tally_of_group(spec: Spec, census: Census, group: int, rows: HeldRows) -> Tally:
    tally = rows.fold(partial(tally_of_block, spec), merge_tallies)
    tally.counts = replace(census.of_group(group), target_buckets=tally.counts.target_buckets)
    return tally


def _outcomes(spec: Spec, design: Design, tally: Tally, rows: HeldRows) -> list[Outcome]:
    if spec.method.variants:
        return outcomes_by_variant(spec, design, tally, rows)
    return [outcome_of(partial(checked_fit, spec, design, tally, rows))]


def _from_rows(job: Job) -> tuple[Keys, list[Fits]]:
    from plumbfit.engine.many.shelf import RowsByGroup

    encoder = job.encoder()
    spec = job.spec.lone
    design = job.kept_design or job.design

    def censuses() -> Iterator[Pile[_Part]]:
        for part in job.source.each(encoder.wanted(), partial(_part_of_batch, encoder, False)):
            assert part.rows
            by_group.add(part.rows[0], part.census.keys, part.rows[1])
            yield Pile([_Part(part.census)], _summed)

    with closing(RowsByGroup(job.source.in_memory)) as by_group:
        census = _summed(merged_in_order(censuses(), merge_piles).parts, joined_in_order).census
        add_origin(job, census.overall)
        if spec.needs:  # before all that work
            check_counts(job, census.overall)
        groups = enumerate(by_group.each(census.keys, census[KEPT]))
        tallies = ((_tally_of_group(spec, census, at, rows), rows) for at, rows in groups)
        if not spec.needs:
            bundles: Bundles = {(at,): tally for at, (tally, _) in enumerate(tallies)}
            return census.keys, [Tallied(spec, design, census.overall, bundles)]
        outcomes = zip(*(_outcomes(spec, design, *own) for own in tallies), strict=True)
        return census.keys, [Solved(spec, design, census.overall, list(own)) for own in outcomes]


def fits_by_group(job: Job) -> tuple[Keys, list[Fits]]:
    """For one target, and for each of any variants of the method. The groups are in order."""
    if job.spec.needs or job.spec.folds or job.design.absorbed:
        return _from_rows(job)
    fits = _stacked(job)
    return fits.census.keys, [fits]
