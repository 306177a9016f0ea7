"""R's splines: `bs` continues its last polynomials beyond the data, and `ns` continues straight."""

import math
from functools import lru_cache

import numpy as np

from plumbfit.design.formula.expressions import SplineSettings
from plumbfit.errors import InputError
from plumbfit.native.compiled import Array, kernel


def knot_shares(kind: str, settings: SplineSettings) -> Array:
    """The quantiles that place its knots, the two ends included."""
    inner = 0 if settings.df is None else settings.df - (settings.degree if kind == "bs" else 1)
    return np.arange(inner + 2) * (1 / (inner + 1))


def knots_from(quantiles: Array, settings: SplineSettings, title: str) -> tuple[float, ...]:
    least, *inner, most = quantiles.tolist()
    if not least < most:
        raise InputError(f"{title} needs at least two different values.")
    if settings.knots is not None:
        if not all(least < knot < most for knot in settings.knots):
            raise InputError(
                f"The knots of {title} must lie inside the data, which runs from {least:g} to "
                f"{most:g}."
            )
        return least, *settings.knots, most
    if inner and (max(inner) == least or min(inner) == most):
        raise InputError(
            f"So many rows share one value that the knots of {title} all fall on it. Give "
            "knots=[...] instead."
        )
    # As in R, a knot that ties with an end moves an eighth of the way to the next.
    above = min((knot for knot in inner if knot > least), default=least)
    inner = [knot + (above - least) / 8 * (knot == least) for knot in inner]
    below = max((knot for knot in inner if knot < most), default=most)
    return least, *(knot - (most - below) / 8 * (knot == most) for knot in inner), most


@lru_cache(maxsize=64)
def spline_polynomials(kind: str, degree: int, knots: tuple[float, ...]) -> tuple[Array, Array]:
    """(where each piece is anchored; its Taylor coefficients, as (pieces, columns, powers)).

    The first and the last piece lie outside the knots.
    """
    from scipy.interpolate import BSpline

    ends = knots[0], knots[-1]
    sequence = np.concatenate([[ends[0]] * degree, knots, [ends[1]] * degree])
    mixtures = np.eye(len(sequence) - degree - 1)[:, 1:]  # the intercept stands for the first
    if kind == "ns":
        curvatures = BSpline(sequence, mixtures, degree)(ends, nu=2)
        mixtures = mixtures @ np.linalg.qr(curvatures.T, mode="complete")[0][:, 2:]
    spline = BSpline(sequence, mixtures, degree)
    anchors = np.append(ends[0], np.unique(knots))
    powers = [spline(anchors, nu=power) / math.factorial(power) for power in range(degree + 1)]
    coefficients = np.stack(powers, axis=-1)
    if kind == "ns":
        coefficients[[0, -1], :, 2:] = 0.0
    return anchors, coefficients


@kernel
def _evaluate(anchors: Array, coefficients: Array, x: Array, out: Array) -> None:
    for row in range(len(x)):
        piece = 0
        for k in range(1, len(anchors)):
            piece += x[row] >= anchors[k]
        step = x[row] - anchors[piece]
        for column in range(len(out)):
            value = 0.0
            for power in range(coefficients.shape[2] - 1, -1, -1):
                value = value * step + coefficients[piece, column, power]
            out[column, row] = value


def spline_basis(kind: str, settings: SplineSettings, knots: tuple[float, ...], x: Array) -> Array:
    """(columns, rows)."""
    anchors, coefficients = spline_polynomials(kind, settings.degree, knots)
    out = np.empty((coefficients.shape[1], len(x)))
    _evaluate(anchors, coefficients, np.require(x, np.float64, ["C", "W"]), out)
    return out
