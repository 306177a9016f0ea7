"""Times, and the step that turns them into periods."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.words import counted

_DAY = 86_400 * 10**6
_SHORTEST_MONTH = 25  # days between the ends of two months that skip weekends and holidays
_MOST_DECIMALS = 9
_LEAST_ROUNDED = 8  # units of the last decimal, in a step that rounding has made uneven
_SPANS = {"day": _DAY, "hour": _DAY // 24, "minute": 60 * 10**6, "second": 10**6, "microsecond": 1}


@dataclass(eq=False)
class Times:
    values: Array  # numbers or, with a `clock`, microseconds from 1970 in UTC; NaN for missing
    clock: Array | None = None  # the same on each date's own clock

    def __getitem__(self, rows: Any) -> Times:
        return Times(self.values[rows], None if self.clock is None else self.clock[rows])

    def missing(self) -> Array:
        missing: Array = np.isnan(self.values)
        return missing

    def clock_or_nan(self) -> Array:
        return np.broadcast_to(np.nan, self.values.shape) if self.clock is None else self.clock

    def label(self, row: int) -> str:
        if self.clock is None:
            return f"{self.values[row]:.15g}"
        return str(np.datetime_as_string(np.datetime64(int(self.clock[row]), "us"), unit="auto"))


def concatenated(parts: list[Times]) -> Times:
    values = np.concatenate([part.values for part in parts])
    return times_with(values, np.concatenate([part.clock_or_nan() for part in parts]))


def times_with(values: Array, clock: Array) -> Times:
    """`clock` is NaN for each time that is a number."""
    is_number = np.isnan(clock[~np.isnan(values)])
    if is_number.any() and not is_number.all():
        raise InputError("The time column holds both dates and numbers. Give it one type.")
    return Times(values, None if is_number.all() else clock)


@dataclass(frozen=True)
class Step:
    """A period is `size` ticks long."""

    unit: Literal["number", "month", "day", "microsecond"]
    size: int
    tick: float = 1.0  # and `origin`, for numbers
    origin: float = 0.0

    def ticks(self, times: Times) -> Array:
        if times.clock is None or self.unit == "microsecond":
            return np.rint((times.values - self.origin) / self.tick).astype(np.int64)
        days = (times.clock // _DAY).astype(np.int64)
        return days if self.unit == "day" else _months(days)

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size * self.tick:.{3 if self.tick < 1 else 15}g}"
        if self.unit != "microsecond":
            return counted(self.size, self.unit)
        name, span = next(item for item in _SPANS.items() if not self.size % item[1])
        return counted(self.size // span, name)


def _months(days: Array) -> Array:
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def _common(ticks: Array) -> int:
    return int(np.gcd.reduce(np.diff(ticks.astype(np.int64)))) or 1


def step_of(times: Times) -> Step:
    """The greatest that is common to some distinct times, which are in order."""
    if times.clock is None:
        return _step_of_numbers(times.values)
    days, hours = np.divmod(times.clock.astype(np.int64), _DAY)
    if (hours != hours[:1]).any():
        return Step("microsecond", _common(times.values))
    months = _months(days)
    into_month = days - months.astype("M8[M]").astype("M8[D]").astype(np.int64)
    is_aligned = (into_month == into_month[:1]).all() or (_months(days + 1) > months).all()
    are_apart = np.diff(months).all() and (np.diff(days) >= _SHORTEST_MONTH).all()
    if is_aligned or (are_apart and _common(days) < _SHORTEST_MONTH):
        return Step("month", _common(months))
    return Step("day", _common(days))


def _step_of_numbers(values: Array) -> Step:
    """Such as years, or months that are written as 2020.083 and 2020.167."""
    origin = float(values[0]) if len(values) else 0.0
    offsets = values - origin
    slack = 4 * np.spacing(np.abs(values).max(initial=1))
    for decimals in range(_MOST_DECIMALS + 1):
        tick = 10.0**-decimals
        if (np.abs(offsets - np.rint(offsets / tick) * tick) <= min(slack, tick / 100)).all():
            break
    ticks = np.unique(np.rint(offsets / tick))
    exact = Step("number", _common(ticks), tick, origin)
    gaps = np.diff(ticks)
    if not decimals or not len(gaps) or gaps.min() < _LEAST_ROUNDED * exact.size:
        return exact
    periods = np.append(0, np.cumsum(np.rint(gaps / gaps[gaps < 1.5 * gaps.min()].mean())))
    size = ticks[-1] / periods[-1]
    is_rounded = (np.abs(ticks - periods * size) <= max(1.0, size / 100)).all()
    return Step("number", 1, float(size * tick), origin) if is_rounded else exact
