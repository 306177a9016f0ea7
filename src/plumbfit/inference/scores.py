"""What a method supplies to a sandwich covariance: its scores, and its bread."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from plumbfit.moments.block import LEVERAGE, Block, Label
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.whitening import Whitening
from plumbfit.moments.working import WorkingRows
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended

FULL_LEVERAGE = 1 - 1e-10  # beyond which the fit passes through a row, whatever its target


class Scores:
    """Of a fit that solves Σ w·ψ(residual)·u = 0, for the whitened rows u.

    These are those of least squares, where ψ is the residual itself. A method with another loss
    overrides `psi` and `bread`. An instance is sent to each Dask task, so it holds no scatter.
    """

    noise: float | None = None  # as in `Errors`
    unsettled: Array | None = None  # columns along which the bread is unknown

    def __init__(
        self, scatter: Scatter, parameters: Extended, index: Mapping[Label, int] | None = None
    ) -> None:
        self._rows = WorkingRows(scatter, index)
        self.whitening = Whitening(scatter, self._rows.index)
        self._units = scatter.units
        self.size = scatter.factor.rank + scatter.intercept
        slopes = scatter.slopes(parameters)
        self._shares = np.append(-slopes.high, 1.0)
        offset = scatter.parameters(slopes)[0] - parameters[0]  # 0 for a plane through the means
        self._level = float(scatter.units.working_target(offset.high))
        spread = np.sqrt(scatter.least_rss / scatter.weight)
        # Rounding stays below this, and few true residuals do.
        self.negligible = 1e-4 * spread + 1e-13 * np.abs(self._shares).sum()

    def bread(self) -> Array:
        """(Σ w·ψ′·u·uᵀ)⁻¹."""
        return np.eye(self.size)

    def psi(self, block: Block) -> Array:
        return self._rows.mixture(block, self._shares, self._level)

    def residuals(self, block: Block) -> Array:
        """In the data's units."""
        working = self._rows.mixture(block, self._shares, self._level)
        residuals: Array = self._units.data_target(working)
        return residuals

    def weights(self, block: Block) -> Any:
        """An array, or just 1. Frequencies are multiplied in."""
        return self._rows.weights(block)

    def chunks(self, block: Block) -> Iterator[tuple[slice, Array]]:
        """A few rows at a time: (which, their scores w·ψ·u by column)."""
        factors = self.psi(block)
        if block.weights is not None:
            factors *= self.weights(block)
        for rows, whitened in self.whitening.chunks(block):
            whitened *= factors[rows]
            yield rows, whitened

    def leverage(self, block: Block) -> Array:
        """Of one copy of each row."""
        chunks = self.whitening.chunks(block)
        lengths = np.concatenate([np.einsum("ij,ij->j", u, u) for _, u in chunks])
        leverage: Array = lengths * (self.weights(block) / block.extras.get("frequencies", 1.0))
        return leverage + block.extras[LEVERAGE] if LEVERAGE in block.extras else leverage
