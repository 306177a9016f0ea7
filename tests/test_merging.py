"""`validate` and `merge`, which both add up the moments of parts."""

import numpy as np
import pytest
from awkward import assert_each_equals_lone
from truth import assert_same_model

import plumbfit as pf
from plumbfit.moments.block import TARGET, Block
from plumbfit.solvers.folds import deal


def held_out_by_refitting(table, formula, folds, **options):
    prices = table.price.to_numpy()
    dealt, _ = deal(Block(len(table), [prices], (TARGET,), (0.0,)), folds, 2)
    weights = table[options["weights"]].to_numpy() if "weights" in options else np.ones(len(table))
    squares = np.zeros(len(table))
    for fold in range(folds):
        model = pf.fit(table[dealt != fold], formula, **options)
        squares[dealt == fold] = (prices[dealt == fold] - model.predict(table[dealt == fold])) ** 2
    return np.average(squares, weights=weights) ** 0.5


@pytest.mark.parametrize("folds", [2, 5, 7])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"cov": "HC1"},
        {"penalty": pf.Lasso(3)},
        {"positive": True},
        {"method": "gd"},
    ],
)
def test_the_held_out_error_is_that_of_refitting_each_fold(houses, folds, options, tmp_path):
    formula = "price ~ poly(area, 2) + rooms + district"
    model = pf.fit(houses, formula, validate=folds, **options)
    expected = held_out_by_refitting(houses, formula, folds, **options)
    assert model.cv_rmse == pytest.approx(expected, rel=1e-6 if "method" in options else 1e-11)
    assert_same_model(model, pf.fit(houses, formula, **options), 8)
    assert f"Held-out RMSE {model.cv_rmse:.6g} (by {folds}-fold cross-validation)" in repr(model)
    model.save(tmp_path / "m.json")
    assert pf.load(tmp_path / "m.json").cv_rmse == model.cv_rmse


def test_it_survives_order_updates_and_refits(houses):
    expected = pf.fit(houses, "price ~ area", validate=5).cv_rmse
    larger = pf.fit(houses[::-1][:99], "price ~ area + rooms", validate=5).update(houses[::-1][99:])
    assert larger.refit("price ~ area").cv_rmse == pytest.approx(expected, rel=1e-12)
    assert np.isnan(pf.fit(houses, "price ~ area").cv_rmse)


@pytest.mark.parametrize("folds", [None, 10])
def test_a_cross_validated_penalty_gives_its_held_out_error(houses, folds):
    formula = "price ~ area + rooms + district + garden + w"
    model = pf.fit(houses, formula, penalty=pf.Lasso(), validate=folds)
    expected = held_out_by_refitting(houses, formula, folds or 5, penalty=model.penalty)
    assert model.cv_rmse == pytest.approx(expected, rel=1e-7)
    assert "Held-out RMSE" in repr(model)


def test_tied_targets_and_effects_are_validated_by_formula_and_say_so(rng):
    X = rng.normal(size=(4000, 40))
    y = X[:, 0] + rng.normal(size=4000) > 0
    model = pf.fit(X[:300], y[:300], validate=5)
    assert "generalised cross-validation" in repr(model)
    assert model.cv_rmse == pytest.approx(model.score(X[300:], y[300:]).rmse, rel=0.08)
    table = {"g": np.arange(4000) // 4, "x": X[:, 0], "y": X[:, 1]}
    assert pf.fit(table, "y ~ x | g", validate=5).cv_rmse == pytest.approx((4 / 3) ** 0.5, rel=0.04)


def test_too_few_rows_have_no_held_out_error():
    with pytest.warns(pf.PlumbfitWarning, match="no held-out error"):
        assert np.isnan(pf.fit([[1.0]], [2.0], validate=5).cv_rmse)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("price ~ area", {"validate": 1}, "from 2 to 100"),
        ("price ~ area", {"validate": 0.2}, "number of folds"),
        ("price ~ area", {"validate": True}, "number of folds"),
        ("price ~ area", {"validate": 5, "method": "sgd"}, "needs the rows"),
        ("price ~ 1 | area ~ rooms", {"validate": 5}, "does not aim to predict"),
    ],
)
def test_validation_with_no_meaning_is_refused(houses, formula, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.fit(houses, formula, **options)


def parts_of(houses):
    """Each lacks some levels, and has its own range."""
    houses = houses.sort_values(["district", "area"])
    return houses[:50], houses[50:130], houses[130:]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("price ~ area + district", {"weights": "w"}),
        ("log(price) ~ poly(area, 3) + sold", {"validate": 5}),
        ("price ~ area + garden | district + rooms", {}),
        ("price ~ garden | area ~ I(area + rooms)", {}),
        ("price ~ area + rooms + district", {"penalty": pf.Lasso()}),
        ("price ~ area", {"method": "tls"}),
    ],
)
def test_merged_files_equal_one_fit_on_all_the_rows(houses, formula, options, tmp_path):
    for number, part in enumerate(parts_of(houses)):
        pf.fit(part, formula, **options).save(tmp_path / f"{number}.json")
    expected = pf.fit(houses, formula, **options)
    models = [pf.load(path) for path in sorted(tmp_path.iterdir())]
    for merged in pf.merge(models), pf.merge(*models[::-1]), pf.merge(tmp_path / "*.json"):
        assert_same_model(merged, expected, 11)
        np.testing.assert_allclose(
            [merged.cv_rmse, merged.aic], [expected.cv_rmse, expected.aic], 1e-9
        )


