"""Lags, as further columns of a source. A pass before any other gathers the columns they are of."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plumbfit.design.formula.expressions import Expression
from plumbfit.design.table import TableDesign
from plumbfit.engine.roles import Roles, bind_roles, crossed_roles, read_role, title_of, wanted_by
from plumbfit.engine.spec import Spec, array_column
from plumbfit.errors import InputError
from plumbfit.moments.keys import padded_twins
from plumbfit.moments.passes import GROUPS, PANEL, TIME, chained
from plumbfit.moments.periods import Step
from plumbfit.moments.timetable import Places, Timetable
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch, Source, State, Wanted
from plumbfit.sources.cells.keys import level_names
from plumbfit.sources.cells.meaning import read_labels
from plumbfit.sources.columns import Column, Numbers, stacked
from plumbfit.sources.spool import spooled
from plumbfit.words import quoted

_UNITS = *GROUPS, PANEL  # within which periods are counted


def _places(clock: Roles, batch: Batch) -> tuple[Any, Places]:
    """(the rows that have a time and any unit, those)."""
    own = {role: read_role(role, each, batch, allows_missing=True) for role, each in clock.items()}
    is_missing = np.logical_or.reduce([each.missing() for each in own.values()])
    rows = np.flatnonzero(~is_missing) if is_missing.any() else slice(None)
    own = {role: values[rows] for role, values in own.items()}
    return rows, Places.of(own[TIME], crossed_roles(own, _UNITS))


class _Part(NamedTuple):
    columns: dict[str, Column]
    places: Any = None


def _gathered(design: TableDesign, clock: Roles, batch: Batch) -> list[_Part]:
    columns: dict[str, Column] = {}
    for name in {lag.column for lag in design.lags.values()}:
        if design.blueprint.kinds[name] == "category":
            columns[name] = read_labels(batch, name)
        else:
            columns[name] = design.read_for([Expression.column(name)], batch).numbers[name]
    if not clock:
        return [_Part(columns)]
    rows, places = _places(clock, batch)
    return [_Part({name: own.take(rows) for name, own in columns.items()}, places)]


def _check_timetable(timetable: Timetable, clock: Roles) -> None:
    if PANEL in clock and (twins := padded_twins(timetable.units)):
        raise InputError(f"Column {quoted(title_of(clock[PANEL]))} {twins}")
    if not timetable.repeat:
        return
    time, unit = timetable.repeat
    column = quoted(title_of(clock[TIME]))
    problem = f"A lag needs one row for each time, but {column} is {time} on several"
    if not clock.keys() & _UNITS:
        raise InputError(f"{problem}. For several units, name them with panel= (--panel).")
    [name] = level_names(unit)
    raise InputError(f"{problem} of the unit {quoted(name)}. Remove the repeats.")


class History:
    """The lagged columns on every row. `clock` has any roles of time and panel."""

    def __init__(self, design: TableDesign, clock: Roles, parts: list[_Part]) -> None:
        self._lags = design.lags
        self._clock = clock
        self._columns = {n: stacked([p.columns[n] for p in parts]) for n in parts[0].columns}
        self.step: Step | None = None
        if clock:
            self._timetable = Timetable([part.places for part in parts], design.blueprint.step)
            _check_timetable(self._timetable, clock)
            self.step = self._timetable.step

    def added_to(self, batch: Batch, start: int = 0) -> Batch:
        """`start` counts the rows before these, for when each row is a period."""
        distances = {lag.periods for lag in self._lags.values()}
        if self._clock:
            rows, places = _places(self._clock, batch)
            found = {periods: np.full(batch.rows, -1) for periods in distances}
            for periods, own in found.items():
                own[rows] = self._timetable.earlier(places, periods)
        else:
            found = {periods: np.arange(batch.rows) + start - periods for periods in distances}
        lagged = {
            name: _taken(self._columns[column], found[periods])
            for name, (column, periods) in self._lags.items()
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
        own = {role: roles[role] for role in (TIME, *_UNITS) if role in roles}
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
        self._clock = bind_roles(own, source.names)
        self._history = history
        self.names = [*source.names, *design.lags]
        self.name = source.name
        self.files = source.files
        self.notes = source.notes
        self.distributed = source.distributed
        self.in_memory = source.in_memory

    def _own(self, wanted: Wanted) -> Wanted:
        own = {name: as_text for name, as_text in wanted.items() if name not in self._design.lags}
        return {**wanted_by(self._clock), **own}

    def history(self, wanted: Wanted) -> History:
        """`wanted` is all that later passes will want."""
        if self._history is None:
            kinds = self._design.blueprint.kinds
            lagged = {
                lag.column: kinds[lag.column] == "category" for lag in self._design.lags.values()
            }
            own = self._own(wanted if self._source.is_spool else {})
            work = partial(_gathered, self._design, self._clock)
            parts = self._source.fold({**lagged, **own}, work, chained)
            self._history = History(self._design, self._clock, parts)
        return self._history

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        history = self.history(wanted)
        start = 0
        for batch in self._source.batches(self._own(wanted)):
            yield history.added_to(batch, start)
            start += batch.rows

    def each(self, wanted: Wanted, work: Callable[[Batch], State]) -> Iterator[State]:
        if not self._clock:
            return super().each(wanted, work)
        return self._source.each(self._own(wanted), partial(_with_lags, self.history(wanted), work))

    def fold(
        self, wanted: Wanted, work: Callable[[Batch], State], merge: Callable[[list[State]], State]
    ) -> State:
        if not self._clock:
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
