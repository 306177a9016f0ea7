"""Choosing which pictures to draw."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from plumbfit.engine.encoding import Encoder
from plumbfit.engine.fit import Fit
from plumbfit.engine.revisiting import reopen
from plumbfit.engine.spec import UPDATE_KEYWORDS
from plumbfit.errors import InputError
from plumbfit.report.plots import residuals
from plumbfit.report.plots.animation import animation
from plumbfit.report.plots.descent import draw_cost, draw_path, history_of
from plumbfit.report.plots.estimates import draw_coefficients, draw_cross_validation
from plumbfit.report.plots.partial import component_of, draw_partial
from plumbfit.report.plots.rows import draw_fit
from plumbfit.report.plots.style import Draw
from plumbfit.report.plots.views import VIEWS, View, Views
from plumbfit.sources.batch import Source
from plumbfit.words import listed

_OF_ROWS: dict[str, Callable[..., Any]] = {
    "fit": draw_fit,
    "residuals": residuals.draw_residuals,
    "qq": residuals.draw_qq,
    "scale": residuals.draw_scale,
    "leverage": residuals.draw_leverage,
    "partial": draw_partial,
    "animation": animation,
}
_OF_MODEL: dict[str, Callable[..., Any]] = {
    "cost": draw_cost,
    "path": draw_path,
    "cv": draw_cross_validation,
    "coefficients": draw_coefficients,
}
PANEL_SIZE = 5.4, 4.0
WIDE_SIZE = 2 * PANEL_SIZE[0], PANEL_SIZE[1]


def _view_for(fit: Fit, kind: str, options: dict[str, Any]) -> dict[str, View]:
    """A partial plot's `term` becomes its `component`, among the options."""
    if kind == "partial":
        options["component"] = component_of(fit, options.pop("term", None))
        return {kind: options["component"]}
    if kind == "animation":
        history_of(fit)
        return {"fit": VIEWS["fit"]}
    if kind == "leverage" and not fit.has_leverage:
        raise InputError(
            "Leverage is that of plain least squares, with one absorbed factor at most, so this "
            "model has none."
        )
    return {kind: VIEWS[kind]}


def drawing(
    fit: Fit, kind: str, opened: Callable[[], tuple[Source, Encoder]], **options: Any
) -> Draw:
    """For an animation, it takes a figure rather than axes."""
    draw = (_OF_ROWS | _OF_MODEL).get(kind)
    if draw is None:
        raise InputError(
            f"kind must be one of {listed([*_OF_ROWS, *_OF_MODEL], 20)}, not {kind!r}."
        )
    taken = {*inspect.signature(draw).parameters, *["term"] * (kind == "partial")}
    for name in options.keys() - (taken - {"fit", "views", "ax", "figure", "component"}):
        raise InputError(f'kind="{kind}" does not take {name}, so leave it out.')
    if kind in _OF_MODEL:
        return partial(draw, fit, **options)
    views = _view_for(fit, kind, options)
    return partial(draw, fit, Views(fit, *opened(), views), **options)


def plot(fit: Fit, rows: Any, y: Any, kind: str | None, ax: Any, **options: Any) -> Any:
    default = "cost" if fit.solution.progress else "coefficients"
    kind = kind or ("partial" if "term" in options else default if rows is None else "fit")
    if kind in _OF_MODEL and (rows is not None or y is not None):
        raise InputError(f'kind="{kind}" draws the model alone, so leave out the rows.')
    if kind in _OF_ROWS and rows is None:
        raise InputError(
            f'A model holds no rows, so kind="{kind}" needs them again: plot(X, y) or plot(table).'
        )
    if kind == "animation" and ax is not None:
        raise InputError("An animation makes a figure of its own, so leave out ax.")
    keywords = {
        name: options.pop(name) for name in UPDATE_KEYWORDS if name in options and kind in _OF_ROWS
    }
    draw = drawing(fit, kind, partial(reopen, fit, rows, y, keywords), **options)
    if ax is not None:
        return draw(ax)
    from matplotlib import pyplot

    if kind == "animation":
        return draw(pyplot.figure(figsize=WIDE_SIZE, layout="constrained"))
    return draw(pyplot.subplots(figsize=PANEL_SIZE, layout="constrained")[1])


def diagnostics(fit: Fit, source: Source, encoder: Encoder) -> list[Draw]:
    """The pictures that suit a model. A descent that failed shows only how it went."""
    progress = fit.solution.progress
    suitable = {
        "cost": progress,
        "path": progress and len(fit.terms.names) + fit.design.intercept > 1,
        "cv": fit.solution.shrinkage and fit.spec.cross_validates,
    }
    of_model: list[Draw] = [
        partial(_OF_MODEL[kind], fit) for kind, suits in suitable.items() if suits
    ]
    if progress and progress.has_failed:
        return of_model
    has_noise = fit.has_leverage and (not progress or progress.converged)
    views = Views(
        fit,
        source,
        encoder,
        VIEWS if has_noise else {kind: VIEWS[kind] for kind in ("fit", "residuals")},
    )
    kinds = [kind for kind, view in views.of.items() if view is not None]
    if fit.statistics.perfect:
        kinds = kinds[:2]
    return [*(partial(_OF_ROWS[kind], fit, views) for kind in kinds), *of_model]


def panels(pictures: list[Draw]) -> Figure:
    """One figure with the pictures in two columns."""
    columns = min(len(pictures), 2)
    rows = -(-len(pictures) // columns)
    figure = Figure((columns * PANEL_SIZE[0], rows * PANEL_SIZE[1]), layout="constrained")
    for number, draw in enumerate(pictures, 1):
        draw(figure.add_subplot(rows, columns, number))
    return figure
