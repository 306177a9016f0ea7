"""The same table gives the same model, however it arrives."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from truth import assert_same_model, digits, errors, parameters

import plumbfit as pf

FORMULA = "log(price) ~ poly(area, 2) + rooms * district + sold"


def test_every_source_agrees_to_13_digits(rng, tmp_path):
    X = rng.normal(size=(5000, 4)) * [1, 1e-4, 1e5, 3] + [0, 1, 0, 1.7e9]
    y = X @ [1, 2, 3, 4] + rng.normal(size=5000)
    frame = pd.DataFrame(X, columns=["x0", "x1", "x2", "x3"]).assign(y=y)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=700)
    arrow = pa.Table.from_pandas(frame)
    tables = [
        frame,
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.to_records(index=False),
        pl.from_pandas(frame),
        pl.from_pandas(frame).lazy(),
        arrow,
        arrow.to_reader(max_chunksize=999),
        frame.to_dict("list"),
        tmp_path / "t.csv",
        tmp_path / "t.parquet",
        [frame[:10], arrow[10:]],
        (frame[i : i + 333] for i in range(0, 5000, 333)),
        dd.from_pandas(frame, npartitions=11),
    ]
    models = [pf.fit(table, "y") for table in tables] + [
        pf.fit(frame.drop(columns="y"), frame.y),
        pf.fit(frame, frame.y),
        pf.fit(da.from_array(X, (450, 3)), da.from_array(y, 1000)),
        pf.fit(X[:2], y[:2]).update(X[2:900], y[2:900]).update(frame[900:]),
        pf.fit(frame[:900], "y").update(X[900:], y[900:]),
    ]
    for model in models:
        assert_same_model(model, pf.fit(X, y))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda f: f.astype(object),
        lambda f: f.astype({"district": "category"}),
    ],
)
def test_each_kind_of_null_drops_its_row(houses, convert):
    houses = houses.astype({"rooms": "Int64", "garden": "category"})
    for row, column in enumerate(["area", "rooms", "district", "sold", "price"]):
        houses.loc[row, column] = None
    model = pf.fit(convert(houses)[1:], FORMULA)
    assert model.n_dropped == 4
    assert digits(parameters(model), parameters(pf.fit(houses[5:], FORMULA))) >= 13
    assert list(np.isnan(model.predict(convert(houses)))[:6]) == [True] * 4 + [False] * 2


def test_a_series_named_after_a_feature_does_not_hide_it(houses):
    model = pf.fit(houses[["area", "rooms"]], 2 * houses.area + 1)
    assert (model.target, model.names, model.coef[0]) == ("y", ["area", "rooms"], 2)


def test_128_bit_integers_and_decimals_are_numbers():
    for dtype in pl.Int128, pl.Decimal(9, 2):
        assert (
            pf.fit(pl.DataFrame({"x": pl.Series([1, 2, 4]).cast(dtype), "y": [3, 5, 9]}), "y").coef[
                0
            ]
            == 2
        )


def test_text_columns_of_frames_follow_the_rules_for_files():
    table = {
        "x": ["1", "2.5", "?", "4", "7"],
        "region": ["NA", "EU", "EU", "NA", "EU"],
        "y": [1, 2, 3, 5, 4],
    }
    model = pf.fit(table, "y")
    assert (model.names, model.n_dropped) == (["x", "region[T.NA]"], 1)
    with pytest.raises(pf.InputError, match='"x" holds "oops" at row 2'):
        pf.fit(table | {"x": [1, 2.5, "oops", 4, 7]}, "y")


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: (f.to_numpy()[:, 1:], f.y.to_numpy()),
        lambda f: (f, "y"),
        lambda f: (pl.from_pandas(f), "y"),
        lambda f: (pa.table(f), "y"),
    ],
)
def test_numeric_columns_are_neither_copied_nor_changed(rng, convert):
    values = rng.normal(size=(1_000_000, 4))
    data = convert(pd.DataFrame(values.copy(), columns=list("yabc")))
    expected = pf.fit(*data).coef
    tracemalloc.start()
    found = pf.fit(*data).coef
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21
    assert (found == expected).all()
    assert (np.asarray(data[0])[:, -1] == values[:, -1]).all()


def test_an_iterator_may_refill_its_arrays(rng):
    x, y = rng.normal(size=(2, 600))

    def batches():
        buffer = {"x": np.empty(20), "y": np.empty(20)}
        for start in range(0, 600, 20):
            buffer["x"][:], buffer["y"][:] = x[start : start + 20], y[start : start + 20]
            yield buffer

    assert digits(pf.fit(batches(), "y").coef, pf.fit(x, y).coef) >= 15


def test_reading_stays_just_ahead_of_a_slow_consumer():
    from plumbfit.native.threads import ordered_map, thread_count

    taken = []
    for done, _ in enumerate(ordered_map(abs, (taken.append(i) or i for i in range(200))), 1):
        assert len(taken) <= done + thread_count() + 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"method": "gd"},
        {"penalty": pf.Ridge(2)},
        {"method": pf.TotalLeastSquares(1, 9)},
    ],
)
def test_updating_a_saved_model_equals_one_fit(houses, tmp_path, options):
    formula = "price ~ poly(rooms, 2) + area * district"
    houses.loc[[3, 200], "area"] = np.nan
    first = houses.district > "Köln"  # the base level arrives only with the update
    pf.fit(houses[first], formula, **options).save(tmp_path / "m.json")
    earlier = pf.load(tmp_path / "m.json")
    assert_same_model(earlier.update(houses[~first]), pf.fit(houses, formula, **options), 12)
    assert_same_model(earlier.update(houses[:0]), earlier, 14)


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "HC1"},
        {"cluster": "garden"},
        {"method": "sgd"},
        {"method": pf.TotalLeastSquares(1, "w")},
    ],
)
def test_what_needs_the_rows_again_refuses_updates(houses, options):
    with pytest.raises(pf.InputError, match="cannot be updated"):
        pf.fit(houses, "price ~ area", **options).update(houses)


def test_updating_a_weighted_model_needs_weights(rng):
    X, y, w = rng.uniform(1, 2, (3, 40))
    model = pf.fit(X[:20], y[:20], weights=w[:20])
    assert_same_model(model.update(X[20:], y[20:], weights=w[20:]), pf.fit(X, y, weights=w))
    with pytest.raises(pf.InputError, match="give weights"):
        model.update(X[20:], y[20:])


def sparse_problem(rng, rows, width):
    X = sp.random_array((rows, width), density=12 / width, rng=rng).tocsr()
    y = X @ rng.normal(size=width) + rng.normal(size=rows) + 3
    return X @ sp.diags_array(10.0 ** rng.integers(-8, 8, width)), y


@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"cov": "HC3"}, {"penalty": pf.Lasso()}, {"method": "gd"}]
)
@pytest.mark.parametrize("storage", [sp.csr_matrix, sp.csc_array, sp.coo_array])
def test_narrow_sparse_equals_dense(rng, options, storage):
    X, y = sparse_problem(rng, 400, 30)
    model, dense = pf.fit(storage(X), y, **options), pf.fit(X.toarray(), y, **options)
    assert_same_model(model, dense, 12)
    assert np.allclose(model.predict(storage(X)), dense.predict(X.toarray()), rtol=1e-12)


@pytest.mark.parametrize(
    "options",
    [{}, {"intercept": False, "weights": np.linspace(1, 9, 7000)}, {"penalty": pf.Ridge(0.5)}],
)
def test_wide_sparse_equals_dense_in_any_units(rng, options, tmp_path):
    X, y = sparse_problem(rng, 7000, 2001)
    dense = pf.fit(X.toarray(), y, **options)
    pf.fit(X, y, **options).save(tmp_path / "m.json")
    model = pf.load(tmp_path / "m.json")
    lengths = sp.linalg.norm(X, axis=0)
    assert np.abs((model.coef - dense.coef) * lengths).max() < 1e-9
    assert digits([model.cost, model.r_squared], [dense.cost, dense.r_squared]) >= 11
    assert np.allclose(model.predict(X), dense.predict(X), atol=1e-9)
    assert np.isnan(model.stderr).all()
    assert "x2000" in model.summary()


@pytest.mark.parametrize("width", [30, 2001])
def test_sgd_takes_sparse_rows(rng, width):
    X, y = sparse_problem(rng, 20_000, width)
    exact = pf.fit(X.toarray(), y)
    assert (
        np.abs(parameters(pf.fit(X, y, method="sgd")) - parameters(exact)) / errors(exact)
    ).max() <= 0.5


def test_sparse_input_is_never_made_dense(rng):
    X = sp.random_array((200_000, 100_000), density=5e-5, rng=rng).tocsr()  # 160 GB if it were
    y = rng.normal(size=200_000)
    model = pf.fit(X, y, penalty=pf.Ridge(1.0))
    assert np.abs(X.T @ (y - model.predict(X)) - model.coef).max() < 1e-9


def test_an_update_can_weight_its_own_rows(houses):
    model = pf.fit(houses[:90], "price ~ area").update(houses[90:], weights="w")
    weights = np.where(np.arange(240) < 90, 1, houses.w)
    assert_same_model(model, pf.fit(houses, "price ~ area", weights=weights))