def test_columns_in_another_order_and_other_conditions_merge(houses):
    table = houses[["area", "rooms", "garden", "price"]]
    small = pf.fit(table, "price", where="rooms < 3")
    large = pf.fit(table.iloc[:, ::-1], "price", where="rooms >= 3")
    merged = pf.merge(own for own in (small, large))
    assert_same_model(merged, pf.fit(table, "price"))
    assert "Where" not in repr(merged)


@pytest.mark.parametrize(
    ("formula", "by"),
    [
        ("price ~ area + garden", "district"),
        ("price ~ poly(area, 2)", "garden"),
        ("price + w ~ poly(area, 2) + district", None),
        ("price + w ~ area", "garden"),
    ],
)
def test_many_models_merge_key_by_key(houses, formula, by):
    merged = pf.merge([pf.fit(part, formula, by=by) for part in parts_of(houses)])
    expected = pf.fit(houses, formula, by=by)
    assert list(merged) == list(expected)
    assert_each_equals_lone(merged, list(expected.values()), 11)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda h: pf.fit(h, "price ~ area + w"), 'Only one uses "rooms", "w"'),
        (lambda h: pf.fit(h, "w ~ area + rooms"), "one formula"),
        (lambda h: pf.fit(h, "price ~ 0 + area + rooms"), "one formula"),
        (lambda h: pf.fit(h, "price ~ area + rooms", weights="w"), "differ in their weights"),
        (lambda h: pf.fit(h, "price ~ area + rooms", method="gd"), "differ in their method"),
        (lambda h: pf.fit(h, "price ~ area + rooms", cov="HC1"), "cannot be merged"),
        (lambda h: pf.fit(h.assign(rooms=h.garden), "price ~ area + rooms"), "in different ways"),
        (lambda h: pf.fit(h, "price ~ area + rooms", by="garden"), "each many"),
        (lambda h: h, "takes models"),
    ],
)
def test_models_that_differ_are_not_merged(houses, other, message):
    with pytest.raises(pf.InputError, match=message):
        pf.merge(pf.fit(houses, "price ~ area + rooms"), other(houses))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("price ~ ns(area, df=3)", "its own rows"),
        ("price ~ scale(area)", "its own rows"),
        ("price ~ lag(area)", "A lag"),
    ],
)
def test_knots_scales_and_lags_of_their_own_rows_are_not_merged(houses, formula, message):
    with pytest.raises(pf.InputError, match=message):
        pf.merge([pf.fit(part, formula) for part in parts_of(houses)])


def test_a_lost_condition_is_reported_and_a_model_cannot_count_twice(houses):
    parts = [pf.fit(houses, "price ~ area", where=f"rooms == {rooms}") for rooms in (2, 3)]
    with pytest.warns(pf.PlumbfitWarning, match="takes every row"):
        pf.merge(parts)
    with pytest.raises(pf.InputError, match="twice"):
        pf.merge(parts[0], parts[0])
