"""Finding a few rows that decide a least-squares fit.

Outliers hide each other by swelling the noise that Cook's distance is measured in. So the most
influential rows are left out in turn, and each one's effect is measured in the noise of the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plumbfit.engine.revisiting import Examined
from plumbfit.inference.scores import FULL_LEVERAGE
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch

_MOST_ROWS = 20
_ROWS_FOR_EACH = 10  # degrees of freedom, for each row that may be left out
_FEW_ROWS = 40  # among which any row has a large share by chance
_FAR_IN_X = 0.5  # leverage
_ROUNDING = 1e-13  # of the share of the squares that is left


class Candidate(NamedTuple):
    shift: float  # the squared change in the fitted values without it, as a share of the RSS
    place: str
    residual: float  # Pearson's, over the root of the RSS
    leverage: float
    whitened: Array  # times the root of its weight


class Decisive(NamedTuple):
    places: list[str]
    distance: float  # Cook's, of the first of them, in the noise of the other rows
    is_far_in_x: bool


def candidates_in(rows: Examined, batch: Batch) -> list[Candidate]:
    examiner = rows.examiner
    if not examiner.has_leverage or not examiner.scores or not np.isfinite(examiner.norm):
        return []
    block, kept, *_ = rows.encoded
    residuals, leverage = rows.weighted / examiner.norm, rows.leverage
    is_removable = (leverage < FULL_LEVERAGE) & (block.extras.get("frequencies", 1) == 1)
    shifts = leverage * (residuals / np.where(is_removable, 1 - leverage, np.inf)) ** 2
    top = np.argpartition(shifts, -_MOST_ROWS)[-_MOST_ROWS:] if len(shifts) > _MOST_ROWS else None
    top = np.flatnonzero(shifts) if top is None else top[shifts[top] > 0]
    own = block.take(top)
    effects = examiner.predictor.effects
    chunks = examiner.scores.whitening.chunks(effects.levels.demeaned(own) if effects else own)
    whitened = np.hstack([u for _, u in chunks]) * np.sqrt(examiner.scores.weights(own))
    return [
        Candidate(
            shifts[at],
            batch.place(at if kept is None else int(kept[at])),
            residuals[at],
            leverage[at],
            u,
        )
        for at, u in zip(top.tolist(), whitened.T, strict=True)
    ]


def merge_candidates(parts: Sequence[list[Candidate]]) -> list[Candidate]:
    return sorted((own for part in parts for own in part), key=lambda own: -own.shift)[:_MOST_ROWS]


def decisive_rows(candidates: list[Candidate], df: float, parameters: float) -> Decisive | None:
    """Those up to the last whose Cook's distance is over 1, or more among few rows."""
    if not candidates:
        return None
    _, places, *columns = zip(*candidates, strict=True)
    residuals, leverage, whitened = map(np.array, columns)
    hat = whitened @ whitened.T
    np.fill_diagonal(hat, leverage)
    is_in = np.ones(len(places), bool)
    squares = 1.0
    order, shifts, leverages = [], [], []
    for _ in range(min(len(places), max(int(df // _ROWS_FOR_EACH), 1))):
        is_in &= hat.diagonal() < FULL_LEVERAGE
        room = np.where(is_in, 1 - hat.diagonal(), np.inf)
        each = hat.diagonal() * (residuals / room) ** 2
        at = int(np.argmax(each))
        if not each[at]:
            break
        order.append(at)
        shifts.append(each[at])
        leverages.append(hat[at, at])
        is_in[at] = False
        squares -= residuals[at] ** 2 / room[at]
        residuals = residuals + hat[at] * (residuals[at] / room[at])
        hat = hat + np.outer(hat[at], hat[at]) / room[at]
    distances = np.array(shifts) * (df - len(order)) / (max(squares, _ROUNDING) * parameters)
    count = np.flatnonzero(distances > 1 + _FEW_ROWS / df).max(initial=-1) + 1
    if not count:
        return None
    named = [places[at] for at in order[:count]]
    return Decisive(named, float(distances[0]), bool(max(leverages[:count]) > _FAR_IN_X))
