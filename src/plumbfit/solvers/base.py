"""What a solver is given, and what it gives back."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import reduce
from operator import add
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from plumbfit.errors import InputError
from plumbfit.moments.block import Block, Label
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.scatter import Scatter
from plumbfit.solvers.folds import Folds
from plumbfit.solvers.history import History

State = TypeVar("State")


class Rows(Protocol):
    """The rows again, for the solvers that need more than the moments."""

    length: int  # as stored, whatever their frequencies

    def fold(
        self, work: Callable[[Block], State], merge: Callable[[list[State]], State]
    ) -> State: ...

    def blocks(self) -> Iterator[Block]: ...


def add_up(parts: list[Any]) -> Any:
    """The merge for states that are just sums."""
    return reduce(add, parts)


class Problem(NamedTuple):
    scatter: Scatter
    names: Sequence[str]
    rows: Rows
    penalty: Any = None
    positive: bool = False
    folds: Folds = Folds()  # for cross-validation

    @property
    def positions(self) -> dict[Label, int]:
        """The position of each term's label, and then the target's."""
        return {label: position for position, label in enumerate(self.scatter.labels)}


class Solution(NamedTuple):
    parameters: Extended  # the intercept, and then the coefficients
    dependent: tuple[int, ...] = ()
    # Which standard errors hold: none (""), "classical", or those of `covariance`.
    errors: str = ""
    covariance: Array | None = None  # in the coordinates of `whitening.Whitening`
    figures: Mapping[str, float] = {}  # such as alpha, steps and chi2
    history: History | None = None
    curve: Array | None = None  # cross-validation: rows of alpha and mean squared error
    notes: tuple[str, ...] = ()
    # Orthonormal columns in the coordinates of `covariance`, along which it sees no noise.
    blind: Array | None = None


@dataclass(frozen=True, eq=False)
class Method:
    """A way to fit. Subclass it, and add the class to `registry.METHODS`."""

    name: ClassVar[str]
    title: ClassVar[str]
    penalties: ClassVar[tuple[str, ...]] = ()  # the names of those that it takes
    takes_positive: ClassVar[bool] = False
    takes_robust_errors: ClassVar[bool] = True
    steps_through_rows: ClassVar[bool] = False  # so it needs them in this process, many times

    def solve(self, problem: Problem) -> Solution:
        raise NotImplementedError

    def per_row(self, one_feature: bool) -> dict[str, Any]:
        """Settings that hold an array or a column's name, and that arrive in `Block.extras`."""
        return {}

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments as JSON, without anything that is as long as the data."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def checked_number(
    value: Any, name: str, least: float = 0.0, inclusive: bool = True, most: float = math.inf
) -> float:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and least <= value <= most and value < 1e308 and (inclusive or value > least)):
        bounds = (
            f"from {least:g} to {most:g}"
            if most < math.inf
            else f"{'of at least' if inclusive else 'above'} {least:g}"
        )
        raise InputError(f"{name} must be a finite number {bounds}, not {value!r}.")
    return float(value)


def checked_count(value: Any, name: str, least: int = 1) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not least <= int(value) < 2**64
    ):
        raise InputError(f"{name} must be a whole number from {least} to 2^64, not {value!r}.")
    return int(value)


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, int) and type(value).__name__ != "bool":
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
