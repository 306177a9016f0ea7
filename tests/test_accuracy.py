"""The exact solver against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from truth import assert_same_model, conditioned, digits, errors, exact_fit, fractions, parameters

import plumbfit as pf
from plumbfit.engine import tallying
from plumbfit.moments import refinement


def in_chunks(X, y, cuts):
    columns = {f"x{j}": X[:, j] for j in range(X.shape[1])} | {"y": y}
    pieces = np.split(np.arange(len(y)), cuts)
    return iter([{name: values[rows] for name, values in columns.items()} for rows in pieces])


@pytest.mark.parametrize(("condition", "promised"), [(1, 13), (1e4, 13), (1e7, 13), (1e10, 9)])
@pytest.mark.parametrize("seed", range(8))
def test_promised_digits_for_any_units_and_chunking(condition, promised, seed):
    rng = np.random.default_rng(seed)
    rows, width = rng.integers(12, 300), rng.integers(2, 7)
    X = conditioned(rng, rows, width, condition)
    y = X @ rng.normal(size=width) + rng.normal(size=rows) * rng.choice([1e-9, 1e-3, 1])
    if seed % 2:
        X, y = X * 10.0 ** rng.integers(-200, 200, width), y * 10.0 ** rng.integers(-80, 80)
    truth = exact_fit(X, y)
    for model in pf.fit(X, y), pf.fit(in_chunks(X, y, np.sort(rng.integers(0, rows, 6))), "y"):
        assert digits(parameters(model), truth.parameters) >= promised
        assert digits(errors(model), truth.stderr) >= promised - 3


@pytest.mark.parametrize("unit", [1e-200, 1e200, 1e-310, 1e307, 5e307])
def test_extreme_units_keep_the_statistics(rng, unit):
    X, y = rng.normal(size=(30, 2)) * unit, rng.normal(size=30) * unit
    model, truth = pf.fit(X, y), exact_fit(X, y)
    assert digits(model.coef, truth.parameters[1:]) >= 14
    assert digits(model.stderr, truth.stderr[1:]) >= 14
    assert 0 < model.r_squared < 1


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-200, 1e200), (1e200, 1e-200)])
def test_a_coefficient_beyond_float64_is_an_error(rng, x_unit, y_unit):
    with pytest.raises(pf.FitError, match="Rescale"):
        pf.fit(rng.normal(size=9) * x_unit, rng.normal(size=9) * y_unit)


@pytest.mark.parametrize("unit", [1, 1e-250, 1e250])
def test_weights_keep_every_digit(rng, unit):
    X, y = conditioned(rng, 70, 4, 1e7), rng.normal(size=70)
    weights = rng.lognormal(0, 3, 70) * unit
    model, truth = pf.fit(X, y, weights=weights), exact_fit(X, y, weights)
    assert digits(parameters(model), truth.parameters) >= 13
    assert digits(errors(model), truth.stderr) >= 13


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "some columns": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "float32": lambda X: X.astype(np.float32),
    "float32 fortran": lambda X: np.asfortranarray(X, np.float32),
    "float16": lambda X: X.astype(np.float16),
    "long double": lambda X: X.astype(np.longdouble),
    "big-endian": lambda X: X.astype(">f8"),
    "int8": lambda X: X.astype(np.int8),
    "uint64": lambda X: X.astype(np.uint64),
    "objects": lambda X: X.astype(object),
    "lists": lambda X: X.tolist(),
    "read-only": lambda X: np.broadcast_to(X, X.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("width", [1, 3, 19])
def test_layout_and_type_change_nothing(rng, layout, width):
    X, y = rng.integers(0, 100, (531, width)).astype(float), rng.normal(size=531)
    model, plain = pf.fit(LAYOUTS[layout](X), y[:, None]), pf.fit(X, y)
    assert_same_model(model, plain, 15)
    assert np.allclose(
        model.predict(LAYOUTS[layout](X)), X @ plain.coef + plain.intercept, atol=1e-13
    )


def test_booleans_count_as_zero_and_one(rng):
    X, y = rng.random((40, 2)) < 0.5, rng.random(40) < 0.5
    assert digits(parameters(pf.fit(X, y)), exact_fit(X * 1, y * 1).parameters) >= 15


@pytest.mark.parametrize("start", [1_750_000_000_123_456_789, 1e15])
def test_timestamps_lose_no_digit(rng, start):
    x = start + np.arange(50) * 7
    y = np.arange(50) + rng.normal(size=50)
    model, truth = pf.fit(x, y), exact_fit(x, y)
    assert digits(parameters(model), truth.parameters) >= 15
    assert np.allclose(
        model.predict(x), np.polyval(np.polyfit(np.arange(50), y, 1), np.arange(50)), atol=1e-11
    )


def test_no_intercept(rng):
    X, y = rng.normal([0, 1e6], size=(25, 2)), rng.normal(size=25)
    model, truth = pf.fit(X, y, intercept=False), exact_fit(X, y, intercept=False)
    assert model.intercept == 0.0
    assert digits(model.coef, truth.parameters) >= 15
    assert digits(model.stderr, truth.stderr) >= 14


def test_a_callers_own_ones_are_the_bias_and_centre_r_squared(rng):
    x, y = rng.normal(size=20), rng.normal(size=20) + 9
    own, usual = pf.fit(np.c_[np.ones(20), x], y, intercept=False), pf.fit(x, y)
    assert own.dependent == []
    assert digits(own.coef, parameters(usual)) >= 15
    assert (
        digits(
            [own.r_squared, own.adj_r_squared, own.f_statistic],
            [usual.r_squared, usual.adj_r_squared, usual.f_statistic],
        )
        >= 12
    )
    assert "uncentred" not in own.summary()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_a_column_computed_with_rounding_is_dependent(rng, dtype, unit):
    celsius, other = rng.normal(15, 8, (2, 500)).astype(dtype)
    X = np.column_stack([celsius, (celsius * dtype(1.8) + 32) * dtype(unit), other])
    y = rng.normal(size=500)
    with pytest.warns(pf.PlumbfitWarning, match='"x1" is determined by "x0" and the intercept'):
        model = pf.fit(X, y)
    assert model.dependent == ["x1"]
    assert model.coef[1] == 0
    assert np.isnan(model.stderr[1])
    assert digits(model.coef[[0, 2]], pf.fit(X[:, [0, 2]], y).coef) >= 15


def test_a_small_difference_of_large_columns_is_dependent(rng):
    start = 1.7e9 + rng.uniform(0, 1e6, 200)
    duration = rng.uniform(0, 1, 200)
    assert pf.fit(np.c_[start, start + duration, duration], rng.normal(size=200)).dependent == [
        "x2"
    ]


def test_with_more_columns_than_rows_the_first_ones_interpolate(rng):
    X, y = rng.normal(size=(5, 9)), rng.normal(size=5)
    with pytest.warns(pf.PlumbfitWarning, match="more terms"):
        model = pf.fit(X, y)
    assert model.dependent == ["x4", "x5", "x6", "x7", "x8"]
    assert model.df_resid == 0
    assert np.allclose(model.predict(X), y, atol=1e-13)
    assert np.isnan(model.stderr).all()


def test_a_perfect_fit_has_zero_cost():
    model = pf.fit([1, 2, 3, 4], [3, 5, 7, 9])
    assert (model.coef[0], model.intercept, model.cost, model.r_squared) == (2, 1, 0, 1)


def wide_problem(rng, width, intercept):
    """Small whole numbers and residuals that are orthogonal to them, so the answer is known."""
    half = rng.integers(-(2**20), 2**20, (6000, width)) + 2**24 * intercept
    coef = rng.integers(1, 9, width) * 2.0 ** rng.integers(-12, 3, width)
    residual = rng.integers(1, 2**22, len(half))
    X = np.vstack([half, half]).astype(float)
    return X, X @ coef + 3 * intercept + np.r_[residual, -residual], coef


@pytest.fixture
def refinements(monkeypatch):
    """Whether each fit took the wide path."""
    taken = []

    def spy(*arguments):
        refined = refinement.refined_moments(*arguments)
        taken.append(refined is not None)
        return refined

    monkeypatch.setattr(tallying, "refined_moments", spy)
    return taken


@pytest.mark.parametrize("width", [96, 301, 1000])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_wide_path_keeps_its_digits(rng, monkeypatch, refinements, width, intercept):
    X, y, coef = wide_problem(rng, width, intercept)
    more = X[:50] * 1.5, rng.normal(size=50) * 1e6
    fast = pf.fit(X, y, intercept=intercept)
    assert digits([fast.intercept, *fast.coef], [3 * intercept, *coef]) >= 13
    monkeypatch.setattr(refinement, "_NARROWEST", 10**6)
    slow = pf.fit(X, y, intercept=intercept)
    assert refinements == [True, False]
    assert digits([slow.intercept, *slow.coef], [3 * intercept, *coef]) >= 13
    assert (
        digits([*errors(fast), fast.rss, fast.r_squared], [*errors(slow), slow.rss, slow.r_squared])
        >= 10
    )
    assert (
        digits(np.diff(fast.interval(X[:9]), axis=0), np.diff(slow.interval(X[:9]), axis=0)) >= 10
    )
    assert_same_model(fast.update(*more), slow.update(*more), 10)


def test_the_wide_path_handles_float32_with_little_noise_data(rng, monkeypatch, refinements):
    X = (rng.normal(size=(3000, 200)) + 50).astype(np.float32)
    y = X @ rng.normal(size=200) + 1e-6 * rng.normal(size=3000)
    fast = pf.fit(X, y)
    monkeypatch.setattr(refinement, "_NARROWEST", 10**6)
    slow = pf.fit(X, y)
    assert refinements == [True, False]
    assert digits(parameters(fast), parameters(slow)) >= 13
    assert digits(errors(fast), errors(slow)) >= 10


def test_ill_conditioned_wide_data_takes_the_exact_kernel(rng, refinements):
    X, _, coef = wide_problem(rng, 200, intercept=False)
    X[:, 1] = X[:, 0] + np.tile(rng.integers(-1, 2, 6000), 2)
    residual = rng.integers(1, 99, 6000)
    model = pf.fit(X, X @ coef + np.r_[residual, -residual])
    assert refinements == [False]
    assert digits(model.coef, coef) >= 13


@pytest.mark.parametrize("degree", [3, 6])
def test_polynomials_in_years_keep_every_digit(rng, degree):
    year, y = rng.uniform(1990, 2025, 60), rng.normal(size=60)
    truth = exact_fit(fractions(year)[:, None] ** np.arange(1, degree + 1), y)
    model = pf.fit({"year": year, "y": y}, f"y ~ poly(year, {degree})")
    assert digits(parameters(model), truth.parameters) >= 13
    assert digits(errors(model), truth.stderr) >= 13
    assert digits(np.sum((y - model.predict(year)) ** 2), truth.rss) >= 12


def test_a_dependent_power_of_a_polynomial_gets_zero(rng):
    x, y = rng.uniform(10, 20, 40), rng.normal(size=40)
    table = {"z": 2 * x + 1, "x": x, "y": y}
    model = pf.fit(table, "y ~ z + x + x^2")
    truth = exact_fit(np.column_stack([2 * fractions(x) + Fraction(1), fractions(x) ** 2]), y)
    assert model.dependent == ["x"]
    assert digits(parameters(model), np.insert(truth.parameters, 2, 0)) >= 12
    assert digits(model.stderr[[0, 2]], truth.stderr[1:]) >= 12
