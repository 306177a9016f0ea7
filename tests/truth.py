"""Independent answers in exact arithmetic, and ways to compare with them."""

import math
import os
import subprocess
import sys
from fractions import Fraction
from typing import NamedTuple

import mpmath
import numpy as np


def fractions(values):
    array = np.asarray(values)
    return np.array([Fraction(v) for v in array.ravel().tolist()], object).reshape(array.shape)


class Exact(NamedTuple):
    parameters: np.ndarray  # the intercept first, if there is one
    stderr: np.ndarray
    rss: Fraction


def exact_fit(X, y, weights=None, intercept=True):
    """Solve full-rank normal equations by Gauss-Jordan elimination on fractions."""
    A = fractions(X).reshape(len(y), -1)
    if intercept:
        A = np.column_stack([fractions(np.ones(len(y))), A])
    y, w = fractions(y), fractions(np.ones(len(y)) if weights is None else weights)
    size = A.shape[1]
    table = np.column_stack([(A.T * w) @ A, (A.T * w) @ y, fractions(np.eye(size))])
    for k in range(size):
        table[k] /= table[k, k]
        for i in set(range(size)) - {k}:
            table[i] -= table[i, k] * table[k]
    parameters = table[:, size]
    rss = w @ (y - A @ parameters) ** 2
    variances = table[:, size + 1 :].diagonal() * rss / max(np.count_nonzero(w) - size, 1)
    stderr = [float(mpmath.sqrt(mpmath.mpf(v.numerator) / v.denominator)) for v in variances]
    return Exact(parameters.astype(float), np.array(stderr), rss)


def digits(found, expected):
    """Correct digits of the worst entry, up to 15. Absolute where the truth is zero."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.shape == expected.shape
    assert np.isfinite(found).all()
    error = np.abs(found - expected) / np.where(expected == 0, 1, np.abs(expected))
    return -math.log10(max(error.max(), 1e-15))


def parameters(model):
    return np.array([term["estimate"] for term in model.to_dict()["terms"]], float)


def errors(model):
    return np.array([term["stderr"] for term in model.to_dict()["terms"]], float)


def assert_same_model(found, expected, least=13):
    assert found.names == expected.names
    assert (found.n_rows, found.n_dropped) == (expected.n_rows, expected.n_dropped)
    assert digits(parameters(found), parameters(expected)) >= least
    assert digits(found.cost, expected.cost) >= least
    if np.isfinite(errors(expected)).all():
        assert digits(errors(found), errors(expected)) >= least


def conditioned(rng, rows, columns, condition):
    """A matrix whose singular values fall evenly from 1 to 1/condition."""
    left = np.linalg.qr(rng.normal(size=(rows, columns)))[0]
    right = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    return left * np.geomspace(1, 1 / condition, columns) @ right


def python(*arguments, env=None, **options):
    """Run a new interpreter, and give the finished process."""
    options = {"capture_output": True, "text": True, "timeout": 200} | options
    return subprocess.run(
        [sys.executable, *map(str, arguments)], env=os.environ | (env or {}), **options
    )


def plumbfit(*arguments, **options):
    return python("-m", "plumbfit", *arguments, **options)
