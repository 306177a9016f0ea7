"""Models side by side, as in a paper."""

import math
from collections.abc import Collection, Mapping

from plumbfit.design.formula.expressions import factor_name
from plumbfit.design.restrictions import in_any_order
from plumbfit.engine.fit import Fit
from plumbfit.engine.spec import array_column
from plumbfit.errors import InputError
from plumbfit.moments.passes import CLUSTERS
from plumbfit.report.table import Table
from plumbfit.report.text import number
from plumbfit.words import counted, in_a_sentence

_STARS = {0.01: "***", 0.05: "**", 0.1: "*"}


def _errors(fit: Fit) -> str:
    errors = fit.solution.errors
    if errors and fit.spec.cluster is not None:
        roles = fit.spec.roles
        ways = [roles[r] for r in CLUSTERS if roles.get(r, array_column(r)) != array_column(r)]
        return f"clustered by {' and '.join(ways)}" if ways else "clustered"
    if errors and errors.lags is not None:
        return f"{errors.title}, {counted(errors.lags, 'lag')}"
    return errors.title if errors else "none"


def _method(fit: Fit) -> str:
    spec = fit.spec
    detail = spec.penalty.name if spec.penalty else spec.method.settings().get("quantile")
    parts = ["weighted"] * spec.is_weighted + [in_a_sentence(fit.title)]
    return " ".join(parts) + (f", {detail}" if detail else "")


def _cells(fit: Fit, stars: bool, digits: int) -> dict[str, tuple[str, str]]:
    """Each term's estimate, and its error in brackets."""
    statistics = fit.statistics
    style = f"#.{digits}g"
    cells = {}
    for at, name in enumerate(["Intercept", *fit.terms.names]):
        if at - 1 in fit.solution.dependent:
            cells[name] = "dependent", ""
        elif at or fit.design.intercept:
            marks = (mark for level, mark in _STARS.items() if statistics.p_values[at] < level)
            error = statistics.stderr[at]
            cells[name] = (
                number(fit.estimates[at], style) + (next(marks, "") if stars else ""),
                "" if math.isnan(error) else f"({number(error, style)})",
            )
    return cells


def _absorbed(fits: Collection[Fit]) -> dict[str, list[str]]:
    """A row for each factor that any model absorbs."""
    own = [
        {in_any_order(factor_name(f)): factor_name(f) for f in fit.design.absorbed} for fit in fits
    ]
    names = {key: name for factors in own for key, name in factors.items()}
    return {
        f"{name} effects": ["yes" if key in each else "no" for each in own]
        for key, name in names.items()
    }


def _first_stages(fits: Collection[Fit]) -> dict[str, list[str]]:
    own = [fit.first_stage_by_term for fit in fits]
    names = dict.fromkeys(name for stages in own for name in stages)
    return {
        "First-stage F" + f" of {name}" * (len(names) > 1): [
            number(stages[name], ".1f") if name in stages else "" for stages in own
        ]
        for name in names
    }


def side_by_side(fits: Mapping[str, Fit], stars: bool, digits: int) -> Table:
    if "term" in fits:
        raise InputError('A model cannot be called "term", which heads the first column.')
    cells = {name: _cells(fit, stars, digits) for name, fit in fits.items()}
    spellings: dict[tuple[str, ...], str] = {}
    for name, own in cells.items():
        shared = {spellings.setdefault(in_any_order(term), term): own[term] for term in own}
        cells[name] = shared if len(shared) == len(own) else own
    terms = list(dict.fromkeys(term for own in cells.values() for term in own))
    terms.sort(key=lambda term: term != "Intercept")
    footer = {
        "Target": [fit.design.target_name for fit in fits.values()],
        "Offset": [
            " + ".join(each.title() for each in fit.design.offsets) for fit in fits.values()
        ],
        **_absorbed(fits.values()),
        "n": [f"{fit.scatter.rows:,}" for fit in fits.values()],
        "R²": [
            number(fit.statistics.r_squared, ".3f") + " (uncentred)" * (not fit.statistics.centred)
            if not fit.spec.method.resists_outliers
            else ""
            for fit in fits.values()
        ],
        "Within R²": [
            number(fit.within_r_squared, ".3f") if fit.absorption else "" for fit in fits.values()
        ],
        **_first_stages(fits.values()),
        "Errors": list(map(_errors, fits.values())),
        "Method": list(map(_method, fits.values())),
    }
    footer = {name: row for name, row in footer.items() if any(row)}
    if set(footer["Method"]) == {"least squares"}:
        del footer["Method"]
    columns = {"term": [*(cell for term in terms for cell in (term, "")), *footer]}
    for at, (name, own) in enumerate(cells.items()):
        body = (cell for term in terms for cell in own.get(term, ("", "")))
        columns[name] = [*body, *(row[at] for row in footer.values())]
    notes = ["Standard errors are in brackets."]
    if stars:
        notes.append(
            ", ".join(f"{mark} p < {level}" for level, mark in reversed(_STARS.items())) + "."
        )
    return Table(columns, notes, rule=2 * len(terms))
