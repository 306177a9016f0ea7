"""What a method is given, what it declares, and what it gives back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from plumbfit.inference.errors import Errors
from plumbfit.inference.scores import Scores
from plumbfit.moments.operator import ScatterOperator
from plumbfit.moments.passes import Needs, Rows
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.notes import Note
from plumbfit.solvers.folds import Folds
from plumbfit.solvers.history import History
from plumbfit.solvers.penalties import Penalty


@dataclass(slots=True)
class Problem:
    operator: ScatterOperator
    names: Sequence[str]
    rows: Rows
    penalty: Penalty | None = None
    positive: bool = False
    folds: Folds | None = None  # if the penalty is to be cross-validated
    is_weighted: bool = False  # other than by frequencies

    @property
    def scatter(self) -> Scatter:
        """The operator as a matrix, which it is unless the method is `matrix_free`."""
        assert isinstance(self.operator, Scatter)
        return self.operator


@dataclass(frozen=True, eq=False)
class Shrinkage:
    alpha: float
    curve: Array | None = None  # if it was cross-validated: rows of alpha and mean squared error


@dataclass(frozen=True, eq=False)
class Progress:
    """How a descent went."""

    history: History
    converged: bool
    distance: float  # from the optimum, in standard errors
    least_cost: float  # at the optimum

    @property
    def has_failed(self) -> bool:
        return math.isnan(self.distance)

    @property
    def steps(self) -> int:
        return int(self.history.steps[-1])


@dataclass(frozen=True, eq=False)
class Downweighting:
    """In the units of the residual of a row of weight 1."""

    scale: float
    threshold: float  # beyond which a row counts for less. With no scale, it allows for rounding
    rows: int  # that lie beyond it

    def weights(self, residuals: Array) -> Array:
        sizes = np.maximum(np.abs(residuals), self.threshold)
        weights: Array = self.threshold / sizes if self.scale else 1.0 * (sizes == self.threshold)
        return weights


@dataclass(slots=True, eq=False)
class Solution:
    parameters: Extended  # the intercept and then the coefficients, in the data's units
    dependent: tuple[int, ...] = ()  # terms that others determine, and that got the coefficient 0
    errors: Errors | None = None
    shrinkage: Shrinkage | None = None
    progress: Progress | None = None
    chi2: float | None = None  # if the noise was given
    notes: tuple[Note, ...] = ()
    downweighting: Downweighting | None = None

    @property
    def is_shrunk(self) -> bool:
        return self.shrinkage is not None and self.shrinkage.alpha > 0


def unfinished(history: History) -> Solution:
    """A descent that failed, at the last step whose cost a float can hold."""
    last = np.flatnonzero(np.isfinite(history.cost)).max(initial=0)
    progress = Progress(history, converged=False, distance=math.nan, least_cost=math.nan)
    return Solution(Extended.of(history.parameters[last]), progress=progress)


@dataclass(frozen=True, eq=False)
class Method:
    """A way to fit. Subclass it, and list the class in `solvers/registry.py`."""

    name: ClassVar[str]
    title: ClassVar[str]
    needs: ClassVar[Needs] = Needs.MOMENTS  # with settings `per_row`, it gets PASSES at least
    penalties: ClassVar[tuple[type[Penalty], ...]] = ()  # those that it takes
    takes_positive: ClassVar[bool] = False
    takes_robust_errors: ClassVar[bool] = False  # so it has `scores`
    is_least_squares: ClassVar[bool] = True  # it minimises the vertical residuals' squares
    resists_outliers: ClassVar[bool] = False  # so sums of squares say nothing of how well it fits
    matrix_free: ClassVar[bool] = False  # with at most a ridge, `Problem.operator` is enough
    is_direct: ClassVar[bool] = False  # with no penalty, its answer is `Scatter.optimum`

    def solve(self, problem: Problem) -> Solution:
        raise NotImplementedError

    @property
    def variants(self) -> dict[float, "Method"]:
        """If its one setting is a list: the method for each value, which is that model's key."""
        return {}

    def solve_variants(self, problem: Problem) -> list[Solution]:
        return [method.solve(problem) for method in self.variants.values()]

    def scores(self, problem: Problem, solution: Solution) -> Scores:
        """Those of least squares, at the optimum rather than where a descent stopped."""
        return Scores(problem.scatter, problem.scatter.optimum())

    def per_row(self, one_feature: bool) -> dict[str, Any]:
        """Settings that hold an array or a column's name, and that arrive in `Block.extras`."""
        return {}

    def assumptions(self) -> tuple[Note, ...]:
        """What it took for granted, for the summary to say."""
        return ()

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments as JSON, without anything that is as long as the data."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
