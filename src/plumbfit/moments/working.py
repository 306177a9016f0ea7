"""A block's rows in the working units of a scatter."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from plumbfit.moments.block import Block, Label
from plumbfit.moments.operator import ScatterOperator
from plumbfit.moments.rowwise import combine
from plumbfit.native.compiled import Array


class Placement(NamedTuple):
    """Column k of a block counts as (value - shifts[k])·scales[k] towards positions[k]."""

    positions: Array  # in [terms, target]; -1 for a column that is not used
    shifts: Array  # for the dense columns only
    scales: Array


class WorkingRows:
    """It holds no matrix, so it is cheap to send to each Dask task."""

    def __init__(self, scatter: ScatterOperator, index: Mapping[Label, int] | None = None) -> None:
        """`index` gives the position of each label, if there are other spellings of them."""
        self.index = index or {label: position for position, label in enumerate(scatter.labels)}
        self._units = scatter.units
        self._origin = scatter.origin
        self._mean = scatter.mean_from_origin
        self._scales = np.append(scatter.units.working_columns(1.0), 0.0)

    def weights(self, block: Block) -> Any:
        """An array, or just 1."""
        return 1.0 if block.weights is None else self._units.working_weights(block.weights)

    def placement(self, block: Block) -> Placement:
        """For a kernel that reads the columns itself, measured from the origin."""
        positions = block.positions(self.index)
        shifts, _ = block.share_origin(self._origin, positions)
        return Placement(positions, shifts, self._scales[positions])

    def mixture(self, block: Block, shares: Array, level: float = 0.0) -> Array:
        """level + Σ share·(column - mean) for each row."""
        positions = block.positions(self.index)
        shifts, left = block.share_origin(self._origin, positions)
        factors = np.append(shares, 0.0) * self._scales
        level -= shares @ self._mean + factors[:-1] @ left
        values = np.empty(block.rows)
        combine(block, shifts, factors[positions], level, values)
        return values

    def centred(self, block: Block) -> Array:
        """The columns less their means: (columns, rows)."""
        columns = block.matrix(self.index, self._origin)
        columns *= self._scales[:-1, None]
        columns -= self._mean[:, None]
        return columns

    def rounding(self, block: Block) -> Array:
        """The error that each value may have from the type that held it: (columns, rows)."""
        precision = np.zeros(len(self._scales))
        precision[block.positions(self.index)] = block.precision
        sizes = np.abs(block.matrix(self.index, np.zeros(len(self._origin))))
        errors: Array = sizes * (precision * self._scales)[:-1, None]
        return errors
