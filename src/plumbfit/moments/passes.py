"""What a method or a covariance needs of the rows, and how it reads them again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import reduce
from itertools import chain
from operator import add
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:  # a `Spec` uses `Needs`, and must not load NumPy
    from plumbfit.moments.block import Block

State = TypeVar("State")
# Roles in `Block.extras` that hold `Keys`, and the one that holds `Times`.
CLUSTERS = "cluster", "second cluster", "third cluster"
PANEL, TIME = "panel", "time"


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


def add_up(parts: list[Any]) -> Any:
    """The merge for states that are just sums."""
    return reduce(add, parts)


def chained(parts: list[list[State]]) -> list[State]:
    """The merge for lists."""
    return list(chain.from_iterable(parts))
