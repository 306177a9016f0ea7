"""Finding the row of a unit and a period."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plumbfit.moments.keys import Keys, joined
from plumbfit.moments.periods import Step, Times, concatenated, step_of
from plumbfit.native.compiled import Array
from plumbfit.native.hashing import Index


class Places(NamedTuple):
    """Of some rows, none of them missing."""

    times: Times
    units: Keys  # the distinct ones
    codes: Array  # which of those each row has

    @classmethod
    def of(cls, times: Times, units: Keys | None) -> "Places":
        units = Keys(np.zeros(len(times.values), np.int64)) if units is None else units
        return cls(times, *units.distinct())


class Timetable:
    def __init__(self, parts: Sequence[Places], step: Step | None = None) -> None:
        """A `step` that is given must suit the times."""
        times = concatenated([part.times for part in parts])
        self.units, places = joined([part.units for part in parts])
        units = np.concatenate([own[part.codes] for own, part in zip(places, parts, strict=True)])
        distinct = times[Index(times.values).firsts]
        distinct = distinct[np.argsort(distinct.values)]
        self.step = step_of(distinct) if step is None else step.set_to(distinct)
        self._periods = Index(self.step.ticks(times))
        self._rows = Index(self._cells(units, self._periods.codes))
        self.repeat: tuple[str, Keys] | None = None  # a time, and the unit that has it twice
        if len(self._rows.firsts) < len(units):
            row = int(np.argmax(self._rows.codes != np.arange(len(units))))
            self.repeat = times.label(row), self.units[units[row : row + 1]]

    def _cells(self, units: Array, periods: Array) -> Array:
        cells: Array = units * np.int64(len(self._periods.firsts)) + periods
        return cells

    def earlier(self, places: Places, periods: int) -> Array:
        """The row that is so many periods before each of these; -1 if there is none."""
        own = self._periods.find(self.step.ticks(places.times) - periods * self.step.size)
        units = self.units.find(places.units)[places.codes]
        return np.where(own < 0, -1, self._rows.find(self._cells(units, own)))
