"""The spread of many models' coefficients, with a picture for each term."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from plumbfit.engine.many.estimates import DF
from plumbfit.engine.many.family import Family
from plumbfit.errors import InputError
from plumbfit.inference.statistics import critical_value
from plumbfit.moments.lanewise import ESTIMATE, STDERR
from plumbfit.native.compiled import Array
from plumbfit.report.families import parameters
from plumbfit.report.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    Draw,
    chosen_terms,
    finish,
    literal,
    shortened,
)
from plumbfit.words import counted

_MOST_NAMED = 30  # models
_BINS = 50


def laid_out(pictures: list[Draw], over_time: bool, new_figure: Callable[..., Any] = Figure) -> Any:
    """Pictures over time go one above another. Gives their axes."""
    if not pictures:
        raise InputError("There is no term to draw.")
    columns = 1 if over_time else min(len(pictures), 3)
    rows = -(-len(pictures) // columns)
    size = (9, 0.8 + 2 * rows) if over_time else (4.2 * columns, 3.6 * rows)
    figure = new_figure(figsize=size, layout="constrained")
    axes: list[Any] = []
    for number, draw in enumerate(pictures, 1):
        shared = axes[0] if axes and over_time else None
        axes.append(draw(figure.add_subplot(rows, columns, number, sharex=shared)))
    for own in axes if over_time else ():
        own.label_outer()
    return np.array(axes, object)


def on_own_axes(pictures: list[Draw], ax: Any, over_time: bool = False) -> Any:
    """On `ax`, which holds axes for each picture, or else on a new figure."""
    if ax is None:
        from matplotlib import pyplot

        axes = laid_out(pictures, over_time, pyplot.figure)
    elif len(axes := np.ravel(ax)) == len(pictures):
        for draw, own in zip(pictures, axes, strict=True):
            draw(own)
    else:
        raise InputError(
            f"Each of the {counted(len(pictures), 'term')} needs axes of its own. Give that many, "
            "or pick one with terms=."
        )
    return axes[0] if len(axes) == 1 else axes


def _draw_each(
    family: Family, name: str, estimates: Array, margins: Array, title: str, ax: Any
) -> Any:
    rows = np.arange(len(family))
    ax.hlines(rows, estimates - margins, estimates + margins, color=BLUE, linewidth=1.6)
    ax.scatter(estimates, rows, color=BLUE, s=22, zorder=3)
    ax.set_yticks(rows, [shortened(family.label(row)) for row in rows.tolist()])
    for text in ax.get_yticklabels():
        literal(text)
    ax.set_ylim(len(family) - 0.4, -0.6)
    if ax.get_xlim()[0] < 0 < ax.get_xlim()[1]:
        ax.axvline(0, color=GREY, linewidth=0.8)
    across = "estimate" + title * bool(np.isfinite(margins).any())
    return finish(ax, shortened(name), across, ", ".join(family.key_titles))


def _draw_by_quantile(
    family: Family, name: str, estimates: Array, margins: Array, title: str, ax: Any
) -> Any:
    order = np.argsort(family.last_keys)
    quantiles, line, margins = np.array(family.last_keys)[order], estimates[order], margins[order]
    ax.plot(quantiles, line, "o-", color=BLUE, linewidth=1.4, markersize=3)
    ax.fill_between(quantiles, line - margins, line + margins, color=BLUE, alpha=0.2, linewidth=0)
    up = "estimate" + title * bool(np.isfinite(margins).any())
    return finish(ax, shortened(name), "quantile", up)


def _draw_histogram(name: str, estimates: Array, ax: Any) -> Any:
    """A few wild estimates would squeeze all the others into one bar."""
    if not len(estimates):
        return finish(ax, shortened(name), "no model has an estimate", "")
    lower, median, upper = np.quantile(estimates, [0.25, 0.5, 0.75])
    reach = 4 * (upper - lower) or np.inf
    shown = estimates[(estimates >= lower - reach) & (estimates <= upper + reach)]
    is_spread = np.ptp(shown) > 1e-12 * abs(median)
    bounds = None if is_spread else (median - (abs(median) or 1), median + (abs(median) or 1))
    ax.hist(shown, min(_BINS, 2 * int(len(shown) ** 0.5) + 1), range=bounds, color=BLUE)
    ax.axvline(median, color=ORANGE, linestyle="--", linewidth=1.2, label=f"median {median:.4g}")
    beyond = len(estimates) - len(shown)
    across = f"estimate ({beyond:,} more lie further out)" if beyond else "estimate"
    return finish(ax, shortened(name), across, "models")


def spread_pictures(
    family: Family, terms: str | Sequence[str] | None = None, level: float = 0.95
) -> list[Draw]:
    """An interval for each of a few models, or else a histogram."""
    estimates, stderr = parameters(family, ESTIMATE), parameters(family, STDERR)
    critical = critical_value(level, family.estimates.overall[DF])
    pictures: list[Draw] = []
    for name in chosen_terms(list(estimates), terms):
        # A dependent term's 0 is no estimate.
        is_dependent = (estimates[name] == 0) & np.isnan(stderr[name]) & family.spec.is_equivariant
        own = np.where(is_dependent, np.nan, estimates[name])
        is_by_quantile = len(family) == len(family.spec.method.variants) > 1
        if is_by_quantile or len(family) <= _MOST_NAMED:
            title = f", with {100 * level:g}% interval"
            draw = _draw_by_quantile if is_by_quantile else _draw_each
            pictures.append(partial(draw, family, name, own, critical * stderr[name], title))
        else:
            pictures.append(partial(_draw_histogram, name, own[~np.isnan(own)]))
    return pictures
