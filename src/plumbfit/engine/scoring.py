"""A model's error on other rows."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plumbfit.engine.fit import Fit, warn_of_notes
from plumbfit.engine.prediction import refuses_unseen
from plumbfit.engine.revisiting import Examiner, reopen
from plumbfit.engine.roles import OF_LEVELS
from plumbfit.engine.tally import Tally, merge_tallies
from plumbfit.errors import warn
from plumbfit.moments.block import Block
from plumbfit.moments.passes import TIME
from plumbfit.moments.precision import FLOAT64_PRECISION
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.sources.batch import Batch
from plumbfit.words import counted

_OBSERVED, _SIZE = 0, 1  # the labels of the target, and of each residual's size


@dataclass(frozen=True, repr=False)
class Score:
    """R² is about the mean of the rows that were scored."""

    rmse: float
    mae: float
    r_squared: float
    n_rows: int
    weighted: bool

    def to_dict(self) -> dict[str, Any]:
        return {key: value if value == value else None for key, value in asdict(self).items()}

    def __getitem__(self, name: str) -> Any:
        return asdict(self)[name]

    def __repr__(self) -> str:
        rows = counted(self.n_rows, "weighted row" if self.weighted else "row")
        return f"RMSE {self.rmse:.6g}   MAE {self.mae:.6g}   R² {self.r_squared:.4f}   on {rows}"


class _Part(NamedTuple):
    tally: Tally
    unseen: int


def _scored(examiner: Examiner, refuses: bool, batch: Batch) -> _Part:
    predictor = examiner.predictor
    skipped = None if refuses else predictor.has_unseen_level(batch)
    rows = examiner.examine(batch, skipped)
    source, _, counts, *_ = rows.encoded
    block = Block(
        source.rows,
        [rows.observed, np.abs(rows.residuals)],
        (_OBSERVED, _SIZE),
        (FLOAT64_PRECISION,) * 2,
    )
    block = replace(block, weights=source.weights, extras=source.extras)
    unseen = counts.dropped_by.pop("", 0)
    counts.dropped -= unseen
    unseen += rows.singletons
    if not refuses and predictor.span:
        outside = predictor.span.outside(source)
        block = block.take(np.delete(np.arange(block.rows), outside))
        counts.kept -= len(outside)
        unseen += len(outside)
    return _Part(Tally({0: Moments.of(block)}, replace(counts, levels={})), unseen)


def _merged(parts: list[_Part]) -> _Part:
    return _Part(merge_tallies([part.tally for part in parts]), sum(part.unseen for part in parts))


def score(fit: Fit, data: Any, y: Any, unseen: str, keywords: Mapping[str, Any]) -> Score:
    """The model's own `where` chose the rows to fit, so it does not apply to these."""
    source, encoder = reopen(fit, data, y, keywords, unused=("where", TIME, *OF_LEVELS))
    work = partial(_scored, Examiner(fit, encoder), refuses_unseen(unseen))
    tally, left_out = source.fold(encoder.wanted(), work, _merged)
    if left_out:
        warn(f"Left out {counted(left_out, 'row')} that the model cannot predict.")
    tally.counts.check_has_rows(source.name)
    warn_of_notes(tally.counts.all_notes())
    moments = tally.merged()
    observed, sizes = (Scatter(moments, (label,), intercept=True) for label in (_OBSERVED, _SIZE))
    mae = float(sizes.data_means()[0])
    rmse = math.hypot(mae, sizes.rmse(sizes.diagonal[0]))
    r_squared = math.nan
    if observed.varies[0]:
        r_squared = 1 - (rmse / observed.rmse(observed.diagonal[0])) ** 2
    else:
        warn("R² is NaN, since the target does not vary on these rows.")
    return Score(rmse, mae, r_squared, moments.rows, encoder.is_weighted)
