import datetime
import gc
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from awkward import FORMULAS, WEIGHTS, assert_each_equals_lone, awkward_table, in_pieces, lone_fit
from truth import digits, exact_fit

import plumbfit as pf
from plumbfit.engine.many import by_group, shelf

TWO_DAYS = pd.to_datetime(["2020-02-01", "2020-01-15"])


@pytest.fixture
def shops(rng):
    rows = 400
    table = pd.DataFrame(
        {
            "shop": rng.choice(["north", "east", "Köln", "west"], rows),
            "year": rng.integers(2020, 2023, rows),
            "c": rng.choice(["u", "v", "w"], rows),
            "unit": rng.integers(12, size=rows),
            "x": rng.normal(size=rows),
            "s": rng.uniform(0.5, 2, rows),
            "t": rng.permutation(rows),
        }
    )
    table["z"] = table.x + rng.normal(size=rows)
    table["y"] = table.shop.str.len() * table.x + table.unit / 5 + rng.normal(size=rows)
    table.loc[::41, "x"] = np.nan
    return table


def lone_fits(table, by, models, formula, **options):
    groups = dict(list(table.groupby(by)))
    assert list(models) == sorted(groups)
    return [lone_fit(groups[key], formula, **options) for key in models]


@pytest.mark.parametrize("seed", range(72))
def test_each_group_equals_its_own_fit_however_the_rows_arrive(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    table = awkward_table(rng, 160)
    formula, options = FORMULAS[seed % len(FORMULAS)], WEIGHTS[seed % len(WEIGHTS)]
    monkeypatch.setattr(by_group, "_PATIENCE", rng.choice([0, 2**27]))
    monkeypatch.setattr(by_group, "_WORTH_A_STACK", rng.choice([0, 0.5, 8]))
    models = pf.fit(in_pieces(rng, table), formula, by="g", **options)
    assert_each_equals_lone(models, lone_fits(table, "g", models, formula, **options))


def test_groups_agree_with_exact_arithmetic(rng):
    X = rng.normal(size=(300, 3)) * [1, 1e-5, 1e5] + [1e10, 0, 0]
    X[:, 1] += 1e-2 * (X[:, 0] - 1e10)
    y, weights, keys = rng.normal(size=300), rng.uniform(0, 9, 300), rng.integers(11, size=300)
    models = pf.fit(X, y, weights=weights, by=keys)
    for at, key in enumerate(models):
        truth = exact_fit(X[keys == key], y[keys == key], weights[keys == key])
        assert digits([models.intercept[at], *models.coef[at]], truth.parameters) >= 14
        assert digits(models.stderr[at], truth.stderr[1:]) >= 14


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + c", {"cov": "HC3", "weights": "s"}),
        ("y ~ x", {"cluster": ["unit", "c"]}),
        ("y ~ x", {"cov": "HAC"}),
        ("y ~ x", {"cov": "HAC", "time": "t"}),
        ("y ~ x", {"sd": "s"}),
        ("y ~ x + c", {"penalty": pf.Ridge(3)}),
        ("y ~ x + z + c", {"penalty": pf.Lasso()}),
        ("y ~ x + z", {"positive": True}),
        ("y ~ x + z", {"validate": 4}),
        ("y ~ x + z", {"method": "gd"}),
        ("y ~ x + z", {"method": pf.SGD(learning_rate=0.01, steps=30)}),
        ("y ~ x", {"method": "tls"}),
        ("y ~ x", {"method": pf.TotalLeastSquares("s", 1)}),
        ("y ~ x | unit + c", {}),
        ("y ~ x | unit", {"cluster": "unit"}),
        ("y ~ c | x ~ z", {}),
        ("y ~ x + offset(z)", {"where": "t > 30"}),
        ("y ~ lag(x, 2)", {"time": "t"}),
    ],
)
def test_so_does_it_with_any_option_and_after_saving(
    shops, formula, options, tmp_path, monkeypatch
):
    monkeypatch.setattr(shelf, "_NUMBERS_IN_A_LOT", 700)
    if "lag" in formula:
        shops["t"] = shops.groupby("shop").cumcount()
    models = pf.fit(iter([shops[:90], shops[90:]]), formula, by="shop", **options)
    lone = lone_fits(shops, "shop", models, formula, **options)
    assert_each_equals_lone(models, lone, 10)
    expected = pd.Series(np.nan, shops.index)
    for key, model in zip(models, lone, strict=True):
        expected[shops.shop == key] = model.predict(shops[shops.shop == key], unseen="nan")
    models.save(tmp_path / "m.json")
    for own in models, pf.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(models)):
        assert own.to_dict() == models.to_dict()
        np.testing.assert_allclose(own.predict(shops, unseen="nan"), expected, rtol=1e-9)


