"""The user's own `date_format`, as a pattern whose groups name the fields."""

import re

from plumbfit.errors import InputError
from plumbfit.words import quoted

MONTH_NAME = r"(?P<name>[^\W\d_]{3,})\.?"
ZONE = r"(?:Z|UTC|GMT|(?P<zone_sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)"
_DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "b": MONTH_NAME,
    "B": MONTH_NAME,
    "d": r"(?P<day>\d\d?)",
    "j": r"(?P<day_of_year>\d{1,3})",
    "a": r"[^\W\d_]+",
    "A": r"[^\W\d_]+",
    "H": r"(?P<hour>\d\d?)",
    "I": r"(?P<hour>\d\d?)",
    "p": r"(?P<half>[AP])M",
    "M": r"(?P<minute>\d\d)",
    "S": r"(?P<second>\d\d)",
    "f": r"(?P<fraction>\d{1,9})",
    "z": ZONE,
}


def pattern_of(date_format: str) -> re.Pattern[str]:
    def translated(part: re.Match[str]) -> str:
        return _DIRECTIVES[part[1]] if part[0][0] == "%" else re.escape(part[0])

    try:
        return re.compile(re.sub(r"%(.?)|[^%]+", translated, date_format), re.I)
    except (KeyError, re.error):
        raise InputError(
            f"date_format {quoted(date_format)} cannot be used. It takes each field once, from "
            f"{' '.join('%' + letter for letter in _DIRECTIVES)}."
        ) from None


def checked_date_format(given: object, name: str) -> str:
    if not isinstance(given, str):
        raise InputError(f'{name} must be text such as "%d/%m/%y", not {given!r}.')
    fields = pattern_of(given).groupindex.keys()
    if "year" not in fields and ("hour" not in fields or fields & {"day", "month", "name"}):
        raise InputError(f'{name} needs a year, as in "%d/%m/%y", or else just a time of day.')
    return given
