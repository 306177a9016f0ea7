"""The keywords that say how to read a table."""

from __future__ import annotations

import numbers
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from plumbfit.checks import checked_count, checked_flag
from plumbfit.errors import InputError
from plumbfit.keywords import Keyword, check_keywords, keywords_of

LAST_LINE = 2**62  # of a range that is left open


def _markers(given: Any, _: str) -> tuple[str, ...]:
    single = isinstance(given, str | numbers.Number) or not isinstance(given, Iterable)
    return tuple(map(str, [given] if single else given))


def _names(given: Any, _: str) -> tuple[str, ...]:
    return tuple(map(str, given.split(",") if isinstance(given, str) else given))


def _mark(given: Any, name: str) -> Any:
    if given not in (".", ","):
        raise InputError(f'{name} must be "." or ",", not {given!r}.')
    return given


def _percent(given: Any, name: str) -> Any:
    if given not in ("number", "fraction"):
        raise InputError(f'{name} must be "number" or "fraction", not {given!r}.')
    return given


def _date_format(given: Any, name: str) -> str:
    from plumbfit.sources.date_formats import checked_date_format

    return checked_date_format(given, name)


def _lines(given: Any, name: str) -> tuple[range, ...]:
    """From a count of first lines, or from ranges such as "22-22,90-"."""
    if isinstance(given, tuple) and all(isinstance(part, range) for part in given):
        return given
    if not isinstance(given, str):
        return (range(1, checked_count(given, name, least=0) + 1),)
    spans = []
    for part in given.split(","):
        match = re.fullmatch(r" *(?:([0-9]{1,18}) *-)? *([0-9]{0,18}) *", part)
        if match and "-" not in part and "," in given:
            match = None  # which could be a count, or one line
        first = int(match[1] or 1) if match else 0
        last = int(match[2] or LAST_LINE) if match else 0
        if not match or not any(match.groups()) or (match[1] and not 0 < first <= last):
            raise InputError(
                f'{name} must be a number of first lines, or ranges of lines such as "22-22" or '
                f'"1-5,90-", not {given!r}.'
            )
        spans.append(range(first, last + 1))
    return tuple(spans)


def skipping(line: int, last: int = 0) -> str:
    """The remedy for lines that are in the way."""
    span = f"{line}-{last or line}"
    return (
        f'To leave {"them" if last > line else "that line"} out, add skip="{span}" (--skip {span}).'
    )


@dataclass(frozen=True)
class Reading:
    missing: tuple[str, ...] | None = Keyword(
        "The cells that mean missing, in place of NA, ? and the like.",
        "MARKERS",
        check=_markers,
        repeats=True,
    ).field()
    encoding: str | None = Keyword(
        "The encoding of a text file, if it is not UTF-8.",
        "NAME",
        only_for="text files, such as .csv files",
    ).field()
    columns: tuple[str, ...] | None = Keyword(
        "Names for a file with no header.",
        "A,B,C",
        check=_names,
        only_for='a file with no header. To choose columns, write a formula such as "y ~ a + b"',
    ).field()
    sheet: str | int | None = Keyword(
        "The worksheet to read.", "NAME", only_for="workbooks, such as .xlsx files"
    ).field()
    decimal: str | None = Keyword(
        "The decimal mark, . or , if the file does not show it.", "MARK", check=_mark
    ).field()
    dayfirst: bool | None = Keyword(
        "How to read 01/02/2024, if the file does not show it.",
        check=checked_flag,
        flag="--dayfirst/--monthfirst",
    ).field()
    date_format: str | None = Keyword(
        "How dates are written, such as %d/%m/%y.", "FORMAT", check=_date_format
    ).field()
    percent: str | None = Keyword(
        "How to read 12%: as the number 12, or the fraction 0.12.",
        "number|fraction",
        check=_percent,
    ).field()
    footnotes: tuple[str, ...] | None = Keyword(
        "More marks that can follow a number without changing it.",
        "MARKS",
        check=_names,
        repeats=True,
    ).field()
    skip: tuple[range, ...] | None = Keyword(
        "Ignore the first N lines, or ranges of lines such as 22-22,90-.",
        "N",
        check=_lines,
        only_for="text files and workbooks",
    ).field()
    comments: bool | None = Keyword(
        "Whether a row that starts with # or % is a comment, if the file does not show it.",
        check=checked_flag,
        only_for="text files, such as .csv files",
    ).field()
    totals: bool | None = Keyword(
        "Whether to look for rows of totals. On by default.",
        check=checked_flag,
        only_for="text files and workbooks",
    ).field()

    expected: tuple[str, ...] = ()  # names that mark a file's header row; any target first
    expects_decimal_commas: bool = False  # as in the file that the model was fitted on
    for_prediction: bool = False  # keep every row that could be an observation
    _given: list[str] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_keywords(self)
        if self.date_format and self.dayfirst is not None:
            raise InputError("date_format gives the order of day and month, so leave out dayfirst.")
        given = [name for name in keywords_of(Reading) if getattr(self, name) is not None]
        object.__setattr__(self, "_given", given)

    def refuse_unless(self, honoured: Collection[str]) -> None:
        """Refuse the keywords that only some tables take, other than these."""
        for name in self._given:
            only_for = keywords_of(Reading)[name].only_for
            if only_for and name not in honoured:
                raise InputError(f"Leave out the {name} option, which is for {only_for}.")

    def refuse_for_arrays(self) -> None:
        for name in self._given:
            raise InputError(f"The {name} option is for tables, not arrays. Leave it out.")

    def expecting(self, names: Iterable[str]) -> Reading:
        return replace(self, expected=tuple(names))

    def without_markers(self) -> Reading:
        return replace(self, missing=())

    def followed_by(self, given: Reading) -> Reading:
        """How to read a further table: as `given`, with what a model remembers of its first."""
        return replace(
            given,
            missing=self.missing if given.missing is None else given.missing,
            percent=given.percent or self.percent,
            footnotes=given.footnotes or self.footnotes,
            expects_decimal_commas=self.expects_decimal_commas or self.decimal == ",",
        )
