"""The exact solver."""

from dataclasses import dataclass

from plumbfit.inference.errors import CLASSICAL
from plumbfit.moments.scatter import Scatter
from plumbfit.solvers.base import Method, Problem, Solution
from plumbfit.solvers.penalised.cross_validation import chosen_shrinkage
from plumbfit.solvers.penalised.minimum import penalised_slopes, strengths_of
from plumbfit.solvers.penalties import Penalty


@dataclass(frozen=True, eq=False)
class Exact(Method):
    """Minimise the squared error, plus any penalty, in extended precision.

    The default, and the right choice unless you want to watch a descent or x is noisy too.
    With no penalty, a term that earlier terms determine gets the coefficient 0.
    """

    name = "exact"
    title = "Least squares"
    penalties = (Penalty,)
    takes_positive = True
    takes_robust_errors = True
    matrix_free = True
    is_direct = True

    def solve(self, problem: Problem) -> Solution:
        operator = problem.operator
        shrinkage = chosen_shrinkage(problem)
        ordinary = not (shrinkage and shrinkage.alpha) and not problem.positive
        if ordinary and isinstance(operator, Scatter):
            return Solution(operator.optimum(), operator.dependent, CLASSICAL, shrinkage)
        l1, l2 = strengths_of(problem, shrinkage)
        if l1.any() or problem.positive:
            slopes = penalised_slopes(problem.scatter, l1, l2, problem.positive)
        else:
            slopes = operator.ridge_slopes(l2)
        dependent = operator.dependent if ordinary else ()
        return Solution(operator.parameters(slopes), dependent, shrinkage=shrinkage)
