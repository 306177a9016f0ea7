"""Every source × method × weights × covariance gives the in-memory answer, or says why not."""

import os
import threading
from functools import partial
from itertools import product

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyreadstat
import pytest
from servers import fill
from truth import assert_same_model, errors, parameters

import plumbfit as pf

FORMULA = "y ~ x"
METHODS = {
    "exact": {},
    "gd": {"method": "gd"},
    "sgd": {"method": "sgd"},
    "textbook sgd": {"method": pf.SGD(learning_rate=0.01, steps=40)},
    "tls": {"method": "tls"},
    "york": {"method": pf.TotalLeastSquares("s", 0.5)},
    "ridge": {"penalty": pf.Ridge(30)},
    "lasso": {"penalty": pf.Lasso()},
    "positive": {"positive": True},
    "huber": {"method": "huber"},
    "quantile": {"method": pf.Quantile(0.7)},
}
WEIGHTS = {
    "none": {},
    "weights": {"weights": "w"},
    "frequencies": {"frequencies": "f"},
    "both": {"weights": "w", "frequencies": "f"},
    "expressions": {"weights": "w / s", "where": "g != 'firm 3' & y < 4"},
}
COVARIANCES = {
    "classical": {},
    "HC1": {"cov": "HC1"},
    "HC3": {"cov": "HC3"},
    "cluster": {"cluster": "g"},
}
WITHOUT_ROBUST_ERRORS = {"tls", "york", "ridge", "lasso", "positive", "quantile"}
IN_ORDER = {"sgd", "textbook sgd"}
WITHOUT_EFFECTS = {"york", "huber", "quantile"}
REREADING = IN_ORDER | WITHOUT_EFFECTS


@pytest.fixture(scope="module")
def table():
    """Generated, with gaps and rows that do not count."""
    rng, rows = np.random.default_rng(3), 150
    x = rng.normal(size=rows).round(4)
    return pd.DataFrame(
        {
            "x": np.where(np.arange(rows) % 37 == 5, np.nan, x),
            "y": (1 + 2 * x + rng.normal(size=rows)).round(4),
            "w": rng.integers(0, 9, rows) / 4,
            "f": rng.integers(1, 3, rows),
            "s": rng.integers(1, 9, rows) / 16,
            "g": [f"firm {number}" for number in rng.integers(25, size=rows)],
            "h": rng.integers(40, size=rows),
            "t": rng.permutation(rows),
            "z": (x + rng.normal(size=rows)).round(4),
        }
    )


def parts(table):
    return [table[:60], table[60:60], table[60:]]


def saved(table, path):
    writers = {
        ".parquet": partial(table.to_parquet, index=False),
        ".xlsx": partial(table.to_excel, index=False),
        ".feather": table.to_feather,
        ".dta": partial(pyreadstat.write_dta, table),
        ".sav": partial(pyreadstat.write_sav, table),
        ".zst": lambda path: path.write_bytes(
            pa.compress(table.to_csv(index=False).encode(), "zstd", asbytes=True)
        ),
    }
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        writers.get(path.suffix, partial(table.to_csv, index=False))(path)
    return path


def partitioned(table, folder):
    for number, part in enumerate(parts(table)):
        saved(part, folder / f"part={number}" / "rows.parquet")
    return folder


def queried(table, database):
    fill(database, "grid", pa.table(table))
    return pf.Query(database, "SELECT * FROM grid")


def pipe(table, folder):
    path = folder / f"pipe{len(os.listdir(folder))}"
    os.mkfifo(path)
    threading.Thread(target=path.write_text, args=[table.to_csv(index=False)], daemon=True).start()
    return path


