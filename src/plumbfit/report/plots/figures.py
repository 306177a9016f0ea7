"""Choosing which pictures to draw."""

from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from plumbfit.engine.encoding import Encoder
from plumbfit.engine.fit import Fit
from plumbfit.engine.predictor import Predictor
from plumbfit.errors import InputError
from plumbfit.report.plots.descent import draw_cost, draw_path
from plumbfit.report.plots.estimates import draw_coefficients, draw_cross_validation
from plumbfit.report.plots.rows import Views, draw_fit, draw_residuals, gather_views
from plumbfit.words import listed

_OF_ROWS = {"fit": draw_fit, "residuals": draw_residuals}
_OF_MODEL: dict[str, Callable[..., Any]] = {
    "cost": draw_cost,
    "path": draw_path,
    "cv": draw_cross_validation,
    "coefficients": draw_coefficients,
}
PANEL_SIZE = 5.4, 4.0


def plot(
    fit: Fit, rows: Any, y: Any, kind: str | None, ax: Any, label: str | None = None, **options: Any
) -> Any:
    kind = kind or (
        "fit" if rows is not None else "cost" if fit.solution.progress else "coefficients"
    )
    if kind in _OF_MODEL:
        if rows is not None or y is not None:
            raise InputError(f'kind="{kind}" draws the model alone, so leave out the rows.')
        draw = partial(_OF_MODEL[kind], fit, **options)
    elif kind not in _OF_ROWS:
        raise InputError(f"kind must be one of {listed([*_OF_ROWS, *_OF_MODEL])}, not {kind!r}.")
    elif rows is None:
        raise InputError(
            f'A model holds no rows, so kind="{kind}" needs them again: plot(X, y) or plot(table).'
        )
    else:
        source, design = Predictor(fit).open(rows, y, {}, options, with_target=True)
        draw = partial(_OF_ROWS[kind], fit, gather_views(fit, source, Encoder(design, {})))
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=PANEL_SIZE, layout="constrained")
    return draw(ax, label)


def diagnostics(fit: Fit, views: Views) -> dict[str, Callable[[Any], Any]]:
    """The pictures that suit a model, each as a function of the axes to draw on."""
    pictures: dict[str, Callable[[Any], Any]] = {
        kind: partial(draw, fit, views) for kind, draw in _OF_ROWS.items()
    }
    suitable = {
        "cost": fit.solution.progress,
        "path": fit.solution.progress and len(fit.terms.names) + fit.design.intercept > 1,
        "cv": fit.spec.cross_validates,
    }
    return pictures | {
        kind: partial(_OF_MODEL[kind], fit) for kind, suits in suitable.items() if suits
    }


def panels(pictures: list[Callable[[Any], Any]]) -> Figure:
    """One figure with the pictures in two columns."""
    rows = -(-len(pictures) // 2)
    figure = Figure((2 * PANEL_SIZE[0], rows * PANEL_SIZE[1]), layout="constrained")
    for number, draw in enumerate(pictures, 1):
        draw(figure.add_subplot(rows, 2, number))
    return figure
