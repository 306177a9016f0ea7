"""What can be done with a scatter matrix without forming it."""

import math
from collections.abc import Sequence

import numpy as np

from plumbfit.errors import FitError
from plumbfit.moments.block import Label
from plumbfit.moments.kernel import EXPONENT
from plumbfit.moments.state import Moments
from plumbfit.moments.units import Units
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.pairs import add, multiply, shifted

# The rows of `ScatterOperator.columns`.
MEAN_HIGH, MEAN_LOW, COLUMN_EXPONENT, COLUMN_ORIGIN, NORM, NOISE = range(6)


@kernel
def data_parameters(rows: Array, sign: float, columns: Array, out: Array) -> bool:
    """Put sign·rows[:, -1] and their intercept in the data's units. False on overflow."""
    target = columns.shape[1] - 1
    intercept = columns[MEAN_HIGH, target], columns[MEAN_LOW, target]
    finite = True
    for j in range(target):
        slope = sign * rows[0, -1, j] + 0.0, sign * rows[1, -1, j] + 0.0
        intercept = add(intercept, multiply(slope, (-columns[MEAN_HIGH, j], -columns[MEAN_LOW, j])))
        exponent = columns[COLUMN_EXPONENT, target] - columns[COLUMN_EXPONENT, j]
        out[0, j + 1] = shifted(slope[0], exponent)
        out[1, j + 1] = shifted(slope[1], exponent)
        lost = abs(out[0, j + 1]) < 1e-310 and abs(slope[0]) > 1e-15
        finite = finite and math.isfinite(out[0, j + 1]) and not lost
    out[0, 0] = shifted(intercept[0], columns[COLUMN_EXPONENT, target])
    out[1, 0] = shifted(intercept[1], columns[COLUMN_EXPONENT, target])
    return finite and math.isfinite(out[0, 0])


class ScatterOperator:
    """Σ w (z - mean)(z - mean)ᵀ for the terms and then the target. With no intercept, mean = 0.

    All is in working `units`, unless it says otherwise. *Slopes* are coefficients in those units.
    *Parameters* are the intercept and then the coefficients, in the data's units.
    """

    def __init__(self, moments: Moments, labels: Sequence[Label], intercept: bool) -> None:
        self.moments = moments
        self.labels = labels
        self.intercept = intercept
        self.terms = len(labels) - 1
        self.columns = np.zeros((6, len(labels)))  # for the subclass to fill
        self._units: Units | None = None

    @property
    def diagonal(self) -> Array:
        raise NotImplementedError

    @property
    def dependent(self) -> tuple[int, ...]:
        """The terms that earlier ones determine."""
        raise NotImplementedError

    def times(self, mixture: Array) -> Array:
        """The matrix times a vector."""
        raise NotImplementedError

    def squares(self, parameters: Extended) -> Array:
        """The residual sum of squares of each row of parameters: (k, terms + 1) -> (k,)."""
        raise NotImplementedError

    def ridge_slopes(self, l2: Array) -> Extended:
        """The slopes that minimise rss + l2·slopes²."""
        raise NotImplementedError

    @property
    def units(self) -> Units:
        if self._units is None:
            exponents = self.columns[COLUMN_EXPONENT].astype(np.int64)
            self._units = Units(exponents, int(self.moments.frame[EXPONENT, 0]))
        return self._units

    @property
    def rows(self) -> int:
        return self.moments.rows

    @property
    def room(self) -> int:
        """The degrees of freedom that an intercept, or absorbed effects, leave to the terms."""
        return max(self.moments.rows - self.moments.absorbed.df - self.intercept, 0)

    @property
    def most_rank(self) -> int:
        """Three factors or more can leave more room than is counted."""
        return self.room if len(self.moments.absorbed.groups) < 3 else self.rows

    @property
    def weight(self) -> float:
        return float(self.moments.sums[0, 0, 0])

    @property
    def mean_weight(self) -> float:
        """In the data's units."""
        return float(self.units.data_weights(self.weight / self.rows))

    @property
    def mean(self) -> Extended:
        return Extended(self.columns[:2])

    @property
    def origin(self) -> Array:
        """In the data's units: a value near each column that huddles far from zero; else 0."""
        origin: Array = self.columns[COLUMN_ORIGIN]
        return origin

    @property
    def mean_from_origin(self) -> Array:
        if not self.origin.any():
            return np.array(self.mean.high)
        return np.asarray((self.mean - self.units.working_columns(self.origin)).high)

    @property
    def spread(self) -> Array:
        """Each column's standard deviation or, with no intercept, its root mean square."""
        return np.sqrt(self.diagonal / self.weight)

    @property
    def noise(self) -> Array:
        """The norm of the error that rounding may have put in each column."""
        noise: Array = self.columns[NOISE]
        return noise

    @property
    def varies(self) -> Array:
        """Whether each column varies by more than rounding."""
        varies: Array = self.diagonal > self.noise**2
        return varies

    def parameters(self, slopes: Extended) -> Extended:
        """These slopes, with the intercept that puts the plane through the means."""
        return self.parameters_of_last_row(slopes.parts[:, None].copy(), 1.0)

    def parameters_of_last_row(self, table: Array, sign: float) -> Extended:
        """The same for sign·table[:, -1], which a factor's table gives without a copy."""
        out = np.empty((2, self.terms + 1))
        if not data_parameters(table, sign, self.columns, out):
            raise FitError(
                "A coefficient is too large or too small for a float64. Rescale the columns."
            )
        return Extended(out)

    def parameters_of_plane(self, working: Extended) -> Extended:
        """From the intercept and the slopes."""
        self.parameters(working[1:])  # which refuses what a float64 cannot hold
        parameters: Extended = self.units.data_parameters(working)
        return Extended(parameters.parts + 0.0)

    def slopes(self, parameters: Extended) -> Extended:
        slopes: Extended = self.units.working_parameters(parameters)[1:]
        return slopes

    def rss(self, parameters: Extended) -> float:
        return float(self.squares(parameters[None, :])[0])

    def data_rss(self, parameters: Extended) -> float:
        return float(self.units.data_squares(self.rss(parameters)))

    def cost(self, squares: Array | float) -> Array:
        """Sums of squares as weighted mean squared errors, in the data's units."""
        cost: Array = self.units.data_target(self.units.data_target(squares / self.weight))
        return cost

    def rmse(self, squares: float) -> float:
        """The root of the cost, which stays in range where the cost would not."""
        return float(self.units.data_target(math.sqrt(squares / self.weight)))

    def unit_scales(self, l2: Array) -> Array:
        """What gives each column length 1; 0 for a constant one."""
        squares = self.diagonal[:-1]
        scales: Array = (squares > 0) / np.sqrt(np.where(squares > 0, squares + l2, 1.0))
        return scales

    def unit_times(self, scales: Array, l2: Array, vector: Array) -> Array:
        """The terms' scatter plus the ridge, on rescaled columns, times a vector."""
        slopes = scales * vector.ravel()
        product: Array = scales * (self.times(np.append(slopes, 0.0))[:-1] + l2 * slopes)
        return product
