"""Lags, as further columns of a source. A pass before any other gathers the columns they are of."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from plumbfit.design.formula.expressions import Expression
from plumbfit.design.inputs import read_times
from plumbfit.design.table import TableDesign
from plumbfit.engine.roles import bind_roles, read_role, wanted_by
from plumbfit.engine.spec import Spec, array_column
from plumbfit.errors import InputError
from plumbfit.moments.keys import Keys, joined
from plumbfit.moments.passes import PANEL, TIME
from plumbfit.moments.periods import Step, Times, concatenated, step_of
from plumbfit.native.compiled import Array
from plumbfit.native.hashing import Index
from plumbfit.sources.batch import Batch, Source, State, Wanted
from plumbfit.sources.cells.keys import spelled
from plumbfit.sources.cells.meaning import read_labels
from plumbfit.sources.columns import Column, Numbers, stacked
from plumbfit.sources.spool import spooled
from plumbfit.words import quoted


class _Clock(NamedTuple):
    """The columns that say whose row it is, and of when."""

    time: str | None
    panel: Expression | None

    def wanted(self) -> Wanted:
        panel = wanted_by({PANEL: self.panel}) if self.panel else {}
        return {self.time: True, **panel} if self.time else {}

    def read(self, batch: Batch) -> tuple[Any, Times, Keys]:
        """(the rows that have both, their times, their units)."""
        assert self.time
        times = read_times(batch, self.time)
        units = Keys(np.zeros(batch.rows, np.int64))
        if self.panel:
            units = read_role(PANEL, self.panel, batch, allows_missing=True)
        is_missing = times.missing() | units.missing()
        rows = np.flatnonzero(~is_missing) if is_missing.any() else slice(None)
        return rows, times[rows], units[rows]


class _Part(NamedTuple):
    columns: dict[str, Column]
    times: Times | None = None
    units: Any = None  # as `Keys.distinct` gives them


def _gathered(design: TableDesign, clock: _Clock, batch: Batch) -> list[_Part]:
    columns: dict[str, Column] = {}
    for name in {lag.column for lag in design.lags.values()}:
        if design.blueprint.kinds[name] == "category":
            columns[name] = read_labels(batch, name)
        else:
            columns[name] = design.read_for([Expression.column(name)], batch).numbers[name]
    if not clock.time:
        return [_Part(columns)]
    rows, times, units = clock.read(batch)
    return [_Part({name: own.take(rows) for name, own in columns.items()}, times, units.distinct())]


def _chained(parts: list[list[_Part]]) -> list[_Part]:
    return list(chain.from_iterable(parts))


class History:
    """The lagged columns on every row, and where to find the row of a unit and a period."""

    def __init__(self, design: TableDesign, clock: _Clock, parts: list[_Part]) -> None:
        self._lags = design.lags
        self._clock = clock
        self._columns = {n: stacked([p.columns[n] for p in parts]) for n in parts[0].columns}
        self.step: Step | None = design.blueprint.step
        if not clock.time:
            return
        times = concatenated([part.times for part in parts if part.times])
        self._units, places = joined([part.units[0] for part in parts])
        units = np.concatenate(
            [own[part.units[1]] for own, part in zip(places, parts, strict=True)]
        )
        if self.step is None:
            distinct = times[Index(times.values).firsts]
            self.step = step_of(distinct[np.argsort(distinct.values)])
        elif len(units) and (times.clock is None) != (self.step.unit == "number"):
            raise InputError(
                f"Column {quoted(clock.time)} must have the type that it had in the fit."
            )
        self._periods = Index(self.step.ticks(times))
        self._rows = Index(self._cells(units, self._periods.codes))
        if len(self._rows.firsts) < len(units):
            row = int(np.argmax(self._rows.codes != np.arange(len(units))))
            raise self._repeated(times.label(row), self._units[units[row : row + 1]])

    def _cells(self, units: Array, periods: Array) -> Array:
        cells: Array = units * np.int64(len(self._periods.firsts)) + periods
        return cells

    def _repeated(self, time: str, unit: Keys) -> InputError:
        column = quoted(self._clock.time)
        problem = f"A lag needs one row for each time, but {column} is {time} on several"
        if not self._clock.panel:
            return InputError(f"{problem}. For several units, name them with panel= (--panel).")
        name = ":".join(spelled(own)[0] for own in unit.spellings)
        return InputError(f"{problem} of the unit {quoted(name)}. Remove the repeats.")

    def _earlier(self, batch: Batch, start: int) -> Callable[[int], Array]:
        """From a number of periods to the row that is so far before each of these; -1 if none."""
        if self.step is None:
            return lambda periods: np.arange(start - periods, start - periods + batch.rows)
        rows, times, keys = self._clock.read(batch)
        ticks = self.step.ticks(times)
        units = self._units.find(keys)
        size = self.step.size

        def earlier(periods: int) -> Array:
            found = np.full(batch.rows, -1)
            own = self._periods.find(ticks - periods * size)
            found[rows] = np.where(own < 0, -1, self._rows.find(self._cells(units, own)))
            return found

        return earlier

    def added_to(self, batch: Batch, start: int = 0) -> Batch:
        """`start` counts the rows before these, for when each row is a period."""
        earlier = self._earlier(batch, start)
        found = {
            periods: earlier(periods) for periods in {lag.periods for lag in self._lags.values()}
        }
        lagged = {
            n: _taken(self._columns[lag.column], found[lag.periods])
            for n, lag in self._lags.items()
        }
        return replace(batch, raw=batch.raw | lagged)


def _taken(column: Column, rows: Array) -> Column:
    """Missing for a position that it does not have."""
    length = len(column.values if isinstance(column, Numbers) else column.codes)
    is_absent = (rows < 0) | (rows >= length)
    if not length:
        return Numbers(np.full(len(rows), np.nan))
    taken = column.take(np.where(is_absent, 0, rows))
    if isinstance(taken, Numbers):
        return taken.without(is_absent)
    taken.codes[is_absent] = -1
    return taken


def _with_lags(history: History, work: Callable[[Batch], Any], batch: Batch) -> Any:
    return work(history.added_to(batch))


class Lagged(Source):
    def __init__(
        self,
        source: Source,
        design: TableDesign,
        roles: Mapping[str, str],
        history: History | None = None,
    ) -> None:
        """`history` is that of a larger table, if this is a part of one."""
        own = {role: roles[role] for role in (TIME, PANEL) if role in roles}
        for role, name in own.items():
            if name == array_column(role) and name not in source.names:
                raise InputError(
                    f"This model's lags need each row's {role}, which it was given as an array. "
                    f"Fit it with a column's name for {role}."
                )
        if source.distributed and TIME not in own:
            raise InputError("On Dask, lags need to know each row's period. Name it with time=.")
        self._source = spooled(source)
        self._design = design
        self._clock = _Clock(own.get(TIME), bind_roles(own, source.names).get(PANEL))
        self._history = history
        self.names = [*source.names, *design.lags]
        self.name = source.name
        self.files = source.files
        self.distributed = source.distributed

    def _own(self, wanted: Wanted) -> Wanted:
        own = {name: as_text for name, as_text in wanted.items() if name not in self._design.lags}
        return {**own, **self._clock.wanted()}

    def history(self, wanted: Wanted) -> History:
        """`wanted` is all that later passes will want."""
        if self._history is None:
            kinds = self._design.blueprint.kinds
            lagged = {
                lag.column: kinds[lag.column] == "category" for lag in self._design.lags.values()
            }
            own = self._own(wanted if self._source.is_spool else {})
            work = partial(_gathered, self._design, self._clock)
            parts = self._source.fold({**lagged, **own}, work, _chained)
            self._history = History(self._design, self._clock, parts)
        return self._history

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        history = self.history(wanted)
        start = 0
        for batch in self._source.batches(self._own(wanted)):
            yield history.added_to(batch, start)
            start += batch.rows

    def fold(
        self, wanted: Wanted, work: Callable[[Batch], State], merge: Callable[[list[State]], State]
    ) -> State:
        if not self._clock.time:
            return super().fold(wanted, work, merge)
        on_batch = partial(_with_lags, self.history(wanted), work)
        return self._source.fold(self._own(wanted), on_batch, merge)


def with_lags(
    source: Source, design: Any, roles: Mapping[str, str], history: History | None = None
) -> Source:
    return Lagged(source, design, roles, history) if design.lags else source


def describe_lags(spec: Spec, step: Step | None) -> str:
    if spec.time is None:
        return (
            "A lag counts rows, in their order. To respect gaps and units, give time= and panel=."
        )
    within = f", within {quoted(spec.panel.strip('<>'))}" if spec.panel else ""
    column = quoted(spec.time.strip("<>"))
    return f"A lag counts steps of {step} in {column}{within}. Across a gap it is missing."
