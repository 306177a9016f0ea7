"""Which bounds a caller asked for around predictions, and where the new rows' weights are."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plumbfit.checks import checked_number
from plumbfit.engine.fit import Fit
from plumbfit.engine.roles import read_role
from plumbfit.engine.spec import array_column, name_columns
from plumbfit.errors import InputError
from plumbfit.inference.margins import Margins
from plumbfit.moments.block import Block, Label
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch
from plumbfit.sources.names import loose
from plumbfit.words import quoted

_GIVE_WEIGHTS = (
    "This model is weighted, so a new row's noise depends on its weight. {} the new rows' weights "
    'with weights= (--weights), or bound the fitted mean with kind="mean" (--mean).'
)


def _refusal(fit: Fit, of_mean: bool) -> str | None:
    if not fit.solution.errors or not fit.statistics.df_resid:
        return "This model has no standard errors, so it has no intervals."
    if fit.statistics.perfect:
        return "This model fits perfectly, so it has no noise to make intervals from."
    if not of_mean and fit.solution.chi2 is not None:
        return (
            "Total least squares has no prediction interval, since a new x is noisy too. Use "
            'kind="mean".'
        )
    return None


def split_weights(weights: Any) -> tuple[float | str | None, dict[str, Any]]:
    """(a number, a column's name or None; the array that goes under that name, if any)."""
    if weights is None:
        return None, {}
    if isinstance(weights, numbers.Real):
        return checked_number(weights, "weights", inclusive=False), {}
    names, arrays = name_columns({"weights": weights})
    return names["weights"], arrays


class Intervals:
    """For new rows or, with the kind "mean", for the fitted mean."""

    def __init__(
        self,
        fit: Fit,
        index: Mapping[Label, int],
        level: float,
        kind: str,
        weights: float | str | None,
    ) -> None:
        if kind not in {"prediction", "mean"}:
            raise InputError(f'kind must be "prediction" or "mean", not {kind!r}.')
        of_mean = kind == "mean"
        if of_mean and weights is not None:
            raise InputError("An interval for the mean does not depend on weights. Leave them out.")
        critical = fit.statistics.critical_value(level)
        self.refusal = _refusal(fit, of_mean)
        self._margins = None
        self._weights = math.inf if weights is None else weights
        self._uses_own_column = False
        if self.refusal or not fit.solution.errors:
            return
        self._margins = Margins(fit.statistics, fit.solution.errors, index, critical)
        if not of_mean and weights is None:
            if fit.spec.weights == array_column("weights"):
                raise InputError(_GIVE_WEIGHTS.format("Give"))
            self._uses_own_column = fit.spec.weights is not None
            self._weights = fit.spec.weights or 1.0

    @property
    def roles(self) -> dict[str, str]:
        return {"weights": self._weights} if isinstance(self._weights, str) else {}

    def check_has_weights(self, names: Sequence[str]) -> None:
        if self._uses_own_column and loose(str(self._weights)) not in map(loose, names):
            raise InputError(_GIVE_WEIGHTS.format(f"Add the column {quoted(self._weights)}, give"))

    def fill(self, batch: Batch, block: Block, kept: Array | None, out: Array) -> int:
        """From the predictions in out[0], fill out[1] and out[2]. Counts rows with no variance."""
        if not self._margins:
            out[1:] = np.nan
            return 0
        weights: Any = self._weights
        if isinstance(weights, str):
            weights = read_role("weights", weights, batch, allows_missing=True)
            weights = weights if kept is None else weights[kept]
        lacking = 0
        for rows, margin in self._margins.chunks(block, weights):
            lacking += int(np.count_nonzero(np.isnan(margin)))
            np.subtract(out[0, rows], margin, out=out[1, rows])
            np.add(out[0, rows], margin, out=out[2, rows])
        return lacking
