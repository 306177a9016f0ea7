"""The half-widths of intervals around predictions."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from plumbfit.inference.errors import Errors
from plumbfit.inference.statistics import Statistics
from plumbfit.moments.block import Block, Label
from plumbfit.moments.whitening import Whitening
from plumbfit.native.compiled import Array


class Margins:
    """It holds no scatter, so it can be sent to each Dask task."""

    def __init__(
        self, statistics: Statistics, errors: Errors, index: Mapping[Label, int], critical: float
    ) -> None:
        units = statistics.scatter.units
        self._errors = errors
        self._whitening = Whitening(statistics.scatter, index)
        self._residual_variance = statistics.residual_variance
        self._variance_at_weight_1 = units.data_weights(statistics.noise_variance)
        self._multiple = units.data_target(critical)

    def chunks(self, block: Block, weights: Any) -> Iterator[tuple[slice, Array]]:
        """A few rows at a time: (which, their margins in the data's units).

        `weights` is a number or one per row. Infinity leaves out a row's own noise.
        """
        for rows, whitened in self._whitening.chunks(block):
            variance = self._errors.variances(whitened, self._residual_variance)
            with np.errstate(divide="ignore"):  # weight 0 is endless noise
                own = weights[rows] if isinstance(weights, np.ndarray) else weights
                variance += self._variance_at_weight_1 / own
            yield rows, np.sqrt(variance, out=variance) * self._multiple
