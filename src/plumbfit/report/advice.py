"""The checks as a table, each with what to do about it."""

import math
from collections import defaultdict

from plumbfit.engine.checking import Findings
from plumbfit.engine.fit import Fit
from plumbfit.engine.influence import Decisive
from plumbfit.inference.outcomes import Outcome
from plumbfit.report.table import Table
from plumbfit.sources.cells.numerals import number_label
from plumbfit.words import counted, quoted

_LEVEL = 0.05
_MOST_NAMED = 20
_MANY_ROWS = 100  # per parameter, past which estimates are nearly normal whatever the noise
_ALL_CLEAR = {
    "heteroskedasticity": "No sign of unequal noise.",
    "autocorrelation": "No sign that neighbouring rows share their noise.",
    "curvature": "No sign of a bend that the terms miss.",
    "normality": "No sign that the residuals are far from normal.",
    "wu_hausman": "No sign that plain least squares is biased, and its errors would be smaller.",
    "sargan": "No sign that the instruments disagree.",
}


def _remedy(test: str, fit: Fit) -> str:
    spec = fit.spec
    if test == "heteroskedasticity":
        if spec.covariance:
            return f"The noise is unequal, which {spec.covariance.name} errors allow for."
        cov = "HC3" if fit.has_leverage else "HC1"
        if spec.sd is not None:
            return f'The noise does not follow sd, so use weights= with cov="{cov}" instead.'
        return f'The noise is unequal, so use cov="{cov}" (--cov {cov}) for the standard errors.'
    if test == "autocorrelation":
        if spec.cluster is not None:
            return "Neighbouring rows share noise, which these errors allow for within a cluster."
        if spec.cov and spec.cov.uses_time:
            return f"Neighbouring rows share noise, which {spec.cov.name} errors allow for."
        return (
            'Neighbouring rows share noise, so the errors are probably wrong: use cov="HAC" '
            "(--cov HAC) for a series, or name their groups with cluster= (--cluster)."
        )
    if test == "wu_hausman":
        return "Plain least squares gives another answer, so the instruments are needed."
    if test == "sargan":
        return "The instruments disagree, so at least one probably bears on the target directly."
    if test == "curvature":
        return (
            "The fit misses a bend, so try log(x), poly(x, 2) or ns(x, df=4) for a term, or log(y)."
        )
    parameters = fit.scatter.rows - fit.statistics.df_resid
    doubted = "prediction intervals" + " and p-values" * (
        fit.scatter.rows < _MANY_ROWS * parameters
    )
    return (
        f"The residuals are not normal, which puts {doubted} in doubt, so look for outliers with "
        "diagnose, or try log(y)."
    )


def _advice(test: str, outcome: Outcome, fit: Fit) -> str:
    if outcome.reason:
        return f"Not tested, since {outcome.reason}."
    advice = _remedy(test, fit) if outcome.p < _LEVEL else _ALL_CLEAR[test]
    is_classical = fit.spec.covariance and fit.design.is_instrumented
    return advice + " The test assumes equal, independent noise." * bool(is_classical)


def _of_decisive_rows(decisive: Decisive, fit: Fit) -> str:
    count = len(decisive.places)
    tables = defaultdict(list)
    for place in decisive.places[:_MOST_NAMED]:
        row, _, table = place.partition(" of ")
        tables[table].append(row)
    places = "; ".join(f"{', '.join(rows)} of {table}" for table, rows in tables.items())
    places += f", and {count - _MOST_NAMED} more" * (count > _MOST_NAMED)
    rows_decide = "At least " * decisive.may_be_more + counted(count, "row")
    rows_decide += " decides" if count == 1 else " decide"
    dummies = ", with the factor as C(...)" * bool(fit.design.absorbed)
    caution = " Neither resists a row that is far out in x, as here." * decisive.is_far_in_x
    return (
        f'{rows_decide} this fit: {places}. Look for a mistake there, or use method="huber" or '
        f'"median" (--method huber){dummies}.{caution}'
    )


def check_table(fit: Fit, findings: Findings) -> Table:
    rows = [
        (test, outcome.statistic, outcome.p, _advice(test, outcome, fit))
        for test, outcome in findings.outcomes.items()
    ]
    if decisive := findings.decisive:
        rows.append(("influence", decisive.distance, math.nan, _of_decisive_rows(decisive, fit)))
    for column, value, count in findings.suspects:
        code = number_label(float(f"{value:.7g}") if value % 1 else value)
        advice = (
            f"{quoted(column)} holds {code} on {counted(count, 'row')}, far from its other values: "
            f"if that means missing, say missing={code} (--missing={code})."
        )
        rows.append(("missing_code", value, math.nan, advice))
    return Table(
        dict(zip(("test", "statistic", "p", "advice"), zip(*rows, strict=True), strict=True))
    )
