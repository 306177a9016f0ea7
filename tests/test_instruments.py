"""Two-stage least squares."""

import pickle

import numpy as np
import pandas as pd
import pytest
from truth import assert_same_model, digits, exact_fit, fractions

import plumbfit as pf

FORMULA = "y ~ x | d ~ z1 + z2"


@pytest.fixture
def table(rng):
    x, z1, z2, shock, other = rng.normal(size=(5, 200))
    d = z1 + z2 / 2 + x + shock + other
    groups = {"g": rng.choice(list("abc"), 200), "unit": rng.integers(20, size=200)}
    return pd.DataFrame({"y": 1 + x + 2 * d + shock, "x": x, "d": d, "z1": z1, "z2": z2, **groups})


def exact_solution(matrix, right):
    rows = np.column_stack([matrix, right])
    for k in range(len(rows)):
        rows[k] /= rows[k, k]
        for i in set(range(len(rows))) - {k}:
            rows[i] -= rows[i, k] * rows[k]
    return rows[:, len(rows) :]


@pytest.mark.parametrize("offset", [0, 2000, 1e9])
def test_estimates_and_errors_are_exact(table, offset):
    table[["y", "x", "d", "z1"]] += offset
    table["z2"] = table.z1 + 1e-4 * table.z2
    X, Z = (fractions(table.assign(one=1)[["one", "x", *own]]) for own in (["d"], ["z1", "z2"]))
    y = fractions(table.y)
    fitted = Z @ exact_solution(Z.T @ Z, Z.T @ X)
    inverse = exact_solution(fitted.T @ fitted, fractions(np.eye(3)))
    estimates = inverse @ fitted.T @ y
    residuals = y - X @ estimates
    model = pf.fit(table, FORMULA)
    assert digits(model.tidy()["estimate"], estimates.astype(float)) >= 14
    variances = inverse.diagonal() * (residuals @ residuals) / 197
    assert digits(model.tidy()["stderr"], np.sqrt(variances.astype(float))) >= 13
    shares = (fitted @ inverse * residuals[:, None]).astype(float)
    robust = pf.fit(table, FORMULA, cov="HC0")
    assert digits(robust.tidy()["stderr"], np.linalg.norm(shares, axis=0)) >= 9


def test_new_rows_need_no_instruments(table):
    model = pf.fit(table, "y ~ x | d ~ z1 + g")
    rows = table[["y", "x", "d"]]
    expected = model.intercept + rows[["x", "d"]] @ model.coef
    assert digits(model.predict(rows), expected) >= 11
    assert digits(model.diagnose(rows)["residual"], rows.y - expected) >= 10
    assert digits(model.score(rows).r_squared, model.r_squared) >= 12
    lower, upper = model.interval(rows[:1], kind="mean")
    row = np.array([1, *rows.iloc[0, 1:]])
    assert digits((upper - lower) / 2, [1.972079 * np.sqrt(row @ model.vcov @ row)]) >= 6
    assert np.isnan([model.aic, model.log_likelihood]).all()


def test_categories_can_be_instrumented_and_instruments(table):
    table = table.assign(k=np.where(table.d > 1, "high", np.where(table.d < -1, "low", "mid")))
    columns = pd.get_dummies(table, columns=["k", "g"], dtype=float)
    for options in {}, {"cluster": "unit"}:
        found = pf.fit(table, "y ~ x | k ~ z1 + z2 + g", **options)
        expected = pf.fit(columns, "y ~ x | k_low + k_mid ~ z1 + z2 + g_b + g_c", **options)
        assert found.names == ["x", "k[T.low]", "k[T.mid]"]
        assert digits(found.stderr, expected.stderr) >= 10
        assert digits(list(found.first_stage.values()), list(expected.first_stage.values())) >= 10


def test_updates_files_and_smaller_models(table):
    table.loc[3, "z1"] = np.nan
    expected = pf.fit(table, FORMULA)
    model = pickle.loads(pickle.dumps(pf.fit(table[:70], FORMULA))).update(table[70:])
    assert_same_model(model, expected)
    assert digits(model.first_stage["d"], expected.first_stage["d"]) >= 12
    assert_same_model(model.refit("y ~ x | d ~ z1"), pf.fit(table, "y ~ x | d ~ z1"))
    plain = exact_fit(table.drop(3)[["x", "d"]], table.drop(3).y)
    assert digits(model.refit("y ~ x + d").stderr, plain.stderr[1:]) >= 12
    assert np.isnan(model.diagnose(table)["residual"][3])
    assert digits(model.anova()["f"][:2], model.t_values**2) >= 10
    assert digits(model.f_statistic, model.test("x", "d").statistic) >= 10


def test_a_weak_instrument_is_announced(table, rng):
    with pytest.warns(pf.PlumbfitWarning, match='instruments are weak for "d"'):
        model = pf.fit(table.assign(z=rng.normal(size=200)), "y ~ x | d ~ z")
    assert "weak" in model.summary()
    assert "weak" not in pf.fit(table, FORMULA).summary()


def test_instruments_that_cannot_tell_two_terms_apart_are_weak(table, rng):
    """Each first stage is strong, but both are the same."""
    table["e"] = table.z1 + table.z2 / 2 + rng.normal(size=200)
    with pytest.warns(pf.PlumbfitWarning, match="instruments are weak"):
        model = pf.fit(table, "y ~ x | d + e ~ z1 + z2")
    assert min(model.first_stage.values()) > 30


def test_a_term_that_others_determine_needs_no_instrument(table):
    model = pf.fit(table.assign(e=2 * table.d), "y ~ x | d + e ~ z1")
    assert model.dependent == ["e"]
    assert digits(model.stderr[:2], pf.fit(table, "y ~ x | d ~ z1").stderr) >= 12


def test_an_instrument_that_says_nothing_gives_no_estimate():
    rows = {"y": [1, 4, 2, 7, 3, 3], "d": [1, 2, 3, 1, 2, 3], "z": [0, 0, 0, 1, 1, 1]}
    with pytest.raises(pf.FitError, match='say nothing of "d"'):
        pf.fit(rows, "y ~ 1 | d ~ z")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | d + z2 ~ z1", {}, "too few instruments: 1 instrument for 2"),
        ("y ~ x | g ~ z1", {}, "too few instruments: 1 instrument for 2"),
        ("y ~ x | d ~ x", {}, "too few instruments.* determine 1"),
        ("y ~ x | unit | d ~ I(unit / 3)", {}, "too few instruments.* determine 1"),
        ("y ~ x + I(x + d) | d ~ z1", {}, "nothing is left to instrument"),
        ("y ~ x + d | d ~ z1", {}, "d is instrumented"),
        ("y ~ x | d ~ d + z1", {}, "d is instrumented"),
        ("y ~ x | d ~ y", {}, "target is also"),
        ("y ~ x | (d ~ z1)", {}, "no brackets"),
        ("y ~ x + [d ~ z1]", {}, "no brackets"),
        ("y ~ x | d ~ z1 | unit", {}, "instruments come last"),
        ("y ~ x + d | x + z1", {}, "Instruments go as in"),
        (FORMULA, {"penalty": "ridge"}, "Two-stage least squares is defined"),
        (FORMULA, {"method": "gd"}, "Two-stage least squares is defined"),
    ],
)
def test_what_has_no_meaning_is_refused(table, formula, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.fit(table, formula, **options)
