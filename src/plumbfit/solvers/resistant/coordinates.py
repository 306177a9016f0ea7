"""Planes, and the rows as a search for one sees them."""

import math
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from plumbfit.moments.block import Block, Label
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.whitening import Whitening
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.pairs import add, multiply
from plumbfit.native.panel import new_panel
from plumbfit.solvers.resistant.reading import LENGTH, PROBES, RESIDUAL, ROOM, Reader, read_field

_NONE = np.zeros(0)


@lru_cache(maxsize=16)
def _probes(size: int) -> Array:
    """A few random directions, by column, along which a vector shows about its length."""
    if size <= PROBES:
        return np.eye(size, PROBES)
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(size, PROBES)))[0]
    probes: Array = directions * np.sqrt(size / PROBES)
    return probes


class Lottery(NamedTuple):
    size: int = 0  # about how many rows a plain draw takes from all the blocks
    turn: int = 0  # so that each pass draws others


_NO_DRAW = Lottery()


class _Layout(NamedTuple):
    """Of the ones and then a block's columns."""

    places: Array  # among the intercept, the terms, the target, and nothing
    scales: Array
    shifts: Array
    whitening: Array  # a row for each
    probes: Array


@kernel
def _move(plane: Array, level: float, slopes: Array, means: Array) -> None:
    """Add `slopes`, and `level` at the means."""
    intercept = add((plane[0, 0], plane[1, 0]), (level, 0.0))
    for j in range(len(slopes)):
        intercept = add(intercept, multiply((means[0, j], means[1, j]), (-slopes[j], 0.0)))
        plane[0, j + 1], plane[1, j + 1] = add((plane[0, j + 1], plane[1, j + 1]), (slopes[j], 0.0))
    plane[0, 0], plane[1, 0] = intercept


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
        self._means = scatter.mean.parts.copy()
        self._scales = np.concatenate([[1.0], scatter.units.working_columns(1.0), [0.0]])
        self._unit_weight = float(scatter.units.working_weights(1.0))
        self._layouts: dict[tuple[Any, ...], _Layout] = {}

    def weights(self, block: Block) -> Array:
        """Frequencies are multiplied in."""
        weights = np.ones(block.rows) if block.weights is None else block.weights
        working: Array = weights * self._unit_weight
        return working

    def _layout(self, block: Block) -> _Layout:
        key = block.labels, block.sparse.width
        if (layout := self._layouts.get(key)) is None:
            positions = block.positions(self.index)
            places = np.append(0, np.where(positions < 0, -1, positions + 1))
            shifts, matrix, offset = self.whitening.placed(block)
            whitening = np.vstack([offset, matrix.T])
            layout = _Layout(
                places, self._scales[places], shifts, whitening, whitening @ _probes(self.size)
            )
            self._layouts = {key: layout}  # most blocks are like the last
        return layout

    def reader(
        self, block: Block, plane: Extended, lottery: Lottery = _NO_DRAW, target: float = 1.0
    ) -> Reader:
        """A residual is that many times the target, less the plane."""
        layout = self._layout(block)
        shares = np.zeros((2, len(self._scales)))
        np.negative(plane.parts, out=shares[:, :-2])
        shares[0, -2] = target
        third = lottery.size / 3
        odds = self._unit_weight, third / self.size, third / self.weight, third / self.rows
        width = len(layout.shifts)
        sample = block.dense[-1][:16].tobytes() if lottery.size else b""
        return Reader(
            block.rows,
            block.addresses(),
            block.sparse[:3],
            shares.take(layout.places, 1) * layout.scales,
            layout.shifts,
            layout.probes,
            _NONE if block.weights is None else block.weights,
            block.extras.get("frequencies", _NONE),
            np.array(odds),
            self.size / self.weight,
            np.uint64(zlib.crc32(sample, lottery.turn) << 32 | 1 << 63),
            new_panel(width),
            np.zeros(ROOM),
            np.zeros(width, np.int64),
        )

    def residuals(self, block: Block, plane: Extended, target: float = 1.0) -> Array:
        """Each is right to its last digit, however large the terms that cancel in it."""
        residuals = np.empty(block.rows)
        read_field(self.reader(block, plane, target=target), RESIDUAL, residuals)
        return residuals

    def lengths(self, block: Block) -> Array:
        """Roughly those of the whitened rows, at a cost that is linear in the terms."""
        lengths = np.empty(block.rows)
        read_field(self.reader(block, self.zero()), LENGTH, lengths)
        return lengths

    def whitened_sums(self, block: Block, sums: Array) -> Array:
        """From those that `add_panel` made."""
        whitened: Array = sums @ self._layout(block).whitening
        return whitened

    def zero(self) -> Extended:
        return Extended(np.zeros((2, len(self._scales) - 2)))

    def moved(self, plane: Extended, step: Array) -> Extended:
        level = step[0] / math.sqrt(self.weight) if self.intercept else 0.0
        slopes = step[int(self.intercept) :] @ self.whitener
        moved = plane.copy()
        _move(moved.parts, level, slopes, self._means)
        return moved

    def whitened(self, block: Block) -> Array:
        """By column."""
        whitened = np.empty((self.size, block.rows))
        for rows, own in self.whitening.chunks(block):
            whitened[:, rows] = own
        return whitened


class Plane:
    """A fitted one, in the data's units."""

    def __init__(self, scatter: Scatter, parameters: Extended, index: Mapping[Label, int]) -> None:
        self._coordinates = Coordinates(scatter, index)
        self._plane = scatter.units.working_parameters(parameters)

    def residuals(self, block: Block) -> Array:
        working = self._coordinates.residuals(block, self._plane)
        return np.asarray(self._coordinates.units.data_target(working))


def copies(block: Block) -> Array:
    """How many rows each stands for."""
    frequencies: Array | None = block.extras.get("frequencies")
    return np.ones(block.rows) if frequencies is None else frequencies
