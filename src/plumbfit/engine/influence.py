"""Finding a few rows that decide a least-squares fit.

Outliers hide each other by swelling the noise that Cook's distance is measured in. So the most
influential rows are left out in turn, and each one's effect is measured in the noise of the rest.
Rows far out in x hide by drawing the fit through themselves, so they are sought apart.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from plumbfit.engine.revisiting import Examined
from plumbfit.inference.scores import FULL_LEVERAGE
from plumbfit.moments.block import LEVERAGE, TARGET, Block
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch

_MOST_ROWS = 100
_USUAL_ROWS = 20  # that are left out, or as far as one that holds half of the remaining squares
_ROWS_FOR_EACH = 10  # degrees of freedom, for each of those
_FEW_ROWS = 40  # among which any row has a large share by chance
_HIGH_LEVERAGE = 0.5
_SOME_LEVERAGE = 0.04
_NEARLY_ALL = 0.9  # leverage, in all
_GROSS = 25  # variances
_FAR_OUT = 100  # times the range of the middle 80% of a column
_ROUNDING = 1e-13  # of the share of the squares that is left


class Candidate(NamedTuple):
    shift: float  # the squared change in the fitted values without it, as a share of the RSS
    place: str
    residual: float  # Pearson's, over the root of the RSS
    leverage: float
    whitened: Array  # times the root of its weight
    level: int  # of the absorbed factor
    share_of_level: float
    is_far_out: bool


class Decisive(NamedTuple):
    places: list[str]
    distance: float  # Cook's, the greatest, in the noise of the other rows
    is_far_in_x: bool
    may_be_more: bool


def _far_out(block: Block, leverage: Array) -> Array:
    """A column of few values has no range, so a rare level is never far out."""
    rows = np.flatnonzero(leverage > _SOME_LEVERAGE)
    labelled = zip(block.labels, block.dense_columns(), strict=False)
    columns = [own for label, own in labelled if label != TARGET]
    if not len(rows) or not columns:
        return rows[:0]
    values = np.array(columns, float)
    ranks = [block.rows // 10 + 1, block.rows - 2 - block.rows // 10]
    low, high = np.sort(values).take(ranks, 1, mode="clip").T[:, :, None]
    is_far = (high > low) & (np.abs(values[:, rows] - low) / _FAR_OUT > high - low)
    far: Array = rows[is_far.any(axis=0)]
    return far


def candidates_in(rows: Examined, batch: Batch) -> list[Candidate]:
    """A row with a frequency stands here that many times."""
    examiner = rows.examiner
    if not examiner.has_leverage or not examiner.scores or not np.isfinite(examiner.norm):
        return []
    block, kept, *_ = rows.encoded
    residuals, leverage = rows.weighted / examiner.norm, rows.leverage
    shifts = leverage * (residuals / np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.inf)) ** 2
    far = _far_out(block, leverage)
    shifts[far] = np.inf
    top = np.argpartition(shifts, -_MOST_ROWS)[-_MOST_ROWS:] if len(shifts) > _MOST_ROWS else None
    top = np.flatnonzero(shifts) if top is None else top[shifts[top] > 0]
    own = block.take(top)
    copies = own.extras.get("frequencies", np.ones(own.rows))
    levels = shares = np.zeros(own.rows)
    if effects := examiner.predictor.effects:
        [levels] = effects.levels.levels_of(own)
        own = effects.levels.demeaned(own)
        shares = own.extras[LEVERAGE]
    whitened = np.hstack([u for _, u in examiner.scores.whitening.chunks(own)])
    whitened *= np.sqrt(examiner.scores.weights(own) / copies)
    places = map(batch.place, (top if kept is None else kept[top]).tolist())
    fields = shifts[top], places, residuals[top], leverage[top], whitened.T, levels, shares
    candidates = map(Candidate, *fields, np.isinf(shifts[top]))
    counts = np.minimum(copies, _MOST_ROWS).astype(int)
    return merge_candidates([[own] * count for own, count in zip(candidates, counts, strict=True)])


def merge_candidates(parts: Sequence[list[Candidate]]) -> list[Candidate]:
    return sorted((own for part in parts for own in part), key=lambda own: -own.shift)[:_MOST_ROWS]


class _Step(NamedTuple):
    candidate: Candidate
    shift: float
    leverage: float
    squares: float  # its share of the RSS
    squares_left: float


def _left_out(candidates: list[Candidate], most: int, far_first: bool) -> Iterator[_Step]:
    """Under the fit that rows far out in x make, ordinary rows look influential too."""
    _, _, residuals, leverage, whitened, levels, shares, is_far = map(
        np.array, zip(*candidates, strict=True)
    )
    hat = whitened @ whitened.T + np.sqrt(np.outer(shares, shares)) * (levels == levels[:, None])
    np.fill_diagonal(hat, leverage)
    is_in = np.ones(len(candidates), bool)
    left = 1.0
    # No row can halve the squares that remain, if the other rows hold far more than any one.
    can_halve = 1 - residuals @ residuals < 4 * (residuals**2).max()
    for _ in range(most if can_halve else min(most, _USUAL_ROWS + 1)):
        is_in &= hat.diagonal() < FULL_LEVERAGE
        room = np.where(is_in, 1 - hat.diagonal(), np.inf)
        shifts = hat.diagonal() * (residuals / room) ** 2
        at = int(np.argmax(np.where(is_far & is_in & far_first, np.inf, shifts)))
        if not shifts[at]:
            return
        is_in[at] = False
        squares = residuals[at] ** 2 / room[at]
        left = max(left - squares, _ROUNDING)
        yield _Step(candidates[at], shifts[at], hat[at, at], squares, left)
        residuals = residuals + hat[at] * (residuals[at] / room[at])
        hat = hat + np.outer(hat[at], hat[at] / room[at])


def decisive_rows(candidates: list[Candidate], df: float, parameters: float) -> Decisive | None:
    """Those up to the last whose Cook's distance is over 1, or more among few rows."""
    if not candidates:
        return None
    far = [own for own in candidates if own.is_far_out]
    if sum(own.leverage for own in far) <= _NEARLY_ALL:
        far = []
    every = list(_left_out(candidates, max(int(df // 3), 1), bool(far)))
    halving = [n for n, own in enumerate(every, 1) if own.squares > own.squares_left]
    steps = every[: max(min(_USUAL_ROWS, int(df // _ROWS_FOR_EACH)), 1, *halving)]
    noise = steps[-1].squares_left / (df - len(steps)) if steps else math.nan
    distances = np.array([own.shift for own in steps]) / (noise * parameters)
    named = steps[: np.flatnonzero(distances > 1 + _FEW_ROWS / df).max(initial=-1) + 1]
    if not named and not far:
        return None
    may_be_more = any(own.squares > _GROSS * noise for own in every[len(named) :])
    return Decisive(
        [*dict.fromkeys(own.place for own in [*(step.candidate for step in named), *far])],
        float(distances.max()) if named else math.nan,
        bool(far) or any(own.leverage > _HIGH_LEVERAGE for own in named),
        len(named) == _MOST_ROWS or may_be_more,
    )
