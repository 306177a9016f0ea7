"""A model of one feature as a curve."""

from collections.abc import Callable
from typing import Any

import numpy as np

from plumbfit.design.base import Values
from plumbfit.design.formula.expressions import SPLINES
from plumbfit.engine.fit import Fit
from plumbfit.engine.predictor import Predictor
from plumbfit.errors import InputError
from plumbfit.inference.margins import Margins
from plumbfit.moments.block import OFFSET, Block
from plumbfit.moments.whitening import Whitening
from plumbfit.native.compiled import Array
from plumbfit.sources.columns import Numbers

_SIZES = np.geomspace(1e-30, 1e30, 1201)
_STEPS = np.concatenate(
    [np.geomspace(1e-6, 1, 25), np.linspace(1, 6, 101), np.geomspace(6, 1e9, 60)]
)


def _lightness(fit: Fit) -> float:
    """About the lightest row's weight over the mean, from the gap between two kinds of mean.

    With weights such as 1/x², most rows lie far from where the weight is. The power suits weights
    that are spread evenly on a log scale.
    """
    if not fit.spec.is_weighted:
        return 1.0
    gap = fit.tally.counts.log_weights / fit.scatter.rows - np.log(fit.scatter.mean_weight)
    return float(np.exp(2.5 * np.fmin(gap, 0.0)))


class Curve:
    """Values are NaN where a term is undefined."""

    def __init__(self, fit: Fit) -> None:
        feature = fit.design.only_feature()
        if feature is None:
            raise InputError("Only a model of one numeric feature has a curve to invert.")
        self._fit = fit
        self._name = feature.name
        self._predictor = Predictor(fit, checks_span=False)

    def _block(self, x: Array) -> Block:
        is_table = self._fit.design.allows_missing
        values = Values(len(x), {self._name: Numbers(x if is_table else x[:, None])}, {})
        return self._fit.design.block(values, with_target=False, place=None)

    def values(self, x: Array) -> Array:
        out = np.empty(len(x))
        with np.errstate(all="ignore"):
            self._predictor.values(self._block(x), out)
        return np.where(np.isfinite(out), out, np.nan)

    def under(self, parameters: Array, x: Array) -> Array:
        """Its values for each row of other parameters: (rows, len(x))."""
        block = self._block(x)
        terms = block.matrix(self._predictor.index, np.zeros(len(self._fit.terms.names)))
        with np.errstate(all="ignore"):
            curves: Array = parameters[:, :1] + parameters[:, 1:] @ terms
        return curves + block.extras.get(OFFSET, 0.0)  # type: ignore[no-any-return]

    def margins(self, level: float) -> Callable[[Array, Any], Array]:
        """A function of x and of the new rows' weights, which are infinite for the mean."""
        statistics = self._fit.statistics
        assert statistics.errors
        margins = Margins(
            statistics, statistics.errors, self._predictor.index, statistics.critical_value(level)
        )

        def at(x: Array, weights: Any) -> Array:
            with np.errstate(all="ignore"):
                return np.concatenate([own for _, own in margins.chunks(self._block(x), weights)])

        return at

    @property
    def _parameters(self) -> int:
        return self._fit.scatter.factor.rank + self._fit.scatter.intercept

    def remoteness(self, x: Array) -> Array:
        """Leverage, scaled so that the fitted rows average 1, or the light ones among them do."""
        scatter = self._fit.scatter
        with np.errstate(all="ignore"):
            chunks = Whitening(scatter, self._predictor.index).chunks(self._block(x))
            lengths = np.concatenate([(u * u).sum(axis=0) for _, u in chunks]) * scatter.weight
        return np.where(
            np.isnan(lengths), np.inf, lengths * _lightness(self._fit) / self._parameters
        )

    def is_extrapolated(self, x: Array) -> Array:
        """On a line, that is over four standard deviations from the rows' mean, or less for few."""
        knots = self._fit.design.learned
        of_any_row = self._fit.scatter.rows / self._parameters  # at most
        is_far = np.isfinite(x) & (self.remoteness(x) > min(10, 3 * of_any_row))
        for spline in self._fit.design.learners:
            if spline.operation in SPLINES and spline.operands[0].name is not None:
                is_far |= (x < knots[spline.spelled()][0]) | (x > knots[spline.spelled()][-1])
        return is_far

    def grid(self) -> Array:
        """Over all the floats, and fine where the rows were. A model does not keep their range."""
        fit = self._fit
        scatter = fit.scatter
        means = scatter.data_means()[:-1]
        learned = [x for own in fit.design.learned.values() for x in own]
        centres = list(fit.design.centres.values())
        seeds = np.unique([*-_SIZES, 0.0, *_SIZES, *means, *learned, *centres])
        middle = seeds[np.argmin(self.remoteness(seeds))]
        distances = np.sort(np.concatenate([_SIZES, abs(middle) * np.geomspace(1e-15, 1, 150)]))
        parts: list[Any] = [seeds, [middle]]
        for sign in -1, 1:
            is_near = self.remoteness(middle + sign * distances) < 4
            reach = distances[np.flatnonzero(is_near).max(initial=0)]
            parts.append(middle + sign * reach * np.append(_STEPS, np.linspace(0, 1, 400)))
        grid = np.unique(np.concatenate(parts))
        defined: Array = grid[np.isfinite(self.values(grid))]
        return defined
