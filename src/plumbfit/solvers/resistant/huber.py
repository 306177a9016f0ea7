"""Huber's M-estimate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from plumbfit.checks import checked_number
from plumbfit.errors import InputError
from plumbfit.inference.errors import Errors
from plumbfit.inference.scores import Scores
from plumbfit.moments.passes import Needs
from plumbfit.moments.scatter import Scatter
from plumbfit.notes import Note
from plumbfit.solvers.base import Downweighting, Method, Problem, Solution

if TYPE_CHECKING:  # most fits never load the search
    from plumbfit.solvers.resistant.huber_search import HuberSearch

_LEAST_C = 0.1
_NO_SCALE = Note(
    "The fit passes through at least half of the rows, so its scale is 0, any other row has the "
    "weight 0, and there are no standard errors.",
    warns=True,
)
_FLAT = Note(
    "Other coefficients fit just as well, since all the rows that settle some term, such as those "
    "of a rare level, are down-weighted."
)


def _errors(search: HuberSearch, scatter: Scatter) -> Errors | None:
    """As MASS has them, with Huber's correction for few rows."""
    rows, parameters = scatter.rows, search.coordinates.size
    inside = 1 - search.outside / rows
    if not inside or not scatter.df_resid:
        return None
    correction = 1 + parameters * (1 - inside) / ((rows - 1) * inside)
    squares = search.inside_squares + search.outside * (search.c * search.scale) ** 2
    variance = squares / scatter.df_resid * (correction / inside) ** 2
    return Errors("Huber's", np.eye(parameters) * variance, noise=search.scale**2)


@dataclass(frozen=True, eq=False)
class Huber(Method):
    """Least squares, except that a residual beyond `c` scales pulls no harder than one at `c`.

    The scale is the median absolute residual over 0.6745. An outlier in x can still move the fit.
    """

    name = "huber"
    title = "Huber regression"
    needs = Needs.PASSES
    takes_robust_errors = True
    is_least_squares = False
    resists_outliers = True

    c: float = 1.345

    def __post_init__(self) -> None:
        object.__setattr__(self, "c", checked_number(self.c, "c", inclusive=False))
        if self.c < _LEAST_C:
            raise InputError(
                f"With c below {_LEAST_C}, too few rows are left to give errors. The estimate is "
                'then nearly the median, so use method="median".'
            )

    def solve(self, problem: Problem) -> Solution:
        from plumbfit.solvers.resistant.huber_limit import settle_without_scale
        from plumbfit.solvers.resistant.huber_search import HuberSearch
        from plumbfit.solvers.resistant.search import coordinates_of, find_planes

        scatter = problem.scatter
        search = HuberSearch(coordinates_of(scatter, self.title), scatter, self.c)
        rows = find_planes([search], problem.rows, self.title)
        if search.has_given_up:
            settle_without_scale(search, rows, self.title)
        has_scale = search.has_scale
        units = scatter.units
        in_data = units.data_target(np.sqrt(units.data_weights(1.0)))
        return Solution(
            scatter.parameters_of_plane(search.plane),
            scatter.dependent,
            _errors(search, scatter) if has_scale else None,
            notes=(_NO_SCALE,) * (not has_scale) + (_FLAT,) * search.is_flat,
            downweighting=Downweighting(
                float(search.scale * in_data) * has_scale,
                float(self.c * search.scale * in_data),
                round(search.outside),
            ),
        )

    def scores(self, problem: Problem, solution: Solution) -> Scores:
        from plumbfit.solvers.resistant.huber_scores import HuberScores

        return HuberScores(problem, solution)
