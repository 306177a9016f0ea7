"""Total least squares, for when x is measured with noise too."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from plumbfit.errors import FitError, InputError
from plumbfit.inference.errors import Errors
from plumbfit.moments.factor import Factor
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.notes import Note
from plumbfit.solvers.base import Method, Problem, Solution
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
    is_least_squares = False
    title = "Total least squares"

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

    def assumptions(self) -> tuple[Note, ...]:
        if not all(isinstance(sd, float) and sd == 1 for sd in (self.x_sd, self.y_sd)):
            return ()
        text = (
            "Every term and the target are taken to be equally noisy, in their own units. x_sd "
            "and y_sd set how noisy each is."
        )
        return (Note(text),)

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
        return _plane(scatter, self._noise(problem))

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


def _least_ratio(scatter: Scatter, sd: Array, least_rss: float) -> float:
    """Roughly the least λ with det(S - λ·D) = 0, for D = diag(sd²)."""
    whitener = scatter.factor.whitener()
    residual = np.append(-scatter.factor.regression(scatter.terms).high, 1)
    residual /= least_rss**0.5
    # The eigenvalues of the inverse problem, 1/λ, are accurate whatever the columns' units.
    stretched = np.vstack([np.column_stack([whitener, np.zeros(scatter.terms)]), residual]) * sd
    spectrum = np.linalg.svd(stretched, compute_uv=False) ** 2
    if spectrum[1] > (1 - _GAP) * spectrum[0]:
        raise FitError(NOT_UNIQUE)
    if np.linalg.norm(stretched[:-1], 2) ** 2 > (1 - _GAP) * spectrum[0]:
        raise FitError(VERTICAL)
    return float(1 / spectrum[0])


def _plane(scatter: Scatter, data_sd: Array) -> Solution:
    """Solve (Sxx - λ·Dx)·slopes = Sxy, for that least λ."""
    terms = scatter.terms
    sd = scatter.units.working_ratios(data_sd)
    variances = Extended.of(sd) * sd
    slopes = scatter.factor.regression(terms)
    least = Extended.of(0.0)
    if least_rss := scatter.rss(scatter.optimum()):
        least = Extended.of(_least_ratio(scatter, sd, least_rss))
        for _ in range(4):  # Rayleigh quotient iteration
            shifted = scatter.matrix.plus_diagonal(-least * variances)
            slopes = Factor.of(shifted, terms).regression(terms)
            normal = Extended.of(np.ones(terms + 1))
            normal[:-1] = -slopes
            least = (normal @ scatter.matrix @ normal) / ((normal * normal) @ variances)
    parameters = scatter.parameters(slopes)
    residual_variance = variances.high @ np.append(slopes.high, 1.0) ** 2
    if not residual_variance:
        raise FitError(NOT_UNIQUE)
    # Linearised errors, from the scatter of the points once they are moved onto the plane.
    moved = scatter.factor.whitener() @ (variances.high[:-1] * slopes.high)
    information = np.eye(terms + scatter.intercept)
    information[-terms:, -terms:] -= least.high / residual_variance * np.outer(moved, moved)
    rss = float(least.high * residual_variance)
    covariance = np.linalg.inv(information) * (rss / (scatter.df_resid or np.nan))
    residual_sd = math.hypot(*data_sd * np.append(parameters.high[1:], 1.0))
    with np.errstate(over="ignore"):
        mean_chi2 = np.square(scatter.rmse(rss) / residual_sd)
        chi2 = float(mean_chi2 * scatter.units.data_weights(scatter.weight))
    errors = Errors("linearised, scaled by the residuals", covariance)
    return Solution(parameters, errors=errors, chi2=chi2)