SOURCES = {
    "polars": lambda table, _: pl.from_pandas(table),
    "arrow": lambda table, _: pa.table(table),
    "dict": lambda table, _: {name: column.to_numpy() for name, column in table.items()},
    "list": lambda table, _: parts(table),
    "iterator": lambda table, _: iter(parts(table)),
    "arrow stream": lambda table, _: pa.table(table).to_reader(40),
    "csv": lambda table, folder: saved(table, folder / "t.csv"),
    "parquet": lambda table, folder: saved(table, folder / "t.parquet"),
    "workbook": lambda table, folder: saved(table, folder / "t.xlsx"),
    "files": lambda t, folder: [
        saved(t[:60], folder / "a.csv"),
        saved(t[60:], folder / "b.parquet"),
    ],
    "pipe": pipe,
    "folder": partitioned,
    "feather": lambda table, folder: saved(table, folder / "t.feather"),
    "zip": lambda table, folder: saved(table, folder / "t.csv.zip"),
    "zstandard": lambda table, folder: saved(table, folder / "t.csv.zst"),
    "stata": lambda table, folder: saved(table, folder / "t.dta"),
    "spss": lambda table, folder: saved(table, folder / "t.sav"),
    "lazy frame": lambda table, _: pl.from_pandas(table).lazy(),
    "dataset": lambda table, folder: pyarrow.dataset.dataset(partitioned(table, folder)),
    "duckdb": lambda table, _: duckdb.from_df(table),
    "sqlite": lambda table, folder: queried(table, folder / "t.db"),
    "postgres": queried,
    "dask": lambda table, _: dd.from_pandas(table, npartitions=3),
}


@pytest.fixture
def place(request, source, tmp_path):
    """Where the source keeps its rows."""
    return request.getfixturevalue("postgres") if source == "postgres" else tmp_path


def refusal(source, method, covariance):
    """The reason that a cell must give, if it has no answer."""
    if covariance != "classical" and method in WITHOUT_ROBUST_ERRORS:
        return "standard errors are not offered with"
    if source == "dask" and method in IN_ORDER:
        return "cannot run on Dask"
    if source == "update" and (covariance != "classical" or method in REREADING):
        return "needs the earlier rows again"
    return None


