"""The meat for noise that rows share within clusters: CR1."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from plumbfit.errors import FitError
from plumbfit.inference.sandwich import Covariance, Meat
from plumbfit.inference.scores import Scores
from plumbfit.moments.block import Block
from plumbfit.moments.passes import Rows
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.moments.whitening import whitened_products
from plumbfit.native.compiled import Array, kernel
from plumbfit.notes import Note

_SPANNING = Note(
    "Some terms fit a cluster on its own, so the residuals show nothing of the noise that its "
    "rows share. What rests on such a cluster has no standard error.",
    warns=True,
)


@dataclass(frozen=True)
class Clustered(Covariance):
    """The clusters are in `Block.extras`."""

    def meat(self, scores: Scores, scatter: Scatter, rows: Rows) -> Meat:
        keys, sums = rows.fold(partial(_scores_by_cluster, scores), _merge_clusters).summed()
        clusters = len(keys)
        if clusters < 2:
            raise FitError(
                "Cluster-robust errors need at least two clusters, and these rows have one."
            )
        matrix = sums @ sums.T
        blind = _blind_directions(matrix, keys, scores, scatter, rows)
        matrix *= clusters / (clusters - 1) * (scatter.rows - 1) / scatter.df_resid
        notes = () if blind is None else (_SPANNING,)
        return Meat(matrix, blind, clusters=clusters, notes=notes)


@kernel
def _add_by_code(scores: Array, codes: Array, sums: Array) -> None:
    for j in range(len(scores)):
        for r in range(len(codes)):
            sums[j, codes[r]] += scores[j, r]


def _distinct(keys: Array) -> tuple[Array, Array]:
    """The distinct keys, and which one each entry is."""
    if keys.dtype.kind == "f" and len(keys):
        least = keys.min()
        span = np.ptp(keys)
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
        if len(self.parts) == 1:
            return self.parts[0]
        keys, codes = _distinct(np.concatenate([keys for keys, _ in self.parts]))
        sums = np.zeros((len(self.parts[0][1]), len(keys)))
        _add_by_code(np.hstack([sums for _, sums in self.parts]), codes, sums)
        return keys, sums


def _merge_clusters(states: list[_Clusters]) -> _Clusters:
    merged = _Clusters([part for state in states for part in state.parts])
    sizes = [len(keys) for keys, _ in merged.parts]
    # Summing only when the parts have doubled keeps the work linear in the number of clusters.
    return _Clusters([merged.summed()]) if sum(sizes) > 2 * max(sizes) else merged


def _scores_by_cluster(scores: Scores, block: Block) -> _Clusters:
    keys, codes = _distinct(block.extras["cluster"])
    sums = np.zeros((scores.size, len(keys)))
    for rows, own in scores.chunks(block):
        _add_by_code(own, codes[rows], sums)
    return _Clusters([(keys, sums)])


def _tagged_moments(scores: Scores, keys: Array, tags: Array, block: Block) -> Moments:
    own_tags = tags[np.searchsorted(keys, block.extras["cluster"])]
    return Moments.of(replace(block, weights=scores.weights(block) * own_tags))


def _blind_directions(
    meat: Array, keys: Array, scores: Scores, scatter: Scatter, rows: Rows
) -> Array | None:
    """The mixtures of the terms that are zero outside one cluster, by column, if there are any.

    Residuals are orthogonal to them, so they lie in the meat's null space. Give each cluster a
    random tag: they are then the eigenvectors of Σ tag·w·u·uᵀ whose eigenvalue is a tag.
    """
    variances, directions = np.linalg.eigh(meat)
    scale = variances.max(initial=scatter.least_rss / scatter.df_resid)
    null_space = directions[:, variances <= 1e-6 * scale]
    if not null_space.size or scatter.fits_perfectly:
        return None
    jitter = np.random.default_rng(0).uniform(0, 0.5, len(keys))
    tags = 1 + (np.arange(len(keys)) + jitter) / len(keys)
    moments = rows.fold(partial(_tagged_moments, scores, keys, tags), merge)
    tagged = whitened_products(scatter, moments)
    values, vectors = np.linalg.eigh(null_space.T @ tagged @ null_space)
    nearest = np.searchsorted((tags[:-1] + tags[1:]) / 2, values)
    blind: Array = null_space @ vectors[:, np.abs(values - tags[nearest]) < 1e-9]
    return blind if blind.size else None
