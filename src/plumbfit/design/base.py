"""What a design is: the rule that turns a batch's columns into a model's terms."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from plumbfit.design.levels import Levels
from plumbfit.moments.block import Block, Label
from plumbfit.moments.extended import Extended
from plumbfit.sources.batch import Batch, Wanted
from plumbfit.sources.columns import Numbers, Text


@dataclass(slots=True)
class Values:
    """A batch's columns once read, by name."""

    rows: int
    numbers: dict[str, Numbers]
    labels: dict[str, Text]
    sparse: Any = None

    def take(self, rows: Any) -> Values:
        return Values(
            len(rows),
            {name: column.take(rows) for name, column in self.numbers.items()},
            {name: column.take(rows) for name, column in self.labels.items()},
            None if self.sparse is None else self.sparse[rows],
        )


class TermList(NamedTuple):
    """The model's terms, once all the levels are known."""

    labels: tuple[Label, ...]  # the terms, and then the target
    names: tuple[str, ...]


class Design(Protocol):
    intercept: bool
    target_name: str
    width: int  # terms, counting each category once
    is_plain: bool  # every term is a column as it stands
    allows_missing: bool  # whether NaN drops a row, or is an error
    computed: frozenset[str]  # columns that pass through arithmetic, which could hide a NaN

    def wanted(self, with_target: bool) -> Wanted:
        """The columns to ask a source for."""

    def read(self, batch: Batch, with_target: bool) -> Values: ...

    def block(self, values: Values, with_target: bool, place: Callable[[int], str] | None) -> Block:
        """The terms and the target. Given `place`, a value that is not finite is an error."""

    def terms(self, levels: Mapping[str, Levels]) -> TermList: ...

    def basis(self, terms: TermList) -> Extended | None:
        """The matrix from fitted parameters to reported ones, unless they are the same."""
