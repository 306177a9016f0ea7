"""The keywords that say how to read a table."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from plumbfit.checks import checked_flag
from plumbfit.errors import InputError
from plumbfit.keywords import Keyword, check_keywords, keywords_of


def _markers(given: Any, _: str) -> tuple[str, ...]:
    single = isinstance(given, str | numbers.Number) or not isinstance(given, Iterable)
    return tuple(map(str, [given] if single else given))


def _names(given: Any, _: str) -> tuple[str, ...]:
    return tuple(map(str, given.split(",") if isinstance(given, str) else given))


def _mark(given: Any, name: str) -> Any:
    if given not in (".", ","):
        raise InputError(f'{name} must be "." or ",", not {given!r}.')
    return given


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

    expected: frozenset[str] = frozenset()  # names that mark a file's header row
    expects_decimal_commas: bool = False  # as in the file that the model was fitted on
    for_prediction: bool = False  # keep every row that could be an observation
    _given: list[str] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_keywords(self)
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
        return replace(self, expected=frozenset(names))

    def followed_by(self, given: Reading) -> Reading:
        """How to read a further table: as `given`, with what a model remembers of its first."""
        return replace(
            given,
            missing=self.missing if given.missing is None else given.missing,
            expects_decimal_commas=self.expects_decimal_commas or self.decimal == ",",
        )
