"""The meat for noise that rows share within clusters: CR1."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from plumbfit.errors import FitError
from plumbfit.inference.cells import Cells, cells_of, homes_of, pile_of
from plumbfit.inference.sandwich import Covariance, Meat, small_sample_factor
from plumbfit.inference.scores import Scores
from plumbfit.moments.block import LEVELS, Block
from plumbfit.moments.keys import Keys
from plumbfit.moments.passes import CLUSTERS, Rows
from plumbfit.moments.piles import Pile, merge_piles
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.moments.whitening import whitened_products
from plumbfit.native.compiled import Array
from plumbfit.native.threads import do_all, interruptibly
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
        """With several ways, what two of them count twice is taken out again."""
        cells = rows.fold(partial(_scores_by_cluster, scores), merge_piles).summed()
        clusters = min(map(len, cells.keys))
        if clusters < 2:
            raise FitError(
                "Cluster-robust errors need at least two clusters, and these rows have one."
            )
        ways = range(len(cells.keys))
        sets = [chosen for size in ways[::-1] for chosen in combinations(ways, size + 1)]
        meats = dict(
            zip(sets, do_all([partial(_products, cells, own) for own in sets]), strict=True)
        )
        matrix: Any = sum(own if len(chosen) % 2 else -own for chosen, own in meats.items())
        blind = [
            _blind_directions(meats[way,], CLUSTERS[way], cells.keys[way], scores, scatter, rows)
            for way in ways
        ]
        uncounted = scatter.moments.absorbed.df_within_clusters(
            {factor for factor, _ in cells.homes}
        )
        matrix *= small_sample_factor(scatter.rows, scatter.df_resid + uncounted, clusters)
        meat = Meat(
            matrix, clusters=clusters, notes=cells.doubts("cluster"), may_be_negative=len(ways) > 1
        )
        if not (found := [own for own in blind if own is not None]):
            return meat
        if len(found) > 1:  # which may overlap
            directions, sizes, _ = np.linalg.svd(np.hstack(found), full_matrices=False)
            found = [directions[:, sizes > 1e-6]]
        return meat._replace(blind=found[0], notes=(*meat.notes, _SPANNING))


def _products(cells: Cells, ways: tuple[int, ...]) -> Array:
    sums = cells.by(ways).sums
    products: Array = interruptibly(sums.shape[1], np.matmul, sums.T, sums)
    return products


def _scores_by_cluster(scores: Scores, block: Block) -> Pile[Cells]:
    ways = [block.extras[role].distinct() for role in CLUSTERS if role in block.extras]
    cells = cells_of(scores, block, ways)
    factors = block.extras[LEVELS].T if LEVELS in block.extras else ()
    for (factor, levels), (way, (_, codes)) in product(enumerate(factors), enumerate(ways)):
        if (homes := homes_of(levels, codes)) is not None:
            cells.homes[factor, way] = homes
    return pile_of(cells)


def _tagged_moments(scores: Scores, role: str, keys: Keys, tags: Array, block: Block) -> Moments:
    own_tags = tags[keys.find(block.extras[role])]
    return Moments.of(replace(block, weights=scores.weights(block) * own_tags))


def _blind_directions(
    meat: Array, role: str, keys: Keys, scores: Scores, scatter: Scatter, rows: Rows
) -> Array | None:
    """The mixtures of the terms that are zero outside one cluster, by column, if there are any.

    Residuals are orthogonal to them, so they lie in the meat's null space. Give each cluster a
    random tag: they are then the eigenvectors of Σ tag·w·u·uᵀ whose eigenvalue is a tag.
    """
    variances, directions = interruptibly(len(meat), np.linalg.eigh, meat)
    scale = variances.max(initial=scores.noise or scatter.least_rss / scatter.df_resid)
    null_space = directions[:, variances <= 1e-6 * scale]
    if not null_space.size or (scatter.fits_perfectly and not scores.noise):
        return None
    jitter = np.random.default_rng(0).uniform(0, 0.5, len(keys))
    tags = 1 + (np.arange(len(keys)) + jitter) / len(keys)
    moments = rows.fold(partial(_tagged_moments, scores, role, keys, tags), merge)
    tagged = whitened_products(scatter, moments)
    values, vectors = interruptibly(
        len(meat), lambda: np.linalg.eigh(null_space.T @ tagged @ null_space)
    )
    nearest = np.searchsorted((tags[:-1] + tags[1:]) / 2, values)
    is_blind = np.abs(values - tags[nearest]) < 1e-9
    blind: Array = interruptibly(len(meat), np.matmul, null_space, vectors[:, is_blind])
    return blind if blind.size else None