def test_keys_keep_their_types_and_are_found_by_any_spelling(shops):
    shops["day"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(shops.unit % 2, "D")
    shops["big"] = 2**60 + shops.unit % 2
    shops["open"] = shops.unit > 5
    shops["half"] = shops.unit % 2 / 2
    for by, keys, others in [
        ("year", [2020, 2021, 2022], ["2020", 2020.0, np.int16(2020)]),
        ("half", [0.0, 0.5], [0]),
        ("big", [2**60, 2**60 + 1], [str(2**60)]),
        ("open", [False, True], [np.False_]),
        (
            "day",
            ["2024-03-01", "2024-03-02"],
            [pd.Timestamp("2024-03-01"), datetime.date(2024, 3, 1)],
        ),
        ("weekday(day)", ["Fri", "Sat"], []),
    ]:
        models = pf.fit(shops, "y ~ x", by=by)
        assert [(key, type(key)) for key in models] == [(key, type(key)) for key in keys]
        for key in [keys[0], *others]:
            assert models[key].params == models.at(0).params
        assert not any(key in models for key in (None, "nowhere", 1999, (keys[0], 1), [1, 2]))
    with pytest.raises(KeyError, match='first keys are "Fri"'):
        models["Mon"]


def test_several_key_columns_make_tuples_and_lead_the_table(shops):
    models = pf.fit(shops.rename(columns={"year": "t", "t": "u"}), "y ~ x", by=["shop", "t"])
    assert list(models)[:2] == [("Köln", 2020), ("Köln", 2021)]
    table, lone = models.tidy(0.9), models["east", 2021].tidy(0.9)
    assert table.columns == ["shop", "`t`", *lone.columns]
    own = (table["shop"] == "east") & (table["`t`"] == 2021)
    for name in lone.columns[1:]:
        np.testing.assert_allclose(table[name][own], lone[name], rtol=1e-12)
    assert list(pf.fit(shops, "y ~ x", by="shop:year")) == list(models)
    assert pf.fit(shops[["shop", "x", "y"]], "y", by="shop").names == ["x"]


def test_a_group_that_is_small_constant_or_empty_stops_no_other():
    table = {
        "g": ["fine"] * 4 + ["flat"] * 3 + ["lone", "empty", None],
        "x": [1, 2, 3, 5, 7, 7, 7, 1, np.nan, 1],
        "y": [2, 4, 7, 9, 1, 2, 3, 5, 1, 1],
    }
    with pytest.warns(pf.PlumbfitWarning) as caught:
        models = pf.fit(table, "y ~ x", by="g")
    texts = " ".join(str(warning.message) for warning in caught)
    assert '1 of the 4 models has no fit, and NaN for every estimate. For "empty"' in texts
    assert '2 of the 4 models have a warning. For "flat": Dependent terms' in texts
    assert 'Left out 2 rows with a missing value in "g" (1), "x" (1)' in texts
    np.testing.assert_allclose(models.coef[:, 0], [np.nan, 62 / 35, 0, 0])
    np.testing.assert_allclose(models.intercept[2:], [2, 5])
    assert models.failed == ["empty"]
    assert "No rows are left" in repr(pickle.loads(pickle.dumps(models["empty"])))
    with pytest.raises(pf.FitError, match="has no fit"):
        models["empty"].predict([1.0])


def test_a_fault_of_every_group_is_raised(shops):
    with pytest.raises(pf.InputError, match="x_sd"):
        pf.fit(shops, "y ~ x + z", by="shop", method=pf.TotalLeastSquares([1, 2, 3], 1))
    with pytest.raises(pf.InputError, match="No rows are left"):
        pf.fit(shops.assign(x=np.nan), "y ~ x", by="shop")
    with pytest.raises(pf.InputError, match="infinity"):
        pf.fit(shops.assign(x=np.where(shops.t == 7, np.inf, 1)), "y ~ x", by="t")


def test_a_group_without_the_base_level_is_reported_and_predicted_by_its_own(shops):
    shops = shops[(shops.shop != "east") | (shops.c != "u")]
    with pytest.warns(pf.PlumbfitWarning, match='no row of a category\'s base level, as "east"'):
        models = pf.fit(shops, "y ~ x + c", by="shop")
    assert models["east"].names == ["x", "c[T.w]"]
    east = shops[shops.shop == "east"]
    np.testing.assert_allclose(models.predict(east), models["east"].predict(east), rtol=1e-12)
    assert pf.fit(shops, "y ~ x + C(c, base='u')", by="shop").failed == ["east"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"shop": "south"}, 'row 1 of the table: no model has "south" for "shop"'),
        ({"c": "new"}, 'holds "new" at row 1 of the table, a category that this model never saw'),
        ({"shop": "east", "c": "w"}, 'For "east": Column "c" holds "w" at row 1'),
        ({"shop": "west", "z": 2.0}, 'For "west": Cannot predict row 1'),
    ],
)
def test_a_row_that_its_group_cannot_predict_is_refused_or_nan(shops, row, message):
    shops = shops[(shops.shop != "east") | (shops.c != "w")]
    models = pf.fit(
        shops.assign(z=shops.z.where(shops.shop != "west", 1)), "y ~ x + z + c", by="shop"
    )
    known = {"shop": "north", "c": "v", "x": 1.0, "z": 1.0}
    rows = pd.DataFrame([known, known | row, known | {"shop": None}])
    with pytest.raises(pf.InputError, match=message):
        models.predict(rows)
    with pytest.warns(pf.PlumbfitWarning, match="NaN for 1 row"):
        assert np.isnan(models.predict(rows, unseen="nan")).tolist() == [False, True, True]


