"""A model of one feature as a curve, and the x at which it gives a reading."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plumbfit.design.base import Values
from plumbfit.design.formula.expressions import SPLINES
from plumbfit.engine.fit import Fit
from plumbfit.engine.predictor import Predictor
from plumbfit.errors import InputError, warn
from plumbfit.inference.margins import Margins
from plumbfit.moments.block import OFFSET, Block
from plumbfit.moments.whitening import Whitening
from plumbfit.native.compiled import Array
from plumbfit.sources.columns import Numbers
from plumbfit.words import counted

_SIZES = np.geomspace(1e-30, 1e30, 1201)
_STEPS = np.concatenate(
    [np.geomspace(1e-6, 1, 25), np.linspace(1, 6, 101), np.geomspace(6, 1e9, 60)]
)
_READINGS_AT_ONCE = 2000
_HALVINGS = 64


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

    def remoteness(self, x: Array) -> Array:
        """Leverage, scaled so that the fitted rows average 1."""
        scatter = self._fit.scatter
        with np.errstate(all="ignore"):
            chunks = Whitening(scatter, self._predictor.index).chunks(self._block(x))
            lengths = np.concatenate([(u * u).sum(axis=0) for _, u in chunks]) * scatter.weight
        parameters = scatter.factor.rank + scatter.intercept
        return np.where(np.isnan(lengths), np.inf, lengths / parameters)

    def is_extrapolated(self, x: Array) -> Array:
        """On a line, that is over four standard deviations from the rows' mean."""
        knots = getattr(self._fit.design.blueprint, "learned", {})
        is_far = np.isfinite(x) & (self.remoteness(x) > 10)
        for spline in self._fit.design.learners:
            if spline.operation in SPLINES and spline.operands[0].name is not None:
                is_far |= (x < knots[spline.spelled()][0]) | (x > knots[spline.spelled()][-1])
        return is_far

    def grid(self) -> Array:
        """Over all the floats, and fine where the rows were. A model does not keep their range."""
        fit = self._fit
        scatter = fit.scatter
        means = scatter.data_means()[:-1]
        learned = [x for own in getattr(fit.design.blueprint, "learned", {}).values() for x in own]
        centres = list(getattr(fit.design.blueprint, "centres", {}).values())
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


def _crossings(gap: Callable[[Array], Array], inside: Array, outside: Array) -> Array:
    """Bisect between where `gap` is at most 0, and where it is above."""
    for _ in range(_HALVINGS):
        middle = inside / 2 + outside / 2
        is_outside = gap(middle) > 0
        inside, outside = (
            np.where(is_outside, inside, middle),
            np.where(is_outside, middle, outside),
        )
    return inside


class _Inversion:
    def __init__(self, fit: Fit, level: float, has_bounds: bool) -> None:
        self._curve = curve = Curve(fit)
        self._grid = curve.grid()
        self._values = curve.values(self._grid)
        remoteness = curve.remoteness(self._grid)
        self._remoteness = np.maximum(remoteness, 1.0)
        middle = int(np.argmin(remoteness))
        sides = self._remoteness[:middle][::-1], self._remoteness[middle:]
        below, above = map(np.maximum.accumulate, sides)
        self._is_past_a_pole = np.append(below[::-1], above) > 1e6 * self._remoteness
        self._margins = curve.margins(level) if has_bounds else None

    def roots(self, readings: Array) -> Array:
        """The x nearest the fitted rows; NaN if there is none, or another is about as near."""
        above = self._values > readings[:, None]
        cost = np.where(above[:, 1:] != above[:, :-1], self._remoteness[:-1], np.inf)
        best, second = np.argpartition(cost, 1, axis=1)[:, :2].T
        rows = np.arange(len(readings))
        is_clear = cost[rows, second] > 4 * cost[rows, best]
        is_clear &= ~self._is_past_a_pole[best]
        falls = above[rows, best]
        inside, outside = self._grid[best + falls], self._grid[best + ~falls]
        x = _crossings(lambda x: self._curve.values(x) - readings, inside, outside)
        # A pole changes sign too.
        is_root = np.abs(self._curve.values(x) - readings) <= 1e-3 * np.abs(
            self._values[best + 1] - self._values[best]
        ) + 1e-9 * np.abs(readings)
        roots: Array = np.where(is_clear & is_root, x, np.nan)
        return roots

    def bounds(self, readings: Array, x: Array, weights: Array) -> list[Array]:
        """Where the reading first leaves the prediction band, on each side of x."""
        margins = self._margins
        if margins is None:
            return [x * np.nan, x * np.nan]
        grid = self._grid
        of_mean = margins(grid, math.inf)
        middle = grid[[np.argmin(self._remoteness)]]
        of_noise = np.sqrt(
            np.maximum(margins(middle, 1.0) ** 2 - margins(middle, math.inf) ** 2, 0)
        )
        band = np.hypot(of_mean, of_noise / np.sqrt(weights)[:, None])
        is_outside = np.abs(self._values - readings[:, None]) > band

        def gap(at: Array) -> Array:
            excess: Array = np.abs(self._curve.values(at) - readings) - margins(at, weights)
            return excess

        bounds = []
        for sign in -1, 1:
            beyond = (is_outside & (sign * grid > sign * x[:, None]))[:, ::sign]
            found = _crossings(gap, x, grid[::sign][beyond.argmax(axis=1)])
            bounds.append(
                np.where(beyond.any(axis=1), found, sign * np.inf) + 0 * margins(x, weights)
            )
        return bounds


def inverted(fit: Fit, readings: Array, level: float, weights: Any, has_bounds: bool) -> Array:
    """(3, readings): x, and the bounds of the x whose prediction intervals hold each reading."""
    fit.statistics.critical_value(level)
    if not fit.has_moments or fit.solution.dependent:
        raise InputError("With dependent terms, many curves fit as well, so none can be inverted.")
    inversion = _Inversion(fit, level, has_bounds)
    weights = np.broadcast_to(weights, readings.shape)
    out = np.empty((3, len(readings)))
    with np.errstate(all="ignore"):
        for start in range(0, len(readings), _READINGS_AT_ONCE):
            some = slice(start, start + _READINGS_AT_ONCE)
            x = inversion.roots(readings[some])
            out[:, some] = x, *inversion.bounds(readings[some], x, np.array(weights[some]))
    if lost := int(np.count_nonzero(np.isnan(out[0]) & ~np.isnan(readings))):
        warn(f"x is NaN for {counted(lost, 'reading')} that the curve reaches twice, or never.")
    if remote := int(np.count_nonzero(Curve(fit).is_extrapolated(out[0]))):
        warn(f"x lies well outside the fitted rows for {counted(remote, 'reading')}.")
    if endless := int(np.count_nonzero(np.isinf(out).any(axis=0))):
        warn(
            f"The curve is too flat or too uncertain to bound x for {counted(endless, 'reading')}."
        )
    return out
