"""Which bounds a caller asked for around predictions, and where the new rows' weights are."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plumbfit.checks import checked_number
from plumbfit.engine.fit import Fit
from plumbfit.engine.roles import Roles, bind_roles, precision_weights, read_role, wanted_by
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


def refusal(fit: Fit, of_mean: bool) -> str | None:
    if not fit.solution.errors or not fit.statistics.df_tests:
        return "This model has no standard errors, so it has no intervals."
    if fit.design.absorbed:
        return (
            "Absorbed effects have no standard errors, so this model has no intervals. For those, "
            "write its factors as C(...)."
        )
    if fit.statistics.perfect:
        return "This model fits perfectly, so it has no noise to make intervals from."
    if not of_mean and fit.spec.method.resists_outliers:
        return (
            f"{fit.title} assumes no shape for the noise, so it has no prediction interval. Bound "
            'the line with kind="mean" (--mean), or new rows with pf.Quantile([0.025, 0.975]) '
            "(--quantile 0.025,0.975)."
        )
    if not of_mean and not fit.spec.method.is_least_squares:
        return (
            "Total least squares has no prediction interval, since a new x is noisy too. Use "
            'kind="mean" (--mean).'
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
        self.refusal = refusal(fit, of_mean)
        self._margins = None
        self._weights = math.inf if weights is None else weights
        self._role = "weights"
        self._uses_own_column = False
        self.roles: Roles = {}
        if self.refusal or not fit.solution.errors:
            return
        self._margins = Margins(fit.statistics, fit.solution.errors, index, critical)
        if not of_mean and weights is None:
            self._role = "weights" if fit.spec.sd is None else "sd"
            own = fit.spec.roles.get(self._role)
            if own == array_column(self._role):
                raise InputError(_GIVE_WEIGHTS.format("Give"))
            self._uses_own_column = own is not None
            self._weights = own or 1.0

    @property
    def reads_weights(self) -> bool:
        return isinstance(self._weights, str)

    def find_weights(self, names: Sequence[str]) -> None:
        """Among a table's columns."""
        if isinstance(self._weights, str):
            self.roles = bind_roles({self._role: self._weights}, names)
        absent = [name for name in wanted_by(self.roles) if loose(name) not in map(loose, names)]
        if self._uses_own_column and absent:
            raise InputError(_GIVE_WEIGHTS.format(f"Add the column {quoted(absent[0])}, give"))

    def fill(self, batch: Batch, block: Block, kept: Array | None, out: Array) -> int:
        """From the predictions in out[0], fill out[1] and out[2]. Counts rows with no variance."""
        if not self._margins:
            out[1:] = np.nan
            return 0
        weights: Any = self._weights
        if isinstance(weights, str):
            given = read_role(self._role, self.roles[self._role], batch, allows_missing=True)
            weights = precision_weights({self._role: given})
            weights = weights if kept is None else weights[kept]
        lacking = 0
        for rows, margin in self._margins.chunks(block, weights):
            lacking += int(np.count_nonzero(np.isnan(margin)))
            np.subtract(out[0, rows], margin, out=out[1, rows])
            np.add(out[0, rows], margin, out=out[2, rows])
        return lacking
