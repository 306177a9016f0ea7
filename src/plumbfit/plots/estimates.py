"""Pictures of a model's own numbers: its coefficients, and its cross-validation curve."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.plots.style import BLUE, GREY, ORANGE, finish, literal, shortened

if TYPE_CHECKING:
    from plumbfit.model.model import Model

MOST_TERMS = 30


def draw_coefficients(model: Model, ax: Any, label: str | None = None) -> Any:
    """Each is multiplied by its term's standard deviation, so that units do not matter."""
    scatter, names = model._fitted.scatter, model.names
    spread, across = np.ones(len(names)), "coefficient"
    if model._fitted.has_moments and scatter.intercept and model._fitted.basis() is None:
        spread = np.ldexp(np.sqrt(scatter.diagonal / scatter.weight), scatter.exponent)[:-1]
        across = "coefficient × standard deviation of its term"
    effects, bounds = model.coef * spread, model.conf_int() * spread[:, None]
    shown = np.sort(np.argsort(-np.abs(effects), kind="stable")[:MOST_TERMS])
    rows = np.arange(len(shown))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(rows, *bounds[shown].T, color=BLUE, linewidth=1.6)
    ax.scatter(effects[shown], rows, color=BLUE, s=26, zorder=3, label=label)
    ax.set_yticks(rows, [shortened(names[term]) for term in shown])
    for text in ax.get_yticklabels():
        literal(text)
    ax.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    title = (
        "Coefficients"
        if len(names) <= MOST_TERMS
        else f"The {MOST_TERMS} largest of {len(names):,}"
    )
    return finish(
        ax, title + (", with 95% intervals" if np.isfinite(bounds).any() else ""), across, ""
    )


def draw_cross_validation(model: Model, ax: Any, label: str | None = None) -> Any:
    curve = model._fitted.solution.curve
    if curve is None:
        raise InputError("Only a penalty with no alpha has a cross-validation curve to draw.")
    ax.semilogx(*curve.T, color=BLUE, linewidth=1.6, label=label)
    if 0 < 10 * curve[:, 1].min() < curve[:, 1].max():
        ax.set_yscale("log")
    chosen = f"chosen: {model.alpha:.3g}" if model.alpha else "chosen: no penalty"
    at = model.alpha or curve[-1, 0]  # a logarithmic axis has no zero
    ax.axvline(at, color=ORANGE, linewidth=1.2, linestyle="--", label=chosen)
    return finish(ax, "Cross-validation", "alpha", "mean squared error on held-out rows")