def test_predictions_keep_their_digits_beside_timestamps(rng):
    stamp = 1.7e18 + 1024.0 * rng.integers(10**6, size=60)
    table = {
        "stamp": stamp,
        "g": np.arange(60) % 3,
        "y": rng.normal(size=60) + stamp / 1e8 - 1.7e10,
    }
    models = pf.fit(table, "y ~ stamp", by="g")
    assert digits(models.predict(table)[::3], models[0].predict(stamp[::3])) >= 12


@pytest.mark.parametrize("wrap", [np.asarray, sp.csr_array, np.float32])
def test_arrays_take_their_keys_beside_them(shops, wrap):
    shops = shops.dropna()
    X, keys = wrap(shops[["x", "z"]].to_numpy()), shops.shop.to_numpy()
    models = pf.fit(X[:200], shops.y[:200], by=keys[:200]).update(
        X[200:], shops.y[200:], by=keys[200:]
    )
    assert_each_equals_lone(models, [pf.fit(X[keys == k], shops.y[keys == k]) for k in models])
    expected = models["east"].predict(X[keys == "east"])
    assert digits(models.predict(X, by=keys)[keys == "east"], expected) >= 12
    for call in models.predict, lambda X: models.update(X, shops.y):
        with pytest.raises(pf.InputError, match="give by here too"):
            call(X)


@pytest.mark.parametrize("scale", [1e-200, 1e-60, 1e60, 1e200])
def test_any_units_will_do(shops, scale):
    shops["x"] *= np.where(shops.shop == "east", scale, 1)
    models = pf.fit(shops, "y ~ x + z", by="shop")
    assert_each_equals_lone(models, lone_fits(shops, "shop", models, "y ~ x + z"))


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + c", {}), ("y ~ x | unit", {}), ("y ~ x + z", {"penalty": pf.Ridge()})],
)
def test_an_update_adds_rows_groups_and_levels(shops, formula, options):
    is_late = (shops.t > 250) | (shops.shop == "Köln") | (shops.c == "u")
    first = pf.fit(shops[~is_late], formula, by="shop", **options)
    before = first.to_dict()
    models = first.update(shops[is_late])
    assert_each_equals_lone(models, lone_fits(shops, "shop", models, formula, **options), 10)
    assert first.to_dict() == before


def test_dask_predicts_lazily_by_key(shops):
    parts = dd.from_pandas(shops, npartitions=3)
    models = pf.fit(parts, "y ~ x + c", by="shop")
    np.testing.assert_array_equal(models.predict(parts).compute(), models.predict(shops))


def test_many_groups_make_no_python_object_each_and_print_briefly(rng):
    keys = rng.permutation(120_000) // 3
    X, y = rng.normal(size=(2, 120_000))
    pf.fit(X[:99], y[:99], by=keys[:99] % 9).summary()
    gc.collect()
    before = len(gc.get_objects())
    models = pf.fit(X, y, by=keys)
    text = repr(models)
    assert len(gc.get_objects()) - before < 1000
    assert len(text.splitlines()) < 15
    assert "40,000 groups of 120,000 rows" in text
    assert digits(models.coef[777], pf.fit(X[keys == 777], y[keys == 777]).coef) >= 13


def test_keys_that_may_be_one_group_are_reported(shops):
    for keys, message in (["007", "7"], "Pad them alike"), (["North", "north"], "two groups"):
        with pytest.warns(pf.PlumbfitWarning, match=message):
            assert len(pf.fit(shops.assign(g=keys * 200), "y ~ z", by="g")) == 2


