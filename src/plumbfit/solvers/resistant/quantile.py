"""Quantile regression."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from plumbfit import limits
from plumbfit.errors import InputError
from plumbfit.moments.passes import Needs, Rows
from plumbfit.notes import Note
from plumbfit.solvers.base import Method, Problem, Solution

if TYPE_CHECKING:  # most fits never load the search
    from plumbfit.solvers.resistant.quantile_search import QuantileSearch

_TWINS = Note("Other coefficients may fit just as well. Of those, these give the lowest plane.")


def _checked(given: Any) -> float:
    is_number = isinstance(given, numbers.Real) and not isinstance(given, bool)
    if not is_number or not limits.EXTREME_QUANTILE <= given <= 1 - limits.EXTREME_QUANTILE:
        raise InputError(
            f"A quantile is a number between 0 and 1, such as 0.9, and no nearer to either than "
            f"{limits.EXTREME_QUANTILE:g}; not {given!r}."
        )
    return float(given)


@dataclass(frozen=True, eq=False)
class Quantile(Method):
    """The plane that has this share of the rows below it. A list of quantiles gives `Models`.

    How far a target lies from the plane does not matter, but an outlier in x can still move it.
    """

    name = "quantile"
    title = "Quantile regression"
    needs = Needs.PASSES
    is_least_squares = False
    resists_outliers = True

    quantile: Any = 0.5

    def __post_init__(self) -> None:
        given = self.quantile
        if isinstance(given, str) or not np.ndim(given):
            object.__setattr__(self, "quantile", _checked(given))
            return
        several = tuple(map(_checked, given))
        if not 0 < len(set(several)) == len(several) <= limits.QUANTILES:
            raise InputError(f"Give from 1 to {limits.QUANTILES} quantiles, each once.")
        object.__setattr__(self, "quantile", several)

    @property
    def variants(self) -> dict[float, Method]:
        several = self.quantile if isinstance(self.quantile, tuple) else ()
        return {own: replace(self, quantile=own) for own in several}

    def solve(self, problem: Problem) -> Solution:
        return self.solve_variants(problem)[0]

    def solve_variants(self, problem: Problem) -> list[Solution]:
        from plumbfit.solvers.resistant.quantile_search import QuantileSearch
        from plumbfit.solvers.resistant.search import coordinates_of, find_planes

        scatter = problem.scatter
        coordinates = coordinates_of(scatter, self.title)
        searches = [QuantileSearch(coordinates, own) for own in self.variants or [self.quantile]]
        rows = find_planes(searches, problem.rows, self.title)
        return [
            Solution(
                scatter.parameters_of_plane(search.plane),
                scatter.dependent,
                errors,
                notes=(*notes, *[_TWINS] * search.may_have_twins),
            )
            for search, (errors, notes) in zip(
                searches, self._errors(searches, problem, rows), strict=True
            )
        ]

    def _errors(
        self, searches: Sequence[QuantileSearch], problem: Problem, rows: Rows
    ) -> list[Any]:
        from plumbfit.solvers.resistant.densities import kernel_errors

        return kernel_errors(searches, problem.scatter, rows, problem.is_weighted)


@dataclass(frozen=True, eq=False)
class Median(Quantile):
    name = "median"

    def __post_init__(self) -> None:
        if self.quantile != 0.5:
            raise InputError("The median is the quantile 0.5. For another, use --method quantile.")
