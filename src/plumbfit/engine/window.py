"""How far back a window reaches, from what the caller wrote."""

import datetime
import math
import numbers
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from plumbfit.checks import checked_count
from plumbfit.errors import InputError

_SECOND = 10**9
_NANOSECONDS = {
    spelling: length
    for spellings, length in {
        "w week weeks": 604_800 * _SECOND,
        "d day days": 86_400 * _SECOND,
        "h hr hour hours": 3600 * _SECOND,
        "min minute minutes": 60 * _SECOND,
        "s sec second seconds": _SECOND,
        "ms milliseconds": 10**6,
        "us µs microseconds": 1000,
        "ns nanoseconds": 1,
    }.items()
    for spelling in spellings.split()
}
_LENGTH = re.compile(r"(\d{1,18}(?:\.\d{1,18})?)? ?(\w+)")


@dataclass(frozen=True)
class Window:
    """With no length, it expands."""

    text: str
    rows: int = 0
    nanoseconds: int = 0
    units: float = 0.0  # of a time that is a number

    @property
    def is_timed(self) -> bool:
        return bool(self.nanoseconds or self.units)

    @property
    def expands(self) -> bool:
        return not (self.rows or self.is_timed)


def _of_duration(given: Any) -> Window | None:
    if isinstance(given, datetime.timedelta):
        microseconds = given // datetime.timedelta(microseconds=1)
        length = 1000 * microseconds + getattr(given, "nanoseconds", 0)  # which pandas adds
        return Window(str(given), nanoseconds=length) if length > 0 else None
    match = _LENGTH.fullmatch(str(given).strip())
    count = Fraction(match[1] or 1) if match else 0
    if not match or not count or match[2] == "MS":  # which is a month to pandas
        return None
    if match[2] in ("unit", "units"):
        return Window(match[0], units=float(count))
    length = math.ceil(count * _NANOSECONDS.get(match[2].lower(), 0))
    return Window(match[0], nanoseconds=length) if length else None


def checked_window(given: Any, name: str) -> Window:
    if isinstance(given, Window):
        return given
    if isinstance(given, str) and given.strip().lower() == "expanding":
        return Window("expanding")
    if isinstance(given, str) and re.fullmatch(r"\s*-?[0-9]{1,18}\s*", given):
        given = int(given)
    if isinstance(given, numbers.Real) and type(given).__name__ != "timedelta64":
        rows = min(checked_count(given, name), 2**62)
        return Window(f"{rows:,} rows", rows=rows)
    if window := _of_duration(given):
        return window
    raise InputError(
        f'{name} must be a number of rows, "expanding", or a length of time in w, d, h, min, s, '
        f'ms, us or ns, such as "30d", not {given!r}. Months and years differ in length, so give '
        'days. For a time that is a number, write "5 units".'
    )
