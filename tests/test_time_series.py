"""Lags, and the covariances for clusters in several ways and for time."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from truth import assert_same_model, digits, plumbfit

import plumbfit as pf

PANEL = {"time": "t", "panel": "unit"}


@pytest.fixture
def series(rng):
    x, noise = rng.normal(size=(2, 120)).cumsum(axis=1)
    return pd.DataFrame({"t": np.arange(120), "x": x, "y": x + noise})


@pytest.fixture
def table(rng):
    """A shuffled panel with gaps."""
    rows = pd.DataFrame({"unit": np.repeat(list("abcdef"), 20), "t": np.tile(np.arange(20), 6)})
    rows = rows.assign(
        x=rng.uniform(1, 3, 120), y=rng.normal(size=120), g=rng.choice(["p", "q"], 120)
    )
    return rows.sample(100, random_state=1).reset_index(drop=True)


def by_merging(table, periods):
    earlier = table.assign(t=table.t + periods)
    return table.merge(earlier, "left", on=["unit", "t"], suffixes=("", "_lag"))


@pytest.mark.parametrize("lags", [0, 1, 7, 50, None])
def test_newey_west_in_the_rows_order_and_any_batches(series, lags):
    used = 4 if lags is None else lags
    peer = sm.OLS(series.y, sm.add_constant(series.x)).fit(
        cov_type="HAC", cov_kwds={"maxlags": used, "use_correction": True}
    )
    batches = (series[at : at + 3] for at in range(0, 120, 3))
    for model in (
        pf.fit(series.x.to_numpy(), series.y.to_numpy(), cov="HAC", lags=lags),
        pf.fit(batches, "y ~ x", cov="hac", lags=lags),
        pf.fit(series.sample(frac=1, random_state=0), "y ~ x", cov="HAC", time="t", lags=lags),
    ):
        assert digits(model.tidy()["stderr"], peer.bse) >= 11
        assert f"lags {used}   periods 120" in pickle.loads(pickle.dumps(model)).summary()
        assert "unevenly" not in model.summary()


def test_uneven_periods_are_announced(series):
    rows = series[:12].assign(t=[*range(1, 7), *range(20, 26)])
    model = pf.fit(rows, "y ~ x", cov="HAC", time="t", lags=2)
    assert "unevenly spaced. Lags were counted from one distinct time" in model.summary()
    assert digits(model.stderr, pf.fit(rows, "y ~ x", cov="HAC", lags=2).stderr) >= 12


def test_a_negative_two_way_variance_is_nan_with_the_reason():
    found = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"a": rng.integers(4, size=60), "b": rng.integers(6, size=60)})
        rows = rows.assign(x=rng.normal(size=60), y=rng.normal(size=60))
        X = sm.add_constant(rows.x)
        shares = X @ np.linalg.inv(X.T @ X) * sm.OLS(rows.y, X).fit().resid.to_numpy()[:, None]
        a, b, both = (
            (shares.groupby(own).sum() ** 2).sum() for own in (rows.a, rows.b, [rows.a, rows.b])
        )
        model = pickle.loads(pickle.dumps(pf.fit(rows, "y ~ x", cluster=["a", "b"])))
        stderr = model.tidy()["stderr"]
        assert np.isnan(stderr).tolist() == (a + b - both < 0).tolist()
        assert not (stderr == 0).any()
        if np.isnan(stderr).any():
            found += 1
            assert "variance was negative" in " ".join(model.summary().split())
    assert found > 3


def test_clusters_as_names_arrays_or_a_frame(table):
    expected = pf.fit(table, "y ~ x", cluster=["unit", "t"])
    for given in [table.unit, "t"], table[["unit", "t"]], table[["unit", "t"]].to_numpy():
        assert_same_model(pf.fit(table, "y ~ x", cluster=given), expected)
    found = pf.fit(table.x.to_numpy(), table.y.to_numpy(), cluster=(list(table.unit), table.t))
    assert digits(found.stderr, expected.stderr) >= 12
    one_way = pf.fit(table, "y ~ x", cluster="unit")
    for given in ["unit"], list(table.unit):
        assert_same_model(pf.fit(table, "y ~ x", cluster=given), one_way)


@pytest.mark.parametrize("periods", [1, 3, -2])
def test_lags_respect_units_and_gaps_across_files_and_partitions(table, tmp_path, periods):
    formula = f"y ~ lag(x, {periods}) + lag(log(x), {periods}) + lag(g, {periods}) | unit"
    merged = by_merging(table, periods)
    expected = pf.fit(merged, "y ~ x_lag + log(x_lag) + g_lag | unit")
    table[:40].to_csv(tmp_path / "a.csv", index=False)
    table[40:].to_parquet(tmp_path / "b.parquet")

    def sources():
        files = [tmp_path / "a.csv", tmp_path / "b.parquet"]
        return table, files, iter([table[:7], table[7:]]), dd.from_pandas(table, npartitions=3)

    for fitted, new in zip(sources(), sources(), strict=True):
        model = pickle.loads(pickle.dumps(pf.fit(fitted, formula, **PANEL)))
        assert (model.n_rows, model.n_dropped) == (expected.n_rows, expected.n_dropped)
        assert digits(model.stderr, expected.stderr) >= 11
        np.testing.assert_allclose(model.predict(new), expected.predict(merged), atol=1e-9)
    residuals = model.diagnose(table)["residual"]
    np.testing.assert_allclose(residuals, expected.diagnose(merged)["residual"], atol=1e-9)


def test_lags_nest_and_can_be_instruments(table):
    rows = by_merging(table, 1).assign(x_2=by_merging(table, 2).x_lag)
    found = pf.fit(table, "diff(y) ~ diff(diff(x)) | lag(diff(x)) ~ lag(x, 2)", **PANEL)
    expected = pf.fit(rows, "I(y - y_lag) ~ I(x - 2*x_lag + x_2) | I(x_lag - x_2) ~ x_2")
    assert found.names == ["diff(diff(x))", "lag(diff(x))"]
    assert digits(found.stderr, expected.stderr) >= 9
    large = pf.fit(table, "y ~ lag(x) + diff(x, 2) + ns(lag(y), df=2)", **PANEL)
    for formula in "y ~ lag(x)", "~ . - diff(x, 2) - ns(lag(y), df=2)":
        small = pickle.loads(pickle.dumps(large.refit(formula)))
        assert digits(small.score(table).n_rows, rows.x_lag.count()) == 15


def test_where_chooses_rows_after_their_lags_are_taken(table):
    found = pf.fit(table, "y ~ lag(x)", where="t >= 10", **PANEL)
    assert digits(found.coef, pf.fit(by_merging(table, 1), "y ~ x_lag", where="t >= 10").coef) >= 14


def test_without_time_each_row_is_a_period(series):
    model = pf.fit(iter([series[:50], series[50:]]), "y ~ lag(y) + diff(x)")
    expected = pf.fit(series.assign(a=series.y.shift(), b=series.x.diff()), "y ~ a + b")
    assert digits(model.coef, expected.coef) >= 14
    assert "A lag counts rows" in model.summary()


def months(frequency, **options):
    return pd.date_range("2019-01-01", periods=120, freq=frequency, **options)


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (1900 + 5 * np.arange(120), "5"),
        (np.arange(120) * 0.1, "0.1"),
        (2000 + np.arange(120) / 4, "0.25"),
        (2000 + np.arange(120) / 12, "0.0833"),
        (np.round(2000 + np.arange(120) / 12, 3), "0.0833"),
        (np.round(2000 + np.arange(120) / 12, 2), "0.0833"),
        (months("MS"), "1 month"),
        (months("ME"), "1 month"),
        (months("BME"), "1 month"),
        (months("QE"), "3 months"),
        (months("YS"), "12 months"),
        (months("MS").strftime("%Y-%m"), "1 month"),
        (months("MS").to_period("M"), "1 month"),
        (months("MS").strftime("%Y%m").astype(int), "1 month"),
        (months("ME").strftime("%Y%m%d").astype(int), "1 month"),
        (months("D").strftime("%Y%m%d").astype(int), "1 day"),
        (10 * months("QS").year + months("QS").quarter, "3 months"),
        (months("W"), "7 days"),
        (months("28D"), "28 days"),
        (months("D", tz="Europe/Berlin"), "1 day"),
        (pd.date_range("2021-10-30", periods=120, freq="h", tz="Europe/Berlin"), "1 hour"),
        (months("15min"), "15 minutes"),
    ],
)
def test_the_step_is_the_greatest_that_the_times_share(series, times, step):
    series["unit"] = 0
    gapped = series.drop([30, 31, 70])
    expected = pf.fit(by_merging(gapped, 1), "y ~ x_lag")
    model = pf.fit(gapped.assign(t=times[gapped.index]), "y ~ lag(x)", time="t")
    assert digits(model.coef, expected.coef) >= 14
    assert f"steps of {step} in" in model.summary()
    # New rows keep the model's step, though they share a greater one.
    assert np.isnan(model.predict(series.assign(t=times)[:9:2])).all()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ lag(x)", {"time": "t"}, "name them with panel="),
        ("y ~ lag(x)", {"time": "t", "panel": "g"}, 'on several of the unit "[pq]"'),
        ("y ~ lag(x)", {"panel": "unit"}, "needs its period"),
        ("y ~ lag(x)", {"where": "t > 3"}, "may not be the period before"),
        ("y ~ lag(x)", {"time": "unit"}, "A time is a number or a date"),
        ("y ~ lag(x, 1.5)", PANEL, "whole number"),
        ("y ~ lag(x, 1:2)", PANEL, "each lag by itself"),
        ("y ~ lag(scale(x))", PANEL, "outside lag"),
        ("y ~ x", {"where": "lag(x) > 1"}, "only be used in the formula"),
        ("y ~ L2.x", {}, r"lag\(x, 2\)"),
        ("y ~ x", {"cov": "HAC", "time": "t"}, "name them with panel="),
        ("y ~ x", {"cov": "HAC", "time": "t", "panel": "g"}, "within a unit"),
        ("y ~ x", {"cov": "HAC", "lags": 20, **PANEL}, "below the number of periods"),
        ("y ~ x", {"cov": "HAC", "lags": -1}, "whole number"),
        ("y ~ x", {"cov": "HAC", "frequencies": "t"}, "leave out frequencies"),
        ("y ~ x", {"cov": "DK"}, "needs its period"),
        ("y ~ lag(x) | unit", {}, "another unit's"),
        ("y ~ x", {"cluster": "unit + t"}, "give --cluster twice"),
        ("y ~ x", {"lags": 2}, "lags goes with"),
        ("y ~ x", {"cluster": ["unit", "t", "g", "x"]}, "up to 3"),
    ],
)
def test_what_has_no_meaning_is_refused(table, formula, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.fit(table, formula, **options)


def test_lags_refuse_updates_and_unordered_partitions(series):
    with pytest.raises(pf.InputError, match="cannot be updated"):
        pf.fit(series, "y ~ lag(x)").update(series)
    with pytest.raises(pf.InputError, match="Name it with time="):
        pf.fit(dd.from_pandas(series, npartitions=2), "y ~ lag(x)")


def test_from_a_pipe_on_the_command_line(table, tmp_path):
    flags = "--time t --panel unit --cov DK --lags 2 --check --plot p.png --save m.json --json"
    text = table.to_csv(index=False)
    run = plumbfit("fit", "-", "y ~ lag(x)", *flags.split(), input=text, cwd=tmp_path)
    expected = pf.fit(table, "y ~ lag(x)", cov="DK", lags=2, **PANEL)
    results = json.loads(run.stdout)
    assert digits(results["terms"][1]["stderr"], expected.stderr[0]) >= 11
    assert (results["lags"], results["periods"], results["clusters"]) == (2, 19, None)
    run = plumbfit("predict", "m.json", "-", "--keep", "g", input=text, cwd=tmp_path)
    found = [float(line.split(",")[1] or "nan") for line in run.stdout.splitlines()[1:]]
    np.testing.assert_allclose(found, expected.predict(table), atol=1e-12)


def test_new_times_must_keep_to_the_models_step(series):
    rounded = np.round(2000 + np.arange(400) / 12, 2)
    model = pf.fit(series[:14].assign(t=rounded[:14]), "y ~ lag(x)", time="t")
    assert np.isnan(model.predict({"t": rounded[150:], "x": np.ones(250)})).sum() == 1
    assert np.isnan(model.predict({"t": [2012.42, 2012.58], "x": [5, 7]})).all()
    days = np.array(["2020-01-31", "2020-02-01"], "M8[D]")
    for fitted, new in (series.t, [20.4, 20.6]), (months("MS"), days), (series.t, days):
        with pytest.raises(pf.InputError, match="do not keep to those"):
            pf.fit(series.assign(t=fitted), "y ~ lag(x)", time="t").predict({"t": new, "x": [1, 2]})


def test_staggered_dates_need_a_common_period(table):
    month = table.unit.map(ord) % 4 * 3 + 1
    table["date"] = pd.to_datetime({"year": 2000 + table.t, "month": month, "day": 1})
    with pytest.raises(pf.InputError, match="dates are staggered"):
        pf.fit(table, "y ~ x", cov="HAC", time="date", panel="unit")
    for formula, options in ("y ~ lag(x)", {"cov": "HAC"}), ("y ~ x", {"cov": "DK"}):
        found = pf.fit(table, formula, time="year(date)", panel="unit", **options)
        assert_same_model(found, pf.fit(table, formula, **PANEL, **options), 11)
    found = pf.fit(table, "y ~ x", cluster=["year(date)", "g:month(date)"])
    assert_same_model(found, pf.fit(table, "y ~ x", cluster=["t", table.g + month.astype(str)]), 11)


def test_check_pairs_rows_by_period_within_units(series, table):
    def statistic(model, rows):
        return model.check(rows)["statistic"][1]

    shuffled = series.sample(frac=1, random_state=0)
    model = pf.fit(shuffled, "y ~ x", cov="HAC", time="t")
    found = statistic(model, iter([shuffled[:50], shuffled[50:]]))
    assert digits(found, statistic(pf.fit(series, "y ~ x"), series)) >= 10
    model = pf.fit(table, "y ~ x", cov="HAC", **PANEL)
    rows = by_merging(table.assign(e=model.diagnose(table)["residual"]), 1).fillna({"e_lag": 0})
    assert digits(statistic(model, table), 100 * pf.fit(rows, "e ~ x + e_lag").r_squared) >= 9
    assert np.isnan(statistic(pf.fit(table, "y ~ x", cov="DK", time="t"), table))


def test_a_lag_of_one_period_has_both_its_names(series):
    short, long = (pf.fit(series, f"y ~ {term}") for term in ("lag(x)", "lag(x, 1)"))
    assert short.test("lag(x, 1) = 1").statistic == long.test("lag(x) = 1").statistic
    assert "lag(x, 1)" not in pf.compare(short, long)["term"]
