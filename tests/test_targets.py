import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from awkward import FORMULAS, WEIGHTS, assert_each_equals_lone, awkward_table, in_pieces, lone_fit
from truth import digits, exact_fit

import plumbfit as pf
from plumbfit.engine.many import by_target
from plumbfit.moments import scatter
from plumbfit.sklearn import LinearRegression

TARGETS = ["y", "a", "log(b)", "d"]


def with_targets(rng, table):
    rows = len(table)
    table = table.assign(
        a=rng.normal(size=rows), b=rng.uniform(1, 9, rows), d=rng.normal(size=rows)
    )
    table.loc[rng.random(rows) < 0.1, ["a", "b"]] = np.nan
    table.loc[rng.integers(rows), "b"] = np.nan
    return table


@pytest.fixture
def table(rng):
    x, z = rng.normal(size=(2, 200))
    table = pd.DataFrame(
        {"x": x, "z": x + z, "y": x + rng.normal(size=200), "g": np.arange(200) % 7}
    )
    return with_targets(rng, table.assign(c=rng.choice(["u", "v"], 200), t=np.arange(200)))


@pytest.mark.parametrize("seed", range(36))
def test_each_target_loses_only_its_own_rows(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    table = with_targets(rng, awkward_table(rng, 90))
    right, options = FORMULAS[seed % len(FORMULAS)][1:], WEIGHTS[seed % len(WEIGHTS)]
    monkeypatch.setattr(by_target, "_LARGEST_BUNDLE", rng.choice([2, 256]))
    models = pf.fit(in_pieces(rng, table), " + ".join(TARGETS) + right, **options)
    assert list(models) == TARGETS
    lone = [lone_fit(table, target + right, **options) for target in TARGETS]
    assert_each_equals_lone(models, lone)
    for model, own in zip(models.values(), lone, strict=True):
        assert model.target == own.target
        assert model._fit.tally.counts.dropped_by == own._fit.tally.counts.dropped_by


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x + c", {}),
        ("x + ns(z, df=3)", {"where": "t > 9"}),
        ("x", {"cov": "HC1"}),
        ("x + z", {"penalty": pf.Ridge(2)}),
        ("x + z", {"penalty": pf.Lasso()}),
        ("x", {"validate": 3}),
        ("x", {"method": "sgd"}),
        ("x | g", {}),
        ("1 | x ~ z", {}),
        ("lag(x)", {"time": "t"}),
    ],
)
def test_any_option_is_honoured_and_saved(table, right, options, tmp_path):
    models = pf.fit(iter([table[:70], table[70:]]), f"y + a + log(b) ~ {right}", **options)
    lone = [pf.fit(table, f"{target} ~ {right}", **options) for target in models]
    assert_each_equals_lone(models, lone, 10)
    models.save(tmp_path / "all.json")
    models["a"].save(tmp_path / "one.json")
    features = table.drop(columns=["y", "a", "b"])
    expected = np.column_stack([model.predict(features) for model in lone])
    assert pf.load(tmp_path / "all.json").to_dict() == models.to_dict()
    np.testing.assert_allclose(pf.load(tmp_path / "all.json").predict(features), expected, 1e-9)
    np.testing.assert_allclose(
        pf.load(tmp_path / "one.json").predict(features), expected[:, 1], 1e-9
    )


