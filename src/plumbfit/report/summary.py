"""The results laid out for people, as text and as HTML."""

from __future__ import annotations

import math
import textwrap
import unicodedata
from html import escape
from typing import Any, NamedTuple

from plumbfit.engine.fit import Fit
from plumbfit.report.results import result_values
from plumbfit.words import counted, printable

_HEADINGS = {
    "estimate": "estimate",
    "stderr": "std error",
    "t": "t",
    "p": "p",
    "lower": "2.5%",
    "upper": "97.5%",
}
_FORMATS = {"estimate": ".6g", "stderr": ".4g", "t": ".2f", "lower": ".4g", "upper": ".4g"}
_NOTE_WRAPPER = textwrap.TextWrapper(
    96, "Note: ", subsequent_indent=" " * 6, break_long_words=False, break_on_hyphens=False
)


def _number(value: float | None, style: str) -> str:
    if value is None:
        return "-"
    if style.endswith("f") and abs(value) >= 1e6:
        style = ".2e"
    elif style.endswith("g") and 1e3 <= abs(value) < 1e9 and "e" in format(value, style):
        style = ".0f"
    return format(value + 0.0, style)


def _p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else _number(value, ".4f")


def _cell(term: dict[str, Any], key: str) -> str:
    if key == "p":
        return _p_value(term["p"])
    style = _FORMATS[key]
    if (
        key in {"lower", "upper"}
        and term[key] is not None
        and term["stderr"]
        and abs(term[key]) > 300 * term["stderr"]
    ):
        style = _enough_digits(term[key], term["stderr"])
    return _number(term[key], style)


def _enough_digits(value: float, stderr: float) -> str:
    """A format that tells the two ends of a narrow interval apart."""
    return f".{min(int(math.log10(min(abs(value) / stderr, 1e9))) + 2, 10)}g"


def _width(text: str) -> int:
    """In terminal cells."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text
    )


def _point_aligned(cells: list[str]) -> list[str]:
    splits = [cell.partition("." if "." in cell else "e") for cell in cells]
    after = max(len(mark + tail) for _, mark, tail in splits)
    return [head + (mark + tail).ljust(after) for head, mark, tail in splits]


def text_table(headings: list[str], rows: list[list[str]]) -> str:
    """Names on the left, and numbers lined up on their decimal points."""
    names, *numbers = (list(column) for column in zip(headings, *rows, strict=True))
    name_width = max(map(_width, names))
    lines = [name + " " * (name_width - _width(name)) for name in names]
    for heading, *cells in numbers:
        column = [heading, *(_point_aligned(cells) if cells else [])]
        width = max(map(len, column))
        lines = [f"{line}  {cell:>{width}}" for line, cell in zip(lines, column, strict=True)]
    lines.insert(1, "-" * _width(lines[0]))
    return "\n".join(line.rstrip() for line in lines)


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
        return cls(_title(fit), _origin(results), headings, rows, _figures(fit, results), notices)

    def text(self) -> str:
        table = text_table(self.headings, self.rows)
        notices = "\n".join(map(_NOTE_WRAPPER.fill, self.notices))
        heading = "\n".join([self.title, *self.origin])
        return "\n\n".join(filter(None, [heading, table, "\n".join(self.figures), notices]))

    def html(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            sides = ["left"] + ["right"] * len(cells)
            inner = (
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=False)
            )
            return f"<tr>{''.join(inner)}</tr>"

        notices = "".join(f"<li>{escape(notice)}</li>" for notice in self.notices)
        parts = [
            # The first two classes keep a notebook from typesetting dollar signs as mathematics.
            '<div class="tex2jax_ignore mathjax_ignore plumbfit">',
            f'<p class="title"><b>{escape(self.title)}</b></p>',
            f"<p>{'<br>'.join(map(escape, self.origin))}</p>" if self.origin else "",
            f'<div style="overflow-x:auto"><table><thead>{row("th", self.headings)}</thead><tbody>',
            *(row("td", cells) for cells in self.rows),
            f"</tbody></table></div><p>{'<br>'.join(map(escape, self.figures))}</p>",
            f"<ul>{notices}</ul></div>" if notices else "</div>",
        ]
        return "\n".join(parts)


def _title(fit: Fit) -> str:
    title = fit.spec.method.title
    if fit.spec.weights is not None:
        title = f"Weighted {title.lower()}"
    return (
        f"{title} fit of {printable(fit.design.target_name)} on {counted(fit.scatter.rows, 'row')}"
    )


def _origin(results: dict[str, Any]) -> list[str]:
    """What was read."""
    lines = []
    if formula := results["formula"]:
        lines.append(f"Formula: {printable(textwrap.shorten(formula, 500, placeholder=' ...'))}")
    if names := results["files"]:
        others = results["n_files"] - len(names)
        more = f" and {others:,} more" if others else ""
        lines.append(f"Read: {printable(', '.join(names))}{more}")
    return lines


def _figures(fit: Fit, results: dict[str, Any]) -> list[str]:
    def figure(name: str, key: str, style: str = ".6g") -> str:
        return "" if results[key] is None else f"{name} {_number(results[key], style)}"

    r_squared = "R²" if results["r_squared_centred"] else "R² (uncentred)"
    fit_figures = [
        figure(r_squared, "r_squared", ".4f"),
        figure("adjusted", "adj_r_squared", ".4f"),
    ]
    lines = [[*fit_figures, figure("cost (mean squared error)", "cost")]]
    if results["f_statistic"] is not None and results["df_tests"]:
        name = f"F({results['df_model']}, {results['df_tests']})"
        lines.append([figure(name, "f_statistic", ".5g"), f"p {_p_value(results['f_p_value'])}"])
    if fit.solution.errors and fit.solution.errors.matrix is not None:
        lines.append(
            [f"Standard errors: {results['errors']}", figure("clusters", "clusters", ",.0f")]
        )
    lines.append([figure("χ²", "chi2"), figure("reduced χ²", "reduced_chi2")])
    if results["penalty"]:
        alpha = figure("alpha", "alpha")
        if results["cross_validation"]:
            alpha += f" (by {results['cross_validation']} cross-validation)"
        penalty = results["penalty"] + (", standardised" if results["standardize"] else "")
        lines.append([f"Penalty: {penalty}", figure("l1_ratio", "l1_ratio"), alpha])
    if results["positive"]:
        lines.append(["Coefficients are kept non-negative"])
    if results["steps"] is not None:
        ending = "Converged in" if results["converged"] else "Stopped after"
        lines.append([f"{ending} {counted(results['steps'], 'step')}"])
    return ["   ".join(filter(None, line)) for line in lines if any(line)]
