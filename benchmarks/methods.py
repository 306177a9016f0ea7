"""Each method and option, against the library that users have for it."""

import io
import tempfile
from pathlib import Path

import numpy as np
import odrpack
import pyfixest
import scipy.sparse as sp
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import plumbfit as pf
from benchmarks.data import frame, problem, shape
from benchmarks.harness import compare, heading


def _numpy_descent(X, y):
    w, b = np.zeros(X.shape[1]), 0.0
    for _ in range(1000):
        residual = y - X @ w - b
        w, b = w + 0.02 * (residual @ X) / len(y), b + 0.02 * residual.mean()
    return w


def descent(rng):
    heading("Descent")
    X, y, coef = problem(rng, 10**6, 10)
    textbook = pf.GradientDescent(learning_rate=0.01, steps=1000)
    peer = {"NumPy loop": lambda: _numpy_descent(X, y)}
    compare(
        f"1,000 textbook steps, {shape(X)}",
        lambda: pf.fit(X, y, method=textbook).coef,
        peer,
        coef,
        200,
        8,
    )
    compare(f"Self-tuned descent, {shape(X)}", lambda: pf.fit(X, y, method="gd").coef, truth=coef)
    for rows, width in (10**6, 10), (200_000, 100), (1000, 5):
        X, y, coef = problem(rng, rows, width)
        exact = pf.fit(X, y)
        assert (np.abs(pf.fit(X, y, method="sgd").coef - exact.coef) <= 0.5 * exact.stderr).all()

        def scaled_sgd():
            scaler, sgd = make_pipeline(
                StandardScaler(), linear_model.SGDRegressor(random_state=0)
            ).fit(X, y)
            return sgd.coef_ / scaler.scale_

        target = 10 if rows > 1000 else None
        compare(
            f"SGD, {shape(X)}",
            lambda: pf.fit(X, y, method="sgd").coef,
            {"SGDRegressor": scaled_sgd},
            coef,
            target,
            1,
        )


