"""The tests and tables that need only a fit's moments."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from plumbfit.design.nesting import as_table_design
from plumbfit.design.restrictions import in_any_order, independent, parse_restrictions, squeezed
from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError, warn
from plumbfit.inference import anova
from plumbfit.inference.statistics import f_p_value
from plumbfit.inference.wald import WaldTest, wald_test
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.report.notices import describe_groups
from plumbfit.report.table import Table
from plumbfit.words import listed, printable, quoted


def parameter_names(fit: Fit) -> list[str]:
    return ["Intercept"] * fit.design.intercept + list(fit.terms.names)


def tidy(fit: Fit, level: float) -> Table:
    columns = fit.statistics.columns(level)
    first = 0 if fit.design.intercept else 1
    return Table(
        {"term": parameter_names(fit), **{k: v[first:].copy() for k, v in columns.items()}}
    )


def effects_table(fit: Fit) -> Table:
    from plumbfit.engine.effects import effect_columns

    if not fit.design.absorbed:
        raise InputError("This model absorbs no effects. A formula such as y ~ x | firm does.")
    notes = list(describe_groups(fit))
    if len(fit.design.absorbed) > 1:
        notes.append("The first factor holds the constant. Each other is 0 at its first level.")
    if fit.solution.dependent:
        notes.append("The effects include whatever the dependent terms would explain.")
    return Table(effect_columns(fit), notes)


def covariance_table(fit: Fit) -> Table:
    names = parameter_names(fit)
    first = int(not fit.design.intercept)
    matrix = fit.statistics.vcov[first:, first:]
    return Table({"": names, **dict(zip(names, matrix, strict=True))})


def _check_has_errors(fit: Fit) -> None:
    if not fit.solution.errors:
        raise InputError(
            "This model has no standard errors, so it has no tests. A penalty, positive=True and a "
            "descent that was stopped short all lack them."
        )


def _restrictions(fit: Fit, hypothesis: Any) -> list[Array]:
    """A formula term's name alone says that all its coefficients are zero."""
    if not isinstance(hypothesis, str):
        raise InputError(f'A hypothesis is text such as "a = b", not {hypothesis!r}.')
    name = squeezed(hypothesis).removesuffix("=0")
    groups = zip(fit.design.written_terms(), fit.groups(fit.terms.labels[:-1]), strict=True)
    for term, group in groups:
        spellings = term.name, term.source, f"C({term.name})", f"factor({term.name})"
        columns = [column for column in group.columns if column not in fit.solution.dependent]
        is_named = any(in_any_order(name) == in_any_order(each) for each in spellings)
        if is_named and group.columns:
            return [
                np.eye(1, len(fit.estimates) + 1, column + 1)[0]
                for column in columns or group.columns
            ]
    return parse_restrictions(hypothesis, fit.terms.names, fit.design.intercept)


def joint_test(fit: Fit, hypotheses: Sequence[Any]) -> WaldTest:
    if len(hypotheses) == 1 and isinstance(hypotheses[0], list | tuple):
        hypotheses = hypotheses[0]
    if not hypotheses:
        raise InputError('Say what to test, as in test("a = b") or test("district").')
    _check_has_errors(fit)
    rows = independent(np.array([row for each in hypotheses for row in _restrictions(fit, each)]))
    test = wald_test(fit.statistics, rows[:, :-1], -rows[:, -1], printable(", ".join(hypotheses)))
    if test.reason:
        warn(test.reason)
    return test


def _has_sums_of_squares(fit: Fit) -> bool:
    is_plain = fit.spec.method.is_least_squares and not fit.design.is_instrumented
    return fit.spec.covariance is None and is_plain


def anova_table(fit: Fit, kind: Any) -> Table:
    kind = {"1": "I", "2": "II"}.get(str(kind), str(kind).upper())
    if kind not in ("I", "II"):
        raise InputError(f'kind must be "I" or "II", not {kind!r}. For type III, test each term.')
    _check_has_errors(fit)
    statistics = fit.statistics
    notes = []
    if _has_sums_of_squares(fit):
        grouped = fit.grouped()
        method = anova.type_1 if kind == "I" else anova.type_2
    elif kind == "I":
        raise InputError(
            "Sequential sums of squares need classical errors, least squares and no instruments. "
            'Use kind="II".'
        )
    else:
        assert statistics.errors
        grouped = fit.grouped_as_reported()
        method = anova.type_2_by_wald
        notes.append(f"These are Wald tests. Errors: {statistics.errors.title}.")
    order = sorted(range(len(grouped.groups)), key=lambda at: grouped.groups[at].degree)
    shares = method(grouped, statistics, order)
    names = [grouped.groups[at].name for at in order]
    if untested := [name for name, share in zip(names, shares, strict=True) if math.isnan(share.f)]:
        notes.append(
            f"No test of {listed(untested)}: other terms determine it, or the residuals show too "
            "little noise."
        )
    rss = statistics.rss if _has_sums_of_squares(fit) else math.nan
    df, sum_sq, f = map(
        np.array, zip(*shares, anova.Share(fit.scatter.df_resid, rss, math.nan), strict=True)
    )
    p = f_p_value(f, df, statistics.df_tests)
    return Table({"term": [*names, "Residuals"], "df": df, "sum_sq": sum_sq, "f": f, "p": p}, notes)


