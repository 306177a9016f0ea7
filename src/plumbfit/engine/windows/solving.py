"""The fits of the windows of some rows that are in order."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, SupportsInt

import numpy as np

from plumbfit.design.base import Design
from plumbfit.design.levels import Levels
from plumbfit.design.presence import presence
from plumbfit.engine.fit import Fit
from plumbfit.engine.many import estimates
from plumbfit.engine.many.estimates import Estimates, is_plain, lanes_for
from plumbfit.engine.many.fits import checked_fit, outcome_of
from plumbfit.engine.rows import HeldRows
from plumbfit.engine.spec import Spec
from plumbfit.engine.tallying import tally_of_block
from plumbfit.engine.windows.line import level_role
from plumbfit.errors import InputError
from plumbfit.moments import lanewise, sliding
from plumbfit.moments.block import Block
from plumbfit.native.compiled import Array
from plumbfit.native.panel import aligned_zeros
from plumbfit.native.threads import do_all

_FEWEST_AT_ONCE = 2**13  # windows
_NUMBERS_AT_ONCE = 2**23  # in the sums of the windows that share a pivot


class Spans(NamedTuple):
    """Windows, each from one of the complete rows in order to before another."""

    starts: Array
    stops: Array
    groups: Array
    positions: Array  # in the output

    def cut(self, first: int, last: int) -> Spans:
        return Spans(*(own[first:last] for own in self))


@dataclass
class Remarks:
    """How many windows have each trouble, and what the first of some said."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, trouble: str, count: SupportsInt = 1, example: str = "") -> None:
        self.counts[trouble] += int(count)
        if count and example:
            self.examples.setdefault(trouble, example)

    def extend(self, other: Remarks) -> None:
        self.counts.update(other.counts)
        self.examples = other.examples | self.examples


FAILED, FLAGGED, REBASED, GAPPED, SOLVED = "failed", "flagged", "rebased", "gapped", "solved"
_DEPENDENT = "Dependent terms get the coefficient 0, and no standard error."


