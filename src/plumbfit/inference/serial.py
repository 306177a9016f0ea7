"""The meat for noise that lasts from one period to the next: Newey-West and Driscoll-Kraay."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from plumbfit.errors import FitError, InputError
from plumbfit.inference.cells import Cells, cells_of, pile_of
from plumbfit.inference.sandwich import Covariance, Meat, small_sample_factor
from plumbfit.inference.scores import Scores
from plumbfit.moments.block import Block
from plumbfit.moments.keys import Keys
from plumbfit.moments.passes import PANEL, TIME, Rows
from plumbfit.moments.periods import Times, step_of, times_with
from plumbfit.moments.piles import Pile, merge_piles
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array, kernel
from plumbfit.notes import Note
from plumbfit.words import counted

_FEW_PAIRS = 0.15


@kernel
def _add_earlier(scores: Array, periods: Array, lags: int, out: Array) -> None:
    """For rows in order: half of each one's scores, and the earlier ones at Bartlett's weights."""
    fall = 1 / (lags + 1)
    first = 0
    for r in range(len(scores)):
        while periods[r] - periods[first] > lags:
            first += 1
        for j in range(scores.shape[1]):
            total = scores[r, j] / 2
            for earlier in range(np.uint64(first), np.uint64(r)):
                total += (1 - fall * (periods[r] - periods[earlier])) * scores[earlier, j]
            out[r, j] = total


def _products(scores: Array, lags: int, periods: Array | None = None) -> Array:
    earlier = np.zeros(scores.shape)
    periods = np.arange(len(scores)) if periods is None else periods
    _add_earlier(np.ascontiguousarray(scores), periods, lags, earlier)
    half = scores.T @ earlier
    products: Array = half + half.T
    return products


def _order(distinct: Array) -> Array:
    """As `argsort`. Whole numbers with few gaps are simply put in their places."""
    offsets = distinct - distinct.min()
    if offsets.max() > 4 * len(offsets) or (offsets != (places := offsets.astype(np.int64))).any():
        return np.argsort(distinct)
    order = np.full(places.max() + 1, -1)
    order[places] = np.arange(len(places))
    return order[order >= 0]


class _Run(NamedTuple):
    """Of consecutive rows. Only the scores at its ends reach those of others."""

    products: Array
    first: Array
    last: Array


def _run_of(scores: Scores, lags: int, block: Block) -> _Run:
    own = np.hstack([chunk for _, chunk in scores.chunks(block)]).T
    return _Run(_products(own, lags), own[:lags].copy(), own[max(len(own) - lags, 0) :].copy())


def _joined(lags: int, one: _Run, other: _Run) -> _Run:
    across = _products(np.vstack([one.last, other.first]), lags)
    across -= _products(one.last, lags) + _products(other.first, lags)
    last = np.vstack([one.last, other.last])
    first = np.vstack([one.first, other.first])[:lags]
    return _Run(one.products + other.products + across, first, last[max(len(last) - lags, 0) :])


def _merge_runs(lags: int, runs: list[_Run]) -> _Run:
    return reduce(partial(_joined, lags), runs)


def _scores_by_period(scores: Scores, within_units: bool, block: Block) -> Pile[Cells]:
    times = block.extras[TIME]
    ways = [Keys(times.values, (times.clock_or_nan(),))]
    if within_units:
        ways.append(block.extras[PANEL])
    return pile_of(cells_of(scores, block, [way.distinct() for way in ways]))


@dataclass(frozen=True)
class Serial(Covariance):
    """A lag is a step from one distinct time to the next."""

    lags: int | None = None
    has_time: bool = False
    has_panel: bool = False
    uses_time = True

    def over(self, lags: int | None, has_time: bool, has_panel: bool) -> Covariance:
        return replace(self, lags=lags, has_time=has_time, has_panel=has_panel)

    def _lags_for(self, periods: int) -> int:
        if periods < 2:
            raise FitError(
                f"{self.name} errors need at least two periods, and these rows have one."
            )
        if self.lags is None:
            is_series = not self.has_panel and not self.pools_units
            usual = 4 * (periods / 100) ** (2 / 9) if is_series else periods**0.25
            return min(int(usual + 1e-9), periods - 1)
        if self.lags >= periods:
            raise InputError(f"lags must be below the number of periods, which is {periods:,}.")
        return self.lags

    def meat(self, scores: Scores, scatter: Scatter, rows: Rows) -> Meat:
        notes: tuple[Note, ...] = (Note("With no time column, the rows' order is that of time."),)
        if self.has_time:
            matrix, lags, periods, notes = self._by_time(scores, scatter, rows)
        else:
            periods = scatter.rows
            lags = self._lags_for(periods)
            matrix = rows.fold(partial(_run_of, scores, lags), partial(_merge_runs, lags)).products
        matrix *= small_sample_factor(scatter.rows, scatter.df_resid, periods)
        return Meat(matrix, clusters=periods, notes=notes, lags=lags)

    def _by_time(
        self, scores: Scores, scatter: Scatter, rows: Rows
    ) -> tuple[Array, int, int, tuple[Note, ...]]:
        within_units = self.has_panel and not self.pools_units
        work = partial(_scores_by_period, scores, within_units)
        cells = rows.fold(work, merge_piles).summed().summed()
        if not self.pools_units and len(cells.sums) < scatter.rows:
            raise _repeated_times(scatter.rows - len(cells.sums), within_units)
        order = _order(cells.keys[0].values)
        times = times_with(cells.keys[0].values, *cells.keys[0].spellings)[order]
        lags = self._lags_for(len(order))
        periods = _order(order)[cells.codes[0]]
        if within_units:  # which are put too far apart to pair
            periods += cells.codes[1] * np.int64(len(order) + lags)
        order = _order(periods)
        matrix = _products(cells.sums.take(order, axis=0), lags, periods[order])
        notes = *_spacing(times), *cells.doubts("panel")
        if within_units and lags:
            notes += self._reach(np.diff(periods[order]), len(cells.keys[1]), lags)
        return matrix, lags, len(times.values), notes

    def _reach(self, gaps: Array, units: int, lags: int) -> tuple[Note, ...]:
        """Units with staggered dates make each other's rows seem many periods apart."""
        share = np.count_nonzero(gaps <= lags) / max(len(gaps) + 1 - units, 1)
        if share > _FEW_PAIRS:
            return ()
        text = (
            f"Only {share:.0%} of a unit's rows are within {counted(lags, 'period')} of the row "
            "before, so Newey-West errors allow for little. If the units' dates are staggered, "
            'give them a common period, as in time="year(date)". Or raise lags, or use cluster=.'
        )
        if self.lags is None:
            raise InputError(text)
        return (Note(text, warns=True),)


def _repeated_times(rows: int, within_units: bool) -> InputError:
    where = "within a unit of the panel" if within_units else "of another row"
    remedy = "Remove the repeats" if within_units else "For several units, name them with panel="
    return InputError(
        f"Newey-West errors need one row for each time, but {rows:,} rows repeat a time {where}. "
        f'{remedy}, or use cov="DK".'
    )


def _spacing(times: Times) -> tuple[Note, ...]:
    step = step_of(times)
    if (np.diff(step.ticks(times)) == step.size).all():
        return ()
    text = (
        "The periods are unevenly spaced. Lags were counted from one distinct time to the next, "
        "so a gap that all the rows share counts as one lag, however long it is."
    )
    return (Note(text),)


class Pooled(Serial):
    pools_units = True


HAC = Serial("HAC")
DK = Pooled("DK")
