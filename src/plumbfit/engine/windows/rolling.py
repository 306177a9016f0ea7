"""Streaming the rows through their windows, in memory that depends on the window alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from plumbfit.engine.encoding import Encoder
from plumbfit.engine.job import Job
from plumbfit.engine.plan import make_plan
from plumbfit.engine.roles import title_of
from plumbfit.engine.tally import RowCounts, merge_counts
from plumbfit.engine.training import add_origin, check_counts, prepared
from plumbfit.engine.windows import solving
from plumbfit.engine.windows.line import (
    CARRIED,
    INCOMPLETE,
    Line,
    Stretch,
    in_order,
    joined_line,
    stretch_of,
    window_starts,
)
from plumbfit.engine.windows.solving import Spans, WindowSolver
from plumbfit.errors import FitError, InputError
from plumbfit.moments.passes import TIME
from plumbfit.native.compiled import Array
from plumbfit.notes import Note
from plumbfit.sources.batch import Batch
from plumbfit.words import counted, quoted

_FEWEST_ROWS = 2**15  # in a chunk, so that threads can share it


class Chunk(NamedTuple):
    """The results of some consecutive rows."""

    batches: list[Batch]
    values: Array  # as `WindowSolver` gives them, with a column for each row
    line: Line  # its rows in order, after any that were carried


def _counts_of(encoder: Encoder, batch: Batch) -> RowCounts:
    return encoder.encode(batch, trusting=False).counts


class Rolling:
    def __init__(self, job: Job, copied: Sequence[str]) -> None:
        """The columns that are to be `copied` stay in each chunk's batches."""
        assert job.spec.window
        self.job = job
        self.window = job.spec.window
        self._copied = copied
        self.encoder = encoder = job.encoder()
        self._wanted = {**encoder.wanted(), **dict.fromkeys(copied, True)}
        self._levels = {}
        if job.design.categories:
            counts = job.source.fold(self._wanted, partial(_counts_of, encoder), merge_counts)
            check_counts(job, counts)
            self._levels = counts.levels
        self._solver = WindowSolver(job.spec, job.design, self._levels)
        self.names = self._solver.names
        self._carried: Line | None = None
        self.notes: list[Note] = []  # once the last chunk has been given

    def _gathered(self, stretches: Iterable[Stretch]) -> Iterator[list[Stretch]]:
        """Each chunk is sorted with the rows that were carried, and so must outweigh them."""
        held: list[Stretch] = []
        rows = 0
        for stretch in stretches:
            held.append(stretch)
            rows += stretch.batch.rows
            if not self.job.source.in_memory and rows >= max(
                _FEWEST_ROWS, len(self._carried or ())
            ):
                yield held
                held = []
                rows = 0
        if held:
            yield held

    def chunks(self) -> Iterator[Chunk]:
        source = self.job.source
        levels = {name: list(own.rows) for name, own in self._levels.items()}
        work = partial(stretch_of, self.encoder, levels, self._copied)
        stretches = (
            map(work, source.whole(self._wanted))
            if source.in_memory
            else source.each(self._wanted, work)
        )
        counts: list[RowCounts] = []
        for held in self._gathered(stretches):
            counts += [stretch.counts for stretch in held]
            counts = [merge_counts(counts)] if len(counts) > 1 else counts
            yield self._chunk(held)
        add_origin(self.job, counts[0])
        check_counts(self.job, counts[0])
        self.notes = [*counts[0].all_notes(), *self._remarks()]

    def _refusal(self, held: list[Stretch], line: Line, fall: int) -> InputError:
        assert line.times
        row = int(line.positions[fall])
        for batch in (stretch.batch for stretch in held):
            if row < batch.rows:
                break
            row -= batch.rows
        column = quoted(title_of(self.encoder.roles[TIME]))
        earlier = "an earlier row" + " of its group" * (line.groups is not None)
        return InputError(
            f"The rows are out of time order: {column} is {line.times.label(fall)} at "
            f"{batch.place(row)}, but {line.times.label(fall - 1)} on {earlier}. Sort them by "
            f"{column}, or pass a data frame, which is sorted in memory."
        )

    def _chunk(self, held: list[Stretch]) -> Chunk:
        in_memory = self.job.source.in_memory
        refusal = None if in_memory else partial(self._refusal, held)
        joined = joined_line(self._carried, held)
        line, groups = in_order(joined, refusal)
        firsts = window_starts(line, groups, self.window)
        spans = Spans(firsts, np.arange(1, len(line) + 1), groups, line.positions)
        sequence = None if line is joined else line.rows
        if line.block.rows < len(line):
            is_complete = line.rows != INCOMPLETE
            before = np.append(0, np.cumsum(is_complete))
            spans = spans._replace(starts=before[firsts], stops=before[1:])
            sequence = None if line is joined else line.rows[is_complete]
            self._count_gapped(line, firsts, spans)
        if self._carried is not None:
            is_new = line.positions != CARRIED
            spans = Spans(*(own[is_new] for own in spans))
        values = np.empty((self._solver.height, sum(stretch.batch.rows for stretch in held)))
        if len(spans.starts) < values.shape[1]:
            values[:-1] = np.nan
            values[-1] = 0.0
        self._solver.solve(line.block, sequence, spans, values)
        if not in_memory:
            self._carry(line, groups, firsts)
        return Chunk([stretch.batch for stretch in held], values, line)

    def _count_gapped(self, line: Line, firsts: Array, spans: Spans) -> None:
        if self.window.rows and self.job.spec.min_rows is None:
            is_long = np.arange(1, len(line) + 1) - firsts == self.window.rows
            is_gapped = is_long & (spans.stops - spans.starts < self.window.rows)
            self._solver.remarks.add(
                solving.GAPPED, (is_gapped & (line.positions != CARRIED)).sum()
            )

    def _carry(self, line: Line, groups: Array, firsts: Array) -> None:
        """Keep each group's last window or, if its sums are kept, its last time."""
        lasts = np.flatnonzero(np.diff(groups, append=-1))
        keeps_sums = self._solver.keeps_sums
        places = (
            lasts if keeps_sums else np.flatnonzero(np.arange(len(line)) >= firsts[lasts][groups])
        )
        self._carried = line[places].carried(with_rows=not keeps_sums)

    def _remarks(self) -> Iterator[Note]:
        remarks = self._solver.remarks
        counts = remarks.counts
        if counts[solving.SOLVED] == counts[solving.FAILED] > 0:
            raise FitError(f"No window has a fit. {remarks.examples[solving.FAILED]}")
        texts = {
            solving.GAPPED: "NaN, for want of a complete row. To fit the other rows, give a lower "
            "min_rows.",
            solving.FAILED: "no fit, and NaN for every estimate.",
            solving.FLAGGED: "a warning.",
            solving.REBASED: "no row of a category's base level. Their intercepts and that "
            "category's terms are measured from their own first level.",
        }
        for trouble, text in texts.items():
            if count := counts[trouble]:
                example = remarks.examples.get(trouble, "")
                share = f"{counted(count, 'window')} {'has' if count == 1 else 'have'}"
                yield Note(f"{share} {text} {example}".strip(), warns=True)
        if not counts[solving.SOLVED]:
            least = counted(self._solver.least, "complete row")
            text = f"No window has {least}, so every result is NaN."
            yield Note(f"{text} Give a lower min_rows, or another window.", warns=True)


@contextmanager
def rolling(job: Job, copied: Sequence[str] = ()) -> Iterator[Rolling]:
    with prepared(job, make_plan(job)) as ready:
        yield Rolling(ready, copied)
