"""How people spell dates and times: where in a cell's shape each field is."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from plumbfit.sources.date_formats import MONTH_NAME, ZONE, pattern_of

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
# The number of the first, and the names.
LEVELS_OF_PART = {
    "month": (1, tuple(name[:3].title() for name in _MONTH_NAMES.split())),
    "weekday": (1, ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")),
    "hour": (0, tuple(map(str, range(24)))),
}
_SECONDS = r"(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?"
_CLOCK = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::{_SECONDS})?(?: ?(?P<half>[AP])M)?(?: ?{ZONE})?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_YEAR_FIRST = r"(?P<year>\d{4})[-/.年년] ?(?P<month>\d\d?)[-/.月월] ?(?P<day>\d\d?)[.日일]?"
_YEAR_LAST = rf"(?P<left>\d\d?)[-/.] ?(?P<right>\d\d?)[-/.] ?{_YEAR}"
_COMPACT = r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"
_DATES = (
    _YEAR_FIRST,
    _YEAR_LAST,
    rf"{_WEEKDAY}{_DAY}\.?[- /]?{MONTH_NAME},?[- /]?{_YEAR}",
    rf"{_WEEKDAY}{MONTH_NAME}[- ]{_DAY},?[- ]{_YEAR}",
    rf"(?P<year>\d{{4}})[- ]{MONTH_NAME}[- ]{_DAY}",
    rf"{_COMPACT}(?=[ T]\d)",
)
_SPELLINGS = (
    rf"(?P<sign>-?)(?P<hour>\d{{1,6}}):(?P<minute>\d\d):{_SECONDS}",
    _CLOCK,
    *(rf"{date}(?:(?:,? +|T){_CLOCK})?" for date in _DATES),
    rf"{_COMPACT}T(?P<hour>\d\d)(?:(?P<minute>\d\d)(?:{_SECONDS})?)?{ZONE}?",
    r"(?P<year>\d{4})[-/M](?P<month>\d\d)",
    r"(?P<month>\d\d)/(?P<year>\d{4})",
    rf"{MONTH_NAME}[- ](?P<year>\d{{4}})",
    r"(?P<year>\d{4})[- ]?Q(?P<quarter>\d)",
    r"Q(?P<quarter>\d)[- ](?P<year>\d{4})",
)


class Form(NamedTuple):
    """What all the cells of one shape share."""

    places: Mapping[str, range]  # of each field, among the cell's digits
    month: int = 0  # if it is named
    half: str = ""  # "A" or "P"
    sign: int = 1  # of a length of time
    zone_sign: int = 1
    problem: str = ""  # why something that looks like a date cannot be read
    is_stated: bool = False  # it is the user's format

    @property
    def clock_fields(self) -> int:
        """For a time with no date: 2 for h:mm, and 3 for h:mm:ss."""
        return 0 if "year" in self.places else 2 + ("second" in self.places)


def _form(match: re.Match[str], is_stated: bool) -> Form | None:
    text = match.string
    parts = {name: part for name, part in match.groupdict().items() if part}
    starts = {name: sum(map(str.isdecimal, text[: match.start(name)])) for name in parts}
    places = {
        name: range(starts[name], starts[name] + len(part))
        for name, part in parts.items()
        if part.isdecimal()
    }
    month = _MONTHS.get(parts.get("name", "").lower(), 0)
    short_year = len(parts.get("year", "")) == 2 and not is_stated
    problem = ""
    if "name" in parts and not month:
        if "day" not in parts or short_year:
            return None
        problem = "a date whose month is not an English name. Write dates as 2024-01-31."
    elif short_year:
        problem = (
            "a date whose year has only two digits. Say how it is written, as in "
            'date_format="%d/%m/%y" for 31/01/24, or "%d-%b-%y" for 31-Jan-24 (--date-format).'
        )
    sign = -1 if "sign" in parts else 1
    zone_sign = -1 if parts.get("zone_sign") == "-" else 1
    return Form(places, month, parts.get("half", "").upper(), sign, zone_sign, problem, is_stated)


@lru_cache(maxsize=4096)
def form_of(shape: str, date_format: str | None = None) -> Form | None:
    """How a shape spells a date, a time of day or both. None if it looks like neither."""
    written = sum(map(str.isdecimal, shape))
    shape = unicodedata.normalize("NFKC", shape)
    if len(shape) > 80 or not 0 < written == sum(map(str.isdecimal, shape)):
        return None
    if date_format and (match := pattern_of(date_format).fullmatch(shape)):
        return _form(match, is_stated=True)
    for spelling in _SPELLINGS:
        if match := re.fullmatch(spelling, shape, re.I):
            return _form(match, is_stated=False)
    if ":" in shape and any(re.match(date, shape) for date in (_YEAR_FIRST, _YEAR_LAST)):
        return Form(
            {"year": range(0)},
            problem="a date whose time of day or time zone is not understood. Say how it is "
            'written, as in date_format="%Y-%m-%d %H:%M EST" for 2024-01-31 09:30 EST.',
        )
    return None
