"""York's line: total least squares with one feature, and noise that differs from point to point.

χ² depends on the line's angle alone, but can have several minima. One pass over the rows scans
all angles, and a few more find each minimum as a root of the derivative.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from plumbfit.errors import FitError, InputError
from plumbfit.inference.errors import Errors
from plumbfit.moments.block import Block
from plumbfit.moments.passes import add_up
from plumbfit.moments.working import WorkingRows
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.solvers.base import Problem, Solution

VERTICAL = (
    "The best fit is vertical, so it has no finite slope. Swap x and y, or check x_sd and y_sd."
)
NOT_UNIQUE = "The best fit is not unique: the points spread equally in more than one direction."

_SLOPES = np.append(np.tan(np.linspace(0.02, 1.55, 16)), np.geomspace(1e-6, 1e6, 13))
_ANGLES = np.unique(np.arctan(np.append(-_SLOPES, _SLOPES)))


class _Points:
    """Reads blocks as points with mean 0 and spread 1, in both x and y."""

    def __init__(self, problem: Problem, x_sd: Any, y_sd: Any) -> None:
        scatter = problem.scatter
        self._rows = WorkingRows(scatter)
        self._noise = {"x_sd": x_sd, "y_sd": y_sd}
        self._intercept = scatter.intercept
        self.spread = np.where(scatter.spread > 0, scatter.spread, 1.0)
        self._unit = scatter.units.data_columns(self.spread)

    def _read(self, block: Block) -> tuple[Array, ...]:
        x, y = self._rows.centred(block) / self.spread[:, None]
        sds = (block.extras.get(role, given) for role, given in self._noise.items())
        x_var, y_var = (
            np.broadcast_to((sd / unit) ** 2, x.shape)
            for sd, unit in zip(sds, self._unit, strict=True)
        )
        if not (x_var + y_var).all():
            raise InputError("A point has both x_sd and y_sd zero. Each point needs some noise.")
        return x, y, x_var, y_var, np.ones(block.rows) if block.weights is None else block.weights

    def sums(self, angles: Array, block: Block) -> Array:
        x, y, x_var, y_var, weights = self._read(block)
        sums = []
        for cos, sin in zip(np.cos(angles), np.sin(angles), strict=True):
            across = cos * y - sin * x
            along = -sin * y - cos * x
            variance = cos**2 * y_var + sin**2 * x_var
            w = weights / variance
            turning = w / variance * (y_var - x_var) * (2 * sin * cos)  # dw / d angle
            wa = w * across
            ta = turning * across
            plain = w.sum(), wa.sum(), wa @ across, w @ along, wa @ along
            sums.append([*plain, turning.sum(), ta.sum(), ta @ across])
        return np.array(sums)

    def profile(self, sums: Array) -> tuple[Array, Array, Array]:
        """For each angle: χ², its derivative, and the best line's offset."""
        w, wa, waa, wl, wal, t, ta, taa = sums.T
        offset = wa / w * self._intercept
        chi2 = waa - offset * wa
        derivative = 2 * (wal - offset * wl) + taa - offset * (2 * ta - offset * t)
        return chi2, derivative, offset

    def final_sums(self, level: float, slope: float, block: Block) -> Array:
        """The weighted products of [1, x moved onto the line, residual]."""
        x, y, x_var, y_var, weights = self._read(block)
        variance = y_var + slope**2 * x_var
        residual = y - level - slope * x
        columns = np.array([np.ones(block.rows), x + slope * x_var * residual / variance, residual])
        products: Array = columns * (weights / variance) @ columns.T
        return products


def york_line(problem: Problem, x_sd: Any, y_sd: Any) -> Solution:
    from scipy.optimize import brentq

    scatter = problem.scatter
    points = _Points(problem, x_sd, y_sd)

    def profile(angles: Any) -> tuple[Array, Array, Array]:
        return points.profile(
            problem.rows.fold(partial(points.sums, np.atleast_1d(angles)), add_up)
        )

    angles = np.append(_ANGLES, _ANGLES[0] + math.pi)
    chi2, derivative, _ = profile(angles)
    rising = np.flatnonzero((derivative[:-1] < 0) & (derivative[1:] >= 0))
    if not rising.size or np.ptp(chi2) <= 1e-11 * chi2.max():
        raise FitError(NOT_UNIQUE)
    minima = np.array(
        [
            brentq(lambda a: profile(a)[1][0], angles[i], angles[i + 1], xtol=1e-18, disp=False)
            for i in rising
        ]
    )
    chi2, _, offsets = profile(minima)
    best = int(np.argmin(chi2))
    if np.count_nonzero(chi2 <= chi2[best] + 1e-12 * abs(chi2[best])) > 1:
        raise FitError(NOT_UNIQUE)
    if abs(math.cos(minima[best])) < 1e-10:
        raise FitError(VERTICAL)
    level = offsets[best] / math.cos(minima[best])
    slope = math.tan(minima[best])

    products = problem.rows.fold(partial(points.final_sums, level, slope), add_up)
    x_spread, y_spread = points.spread
    parameters = scatter.parameters(Extended.of(np.array([slope * y_spread / x_spread])))
    parameters[0] = parameters[0] + scatter.units.data_target(level * y_spread)
    first = 0 if scatter.intercept else 1
    covariance = np.linalg.inv(products[first:2, first:2]) * (y_spread**2 * scatter.weight)
    errors = Errors("York's, unscaled", covariance, known_noise=True)
    return Solution(parameters, errors=errors, chi2=float(products[2, 2]))
