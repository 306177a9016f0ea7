"""Standard errors that allow for unequal noise (HC0 to HC3), by a second pass over the rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.compiled import Array
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.solvers.base import Problem, Solution
from plumbfit.solvers.scores import Scores
from plumbfit.solvers.whitening import whitened_products
from plumbfit.words import counted

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWER = {"HC2": 1, "HC3": 2}
_FULL_LEVERAGE = 1 - 1e-10


class _Meat(NamedTuple):
    moments: Moments  # weighted by (w·residual)² / (1 - leverage)^power
    lone_rows: list[Array]  # those of leverage 1, whitened, by column


def _meat(scores: Scores, power: int, block: Block) -> _Meat:
    squares = scores.residuals(block) ** 2
    if power:
        leverage = scores.leverage(block)
        lone = np.flatnonzero(leverage > _FULL_LEVERAGE)
        leverage[lone] = 0.0
        squares /= (1 - leverage) ** power
    else:  # leverage is costly, and can be 1 only where the residual is 0
        lone = np.flatnonzero(squares <= scores.negligible**2)
        if lone.size:
            lone = lone[scores.leverage(block.take(lone)) > _FULL_LEVERAGE]
    squares[lone] = 0.0
    if block.weights is not None:  # each copy of a row scores on its own
        squares *= scores.weights(block) ** 2 / block.extras.get("frequencies", 1.0)
    lone_rows = [u for _, u in scores.whitening.chunks(block.take(lone))] if lone.size else []
    return _Meat(Moments.of(replace(block, weights=squares)), lone_rows)


def _merge_meat(parts: list[_Meat]) -> _Meat:
    moments = merge([part.moments for part in parts])
    return _Meat(moments, [rows for part in parts for rows in part.lone_rows])


def with_robust_errors(problem: Problem, solution: Solution, cov: str) -> Solution:
    scatter = problem.scatter
    scores = Scores(problem)
    meat = problem.rows.fold(partial(_meat, scores, _LEVERAGE_POWER.get(cov, 0)), _merge_meat)
    if meat.moments.sums[0, 0, 0] > 0:
        reweighted = Scatter(meat.moments, scatter.labels, scatter.intercept)
        covariance = whitened_products(scatter, reweighted)
    else:  # a perfect fit
        covariance = np.zeros((scores.size, scores.size))
    if cov == "HC1":
        covariance *= scatter.moments.rows / scatter.df_resid
    solution = solution._replace(errors=cov, covariance=covariance)
    if not meat.lone_rows:
        return solution
    blind = np.hstack(meat.lone_rows)
    note = (
        f"The fit passes through {counted(blind.shape[1], 'row')} whatever the target (leverage "
        f"1), so the noise there is unknown. What rests on such a row has no {cov} standard error."
    )
    return solution._replace(
        blind=blind / np.linalg.norm(blind, axis=0), notes=(*solution.notes, note)
    )
