"""The bounds around predictions."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.model.inference import Inference
from plumbfit.model.predictor import Predictor
from plumbfit.moments.block import Block
from plumbfit.moments.compiled import Array
from plumbfit.pipeline.fitted import Fitted
from plumbfit.pipeline.roles import read_role, split_roles
from plumbfit.solvers.base import checked_number
from plumbfit.solvers.whitening import Whitening
from plumbfit.sources.batch import Batch
from plumbfit.sources.names import loose
from plumbfit.words import quoted

_GIVE_WEIGHTS = (
    "This model is weighted, so a new row's noise depends on its weight. {} the new rows' "
    'weights with weights= (--weights), or bound the fitted mean with kind="mean" (--mean).'
)


def _refusal(fitted: Fitted, inference: Inference, kind: str) -> str:
    if not fitted.solution.errors or not inference.df_resid:
        return "This model has no standard errors, so it has no intervals."
    if inference.perfect:
        return "This model fits perfectly, so it has no noise to make intervals from."
    if kind == "prediction" and "chi2" in fitted.solution.figures:
        return (
            "Total least squares has no prediction interval, since a new x is noisy too. Use "
            'kind="mean".'
        )
    return ""


class Intervals:
    """For new rows or, with the kind "mean", for the fitted mean."""

    def __init__(
        self,
        fitted: Fitted,
        inference: Inference,
        predictor: Predictor,
        level: float,
        kind: str,
        weights: Any,
    ) -> None:
        if kind not in {"prediction", "mean"}:
            raise InputError(f'kind must be "prediction" or "mean", not {kind!r}.')
        if kind == "mean" and weights is not None:
            raise InputError("An interval for the mean does not depend on weights. Leave them out.")
        self._critical = inference.critical_value(level)
        self.refusal = _refusal(fitted, inference, kind)
        self.weight_column: str | None = None
        if self.refusal:
            return
        scatter = fitted.scatter
        self._whitening = Whitening(scatter, predictor.index)
        self._covariance = inference.covariance
        self._exponent = scatter.exponent[-1]
        self._noise = 0.0  # the variance of a row of weight 1
        self._by_own_column = False
        if kind == "prediction":
            self._noise = np.ldexp(inference.variance, scatter.weight_exponent)
            self._take_weights(weights, fitted.options.roles.get("weights"))

    def _take_weights(self, weights: Any, own_column: str | None) -> None:
        if isinstance(weights, numbers.Real):
            self._noise /= checked_number(weights, "weights", inclusive=False)
        elif weights is not None:
            self.weight_column = split_roles({"weights": weights})[0]["weights"]
        elif own_column == "<weights>":
            raise InputError(_GIVE_WEIGHTS.format("Give"))
        elif own_column is not None:
            self.weight_column = own_column
            self._by_own_column = True

    def check_has_weights(self, names: Sequence[str]) -> None:
        name = self.weight_column
        if name and self._by_own_column and loose(name) not in map(loose, names):
            raise InputError(_GIVE_WEIGHTS.format(f"Add the column {quoted(name)}, give"))

    def weights(self, batch: Batch) -> Array | None:
        """NaN where one is missing."""
        name = self.weight_column
        return None if name is None else read_role("weights", name, batch, allows_missing=True)

    def fill(self, block: Block, weights: Array | None, out: Array) -> int:
        """From the predictions in out[0], fill out[1] and out[2]. Counts rows with no variance."""
        if self.refusal:
            out[1:] = np.nan
            return 0
        lacking = 0
        for rows, whitened in self._whitening.chunks(block):
            variance = self._covariance.variances(whitened)
            lacking += int(np.count_nonzero(np.isnan(variance)))
            with np.errstate(divide="ignore"):  # weight 0 is endless noise
                variance += self._noise if weights is None else self._noise / weights[rows]
            margin = np.sqrt(variance, out=variance) * np.ldexp(self._critical, self._exponent)
            np.subtract(out[0, rows], margin, out=out[1, rows])
            np.add(out[0, rows], margin, out=out[2, rows])
        return lacking