def fit_from(source, table, place, options, formula=FORMULA):
    if source == "update":
        cut = 60 if formula == FORMULA and "time" not in options else 120
        return pf.fit(table[:cut], formula, **options).update(table[cut:])
    return pf.fit(SOURCES[source](table, place), formula, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("source", [*SOURCES, "update"])
def test_each_cell_has_the_in_memory_answer_or_a_reason(table, place, source, method):
    for weights in WEIGHTS.values():
        for covariance, robust in COVARIANCES.items():
            options = METHODS[method] | weights | robust
            if reason := refusal(source, method, covariance):
                with pytest.raises(pf.InputError, match=reason):
                    fit_from(source, table, place, options)
                continue
            found, expected = (
                fit_from(source, table, place, options),
                pf.fit(table, FORMULA, **options),
            )
            assert_same_model(found, expected, 11)
            assert found.to_dict()["errors"] == expected.to_dict()["errors"]


FORMULAS = ["y ~ x | g", "y ~ x | g + h", "y ~ 1 | x ~ z", "y ~ s | h | x ~ z", "y ~ lag(x) | h"]
OVER_TIME = {
    "two ways": {"cluster": ["g", "h"]},
    "HAC in order": {"cov": "HAC"},
    "HAC": {"cov": "HAC", "time": "t"},
    "HAC in a panel": {"cov": "HAC", "time": "t", "panel": "g", "lags": 20},
    "DK": {"cov": "DK", "time": "h"},
}


def panel_refusal(source, formula, options):
    if options.get("cov") == "HAC" and "frequencies" in options:
        return "leave out frequencies"
    if options.get("cov") == "HC3" and "g + h" in formula:
        return "one absorbed factor only"
    if source == "update" and options.keys() & {"cov", "cluster"}:
        return "needs the earlier rows again"
    return "cannot be updated" if source == "update" and "lag" in formula else None


@pytest.mark.parametrize("formula", [FORMULA, *FORMULAS])
@pytest.mark.parametrize("source", [*SOURCES, "update"])
def test_so_do_effects_instruments_lags_and_their_covariances(table, place, source, formula):
    for weights, robust in product(WEIGHTS.values(), (COVARIANCES | OVER_TIME).values()):
        options = weights | robust | ({"time": "t"} if "lag" in formula else {})
        if reason := panel_refusal(source, formula, options):
            with pytest.raises(pf.InputError, match=reason):
                fit_from(source, table, place, options, formula)
            continue
        found = fit_from(source, table, place, options, formula)
        expected = pf.fit(table, formula, **options)
        assert_same_model(found, expected, 10)
        assert found.n_singletons == expected.n_singletons
        assert found.first_stage == pytest.approx(expected.first_stage, rel=1e-9, nan_ok=True)


@pytest.mark.parametrize("method", [m for m in METHODS if m not in WITHOUT_EFFECTS])
@pytest.mark.parametrize("source", ["iterator", "files", "dask", "update"])
def test_so_does_each_method_with_effects(table, place, source, method):
    for weights, covariance in product(WEIGHTS.values(), ["classical", "cluster"]):
        options = METHODS[method] | weights | COVARIANCES[covariance]
        if reason := refusal(source, method, covariance):
            with pytest.raises(pf.InputError, match=reason):
                fit_from(source, table, place, options, FORMULAS[1])
            continue
        found = fit_from(source, table, place, options, FORMULAS[1])
        assert_same_model(found, pf.fit(table, FORMULAS[1], **options), 9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_arrays_give_the_answer_of_their_table(table, kind, method):
    from scipy.sparse import csr_array

    table = table.dropna()
    X = csr_array(table[["x"]]) if kind == "sparse" else table.x.to_numpy()
    own = {"method": pf.TotalLeastSquares(table.s, 0.5)} if method == "york" else METHODS[method]
    for weights in list(WEIGHTS.values())[:-1]:  # arrays have no names for expressions
        for covariance, robust in COVARIANCES.items():
            if refusal(kind, method, covariance):
                continue
            named = weights | robust
            arrays = {key: table.get(name, name) for key, name in named.items()}
            found = pf.fit(X, table.y, **own, **arrays)
            expected = pf.fit(table, FORMULA, **METHODS[method], **named)
            np.testing.assert_allclose(parameters(found), parameters(expected), rtol=1e-10)
            np.testing.assert_allclose(errors(found), errors(expected), rtol=1e-10)


def as_numbers(result):
    if isinstance(result, pf.Table):
        return result.to_pandas()
    return np.column_stack(
        [result.intercept, result.coef, result.stderr, result.cv_rmse, result.n_rows]
    )


MANY = {
    "groups": (FORMULA, {"by": "f"}),
    "targets": ("y + z ~ x", {}),
    "windows": (FORMULA, {"window": 140, "min_rows": 122}),
    "windows in groups": (FORMULA, {"window": "expanding", "by": "f", "min_rows": 50}),
    "validated groups": (FORMULA, {"by": "f", "validate": 3}),
}


@pytest.mark.parametrize("kind", MANY)
@pytest.mark.parametrize("source", [*SOURCES, "update"])
def test_so_do_groups_targets_and_windows(table, place, source, kind):
    formula, many = MANY[kind]
    if source == "update" and "window" in many:
        assert not hasattr(pf.fit(table, formula, **many), "update")
        return
    cells = [(method, WEIGHTS["both"], "classical") for method in METHODS]
    cells += product(["exact"], WEIGHTS.values(), COVARIANCES)
    for method, weights, covariance in cells:
        options = METHODS[method] | weights | COVARIANCES[covariance] | many
        reason = refusal(
            "list" if source == "dask" and kind != "targets" else source, method, covariance
        )
        if "validate" in many and method in REREADING:
            reason = "needs the rows here"
        if reason:
            with pytest.raises(pf.InputError, match=reason):
                fit_from(source, table, place, options, formula)
            continue
        found = fit_from(source, table, place, options, formula)
        np.testing.assert_allclose(
            as_numbers(found), as_numbers(pf.fit(table, formula, **options)), 1e-9
        )
