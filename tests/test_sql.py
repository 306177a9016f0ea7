"""`to_sql` equals `predict` in three real databases."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from servers import execute, fill
from truth import plumbfit

import plumbfit as pf

pytestmark = pytest.mark.filterwarnings("ignore::plumbfit.PlumbfitWarning")
ODD = 'it\'s "odd"; --'
LABELS = ["O'Brien", "a;b", '"); DROP TABLE t; --', "back\\", "Köln", "$$ %s ? :x", "/*", "tab\t"]
FORMULAS = [
    "y ~ 1",
    "y ~ 0 + x + n",
    "y ~ x * g + C(n)",
    "y ~ 0 + g:flag + x:g",
    f"y ~ `{ODD}` + I(n / 2) + offset(x)",
    "y ~ log(x) + sqrt(x) + exp(x / 9) + log1p(x / 1e9) + log2(n) + abs(x - 3) + sin(x) + I(x^-2)",
    "y ~ log10(x) + expm1(x / 1e9) + cbrt(x - 3) + arctan(x) + cos(pi * x) + tanh(x)",
    "y ~ poly(x, 3) + scale(n) + center(far)",
    "y ~ far + I(far^2)",
    "y ~ bs(x, 6) + ns(far, 3):flag",
    "y ~ t + month(t) + weekday(t) + hour(t)",
    "y ~ year(t) + ns(t, 3) + I(t >= '2024-06-01')",
    "y ~ day + C(week)",
    "y ~ I(x > 2 & n != 3) + I(g == 'a;b' | !flag) + flag",
    "y ~ I(flag * x)",
    "y ~ I(single > 0.1) + I(-0.3 == single)",
    "y ~ C(single)",
    "y ~ x + I(2 * x) + g:C(n)",
    "y ~ 1 | x ~ n + far",
]


@pytest.fixture(scope="module")
def rows():
    """Generated. The last 40 are not fitted, and have gaps, a new level and values out of range."""
    rng, count = np.random.default_rng(5), 240
    start = pd.Timestamp("2023-01-01")
    frame = pd.DataFrame(
        {
            "x": rng.uniform(0.5, 6, count),
            "n": rng.integers(1, 6, count),
            "far": 1e7 + rng.normal(size=count),
            "g": rng.choice(LABELS, count),
            ODD: rng.choice(LABELS, count),
            "single": rng.choice(np.float32([0.1, 0.2, -0.3]), count),
            "flag": rng.random(count) < 0.5,
            "t": start + pd.to_timedelta(rng.integers(6e13, size=count), "us"),
            "day": (start + pd.to_timedelta(rng.integers(999, size=count), "D")).date,
            "week": (start + pd.to_timedelta(7 * rng.integers(3, size=count), "D")).date,
            "y": 50 + rng.normal(size=count),
        }
    )
    frame.loc[200:203, ["x", "n"]] = [[0.1, 9], [7, 1], [np.nan, 2], [3, 3]]
    frame.loc[204:205, ["g", ODD]] = [["new", None], [None, "new"]]
    frame.loc[206, ["t", "day"]] = None
    return frame


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def selected(request):
    """Gives the values of a model's SQL on a table."""

    def selected(model, frame):
        query = f"SELECT {model.to_sql(request.param)} FROM rows"
        if request.param == "sqlite":
            with closing(sqlite3.connect(":memory:")) as connection:
                frame.to_sql("rows", connection, index=False)
                return np.array(connection.execute(query).fetchall(), float)[:, 0]
        if request.param == "duckdb":
            found = duckdb.connect().register("rows", pa.table(frame)).sql(query).to_arrow_table()
        else:
            address = request.getfixturevalue("postgres")
            fill(address, "rows", pa.table(frame))
            found = execute(address, query)
        return found[0].to_numpy()

    return selected


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_sql_equals_predict_to_12_digits(rows, selected, formula):
    model = pf.fit(rows[:200], formula)
    np.testing.assert_allclose(selected(model, rows), model.predict(rows, unseen="nan"), 1e-12)


@pytest.mark.parametrize(
    "options", [{"penalty": pf.Lasso(0.01)}, {"method": "median"}, {"method": "gd"}]
)
def test_so_does_that_of_other_methods_and_of_a_saved_model(rows, selected, options, tmp_path):
    model = pf.fit(rows[:200], "y ~ x + g + n", **options)
    model.save(tmp_path / "m.json")
    found = selected(pf.load(tmp_path / "m.json"), rows)
    np.testing.assert_allclose(found, model.predict(rows, unseen="nan"), 1e-12)


def test_so_does_that_of_a_wide_array(rng, selected):
    X = rng.normal(size=(1100, 1010))
    model = pf.fit(X, 99 + rng.normal(size=len(X)))
    found = selected(model, pd.DataFrame(X[:9], columns=model.names))
    np.testing.assert_allclose(found, model.predict(X[:9]), 1e-12)


@pytest.mark.parametrize(
    ("formula", "dialect", "message"),
    [
        ("y ~ x | g", "duckdb", "Absorbed"),
        ("y ~ lag(x)", "sqlite", "lag"),
        ("y ~ x", "?", "one of"),
    ],
)
def test_what_is_no_expression_is_refused(rows, formula, dialect, message):
    time = {"time": "t"} if "lag" in formula else {}
    with pytest.raises(pf.InputError, match=message):
        pf.fit(rows[:200].assign(t=range(200)), formula, **time).to_sql(dialect)


def test_a_model_goes_down_a_pipe_and_comes_out_as_sql(rows):
    fitted = plumbfit("fit", "-", "y ~ x + g", "--save", "-", input=rows.to_csv(index=False))
    assert "Intercept" in fitted.stderr
    shown = plumbfit("show", "-", "--sql", "postgres", input=fitted.stdout)
    assert shown.stdout == pf.fit(rows, "y ~ x + g").to_sql("postgres") + "\n"
