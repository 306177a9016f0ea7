"""What batch and stochastic descent share: their settings, and how they report their ending."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plumbfit.checks import checked_count, checked_number
from plumbfit.errors import ConvergenceError, DivergenceError, InputError
from plumbfit.inference.errors import CLASSICAL
from plumbfit.native.extended import Extended
from plumbfit.notes import Note
from plumbfit.solvers.base import Method, Progress, Solution
from plumbfit.solvers.descent.objective import Objective
from plumbfit.solvers.history import Recorder
from plumbfit.solvers.penalties import Ridge

NEAR_ENOUGH = 0.5  # standard errors from the optimum, within which any descent has converged
_MANY_ANSWERS = Note(
    "Some terms depend on others, so these coefficients are one of many equally good sets.",
    warns=True,
)


@dataclass(frozen=True, eq=False)
class Descent(Method):
    penalties = (Ridge,)
    takes_robust_errors = True

    learning_rate: float | None = None
    steps: int | None = None
    start: Any = None
    epochs: int | None = None

    def __post_init__(self) -> None:
        if self.learning_rate is not None:
            self._set(
                "learning_rate",
                checked_number(self.learning_rate, "learning_rate", inclusive=False),
            )
        if self.steps is not None:
            self._set("steps", checked_count(self.steps, "steps", least=0))
        if self.epochs is not None:
            self._set("epochs", checked_count(self.epochs, "epochs", least=0))
            if self.steps is not None:
                raise InputError("steps and epochs both fix the length of the run. Keep one.")
        if self.start is not None:
            try:
                coef, intercept = self.start
                start = (
                    np.asarray(coef, float).ravel().tolist(),
                    np.asarray(intercept, float).item(),
                )
            except (TypeError, ValueError):
                start = [], np.nan
            if not np.isfinite([*start[0], start[1]]).all():
                raise InputError("start must be a pair (coef, intercept) of finite numbers.")
            self._set("start", start)

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def most_steps(self, steps_per_epoch: int = 1) -> int | None:
        """None unless the run has a fixed length."""
        return self.steps if self.epochs is None else self.epochs * steps_per_epoch

    def diverged(
        self, objective: Objective, recorder: Recorder, stable_rate: float, qualifier: str = ""
    ) -> DivergenceError:
        return DivergenceError(
            f"Descent diverges with learning_rate={self.learning_rate:g}. The largest stable "
            f"learning rate for this data is {qualifier}{stable_rate:.4g}. Use a smaller one, or "
            "leave it out to have it tuned.",
            recorder.history(objective.costs),
            stable_rate,
        )

    def ending(
        self,
        objective: Objective,
        recorder: Recorder,
        parameters: Extended,
        distance: float,
        arrived: bool,
        outlook: str = "",
    ) -> Solution:
        """A run that stops by itself must have `arrived`, by its own measure."""
        history = recorder.history(objective.costs)
        converged = arrived or distance <= NEAR_ENOUGH
        if not arrived and self.most_steps() is None:
            remedy = (
                f"{outlook}Leave out learning_rate to have it tuned"
                if self.learning_rate
                else 'Use method="exact"'
            )
            raise ConvergenceError(
                f"Descent did not converge: after {recorder.step:,} steps it is still "
                f"{distance:.3g} standard errors from the optimum. {remedy}, or fix the number of "
                "steps to keep what it reaches.",
                history,
            )
        least_cost = float(objective.scatter.cost(objective.least_squares))
        progress = Progress(history, bool(converged), distance, least_cost)
        solution = Solution(parameters, shrinkage=objective.shrinkage, progress=progress)
        if objective.factor:
            solution.dependent = objective.factor.dependent
        elif not solution.is_shrunk and self.start is None:
            solution.dependent = objective.scatter.dependent
        if objective.factor and solution.dependent and self.learning_rate is not None:
            solution.dependent = ()  # the textbook rule moves them too
            solution.notes = (_MANY_ANSWERS,)
        elif objective.factor and converged and not solution.is_shrunk:
            solution.errors = CLASSICAL
        return solution
