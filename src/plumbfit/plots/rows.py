"""Pictures of rows: the fit, and the residuals."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from plumbfit.design.base import Design
from plumbfit.design.table import TableDesign
from plumbfit.errors import InputError
from plumbfit.model.predictor import Predictor
from plumbfit.moments.block import TARGET
from plumbfit.moments.compiled import Array
from plumbfit.pipeline.encoding import Encoder
from plumbfit.plots.cloud import Cloud, merge_clouds
from plumbfit.plots.style import BLUE, GREY, INK, ORANGE, finish
from plumbfit.solvers.total_least_squares import TotalLeastSquares
from plumbfit.sources.batch import Batch, Reading
from plumbfit.sources.columns import DURATION
from plumbfit.sources.matrix import FEATURES

if TYPE_CHECKING:
    from plumbfit.model.model import Model

_DENSITY = LinearSegmentedColormap.from_list("density", ["#9dbfe0", BLUE, "#0b2239"])
_MOST_DISTANCES = 500


class Views(NamedTuple):
    fit: Cloud  # the target against the only feature, or else against the prediction
    residuals: Cloud


def _only_feature(design: Design) -> str | None:
    if isinstance(design, TableDesign):
        return design.inputs[0] if len(design.inputs) == 1 and not design.categories else None
    return FEATURES if design.width == 1 else None


def _clouds(predictor: Predictor, design: Design, batch: Batch) -> list[Cloud | None]:
    encoded = Encoder(design, {}).encode(batch, trusting=False)
    block, kept, _ = encoded
    predictor.check_predictable(batch, encoded)
    predicted = np.empty(block.rows)
    predictor.values(block, predicted)
    across, observed = predicted, block.matrix({TARGET: 0}, np.zeros(1))[0]
    if feature := _only_feature(design):
        values = design.read(batch, with_target=False)
        across = (
            values.numbers[feature].values if values.sparse is None else values.sparse.toarray()
        ).ravel()
        across = (across if kept is None else across[kept]).astype(np.float64)
    return [Cloud.of(across, observed), Cloud.of(predicted, observed - predicted)]


def _merged(parts: list[list[Cloud | None]]) -> list[Cloud | None]:
    return [merge_clouds(list(same)) for same in zip(*parts, strict=True)]


def gather_views(model: Model, rows: Any, y: Any, reading: Reading) -> Views:
    source, design, _ = model._predictor.open(rows, reading, y, with_target=True)
    fit, residuals = source.fold(
        design.wanted(True), partial(_clouds, model._predictor, design), _merged
    )
    if fit is None or residuals is None:
        raise InputError("There are no complete rows to draw.")
    return Views(fit, residuals)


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


def draw_fit(model: Model, views: Views, ax: Any, label: str | None = None) -> Any:
    cloud, design = views.fit, model._fitted.design
    _draw_cloud(ax, cloud)
    feature = _only_feature(design)
    if feature is None:
        ends = [cloud.x.least, cloud.x.most]
        ax.plot(ends, ends, color=ORANGE, linewidth=1.5, label=label)
        return finish(ax, "Observed against predicted", f"predicted {model.target}", model.target)
    grid = np.linspace(cloud.x.least, cloud.x.most, 200)
    rows: Any = grid
    if isinstance(design, TableDesign) and design.blueprint.kinds[feature] == "time":
        dated = design.blueprint.units.get(feature) != DURATION
        rows = {feature: (grid * 864e8).astype("datetime64[us]" if dated else "timedelta64[us]")}
        if dated:
            ax.xaxis_date()
            ax.tick_params(axis="x", labelrotation=30)
    method, title = model._fitted.options.method, "The points and the fit"
    if isinstance(method, TotalLeastSquares) and model.names in ([feature], ["x0"]):
        _draw_distances(model, method, cloud, ax)
        intercept, slope = model._fitted.scatter.optimum().high
        ax.plot(
            grid,
            intercept + slope * grid,
            color=INK,
            linewidth=1.2,
            linestyle="--",
            label="ordinary least squares",
        )
        label, title = label or "total least squares", "Distances to the line"
    ax.plot(
        grid,
        model.predict(rows, "nan", missing=() if isinstance(design, TableDesign) else None),
        color=ORANGE,
        linewidth=2,
        label=label,
    )
    return finish(
        ax, title, feature if isinstance(design, TableDesign) else model.names[0], model.target
    )


def _draw_distances(model: Model, method: TotalLeastSquares, cloud: Cloud, ax: Any) -> None:
    """Join each point to its nearest on the line, as the noise measures it."""
    if (
        cloud.points is None
        or cloud.points.shape[1] > _MOST_DISTANCES
        or method.per_row(one_feature=True)
    ):
        return
    (x, y), slope = cloud.points, model.coef[0]
    x_var, y_var = method.x_sd**2, method.y_sd**2
    pull: Array = (y - model.intercept - slope * x) / (y_var + slope**2 * x_var)
    segments = np.array([[x, y], [x + slope * x_var * pull, y - y_var * pull]]).transpose(2, 0, 1)
    ax.add_collection(LineCollection(list(segments), colors=GREY, linewidths=0.7, zorder=0))
    if x_var == y_var and np.ptp(x) / 8 < np.ptp(y) < 2.5 * np.ptp(x):
        ax.set_aspect("equal", adjustable="datalim")  # so that right angles look right


def draw_residuals(model: Model, views: Views, ax: Any, label: str | None = None) -> Any:
    _draw_cloud(ax, views.residuals)
    ax.axhline(0, color=ORANGE, linewidth=1.5, label=label)
    return finish(ax, "Residuals", f"predicted {model.target}", "observed − predicted")
