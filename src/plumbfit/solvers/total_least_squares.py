"""Total least squares, for when x is measured with noise too."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from plumbfit.errors import FitError, InputError
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.factor import Factor
from plumbfit.solvers.base import Method, Problem, Solution
from plumbfit.solvers.penalised import with_diagonal
from plumbfit.solvers.york import NOT_UNIQUE, VERTICAL, york_line
from plumbfit.words import listed

_GAP = 1e-13  # relative, between eigenvalues that float64 can still tell apart


@dataclass(frozen=True, eq=False)
class TotalLeastSquares(Method):
    """Minimise the squared distances from the points to the fitted line or plane.

    Distances are measured in units of each column's noise, so give both `x_sd` (a number, or one
    per term) and `y_sd` when units or precision differ. With neither, all are 1. With one feature,
    either may be an array or a column's name, for noise per point. Raises `FitError` if the best
    plane is vertical or not unique.
    """

    name = "tls"
    title = "Total least squares"
    takes_robust_errors = False

    x_sd: Any = None
    y_sd: Any = None

    def __post_init__(self) -> None:
        given = {name: _checked_sd(sd, name) for name, sd in vars(self).items() if sd is not None}
        if len(given) == 1:
            [(name, sd)] = given.items()
            if not isinstance(sd, float) or sd:  # beside 0, any other noise gives the same fit
                other = "y_sd" if name == "x_sd" else "x_sd"
                raise InputError(
                    f"{name} is given without {other}, but the fit depends on their ratio. Give "
                    "both, with 0 for a column that has no noise."
                )
        for name in "x_sd", "y_sd":
            object.__setattr__(self, name, given.get(name, 1.0))

    @property
    def is_orthogonal(self) -> bool:
        return all(isinstance(sd, float) and sd == 1 for sd in (self.x_sd, self.y_sd))

    def per_row(self, one_feature: bool) -> dict[str, Any]:
        varying = {name: sd for name, sd in vars(self).items() if not isinstance(sd, float)}
        if not one_feature and not isinstance(self.x_sd, str):
            varying.pop("x_sd", None)  # one per term
        return varying

    def settings(self) -> dict[str, Any]:
        return {
            name: sd if isinstance(sd, float | str) else np.asarray(sd, float).tolist()
            for name, sd in vars(self).items()
        }

    def solve(self, problem: Problem) -> Solution:
        scatter = problem.scatter
        if not scatter.terms:
            raise FitError("Total least squares needs at least one feature.")
        if dependent := scatter.factor.dependent:
            raise FitError(
                "The best fit is vertical or not unique: "
                f"{listed(problem.names[j] for j in dependent)} is constant, or is determined by "
                "other terms. Leave it out."
            )
        if isinstance(self.x_sd, str) or isinstance(self.y_sd, str):
            if scatter.terms > 1:
                raise InputError(
                    "Noise per point needs exactly one feature. Give one x_sd per term, and one "
                    "y_sd."
                )
            return york_line(problem, self.x_sd, self.y_sd)
        return _plane(problem, self._noise(problem))

    def _noise(self, problem: Problem) -> Array:
        """Each term's noise, and then the target's. Categories have none unless it is given."""
        labels = problem.scatter.labels[:-1]
        if isinstance(self.x_sd, float):
            sd = np.array([0.0 if isinstance(label, tuple) else self.x_sd for label in labels])
        elif len(sd := np.asarray(self.x_sd, float)) != len(labels):
            raise InputError(
                f"x_sd has {len(sd):,} values, but there are {len(labels):,} terms: "
                f"{listed(problem.names)}."
            )
        index = list(self.x_sd.index) if hasattr(self.x_sd, "iloc") else []
        if set(index) & set(problem.names) and index != list(problem.names):
            raise InputError(
                f"The index of x_sd is {listed(index)}, but the terms are "
                f"{listed(problem.names)}. Put it in their order."
            )
        if not (sd.any() or self.y_sd):
            raise InputError("x_sd and y_sd are all zero. Some column must have noise.")
        return np.append(sd, self.y_sd)


def _checked_sd(given: Any, name: str) -> Any:
    """A column's name, a number or an array. A pandas series keeps the index that pairs it."""
    if isinstance(given, str):
        return given
    try:
        sd = np.array(given, float).squeeze()
    except (TypeError, ValueError):
        sd = np.array(np.nan)
    if sd.ndim > 1 or not (np.isfinite(sd) & (sd >= 0)).all():
        raise InputError(f"{name} must be a number or a list of numbers, finite and not negative.")
    if not sd.ndim:
        return float(sd)
    return given.squeeze().copy() if hasattr(given, "iloc") else sd


def _plane(problem: Problem, sd: Array) -> Solution:
    """Solve (Sxx - λ·Dx)·slopes = Sxy, for the least λ with det(S - λ·D) = 0 and D = diag(sd²)."""
    scatter, terms = problem.scatter, problem.scatter.terms
    shift = int((np.frexp(sd)[1] - scatter.exponent)[sd > 0].max())
    sd = np.ldexp(sd, -scatter.exponent - shift)
    variances = Extended.of(sd) * sd
    whitener, slopes = scatter.factor.whitener(), scatter.factor.regression(terms)
    rss = scatter.rss(scatter.optimum())
    least = Extended.of(0.0)
    if rss > 0:
        # The eigenvalues of the inverse problem, 1/λ, are accurate whatever the columns' units.
        stretched = (
            np.block([[whitener, np.zeros((terms, 1))], [np.append(-slopes.high, 1) / rss**0.5]])
            * sd
        )
        spectrum = np.linalg.svd(stretched, compute_uv=False) ** 2
        if spectrum[1] > (1 - _GAP) * spectrum[0]:
            raise FitError(NOT_UNIQUE)
        if np.linalg.norm(stretched[:-1], 2) ** 2 > (1 - _GAP) * spectrum[0]:
            raise FitError(VERTICAL)
        least = Extended.of(1 / spectrum[0])
        for _ in range(4):  # Rayleigh quotient iteration
            slopes = Factor.of(with_diagonal(scatter.matrix, -least * variances), terms).regression(
                terms
            )
            normal = Extended.of(np.ones(terms + 1))
            normal[:-1] = -slopes
            least = (normal @ scatter.matrix @ normal) / ((normal * normal) @ variances)
    # Linearised errors, from the scatter of the points once they are moved onto the plane.
    parameters = scatter.parameters(slopes)
    moved = whitener @ (variances.high[:-1] * slopes.high)
    spread = variances.high @ np.append(slopes.high, 1.0) ** 2
    if not spread:
        raise FitError(NOT_UNIQUE)
    information = np.eye(terms + scatter.intercept)
    information[-terms:, -terms:] -= least.high / spread * np.outer(moved, moved)
    freedom = scatter.df_resid or np.nan
    with np.errstate(over="ignore"):
        chi2 = float(np.ldexp(least.high, scatter.weight_exponent - 2 * shift))
    covariance = np.linalg.inv(information) * (scatter.rss(parameters) / freedom)
    figures = {"chi2": chi2, "reduced_chi2": chi2 / freedom}
    return Solution(parameters, (), "linearised, scaled by the residuals", covariance, figures)
