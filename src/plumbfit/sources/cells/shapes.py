"""Grouping cells by shape, so that the rules of spelling run once for each shape.

A cell's shape is its text with every digit made alike. A million prices have a dozen shapes, and
each shape says where the digits of all its cells are.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from plumbfit.native.compiled import Array
from plumbfit.sources.columns import Text, in_one_piece, to_categories
from plumbfit.sources.names import tidy

DIGIT = "2"  # which is at home in any place: a year, a quarter, a minute, or the unit m2
_ALIKE = str.maketrans("0123456789", DIGIT * 10)
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_DIGITS_AT_ONCE = 2**16
_ZERO = np.uint8(ord("0"))


def shape_of(cell: str) -> str:
    return with_plain_digits(cell).translate(_ALIKE)


def with_plain_digits(text: str) -> str:
    return text if text.isascii() else _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)


@lru_cache(maxsize=32)
def _with_digits(markers: frozenset[str]) -> dict[str, str]:
    """The shape of each that has any."""
    return {cell: shape_of(cell) for cell in markers if any(map(str.isdecimal, cell))}


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _from_labels(column: Text) -> tuple[Text, Array, Array]:
    """(each row's shape, all the bytes, where each row's start)."""
    labels = list(map(with_plain_digits, column.labels))
    encoded = list(map(_encoded, labels))
    starts = np.cumsum([0, *map(len, encoded)])
    shapes = Text.of([label.translate(_ALIKE) for label in labels])
    shapes.codes = np.append(shapes.codes, -1)[column.codes]
    return shapes, np.frombuffer(b"".join(encoded), np.uint8), starts[column.codes]


def _from_arrow(array: Any) -> tuple[Text, Array, Array]:
    import pyarrow as pa

    array = in_one_piece(array)
    if not len(array):
        return _from_labels(Text.of([]))
    array = array.cast(pa.large_string())
    if array.offset:  # a slice would bring all its parent's bytes
        array = pa.concat_arrays([array])
    validity, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int64, len(array) + 1)
    text = np.frombuffer(data or b"", np.uint8, starts[-1])
    digits = text - _ZERO
    alike = text - (digits - np.uint8(int(DIGIT))) * (digits < 10)
    buffers = [validity, offsets, pa.py_buffer(alike)]
    shapes = to_categories(pa.Array.from_buffers(array.type, len(array), buffers))
    if any(map(_OTHER_DIGIT.search, shapes.labels)):
        return _from_labels(to_categories(array))
    return shapes, text, starts[:-1]


class Shapes:
    """A column of text. Each row's code is its group, or -1 for a missing cell."""

    def __init__(self, text: Any, absent: frozenset[str]) -> None:
        """`text` is a `Text` or an Arrow array, and `absent` lists the missing markers."""
        shapes, data, self._starts = (_from_labels if isinstance(text, Text) else _from_arrow)(text)
        self._data = data
        self._digits = np.append(data - _ZERO, np.uint8(0))
        self._written = list(map(_encoded, shapes.labels))
        self.codes = shapes.codes
        self.shapes = list(map(tidy, shapes.labels))
        self._leave_out(absent)

    def _leave_out(self, absent: frozenset[str]) -> None:
        gone = np.array([*(s in absent and DIGIT not in s for s in self.shapes), True])
        numbered = _with_digits(absent)
        missing = gone[self.codes]
        for marker, shape in numbered.items():
            alike = np.array([*(own == shape for own in self.shapes), False])
            wanted = [int(digit) for digit in marker if digit.isdecimal()]
            places = [range(len(wanted) * same) for same in alike[:-1]]
            if alike.any():
                missing |= alike[self.codes] & (self.digits(places) == wanted).all(axis=1)
        self._regroup(np.where(missing, -1, self.codes), 1)

    def _regroup(self, codes: Array, parts: int) -> None:
        """Take codes that cut each group in so many parts, and forget the empty ones."""
        present = np.bincount(codes + 1, minlength=parts * len(self.shapes) + 1)[1:] > 0
        self.codes = np.append(np.cumsum(present) - 1, -1)[codes]
        parents = (np.flatnonzero(present) // parts).tolist()
        self.shapes = [self.shapes[parent] for parent in parents]
        self._written = [self._written[parent] for parent in parents]

    def split(self, keys: Array, parts: int) -> None:
        """Part the rows of each group by a key below `parts`."""
        self._regroup(np.where(self.codes < 0, -1, self.codes * parts + keys), parts)

    def cell(self, row: int) -> str:
        start = self._starts[row]
        written = self._data[start : start + len(self._written[self.codes[row]])]
        return tidy(written.tobytes().decode(errors="surrogatepass"))

    def first_rows(self) -> list[int]:
        """Of each group; the number of rows for one that has none."""
        rows = len(self.codes)
        first = np.full(len(self.shapes) + 1, rows)
        np.minimum.at(first, self.codes, np.arange(rows))
        return first[:-1].tolist()  # type: ignore[no-any-return]

    def per_row(self, values: Sequence[Any], missing: Any) -> Array:
        """From a value for each group."""
        spread: Array = np.array([*values, missing])[self.codes]
        return spread

    def digits(self, places: Sequence[Sequence[int | None]]) -> Array:
        """(rows, places). Each group lists the digits to take, from 0, with None for a zero.

        Short lists are filled with zeros on the left.
        """
        width = max(map(len, places), default=0)
        table = np.full((len(places) + 1, width), len(self._data))  # which is clipped to the zero
        for own, wanted, written in zip(table, places, self._written, strict=False):
            positions = [at for at, byte in enumerate(written) if byte == ord(DIGIT)]
            own[width - len(wanted) :] = [
                len(self._data) if place is None else positions[place] for place in wanted
            ]
        out = np.empty((len(self.codes), width), np.uint8)
        step = _DIGITS_AT_ONCE // (width + 1)
        for start in range(0, len(out), step):
            rows = slice(start, start + step)
            where = table.take(self.codes[rows], axis=0)
            where += self._starts[rows, None]
            self._digits.take(where, out=out[rows], mode="clip")
        return out

    def whole_numbers(self, places: Sequence[Sequence[int | None]]) -> Array:
        """The number that each row's `digits` make."""
        numbers = np.zeros(len(self.codes), np.int64)
        for column in self.digits(places).T:
            numbers *= 10
            numbers += column
        return numbers
