"""What the summary says below its table."""

import math
from collections.abc import Iterator

import numpy as np

from plumbfit.design.formula.expressions import factor_name
from plumbfit.design.formula.tokens import ticked
from plumbfit.engine.fit import Fit
from plumbfit.engine.lagging import describe_lags
from plumbfit.inference.errors import Errors
from plumbfit.words import counted, listed, quoted

_COLLINEAR_VIF = 10.0
_FEW_CLUSTERS = 20
_MANY_LEVELS = 200


def notices(fit: Fit) -> list[str]:
    """Warnings come first."""
    notes = sorted(fit.notes(), key=lambda note: not note.warns)
    explanations = [*fit.spec.method.assumptions(), *fit.design.notes()]
    texts = [note.text for note in notes] + [*_remarks(fit)] + [note.text for note in explanations]
    return list(dict.fromkeys(texts))


def _remarks(fit: Fit) -> Iterator[str]:
    progress = fit.solution.progress
    if progress and not progress.converged:
        yield (
            f"Not converged: {progress.distance:.3g} standard errors from the optimum, where the "
            f"cost is {progress.least_cost:.6g}."
        )
    if math.isnan(fit.tally.counts.log_weights):
        yield "There is no likelihood, AIC or BIC: this model's file is older than they are."
    if weightless := fit.tally.counts.weightless:
        yield f"{counted(weightless, 'row')} of weight zero did not count."
    yield from describe_groups(fit)
    if fit.design.lags:
        yield describe_lags(fit.spec, fit.design.blueprint.step)
    for name, levels in fit.tally.counts.levels.items():
        if len(levels.rows) > _MANY_LEVELS:
            yield (
                f"{quoted(name)} has {len(levels.rows):,} levels. Unless you need their errors, "
                f"absorb it, which is far quicker: y ~ x | {ticked(name)}."
            )
    if errors := fit.solution.errors:
        yield from _collinearity(fit)
        yield from _limits_of_inference(fit, errors)
    if "x_sd" in fit.spec.method.settings() and fit.design.computed:
        yield "x_sd and y_sd are the noise of the terms as written, after any function."


def describe_groups(fit: Fit) -> Iterator[str]:
    """Of factors that do not connect all their levels."""
    absorbed = fit.scatter.moments.absorbed
    names = list(map(factor_name, fit.design.absorbed))
    for pair in absorbed.references(range(len(names))):
        groups = absorbed.groups[pair[0]][pair[1]]
        small, large = sorted(pair, key=absorbed.levels.__getitem__)
        if groups > 1 and groups == absorbed.levels[small]:
            finer, coarser = quoted(names[large]), quoted(names[small])
            yield f"The effects of {finer} already hold those of {coarser}."
        elif groups > 1:
            yield (
                f"The levels of {listed(names[at] for at in sorted(pair))} fall into {groups:,} "
                "disconnected groups. Effects can be compared only within a group."
            )


def _collinearity(fit: Fit) -> Iterator[str]:
    vif = fit.statistics.vif
    inflated = [term for term in np.argsort(-vif) if vif[term] > _COLLINEAR_VIF]
    if inflated and (fit.design.intercept or fit.design.absorbed):
        names = listed((fit.terms.names[term] for term in inflated), 5)
        most = vif[inflated[0]]
        yield f"Nearly collinear, with variance inflated up to {most:,.0f} times: {names}."


def _limits_of_inference(fit: Fit, errors: Errors) -> Iterator[str]:
    """Why a statistic is NaN, or less sure than it looks."""
    from scipy.special import chdtrc

    statistics = fit.statistics
    if statistics.df_resid == 0 and not statistics.has_known_sd:
        yield (
            f"There are as many independent terms{' and effects' * bool(fit.absorption)} as rows, "
            "so nothing is left to estimate errors from."
        )
        return
    if statistics.perfect:
        yield (
            "The fit is perfect: the residuals are no larger than rounding. With no noise to "
            "measure, there are no tests or intervals."
        )
        return
    estimated = [0] * fit.design.intercept + (fit.scatter.factor.kept + 1).tolist()
    names = ["Intercept", *fit.terms.names]
    if errors.unraised is not None:  # which has a note of its own
        estimated = []
    if lacking := [names[at] for at in estimated if np.isnan(statistics.stderr[at])]:
        yield (
            f"No standard error for {listed(lacking)}: the residuals of the rows or clusters that "
            "settle such a term are zero, which says nothing of their noise."
        )
    if statistics.df_model and math.isnan(statistics.f_statistic):
        yield "There is no F test: these standard errors cannot test all the terms at once."
    if errors.clusters and errors.clusters < _FEW_CLUSTERS:
        kind = "clusters" if errors.lags is None else "periods"
        yield (
            f"With only {errors.clusters} {kind} these standard errors are optimistic: the true "
            f"ones are usually larger. They need about {_FEW_CLUSTERS} or more."
        )
    if errors.known_noise and chdtrc(statistics.df_resid, fit.solution.chi2 or 0.0) < 1e-3:
        given = "sd allows" if statistics.has_known_sd else "x_sd and y_sd allow"
        yield (
            f"The points scatter more than {given}, so these standard errors are "
            "optimistic, by about the square root of the reduced χ²."
        )
