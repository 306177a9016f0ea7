"""Standard errors that allow for unequal or clustered noise, by a second pass over the rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.block import Block
from plumbfit.moments.compiled import Array, kernel
from plumbfit.solvers.base import Problem, Solution, add_up
from plumbfit.solvers.whitening import Whitening
from plumbfit.words import counted

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3")
_LEVERAGE_POWER = {"HC2": 1, "HC3": 2}


class _Scores:
    """Each row's share of the gradient, w·residual·u."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        scatter = problem.scatter
        self._whitening, self._weight_exponent = (
            Whitening(scatter, problem.positions),
            scatter.weight_exponent,
        )
        scaled = solution.parameters.ldexp(-scatter.unit_exponents)
        self._mixture = np.append(-scaled.high[1:], 1.0)
        self._offset = (scatter.mean[-1] - scaled[1:] @ scatter.mean[:-1] - scaled[0]).high
        self._size = scatter.factor.rank + scatter.intercept

    def _chunks(self, block: Block) -> Iterator[tuple[slice, Array, Array, Any]]:
        for rows, whitened, centred in self._whitening.chunks(block):
            weights = (
                1.0
                if block.weights is None
                else np.ldexp(block.weights[rows], -self._weight_exponent)
            )
            yield rows, whitened, (self._mixture @ centred + self._offset) * weights, weights

    def meat(self, power: int, block: Block) -> Array:
        """Σ score·scoreᵀ / (1 - leverage)^power, bordered by the count of rows of leverage 1."""
        meat = np.zeros((self._size + 1, self._size + 1))
        frequencies = block.extras.get("frequencies")
        for rows, whitened, pull, weights in self._chunks(block):
            if frequencies is not None:  # each copy of a row scores on its own
                pull, weights = pull / np.sqrt(frequencies[rows]), weights / frequencies[rows]
            if power:
                room = 1 - weights * np.einsum("ij,ij->j", whitened, whitened)
                alone = room < 1e-10
                meat[-1, -1] += np.count_nonzero(alone)
                room[alone] = np.inf
                pull /= room if power == 2 else np.sqrt(room)
            whitened *= pull
            meat[:-1, :-1] += whitened @ whitened.T
        return meat

    def by_cluster(self, block: Block) -> _Clusters:
        keys, codes = _distinct(block.extras["cluster"])
        sums = np.zeros((self._size, len(keys)))
        for rows, whitened, pull, _ in self._chunks(block):
            whitened *= pull
            _add_by_code(whitened, codes[rows], sums)
        return _Clusters([(keys, sums)])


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
    meat = problem.rows.fold(partial(scores.meat, _LEVERAGE_POWER.get(cov, 0)), add_up)
    notes = solution.notes
    if alone := int(meat[-1, -1]):
        notes += (
            f"The fit passes through {counted(alone, 'row')} whatever the target (leverage 1). "
            f"{cov} is undefined for the terms that such a row settles alone; it adds nothing to "
            "the others.",
        )
    covariance = meat[:-1, :-1] * (rows / freedom if cov == "HC1" else 1.0)
    return solution._replace(errors=cov, covariance=covariance, notes=notes)
