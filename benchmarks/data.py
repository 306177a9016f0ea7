"""Generated problems whose exact answer is known without solving them."""

import numpy as np
import pandas as pd


def problem(rng, rows, width, kind="plain", bits=24):
    """(X, y, coef). Each row appears twice, with opposite residuals, and nothing is rounded.

    `kind` is "plain", "offset" (columns far from zero) or "collinear".
    """
    half = rng.normal(size=(rows // 2, width))
    if kind == "collinear":
        half = half[:, :1] + 1e-5 * half
    half = np.round((half + 1000 * (kind == "offset")) * 2**bits) / 2**bits
    coef = rng.choice([-1, 1], width) * rng.integers(4, 16, width) / 8
    residual = np.round(rng.normal(size=len(half)) * 2**bits) / 2**bits
    X = np.vstack([half, half])
    return X, X @ coef + 3 + np.r_[residual, -residual], coef


def frame(X, y):
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])]).assign(y=y)


def shape(X):
    rows = X.shape[0]
    shown = (
        f"{rows / 1e6:.3g}M"
        if rows >= 1e6
        else f"{rows / 1e3:.3g}k"
        if rows >= 1e4
        else f"{rows:,}"
    )
    return f"{shown} × {X.shape[1]:,}"
