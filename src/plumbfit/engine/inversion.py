"""Calibration: the x at which a curve gives a reading, and how sure that is."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plumbfit.engine.curve import Curve
from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError, warn
from plumbfit.native.compiled import Array
from plumbfit.sources.cells.numerals import PLAIN
from plumbfit.words import counted

_READINGS_AT_ONCE = 2000
_HALVINGS = 64


def _crossings(gap: Callable[[Array], Array], inside: Array, outside: Array) -> Array:
    """Bisect between where `gap` is at most 0, and where it is above."""
    for _ in range(_HALVINGS):
        middle = inside / 2 + outside / 2
        is_outside = gap(middle) > 0
        inside = np.where(is_outside, inside, middle)
        outside = np.where(is_outside, middle, outside)
    return inside


class _Inversion:
    def __init__(self, curve: Curve, level: float, has_bounds: bool) -> None:
        self._curve = curve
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
        step = np.abs(self._values[best + 1] - self._values[best])
        is_root = np.abs(self._curve.values(x) - readings) <= 1e-3 * step + 1e-9 * np.abs(readings)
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
    curve = Curve(fit)
    inversion = _Inversion(curve, level, has_bounds)
    weights = np.broadcast_to(weights, readings.shape)
    out = np.empty((3, len(readings)))
    with np.errstate(all="ignore"):
        for start in range(0, len(readings), _READINGS_AT_ONCE):
            some = slice(start, start + _READINGS_AT_ONCE)
            x = inversion.roots(readings[some])
            out[:, some] = x, *inversion.bounds(readings[some], x, np.array(weights[some]))
    if lost := int(np.count_nonzero(np.isnan(out[0]) & ~np.isnan(readings))):
        warn(f"x is NaN for {counted(lost, 'reading')} that the curve reaches twice, or never.")
    if remote := int(np.count_nonzero(curve.is_extrapolated(out[0]))):
        warn(f"x lies well outside the fitted rows for {counted(remote, 'reading')}.")
    if endless := int(np.count_nonzero(np.isinf(out).any(axis=0))):
        warn(
            f"The curve is too flat or too uncertain to bound x for {counted(endless, 'reading')}."
        )
    return out


def weights_of_readings(fit: Fit, weights: Any, sd: Any, count: int) -> Array:
    """There is no table to find them in, so a weighted model must be given them."""
    spec = fit.spec
    if sd is not None and (weights is not None or spec.sd is None):
        raise InputError("sd is for a model that was fitted with sd, in place of weights.")
    if sd is None and weights is None:
        if spec.sd is not None and PLAIN.fullmatch(spec.sd):
            sd = float(spec.sd)
        elif spec.is_weighted:
            name = "weights" if spec.sd is None else "sd"
            raise InputError(f"This model is weighted, so give the readings' {name}= (--{name}).")
        else:
            weights = 1.0
    try:
        given = np.broadcast_to(np.asarray(weights if sd is None else sd, float), count)
    except (TypeError, ValueError):
        given = np.zeros(1)
    if not (given > 0).all():
        raise InputError("Here weights and sd are numbers above 0: one, or one for each reading.")
    return given if sd is None else 1 / given**2
