"""Situations in which well-known libraries were reported to go wrong."""

import mpmath
import numpy as np
import pytest
from truth import digits, errors, exact_fit, fractions, parameters

import plumbfit as pf
from plumbfit.sklearn import LinearRegression


@pytest.fixture
def jitter(rng):
    return lambda count: rng.integers(-3, 4, count).astype(float)


def assert_exact(X, y):
    model, truth = pf.fit(X, y), exact_fit(X, y)
    assert model.dependent == []
    assert digits(parameters(model), truth.parameters) >= 14
    assert digits(errors(model), truth.stderr) >= 13


def test_whole_numbers_in_float32_give_the_same_model():
    row = np.arange(4000)
    X = np.float32([3e6 + row % 101, 2e6 + 7 * row % 53]).T
    assert_exact(X, X @ np.float32([2, -3]) + 5)


def test_no_cutoff_drops_a_column_of_small_numbers(rng, jitter):
    revenue, share = 250_000.0 * np.arange(4, 44), rng.integers(0, 8, 40) / 16
    assert_exact(np.c_[revenue, share], revenue / 1e6 + 80 * share + jitter(40) / 4)


def test_epoch_seconds_over_a_short_window(jitter):
    assert_exact(1_750_000_000 + 10 * np.arange(30), 20 + np.arange(30) / 4 + jitter(30) / 8)


def test_the_dummy_trap_is_named(jitter):
    X, y = np.c_[np.tile(np.eye(3), (6, 1)), np.arange(18.0)], jitter(18)
    with pytest.warns(
        pf.PlumbfitWarning, match='"x2" is determined by "x0", "x1" and the intercept'
    ):
        model = pf.fit(X, y)
    assert model.df_resid == 14
    assert (
        digits(parameters(model), np.insert(exact_fit(X[:, [0, 1, 3]], y).parameters, 3, 0)) >= 14
    )


def test_a_constant_column_is_named(jitter):
    x, y = np.arange(15.0), jitter(15)
    with pytest.warns(pf.PlumbfitWarning, match='"x1" is constant'):
        model = pf.fit(np.c_[x, np.full(15, 0.1)], y)
    assert digits(parameters(model), [*exact_fit(x, y).parameters, 0]) >= 14


def test_zero_weight_equals_dropping_even_with_few_rows(rng):
    X, y = rng.normal(size=(7, 4)), np.array([1.0, 4, -2, 9000, -7000, 8000, 6000])
    weights = np.array([1, 2, 0.5, 0, 0, 0, 0])
    assert (
        digits(
            parameters(pf.fit(X, y, weights=weights)),
            parameters(pf.fit(X[:3], y[:3], weights=weights[:3])),
        )
        >= 14
    )
    shortest = np.linalg.pinv(X[:3] - X[:3].mean(axis=0)) @ (y[:3] - y[:3].mean())
    assert digits(LinearRegression().fit(X, y, weights).coef_, shortest) >= 12


def test_zero_weight_rows_are_no_degrees_of_freedom(jitter):
    x, y = np.arange(20.0), jitter(20)
    model = pf.fit(x, y, weights=x < 6)
    assert (model.n_rows, model.df_resid) == (6, 4)
    assert digits(errors(model), exact_fit(x[:6], y[:6]).stderr) >= 14


@pytest.mark.parametrize("method", ["gd", "sgd"])
def test_descent_on_raw_housing_units(rng, jitter, method):
    X = np.c_[600.0 + 45 * np.arange(50), rng.integers(1, 6, 50)]
    y = X @ [150, 9000] + 20_000 + 1000 * jitter(50)
    assert digits(parameters(pf.fit(X, y, method=method)), exact_fit(X, y).parameters) >= 2


def test_columns_are_matched_by_name_at_predict(jitter):
    table = {"hours": np.arange(8.0), "price": jitter(8)}
    model = pf.fit(table, 1 + 10 * table["hours"] - 2 * table["price"])
    assert digits(model.predict({"price": [1.0, 2], "hours": [5.0, 9]}), [49, 87]) >= 14


def test_an_unseen_category_is_named():
    site, x = np.array(["east", "north", "west"] * 4), np.arange(12.0)
    model = pf.fit({"x": x, "site": site}, x + 10 * (site == "north") + 30 * (site == "west"))
    assert digits(model.predict({"x": [2.0], "site": ["west"]}), [32]) >= 14
    with pytest.raises(
        pf.InputError, match=r'"site" holds "south" at row 1.*"east", "north", "west"'
    ):
        model.predict({"x": [2.0, 2], "site": ["west", "south"]})


def test_r_squared_without_an_intercept_is_labelled():
    x, y = np.arange(1.0, 7), np.array([21.0, 19, 22, 20, 23, 21])
    model = pf.fit(x, y, intercept=False)
    assert digits(model.r_squared, 1 - exact_fit(x, y, intercept=False).rss / int(y @ y)) >= 14
    assert "R² (uncentred)" in model.summary()


def test_a_date_is_a_trend_per_day(jitter):
    days, first = 7 * np.arange(10), np.datetime64("2024-01-01")
    y = 5 + days / 2 + jitter(10)
    model, (level, slope) = pf.fit({"day": first + days}, y), exact_fit(days, y).parameters
    assert (
        digits([*model.coef, *model.predict({"day": [first + 100]})], [slope, level + 100 * slope])
        >= 14
    )


def test_robust_errors_from_frequencies_match_repeated_rows(jitter):
    x, counts = np.arange(8.0), np.array([3, 1, 4, 2, 5, 1, 2, 6])
    y = x + jitter(8)
    xs, ys = np.repeat(x, counts), np.repeat(y, counts)
    level, slope = exact_fit(xs, ys).parameters
    centred, residuals = xs - xs.mean(), ys - level - slope * xs
    hc1 = np.sqrt(24 / 22 * np.sum((centred * residuals) ** 2)) / (centred @ centred)
    assert digits(pf.fit(x, y, frequencies=counts, cov="HC1").stderr, [hc1]) >= 13


def test_orthogonal_regression_survives_swapping_the_axes(jitter):
    x, y = 1000 + np.arange(24) / 4 + jitter(24), 500 + np.arange(24) / 4 + jitter(24)
    a, b = (values - values.sum() / 24 for values in (fractions(x), fractions(y)))
    with mpmath.workdps(40):
        slope = float(
            mpmath.tan(
                mpmath.atan2(
                    *(mpmath.mpf(q.numerator) / q.denominator for q in (2 * a @ b, a @ a - b @ b))
                )
                / 2
            )
        )
    assert (
        digits(
            [pf.fit(x, y, method="tls").coef[0], pf.fit(y, x, method="tls").coef[0]],
            [slope, 1 / slope],
        )
        >= 15
    )


@pytest.mark.parametrize("method", ["exact", "gd", "sgd"])
def test_predictions_go_beyond_the_training_range(method):
    x = np.arange(-5.0, 6)
    assert digits(pf.fit(x, 3 * x + 1, method=method).predict([[-40.0], [40]]), [-119, 121]) >= 9
