"""Groups, windows and targets, beside polars-ds, polars-ols, statsmodels and sklearnex."""

from contextlib import suppress

import numpy as np
import polars as pl
import polars_ds as pds
import polars_ols  # noqa: F401 (it adds `least_squares` to Polars' expressions)
from sklearn.linear_model import LinearRegression, Ridge
from statsmodels.regression.rolling import RollingOLS

import plumbfit as pf
from benchmarks.data import frame, shape
from benchmarks.harness import compare, correct_digits, heading
from plumbfit.sklearn import LinearRegression as OurRegression

FEATURES = [f"x{j}" for j in range(5)]
FORMULA = f"y ~ {' + '.join(FEATURES)}"
LEAST_SQUARES = pl.col("y").least_squares


def _rows(rng, rows):
    X = rng.normal(size=(rows, len(FEATURES)))
    return pl.from_pandas(frame(X, X.sum(axis=1) + 3 + rng.normal(size=rows)))


def _check(coef, rows, intercept=True):
    """Against NumPy, on the rows of one group or window."""
    X = rows.select(FEATURES).to_numpy()
    X = np.column_stack([X, np.ones(len(X))]) if intercept else X
    truth = np.linalg.lstsq(X, rows["y"].to_numpy())[0][: len(FEATURES)]
    assert correct_digits(coef, truth) > 10


def _groups(rng, rows, count, target):
    """Shuffled groups of one size. polars-ds needs a row for each parameter."""
    table = _rows(rng, rows).with_columns(g=rng.permutation(rows) % count)
    intercept = rows // count > len(FEATURES)

    def ours():
        return pf.fit(table, FORMULA, by="g", intercept=intercept)

    _check(ours().coef[1], table.filter(g=1), intercept)
    expressions = {
        "polars-ds": pds.lin_reg(*FEATURES, target="y", add_bias=intercept),
        "polars-ols": LEAST_SQUARES.ols(*FEATURES, add_intercept=intercept, mode="coefficients"),
    }
    if count > 10**5:  # it takes minutes
        del expressions["polars-ols"]
    peers = {
        name: lambda e=own: len(table.group_by("g").agg(e)) for name, own in expressions.items()
    }
    compare(
        f"{shape(table[FEATURES])} in {count:,} groups", lambda: ours().stderr, peers, None, target
    )


def _windows(rng, rows, window, target):
    table = _rows(rng, rows)

    def ours():
        return pf.fit(table, FORMULA, window=window)

    found = ours()
    _check([found[name][-1] for name in FEATURES], table[-window:])
    expressions = {
        "polars-ds": pds.rolling_lin_reg(*FEATURES, target="y", window_size=window, add_bias=True),
        "polars-ols": LEAST_SQUARES.rolling_ols(
            *FEATURES, window_size=window, add_intercept=True, mode="coefficients"
        ),
    }
    peers = {name: lambda e=own: len(table.select(e)) for name, own in expressions.items()}
    if rows < 10**5:  # it is ten times slower than the others
        X, y = table.select(*FEATURES, one=1.0).to_numpy(), table["y"].to_numpy()
        peers["statsmodels"] = lambda: RollingOLS(y, X, window).fit(params_only=True).params
    job = f"{shape(table[FEATURES])} in windows of {window:,}"
    compare(job, lambda: ours()["x0_stderr"], peers, None, target)


def _targets(rng, rows, target):
    X = rng.normal(size=(rows, 20))
    Y = X @ rng.normal(size=(20, 200)) + rng.normal(size=(rows, 200))
    estimators = {"scikit-learn": LinearRegression(), "scikit-learn, Ridge(0)": Ridge(0)}
    with suppress(ImportError):
        from sklearnex.linear_model import LinearRegression as Accelerated

        estimators["sklearnex"] = Accelerated()
    peers = {name: lambda own=own: own.fit(X, Y).coef_ for name, own in estimators.items()}
    assert correct_digits(pf.fit(X, Y).coef, peers["scikit-learn"]()) > 9
    job = f"{shape(X)} with 200 targets"
    compare(job, lambda: pf.fit(X, Y).coef, peers, None, target)
    ours = OurRegression()
    compare(f"{job}, estimator", lambda: ours.fit(X, Y).coef_, peers, None, target)


def groups(rng):
    heading("Groups, with standard errors, which the peers do not give")
    for count in 100, 20_000, 400_000:
        _groups(rng, 2 * 10**6, count, 4)
    for count in 10, 100:
        _groups(rng, 1000, count, 1)


def windows(rng):
    heading("Rolling windows, with standard errors, which the peers do not give")
    for window in 20, 250, 10_000:
        _windows(rng, 10**6, window, 4)
    for window in 20, 250:
        _windows(rng, 1000, window, 1)


def targets(rng):
    heading("Several targets")
    _targets(rng, 200_000, 1.5)
    _targets(rng, 1000, 1)
