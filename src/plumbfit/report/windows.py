"""The table of windows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from plumbfit.engine.many.groups import key_titles
from plumbfit.engine.roles import title_of
from plumbfit.engine.windows.layout import Layout, Placed
from plumbfit.engine.windows.rolling import Chunk, Rolling
from plumbfit.moments.passes import TIME
from plumbfit.native.compiled import Array
from plumbfit.report.table import Table, apart_from

_FIGURES = "r_squared", "n_rows"


def column_names(parameters: Sequence[str]) -> list[str]:
    own = {*_FIGURES, *(f"{name}_stderr" for name in parameters)}
    names = [apart_from(own, name) for name in parameters]
    return [*names, *(f"{name}_stderr" for name in names), *_FIGURES]


def window_columns(parameters: Sequence[str], values: Array) -> dict[str, Array]:
    """From what `WindowSolver` gives."""
    arrays = [*values[:-2], values[-1].astype(np.int64)]
    return dict(zip(column_names(parameters), arrays, strict=True))


class WindowTable(Table):
    """A row for each input row: the estimates of its window, their errors, R² and its rows."""

    def __init__(self, rolling: Rolling, chunks: Iterable[Chunk]) -> None:
        placed = []
        parts = []
        rows = 0
        for _, values, line in chunks:
            placed.append(Placed(rows, line.positions, line.groups, line.times))
            parts.append(values)
            rows += values.shape[1]
        values = parts[0] if len(parts) == 1 else np.hstack(parts)
        notes = [note.text for note in (*rolling.notes, *rolling.job.design.notes())]
        super().__init__(window_columns(rolling.names, values), notes)
        roles = rolling.encoder.roles
        time = title_of(roles[TIME]) if TIME in roles else None
        is_equivariant = rolling.job.spec.is_equivariant
        self._layout = Layout(
            rolling.window, time, key_titles(roles), is_equivariant, placed, values[-2]
        )

    def pictures(self, *choices: Any) -> list[Any]:
        """What `plot` draws, for other figures."""
        from plumbfit.report.plots.windows import window_pictures

        return window_pictures(self._columns, self._layout, *choices)

    def plot(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        level: float = 0.95,
        keys: Sequence[Any] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw each coefficient over time, with its band. Gives the axes, or an array of them.

        `terms` picks some. With groups, each has a line: the first few, or those in `keys`.
        """
        from plumbfit.report.plots.many import on_own_axes

        return on_own_axes(self.pictures(terms, level, keys), ax, over_time=True)