def test_every_way_to_name_them_agrees(table):
    table = table[["x", "z", "y", "a"]]
    expected = pf.fit(table, "y + a ~ x + z")
    X, Y = table[["x", "z"]], table[["y", "a"]]
    for arguments, keys in [
        ((table, "y + a"), ["y", "a"]),
        ((table, "cbind(y, a) ~ ."), ["y", "a"]),
        ((table, ["y", "a"]), ["y", "a"]),
        ((table, Y), ["y", "a"]),
        ((X, Y), ["y", "a"]),
        ((pl.from_pandas(X), pl.from_pandas(Y)), ["y", "a"]),
        ((X.to_numpy(), Y), ["y", "a"]),
        ((X, Y.to_numpy()), ["y0", "y1"]),
        ((X.to_numpy(), Y.to_numpy().tolist()), ["y0", "y1"]),
        ((da.from_array(X.to_numpy(), 70), da.from_array(Y.to_numpy(), 50)), ["y0", "y1"]),
    ]:
        models = pf.fit(*arguments)
        assert list(models) == keys
        assert digits(models.coef, expected.coef) >= 13
        assert digits(models.stderr, expected.stderr) >= 13


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"penalty": pf.Lasso()}])
def test_a_gap_in_one_column_of_y_costs_only_that_target(table, options):
    X, Y = table[["x", "z"]].to_numpy(), table[["y", "a", "b"]].to_numpy()
    with pytest.warns(pf.PlumbfitWarning, match='missing value, for "y2"'):
        models = pf.fit(X, Y, **options)
    for model, y in zip(models.values(), Y.T, strict=True):
        assert digits(model.coef + 1, pf.fit(X[y == y], y[y == y], **options).coef + 1) >= 12
    with pytest.raises(ValueError, match="NaN"):
        LinearRegression().fit(X, Y)


def test_many_targets_are_exact_and_factor_their_terms_once(rng, monkeypatch):
    X = rng.normal(size=(40, 3)) + np.array([0, 1e9, 0])
    Y = rng.normal(size=(40, 600)) * np.geomspace(1e-30, 1e30, 600)
    monkeypatch.setattr(scatter, "eliminate", None)
    models, estimator = pf.fit(X, Y), LinearRegression().fit(X, Y)
    np.testing.assert_array_equal(models.coef, estimator.coef_)
    for at in 0, 255, 256, 599:
        truth = exact_fit(X, Y[:, at])
        assert digits([models.intercept[at], *models.coef[at]], truth.parameters) >= 14
        assert digits(models[f"y{at}"].stderr, truth.stderr[1:]) >= 14


def test_targets_combine_with_groups_and_updates(table):
    models = pf.fit(iter([table[:150]]), "y + a ~ x + c", by="g").update(table[150:])
    assert list(models)[:3] == [(0, "y"), (0, "a"), (1, "y")]
    lone = [pf.fit(table[table.g == g], f"{target} ~ x + c") for g, target in models]
    assert_each_equals_lone(models, lone)
    assert models.tidy().columns[:3] == ["g", "target", "term"]
    assert digits(models.predict(table)[3::7, 1], models[3, "a"].predict(table[3::7])) >= 12


def test_an_update_splits_targets_that_no_longer_share_their_rows(table):
    complete, rest = table.dropna()[:60], table.drop(table.dropna()[:60].index)
    models = pf.fit(complete, "y + a + b + d ~ x").update(rest)
    assert_each_equals_lone(models, [pf.fit(table, f"{target} ~ x") for target in models])
    with pytest.raises(pf.InputError, match="y has 2 columns, but the model has 3 targets"):
        pf.fit(table.x.to_numpy(), table[["y", "d", "z"]]).update(
            table.x.to_numpy(), table[["y", "d"]]
        )


def test_an_empty_target_stops_no_other(table):
    for options in {}, {"cov": "HC1"}:
        models = pf.fit(table.assign(a=np.nan), "a + y ~ x + c", **options)
        assert models.failed == ["a"]
        assert np.isnan(models.predict(table[:2])).tolist() == [[True, False]] * 2


def test_dask_predicts_a_column_for_each(table):
    models = pf.fit(table, "y + a ~ x")
    found = models.predict(dd.from_pandas(table, npartitions=3)).compute()
    assert list(found) == ["y", "a"]
    np.testing.assert_array_equal(found, models.predict(table))
    found = models.predict(da.from_array(table[["x"]].to_numpy(), 70)).compute()
    np.testing.assert_array_equal(found, models.predict(table))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y + y ~ x", {}, "given twice"),
        ("y + a ~ x + a", {}, "also one of the terms"),
        ("y - a ~ x", {}, "arithmetic goes in I"),
        ("y + a ~ x", {"window": 9}, "has one target"),
    ],
)
def test_what_has_no_meaning_is_refused(table, formula, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.fit(table, formula, **options)
