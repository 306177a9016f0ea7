"""Standard errors that allow for unequal or clustered noise, by a second pass over the rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.block import Block
from plumbfit.moments.compiled import Array, kernel
from plumbfit.moments.extended import Extended
from plumbfit.moments.rowwise import combine
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.solvers.base import Problem, Solution
from plumbfit.solvers.whitening import Whitening, whitened_products
from plumbfit.words import counted

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWER = {"HC2": 1, "HC3": 2}


class _Scores:
    """Each row's share of the gradient, w·residual·[1 x], in scaled units."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        scatter = problem.scatter
        self._index, self._origin = problem.positions, scatter.origin
        self._whitening, self._weight_exponent = (
            Whitening(scatter, self._index),
            scatter.weight_exponent,
        )
        scaled = solution.parameters.ldexp(-scatter.unit_exponents)
        mixture = Extended.of(np.ones(scatter.terms + 1))
        mixture[:-1] = -scaled[1:]
        self._factors = np.append(np.ldexp(mixture.high, -scatter.exponent), 0.0)
        self._level = float(
            (mixture @ np.ldexp(scatter.origin, -scatter.exponent) - scaled[0]).high
        )
        self._size = scatter.factor.rank + scatter.intercept

    def _pull(self, block: Block) -> tuple[Array, Any]:
        """w·residual, and w."""
        positions, residuals = block.positions(self._index), np.empty(block.rows)
        combine(
            block,
            block.spread(self._origin, positions)[0],
            self._factors[positions],
            self._level,
            residuals,
        )
        weights = 1.0 if block.weights is None else np.ldexp(block.weights, -self._weight_exponent)
        return residuals * weights, weights

    def meat(self, power: int, block: Block) -> tuple[Moments, int]:
        """Moments weighted by (w·residual)² / (1 - leverage)^power; the rows of leverage 1."""
        pull, weights = self._pull(block)
        frequencies = block.extras.get("frequencies", 1.0)  # each copy of a row scores on its own
        squares, alone = pull**2 / frequencies, 0
        if power:
            leverage = np.concatenate(
                [np.einsum("ij,ij->j", u, u) for _, u in self._whitening.chunks(block)]
            )
            room = 1 - leverage * (weights / frequencies)
            alone = int(np.count_nonzero(room < 1e-10))
            squares /= np.where(room < 1e-10, np.inf, room) ** power
        return Moments.of(replace(block, weights=squares)), alone

    def by_cluster(self, block: Block) -> _Clusters:
        keys, codes = _distinct(block.extras["cluster"])
        sums, (pull, _) = np.zeros((self._size, len(keys))), self._pull(block)
        for rows, whitened in self._whitening.chunks(block):
            whitened *= pull[rows]
            _add_by_code(whitened, codes[rows], sums)
        return _Clusters([(keys, sums)])


def _merge_meat(parts: list[tuple[Moments, int]]) -> tuple[Moments, int]:
    return merge([moments for moments, _ in parts]), sum(alone for _, alone in parts)


@kernel
def _add_by_code(scores: Array, codes: Array, sums: Array) -> None:
    for j in range(len(scores)):
        for r in range(len(codes)):
            sums[j, codes[r]] += scores[j, r]


def _distinct(keys: Array) -> tuple[Array, Array]:
    """The distinct keys, and which one each entry is."""
    if keys.dtype.kind == "f" and len(keys):
        least, span = keys.min(), np.ptp(keys)
        offsets = (keys - least).astype(np.int64) if span <= 4 * len(keys) else None
        if offsets is not None and (offsets + least == keys).all():  # counting beats sorting
            present = np.bincount(offsets) > 0
            return np.flatnonzero(present) + least, (np.cumsum(present) - 1)[offsets]
    distinct, codes = np.unique(keys, return_inverse=True)
    return distinct, codes


class _Clusters(NamedTuple):
    """Scores summed by cluster, in parts that may share clusters."""

    parts: list[tuple[Array, Array]]

    def summed(self) -> tuple[Array, Array]:
        keys, codes = _distinct(np.concatenate([keys for keys, _ in self.parts]))
        sums = np.zeros((len(self.parts[0][1]), len(keys)))
        _add_by_code(np.hstack([sums for _, sums in self.parts]), codes, sums)
        return keys, sums


def _merge_clusters(states: list[_Clusters]) -> _Clusters:
    merged = _Clusters([part for state in states for part in state.parts])
    sizes = [len(keys) for keys, _ in merged.parts]
    # Summing only when the parts have doubled keeps the work linear in the number of clusters.
    return _Clusters([merged.summed()]) if sum(sizes) > 2 * max(sizes) else merged


def with_robust_errors(problem: Problem, solution: Solution, cov: str) -> Solution:
    """`cov` is HC0 to HC3, or "cluster" for CR1 on the clusters in `Block.extras`."""
    scores, rows, freedom = (
        _Scores(problem, solution),
        problem.scatter.moments.rows,
        problem.scatter.df_resid,
    )
    if freedom <= 0:
        return solution
    if cov == "cluster":
        _, sums = problem.rows.fold(scores.by_cluster, _merge_clusters).summed()
        clusters = sums.shape[1]
        if clusters < 2:
            raise FitError(
                "Cluster-robust errors need at least two clusters, and these rows have one."
            )
        covariance = sums @ sums.T * (clusters / (clusters - 1) * (rows - 1) / freedom)
        figures = {**solution.figures, "clusters": clusters, "df_tests": clusters - 1}
        return solution._replace(errors="CR1", covariance=covariance, figures=figures)
    meat, alone = problem.rows.fold(partial(scores.meat, _LEVERAGE_POWER.get(cov, 0)), _merge_meat)
    notes = solution.notes
    if alone:
        notes += (
            f"The fit passes through {counted(alone, 'row')} whatever the target (leverage 1). "
            f"{cov} is undefined for the terms that such a row settles alone; it adds nothing to "
            "the others.",
        )
    scatter = problem.scatter
    if meat.sums[0, 0, 0] > 0:
        covariance = whitened_products(scatter, Scatter(meat, scatter.labels, scatter.intercept))
    else:  # a perfect fit
        covariance = np.zeros((rows - freedom, rows - freedom))
    covariance *= rows / freedom if cov == "HC1" else 1.0
    return solution._replace(errors=cov, covariance=covariance, notes=notes)
