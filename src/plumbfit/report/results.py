"""A fit's results as plain values: what `to_dict` and `--json` give."""

import math
from typing import Any

import numpy as np

from plumbfit.design.base import Design
from plumbfit.design.formula.expressions import factor_name
from plumbfit.engine.fit import Fit
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import RowCounts
from plumbfit.report.notices import notices


def _plain(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _count(value: float) -> int | None:
    return int(value) if math.isfinite(value) else None


def _terms(fit: Fit) -> list[dict[str, Any]]:
    statistics = fit.statistics
    columns = statistics.columns(0.95) | {"vif": np.append(np.nan, statistics.vif)}
    return [
        {"name": name} | {key: _plain(column[position]) for key, column in columns.items()}
        for position, name in enumerate(["Intercept", *fit.terms.names])
        if position or fit.design.intercept
    ]


def _cross_validation(fit: Fit) -> str | None:
    if not fit.spec.folds:
        return None
    return (
        "generalised" if fit.tally.folds(fit.spec.search_version).tied else f"{fit.spec.folds}-fold"
    )


def origin_values(spec: Spec, design: Design, counts: RowCounts) -> dict[str, Any]:
    """What was fitted, and to which rows."""
    return {
        "target": design.target_name,
        "formula": design.whole_formula,
        "files": list(counts.first_files),
        "n_files": counts.files,
        "method": spec.method.name,
        "where": spec.where,
        "n_excluded": counts.excluded,
    }


def result_values(fit: Fit) -> dict[str, Any]:
    statistics = fit.statistics
    penalty = fit.spec.penalty
    errors = fit.solution.errors
    progress = fit.solution.progress
    downweighting = fit.solution.downweighting
    return origin_values(fit.spec, fit.design, fit.tally.counts) | {
        "n_rows": fit.scatter.rows,
        "n_dropped": fit.tally.counts.dropped,
        "sigma": _plain(statistics.sigma),
        "scale": downweighting and _plain(downweighting.scale),
        "n_downweighted": downweighting and downweighting.rows,
        "quantile": fit.spec.method.settings().get("quantile"),
        "log_likelihood": _plain(statistics.log_likelihood),
        "aic": _plain(statistics.aic),
        "bic": _plain(statistics.bic),
        "cost": _plain(statistics.cost),
        "rss": _plain(statistics.rss),
        "r_squared": _plain(statistics.r_squared),
        "r_squared_centred": statistics.centred,
        "adj_r_squared": _plain(statistics.adj_r_squared),
        "f_statistic": _plain(statistics.f_statistic),
        "f_p_value": errors and _plain(statistics.f_p_value),
        "df_model": errors and statistics.df_model,
        "df_resid": _count(statistics.df_resid),
        "df_tests": errors and _count(statistics.df_tests),
        "errors": errors and errors.title,
        "weighted": fit.spec.is_weighted,
        "penalty": penalty and penalty.name,
        "l1_ratio": getattr(penalty, "l1_ratio", None),
        "standardize": penalty and penalty.standardize,
        "cross_validated": fit.spec.cross_validates,
        "cross_validation": _cross_validation(fit),
        "cv_rmse": _plain(fit.held_out.rmse),
        "positive": fit.spec.positive,
        "converged": not progress or progress.converged,
        "alpha": _plain(fit.alpha),
        "distance": progress and _plain(progress.distance),
        "least_cost": progress and _plain(progress.least_cost),
        "chi2": _plain(fit.solution.chi2),
        "reduced_chi2": _plain(fit.reduced_chi2),
        "steps": progress and progress.steps,
        "clusters": errors.clusters if errors and errors.lags is None else None,
        "lags": errors and errors.lags,
        "periods": errors.clusters if errors and errors.lags is not None else None,
        "absorbed": dict(
            zip(
                map(factor_name, fit.design.absorbed),
                fit.scatter.moments.absorbed.levels,
                strict=True,
            )
        ),
        "n_singletons": fit.singletons,
        "within_r_squared": _plain(fit.within_r_squared),
        "first_stage": {name: _plain(f) for name, f in fit.first_stage_by_term.items()},
        "terms": _terms(fit),
        "dependent": [fit.terms.names[term] for term in fit.solution.dependent],
        "notices": notices(fit),
    }
