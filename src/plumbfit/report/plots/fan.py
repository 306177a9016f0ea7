"""Several quantiles through the points."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from plumbfit.engine.curve import Curve
from plumbfit.engine.encoding import Encoder
from plumbfit.engine.fit import Fit
from plumbfit.engine.many.family import Family
from plumbfit.errors import InputError
from plumbfit.report.plots.cloud import Cloud, draw_cloud
from plumbfit.report.plots.rows import across_feature
from plumbfit.report.plots.style import ORANGE, Draw, finish
from plumbfit.report.plots.views import VIEWS, Views
from plumbfit.sources.batch import Source

_MOST_NAMED = 11  # lines


def has_fan(family: Family) -> bool:
    return bool(family.spec.method.variants and not family.groups and family.design.only_feature())


def _draw_fan(fits: dict[float, Fit], cloud: Cloud, ax: Any) -> Any:
    design = next(iter(fits.values())).design
    feature = design.only_feature()
    assert feature
    draw_cloud(ax, cloud)
    grid = across_feature(feature, cloud, ax)
    curves = {quantile: Curve(fit).values(grid) for quantile, fit in sorted(fits.items())}
    lines = list(curves.values())
    for lower, upper in zip(lines[: len(lines) // 2], lines[::-1], strict=False):
        ax.fill_between(grid, lower, upper, color=ORANGE, alpha=0.8 / (len(lines) + 2), linewidth=0)
    step = -(-len(lines) // _MOST_NAMED)
    for quantile, line in list(curves.items())[::step]:
        ax.plot(grid, line, color=ORANGE, linewidth=2 if quantile == 0.5 else 0.9)
        for last in np.flatnonzero(np.isfinite(line))[-1:]:
            ax.text(grid[last], line[last], f" {quantile:g}", va="center", fontsize=8)
    return finish(ax, "The points and their quantiles", feature.title, design.target_name)


def fan_picture(family: Family, opened: Callable[[Fit], tuple[Source, Encoder]]) -> Draw:
    if not has_fan(family):
        raise InputError(
            "Only several quantiles of one numeric feature, without groups, are drawn through the "
            "rows. Leave the rows out to draw the coefficients, or plot one of the models."
        )
    fits = dict(zip(family.last_keys, family.parts[0], strict=True))
    first = family.parts[0][0]
    views = Views(first, *opened(first), {"fit": VIEWS["fit"]})
    return partial(_draw_fan, fits, views.of["fit"])
