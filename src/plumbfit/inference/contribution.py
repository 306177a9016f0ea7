"""What some of a model's terms add to its fit, with the others held at their means."""

from collections.abc import Mapping

import numpy as np

from plumbfit.inference.statistics import Statistics
from plumbfit.moments.block import Block, Label
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.working import WorkingRows
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended


class Contribution:
    """In the data's units. It holds no scatter, so it can be sent to each Dask task."""

    def __init__(
        self, scatter: Scatter, parameters: Extended, index: Mapping[Label, int], places: list[int]
    ) -> None:
        """`scatter` gives the means."""
        self._places = places
        self._rows = WorkingRows(scatter, index)
        self._units = scatter.units
        self._means = scatter.mean.high
        self._shares = np.zeros(len(self._means))
        self._shares[places] = scatter.slopes(parameters).high[places]

    def on_rows(self, block: Block) -> Array:
        fitted: Array = self._units.data_target(
            self._rows.mixture(block, self._shares, self._means[-1])
        )
        return fitted

    def first_term(self, block: Block) -> Array:
        place = self._places[0]
        working = self._rows.mixture(
            block, np.eye(1, len(self._means), place)[0], self._means[place]
        )
        values: Array = working * self._units.data_columns(1.0)[place]
        return values

    def curve(self, statistics: Statistics, block: Block, level: float) -> tuple[Array, Array]:
        """(the fit, the margin of its mean or NaN), whatever the block's other columns hold."""
        scatter = statistics.scatter
        with np.errstate(all="ignore"):
            centred = self._rows.centred(block)[self._places]
        fitted = self._units.data_target(self._means[-1] + self._shares[self._places] @ centred)
        if not statistics.errors or statistics.perfect:
            return fitted, fitted * np.nan
        constant = np.full((int(scatter.intercept), block.rows), scatter.weight**-0.5)
        whitened = np.vstack([constant, scatter.factor.whitener()[:, self._places] @ centred])
        spread = np.sqrt(statistics.errors.variances(whitened, statistics.residual_variance))
        return fitted, self._units.data_target(spread) * statistics.critical_value(level)
