import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from awkward import FORMULAS, WEIGHTS, assert_equals_lone, awkward_table, in_pieces, lone_fit
from truth import digits, exact_fit

import plumbfit as pf
from plumbfit.engine.windows import rolling, solving

WINDOWS = [7, 20, "15d", "expanding", 12]


@pytest.fixture
def series(rng):
    x = rng.normal(size=120)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 4, 120).cumsum(), "D")
    table = pd.DataFrame({"day": days, "x": x, "y": 2 * x + rng.normal(size=120)})
    return table.assign(z=x + rng.normal(size=120), g=rng.choice(["a", "b"], 120), s=1 + x**2)


def rows_of_window(table, last, window, time=None, by=None):
    rows = table[: last + 1]
    rows = rows[rows[by] == rows[by].iloc[-1]] if by else rows
    if isinstance(window, int):
        return rows[-window:]
    if window == "expanding":
        return rows
    return rows[rows[time] > rows[time].iloc[-1] - pd.Timedelta(window.replace("d", "D"))]


def assert_each_window(found, table, formula, window, least_rows, time, by, least=12, **options):
    names = found.columns[: len(found.columns) // 2 - 1]
    assert len(found) == len(table)
    for last in range(len(table)):
        rows = rows_of_window(table, last, window, time, by)
        lone = lone_fit(rows, formula, **options)
        assert not lone or found["n_rows"][last] == lone.n_rows + lone.n_singletons
        if lone and lone._fit.tally.counts.kept < least_rows:
            lone = None
        estimates = [found[name][last] for name in names]
        stderr = [found[f"{name}_stderr"][last] for name in names]
        assert_equals_lone(names, estimates, stderr, found["r_squared"][last], lone, least)


@pytest.mark.parametrize("seed", range(90))
def test_each_window_equals_its_own_fit_however_the_rows_arrive(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    table = awkward_table(rng, 70)
    formula, options = FORMULAS[seed % len(FORMULAS)], WEIGHTS[seed % len(WEIGHTS)]
    window, by = WINDOWS[seed % len(WINDOWS)], rng.choice([None, "g"])
    monkeypatch.setattr(rolling, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(solving, "_FEWEST_AT_ONCE", rng.choice([3, 1000]))
    source = in_pieces(rng, table) if rng.random() < 0.7 else table
    found = pf.fit(source, formula, window=window, min_rows=5, time="t", by=by, **options)
    assert_each_window(found, table, formula, window, 5, "t", by, **options)


def test_a_window_of_three_starts_on_the_third_row(series):
    found = pf.fit(series, "y ~ x", window=3)
    assert found.columns == [
        "Intercept",
        "x",
        "Intercept_stderr",
        "x_stderr",
        "r_squared",
        "n_rows",
    ]
    assert np.isnan(found["x"]).tolist() == [True] * 2 + [False] * 118
    assert found["n_rows"][:4].tolist() == [1, 2, 3, 3]
    assert_each_window(found, series, "y ~ x", 3, 3, None, None)


@pytest.mark.parametrize("window", [250, 9000, "expanding"])
def test_a_spike_leaves_no_trace_in_a_long_series(rng, window):
    X = rng.normal(size=(60_000, 2)) + np.array([0, 1e11])
    y = 2 * X[:, 0] + rng.normal(size=60_000)
    X[100, 0] = y[20_000] = 1e13
    found = pf.fit(X, y, window=window)
    for last in 9_099, 9_100, 20_000, 29_000, 36_000, 59_999:
        rows = slice(0 if window == "expanding" else last + 1 - window, last + 1)
        lone = pf.fit(X[rows], y[rows])
        assert digits([found[name][last] for name in lone.params], [*lone.params.values()]) >= 13
        assert digits(found["x1_stderr"][last], lone.stderr[1]) >= 13
    if window == 250:
        truth = exact_fit(X[101:351], y[101:351])
        assert digits([found[name][350] for name in lone.params], truth.parameters) >= 14


def test_dependence_is_still_found_after_many_rows(rng):
    x = rng.normal(size=400_000) + 3
    found = pf.fit(np.column_stack([x, 0.7 * x]), rng.normal(size=400_000), window="expanding")
    assert (found["x1"][4:] == 0).all()


def test_float32_columns_depend_on_each_other_as_in_a_lone_fit(rng):
    x = rng.normal(size=60).astype(np.float32)
    table = pd.DataFrame({"x": x, "z": x * np.float32(0.3), "y": rng.normal(size=60)})
    for own in table, table.astype(float):
        assert_each_window(pf.fit(own, "y ~ x + z", window=9), own, "y ~ x + z", 9, 9, None, None)


def test_a_window_of_time_holds_the_rows_that_pandas_takes(series):
    expected = series.set_index("day").y.rolling("10D").agg(["count", "mean"])
    for window in "10d", "240 hours", "10D", datetime.timedelta(10), np.timedelta64(10, "D"):
        found = pf.fit(series, "y ~ 1", window=window, time="day", min_rows=1)
        assert found["n_rows"].tolist() == expected["count"].tolist()
        np.testing.assert_allclose(found["Intercept"], expected["mean"], atol=1e-12)


def test_times_keep_their_nanoseconds_and_their_decimals(rng):
    ticks = rng.integers(0, 900, 200).cumsum()
    table = pd.DataFrame(
        {"t": pd.Timestamp("2024-05-01") + pd.to_timedelta(ticks, "ns"), "y": ticks}
    )
    expected = table.rolling(pd.Timedelta(2500), on="t").y.count()
    found = pf.fit(table, "y ~ 1", window=pd.Timedelta(2500), time="t", min_rows=1)
    assert found["n_rows"].tolist() == expected.tolist()
    tenths = {"t": np.arange(50) / 10, "y": rng.normal(size=50)}
    assert set(pf.fit(tenths, "y ~ 1", window="0.3 units", time="t")["n_rows"][2:]) == {3}


@pytest.mark.parametrize("window", [10, "20d", "expanding"])
@pytest.mark.parametrize("by", [None, "g"])
def test_rows_in_memory_are_sorted_and_others_refused_by_name(series, window, by, tmp_path):
    series = series.drop_duplicates("day").reset_index(drop=True)
    shuffled = series.sample(frac=1, random_state=1)
    options = {"window": window, "time": "day", "by": by}
    expected = pf.fit(series, "y ~ x", **options).to_pandas().iloc[shuffled.index]
    for source in shuffled, [shuffled[:30], shuffled[30:]]:
        np.testing.assert_allclose(pf.fit(source, "y ~ x", **options).to_pandas(), expected, 1e-12)
    series.assign(g="a").iloc[[0, 1, 2, 4, 3]].to_csv(tmp_path / "late.csv", index=False)
    with pytest.raises(
        pf.InputError, match=r'order: "day" is 2024-\S+ at row 5 \(line 6\) of \S*late'
    ):
        pf.fit(tmp_path / "late.csv", "y ~ x", **options)
    parts = dd.from_pandas(shuffled.reset_index(drop=True), npartitions=2)
    with pytest.raises(pf.InputError, match="of partition 0"):
        pf.fit(parts, "y ~ x", **options)


def test_groups_in_a_file_need_only_each_be_in_order(series, tmp_path):
    series = series.sort_values("g", kind="stable")
    series.to_csv(tmp_path / "s.csv", index=False)
    found = pf.fit(tmp_path / "s.csv", "y ~ x", window="30d", time="day", by="g")
    assert_each_window(found, series, "y ~ x", "30d", 3, "day", "g")


def test_an_incomplete_row_keeps_its_place_and_is_reported(series):
    series.loc[50, "x"] = np.nan
    with pytest.warns(pf.PlumbfitWarning, match="10 windows have NaN.*lower min_rows"):
        found = pf.fit(series, "y ~ x", window=10)
    assert np.flatnonzero(np.isnan(found["x"]))[9:].tolist() == list(range(50, 60))
    assert found["n_rows"][49:61].tolist() == [10, *[9] * 10, 10]


def test_rows_with_no_place_get_nan_and_take_none(series):
    series.loc[[7, 8], "day"] = None
    series.loc[30, "g"] = None
    options = {"window": 6, "time": "day", "by": "g"}
    found = pf.fit(series, "y ~ x", where="z < 1", **options).to_pandas()
    has_place = series.day.notna() & series.g.notna() & (series.z < 1)
    expected = pf.fit(series[has_place], "y ~ x", **options).to_pandas()
    np.testing.assert_allclose(found[has_place], expected, rtol=1e-12)
    assert found[~has_place].x.isna().all()
    assert (found[~has_place].n_rows == 0).all()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"sd": "s"}),
        ("y ~ x + offset(z)", {}),
        ("y ~ x + g", {"cov": "HC1"}),
        ("y ~ x", {"cov": "HAC", "lags": 2}),
        ("y ~ x + z + g", {"penalty": pf.Ridge(2)}),
        ("y ~ x", {"method": "tls"}),
        ("y ~ x | g", {}),
        ("y ~ 1 | x ~ z", {}),
        ("y ~ I(2 * x) + poly(x, 2)", {}),
    ],
)
@pytest.mark.parametrize("window", [25, "expanding"])
def test_any_option_is_honoured(series, formula, options, window, monkeypatch):
    monkeypatch.setattr(rolling, "_FEWEST_ROWS", 1)
    series = series[:60]
    found = pf.fit(iter([series[:33], series[33:]]), formula, window=window, min_rows=20, **options)
    assert_each_window(found, series, formula, window, 20, None, None, 10, **options)


