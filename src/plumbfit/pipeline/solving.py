"""Running the chosen method, and then any robust errors."""

from __future__ import annotations

from typing import Any

from plumbfit.design.base import TermList
from plumbfit.errors import FitError
from plumbfit.moments.scatter import OutOfRangeError, Scatter
from plumbfit.pipeline.census import Tally
from plumbfit.pipeline.options import Options
from plumbfit.solvers.base import Problem, Solution
from plumbfit.solvers.clustered import with_clustered_errors
from plumbfit.solvers.robust import with_robust_errors


def solve(scatter: Scatter, terms: TermList, rows: Any, options: Options, tally: Tally) -> Solution:
    folds = tally.as_folds(options.search_version)
    problem = Problem(scatter, terms.names, rows, options.penalty, options.positive, folds)
    try:
        solution = options.method.solve(problem)
    except OutOfRangeError:
        raise FitError(
            "A coefficient is too large or too small for a float64. Rescale the columns."
        ) from None
    if options.cov == "classical" or not solution.errors or scatter.df_resid <= 0:
        return solution
    if options.cov == "cluster":
        return with_clustered_errors(problem, solution)
    return with_robust_errors(problem, solution, options.cov)