def tables(rng):
    heading("Formulas, weights and robust errors")
    for rows in 10**6, 1000:
        X, y, coef = problem(rng, rows, 5)
        level, groups, weights = (
            np.tile(half, 2)
            for half in (
                rng.integers(50, size=rows // 2),
                rng.integers(rows // 100, size=rows // 2),
                rng.uniform(1, 2, rows // 2),
            )
        )
        table = frame(X, y + level).assign(
            g=np.char.add("level ", level.astype(str)), c=groups + np.arange(rows) // (rows // 2)
        )
        numbers, large, design = "y ~ x0 + x1 + x2 + x3 + x4", rows > 1000, sm.add_constant(X)
        for name, peer, target in [
            ("pyfixest", lambda: pyfixest.feols(f"{numbers} | g", table, vcov="iid").coef(), 2),
            ("statsmodels", lambda: smf.ols(f"{numbers} + g", table).fit().params[-5:], 30),
        ]:
            compare(
                f"50 categories, {shape(X)}",
                lambda: pf.fit(table, f"{numbers} + g").coef[:5],
                {name: peer},
                coef,
                target if large else None,
            )
        curved = "y ~ x0 * x1 + x2 + I(x2**2) + np.exp(x3)"
        peer = {"statsmodels": lambda: np.sort(smf.ols(curved, table, eval_env=1).fit().params[1:])}
        compare(
            f"Powers and products, {shape(X)}",
            lambda: np.sort(pf.fit(table, curved).coef),
            peer,
            peer["statsmodels"](),
            None,
            8,
        )
        peer = {
            "Cholesky ridge": lambda: (
                linear_model.Ridge(0, solver="cholesky").fit(X, y, weights).coef_
            )
        }
        compare(f"Weights, {shape(X)}", lambda: pf.fit(X, y, weights=weights).coef, peer, coef)
        table, clusters = table.assign(y=y), table.c.to_numpy()
        for job, ours, theirs, vcov in [
            ("HC3", {"cov": "HC3"}, {"cov_type": "HC3"}, "HC3"),
            (
                "Clustered errors",
                {"cluster": clusters},
                {"cov_type": "cluster", "cov_kwds": {"groups": clusters}},
                {"CRV1": "c"},
            ),
        ]:
            peers = {
                "statsmodels": lambda: sm.OLS(y, design).fit(**theirs).bse[1:],
                "pyfixest": lambda: pyfixest.feols(numbers, table, vcov=vcov).se()[1:],
            }
            compare(
                f"{job}, {shape(X)}",
                lambda: pf.fit(X, y, **ours).stderr,
                peers,
                peers["statsmodels"](),
                4 if large else 1.5,
                8,
            )


def penalties(rng):
    heading("Penalties, total least squares and sparse input")
    for rows, width in (500_000, 50), (400, 10):
        X, y, coef = problem(rng, rows, width)
        for penalty, peer in (
            (pf.Lasso(), linear_model.LassoCV()),
            (pf.Ridge(), linear_model.RidgeCV()),
        ):
            peers, target = (
                {type(peer).__name__: lambda: peer.fit(X, y).coef_},
                15 if rows > 400 else None,
            )
            compare(
                f"Cross-validated {penalty.name}, {shape(X)}",
                lambda: pf.fit(X, y, penalty=penalty).coef,
                peers,
                coef,
                target,
                1,
            )
    true_x = rng.uniform(0, 10, 200_000)
    x, y = true_x + rng.normal(size=200_000), 2 * true_x + rng.normal(size=200_000)
    across, up = np.linalg.eigh(np.cov(x, y))[1][:, 0]
    peer = {
        "odrpack": lambda: odrpack.odr_fit(lambda x, b: b[0] + b[1] * x, x, y, [0.0, 1.0]).beta[1]
    }
    compare(
        "Orthogonal line, 200k points",
        lambda: pf.fit(x, y, method="tls").coef,
        peer,
        -across / up,
        50,
    )
    york = pf.TotalLeastSquares(np.ones(200_000), np.ones(200_000))
    compare(
        "York's line, 200k points",
        lambda: pf.fit(x, y, method=york).coef,
        peer,
        -across / up,
        None,
        12,
    )
    half, coef = (
        sp.random_array((250_000, 20_000), density=5e-4, rng=rng),
        rng.uniform(1, 2, 20_000),
    )
    X, noise = sp.vstack([half, half]).tocsr(), rng.normal(size=250_000)
    y = X @ coef + np.r_[noise, -noise]
    peer = {
        "scikit-learn, tol=1e-14": lambda: linear_model.LinearRegression(tol=1e-14).fit(X, y).coef_
    }
    compare(f"Sparse, {shape(X)}", lambda: pf.fit(X, y).coef, peer, coef, 1, 10)


def models(rng):
    heading("Using a model")
    for rows, width in (
        (1, 3),
        (1000, 10),
        (70_000, 7),
        (5 * 10**6, 4),
        (500_000, 100),
        (30_000, 700),
    ):
        X, y, coef = problem(rng, max(rows, 100), width)
        model, peer, X = pf.fit(X, y), linear_model.Ridge(0, solver="cholesky").fit(X, y), X[:rows]
        compare(
            f"predict, {shape(X)}",
            lambda: model.predict(X),
            {"scikit-learn": lambda: peer.predict(X)},
            X @ coef + 3,
            1,
            7,
        )
    for rows in 1000, 10**6:
        X, y, coef = problem(rng, rows, 10)
        model, design = pf.fit(X, y), sm.add_constant(X)
        fitted = sm.OLS(y, design).fit()
        peer = {"statsmodels": lambda: fitted.get_prediction(design).conf_int(obs=True)[:, 1]}
        compare(
            f"interval, {shape(X)}",
            lambda: model.interval(X)[1],
            peer,
            peer["statsmodels"](),
            1.5,
            7,
        )
        compare(f"update, {shape(X)}", lambda: model.update(X, y).coef, truth=coef)
        compare(
            f"plot to PNG, {shape(X)}",
            lambda: model.plot(X, y, ax=Figure().add_subplot()).figure.savefig(io.BytesIO()),
        )
    with tempfile.TemporaryDirectory() as folder:
        for width in 10, 1000:
            X, y, coef = problem(rng, 5000, width)
            model, path = pf.fit(X, y), Path(folder, "model.json")
            compare(
                f"save and load, {width:,} terms",
                lambda: model.save(path) or pf.load(path).coef,
                truth=coef,
            )
            compare(f"load and summary, {width:,} terms", lambda: pf.load(path).summary())
