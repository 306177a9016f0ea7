"""Coefficients over time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plumbfit.engine.many.groups import Groups
from plumbfit.engine.windows.layout import Layout
from plumbfit.engine.windows.line import CARRIED
from plumbfit.errors import InputError
from plumbfit.inference.statistics import critical_value
from plumbfit.moments.concatenation import concatenate_role
from plumbfit.native.compiled import Array
from plumbfit.report.plots.style import BLUE, ORANGE, Draw, chosen_terms, finish, shortened
from plumbfit.sources.cells.keys import joined_in_order

_COLOURS = BLUE, ORANGE, "#2f8f5b", "#8d55b0", "#b8912a", "#5c636e"
_MOST_POINTS = 4000  # on a line


class _Series(NamedTuple):
    label: str | None
    rows: Array  # of the table, in time order
    across: Array


def _series(layout: Layout, keys: Sequence[Any] | None) -> tuple[list[_Series], str]:
    """With words for the groups that are left out."""
    placed = layout.placed
    is_new = np.concatenate([own.positions != CARRIED for own in placed])
    rows = np.concatenate([own.positions + own.first for own in placed])[is_new]
    across = rows
    if layout.time is not None:
        times = concatenate_role([own.times for own in placed])[is_new]
        across = times.values if times.clock is None else times.clock.astype("M8[us]")
    if not layout.key_titles:
        if keys is not None:
            raise InputError("keys picks groups, so it goes with by.")
        return [_Series(None, rows, across)], ""
    distinct, codes = concatenate_role([own.groups for own in placed])[is_new].distinct()
    in_order, [ranks] = joined_in_order([distinct])
    groups = Groups(in_order, layout.key_titles)
    numbers = list(range(min(len(groups), len(_COLOURS))))
    if keys is not None:
        wanted = keys if isinstance(keys, list) else [keys]
        numbers = [groups.find(key if isinstance(key, tuple) else (key,)) for key in wanted]
        if -1 in numbers:
            raise InputError(f"No group has the key {wanted[numbers.index(-1)]!r}.")
    series = []
    for number in numbers:
        own = ranks[codes] == number
        label = shortened(", ".join(map(str, groups.key(number))))
        series.append(_Series(label, rows[own], across[own]))
    return series, f", for {len(series)} of {len(groups):,} groups" * (len(series) < len(groups))


def _thinned(values: Array) -> Array:
    """The places of the least and the greatest in each short run, and of any gap."""
    if len(values) <= _MOST_POINTS:
        return np.arange(len(values))
    step = -(-3 * len(values) // _MOST_POINTS)
    runs = np.pad(values, (0, -len(values) % step), "edge").reshape(-1, step)
    gaps = np.isnan(runs)
    picks = (
        np.where(gaps, np.inf, runs).argmin(1),
        np.where(gaps, -np.inf, runs).argmax(1),
        gaps.argmax(1),
    )
    return np.unique(np.minimum(np.array(picks) + step * np.arange(len(runs)), len(values) - 1))


def _draw_term(
    estimates: Array, stderr: Array, layout: Layout, series: list[_Series], level: float,
    labels: tuple[str, str, bool], ax: Any,
) -> Any:  # fmt: skip
    name, title, has_legend = labels
    edges = []
    for number, (label, rows, across) in enumerate(series):
        shown = _thinned(estimates[rows])
        rows, across = rows[shown], across[shown]
        margins = critical_value(level, layout.df[rows]) * stderr[rows]
        is_dependent = (estimates[rows] == 0) & np.isnan(stderr[rows]) & layout.is_equivariant
        line = np.where(is_dependent, np.nan, estimates[rows])
        colour = _COLOURS[number % len(_COLOURS)]
        ax.plot(across, line, color=colour, linewidth=1.2, label=label if has_legend else None)
        ax.fill_between(
            across, line - margins, line + margins, color=colour, alpha=0.2, linewidth=0
        )
        edges += [line, line - margins, line + margins]
    # The first few windows' bands can be a hundred times as wide as the others.
    known = np.concatenate(edges)
    known = known[np.isfinite(known)]
    if len(known) and np.ptp(bulk := np.quantile(known, [0.02, 0.98])) > 1e-12 * abs(bulk).max():
        lowest, highest = ax.get_ylim()
        ax.set_ylim(max(lowest, bulk[0] - np.ptp(bulk)), min(highest, bulk[1] + np.ptp(bulk)))
    return finish(ax, title, layout.time or "row", name)


def window_pictures(
    columns: dict[str, Array],
    layout: Layout,
    terms: str | Sequence[str] | None = None,
    level: float = 0.95,
    keys: Sequence[Any] | None = None,
) -> list[Draw]:
    critical_value(level, 1.0)
    series, left_out = _series(layout, keys)
    names = chosen_terms(list(columns)[: len(columns) // 2 - 1], terms)
    windows = "Expanding windows" if layout.window.expands else f"Windows of {layout.window.text}"
    pictures: list[Draw] = []
    for name in names:
        stderr = columns[f"{name}_stderr"]
        bands = f", with {100 * level:g}% bands" * bool(np.isfinite(stderr).any())
        labels = name, (windows + bands + left_out) * (not pictures), not pictures
        pictures.append(partial(_draw_term, columns[name], stderr, layout, series, level, labels))
    return pictures