def test_lags_reach_back_before_the_window(series):
    found = pf.fit(series, "y ~ lag(x)", window=10)
    expected = pf.fit(series.assign(x=series.x.shift()), "y ~ x", window=10)
    np.testing.assert_allclose(found.to_pandas(), expected.to_pandas(), rtol=1e-12)


@pytest.mark.parametrize("value", [1e-200, 1e200])
def test_extreme_values_are_fitted_or_refused(series, value):
    series.loc[20:40, "x"] *= value
    assert_each_window(pf.fit(series, "y ~ x", window=8), series, "y ~ x", 8, 8, None, None)
    with pytest.raises(pf.InputError, match="Rescale the columns"):
        pf.fit(series, "y ~ x", window="expanding")


def test_a_term_called_like_a_column_of_the_table_goes_in_backticks(series):
    table = series.rename(columns={"z": "n_rows", "s": "x_stderr"})
    found = pf.fit(table, "y ~ 0 + x + n_rows + x_stderr", window=20)
    assert found.columns[:3] == ["x", "`n_rows`", "`x_stderr`"]
    assert len(found.columns) == 8


def test_each_coefficient_is_drawn_over_time_with_its_band(series):
    found = pf.fit(series[::-1], "y ~ x", window=20, time="day", by="g")
    ax = found.plot("x", keys=["b"], level=0.9)
    [line] = ax.lines
    own = series[::-1].sort_values("day", kind="stable").query("g == 'b'")
    np.testing.assert_array_equal(line.get_xdata(), own.day)
    lone = pf.fit(own[-20:], "y ~ x")
    assert line.get_ydata()[-1] == pytest.approx(lone.coef[0])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert all(np.isclose(band, bound).any() for bound in lone.conf_int(0.9)[0])
    assert [len(ax.lines) for ax in found.plot()] == [2, 2]


