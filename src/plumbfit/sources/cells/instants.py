"""A column's dates and times as days from 1970-01-01. Nothing consults the machine's time zone."""

from functools import cache
from typing import Any

import numpy as np

from plumbfit.native.compiled import Array
from plumbfit.sources.cells.calendar import Form, form_of
from plumbfit.sources.cells.shapes import Shapes

_FIRST_SHORT_YEAR = 69  # as in POSIX, 69 is 1969 and 68 is 2068
_NO_FORM = Form({})


@cache
def _first_days() -> Array:
    """Of each month from the year 0 on."""
    months = np.arange(-1970 * 12, (10_001 - 1970) * 12).astype("M8[M]")
    return months.astype("M8[D]").astype(np.int64)


def _day_numbers(year: Array, month: Any, day: Any, months_long: int = 1) -> Array:
    """NaN where there is no such day."""
    months = 12 * year + (month - 1)
    days = _first_days().take(months, mode="clip") + (day - 1)
    following = _first_days().take(months + months_long, mode="clip")
    exists = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (days < following)
    return np.where(exists, days, np.nan)


class Instants:
    """Each row's day number if days come first, and if months do; NaN where that is impossible."""

    def __init__(self, shapes: Shapes, date_format: str | None) -> None:
        self.shapes = shapes
        self.forms = [form_of(shape, date_format) for shape in shapes.shapes]
        self._forms = [form or _NO_FORM for form in self.forms]
        zone = 60 * self._field("zone_hour") + self._field("zone_minute")
        self.minutes_ahead = zone * self._each([form.zone_sign for form in self._forms])
        self.nanoseconds, possible = self._clock()
        possible &= shapes.per_row([form is not None for form in self.forms], False)
        days = [np.where(possible, own, np.nan) for own in self._dates()]
        self.days = dict(zip(("day", "month"), days, strict=True))

    def _has(self, field: str) -> Any:
        return self._each([field in form.places for form in self._forms])

    def _each(self, values: list[Any]) -> Any:
        """From a value for each shape: one for each row, or just one if they all agree."""
        if len(set(values)) > 1:
            return self.shapes.per_row(values, values[0])
        return np.asarray(values[0] if values else False)

    def _field(self, field: str) -> Any:
        """0 for a row that lacks it."""
        places = [form.places.get(field, ()) for form in self._forms]
        return self.shapes.whole_numbers(places) if any(places) else np.int64(0)

    def _dates(self) -> tuple[Array, Array]:
        year = self._field("year") + np.zeros(len(self.shapes.codes), np.int64)
        is_short = self._each([len(form.places.get("year", ())) == 2 for form in self._forms])
        if is_short.any():
            year += is_short * np.where(year < _FIRST_SHORT_YEAR, 2000, 1900)
        year += 1970 * ~self._has("year")
        if self._has("day_of_year").any():
            ordinal = _day_numbers(year, 1, self._field("day_of_year"), months_long=12)
        named = self._each([form.month for form in self._forms])
        month = (
            self._field("month") + named + self._has("quarter") * (3 * self._field("quarter") - 2)
        )
        either = self._has("left")
        month = month + ~(self._has("month") | self._has("quarter") | either | (named > 0))
        day = self._field("day") + ~(self._has("day") | either)
        left = self._field("left")
        right = self._field("right")
        day_first = _day_numbers(year, month + right, day + left)
        if self._has("day_of_year").any():
            day_first = np.where(self._has("day_of_year"), ordinal, day_first)
        if not either.any():
            return day_first, day_first
        return day_first, np.where(either, _day_numbers(year, month + left, day + right), day_first)

    def _clock(self) -> tuple[Any, Array]:
        """(the time of day in nanoseconds, whether each row's is possible)."""
        possible = np.ones(len(self.shapes.codes), bool)
        if not self._has("hour").any():
            return np.int64(0), possible
        hour = self._field("hour")
        minute = self._field("minute")
        second = self._field("second")
        has_half = self._each([bool(form.half) for form in self._forms])
        possible &= (minute < 60) & (second < 60) & (hour <= np.where(self._has("year"), 24, hour))
        if has_half.any():
            afternoon = self._each([form.half == "P" for form in self._forms])
            possible &= ~has_half | (hour <= 12) | afternoon
            hour = np.where(has_half, hour % 12 + 12 * afternoon, hour)
        minutes = 60 * hour + minute - self.minutes_ahead
        scale = self._each([10 ** (9 - len(f.places.get("fraction", ()))) for f in self._forms])
        nanoseconds = (60 * minutes + second) * 10**9 + self._field("fraction") * scale
        return nanoseconds * self._each([form.sign for form in self._forms]), possible

    def exists(self) -> Array:
        """For each row, whether it is a date or a time in either order."""
        exists: Array = ~np.isnan(self.days["day"]) | ~np.isnan(self.days["month"])
        return exists

    def look_like_times(self) -> Array:
        """For each row, also if it cannot be read. 5012-03 is more likely a code than a month."""
        flawed = self._each([bool(form.problem and "day" in form.places) for form in self._forms])
        unread = self._each([bool(form.problem and len(form.places) == 1) for form in self._forms])
        year = self._field("year")
        is_vague = self._has("year") & ~self._has("day") & ~self._has("left")
        likely: Array = self.exists() & (~is_vague | ((year >= 1000) & (year < 3000)))
        return likely | flawed | unread  # type: ignore[no-any-return]
