"""Pictures of a model's own numbers: its coefficients, and its cross-validation curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError
from plumbfit.report.plots.style import BLUE, GREY, ORANGE, chosen_terms, finish, literal, shortened

MOST_TERMS = 30


def draw_coefficients(
    fit: Fit, ax: Any, label: str | None = None, terms: Sequence[str] | None = None
) -> Any:
    """Each is multiplied by its term's standard deviation, so that units do not matter."""
    scatter = fit.scatter
    names = fit.terms.names
    spread = np.ones(len(names))
    across = "coefficient"
    if fit.has_moments and scatter.intercept and fit.basis is None:
        spread = scatter.term_spreads()
        across = "coefficient × standard deviation of its term"
    effects = fit.estimates[1:] * spread
    bounds = fit.statistics.conf_int(0.95)[1:] * spread[:, None]
    shown = np.sort(np.argsort(-np.abs(effects), kind="stable")[:MOST_TERMS])
    which = f"The {MOST_TERMS} largest of {len(names):,} coefficients"
    if terms is not None:
        shown = np.array(list(map(names.index, chosen_terms(names, terms))), int)
        which = f"{len(shown):,} of {len(names):,} coefficients"
    rows = np.arange(len(shown))
    is_dependent = np.isin(shown, fit.solution.dependent)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(rows, *bounds[shown].T, color=BLUE, linewidth=1.6)
    colours = np.where(is_dependent, GREY, BLUE)
    ax.scatter(effects[shown], rows, color=colours, s=26, zorder=3, label=label)
    marks = np.where(is_dependent, " (dependent)", "")
    ax.set_yticks(rows, [shortened(names[t]) + mark for t, mark in zip(shown, marks, strict=True)])
    for text in ax.get_yticklabels():
        literal(text)
    ax.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    title = "Coefficients" if len(shown) == len(names) else which
    title += ", with 95% intervals" * bool(np.isfinite(bounds).any())
    return finish(ax, title + "\nThe intercept is not shown" * fit.design.intercept, across, "")


def draw_cross_validation(fit: Fit, ax: Any, label: str | None = None) -> Any:
    curve = fit.solution.shrinkage.curve if fit.solution.shrinkage else None
    if curve is None:
        raise InputError("Only a penalty with no alpha has a cross-validation curve to draw.")
    ax.semilogx(*curve.T, color=BLUE, linewidth=1.6, label=label)
    if 0 < 10 * curve[:, 1].min() < curve[:, 1].max():
        ax.set_yscale("log")
    chosen = f"chosen: {fit.alpha:.3g}" if fit.alpha else "chosen: no penalty"
    at = fit.alpha or curve[-1, 0]  # a logarithmic axis has no zero
    ax.axvline(at, color=ORANGE, linewidth=1.2, linestyle="--", label=chosen)
    return finish(ax, "Cross-validation", "alpha", "mean squared error on held-out rows")