class WindowSolver:
    """The rows of its output are the parameters, their errors, R², the tests' df and `n_rows`."""

    def __init__(self, spec: Spec, design: Design, levels: dict[str, Levels]) -> None:
        assert spec.window
        self._spec = spec.lone
        self._design = design
        self._levels = levels
        self.terms = design.terms(levels)
        self._first = int(not design.intercept)
        self.names = ["Intercept", *self.terms.names][self._first :]
        self.least = spec.min_rows or spec.window.rows or len(self.names) + 1
        self._in_lanes = is_plain(self._spec, design)
        self.keeps_sums = self._in_lanes and spec.window.expands  # in place of the earlier rows
        count = len(self.terms.names)
        kinds = lanewise.ESTIMATE, lanewise.STDERR
        self._wanted = np.concatenate([
            *(lanewise.result_rows(kind, count)[self._first :] for kind in kinds),
            [lanewise.R_SQUARED, lanewise.DF, lanewise.DEPENDENT],
        ])  # fmt: skip
        self._states = np.zeros((0, sliding.state_size(count)))
        self._totals = np.zeros((0, 2 + sum(len(own.rows) for own in levels.values())))
        self.remarks = Remarks()
        self.height = len(self._wanted)

    def solve(self, block: Block, sequence: Array | None, spans: Spans, out: Array) -> None:
        """`sequence` puts the block's rows in order, unless they are."""
        if not len(spans.starts):
            return
        state_size = self._states.shape[1]
        longest = 0 if self.keeps_sums else int((spans.stops - spans.starts).max())
        step = max(_FEWEST_AT_ONCE, 4 * longest)
        if longest * state_size > _NUMBERS_AT_ONCE:
            step = max(_NUMBERS_AT_ONCE // state_size, 8)
        cuts = np.arange(0, len(spans.starts), step)
        if self.keeps_sums:  # a group's windows follow one another
            self._make_room(int(spans.groups[-1]) + 1)
            cuts = np.unique(np.searchsorted(spans.groups, spans.groups[cuts]))

        def work(first: int, last: int) -> Remarks:
            remarks = Remarks()
            for start in range(first, last, step):
                own = spans.cut(start, min(start + step, last))
                # Earlier rows of an expanding window are in its sums.
                base = spans.stops[start - 1] if self.keeps_sums and start else own.starts[0]
                rows = slice(base, own.stops[-1])
                own = own._replace(starts=np.maximum(own.starts - base, 0), stops=own.stops - base)
                self._solve_slab(
                    block.take(rows if sequence is None else sequence[rows]), own, out, remarks
                )
            return remarks

        tasks = [partial(work, *bounds) for bounds in pairwise([*cuts.tolist(), len(spans.starts)])]
        for remarks in do_all(tasks) if self._in_lanes else (task() for task in tasks):
            self.remarks.extend(remarks)

    def _make_room(self, groups: int) -> None:
        known = len(self._states)
        if groups > known:
            states = aligned_zeros((groups, self._states.shape[1]))
            states[:known] = self._states
            self._states = states
            self._totals = np.pad(self._totals, [(0, groups - known), (0, 0)])

    def _counted(self, block: Block, spans: Spans) -> Array:
        """For each window: its rows, those with their frequencies, and those of each level."""
        counts = np.empty((self._totals.shape[1], len(spans.starts)))
        counts[:2] = spans.stops - spans.starts
        columns = {1: block.extras["frequencies"]} if "frequencies" in block.extras else {}
        places = iter(range(2, len(counts)))
        for name, levels in self._levels.items():
            numbers = block.extras[level_role(name)]
            columns |= {next(places): numbers == number for number in range(len(levels.rows))}
        for place, column in columns.items():
            before = np.append(0, np.cumsum(column))
            counts[place] = before[spans.stops] - before[spans.starts]
        if self.keeps_sums:
            counts += self._totals[spans.groups].T
            lasts = np.flatnonzero(np.diff(spans.groups, append=-1))
            self._totals[spans.groups[lasts]] = counts[:, lasts].T
        return counts

    def _solve_slab(self, block: Block, spans: Spans, out: Array, remarks: Remarks) -> None:
        stored, rows, *by_level = self._counted(block, spans)
        each = iter(by_level)
        level_rows = {name: {k: next(each) for k in own.rows} for name, own in self._levels.items()}
        present = presence(self._design, self.terms, self._levels, level_rows)
        is_full = stored >= self.least
        is_left = is_full  # for a fit of its own
        if self._in_lanes:
            dependent = self._slide(block, spans, rows, present.terms, out)
            is_left = is_full & (np.isnan(dependent) | present.lacks_named_base)
            is_flagged = (dependent > 0) | present.has_lone_level
            text = _DEPENDENT + f" {estimates.NARROW_POLYNOMIAL}" * bool(self._design.centres)
            remarks.add(FLAGGED, np.count_nonzero(is_full & ~is_left & is_flagged), text)
        out[:-1, spans.positions[~is_full | is_left]] = np.nan
        out[-1, spans.positions] = rows
        remarks.add(SOLVED, np.count_nonzero(is_full))
        remarks.add(REBASED, np.count_nonzero(is_full & present.has_other_base))
        for at in np.flatnonzero(is_left):
            levels = {
                name: own.among({k: int(n[at]) for k, n in level_rows[name].items() if n[at]})
                for name, own in self._levels.items()
            }
            if self.keeps_sums:
                remarks.add(FAILED, 1, "A base level that the formula names does not occur yet.")
                continue
            own = block.take(slice(spans.starts[at], spans.stops[at])).compact()
            self._solve_alone(own, levels, out[:, spans.positions[at]], remarks)

    def _slide(self, block: Block, spans: Spans, rows: Array, active: Array, out: Array) -> Array:
        """Gives each window's count of dependent terms, or NaN if the lanes cannot solve it."""
        laid = sliding.laid_out(block, self.terms.labels)
        is_extreme = laid.is_extreme.any()
        if is_extreme and self.keeps_sums:
            raise InputError(
                f"Expanding windows take values from {1 / sliding.WIDEST_VALUES:g} to "
                f"{sliding.WIDEST_VALUES:g}, and weights from {1 / sliding.WIDEST_WEIGHTS:g} to "
                f"{sliding.WIDEST_WEIGHTS:g}, beside zero. Rescale the columns that go further."
            )
        slots = spans.groups if self.keeps_sums else spans.groups[:0]
        windows = sliding.Windows(spans.starts, spans.stops, rows, active, spans.positions, slots)
        lanes = lanes_for(self._spec, self._design, self.terms)
        sliding.slide(
            laid, windows, self._states if self.keeps_sums else None, lanes, self._wanted, out
        )
        dependent: Array = out[-1, spans.positions]  # where the count of its rows goes next
        if is_extreme:
            before = np.append(0, np.cumsum(laid.is_extreme))
            dependent[before[spans.stops] > before[spans.starts]] = np.nan
        return dependent

    def _solve_alone(
        self, block: Block, levels: dict[str, Levels], out: Array, remarks: Remarks
    ) -> None:
        tally = tally_of_block(self._spec, block)
        tally.counts = replace(tally.counts, levels=levels)
        fit = outcome_of(lambda: checked_fit(self._spec, self._design, tally, HeldRows.of(block)))
        if not isinstance(fit, Fit):
            remarks.add(FAILED, 1, str(fit))
            return
        found = Estimates.blank(self.terms.names, 1)
        found.enter(0, fit)
        out[:-3] = found.by_parameter[: lanewise.HIGH, self._first :].ravel()
        out[-3:-1] = found.overall[[estimates.R_SQUARED, estimates.DF], 0]
        for note in [note for note in fit.own_notes() if note.warns][:1]:
            remarks.add(FLAGGED, 1, note.text)
