"""Times, and the step that turns them into periods."""

from __future__ import annotations

from dataclasses import dataclass, replace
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
    nanoseconds: Array | None = None  # from the microsecond, unless all are 0

    def __getitem__(self, rows: Any) -> Times:
        others = (None if own is None else own[rows] for own in (self.clock, self.nanoseconds))
        return Times(self.values[rows], *others)

    def missing(self) -> Array:
        missing: Array = np.isnan(self.values)
        return missing

    def clock_or_nan(self) -> Array:
        return np.broadcast_to(np.nan, self.values.shape) if self.clock is None else self.clock

    def nanoseconds_or_zero(self) -> Array:
        return np.zeros(len(self.values)) if self.nanoseconds is None else self.nanoseconds

    def label(self, row: int) -> str:
        if self.clock is None:
            return f"{self.values[row]:.15g}"
        return str(np.datetime_as_string(np.datetime64(int(self.clock[row]), "us"), unit="auto"))


def concatenated(parts: list[Times]) -> Times:
    values = np.concatenate([part.values for part in parts])
    times = times_with(values, np.concatenate([part.clock_or_nan() for part in parts]))
    if any(part.nanoseconds is not None for part in parts):
        times.nanoseconds = np.concatenate([part.nanoseconds_or_zero() for part in parts])
    return times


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
    tick: float = 1.0  # these three are for numbers
    origin: float = 0.0
    slack: float = 1e-3  # how far from a tick rounding may have put a time, in ticks
    digits: int = 0  # of numbers that spell dates, such as 202012

    def _dated(self, times: Times) -> Times:
        return _spelled_dates(times.values, self.digits) or times if self.digits else times

    def ticks(self, times: Times) -> Array:
        times = self._dated(times)
        if times.clock is None or self.unit == "microsecond":
            return np.rint((times.values - self.origin) / self.tick).astype(np.int64)
        days = (times.clock // _DAY).astype(np.int64)
        return days if self.unit == "day" else _months(days)

    def set_to(self, times: Times) -> Step:
        """For other distinct times, in order. They are refused unless they keep to its ticks."""
        if not len(times.values):
            return self
        own = self._dated(times)
        step = self
        if (own.clock is None) != (self.unit == "number"):
            keeps: Any = False
        elif own.clock is None:
            step = replace(self, origin=float(own.values[0]))
            ticks = (own.values - step.origin) / self.tick
            keeps = (np.abs(ticks - np.rint(ticks)) <= self.slack).all()
        else:
            shortest = {"month": _SHORTEST_MONTH * _DAY, "day": _DAY}.get(self.unit, 0)
            keeps = (np.diff(own.clock) >= shortest).all() or not shortest
        if not keeps:
            raise InputError(
                f"The model's lags count steps of {self}, and these times, from {times.label(0)} "
                "on, do not keep to those. Give times of the kind that it was fitted on."
            )
        return step

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size * self.tick:.{3 if self.tick < 1 else 15}g}"
        if self.unit != "microsecond":
            return counted(self.size, self.unit)
        name, span = next(item for item in _SPANS.items() if not self.size % item[1])
        return counted(self.size // span, name)


def _months(days: Array) -> Array:
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def _spelled_dates(values: Array, digits: int) -> Times | None:
    """If all are quarters such as 20204, months such as 202012, or days such as 20201231."""
    if digits not in (5, 6, 8) or (values % 1).any():
        return None
    years, rest = np.divmod(values.astype(np.int64), 10 ** (digits - 4))
    months, days = np.divmod(rest, 100) if digits == 8 else (3 * rest if digits == 5 else rest, 1)
    if not ((years >= 1800) & (years <= 2200) & (months >= 1) & (months <= 12)).all():
        return None
    months += 12 * (years - 1970) - 1
    dates = months.astype("M8[M]").astype("M8[D]").astype(np.int64) + days - 1
    clock = dates * float(_DAY)
    return Times(clock, clock) if (_months(dates) == months).all() else None


def _common(ticks: Array) -> int:
    return int(np.gcd.reduce(np.diff(ticks.astype(np.int64)))) or 1


def step_of(times: Times) -> Step:
    """The greatest that is common to some distinct times, which are in order."""
    if times.clock is None:
        digits = len(f"{times.values[:1].sum():.0f}")
        dates = _spelled_dates(times.values, digits)
        # Within one year, or one month, they may as well be counts.
        if dates and np.ptp(times.values // (10 if digits == 5 else 100)):
            return replace(step_of(dates), digits=digits)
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
    ticks = np.rint(offsets / tick)
    ticks = ticks[np.diff(ticks, prepend=-1) > 0]
    exact = Step("number", _common(ticks), tick, origin)
    gaps = np.diff(ticks)
    if not decimals or not len(gaps) or gaps.min() < _LEAST_ROUNDED * exact.size:
        return exact
    periods = np.append(0, np.cumsum(np.rint(gaps / gaps[gaps < 1.5 * gaps.min()].mean())))
    size = ticks[-1] / periods[-1]
    is_rounded = (np.abs(ticks - periods * size) <= max(1.0, size / 100)).all()
    if not is_rounded:
        return exact
    length = float(size * tick)
    if abs(length * (parts := round(1 / length)) - 1) <= 1.5 / ticks[-1] + 1e-4:  # of a year
        length = 1 / parts
    return Step("number", 1, length, origin, slack=max(1.1 / size, 0.02))
