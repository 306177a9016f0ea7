"""A fit's error on rows that it has not seen, from the moments of the folds."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plumbfit.errors import FitError
from plumbfit.solvers.base import Method, Problem, Solution
from plumbfit.solvers.penalised.cross_validation import parameter_counter


class HeldOut(NamedTuple):
    rmse: float = math.nan
    remark: str = ""


def _generalised(problem: Problem, solution: Solution) -> HeldOut:
    scatter = problem.scatter
    parameters = float(scatter.factor.rank + scatter.intercept)
    if problem.penalty or problem.positive:
        l2 = problem.penalty.strengths(1.0, scatter)[1] if problem.penalty else np.zeros(0)
        alpha = solution.shrinkage.alpha if solution.shrinkage else 0.0
        parameters = parameter_counter(scatter, l2)(alpha, solution.parameters.high[1:])
    df = scatter.room + scatter.intercept - parameters
    if df < 0.5:
        return HeldOut(remark="There is no held-out error: the fit has no degrees of freedom left.")
    return HeldOut(scatter.rmse(scatter.rss(solution.parameters)) * scatter.rows / df)


def held_out(method: Method, problem: Problem, solution: Solution) -> HeldOut:
    """Each fold is predicted by a fit on the others, at the strength that the solution has."""
    folds = problem.folds
    assert folds
    if folds.tied:
        return _generalised(problem, solution)
    shrinkage = solution.shrinkage
    if shrinkage and shrinkage.curve is not None:
        alphas, costs = shrinkage.curve.T
        return HeldOut(math.sqrt(costs[np.argmin(np.abs(alphas - shrinkage.alpha))]))
    whole = problem.scatter
    splits = folds.splits(whole)
    if not splits:
        return HeldOut(remark="There is no held-out error: too few rows differ to fill two folds.")
    squares = 0.0
    remark = ""
    for training, test in splits:
        try:
            own = method.solve(replace(problem, operator=training))
        except FitError as error:
            return HeldOut(remark=f"There is no held-out error, since one fold has no fit. {error}")
        squares += whole.units.squares_from(test.units, test.rss(own.parameters))
        if len(own.dependent) > len(solution.dependent):
            remark = (
                "Some terms rest on the rows of one fold alone, as a rare level does. In the "
                "held-out error, those rows are predicted without them."
            )
    return HeldOut(whole.rmse(squares), remark)
