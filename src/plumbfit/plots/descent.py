"""Pictures of a descent: its cost, and its path over the cost's contours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.plots.style import GREY, INK, finish
from plumbfit.solvers.history import History
from plumbfit.words import listed

if TYPE_CHECKING:
    from plumbfit.model.model import Model

_BACKDROP = "plumbfit-contours"


def _history(model: Model) -> History:
    if model.history is None:
        raise InputError('Only a descent has a history to draw. Fit with method="gd" or "sgd".')
    return model.history


def _run_name(model: Model) -> str:
    rate = getattr(model._fitted.options.method, "learning_rate", None)
    return f"{model.method.upper()}, {'self-tuned' if rate is None else f'rate {rate:g}'}"


def draw_cost(model: Model, ax: Any, label: str | None = None) -> Any:
    history = _history(model)
    ax.plot(
        history.steps,
        history.cost,
        linewidth=1.5,
        marker="." if len(history) < 40 else "",
        label=label or _run_name(model),
    )
    if history.cost.min() > 0:
        ax.set_yscale("log")
    if history.steps[-1] > 200:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.set_xlim(0, 1.05 * max(line.get_xdata()[-1] for line in ax.lines) or 1)
    return finish(ax, "Cost against step", "step", "cost (mean squared error)")


def draw_path(
    model: Model, ax: Any, label: str | None = None, terms: Sequence[str] | None = None
) -> Any:
    """Other parameters are held at their optimum. Several models can share one `ax`."""
    names = ["Intercept", *model.names]
    usable = names[0 if model._fitted.design.intercept else 1 :]
    terms = terms or [*model.names, *usable][:2]
    if len(set(terms)) != 2 or len(terms) != 2 or not set(terms) <= set(usable):
        raise InputError(
            f"A path needs two parameters, named in terms=. This model has {listed(usable)}."
        )
    chosen = [names.index(term) for term in terms]
    path = _history(model).parameters[:, chosen]
    for artist in ax.findobj(lambda artist: artist.get_gid() == _BACKDROP):
        artist.remove()
    [line] = ax.plot(
        *path.T,
        linewidth=1.4,
        marker="." if len(path) < 40 else "",
        label=label or _run_name(model),
    )
    ax.scatter(*path[-1], s=28, color=line.get_color(), zorder=3)
    if model._fitted.has_moments:
        _draw_contours(model, ax, chosen)
    return finish(ax, "Path over the cost's contours", *terms)


def _draw_contours(model: Model, ax: Any, chosen: list[int]) -> None:
    scatter = model._fitted.scatter
    best = scatter.optimum().high[chosen]
    points = np.vstack([best, *(line.get_xydata() for line in ax.lines)])
    margin = 0.2 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1.0)
    across, up = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, 300).T
    mean = np.append(1.0, scatter.mean.high[:-1])[chosen]
    curvature = np.pad(scatter.matrix.high, (1, 0))[
        np.ix_(chosen, chosen)
    ] / scatter.weight + np.outer(mean, mean)
    offsets = np.ldexp(np.dstack(np.meshgrid(across, up)) - best, -scatter.unit_exponents[chosen])
    height = np.sqrt(np.maximum(np.einsum("...i,ij,...j", offsets, curvature, offsets), 0))
    levels = max(height.max(), 1e-300) * np.geomspace(0.015, 0.9, 11)
    ax.contour(across, up, height, levels, colors=GREY, linewidths=0.6, zorder=0).set_gid(_BACKDROP)
    ax.scatter(*best, marker="+", s=90, color=INK, zorder=4, gid=_BACKDROP)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
