"""The exact solver."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from plumbfit.solvers.base import Method, Problem, Solution
from plumbfit.solvers.cross_validation import chosen_alpha
from plumbfit.solvers.iterative import SparseScatter
from plumbfit.solvers.penalised import penalised_slopes
from plumbfit.solvers.penalties import PENALTIES


@dataclass(frozen=True, eq=False)
class Exact(Method):
    """Minimise the squared error, plus any penalty, in extended precision.

    The default, and the right choice unless you want to watch a descent or x is noisy too.
    With no penalty, a term that earlier terms determine gets the coefficient 0.
    """

    name = "exact"
    title = "Least squares"
    penalties = tuple(PENALTIES)
    takes_positive = True

    def solve(self, problem: Problem) -> Solution:
        scatter = problem.scatter
        figures, curve = chosen_alpha(problem)
        if isinstance(scatter, SparseScatter):
            alpha = figures.get("alpha")
            l2 = problem.penalty.strengths(alpha, scatter)[1] if alpha else np.zeros(scatter.terms)
            return Solution(scatter.parameters(scatter.slopes_for(l2)), figures=figures)
        if not figures.get("alpha") and not problem.positive:
            dependent = scatter.factor.dependent
            return Solution(scatter.optimum(), dependent, "classical", figures=figures, curve=curve)
        slopes = penalised_slopes(
            scatter, problem.penalty, figures.get("alpha", 0.0), problem.positive
        )
        return Solution(scatter.parameters(slopes), figures=figures, curve=curve)
