"""An option is honoured or refused, and columns that go side by side are aligned or refused."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from truth import assert_same_model

import plumbfit as pf
from plumbfit.sklearn import TotalLeastSquares

FORMULA = "price ~ area"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda h, m: m.conf_int(0.05), "0.95 for 95%"),
        (lambda h, m: m.conf_int(95), "0.95 for 95%"),
        (lambda h, m: m.interval(h, 0.49), "0.95 for 95%"),
        (lambda h, m: m.interval(h, kind="mean", weights="w"), "does not depend on weights"),
        (lambda h, m: m.interval(h, weights=-h.w), "not negative"),
        (lambda h, m: m.interval(h, weights=h.w[::-1]), "different indexes"),
        (lambda h, m: m.predict(h, unseen=None), "unseen must be"),
        (lambda h, m: m.predict(h, sheet="rows"), "for workbooks"),
        (lambda h, m: m.predict([1.0], sheet="rows"), "for workbooks"),
        (lambda h, m: m.update(h, "price ~ rooms"), "keeps its own formula"),
        (lambda h, m: m.plot(h, "rooms"), "keeps its own formula"),
        (lambda h, m: m.plot(h, kind="coefficients"), "leave out the rows"),
        (lambda h, m: pf.fit(h, FORMULA, encoding="cp1252"), "for text files"),
        (lambda h, m: pf.fit(h, "price ~ 1 + area", intercept=False), "asks for an intercept"),
        (lambda h, m: pf.fit([1, 2], [1, 3]).predict(np.ones(1), missing=-9), "not arrays"),
        (lambda h, m: pf.Lasso(standardize="no"), "True or False"),
        (lambda h, m: pf.TotalLeastSquares(y_sd=0.3), "without x_sd"),
        (lambda h, m: pf.TotalLeastSquares(x_sd="w"), "without y_sd"),
        (lambda h, m: TotalLeastSquares(x_sd=2).fit(h[["area"]], h.price), "without y_sd"),
    ],
)
def test_what_cannot_be_honoured_is_refused(houses, call, message):
    with pytest.raises(pf.InputError, match=message):
        call(houses, pf.fit(houses, FORMULA))


def test_an_update_may_repeat_the_models_own_formula(houses):
    model = pf.fit(houses, FORMULA)
    for request in "price~area", "price":
        assert model.update(houses, request).n_rows == 480


def test_orthogonal_regression_says_what_it_assumes(houses):
    assert "equally noisy" in pf.fit(houses, FORMULA, method="tls").summary()
    assert "equally" not in pf.fit(houses, FORMULA, method=pf.TotalLeastSquares(1, 9)).summary()


@pytest.fixture
def parts(houses, tmp_path):
    """The index restarts in each partition."""
    for number in range(3):
        houses[80 * number :][:80].to_csv(tmp_path / f"{number}.csv", index=False)
    return dd.read_csv(tmp_path / "*.csv")


@pytest.mark.parametrize(
    "change",
    [
        lambda series: series.repartition(npartitions=2),
        lambda series: series.repartition(npartitions=6),
        lambda series: series.persist(),
        lambda series: series.partitions[[2, 1, 0]],
        lambda series: series.shuffle(on_index=True),
    ],
)
def test_a_dask_series_that_may_have_left_its_rows_is_refused(parts, change):
    with pytest.raises(pf.InputError, match="cannot be aligned"):
        pf.fit(parts[["area"]], change(parts.price))
    with pytest.raises(pf.InputError, match="cannot be aligned"):
        pf.fit(parts, FORMULA, weights=change(parts.w))


def test_dask_columns_that_provably_align_are_fitted(houses, parts):
    truth = pf.fit(houses, FORMULA, weights="w")
    indexed = dd.from_pandas(houses, npartitions=3)
    for data, y, weights in [
        (parts[["area"]], parts.price, 2 * parts.w),
        (parts[["area"]], parts.price.to_dask_array(), da.from_array(houses.w.to_numpy(), 80)),
        (indexed[["area"]], dd.from_pandas(houses.price, npartitions=5), indexed.w),
        (houses[["area"]], indexed.price, indexed.w),
    ]:
        assert_same_model(pf.fit(data, y, weights=weights), truth)


def test_dask_series_beside_an_array_are_matched_with_each_other(houses):
    rows = dd.from_pandas(houses, npartitions=3)
    reordered = rows.w.map_partitions(lambda part: part.sort_values())
    model = pf.fit(rows.area.to_dask_array(lengths=True), rows.price, weights=reordered)
    assert_same_model(model, pf.fit(houses.area.to_numpy(), houses.price, weights=houses.w))


def test_a_series_follows_an_iterator_of_frames(houses):
    frames = iter([houses[["area"]][:99], houses[["area"]][99:]])
    assert_same_model(pf.fit(frames, houses.price), pf.fit(houses, FORMULA))


@pytest.mark.parametrize("chunks", [120, (70, 90, 80)])
def test_a_dask_array_must_fit_the_partitions(houses, parts, chunks):
    with pytest.raises(pf.InputError, match=r"chunks|length"):
        pf.fit(parts[["area"]], da.from_array(houses.price.to_numpy(), (chunks,)))


def per_point(x_sd, y_sd):
    return {"method": pf.TotalLeastSquares(x_sd, y_sd)}


@pytest.mark.parametrize(
    "call",
    [
        lambda h: pf.fit(h[["area"]], h.price, **per_point(1, h.w[::-1])),
        lambda h: pf.fit(h[["area"]], h.price, **per_point(h.w[::-1], 1)),
        lambda h: pf.fit(h.area.to_numpy(), h.price, **per_point(h.w[::-1], 1)),
        lambda h: pf.fit(h, "price ~ area + w", **per_point(h[["w", "area"]].std(), 1)),
        lambda h: pf.fit({"area": h.area}, h.price[::-1]),
        lambda h: pf.fit([h[100:], h[:100]], FORMULA, weights=h.w),
        lambda h: pf.fit(h[["area"]][::-1], dd.from_pandas(h.price, npartitions=2)),
        lambda h: pf.fit(iter([h[["area"]][:99], h[["area"]][99:]]), h.price[::-1]),
        lambda h: pf.cost(h.price, h.price[::-1]),
        lambda h: pf.gradient(h[["area"]], h.price[::-1], [1.0]),
    ],
)
def test_pandas_objects_in_another_order_are_refused(houses, call):
    with pytest.raises(pf.InputError, match="index"):
        call(houses)


def test_noise_in_a_series_is_fitted_and_saved(houses, tmp_path):
    for terms, x_sd in (["area"], houses.w), (["area", "w"], houses[["area", "w"]].std()):
        pf.fit(houses[terms], houses.price, **per_point(x_sd, 9)).save(tmp_path / "m.json")
        truth = pf.fit(houses[terms], houses.price, **per_point(x_sd.to_numpy(), 9))
        assert_same_model(pf.load(tmp_path / "m.json"), truth)


def test_a_lazy_frame_of_one_column_is_a_target(houses):
    lazy = pl.from_pandas(houses).lazy()
    model = pf.fit(lazy.select("area"), lazy.select("price"), weights=lazy.select("w"))
    assert_same_model(model, pf.fit(houses, FORMULA, weights="w"))
    assert model.target == "price"


def test_a_category_with_one_level_is_reported(houses):
    with pytest.warns(pf.PlumbfitWarning, match='"site" has only one level'):
        assert pf.fit(houses.assign(site="north"), "price ~ area + site").names == ["area"]


def test_no_two_terms_share_a_name(houses):
    table = pd.DataFrame({"Intercept": houses.area, "log(w)": houses.rooms, "w": houses.w})
    model = pf.fit(table.assign(y=houses.price), "y ~ . + log(w)")
    names = [term["name"] for term in model.to_dict()["terms"]]
    assert names == ["Intercept", "`Intercept`", "`log(w)`", "w", "log(w)"]


def test_a_dask_frames_own_column_as_the_target_is_no_feature(parts):
    assert pf.fit(parts[["area", "price"]], parts[["area", "price"]].price).names == ["area"]
    assert pf.fit(parts[["area", "price"]], parts.price).names == ["area"]
