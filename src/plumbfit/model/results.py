"""A fit's results as plain values: what `to_dict` and `--json` give, and what the summary shows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from plumbfit.design.table import TableDesign
from plumbfit.model.inference import Inference
from plumbfit.pipeline.fitted import Fitted
from plumbfit.solvers.folds import FOLDS
from plumbfit.solvers.total_least_squares import TotalLeastSquares
from plumbfit.words import counted, listed

_COLLINEAR_VIF = 10.0
_FEW_CLUSTERS = 20


def _plain(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _count(value: float | None) -> int | None:
    return None if _plain(value) is None else int(value or 0)


def results(fitted: Fitted, inference: Inference) -> dict[str, Any]:
    design, options, solution = fitted.design, fitted.options, fitted.solution
    figures, names = solution.figures, fitted.terms.names
    lower, upper = inference.conf_int(0.95).T
    columns = {
        "estimate": inference.estimates,
        "stderr": inference.stderr,
        "t": inference.t_values,
        "p": inference.p_values,
        "lower": lower,
        "upper": upper,
        "vif": np.append(np.nan, inference.vif),
    }
    terms = [
        {"name": name} | {key: _plain(column[position]) for key, column in columns.items()}
        for position, name in enumerate(["Intercept", *names])
        if position or design.intercept
    ]
    return {
        "target": design.target_name,
        "method": options.method.name,
        "n_rows": fitted.scatter.moments.rows,
        "n_dropped": fitted.tally.census.dropped,
        "cost": _plain(fitted.scatter.cost(inference.squares)),
        "rss": _plain(inference.rss),
        "r_squared": _plain(inference.r_squared),
        "r_squared_centred": inference.centred,
        "adj_r_squared": _plain(inference.adj_r_squared),
        "f_statistic": _plain(inference.f_statistic),
        "f_p_value": _plain(inference.f_p_value) if solution.errors else None,
        "df_model": inference.df_model if solution.errors else None,
        "df_resid": _count(inference.df_resid),
        "df_tests": _count(inference.df_tests) if solution.errors else None,
        "errors": solution.errors or None,
        "weighted": "weights" in options.roles,
        "penalty": options.penalty.name if options.penalty else None,
        "l1_ratio": getattr(options.penalty, "l1_ratio", None),
        "standardize": options.penalty.standardize if options.penalty else None,
        "cross_validated": options.cross_validates,
        "cross_validation": _cross_validation(fitted),
        "positive": options.positive,
        "converged": figures.get("converged") != 0,
        **{
            key: _plain(figures.get(key))
            for key in ("alpha", "distance", "least_cost", "chi2", "reduced_chi2")
        },
        **{key: _count(figures.get(key)) for key in ("steps", "clusters")},
        "terms": terms,
        "dependent": [names[term] for term in solution.dependent],
        "notices": _notices(fitted, inference),
    }


def _cross_validation(fitted: Fitted) -> str | None:
    if not fitted.options.cross_validates:
        return None
    tied = fitted.tally.as_folds(fitted.options.search_version).tied
    return "generalised" if tied else f"{FOLDS}-fold"


def _limits_of_inference(fitted: Fitted, inference: Inference) -> Iterator[str]:
    """Why a statistic is NaN, or less sure than it looks."""
    from scipy.special import chdtrc

    solution = fitted.solution
    if inference.df_resid == 0:
        yield (
            "There are as many independent terms as rows, so nothing is left to estimate errors "
            "from."
        )
        return
    if inference.perfect:
        yield (
            "The fit is perfect: the residuals are no larger than rounding. With no noise to "
            "measure, there are no tests or intervals."
        )
        return
    estimated = [0] * fitted.design.intercept + (fitted.scatter.factor.kept + 1).tolist()
    names = ["Intercept", *fitted.terms.names]
    if lacking := [names[at] for at in estimated if np.isnan(inference.stderr[at])]:
        yield (
            f"No standard error for {listed(lacking)}: the residuals of the rows or clusters that "
            "settle such a term are zero, which says nothing of their noise."
        )
    if inference.df_model and math.isnan(inference.f_statistic):
        yield "There is no F test: these standard errors cannot test all the terms at once."
    if (clusters := solution.figures.get("clusters", math.inf)) < _FEW_CLUSTERS:
        yield (
            f"With only {clusters:.0f} clusters these standard errors are optimistic: the true "
            f"ones are usually larger. They need about {_FEW_CLUSTERS} or more."
        )
    known_noise = inference.df_tests == math.inf
    if known_noise and chdtrc(inference.df_resid, solution.figures.get("chi2", 0.0)) < 1e-3:
        yield (
            "The points scatter more than x_sd and y_sd allow, so these standard errors are "
            "optimistic, by about the square root of the reduced χ²."
        )


def _notices(fitted: Fitted, inference: Inference) -> list[str]:
    design, solution, census = fitted.design, fitted.solution, fitted.tally.census
    notices = [*fitted.warnings(), *census.notes]
    if solution.figures.get("converged") == 0:
        notices.append(
            f"Not converged: {solution.figures.get('distance', math.nan):.3g} standard errors "
            "from the optimum, where the cost is "
            f"{solution.figures.get('least_cost', math.nan):.6g}."
        )
    if census.weightless:
        notices.append(f"{counted(census.weightless, 'row')} of weight zero did not count.")
    if solution.errors and design.intercept:
        inflated = [j for j in np.argsort(-inference.vif) if inference.vif[j] > _COLLINEAR_VIF]
        if inflated:
            notices.append(
                "Nearly collinear, with variance inflated up to "
                f"{inference.vif[inflated[0]]:,.0f} times: "
                f"{listed((fitted.terms.names[j] for j in inflated), 5)}."
            )
    if solution.errors:
        notices += _limits_of_inference(fitted, inference)
    if isinstance(method := fitted.options.method, TotalLeastSquares) and method.is_orthogonal:
        notices.append(
            "Every term and the target are taken to be equally noisy, in their own units. Give "
            "x_sd and y_sd if they are not."
        )
    if isinstance(design, TableDesign):
        if design.target.depth:
            notices.append(f"Predictions, cost and R² are on the scale of {design.target_name}.")
        kinds = design.blueprint.kinds
        if dates := [name for name in kinds if kinds[name] == "time" and name not in census.levels]:
            notices.append(f"Times are in days, and dates count from 1970-01-01: {listed(dates)}.")
        if "chi2" in solution.figures and design.computed:
            notices.append(
                "x_sd and y_sd are the noise of the terms as written, after any function."
            )
    return list(dict.fromkeys(notices))