def test_a_long_line_is_thinned_but_keeps_its_extremes(rng):
    found = pf.fit(rng.normal(size=50_000), rng.normal(size=50_000), window=5)
    drawn = found.plot("x0").lines[0].get_ydata()
    assert len(drawn) < 5000
    assert np.nanmax(drawn) == np.nanmax(found["x0"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "whole number from 1"),
        ({"window": 2.5}, "whole number"),
        ({"window": True}, "whole number"),
        ({"window": "3m", "time": "day"}, "Months and years differ"),
        ({"window": "0d", "time": "day"}, "length of time"),
        ({"window": "30d"}, "Name it with time="),
        ({"window": "30d", "time": "x"}, "holds numbers"),
        ({"window": "3 units", "time": "day"}, "holds dates"),
        ({"window": 5, "min_rows": 6}, "never has min_rows"),
        ({"min_rows": 6}, "goes with window"),
        ({"window": 5, "validate": 5}, "leave out validate"),
        ({"window": 5, "time": "day", "panel": "g"}, "with by=, not panel="),
        ({"window": 5, "method": pf.GradientDescent(start=([1, 2], 0))}, "No window has a fit"),
    ],
)
def test_what_has_no_meaning_is_refused(series, options, message):
    with pytest.raises(pf.PlumbfitError, match=message):
        pf.fit(series, "y ~ x", **options)


def test_a_window_longer_than_the_rows_says_so(series):
    with pytest.warns(pf.PlumbfitWarning, match="No window has 500 complete rows"):
        assert np.isnan(pf.fit(series, "y ~ x", window=500)["x"]).all()
