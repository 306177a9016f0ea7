"""The points and the fit."""

import math
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from plumbfit.checks import checked_flag
from plumbfit.design.base import Feature
from plumbfit.engine.curve import Curve
from plumbfit.engine.fit import Fit
from plumbfit.engine.intervals import refusal
from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.report.plots.cloud import Cloud, draw_cloud
from plumbfit.report.plots.style import GREY, INK, ORANGE, finish
from plumbfit.report.plots.views import Views
from plumbfit.solvers.total_least_squares import TotalLeastSquares

_MOST_DISTANCES = 500


def _draw_bands(fit: Fit, curve: Curve, grid: Array, ax: Any, level: float) -> None:
    """A weighted model has no one band for new rows, since each has its own noise."""
    middle = curve.values(grid)
    margins = curve.margins(level)
    bands = [("the line" if fit.spec.method.resists_outliers else "the mean", math.inf, 0.3)]
    if not fit.spec.is_weighted and not refusal(fit, of_mean=False):
        bands.append(("a new row", 1.0, 0.1))
    for name, weight, alpha in bands:
        margin = margins(grid, weight)
        style = {"color": ORANGE, "alpha": alpha, "linewidth": 0, "zorder": 0.5}
        ax.fill_between(
            grid, middle - margin, middle + margin, label=f"{100 * level:g}% for {name}", **style
        )


def across_feature(feature: Feature, cloud: Cloud, ax: Any) -> Array:
    """Set up its axis. Gives the values at which to draw a curve."""
    if feature.time == "date":
        ax.xaxis_date()
        ax.tick_params(axis="x", labelrotation=30)
    return np.linspace(cloud.x.least, cloud.x.most, 200)


def draw_fit(
    fit: Fit,
    views: Views,
    ax: Any,
    label: str | None = None,
    level: float = 0.95,
    bands: bool | None = None,
) -> Any:
    """By default it has bands if it can."""
    lacks_bands = refusal(fit, of_mean=True)
    if fit.solution.dependent or fit.design.only_feature() is None:
        lacks_bands = "Bands need one numeric feature, and no dependent terms."
    if lacks_bands and (level != 0.95 or (bands is not None and checked_flag(bands, "bands"))):
        raise InputError(lacks_bands)
    cloud = views.of["fit"]
    target = fit.design.target_name
    draw_cloud(ax, cloud)
    feature = fit.design.only_feature()
    if feature is None:
        ends = [cloud.x.least, cloud.x.most]
        ax.plot(ends, ends, color=ORANGE, linewidth=1.5, label=label)
        return finish(ax, "Observed against predicted", f"predicted {target}", target)
    grid = across_feature(feature, cloud, ax)
    method = fit.spec.method
    title = "The points and the fit"
    if isinstance(method, TotalLeastSquares) and fit.terms.names == (feature.title,):
        _draw_distances(fit, method, cloud, ax)
        intercept, slope = fit.scatter.optimum().high
        style = {"color": INK, "linewidth": 1.2, "linestyle": "--"}
        ax.plot(grid, intercept + slope * grid, label="ordinary least squares", **style)
        label = label or "total least squares"
        title = "Distances to the line"
        bands = bool(bands)  # they would hide the distances
    # With dependent terms, other curves fit the points as well as this one does.
    dashes = ":" if fit.solution.dependent else "-"
    curve = Curve(fit)
    ax.plot(grid, curve.values(grid), dashes, color=ORANGE, linewidth=2, label=label)
    if not lacks_bands and (bands is None or bands):
        _draw_bands(fit, curve, grid, ax, level)
    return finish(ax, title, feature.title, target)


def _draw_distances(fit: Fit, method: TotalLeastSquares, cloud: Cloud, ax: Any) -> None:
    """Join each point to its nearest on the line, as the noise measures it."""
    if (
        cloud.points is None
        or cloud.points.shape[1] > _MOST_DISTANCES
        or method.per_row(one_feature=True)
    ):
        return
    x, y = cloud.points
    slope = fit.estimates[1]
    x_var = method.x_sd**2
    y_var = method.y_sd**2
    pull: Array = (y - fit.estimates[0] - slope * x) / (y_var + slope**2 * x_var)
    segments = np.array([[x, y], [x + slope * x_var * pull, y - y_var * pull]]).transpose(2, 0, 1)
    ax.add_collection(LineCollection(list(segments), colors=GREY, linewidths=0.7, zorder=0))
    if x_var == y_var and np.ptp(x) / 8 < np.ptp(y) < 2.5 * np.ptp(x):
        ax.set_aspect("equal", adjustable="datalim")  # so that right angles look right
