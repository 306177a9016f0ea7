"""What a method or a covariance needs of the rows, and how it reads them again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import reduce
from itertools import chain
from operator import add
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

from plumbfit import limits
from plumbfit.errors import InputError

if TYPE_CHECKING:  # a `Spec` uses `Needs`, and must not load NumPy
    from plumbfit.moments.block import Block

State = TypeVar("State")
# Roles in `Block.extras` that hold `Keys`, and the one that holds `Times`.
CLUSTERS = "cluster", "second cluster", "third cluster"
GROUPS = "by", *(f"by {number}" for number in range(2, limits.GROUP_COLUMNS + 1))
PANEL, TIME = "panel", "time"
_MERGED_AT_ONCE = 4


class Needs(IntEnum):
    """Each includes those before it."""

    MOMENTS = 0  # one pass, so the model can be updated
    PASSES = 1  # `Rows.fold`: the rows again, in parts that may lie on other machines
    ORDERED_PASSES = 2  # `Rows.blocks`: the rows again, in this process and in order


class Rows(Protocol):
    length: int  # as stored, whatever their frequencies

    def fold(self, work: Callable[[Block], State], merge: Callable[[list[State]], State]) -> State:
        """Merge the work on every block. Both functions must pickle, for Dask."""

    def blocks(self) -> Iterator[Block]: ...


class _NoRows:
    length = 0

    def fold(self, *_: Any) -> NoReturn:
        raise InputError("This method reads the rows again, but a model does not keep them.")

    def blocks(self) -> Iterator[Block]:
        self.fold()


NO_ROWS = _NoRows()


def merged_in_order(states: Iterable[State], merge: Callable[[list[State]], State]) -> State:
    """A few at a time. There must be at least one."""
    held: list[State] = []
    for state in states:
        if len(held) == _MERGED_AT_ONCE:
            held = [merge(held)]
        held.append(state)
    return held[0] if len(held) == 1 else merge(held)


def add_up(parts: list[Any]) -> Any:
    """The merge for states that are just sums."""
    return reduce(add, parts)


def chained(parts: list[list[State]]) -> list[State]:
    """The merge for lists."""
    return list(chain.from_iterable(parts))
