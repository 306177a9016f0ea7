"""Pictures of a descent: its cost, and its path over the cost's contours."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError
from plumbfit.report.plots.style import GREY, INK, finish
from plumbfit.solvers.descent.stochastic import BATCH_SIZE, SGD
from plumbfit.solvers.history import History
from plumbfit.words import counted, listed

_BACKDROP = "plumbfit-contours"
_LARGEST = 1e200  # of the costs that are drawn, as a diverging run overflows


def history_of(fit: Fit) -> History:
    if fit.solution.progress is None:
        raise InputError('Only a descent has a history to draw. Fit with method="gd" or "sgd".')
    return fit.solution.progress.history


def _run_name(fit: Fit, ax: Any) -> str:
    """By its settings. Runs that those do not tell apart are numbered."""
    method: Any = fit.spec.method
    rate = getattr(method, "learning_rate", None)
    size = getattr(method, "batch_size", None)
    if isinstance(method, SGD) and rate and not size and method.batches is None:
        size = min(BATCH_SIZE, fit.tally.counts.kept)
    parts = [method.name.upper(), "self-tuned" if rate is None else f"rate {rate:g}"]
    if size:
        parts.append(f"batch {size:,}")
    for unit in "step", "epoch":
        if length := getattr(method, f"{unit}s", None):
            parts.append(counted(length, unit))
    if getattr(method, "seed", None):
        parts.append(f"seed {method.seed}")
    if fit.alpha > 0:
        parts.append(f"ridge {fit.alpha:.3g}")
    name = ", ".join(parts)
    taken = ax.get_legend_handles_labels()[1]
    names = (f"{name} ({number})" if number > 1 else name for number in count(1))
    return next(each for each in names if each not in taken)


def draw_cost(fit: Fit, ax: Any, label: str | None = None) -> Any:
    history = history_of(fit)
    ax.plot(
        history.steps,
        np.where(history.cost < _LARGEST, history.cost, np.nan),
        linewidth=1.5,
        marker="." if len(history) < 40 else "",
        label=label or _run_name(fit, ax),
    )
    if history.cost.min() > 0:
        ax.set_yscale("log")
    if history.steps[-1] > 200:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    elif ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True)
    ax.set_xlim(0, 1.05 * max(line.get_xdata()[-1] for line in ax.lines) or 1)
    return finish(ax, "Cost against step", "step", "cost (mean squared error)")


def draw_path(
    fit: Fit, ax: Any, label: str | None = None, terms: Sequence[str] | None = None
) -> Any:
    """Other parameters are held at their optimum. Several models can share one `ax`."""
    names = ["Intercept", *fit.terms.names]
    usable = names[0 if fit.design.intercept else 1 :]
    terms = terms or [*fit.terms.names, *usable][:2]
    if len(set(terms)) != 2 or len(terms) != 2 or not set(terms) <= set(usable):
        raise InputError(
            f"A path needs two parameters, named in terms=. This model has {listed(usable)}."
        )
    chosen = [names.index(term) for term in terms]
    history = history_of(fit)
    path = history.parameters[:, chosen]
    path = np.where(
        (history.cost < _LARGEST)[:, None] | (history.steps == 0)[:, None], path, np.nan
    )
    for artist in ax.findobj(lambda artist: artist.get_gid() == _BACKDROP):
        artist.remove()
    [line] = ax.plot(
        *path.T,
        linewidth=1.4,
        marker="." if len(path) < 40 else "",
        label=label or _run_name(fit, ax),
    )
    ax.scatter(*path[-1], s=28, color=line.get_color(), zorder=3)
    if fit.has_moments:
        _draw_contours(fit, ax, chosen)
    return finish(ax, "Path over the cost's contours", *terms)


def _draw_contours(fit: Fit, ax: Any, chosen: list[int]) -> None:
    scatter = fit.scatter
    best = scatter.optimum().high[chosen]
    points = np.vstack([best, *(line.get_xydata() for line in ax.lines)])
    points = points[np.isfinite(points).all(axis=1)]
    margin = 0.2 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
    across, up = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, 300).T
    height = scatter.excess_rmse(chosen, np.dstack(np.meshgrid(across, up)) - best)
    levels = max(height.max(), 1e-300) * np.geomspace(0.015, 0.9, 11)
    ax.contour(across, up, height, levels, colors=GREY, linewidths=0.6, zorder=0).set_gid(_BACKDROP)
    ax.scatter(*best, marker="+", s=90, color=INK, zorder=4, gid=_BACKDROP)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