def test_the_spread_is_drawn_as_intervals_or_as_histograms(shops):
    few = pf.fit(shops, "y ~ x", by="shop")
    ax = few.plot(terms="x", level=0.9)
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], few.coef[:, 0])
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, [model.conf_int(0.9)[0] for model in few.values()])
    assert [text.get_text() for text in ax.get_yticklabels()] == list(few)
    many = pf.fit(shops, "y ~ 1", by=["shop", "unit"])
    assert sum(bar.get_height() for bar in many.plot().patches) == len(many)
    with pytest.raises(pf.InputError, match="axes of its own"):
        few.plot(ax=ax)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: pf.fit(t, "y ~ x", by="shop, year"), r"by=\['a', 'b'\]"),
        (lambda t: pf.fit(t, "y ~ x", by="town"), "town"),
        (lambda t: pf.fit(t, "y ~ lag(x)", by="shop"), "another group's"),
        (lambda t: pf.fit(t, "y ~ x", by="shop", cov="HC1").update(t), "earlier rows again"),
        (lambda t: pf.fit(t, "y ~ x").update(t, by="shop"), "leave out by"),
        (lambda t: pf.fit(t, "y ~ x", by="shop").predict(t, by=["shop", "c"]), "as many columns"),
        (lambda t: pf.fit(t, "y ~ x", by="shop").update(t, by=["shop", "c"]), "as many columns"),
        (lambda t: pf.fit(t, "y ~ x", by="shop").predict(t[["x"]]), "shop"),
        (lambda t: pf.fit(t, "y + z ~ x").predict(t, by="shop"), "leave out by"),
        (lambda t: pf.fit(t.z, t.y, by=t.x.to_numpy()[::-1]).save("."), "Cannot write"),
        (lambda t: pf.fit(t.z.to_numpy(), t.y, by=t.x), "every row needs a group"),
    ],
)
def test_what_cannot_be_done_is_refused(shops, call, message):
    with pytest.raises(pf.PlumbfitError, match=message):
        call(shops)


def test_too_many_sums_are_refused_before_they_are_made(rng):
    with pytest.raises(pf.InputError, match="limit for the groups"):
        pf.fit(np.zeros((30_000, 200), np.float32), np.zeros(30_000), by=np.arange(30_000))


@pytest.mark.parametrize(
    ("keys", "written", "options"),
    [
        (pd.to_datetime(["2020-01-05 01:00", "2020-01-05 00:00"]), {}, {}),
        (pd.date_range("2020-01-05 01:00:00.5", periods=2, freq="180D", tz="CET"), {}, {}),
        (TWO_DAYS, {"date_format": "%d/%m/%Y"}, {"dayfirst": True}),
        (TWO_DAYS, {"date_format": "%b %d %y"}, {"date_format": "%b %d %y"}),
        (pd.Index([-0.5, 1.0, 12345.25]), {"sep": ";", "decimal": ","}, {}),
    ],
)
def test_a_file_has_the_keys_of_the_frame_that_it_was_saved_from(
    rng, tmp_path, keys, written, options
):
    table = pd.DataFrame({"key": keys.repeat(4), "x": rng.normal(size=4 * len(keys))})
    table["y"] = rng.normal(size=len(table))
    table.to_csv(tmp_path / "t.csv", index=False, **written)
    typed = pf.fit(table, "y ~ x", by="key")
    read = pf.fit(tmp_path / "t.csv", "y ~ x", by="key", **options)
    assert list(read) == list(typed) == list(pf.merge(typed, read))
    assert read[keys[0]].n_rows == 4
    np.testing.assert_allclose(typed.predict(tmp_path / "t.csv", **options), typed.predict(table))


def test_dates_in_two_forms_are_reported_and_other_keys_keep_their_meaning():
    rows = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}
    with pytest.warns(pf.PlumbfitWarning, match="dates in two forms"):
        pf.fit(rows, "y ~ x", by=np.array(["2020-02-01", "01/02/2020"] * 2))
    codes = ["1.2.13", "10.0.0.1", "12-34-56", "2001-02"]
    assert list(pf.fit(rows, "y ~ 1", by=np.array(codes))) == codes
    assert list(pf.fit(rows, "y ~ x", by=np.array([48, 12] * 2, "m8[h]"))) == [0.5, 2]
    bins = pd.Series(pd.cut(rows["x"], [0, 2, 4])).astype("interval")
    assert list(pf.fit(rows, "y ~ x", by=bins)) == ["(0, 2]", "(2, 4]"]


def test_a_polynomial_on_a_sliver_keeps_the_stated_digits_or_says_why_not(rng):
    table = pd.DataFrame({"t": np.arange(10**5) * 0.1, "y": rng.normal(size=10**5)})
    lone = pf.fit(table[-20:], "y ~ poly(t, 3)")
    assert (
        digits(pf.fit(table, "y ~ poly(t, 3)", by=np.arange(10**5) // 20).coef[-1], lone.coef) > 11
    )
    with pytest.warns(pf.PlumbfitWarning, match="sliver"):
        pf.fit(table, "y ~ poly(t, 4)", by=np.arange(10**5) // 20)


def test_the_summary_says_where_generalised_cross_validation_stood_in(shops):
    assert (
        "For 1 of the 2 models, generalised" in pf.fit(shops, "y + unit ~ x", validate=5).summary()
    )
