"""The exact fit on arrays, against the fastest libraries."""

import contextlib
import os
from unittest import mock

import numpy as np
import polars as pl
import polars_ds
import statsmodels.api as sm
from polars_ds.linear_models import LR
from sklearn.linear_model import LinearRegression, Ridge

import plumbfit as pf
from benchmarks.data import problem, shape
from benchmarks.harness import compare, heading, measure, show

STANDARD = [
    (100, 1), (1000, 10), (10_000, 2), (30_000, 5), (100_000, 5), (100_000, 30),
    (10**7, 1), (5 * 10**6, 4), (2 * 10**6, 10), (10**6, 30), (300_000, 60),
    (500_000, 100), (150_000, 300), (50_000, 1000),
]  # fmt: skip


def fast_peers(X, y):
    """Each gets the data in its own format, prepared beforehand."""
    table = pl.DataFrame(X).with_columns(y=y)
    features = table.columns[:-1]
    by_column = np.asfortranarray(X)

    def polars():
        found = table.select(polars_ds.lin_reg(*features, target="y", add_bias=True)).item()
        return np.nan if found is None else found[:-1]  # it gives up on some offset columns

    peers = {
        "polars-ds": polars,
        "polars-ds's LR": lambda: LR(has_bias=True).fit(by_column, y).coeffs(),
        "Cholesky ridge": lambda: Ridge(0, solver="cholesky").fit(X, y).coef_,
    }
    with contextlib.suppress(ImportError):  # built for x86 only
        from sklearnex.linear_model import LinearRegression as Intel

        peers["sklearnex"] = lambda: Intel().fit(X, y).coef_
    return peers


def _row(X, y, coef, note=""):
    target = 2 if X.shape[1] <= 30 else 1.5 if X.shape[1] < 200 else 1.2
    target = 1 if len(X) < 10**5 and X.shape[1] <= 30 else target
    compare(shape(X) + note, lambda: pf.fit(X, y).coef, fast_peers(X, y), coef, target)


def standard(rng):
    heading("Exact fit, standard shapes")
    for rows, width in STANDARD:
        _row(*problem(rng, rows, width))


def drawn(rng):
    heading("Exact fit, shapes drawn from the seed")
    bands = [
        (2, 3.5, 1, 30),
        (3.5, 4.5, 1, 30),
        (4.5, 5.5, 1, 30),
        (5.5, 6.5, 1, 30),
        (5, 5.5, 80, 130),
        (4.5, 5, 300, 1000),
    ]
    for number, (low, high, narrowest, widest) in enumerate(bands * 2):
        kind = ("plain", "offset", "collinear")[(number + number // len(bands)) % 3]
        width = int(np.exp(rng.uniform(np.log(narrowest), np.log(widest + 1))))
        _row(*problem(rng, int(10 ** rng.uniform(low, high)), width, kind), f", {kind}")


def others(rng):
    heading("Exact fit, other comparisons")
    for rows, width in STANDARD[6:9]:
        X, y, coef = problem(rng, rows, width)
        peer = {"scikit-learn": lambda: LinearRegression().fit(X, y).coef_}
        compare(shape(X), lambda: pf.fit(X, y).coef, peer, coef, 10)
    X, y, coef = problem(rng, *STANDARD[-1])
    products = len(X) * X.shape[1] ** 2 / 2
    square = rng.normal(size=(round(products ** (1 / 3)),) * 2)
    peak = {"as many products in OpenBLAS's dgemm": lambda: len(square @ square)}
    compare(f"{shape(X)}, share of the float64 peak", lambda: pf.fit(X, y).coef[0], peak)
    for rows, width in (10**6, 30), (500_000, 100):
        X, y, coef = problem(rng, rows, width)

        def one_thread():
            with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
                return pf.fit(X, y).coef

        compare(
            f"{shape(X)}, all threads",
            lambda: pf.fit(X, y).coef,
            {"one thread": one_thread},
            coef,
            1.7,
        )


def chart(rng):
    """Writes docs/speed.png."""
    from matplotlib.figure import Figure

    X, y, coef = problem(rng, 2 * 10**6, 10, "collinear")
    contenders = (
        {"plumbfit": lambda: pf.fit(X, y).coef}
        | fast_peers(X, y)
        | {
            "scikit-learn": lambda: LinearRegression().fit(X, y).coef_,
            "statsmodels": lambda: sm.OLS(y, sm.add_constant(X)).fit().params[1:],
            "numpy.linalg.lstsq": lambda: np.linalg.lstsq(np.c_[X, np.ones(len(y))], y)[0][:-1],
        }
    )
    results = measure(contenders, coef)
    heading("The chart's figures")
    figure = Figure((7, 3.9), layout="constrained")
    ax = figure.add_subplot(
        xscale="log",
        ylim=(-0.8, 16.5),
        xlabel="milliseconds to fit",
        ylabel="correct digits, worst coefficient",
    )
    for name, result in results.items():
        colour, point = (
            "#d9601a" if name == "plumbfit" else "#2467a8",
            (result.seconds * 1e3, result.digits),
        )
        ax.scatter(*point, s=55, color=colour)
        ax.annotate(
            name,
            point,
            (0, -16 if name.startswith("numpy") else 8),
            textcoords="offset points",
            ha="center",
            color=colour,
        )
        if name != "plumbfit":
            show(f"{shape(X)}, collinear", results["plumbfit"], {name: result})
    ax.margins(x=0.14)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_title(
        "2 million generated rows of 10 nearly collinear features", loc="left", fontsize=11
    )
    figure.savefig("docs/speed.png", dpi=130)
