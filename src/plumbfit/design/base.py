"""What a design is: the rule that turns a batch's columns into a model's terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from plumbfit.design.formula.expressions import Category, Crossing, Expression, Lag
from plumbfit.design.levels import Levels
from plumbfit.moments.block import Block, Label
from plumbfit.moments.keys import Keys
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.notes import Note
from plumbfit.sources.batch import Batch, Wanted
from plumbfit.sources.columns import Numbers, Text


@dataclass(slots=True)
class Values:
    """A batch's columns once read, by name."""

    rows: int
    numbers: dict[str, Numbers]
    labels: dict[str, Text]
    sparse: Any = None
    derived: dict[Expression, Array] = field(default_factory=dict)
    keys: dict[str, Keys] = field(default_factory=dict)  # of absorbed factors

    def take(self, rows: Any) -> Values:
        return Values(
            len(rows),
            {name: column.take(rows) for name, column in self.numbers.items()},
            {name: column.take(rows) for name, column in self.labels.items()},
            None if self.sparse is None else self.sparse[rows],
            {part: values[rows] for part, values in self.derived.items()},
            {name: column[rows] for name, column in self.keys.items()},
        )


class TermList(NamedTuple):
    """The model's terms, once all the levels are known."""

    labels: tuple[Label, ...]  # the terms, and then the target
    names: tuple[str, ...]
    instrumented: int = 0  # how many of the last terms are
    instruments: tuple[Label, ...] = ()


class WrittenTerm(NamedTuple):
    """A term as the formula has it: a category, a polynomial or a spline counts as one."""

    name: str
    source: str  # as a formula must spell it
    factors: frozenset[str]
    degree: int  # 1 for a main effect
    pieces: tuple[int, ...]  # the numbers that its columns' labels start with


class Place(Protocol):
    def __call__(self, row: int, column: int | None = None) -> str:
        """Where a value is, for a message."""


class Feature(NamedTuple):
    """The only column that a model's predictions depend on."""

    name: str
    title: str
    time: Literal["date", "duration"] | None = None


class Design(Protocol):
    blueprint: Any  # the dataclass that model files store
    formula: str
    whole_formula: str | None  # with its target; None for arrays
    intercept: bool
    target_name: str
    targets: tuple[int, ...]  # their labels
    target_names: Sequence[str]
    width: int  # terms, counting each category once
    is_plain: bool  # every term is a column as it stands
    allows_missing: bool  # whether NaN drops a row, or is an error
    drops_missing_targets: bool  # the same for NaN in a target
    computed: frozenset[str]  # columns that pass through arithmetic, which could hide a NaN
    categories: Sequence[Category]
    offsets: Sequence[Expression]
    absorbed: Sequence[Crossing]
    is_instrumented: bool
    is_reduced: bool  # by effects or instruments, which change the moments before they are solved
    learned: Mapping[str, tuple[float, ...]]  # these three as in `Blueprint`
    centres: Mapping[int, float]
    lags: Mapping[str, Lag]

    @property
    def structural(self) -> Design:
        """Without the instruments, which only fitting needs."""

    @property
    def learners(self) -> Sequence[Expression]:
        """Its parts that take knots, a centre or a scale from all the rows."""

    def wanted(self, with_target: bool) -> Wanted:
        """The columns to ask a source for."""

    def read(self, batch: Batch, with_target: bool) -> Values: ...

    def block(self, values: Values, with_target: bool, place: Place | None) -> Block:
        """The terms and the targets. Given `place`, a value that is not finite is an error."""

    def block_in_place(self, columns: dict[str, Array], with_target: bool) -> Block | None:
        """The same for a plain design, from whole columns of floats; None if they need `read`."""

    def target_gaps(self, values: Values) -> list[Array]:
        """For each target, the rows that lack it."""

    def of_targets(self, numbers: Sequence[int]) -> Design:
        """What reads just these of its targets from the same rows, and labels them anew."""

    @property
    def apart(self) -> Design:
        """Of a design that `of_targets` gave: the same for rows that have no other targets."""

    def check_levels(self, levels: Mapping[str, Levels]) -> None:
        """Refuse labels that look like a mistake."""

    def terms(self, levels: Mapping[str, Levels]) -> TermList: ...

    def basis(self, terms: TermList) -> Extended | None:
        """The matrix from fitted parameters to reported ones, unless they are the same."""

    def written_terms(self) -> list[WrittenTerm]: ...

    def notes(self) -> list[Note]:
        """How to read its coefficients."""

    def only_feature(self) -> Feature | None: ...
