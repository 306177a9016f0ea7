"""Planes, and the rows as a search for one sees them."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from plumbfit.moments.block import Block, Label
from plumbfit.moments.planes import exact_mixture
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.whitening import Whitening
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended

_PROBES = 4


@lru_cache(maxsize=16)
def _probes(size: int) -> Array:
    """A few random directions, along which a vector shows about its length."""
    if size <= _PROBES:
        return np.eye(size)
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(size, _PROBES)))[0]
    probes: Array = directions.T * np.sqrt(size / _PROBES)
    return probes


class Coordinates:
    """A *plane* is the parameters in working units, and a *step* is a whitened change of one.

    It holds no scatter, so it can be sent to each Dask task.
    """

    def __init__(self, scatter: Scatter, index: Mapping[Label, int] | None = None) -> None:
        """`index` gives the position of each label, if there are other spellings of them."""
        self.index = index or {label: position for position, label in enumerate(scatter.labels)}
        self.whitening = Whitening(scatter, self.index)
        self.units = scatter.units
        self.intercept = scatter.intercept
        self.size = scatter.factor.rank + scatter.intercept
        self.rows = scatter.rows
        self.weight = scatter.weight
        self.whitener = scatter.factor.whitener()
        self._means = scatter.mean[:-1]
        self._scales = np.append(scatter.units.working_columns(1.0), 0.0)

    def weights(self, block: Block) -> Array:
        """Frequencies are multiplied in."""
        weights = np.ones(block.rows) if block.weights is None else block.weights
        working: Array = weights * self.units.working_weights(1.0)
        return working

    def residuals(self, block: Block, plane: Extended) -> Array:
        """Each is right to its last digit, however large the terms that cancel in it."""
        shares = np.zeros((2, len(self._scales)))
        shares[:, :-2] = -plane.parts[:, 1:]
        shares[0, -2] = 1.0
        own = (shares * self._scales).take(block.positions(self.index), 1)
        return exact_mixture(block, own, -plane.parts[:, 0])

    def moved(self, plane: Extended, step: Array) -> Extended:
        slopes = step[int(self.intercept) :] @ self.whitener
        change = Extended.of(np.append(0.0, slopes))
        if self.intercept:
            change[0] = step[0] / np.sqrt(self.weight) - self._means @ slopes
        return plane + change

    def distance(self, step: Array) -> float:
        """The root mean square of what it adds to the fitted values."""
        return float(np.sqrt(step @ step / self.weight))

    def whitened(self, block: Block) -> Array:
        """By column."""
        return np.hstack([own for _, own in self.whitening.chunks(block)])

    def lengths(self, block: Block) -> Array:
        """Roughly those of the whitened rows, at a cost that is linear in the terms."""
        shadows = self.whitening.along(block, _probes(self.size))
        lengths: Array = np.sqrt(np.einsum("ij,ij->j", shadows, shadows))
        return lengths


def copies(block: Block) -> Array:
    """How many rows each stands for."""
    frequencies: Array | None = block.extras.get("frequencies")
    return np.ones(block.rows) if frequencies is None else frequencies
