"""Pictures of rows: the fit, and the residuals."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from plumbfit.design.base import Feature
from plumbfit.engine.encoding import Encoder
from plumbfit.engine.fit import Fit
from plumbfit.engine.prediction import Prediction
from plumbfit.engine.predictor import Predictor
from plumbfit.errors import InputError
from plumbfit.moments.block import TARGET
from plumbfit.native.compiled import Array
from plumbfit.report.plots.cloud import Cloud, merge_clouds
from plumbfit.report.plots.style import BLUE, GREY, INK, ORANGE, finish
from plumbfit.solvers.total_least_squares import TotalLeastSquares
from plumbfit.sources.batch import Batch, Source

_DENSITY = LinearSegmentedColormap.from_list("density", ["#9dbfe0", BLUE, "#0b2239"])
_MOST_DISTANCES = 500


class Views(NamedTuple):
    fit: Cloud  # the target against the only feature, or else against the prediction
    residuals: Cloud


def _clouds(predictor: Predictor, encoder: Encoder, batch: Batch) -> list[Cloud | None]:
    encoded = encoder.encode(batch, trusting=False)
    block, kept, _ = encoded
    predictor.check_predictable(batch, encoded, "or leave those rows out")
    predicted = np.empty(block.rows)
    predictor.values(block, predicted)
    observed = block.matrix({TARGET: 0}, np.zeros(1))[0]
    across = predicted
    if feature := encoder.design.only_feature():
        values = encoder.design.read(batch, with_target=False)
        is_dense = values.sparse is None
        column = values.numbers[feature.name].values if is_dense else values.sparse.toarray()
        across = column.ravel()[slice(None) if kept is None else kept].astype(np.float64)
    return [Cloud.of(across, observed), Cloud.of(predicted, observed - predicted)]


def _merged(parts: list[list[Cloud | None]]) -> list[Cloud | None]:
    return [merge_clouds(list(same)) for same in zip(*parts, strict=True)]


def gather_views(fit: Fit, source: Source, encoder: Encoder) -> Views:
    work = partial(_clouds, Predictor(fit), encoder)
    points, residuals = source.fold(encoder.wanted(), work, _merged)
    if points is None or residuals is None:
        raise InputError("There are no complete rows to draw.")
    return Views(points, residuals)


def _draw_cloud(ax: Any, cloud: Cloud) -> None:
    if cloud.points is not None:
        many = cloud.points.shape[1] > 500
        ax.scatter(
            *cloud.points,
            s=7 if many else 16,
            color=BLUE,
            alpha=0.35 if many else 0.65,
            linewidths=0,
            rasterized=many,
        )
        return
    counts = np.ma.masked_equal(cloud.counts.T, 0)
    norm = LogNorm(1, max(counts.max(), 2))
    mesh = ax.pcolormesh(
        cloud.x.edges, cloud.y.edges, counts, cmap=_DENSITY, norm=norm, rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax, label="rows", pad=0.02).outline.set_visible(False)


def _predictions_along(fit: Fit, feature: Feature, grid: Array) -> Any:
    column = grid
    if feature.time:
        kind = "datetime64[us]" if feature.time == "date" else "timedelta64[us]"
        column = (grid * 864e8).astype(kind)
    # The grid is no user's table, so none of its values is a missing marker.
    predictor = Predictor(fit, checks_span=False)
    return Prediction(predictor, {"missing": ()}, "error").of({feature.name: column}, {})[0]


def draw_fit(fit: Fit, views: Views, ax: Any, label: str | None = None) -> Any:
    cloud = views.fit
    target = fit.design.target_name
    _draw_cloud(ax, cloud)
    feature = fit.design.only_feature()
    if feature is None:
        ends = [cloud.x.least, cloud.x.most]
        ax.plot(ends, ends, color=ORANGE, linewidth=1.5, label=label)
        return finish(ax, "Observed against predicted", f"predicted {target}", target)
    grid = np.linspace(cloud.x.least, cloud.x.most, 200)
    if feature.time == "date":
        ax.xaxis_date()
        ax.tick_params(axis="x", labelrotation=30)
    method = fit.spec.method
    title = "The points and the fit"
    if isinstance(method, TotalLeastSquares) and fit.terms.names == (feature.title,):
        _draw_distances(fit, method, cloud, ax)
        intercept, slope = fit.scatter.optimum().high
        style = {"color": INK, "linewidth": 1.2, "linestyle": "--"}
        ax.plot(grid, intercept + slope * grid, label="ordinary least squares", **style)
        label = label or "total least squares"
        title = "Distances to the line"
    # With dependent terms, other curves fit the points as well as this one does.
    dashes = ":" if fit.solution.dependent else "-"
    curve = _predictions_along(fit, feature, grid)
    ax.plot(grid, curve, dashes, color=ORANGE, linewidth=2, label=label)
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


def draw_residuals(fit: Fit, views: Views, ax: Any, label: str | None = None) -> Any:
    _draw_cloud(ax, views.residuals)
    ax.axhline(0, color=ORANGE, linewidth=1.5, label=label)
    return finish(ax, "Residuals", f"predicted {fit.design.target_name}", "observed − predicted")
