"""The results laid out for people, as text and as HTML."""

from __future__ import annotations

import math
import textwrap
from html import escape
from typing import Any, NamedTuple

from plumbfit.engine.fit import Fit
from plumbfit.engine.spec import array_column
from plumbfit.report.markup import HTML_OPENING, Cells, html_table
from plumbfit.report.results import result_values
from plumbfit.report.text import number, p_value, text_table, wrapped_notes
from plumbfit.words import counted, in_a_sentence, printable

_HEADINGS = {
    "estimate": "estimate",
    "stderr": "std error",
    "t": "t",
    "p": "p",
    "lower": "2.5%",
    "upper": "97.5%",
}
_FORMATS = {"estimate": ".6g", "stderr": ".4g", "t": ".2f", "lower": ".4g", "upper": ".4g"}


def _cell(term: dict[str, Any], key: str) -> str:
    if key == "p":
        return p_value(term["p"])
    style = _FORMATS[key]
    if (
        key in {"lower", "upper"}
        and term[key] is not None
        and term["stderr"]
        and abs(term[key]) > 300 * term["stderr"]
    ):
        style = _enough_digits(term[key], term["stderr"])
    return number(term[key], style)


def _enough_digits(value: float, stderr: float) -> str:
    """A format that tells the two ends of a narrow interval apart."""
    return f".{min(int(math.log10(min(abs(value) / stderr, 1e9))) + 2, 10)}g"


class Summary(NamedTuple):
    title: str
    origin: list[str]
    headings: list[str]
    rows: list[list[str]]
    figures: list[str]
    notices: list[str]

    @classmethod
    def of(cls, fit: Fit) -> Summary:
        results = result_values(fit)
        keys = list(_HEADINGS) if results["errors"] else ["estimate"]
        rows = [
            [printable(term["name"]), *(_cell(term, key) for key in keys)]
            for term in results["terms"]
        ]
        headings = ["term", *(_HEADINGS[key] for key in keys)]
        notices = [*map(printable, results["notices"])]
        return cls(
            _title(fit), origin_lines(results), headings, rows, _figures(fit, results), notices
        )

    def text(self) -> str:
        table = text_table(self.headings, self.rows) if self.rows else ""
        notices = wrapped_notes(self.notices)
        heading = "\n".join([self.title, *self.origin])
        return "\n\n".join(filter(None, [heading, table, "\n".join(self.figures), notices]))

    def html(self) -> str:
        notices = "".join(f"<li>{escape(notice)}</li>" for notice in self.notices)
        parts = [
            HTML_OPENING,
            f'<p class="title"><b>{escape(self.title)}</b></p>',
            f"<p>{'<br>'.join(map(escape, self.origin))}</p>" if self.origin else "",
            html_table(Cells(self.headings, self.rows, [0])),
            f"<p>{'<br>'.join(map(escape, self.figures))}</p>",
            f"<ul>{notices}</ul></div>" if notices else "</div>",
        ]
        return "\n".join(parts)


def _title(fit: Fit) -> str:
    title = fit.title
    if fit.spec.is_weighted:
        title = f"Weighted {in_a_sentence(title)}"
    return (
        f"{title} fit of {printable(fit.design.target_name)} on {counted(fit.scatter.rows, 'row')}"
    )


def origin_lines(results: dict[str, Any]) -> list[str]:
    """What was read."""
    lines = []
    if formula := results["formula"]:
        lines.append(f"Formula: {printable(textwrap.shorten(formula, 500, placeholder=' ...'))}")
    if where := results["where"]:
        condition = "the given mask" if where == array_column("where") else printable(where)
        lines.append(
            f"Where: {condition}, which leaves out {counted(results['n_excluded'], 'row')}"
        )
    if names := results["files"]:
        others = results["n_files"] - len(names)
        more = f" and {others:,} more" if others else ""
        lines.append(f"Read: {printable(', '.join(names))}{more}")
    return lines


def _figures(fit: Fit, results: dict[str, Any]) -> list[str]:
    def figure(name: str, key: str, style: str = ".6g") -> str:
        return "" if results[key] is None else f"{name} {number(results[key], style)}"

    r_squared = "R²" if results["r_squared_centred"] else "R² (uncentred)"
    fit_figures = [
        figure(r_squared, "r_squared", ".4f"),
        figure("adjusted", "adj_r_squared", ".4f"),
        figure("within", "within_r_squared", ".4f"),
    ]
    lines = [[*fit_figures, figure("cost (mean squared error)", "cost")]]
    if fit.spec.method.resists_outliers:  # which the squared error would speak of instead
        lines = [[figure("Quantile", "quantile"), figure("Scale", "scale")]]
    if (count := results["n_downweighted"]) is not None:
        lines[0].append(f"{count:,} of the {counted(results['n_rows'], 'row')} down-weighted")
    if results["sigma"] is not None:
        degrees = "degree" if results["df_resid"] == 1 else "degrees"
        sigma = figure("Residual standard error", "sigma")
        lines.append([f"{sigma} on {results['df_resid']:,} {degrees} of freedom"])
    if results["f_statistic"] is not None and results["df_tests"]:
        name = f"F({results['df_model']}, {results['df_tests']})"
        lines.append([figure(name, "f_statistic", ".5g"), f"p {p_value(results['f_p_value'])}"])
    if fit.solution.errors and fit.solution.errors.matrix is not None:
        counts = (figure(key, key, ",.0f") for key in ("clusters", "lags", "periods"))
        lines.append([f"Standard errors: {results['errors']}", *counts])
    if absorbed := results["absorbed"]:
        factors = (f"{printable(name)} ({counted(n, 'level')})" for name, n in absorbed.items())
        lines.append([f"Absorbed: {', '.join(factors)}"])
    if fit.first_stage:
        stages = (f"{printable(name)} {f:.5g}" for name, f in fit.first_stage_by_term.items())
        lines.append([f"First-stage F: {', '.join(stages)}"])
    lines.append([figure("χ²", "chi2"), figure("reduced χ²", "reduced_chi2")])
    if results["penalty"]:
        alpha = figure("alpha", "alpha")
        if results["cross_validated"]:
            alpha += f" (by {results['cross_validation']} cross-validation)"
        penalty = results["penalty"] + (", standardised" if results["standardize"] else "")
        lines.append([f"Penalty: {penalty}", figure("l1_ratio", "l1_ratio"), alpha])
    if results["cv_rmse"] is not None:
        error = figure("Held-out RMSE", "cv_rmse")
        lines.append([f"{error} (by {results['cross_validation']} cross-validation)"])
    if results["positive"]:
        lines.append(["Coefficients are kept non-negative"])
    if results["steps"] is not None:
        ending = "Converged in" if results["converged"] else "Stopped after"
        lines.append([f"{ending} {counted(results['steps'], 'step')}"])
    return ["   ".join(filter(None, line)) for line in lines if any(line)]
