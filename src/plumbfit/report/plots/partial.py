"""One term's part in the fit, with the other terms held at their means."""

from typing import Any

import numpy as np

from plumbfit.design.nesting import as_table_design
from plumbfit.design.restrictions import squeezed
from plumbfit.engine.fit import Fit
from plumbfit.engine.predictor import Predictor
from plumbfit.engine.revisiting import Examined
from plumbfit.errors import InputError
from plumbfit.moments.working import WorkingRows
from plumbfit.native.compiled import Array
from plumbfit.report.plots.cloud import Cloud, draw_cloud
from plumbfit.report.plots.style import ORANGE, finish, literal, shortened
from plumbfit.report.plots.views import Views
from plumbfit.sources.columns import DURATION, Numbers, Text
from plumbfit.words import listed, quoted

_JITTER = 0.5
_GOLDEN = 0.6180339887


class Component:
    """All the terms of one column, of one category, or one other term.

    Called on rows, it gives their part of the fit plus their residuals.
    """

    def __init__(self, fit: Fit, term: str | None) -> None:
        if not fit.has_moments:
            raise InputError("A wide sparse fit does not keep the means of its terms.")
        design = as_table_design(fit.design)
        written = fit.design.written_terms()
        factors = {t.name: {f for p in t.pieces for f in design.pieces[p].factors} for t in written}
        inputs = {name: {c for f in own for c in f.columns()} for name, own in factors.items()}
        asked = written[0].name if term is None and len(written) == 1 else squeezed(str(term))
        named = [t.name for t in written if squeezed(asked) in map(squeezed, (t.name, t.source))]
        named = named or [
            name for name, own in inputs.items() if set(map(squeezed, own)) == {asked}
        ]
        if not named:
            raise InputError(f"A partial plot needs term=, one of {listed(factors, 20)}.")
        self.title = named[0]
        self.category = next((c for c in design.categories if factors[self.title] == {c}), None)
        self.column = None
        plain = [name for name, own in factors.items() if all(map(_is_numeric, own))]
        if fit.design.allows_missing and self.title in plain and len(inputs[self.title]) == 1:
            [self.column] = inputs[self.title]
            named = [name for name in plain if inputs[name] == {self.column}]
            self.title = self.column
        else:
            named = named[:1]
        groups = fit.groups(fit.terms.labels[:-1])
        self.places = [at for group in groups if group.name in named for at in group.columns]
        if len(self.places) != 1 and not self.column and not self.category:
            raise InputError(
                f"{quoted(self.title)} has several columns and inputs, so no one axis."
            )
        self.levels = (
            fit.tally.counts.levels[self.category.name].ordered(self.category)
            if self.category
            else []
        )
        self.rows = WorkingRows(fit.scatter, Predictor(fit).index)
        self.units = fit.scatter.units
        self.means = fit.scatter.mean.high
        self.shares = np.zeros(len(self.means))
        self.shares[self.places] = fit.scatter.slopes(fit.solution.parameters).high[self.places]

    def __call__(self, rows: Examined) -> Cloud | None:
        block, _, _, values = rows.encoded
        part = self.units.data_target(self.rows.mixture(block, self.shares, self.means[-1]))
        if self.column:
            across = values.numbers[self.column].values.astype(np.float64)
        elif self.category:
            labels = values.labels[self.category.name]
            places = {label.lower(): at for at, label in enumerate(self.levels)} | {
                label: at for at, label in enumerate(self.levels)
            }
            across = np.array([places.get(x, places.get(x.lower(), -1)) for x in labels.labels])[
                labels.codes
            ]
            across = across + _JITTER * (np.arange(block.rows) * _GOLDEN % 1 - 0.5)
        else:
            own = np.zeros(len(self.means))
            own[self.places] = 1.0
            across = self.rows.mixture(block, own, self.means[self.places[0]]) * self.scale()
        return Cloud.of(across, part + rows.residuals)

    def scale(self) -> float:
        """From the working units of its one column to the data's."""
        return float(self.units.data_columns(1.0)[self.places[0]])


def _is_numeric(factor: Any) -> bool:
    return hasattr(factor, "walk") and not any(part.is_derived for part in factor.walk())


def _centred_terms(fit: Fit, component: Component, grid: Array) -> Array:
    """(its columns, grid), in working units. The other inputs get stand-in values."""
    if not component.column and not component.category:
        return np.array([grid / component.scale() - component.means[component.places]])
    design = as_table_design(fit.design)
    values = design.stand_ins(len(grid))
    if component.category:
        values.labels[component.category.name] = Text(grid.astype(np.int64), component.levels)
    elif component.column:
        values.numbers[component.column] = Numbers(grid)
    with np.errstate(all="ignore"):
        centred: Array = component.rows.centred(design.block(values, False, None))[component.places]
    return centred


def draw_partial(
    fit: Fit,
    views: Views,
    ax: Any,
    label: str | None = None,
    *,
    component: Component,
    level: float = 0.95,
) -> Any:
    cloud = views.of["partial"]
    draw_cloud(ax, cloud)
    scatter, statistics = fit.scatter, fit.statistics
    grid = np.linspace(cloud.x.least, cloud.x.most, 200)
    grid = np.arange(len(component.levels), dtype=float) if component.category else grid
    centred = _centred_terms(fit, component, grid)
    curve = scatter.units.data_target(
        component.means[-1] + component.shares[component.places] @ centred
    )
    margin = curve * np.nan
    if statistics.errors and not statistics.perfect:
        whitened = scatter.factor.whitener()[:, component.places] @ centred
        whitened = np.vstack(
            [np.full((int(scatter.intercept), len(grid)), scatter.weight**-0.5), whitened]
        )
        spread = np.sqrt(statistics.errors.variances(whitened, statistics.residual_variance))
        margin = scatter.units.data_target(spread) * statistics.critical_value(level)
    band = f"{100 * level:g}% for the mean" if np.isfinite(margin).any() else None
    if component.category:
        ax.vlines(grid, curve - margin, curve + margin, color=ORANGE, linewidth=2, label=band)
        ax.plot(grid, curve, "_", color=ORANGE, markersize=18, markeredgewidth=2, label=label)
        every = -(-len(grid) // 24)
        ax.set_xticks(
            grid[::every], map(shortened, component.levels[::every]), rotation=45 * (len(grid) > 7)
        )
        for text in ax.get_xticklabels():
            literal(text)
    else:
        ax.plot(grid, curve, color=ORANGE, linewidth=2, label=label)
        ax.fill_between(
            grid, curve - margin, curve + margin, color=ORANGE, alpha=0.25, linewidth=0, label=band
        )
    blueprint = as_table_design(fit.design).blueprint
    if (
        blueprint.kinds.get(component.column or "") == "time"
        and blueprint.units.get(component.title) != DURATION
    ):
        ax.xaxis_date()
        ax.tick_params(axis="x", labelrotation=30)
    held = "their means" if scatter.intercept else "zero"
    return finish(
        ax, f"With the other terms held at {held}", component.title, fit.design.target_name
    )
