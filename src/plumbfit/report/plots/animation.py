"""A descent as it happens: the line settling, beside the path over the cost's contours."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation

from plumbfit.engine.curve import Curve
from plumbfit.engine.fit import Fit
from plumbfit.report.plots.cloud import draw_cloud
from plumbfit.report.plots.descent import draw_cost, draw_path, history_of
from plumbfit.report.plots.style import GREY, ORANGE, finish, literal
from plumbfit.report.plots.views import Views

_MOST_FRAMES = 40
_FRAMES_PER_SECOND = 8


class Animation(FuncAnimation):
    def _repr_html_(self) -> str:
        return self.to_jshtml()


def _settling_line(fit: Fit, views: Views, ax: Any) -> Any:
    """Gives the function that shows one record of the history."""
    feature = fit.design.only_feature()
    assert feature
    cloud = views.of["fit"]
    draw_cloud(ax, cloud)
    grid = np.linspace(cloud.x.least, cloud.x.most, 100)
    curves = Curve(fit).under(history_of(fit).parameters, grid)
    low, high = cloud.y.least, cloud.y.most
    span = high - low or 1.0
    # Leave room for where the line starts, unless that would flatten the points.
    low, high = (
        max(min(low, curves[0].min()), low - 2 * span),
        min(max(high, curves[0].max()), high + 2 * span),
    )
    [line] = ax.plot(grid, curves[0], color=ORANGE, linewidth=2)
    ax.set_ylim(low - 0.05 * span, high + 0.05 * span)
    finish(ax, "The points and the line", feature.title, fit.design.target_name)
    return lambda record: line.set_ydata(curves[record])


def _growing(ax: Any) -> Any:
    """The same, for a picture whose first line is the whole run."""
    whole = ax.lines[0]
    points = whole.get_xydata()
    ax.get_legend().remove()
    whole.set(color=GREY, alpha=0.4)
    [line] = ax.plot(
        *points[:1].T, color=ORANGE, linewidth=1.6, marker="o", markevery=[-1], zorder=5
    )
    return lambda record: line.set_data(*points[: record + 1].T)


def animation(
    fit: Fit,
    views: Views,
    figure: Any,
    label: str | None = None,
    terms: Sequence[str] | None = None,
) -> Animation:
    """The cost stands in for the line of several features, or the path of one parameter."""
    history = history_of(fit)
    left, right = figure.subplots(1, 2)
    has_line = fit.design.only_feature() is not None
    has_path = len(fit.terms.names) + fit.design.intercept > 1
    parts = [
        _settling_line(fit, views, left) if has_line else _growing(draw_cost(fit, left, label)),
        _growing(draw_path(fit, right, label, terms) if has_path else draw_cost(fit, right, label)),
    ]
    heading = figure.suptitle(" ")
    name = right.lines[0].get_label()
    # Most of the movement is early, so the frames spread out as the run goes on.
    records = np.unique(np.geomspace(1, len(history), 2 * _MOST_FRAMES).round().astype(int)) - 1
    records = records[np.unique(np.linspace(0, len(records) - 1, _MOST_FRAMES).round().astype(int))]

    def show(record: int) -> list[Any]:
        for part in parts:
            part(record)
        heading.set_text(
            f"{name}:  step {history.steps[record]:,}, cost {history.cost[record]:.4g}"
        )
        literal(heading)
        return []

    show(0)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # so that the axes hold still
    return Animation(
        figure, show, records.tolist(), interval=1000 / _FRAMES_PER_SECOND, repeat_delay=1500
    )


def as_gif(frames: Animation) -> bytes:
    with tempfile.TemporaryDirectory(prefix="plumbfit-") as folder:
        frames.save(path := os.path.join(folder, "descent.gif"), "pillow", dpi=80)
        return Path(path).read_bytes()
