"""Finding a repeated extreme value, such as -999, that may be a code for missing."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from plumbfit.design.base import Values
from plumbfit.native.compiled import Array
from plumbfit.sources.matrix import FEATURES

_NINES = re.compile(r"-9[9.]*|9[9.]{2,}|99")


class End(NamedTuple):
    """The greatest of some values. The other end of a column is that of its negatives."""

    value: float
    rows: int
    next: float  # the greatest of the others

    @classmethod
    def of(cls, values: Array) -> "End":
        value = values.max(initial=-np.inf)
        others = values != value
        following = values.max(initial=-np.inf, where=others)
        return cls(float(value), len(values) - int(np.count_nonzero(others)), float(following))


Extremes = dict[str, tuple[End, End]]  # by column: the top, and the bottom negated


class Suspect(NamedTuple):
    column: str
    value: float
    rows: int


def extremes_of(values: Values) -> Extremes:
    columns = {name: own.values for name, own in values.numbers.items() if not own.is_time}
    if (features := columns.get(FEATURES)) is not None and features.ndim == 2:
        columns = {f"x{at}": own for at, own in enumerate(columns.pop(FEATURES).T)} | columns
    return {name: (End.of(own), End.of(-own)) for name, own in columns.items()}


def _merged_end(ends: Sequence[End]) -> End:
    value = max(end.value for end in ends)
    count = sum(end.rows for end in ends if end.value == value)
    return End(value, count, max(end.next if end.value == value else end.value for end in ends))


def merge_extremes(parts: Sequence[Extremes]) -> Extremes:
    return {
        name: (_merged_end([p[name][0] for p in parts]), _merged_end([p[name][1] for p in parts]))
        for name in parts[0]
    }


def suspects(extremes: Extremes) -> Iterator[Suspect]:
    """Those beyond a gap wider than the rest, or all nines and well apart from it."""
    for name, (top, bottom) in extremes.items():
        inner = top.next + bottom.next  # the range without either end
        for end, other, sign in (bottom, top, -1), (top, bottom, 1):
            value = sign * end.value + 0.0
            gap = end.value - end.next
            rest = end.next + other.value
            is_far = inner > 0 and gap > (inner if other.rows > 1 else rest)
            is_only_negative = value < 0 and sign < 0 and end.next <= 0
            is_apart = rest > 0 and (gap > rest / 2 or (is_only_negative and gap > 5))
            if end.rows > 1 and (is_far or (is_apart and _NINES.fullmatch(f"{value:.7g}"))):
                yield Suspect(name, value, end.rows)
