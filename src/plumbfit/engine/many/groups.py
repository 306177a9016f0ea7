"""The keys of groups, as users see them and give them."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plumbfit import limits
from plumbfit.engine.roles import Roles, crossed_columns
from plumbfit.errors import InputError
from plumbfit.moments.keys import Keys, crossed, padded_twins
from plumbfit.moments.passes import GROUPS
from plumbfit.native.compiled import Array
from plumbfit.notes import Note
from plumbfit.sources.cells.keys import read_keys, spelled
from plumbfit.sources.cells.respelling import LIKE_A_DATE
from plumbfit.sources.memory import memory_table
from plumbfit.sources.names import loose
from plumbfit.sources.reading import Reading
from plumbfit.words import listed, quoted

_WHOLE = re.compile(r"-?[1-9][0-9]{0,17}|[1-8][0-9]{18}|0")  # which an int64 holds
_TRUTHS = {"False": False, "True": True}
_LITERALLY = Reading(missing=())


def key_titles(roles: Roles) -> tuple[str, ...]:
    own = (roles[role] for role in GROUPS if role in roles)
    return tuple(column.name.strip("<>") for role in own for column in crossed_columns(role))


def _column(spellings: Array) -> Array:
    """As numbers or truths, if all are."""
    if spellings.dtype != object:
        return spellings if (spellings % 1).any() else spellings.astype(np.int64)
    labels = spelled(spellings)
    if all(label in _TRUTHS for label in labels):
        return np.array([_TRUTHS[label] for label in labels])
    if all(map(_WHOLE.fullmatch, labels)):
        return np.array(list(map(int, labels)))
    return np.array(labels, object)


def _as_cell(value: Any) -> Array:
    if getattr(value, "tzinfo", None):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if hasattr(value, "to_timestamp"):  # a pandas period
        value = value.to_timestamp()
    if isinstance(value, datetime.date):
        value = np.datetime64(value.isoformat())
    return np.array([value])


def _mixed_dates(title: str, labels: list[str]) -> Iterator[Note]:
    kinds = {label[:4].isdigit(): label for label in labels if LIKE_A_DATE.fullmatch(label)}
    if len(kinds) > 1:
        yield Note(
            f"The key {quoted(title)} has dates in two forms, {listed(kinds.values())}, so a day "
            "may be two groups. Say how to read them, with dayfirst or date_format.",
            warns=True,
        )


@dataclass(eq=False)
class Groups:
    keys: Keys  # distinct, and in order
    titles: tuple[str, ...]  # of their columns

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def columns(self) -> list[Array]:
        return list(map(_column, self.keys.spellings))

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return zip(*(column.tolist() for column in self.columns), strict=True)

    def key(self, number: int) -> tuple[Any, ...]:
        return tuple(column.item(number) for column in self.columns)

    def find(self, key: tuple[Any, ...]) -> int:
        """Read as a table's cells are, so that 3, 3.0 and "3" agree. -1 if it is no group's."""
        try:
            cells = {str(at): _as_cell(value) for at, value in enumerate(key)}
            [batch] = memory_table(cells, _LITERALLY).whole(dict.fromkeys(cells, True))
            keys = crossed([read_keys(batch, name) for name in cells])
        except (InputError, ValueError):
            return -1
        is_key = len(key) == len(self.titles) and len(keys) == 1
        return int(self.keys.find(keys)[0]) if is_key else -1

    def check_columns(self, keys: Keys) -> None:
        if len(keys.spellings) != len(self.titles):
            raise InputError(f"These models go by {listed(self.titles)}, so give as many columns.")

    def doubts(self) -> Iterator[Note]:
        """Of labels that may be one group's, among as many as people type."""
        if twins := padded_twins(self.keys):
            yield Note(f"The key {listed(self.titles)} {twins}", warns=True)
        for title, spellings in zip(self.titles, self.keys.spellings, strict=True):
            is_typed = spellings.dtype == object and len(spellings) <= limits.CATEGORY_LEVELS
            yield from _mixed_dates(title, spelled(spellings) if is_typed else [])
            seen: dict[str, str] = {}
            for label in spelled(spellings) if is_typed else ():
                if (other := seen.setdefault(loose(label), label)) != label:
                    labels = f"{quoted(other)} and {quoted(label)}"
                    text = f"The key {quoted(title)} has both {labels}, which are two groups."
                    yield Note(f"{text} If they are one, spell them alike.", warns=True)
                    break
