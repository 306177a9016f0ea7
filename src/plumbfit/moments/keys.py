"""Levels as numbers, for factors and clusters that have too many levels for a Python loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plumbfit.moments.pairing import numbered_pairs
from plumbfit.native.compiled import Array
from plumbfit.native.hashing import Index, digests
from plumbfit.words import quoted


@dataclass(eq=False)
class Keys:
    """A key for each row, which is the same for a level however a batch happens to type it.

    A level that is a number below 2⁵³ is its own key. Any other has a complex digest.
    """

    values: Array  # NaN for missing
    spellings: tuple[Array, ...] = ()  # of each column that is crossed: numbers or labels
    codes: Array | None = None  # row r has values[codes[r]], or else values[r]; -1 for missing

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def __getitem__(self, rows: Any) -> Keys:
        if self.codes is not None:
            return Keys(self.values, self.spellings, self.codes[rows])
        values = self.values[rows]
        spellings = (values if own is self.values else own[rows] for own in self.spellings)
        return Keys(values, tuple(spellings))

    def missing(self) -> Array:
        if self.codes is not None:
            return self.codes < 0
        return np.zeros(len(self), bool) if self.values.dtype.kind == "i" else np.isnan(self.values)

    def distinct(self) -> tuple[Keys, Array]:
        """(a row for each level that occurs, which of them each row has). None may be missing."""
        if self.codes is None:
            index = Index(self.values)
            return self[index.firsts], index.codes
        index = Index(self.codes)
        return Keys(self.values, self.spellings)[self.codes[index.firsts]], index.codes

    def compact(self) -> Keys:
        """Without the levels that only other rows had."""
        if self.codes is None:
            return self
        levels, codes = self.distinct()
        return Keys(levels.values, levels.spellings, codes)

    @cached_property
    def _index(self) -> Index:
        return Index(self.values)

    def find(self, others: Keys) -> Array:
        """Among distinct keys: the position of each of the `others`, or -1."""
        found = self._index.find(others.values)
        return found if others.codes is None else np.append(found, np.int32(-1))[others.codes]


def joined(parts: Sequence[Keys]) -> tuple[Keys, list[Array]]:
    """Of sets of distinct keys: (all the levels, where those of each part are among them)."""
    if len(parts) == 1:
        return parts[0], [np.arange(len(parts[0]), dtype=np.int32)]
    filled = [part for part in parts if len(part)] or parts[:1]
    values = np.concatenate([part.values for part in filled])
    columns = zip(*(part.spellings for part in filled), strict=True)
    keys, codes = Keys(values, tuple(map(np.concatenate, columns))).distinct()
    return keys, np.split(codes, np.cumsum([len(part) for part in parts[:-1]]))


def crossed(columns: Sequence[Keys]) -> Keys:
    """A level for each combination."""
    if len(columns) == 1:
        return columns[0]
    is_missing = np.logical_or.reduce([column.missing() for column in columns])
    if is_missing.any():
        whole = crossed([column[~is_missing] for column in columns])
        codes = np.full(len(is_missing), -1)
        codes[~is_missing] = whole.codes
        return Keys(whole.values, whole.spellings, codes)
    coded = [column.distinct() for column in columns]
    cells = coded[0][1]
    for _, codes in coded[1:]:
        cells, firsts = numbered_pairs(cells, codes)
    whole = combination([levels[codes[firsts]] for levels, codes in coded])
    return Keys(whole.values, whole.spellings, cells)


def combination(columns: Sequence[Keys]) -> Keys:
    """The same row by row, for columns without codes."""
    if len(columns) == 1:
        return columns[0]
    table = np.column_stack([column.values + 0j for column in columns])
    spellings = tuple(own for column in columns for own in column.spellings)
    return Keys(
        digests(
            np.frombuffer(table.tobytes(), np.uint8), np.arange(len(table) + 1) * 16 * len(columns)
        ),
        spellings,
    )


def padded_twins(keys: Keys) -> str | None:
    """Words for a code that occurs both with and without zeros, as a spreadsheet leaves it."""
    for spellings in (own for own in keys.spellings if own.dtype == object):
        padded = [
            own for own in spellings[spellings.astype("U1") == "0"] if str(own)[1:].isdecimal()
        ]
        known = set(spellings.tolist()) if padded else ()
        for label in padded:
            if (label.lstrip("0") or "0") in known or int(label[-99:]) in known:
                plain = quoted(label.lstrip("0") or "0")
                return (
                    f"has both {quoted(label)} and {plain}, which are two levels. Pad them alike."
                )
    return None
