"""Each row's residual and influence."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from plumbfit.engine.fit import Fit
from plumbfit.engine.revisiting import (
    ROLES_OF_A_FIT,
    Examiner,
    Totals,
    merge_totals,
    reopen,
    warn_of,
)
from plumbfit.errors import warn
from plumbfit.moments.passes import chained
from plumbfit.native.compiled import Array
from plumbfit.native.threads import ordered_map
from plumbfit.sources.batch import Batch

_COLUMNS = "fitted", "residual", "standardized", "studentized", "leverage", "cooks_distance"
Part = tuple[Array, Totals]  # (columns, rows), with NaN for a row that does not count


def column_names(fit: Fit) -> tuple[str, ...]:
    return (*_COLUMNS, "weight") if fit.solution.downweighting else _COLUMNS


def _diagnosed(examiner: Examiner, batch: Batch) -> Part:
    rows = examiner.examine(batch)
    columns = rows.fitted, rows.residuals, rows.standardized, rows.studentized()
    weights = [examiner.downweighting.weights(rows.weighted)] if examiner.downweighting else []
    table = np.array([*columns, rows.leverage, rows.cooks_distance(), *weights])
    if rows.encoded.kept is not None:
        whole = np.full((len(table), batch.rows), np.nan)
        whole[:, rows.encoded.kept] = table
        table = whole
    return table, rows.totals()


def _listed(examiner: Examiner, batch: Batch) -> list[Part]:
    return [_diagnosed(examiner, batch)]


class Diagnosis:
    def __init__(self, fit: Fit, data: Any, y: Any, keywords: Mapping[str, Any]) -> None:
        self._fit = fit
        self._source, encoder = reopen(fit, data, y, keywords, needed=ROLES_OF_A_FIT)
        self._examiner = Examiner(fit, encoder)

    def columns(self) -> dict[str, Array]:
        work = partial(_listed, self._examiner)
        tables, totals = zip(
            *self._source.fold(self._examiner.encoder.wanted(), work, chained), strict=True
        )
        self._warn(merge_totals(totals))
        return dict(zip(column_names(self._fit), np.hstack(tables), strict=True))

    def stream(self, also: list[str]) -> Iterator[tuple[Batch, Array]]:
        """Each batch with its results. The columns named in `also` are read too."""
        batches = self._source.batches(
            {**self._examiner.encoder.wanted(), **dict.fromkeys(also, True)}
        )
        totals = Totals(0, 0.0, ())
        for batch, (table, own) in ordered_map(
            lambda b: (b, _diagnosed(self._examiner, b)), batches
        ):
            totals = merge_totals([totals, own])
            yield batch, table
        self._warn(totals)

    def _warn(self, totals: Totals) -> None:
        caution = "Only `fitted` and `residual` hold for a row that was not among those."
        if self._examiner.downweighting:  # whose weights stand in for influence
            caution = ""
        elif not self._examiner.has_leverage:
            caution = ""
            warn(
                "Leverage and influence are those of plain least squares, with one absorbed factor "
                "at most, so here they are NaN."
            )
        elif self._examiner.sigma != self._examiner.sigma:
            warn("The fit is perfect, so there is no noise to standardise its residuals by.")
        warn_of(totals, self._fit, caution)
