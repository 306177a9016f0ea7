"""The results of many fits: as tables, as plain values and in brief."""

from typing import Any

import numpy as np

from plumbfit.engine.many import estimates as rows
from plumbfit.engine.many.family import Family
from plumbfit.inference.statistics import term_columns
from plumbfit.moments.lanewise import ESTIMATE, STDERR
from plumbfit.native.compiled import Array
from plumbfit.report.results import origin_values
from plumbfit.report.summary import Summary, origin_lines
from plumbfit.report.table import Table, apart_from
from plumbfit.report.text import number
from plumbfit.words import counted, in_a_sentence, printable

_FEW_MODELS, _FEW_PARAMETERS = 12, 5  # which are printed side by side
_FEW_QUANTILES = 9
_MOST_PARAMETERS = 30
_QUANTILES = {"min": 0.0, "25%": 0.25, "median": 0.5, "75%": 0.75, "max": 1.0}


def _with_keys(family: Family, columns: dict[str, Array], repeats: int = 1) -> Table:
    keys: dict[str, Array] = {}
    for title, column in zip(family.key_titles, family.key_columns(), strict=True):
        keys[apart_from(keys | columns, title)] = np.repeat(column, repeats)
    return Table(keys | columns)


def parameters(family: Family, kind: int) -> dict[str, Array]:
    """The estimates or their errors by name, with "Intercept" first if there is one."""
    found = family.outline if kind == ESTIMATE else family.estimates
    own = list(zip(["Intercept", *found.names], found.by_parameter[kind], strict=True))
    return dict(own[not family.design.intercept :])


def tidy(family: Family, level: float) -> Table:
    estimates, stderr = parameters(family, ESTIMATE), parameters(family, STDERR)
    shape = len(estimates), len(family)
    values, errors = (np.reshape(list(own.values()), shape).T for own in (estimates, stderr))
    columns = term_columns(values, errors, family.estimates.overall[rows.DF, :, None], level)
    terms = np.tile(np.array(list(estimates), object), len(family))
    flat = {name: column.ravel() for name, column in columns.items()}
    return _with_keys(family, {"term": terms} | flat, len(estimates))


def _figures_by_model(family: Family) -> dict[str, Array]:
    overall = family.estimates.overall
    figures = {} if family.spec.method.resists_outliers else {"r_squared": overall[rows.R_SQUARED]}
    if family.spec.folds:
        figures["cv_rmse"] = overall[rows.HELD_OUT]
    return figures | {"n_rows": overall[rows.ROWS].astype(np.int64)}


def notices(family: Family) -> list[str]:
    notes = sorted(family.notes, key=lambda note: not note.warns)
    explanations = [*family.spec.method.assumptions(), *family.design.notes()]
    return list(dict.fromkeys(note.text for note in (*notes, *explanations)))


def result_values(family: Family) -> dict[str, Any]:
    return origin_values(family.spec, family.design, family.counts) | {
        "keys": family.key_titles,
        "n_models": len(family),
        "n_failed": int(family.outline.failed.sum()),
        "models": _with_keys(family, _figures_by_model(family)).to_dict(),
        "terms": tidy(family, 0.95).to_dict(),
        "notices": notices(family),
    }


def _cells(values: Array) -> list[str]:
    style = ",.0f" if values.dtype.kind == "i" else ".6g"
    return [number(value, style) for value in values.tolist()]


def _spread(values: Array) -> Array:
    known = values[~np.isnan(values)]
    quantiles = np.quantile(known, list(_QUANTILES.values())) if len(known) else np.full(5, np.nan)
    return quantiles.round().astype(np.int64) if values.dtype.kind == "i" else quantiles


def _title(family: Family) -> str:
    spec = family.spec
    kind = "Two-stage least squares" if family.design.is_instrumented else spec.method.title
    kind = f"Weighted {in_a_sentence(kind)}" if spec.is_weighted else kind
    targets = family.design.target_names
    of = ", ".join(targets) if len(targets) < 5 else counted(len(targets), "target")
    sizes = family.outline.overall[rows.ROWS]
    if not family.groups:
        bound = "up to " * bool(sizes.min() < sizes.max())
        return printable(f"{kind} fits of {of} on {bound}{counted(int(sizes.max()), 'row')}")
    groups = counted(len(family.groups), "group")
    total = counted(int(sizes.reshape(len(family.groups), -1).max(axis=1).sum()), "row")
    return printable(
        f"{kind} fits of {of} by {', '.join(family.groups.titles)}: {groups} of {total} in all"
    )


def _options(family: Family) -> list[str]:
    spec = family.spec
    lines = [f"Standard errors: {spec.covariance.name}"] if spec.covariance else []
    if isinstance(quantile := spec.method.settings().get("quantile"), float):
        lines.append(f"Quantile {quantile:g}")
    if penalty := spec.penalty:
        alpha = "cross-validated in each" if penalty.alpha is None else f"{penalty.alpha:.6g}"
        lines.append(
            f"Penalty: {penalty.name}{', standardised' * bool(penalty.standardize)}   alpha {alpha}"
        )
    return lines + ["Coefficients are kept non-negative"] * spec.positive


def summary(family: Family) -> Summary:
    """A row for each of a few models, or else the spread of each estimate."""
    estimates = parameters(family, ESTIMATE)
    figures = _figures_by_model(family)
    columns = [*list(estimates.items())[:_MOST_PARAMETERS], *figures.items()]
    lines = _options(family)
    if len(estimates) > _MOST_PARAMETERS:
        lines.append(
            f"tidy() and --output have the other {len(estimates) - _MOST_PARAMETERS:,} terms"
        )
    if family.spec.method.variants and not family.groups and len(family) <= _FEW_QUANTILES:
        headings = ["quantile", *map(family.label, range(len(family)))]
        table = [[printable(name), *_cells(own)] for name, own in columns[:-1]]
    elif len(family) <= _FEW_MODELS and len(estimates) <= _FEW_PARAMETERS:
        headings = [", ".join(family.key_titles), *(name for name, _ in columns)]
        labels = list(map(family.label, range(len(family))))
        table = list(map(list, zip(labels, *(_cells(own) for _, own in columns), strict=True)))
    else:
        headings = ["", *_QUANTILES]
        table = [[printable(name), *_cells(_spread(own))] for name, own in columns]
    origin = origin_lines(origin_values(family.spec, family.design, family.counts))
    texts = list(map(printable, notices(family)))
    return Summary(_title(family), origin, list(map(printable, headings)), table, lines, texts)
