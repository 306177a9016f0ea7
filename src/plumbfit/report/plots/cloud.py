"""Points gathered in one pass and bounded memory: themselves if few, else their density."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from plumbfit.native.compiled import Array
from plumbfit.report.plots.style import BLUE

MOST_POINTS = 5_000
_BINS = 160
_DENSITY = LinearSegmentedColormap.from_list("density", ["#9dbfe0", BLUE, "#0b2239"])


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
        known = np.isfinite(x) & np.isfinite(y)
        if not known.all():
            x, y = x[known], y[known]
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

    def local_means(self) -> tuple[Array, Array]:
        """Of x and y, in a few slices that hold about as many points each."""
        x, y = (axis.edges[:-1] + axis.width / 2 for axis in (self.x, self.y))
        counts = self.counts.sum(axis=1)
        slices = int(np.clip(counts.sum() // 12, 2, 12))
        owners = (np.cumsum(counts) - counts) * slices // counts.sum()
        sizes, across, up = (
            np.bincount(owners, own) for own in (counts, counts * x, self.counts @ y)
        )
        return across[sizes > 0] / sizes[sizes > 0], up[sizes > 0] / sizes[sizes > 0]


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


def draw_cloud(ax: Any, cloud: Cloud) -> None:
    if cloud.points is not None:
        many = cloud.points.shape[1] > 500
        ax.scatter(
            *cloud.points,
            s=7 if many else 16,
            color=BLUE,
            alpha=0.35 if many else 0.65,
            linewidths=0,
            rasterized=many,
        )
        return
    counts = np.ma.masked_equal(cloud.counts.T, 0)
    norm = LogNorm(1, max(counts.max(), 2))
    mesh = ax.pcolormesh(
        cloud.x.edges, cloud.y.edges, counts, cmap=_DENSITY, norm=norm, rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax, label="rows", pad=0.02).outline.set_visible(False)
