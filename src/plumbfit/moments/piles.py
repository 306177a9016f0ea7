"""Merging states that grow with the levels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Part = TypeVar("Part", bound=Sized)


@dataclass
class Pile(Generic[Part]):
    """Parts that are summed only once they have grown by half, which keeps the work linear."""

    parts: list[Part]
    add: Callable[[list[Part]], Part]

    def summed(self) -> Part:
        if len(self.parts) > 1:
            self.parts = [self.add(self.parts)]
        return self.parts[0]


def merge_piles(piles: Sequence[Pile[Part]], patience: int = 0) -> Pile[Part]:
    """Up to `patience` bytes are left as they are."""
    pile = Pile([part for each in piles for part in each.parts], piles[0].add)
    sizes = [part.nbytes for part in pile.parts]
    if sum(sizes) > max(1.5 * max(sizes), patience):
        pile.summed()
    return pile
