"""One term's part in the fit, with the other terms held at their means."""

from typing import Any

import numpy as np

from plumbfit.design.formula.expressions import Category, Expression, Factor
from plumbfit.design.nesting import as_table_design
from plumbfit.design.restrictions import squeezed
from plumbfit.engine.fit import Fit
from plumbfit.engine.predictor import Predictor
from plumbfit.engine.revisiting import Examined
from plumbfit.errors import InputError
from plumbfit.inference.contribution import Contribution
from plumbfit.moments.block import Block
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.report.plots.cloud import Cloud, draw_cloud
from plumbfit.report.plots.style import ORANGE, finish, literal, shortened
from plumbfit.report.plots.views import Views
from plumbfit.sources.columns import Numbers, Text
from plumbfit.words import listed, quoted

_JITTER = 0.5
_GOLDEN = 0.6180339887  # whose multiples spread evenly, with no random numbers
_MOST_TICKS = 24


class Component:
    """A term of one column, drawn against its own value. It is a `View`."""

    def __init__(self, fit: Fit, title: str, terms: list[str]) -> None:
        groups = fit.groups(fit.terms.labels[:-1])
        self.title = title
        places = [at for group in groups if group.name in terms for at in group.columns]
        self.labels = tuple(fit.terms.labels[at] for at in places)
        scatter = fit.scatter
        if fit.absorption:  # whose effects are held at their mean too
            scatter = Scatter(fit.absorption.observed, scatter.labels, intercept=True)
        self.contribution = Contribution(
            scatter, fit.solution.parameters, Predictor(fit).index, places
        )
        self._design = as_table_design(fit.design)

    def __call__(self, rows: Examined) -> Cloud | None:
        part = self.contribution.on_rows(rows.encoded.block)
        return Cloud.of(self._across(rows), part + rows.residuals)

    def _across(self, rows: Examined) -> Array:
        return self.contribution.first_term(rows.encoded.block)

    def along(self, cloud: Cloud) -> tuple[Array, Block]:
        """(a grid, its terms there)."""
        grid = np.linspace(cloud.x.least, cloud.x.most, 200)
        return grid, Block(len(grid), [grid], self.labels, (0.0,))

    def draw(self, ax: Any, grid: Array, curve: Array, margin: Array, labels: list[Any]) -> None:
        ax.plot(grid, curve, color=ORANGE, linewidth=2, label=labels[0])
        style = {"color": ORANGE, "alpha": 0.25, "linewidth": 0}
        ax.fill_between(grid, curve - margin, curve + margin, label=labels[1], **style)


class _OfColumn(Component):
    """All the terms that are made of one numeric column, which is its title."""

    def _across(self, rows: Examined) -> Array:
        return rows.encoded.values.numbers[self.title].values.astype(np.float64)

    def along(self, cloud: Cloud) -> tuple[Array, Block]:
        grid = np.linspace(cloud.x.least, cloud.x.most, 200)
        values = self._design.stand_ins(len(grid))
        values.numbers[self.title] = Numbers(grid)
        return grid, self._design.block(values, False, None)

    def draw(self, ax: Any, grid: Array, curve: Array, margin: Array, labels: list[Any]) -> None:
        super().draw(ax, grid, curve, margin, labels)
        if self._design.blueprint.holds_dates(self.title):
            ax.xaxis_date()
            ax.tick_params(axis="x", labelrotation=30)


class _OfCategory(Component):
    def __init__(self, fit: Fit, category: Category) -> None:
        super().__init__(fit, category.name, [category.name])
        self._levels = fit.tally.counts.levels[category.name].ordered(category)

    def _across(self, rows: Examined) -> Array:
        column = rows.encoded.values.labels[self.title]
        places = {level: at for at, level in enumerate(self._levels)}
        in_any_case = {level.lower(): at for level, at in places.items()}  # for true and TRUE
        own = [places.get(label, in_any_case.get(label.lower(), -1)) for label in column.labels]
        jitter = _JITTER * (np.arange(len(column.codes)) * _GOLDEN % 1 - 0.5)
        across: Array = np.array(own)[column.codes] + jitter
        return across

    def along(self, cloud: Cloud) -> tuple[Array, Block]:
        grid = np.arange(len(self._levels))
        values = self._design.stand_ins(len(grid))
        values.labels[self.title] = Text(grid, self._levels)
        return grid, self._design.block(values, False, None)

    def draw(self, ax: Any, grid: Array, curve: Array, margin: Array, labels: list[Any]) -> None:
        ax.vlines(grid, curve - margin, curve + margin, color=ORANGE, linewidth=2, label=labels[1])
        ax.plot(grid, curve, "_", color=ORANGE, markersize=18, markeredgewidth=2, label=labels[0])
        every = -(-len(grid) // _MOST_TICKS)
        names = list(map(shortened, self._levels[::every]))
        ax.set_xticks(grid[::every], names, rotation=45 * (len(grid) > 7))
        for text in ax.get_xticklabels():
            literal(text)


def _only_column(factors: set[Factor]) -> str | None:
    """The one numeric column that these are made of, if there is just one."""
    expressions = [factor for factor in factors if isinstance(factor, Expression)]
    is_derived = any(part.is_derived for each in expressions for part in each.walk())
    columns = {name for each in expressions for name in each.columns()}
    is_plain = len(expressions) == len(factors) and not is_derived
    return columns.pop() if is_plain and len(columns) == 1 else None


def component_of(fit: Fit, asked: str | None) -> Component:
    """By the name of a formula term, or of a column."""
    if not fit.has_moments:
        raise InputError("A wide sparse fit does not keep the means of its terms.")
    pieces = as_table_design(fit.design).pieces
    terms = fit.design.written_terms()
    factors = {term.name: {f for at in term.pieces for f in pieces[at].factors} for term in terms}
    columns = {name: _only_column(own) for name, own in factors.items()}
    spellings = {column: name for name, column in columns.items() if column}
    spellings |= {spelling: term.name for term in terms for spelling in (term.source, term.name)}
    if asked is None and len(terms) == 1:
        asked = terms[0].name
    name = next(
        (own for key, own in spellings.items() if squeezed(key) == squeezed(str(asked))), None
    )
    if name is None:
        raise InputError(f"A partial plot needs term=, one of {listed(factors, 20)}.")
    if (column := columns[name]) and fit.design.allows_missing:
        return _OfColumn(fit, column, [other for other in columns if columns[other] == column])
    if len(factors[name]) == 1 and isinstance(category := min(factors[name]), Category):
        return _OfCategory(fit, category)
    component = Component(fit, name, [name])
    if len(component.labels) != 1:
        raise InputError(f"{quoted(name)} has several columns and inputs, so it has no one axis.")
    return component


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
    grid, block = component.along(cloud)
    curve, margin = component.contribution.curve(fit.statistics, block, level)
    subject = "the change from the mean" if fit.absorption else "the mean"
    band = f"{100 * level:g}% for {subject}" if np.isfinite(margin).any() else None
    component.draw(ax, grid, curve, margin, [label, band])
    held_at = "their means" if fit.design.intercept or fit.absorption else "zero"
    title = f"With the other terms held at {held_at}"
    return finish(ax, title, component.title, fit.design.target_name)