def _signature(fit: Fit, names: list[str]) -> Array:
    """Of its rows, by these terms and the target."""
    labels = (
        *(fit.terms.labels[fit.terms.names.index(name)] for name in names),
        fit.terms.labels[-1],
    )
    moments = fit.reduction.observed if fit.reduction else fit.scatter.moments
    return Scatter(moments, labels, intercept=True).signature()


def _check_nested(small: Fit, large: Fit) -> None:
    designs = [as_table_design(fit.design) for fit in (small, large)]
    if small.design.target_name != large.design.target_name:
        targets = listed([small.design.target_name, large.design.target_name])
        raise InputError(
            f"These models have different targets, {targets}, so F cannot compare them."
        )
    # The columns of arrays have no names to go by, and those of these can differ in one name.
    varying = (
        any(d.learners or d.blueprint.centres for d in designs) or not small.design.allows_missing
    )
    shared = [] if varying else [name for name in small.terms.names if name in large.terms.names]
    ours, theirs = (_signature(fit, shared) for fit in (small, large))
    compared = slice(None) if designs[0].offsets == designs[1].offsets else slice(1)
    is_alike = np.allclose(ours[compared], theirs[compared], rtol=1e-7, atol=0)
    if small.scatter.rows != large.scatter.rows or not is_alike:
        raise InputError(
            f"These models were fitted on different rows or weights ({small.scatter.rows:,} and "
            f"{large.scatter.rows:,} rows), so F cannot compare them. Make the smaller one with "
            "large.refit(formula), which keeps the same rows."
        )
    extra = [name for name in designs[0].inputs if name not in designs[1].inputs]
    for offset in set(designs[0].offsets) ^ set(designs[1].offsets):
        if offset.title() not in large.terms.names:
            raise InputError(
                f"These models are not nested, since only one has the offset {offset.title()}. "
                "Compare their aic or bic."
            )
    if extra or small.statistics.residual_norm < large.statistics.residual_norm * (1 - 1e-9):
        cause = f"only the smaller uses {quoted(extra[0])}" if extra else "the smaller fits better"
        raise InputError(f"These models are not nested, since {cause}. Compare their aic or bic.")


def nested_table(fits: Sequence[Fit]) -> Table:
    """As in R, each F is against the noise of the largest model."""
    if len(fits) < 2:
        raise InputError("pf.anova compares two models or more. For one, use model.anova().")
    for fit in fits:
        _check_has_errors(fit)
        if not _has_sums_of_squares(fit):
            raise InputError(
                "Comparing sums of squares needs classical errors, least squares and no "
                "instruments. Test the added terms with large.test(...), which uses its own."
            )
    notes = []
    for pair in pairwise(fits):
        small, large = sorted(pair, key=lambda fit: -fit.scatter.df_resid)
        _check_nested(small, large)
        if not set(parameter_names(small)) <= set(parameter_names(large)):
            notes = ["F holds only if the larger model's terms can reproduce the smaller's."]
    largest = min(fits, key=lambda fit: fit.scatter.df_resid).statistics
    df_resid = np.array([fit.scatter.df_resid for fit in fits])
    rss = np.array([fit.statistics.rss for fit in fits])
    df = -np.diff(df_resid, prepend=math.nan)
    # In units of the noise, where no square overflows.
    chi2 = (np.array([fit.statistics.residual_norm for fit in fits]) / largest.noise_sd) ** 2
    f = -np.diff(chi2, prepend=math.nan) / np.where(df == 0, np.nan, df)
    p = f_p_value(np.maximum(f, 0), np.abs(df), largest.df_tests)
    return Table({"df_resid": df_resid, "rss": rss, "df": df, "f": f, "p": p}, notes)
