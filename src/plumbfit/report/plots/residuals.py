"""Pictures of the residuals: against the predictions, against the normal law, and by leverage."""

from typing import Any

import numpy as np

from plumbfit.engine.fit import Fit
from plumbfit.moments.ranks import values_at
from plumbfit.report.plots.cloud import MOST_POINTS, Cloud, draw_cloud
from plumbfit.report.plots.style import GREY, ORANGE, finish
from plumbfit.report.plots.views import Views

_MEAN_ROOT_OF_NORMAL = 0.8222  # the mean of √|z|


def _predicted(fit: Fit) -> str:
    return f"predicted {fit.design.target_name}"


def _scaled(fit: Fit) -> str:
    return "standardized residual" if fit.has_leverage else "residual / root mean square"


def draw_residuals(fit: Fit, views: Views, ax: Any, label: str | None = None) -> Any:
    draw_cloud(ax, views.of["residuals"])
    ax.axhline(0, color=ORANGE, linewidth=1.5, label=label)
    if views.are_weighted:
        return finish(ax, "Weighted residuals", _predicted(fit), "√weight × (observed − predicted)")
    title = "Residuals, without their weights" if fit.spec.is_weighted else "Residuals"
    return finish(ax, title, _predicted(fit), "observed − predicted")


def draw_qq(fit: Fit, views: Views, ax: Any, label: str | None = None) -> Any:
    from scipy.special import ndtr, ndtri

    keys, reached = (census := views.of["qq"]).tallied()
    rows = int(reached[-1])
    ranks = np.arange(min(rows, MOST_POINTS))
    if rows > MOST_POINTS:  # evenly along the axis, which keeps every row of the tails
        steps = np.linspace(-1, 1, MOST_POINTS) * ndtri(1 - 0.25 / rows)
        ranks = np.unique(np.floor(ndtr(steps) * rows).clip(0, rows - 1).astype(np.int64))
    inset = 0.5 if rows > 10 else 3 / 8  # as in R's ppoints
    expected = ndtri((ranks + 1 - inset) / (rows + 1 - 2 * inset))
    cloud = Cloud.of(expected, values_at(keys, reached, census.shift, ranks))
    assert cloud
    draw_cloud(ax, cloud)
    # Through the quartiles, so that outliers do not tilt it.
    low, high = values_at(keys, reached, census.shift, np.array([rows // 4, rows - 1 - rows // 4]))
    line = (low + high) / 2 + expected[[0, -1]] * (high - low) / (2 * ndtri(0.75))
    ax.plot(expected[[0, -1]], line, color=ORANGE, linewidth=1.5, label=label)
    return finish(ax, "Normal Q-Q", "quantile of the normal law", _scaled(fit))


def draw_scale(fit: Fit, views: Views, ax: Any, label: str | None = None) -> Any:
    cloud = views.of["scale"]
    draw_cloud(ax, cloud)
    ax.axhline(_MEAN_ROOT_OF_NORMAL, color=GREY, linewidth=1, linestyle="--", label="equal noise")
    ax.plot(*cloud.local_means(), color=ORANGE, linewidth=1.5, label=label or "local mean")
    return finish(ax, "Size of the residuals", _predicted(fit), f"√|{_scaled(fit)}|")


def draw_leverage(fit: Fit, views: Views, ax: Any, label: str | None = None) -> Any:
    cloud = views.of["leverage"]
    draw_cloud(ax, cloud)
    ax.axhline(0, color=GREY, linewidth=0.8, label=label)
    limits = {"xlim": (0, 1.05 * cloud.x.most or 1), "ylim": ax.get_ylim()}
    leverage = np.linspace(0, min(limits["xlim"][1], 1), 200)[1:]
    parameters = fit.scatter.rows - fit.scatter.df_resid
    title = "Residuals against leverage"
    # The contours are labelled in the margin, since a legend could cover the row that matters.
    for distance, dashes in (0.5, ":"), (1, "--"):
        residual = np.sqrt(distance * parameters * (1 - leverage) / leverage)
        if residual.min() < max(map(abs, limits["ylim"])):
            style = {"color": ORANGE, "linewidth": 1.2, "linestyle": dashes}
            for side in residual, -residual:
                ax.plot(leverage, side, **style)
                ax.annotate(
                    f" {distance}", (leverage[-1] * (1 - 1e-9), side[-1]), color=ORANGE, va="center"
                )
            title = "Residuals against leverage, with Cook's distance"
    ax.set(**limits)
    return finish(ax, title, "leverage", "standardized residual")
