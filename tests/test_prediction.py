"""Only what the fitted rows settle is predicted, and intervals use each new row's weight."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.formula.api as smf
from truth import digits

import plumbfit as pf
from plumbfit.sklearn import LinearRegression


@pytest.fixture
def cells(rng):
    """Generated: every pair of a and b occurs, but for one."""

    def without(empty):
        pairs = [(a, b) for a in "pq" for b in "uvw" if (a, b) != empty]
        return pd.DataFrame(pairs * 10, columns=["a", "b"]).assign(y=rng.normal(size=50))

    return without


@pytest.mark.parametrize("formula", ["y ~ a * b", "y ~ a:b", "y ~ 0 + a:b"])
@pytest.mark.parametrize("empty", [("q", "v"), ("p", "u"), ("p", "w")])
def test_an_empty_cell_is_not_predicted(cells, formula, empty):
    table = cells(empty)
    model = pf.fit(table, formula)
    assert digits(model.predict(table), table.groupby(["a", "b"]).y.transform("mean")) >= 12
    new = {"a": [None, "q", empty[0]], "b": ["u", "u", empty[1]]}
    for apply in model.predict, model.interval:
        with pytest.raises(pf.InputError, match=r"row 2 of .* never saw such a combination"):
            apply(new)
        with pytest.warns(pf.PlumbfitWarning, match="NaN for 1 row with"):
            assert (np.isnan(apply(new, unseen="nan")) == [True, False, True]).all()
    assert np.isfinite(pf.fit(table, formula, penalty=pf.Ridge(1)).predict(new)[2])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "gd"},
        {"method": "sgd"},
        {"method": pf.GradientDescent(0.01)},
        {"positive": True},
        {"intercept": False},
    ],
)
def test_a_row_that_breaks_a_dependence_is_not_predicted(rng, options):
    x = rng.normal(size=60)
    model = pf.fit({"x": x, "twice": 2 * x, "y": x + rng.normal(size=60)}, "y", **options)
    assert np.isfinite(model.predict({"x": [1.0, 1e6], "twice": [2.0, 2e6]})).all()
    with pytest.raises(pf.InputError, match=r'row 1 .*"twice" is determined by "x"'):
        model.predict({"x": [1.0, 1.0], "twice": [2.0, 2.001]})


@pytest.mark.parametrize("seed", range(30))
def test_predicted_rows_are_those_in_the_row_space(seed):
    rng = np.random.default_rng(seed)
    width = rng.integers(2, 12)
    basis = rng.normal(size=(rng.integers(1, width), width))
    units, centre = 10.0 ** rng.integers(-9, 9, width), rng.normal(size=width)
    kind, rows = rng.choice(["float64", "float32"]), rng.choice([len(basis) + 1, 50, 5000])
    X = ((rng.normal(size=(rows, len(basis))) @ basis + centre) * units).astype(kind)
    model = pf.fit(X, rng.normal(size=rows), weights=rng.uniform(0.01, 9, rows))
    assert np.isfinite(model.predict(X)).all()
    outside = rng.random(200) < 0.3
    new = 3 * rng.normal(size=(200, len(basis))) @ basis + centre
    new += outside[:, None] * np.linalg.svd(basis)[2][-1]
    assert (np.isnan(model.predict((new * units).astype(kind), unseen="nan")) == outside).all()


def test_a_dependence_among_timestamps_is_checked_to_the_second(rng):
    start, length = 1.7e9 + rng.uniform(0, 1e5, 80), rng.uniform(1, 99, 80)
    model = pf.fit(np.c_[start, length, start + length], rng.normal(size=80))
    new = [[1.7e9, 5, 1.7e9 + 5], [1.7e9, 5, 1.7e9 + 6]]
    assert np.isnan(model.predict(new, unseen="nan")).tolist() == [False, True]


def test_a_column_that_was_constant_predicts_only_at_that_value(houses):
    model = pf.fit(houses.assign(year=2024), "price ~ area + year")
    with pytest.raises(pf.InputError, match='"year" is constant'):
        model.predict({"area": [50, 50], "year": [2024, 2025]})


def test_a_wide_sparse_fit_does_not_predict_from_an_empty_column(rng, tmp_path):
    X = sp.vstack([sp.identity(2500, format="csr")[:-1]] * 2)
    y = rng.normal(size=X.shape[0])
    pf.fit(X, y, intercept=False).save(tmp_path / "m.json")
    model, new = pf.load(tmp_path / "m.json"), sp.identity(2500, format="csr")[-2:]
    assert model.dependent == ["x2499"]
    with pytest.raises(pf.InputError, match=r'row 1 .*"x2499" is always zero'):
        model.predict(new)
    assert LinearRegression(fit_intercept=False).fit(X, y).predict(new)[1] == 0


def test_the_estimators_keep_predicting(rng):
    x = rng.normal(size=9)
    assert digits(LinearRegression().fit(np.c_[x, x], 4 * x).predict([[1, 0]]), [2]) >= 14


def test_unseen_levels_can_be_nan_however_many(houses):
    model = pf.fit(houses, "price ~ area + district")
    new = {"area": np.ones(200_001), "district": ["west", *map("id{}".format, range(200_000))]}
    with pytest.raises(pf.InputError, match=r'never saw.*unseen="nan"'):
        model.predict({"area": [1], "district": ["moon"]})
    with pytest.warns(pf.PlumbfitWarning, match="NaN for 200,000 rows"):
        assert np.isfinite(model.predict(new, unseen="nan")).nonzero()[0].tolist() == [0]


@pytest.mark.parametrize("formula", ["price ~ area", "price ~ area + district + sold"])
def test_one_row_as_a_series_gives_one_prediction(houses, formula):
    model = pf.fit(houses, formula)
    for row in 0, 7:
        assert digits(model.predict(houses.iloc[row]), model.predict(houses)[[row]]) >= 14


def test_prediction_intervals_use_the_new_rows_weights(houses):
    model = pf.fit(houses, "price ~ area", weights="w")
    peer = smf.wls("price ~ area", houses, weights=houses.w).fit()
    truth = peer.get_prediction(houses, weights=houses.w).conf_int(obs=True).T
    bare, parts = houses[["area"]], dd.from_pandas(houses, npartitions=3)
    X = da.from_array(bare.to_numpy(), chunks=70)
    for bounds in (
        model.interval(houses),
        model.interval(bare, weights=houses.w),
        model.interval(bare.to_numpy(), weights=houses.w.tolist()),
        model.interval(bare.assign(other=houses.w), weights="other"),
        model.interval(parts),
        model.interval(parts[["area"]], weights=parts.w),
        model.interval(X, weights=houses.w.to_numpy()),
    ):
        assert digits([np.asarray(bound) for bound in bounds], truth) >= 10
    assert digits(model.interval(bare, weights=2), model.interval(bare.assign(w=2))) >= 14


def test_a_missing_weight_leaves_no_bounds_and_a_zero_weight_endless_ones(houses):
    model = pf.fit(houses, "price ~ area", weights="w")
    _, upper = model.interval({"area": [None, 50, 50, 50], "w": [1, None, 0, 1]})
    np.testing.assert_equal(upper[:3], [np.nan, np.nan, np.inf])
    assert np.isfinite(upper[3])


def test_a_weighted_prediction_interval_is_refused_without_weights(houses):
    for weights in "w", houses.w:
        model = pf.fit(houses, "price ~ area", weights=weights)
        for rows in houses[["area"]], [50.0], dd.from_pandas(houses[["area"]], npartitions=2):
            with pytest.raises(pf.InputError, match="weights="):
                model.interval(rows)
        assert np.isfinite(model.interval([50.0], kind="mean")).all()


def test_a_row_far_from_the_fitted_ones_is_allowed_their_uncertain_dependence(rng):
    a = rng.normal(size=30)
    b = a + 3e-5 * rng.normal(size=30)
    model = pf.fit(np.c_[a, b, (a + b).astype("float32")], rng.normal(size=30))
    assert model.dependent == ["x2"]
    assert np.isnan(model.predict([[5, -5, 0], [5, -5, 9]], "nan")).tolist() == [False, True]


def test_plain_numbers_are_not_taken_for_a_models_dates(houses):
    with pytest.raises(pf.InputError, match="holds numbers, where the model has dates"):
        pf.fit(houses, "price ~ sold").predict({"sold": np.array([45000.0])})
