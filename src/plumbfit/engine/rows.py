"""The rows again, for the passes after the first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from plumbfit.engine.encoding import Encoder
from plumbfit.engine.job import Job
from plumbfit.engine.tally import RowCounts
from plumbfit.errors import InputError
from plumbfit.moments.block import Block
from plumbfit.moments.changed import NUMBERS_AT_ONCE
from plumbfit.moments.passes import merged_in_order
from plumbfit.native.threads import ordered_map
from plumbfit.sources.batch import Batch, Source, State


def _on_block(encoder: Encoder, trusting: bool, work: Callable[[Block], Any], batch: Batch) -> Any:
    return work(encoder.encode(batch, trusting).block)


class SourceRows:
    def __init__(self, job: Job, encoder: Encoder, counts: RowCounts) -> None:
        self.length = counts.kept
        self._job = job
        self._encoder = encoder
        self._trusting = not counts.dropped

    def _source(self) -> Source:
        """A method that has not declared its needs gets all the rows or none."""
        if self._job.adds_rows or not self._job.source.rereadable:
            raise InputError(
                f"{self._job.spec.method.title} reads the rows again, but they are gone. If it "
                "declares `needs = Needs.PASSES`, those of a pipe or an iterator are kept; an "
                "update never has the earlier rows."
            )
        return self._job.source

    def fold(self, work: Callable[[Block], State], merge: Callable[[list[State]], State]) -> State:
        on_batch = partial(_on_block, self._encoder, self._trusting, work)
        source = (
            self._source().coarser(NUMBERS_AT_ONCE) if self._job.design.absorbed else self._source()
        )
        return source.fold(self._encoder.wanted(), on_batch, merge)

    def blocks(self) -> Iterator[Block]:
        for batch in self._source().whole(self._encoder.wanted()):
            yield self._encoder.encode(batch, self._trusting).block


@dataclass
class HeldRows:
    """Those of one group or window, which are blocks already."""

    read: Callable[[], Iterator[Block]]
    length: int

    @classmethod
    def of(cls, block: Block) -> "HeldRows":
        return cls(lambda: iter([block]), block.rows)

    def blocks(self) -> Iterator[Block]:
        return self.read()

    def fold(self, work: Callable[[Block], State], merge: Callable[[list[State]], State]) -> State:
        return merged_in_order(ordered_map(work, self.blocks()), merge)
