"""Points gathered in one pass and bounded memory: themselves if few, else their density."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from plumbfit.native.compiled import Array

MOST_POINTS = 5_000
_BINS = 160


class Axis(NamedTuple):
    """Bins whose width is a power of two, anchored at zero, so that any two axes can be merged."""

    width: float
    least: float
    most: float

    @classmethod
    def spanning(cls, least: float, most: float, narrowest: float = 0.0) -> Axis:
        width = max(most / _BINS - least / _BINS, max(abs(least), abs(most)) * 2.0**-50, 1e-300)
        return cls(max(2.0 ** math.ceil(math.log2(width)), narrowest), least, most)

    @property
    def first(self) -> int:
        return math.floor(self.least / self.width)

    @property
    def size(self) -> int:
        return math.floor(self.most / self.width) - self.first + 1

    @property
    def edges(self) -> Array:
        return (self.first + np.arange(self.size + 1.0)) * self.width

    def bins(self, values: Array) -> Array:
        return np.floor(values / self.width).astype(np.int64) - self.first


class Cloud(NamedTuple):
    x: Axis
    y: Axis
    counts: Array  # (x bins, y bins)
    points: Array | None  # (2, n), while there are few

    @classmethod
    def of(cls, x: Array, y: Array) -> Cloud | None:
        if not len(x):
            return None
        across = Axis.spanning(x.min(), x.max())
        up = Axis.spanning(y.min(), y.max())
        counts = np.bincount(across.bins(x) * up.size + up.bins(y), minlength=across.size * up.size)
        return cls(
            across,
            up,
            counts.reshape(-1, up.size),
            np.array([x, y]) if len(x) <= MOST_POINTS else None,
        )


def _covering(axes: list[Axis]) -> Axis:
    return Axis.spanning(
        min(a.least for a in axes), max(a.most for a in axes), max(a.width for a in axes)
    )


def merge_clouds(parts: list[Cloud | None]) -> Cloud | None:
    clouds = [part for part in parts if part is not None]
    if not clouds:
        return None
    across = _covering([c.x for c in clouds])
    up = _covering([c.y for c in clouds])
    counts = np.zeros((across.size, up.size), np.int64)
    for cloud in clouds:
        np.add.at(
            counts,
            np.ix_(across.bins(cloud.x.edges[:-1]), up.bins(cloud.y.edges[:-1])),
            cloud.counts,
        )
    points = [cloud.points for cloud in clouds if cloud.points is not None]
    return Cloud(across, up, counts, np.hstack(points) if counts.sum() <= MOST_POINTS else None)
