"""What batch and stochastic descent share: their settings, and how they report their ending."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from plumbfit.errors import ConvergenceError, DivergenceError, InputError
from plumbfit.moments.extended import Extended
from plumbfit.solvers.base import Method, Solution, checked_count, checked_number
from plumbfit.solvers.bowl import Bowl
from plumbfit.solvers.history import Recorder


@dataclass(frozen=True, eq=False)
class Descent(Method):
    penalties = ("ridge",)

    learning_rate: float | None = None
    steps: int | None = None
    start: Any = None

    def __post_init__(self) -> None:
        if self.learning_rate is not None:
            self._set(
                "learning_rate",
                checked_number(self.learning_rate, "learning_rate", inclusive=False),
            )
        if self.steps is not None:
            self._set("steps", checked_count(self.steps, "steps", least=0))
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

    @property
    def fixed_length(self) -> bool:
        return self.steps is not None

    def diverged(
        self, bowl: Bowl, recorder: Recorder, stable_rate: float, qualifier: str = ""
    ) -> DivergenceError:
        return DivergenceError(
            f"Descent diverges with learning_rate={self.learning_rate:g}. The largest stable "
            f"learning rate for this data is {qualifier}{stable_rate:.4g}. Use a smaller one, or "
            "leave it out to have it tuned.",
            recorder.history(bowl.costs),
            stable_rate,
        )

    def ending(
        self, bowl: Bowl, recorder: Recorder, parameters: Extended, distance: float, converged: bool
    ) -> Solution:
        history = recorder.history(bowl.costs)
        if not converged and not self.fixed_length:
            remedy = (
                "Leave out learning_rate to have it tuned"
                if self.learning_rate
                else 'Use method="exact"'
            )
            raise ConvergenceError(
                f"Descent did not converge: after {recorder.step:,} steps it is still "
                f"{distance:.3g} standard errors from the optimum. {remedy}, or fix the number of "
                "steps to keep what it reaches.",
                history,
            )
        dependent = bowl.factor.dependent if bowl.factor else ()
        notes: tuple[str, ...] = ()
        shared = bool(dependent) and self.learning_rate is not None
        if shared:
            notes = (
                "Some terms depend on others, so these coefficients are one of many equally good "
                "sets.",
            )
        figures = {
            **bowl.figures,
            "steps": recorder.step,
            "converged": bool(converged),
            "distance": distance,
            "least_cost": float(bowl.scatter.cost(bowl.least_squares)),
        }
        errors = "classical" if converged and bowl.factor and not bowl.alpha and not shared else ""
        return Solution(
            parameters,
            () if shared else dependent,
            errors,
            None,
            figures,
            history,
            bowl.curve,
            notes,
        )
