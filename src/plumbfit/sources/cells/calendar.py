"""How people spell dates and times. Nothing here consults the machine's time zone."""

import datetime
import re
import unicodedata
from typing import NamedTuple

NANOSECONDS_PER_DAY = 86_400 * 10**9
ISO_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?P<zone>Z|[+-]\d\d:?\d\d)?)?"
)

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_CLOCK = re.compile(
    r"(?:^|,? +|T)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"(?: ?(?P<half>[AP])M)?(?: ?(?:Z|UTC|GMT|(?P<zone>[+-]\d\d):?(?P<zone_minutes>\d\d)?))?$",
    re.I,
)
_DURATION = re.compile(
    r"(?P<sign>-?)(?P<hour>\d{1,6}):(?P<minute>[0-5]\d):(?P<second>[0-5]\d)"
    r"(?:[.,](?P<fraction>\d{1,9}))?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_NAME = r"(?P<name>[^\W\d_]{3,})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(?P<year>\d{4})[-/.年년] ?(?P<month>\d\d?)[-/.月월] ?(?P<day>\d\d?)[.日일]?",
        r"(?P<year>[12]\d{3})[-/M](?P<month>\d\d)",
        r"(?P<month>\d\d)/(?P<year>[12]\d{3})",
        rf"(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?{_YEAR}",
        rf"{_WEEKDAY}{_DAY}\.?[- /]?{_NAME},?[- /]?{_YEAR}",
        rf"{_WEEKDAY}{_NAME}[- ]{_DAY},?[- ]{_YEAR}",
        rf"(?P<year>\d{{4}})[- ]{_NAME}[- ]{_DAY}",
        rf"{_NAME}[- ](?P<year>[12]\d{{3}})",
        r"(?P<year>[12]\d{3})[- ]?Q(?P<quarter>[1-4])",
        r"Q(?P<quarter>[1-4])[- ](?P<year>[12]\d{3})",
    )
]
_EPOCH = datetime.date(1970, 1, 1).toordinal()


class Instant(NamedTuple):
    """A cell's day number if days come first, and if months do; None where that is impossible."""

    day_first: int | None
    month_first: int | None
    nanoseconds: int = 0
    clock_fields: int = 0  # for a time with no date: 2 for h:mm, and 3 for h:mm:ss
    problem: str = ""  # why something that looks like a date cannot be read

    @property
    def proves(self) -> str | None:
        return "day" if self.month_first is None else "month" if self.day_first is None else None

    @property
    def ambiguous(self) -> bool:
        return self.proves is None and self.day_first != self.month_first


def _day_number(year: int, month: int, day: int) -> int | None:
    try:
        return datetime.date(year, month, day).toordinal() - _EPOCH
    except ValueError:
        return None


def _nanoseconds(clock: re.Match[str]) -> int:
    hour = int(clock["hour"])
    if half := clock.groupdict().get("half"):
        hour = hour % 12 + 12 * (half.upper() == "P")
    minutes = 60 * hour + int(clock["minute"])
    if zone := clock.groupdict().get("zone"):
        minutes -= 60 * int(zone) + int(zone[0] + (clock["zone_minutes"] or "0"))
    seconds = 60 * minutes + int(clock["second"] or 0)
    return seconds * 10**9 + int((clock["fraction"] or "").ljust(9, "0"))


def parse_instant(cell: str) -> Instant | None:
    """Read a trimmed cell as a date, a time of day or both. None if it looks like neither."""
    if len(cell) > 80:
        return None
    cell = unicodedata.normalize("NFKC", cell)
    nanoseconds = 0
    if duration := _DURATION.fullmatch(cell):
        return Instant(0, 0, _nanoseconds(duration) * (-1 if duration["sign"] else 1), 3)
    if clock := _CLOCK.search(cell):
        cell = cell[: clock.start()]
        nanoseconds = _nanoseconds(clock)
        if not cell:
            fields = 3 if clock["second"] else 2
            unclear = fields == 2 and int(clock["hour"]) > 24
            return Instant(
                0, 0, nanoseconds, fields, "which could be in hours or in minutes" * unclear
            )
    match = next(filter(None, (spelling.fullmatch(cell) for spelling in _SPELLINGS)), None)
    if match is None:
        if any(_SPELLINGS[i].match(cell) for i in (0, 3)) and ":" in cell:
            return Instant(0, 0, problem="a date whose time of day or time zone is not understood")
        return None
    parts = match.groupdict()
    year = int(parts["year"]) + (2000 if len(parts["year"]) == 2 else 0)
    if "first" in parts:
        first = int(parts["first"])
        second = int(parts["second"])
        days = _day_number(year, second, first), _day_number(year, first, second)
    else:
        numbered = int(parts.get("month") or 3 * int(parts.get("quarter", 0)) - 2)
        month = _MONTHS.get(parts["name"].lower()) if "name" in parts else numbered
        if month is None:
            dated = "day" in parts and len(parts["year"]) == 4
            return (
                Instant(0, 0, problem="a date whose month is not an English name")
                if dated
                else None
            )
        day = _day_number(year, month, int(parts.get("day", 1)))
        days = day, day
    if days == (None, None):
        return None
    if len(parts["year"]) == 2:
        return Instant(0, 0, problem="a date whose year has only two digits")
    return Instant(*days, nanoseconds)
