"""The textbook's cost and gradient, for following a descent by hand."""

from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.sources.alignment import check_alignment

Array = np.ndarray[Any, Any]


def _numbers(values: Any, name: str) -> Array:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None


def _column(values: Any, name: str, length: int | None = None) -> Array:
    array = _numbers(values, name)
    if array.ndim > 2 or array.size != len(np.atleast_1d(array)) or not array.size:
        raise InputError(
            f"{name} must be one non-empty column of values, but its shape is {array.shape}."
        )
    if length not in {None, array.size}:
        raise InputError(f"{name} has {array.size:,} values, but it needs {length:,}.")
    return array.ravel()


def cost(y: Any, y_pred: Any) -> float:
    """The mean squared error, (1/N)·Σ(y − ŷ)². Shape (n, 1) means (n,); nothing broadcasts."""
    check_alignment([y, y_pred])
    observed = _column(y, "y")
    return float(np.mean((observed - _column(y_pred, "y_pred", len(observed))) ** 2))


def gradient(X: Any, y: Any, coef: Any, intercept: float = 0.0) -> tuple[Array, float]:
    """(d cost / d coef, d cost / d intercept), which are −(2/N)·Xᵀ(y − ŷ) and −(2/N)·Σ(y − ŷ)."""
    check_alignment([X, y])
    features = _numbers(X, "X")
    if features.ndim not in {1, 2}:
        raise InputError(f"X must have one or two dimensions, but its shape is {features.shape}.")
    features = features[:, None] if features.ndim == 1 else features
    fitted = features @ _column(coef, "coef", features.shape[1]) + _column(
        intercept, "intercept", 1
    )
    residuals = _column(y, "y", len(features)) - fitted
    return -2 * (residuals @ features) / len(residuals), -2 * float(residuals.mean())
