"""What pictures need of the rows, gathered in one pass and in bounded memory."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from plumbfit.engine.encoding import Encoder
from plumbfit.engine.fit import Fit
from plumbfit.engine.revisiting import Examined, Examiner
from plumbfit.errors import InputError
from plumbfit.moments.ranks import Census, census_of, merge_censuses
from plumbfit.native.compiled import Array
from plumbfit.report.plots.cloud import Cloud, merge_clouds
from plumbfit.sources.batch import Batch, Source

View = Callable[[Examined], Any]  # gives a `Cloud`, a `Census`, or None for no rows


def _against_feature(rows: Examined) -> Cloud | None:
    """The target against the only feature, or else against the prediction."""
    feature = rows.examiner.encoder.design.only_feature()
    if feature is None:
        return Cloud.of(rows.fitted, rows.observed)
    values = rows.encoded.values
    column = (
        values.numbers[feature.name].values if values.sparse is None else values.sparse.toarray()
    )
    return Cloud.of(column.ravel().astype(np.float64), rows.observed)


def _residuals(rows: Examined) -> Cloud | None:
    return Cloud.of(rows.fitted, rows.weighted)


def _standardized(rows: Examined) -> Array:
    """A method with no leverage has its residuals over Huber's scale, or their root mean square."""
    examiner = rows.examiner
    return rows.standardized if examiner.has_leverage else rows.weighted / examiner.typical_residual


def _scale(rows: Examined) -> Cloud | None:
    return Cloud.of(rows.fitted, np.sqrt(np.abs(_standardized(rows))))


def _leverage(rows: Examined) -> Cloud | None:
    # A row that the fit must pass through has no standardized residual, and is the one to see.
    return Cloud.of(rows.leverage, np.where(rows.leverage > 1 - 1e-9, 0.0, rows.standardized))


def _ranks(rows: Examined) -> Census | None:
    values = _standardized(rows)
    known = np.isfinite(values)
    frequencies = rows.encoded.block.extras.get("frequencies")
    return (
        census_of(values[known], None if frequencies is None else frequencies[known])
        if known.any()
        else None
    )


VIEWS: dict[str, View] = {
    "fit": _against_feature,
    "residuals": _residuals,
    "qq": _ranks,
    "scale": _scale,
    "leverage": _leverage,
}


def _looked_at(examiner: Examiner, views: Mapping[str, View], batch: Batch) -> dict[str, Any]:
    rows = examiner.examine(batch)
    with np.errstate(all="ignore"):
        return {kind: view(rows) for kind, view in views.items()}


def _merged(parts: list[dict[str, Any]]) -> dict[str, Any]:
    merged = {}
    for kind in parts[0]:
        own = [part[kind] for part in parts if part[kind] is not None]
        merged[kind] = (
            merge_censuses(own) if own and isinstance(own[0], Census) else merge_clouds(own)
        )
    return merged


class Views:
    """By the kind of picture; None for one with nothing to show."""

    def __init__(
        self, fit: Fit, source: Source, encoder: Encoder, views: Mapping[str, View]
    ) -> None:
        work = partial(_looked_at, Examiner(fit, encoder), views)
        self.of = source.fold(encoder.wanted(), work, _merged)
        self.are_weighted = encoder.is_weighted
        if all(view is None for view in self.of.values()):
            raise InputError(
                "There are no complete rows to draw, or the fit leaves them no residuals."
            )
