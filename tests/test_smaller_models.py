"""refit, select and tests from the moments, against fits that read the rows again."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from truth import assert_same_model, digits, exact_fit, parameters

import plumbfit as pf

LARGE = "price ~ poly(area, 3) + rooms * district + garden:district + sold + ns(w, df=3)"


@pytest.mark.parametrize(
    "formula",
    [
        "price ~ area",
        "price ~ 1",
        "price ~ area^3 + rooms",
        "price ~ sold + poly(area, 2)",
        "price ~ 0 + area + area^2",
        "price ~ 0 + district + rooms",
        "price ~ district:rooms",
        "price ~ C(district, base='west') * garden",
        "price ~ garden + ns(w, df=3)",
    ],
)
@pytest.mark.parametrize("options", [{}, {"weights": "w", "frequencies": "rooms"}, {"sd": "w"}])
def test_a_refit_equals_a_fit_of_the_rows(houses, tmp_path, formula, options):
    pf.fit(houses, LARGE, **options).save(tmp_path / "large.json")
    pf.load(tmp_path / "large.json").refit(formula).save(tmp_path / "small.json")
    found, expected = pf.load(tmp_path / "small.json"), pf.fit(houses, formula, **options)
    assert_same_model(found, expected, 11)
    assert digits(found.predict(houses), expected.predict(houses)) >= 11
    assert digits(found.aic, expected.aic) >= 12
    if "ns(" not in formula:
        assert_same_model(found.update(houses), expected.update(houses), 11)


@pytest.mark.parametrize("options", [{"penalty": pf.Lasso()}, {"method": "gd"}, {"positive": True}])
def test_a_refit_keeps_the_method(houses, options):
    small = "price ~ area + district"
    found = pf.fit(houses, small + " + rooms", **options).refit(small)
    np.testing.assert_allclose(
        parameters(found), parameters(pf.fit(houses, small, **options)), 1e-9
    )


def test_a_refit_keeps_the_digits_of_a_power_far_from_zero(rng):
    x, y = 1e6 + rng.integers(0, 99, 50), rng.normal(size=50)
    model = pf.fit({"x": x, "y": y}, "y ~ poly(x, 3)").refit("y ~ x^2")
    assert digits(parameters(model), exact_fit(x**2, y).parameters) >= 13


def test_a_refit_keeps_the_rows_and_a_dot_stands_for_the_terms(houses):
    houses.loc[:9, "rooms"] = np.nan
    model = pf.fit(houses, "price ~ area + rooms + district + offset(w)").refit(". ~ . - rooms")
    expected = pf.fit(houses[10:], "price ~ area + district + offset(w)")
    assert (model.n_rows, model.n_dropped) == (230, 10)
    assert list(np.flatnonzero(np.isnan(model.diagnose(houses)["leverage"]))) == list(range(10))
    assert digits(model.predict(houses), expected.predict(houses)) >= 12


def test_arrays_are_refitted_by_their_numbered_names(rng):
    X = rng.normal(size=(200, 4))
    y = X[:, 0] - X[:, 2] + rng.normal(size=200)
    expected = pf.fit(X[:, [0, 2]], y).predict(X[:, [0, 2]])
    for model in pf.fit(X, y).refit("y ~ x0 + x2"), pf.fit(X, y).select():
        for rows in X, csr_array(X), X[:, [0, 2]]:
            assert digits(model.predict(rows), expected) >= 11
    whole = pf.fit(X, y)
    assert digits(whole.refit("x3 + x2 + x1 + x0").score(X, y).r_squared, whole.r_squared) >= 12


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("price ~ w", 'does not use "w"'),
        ("price ~ log(area)", "not among the model's terms"),
        ("price ~ area:rooms", "not among"),
        ("price ~ C(rooms)", "not among"),
        ("rooms ~ area", "keeps the target"),
        ("price ~ area + offset(rooms)", "any offset"),
        ("~ . - log(area)", "not there to remove"),
        ("price ~ 0", "nothing to fit"),
    ],
)
def test_a_refit_needs_terms_that_the_model_has(houses, formula, message):
    with pytest.raises(pf.InputError, match=message):
        pf.fit(houses, "price ~ area + rooms").refit(formula)


def test_what_needs_the_rows_is_refused(houses):
    robust = pf.fit(houses, "price ~ area + rooms", cluster="district")
    for ask in robust.select, lambda **options: robust.refit("~ area + rooms", **options):
        with pytest.raises(pf.InputError, match='cov="classical"'):
            ask()
        assert ask(cov="classical").to_dict()["errors"] == "classical"
        with pytest.raises(pf.InputError, match="only be"):
            ask(cov="HC3")
    with pytest.raises(pf.InputError, match="Stochastic gradient descent needs the rows"):
        pf.fit(houses, "price ~ area", method="sgd").refit("~ 1")
    with pytest.raises(pf.InputError, match="penalty"):
        pf.fit(houses, "price ~ area", penalty=pf.Ridge(1)).select()


TERMS = ["a", "b", "c", "g", "poly(d, 2)", "twice", "a:b", "b:g"]


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("seed", range(6))
def test_select_finds_the_best_subset_that_keeps_main_effects(seed, criterion):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(60, 4)) + rng.normal(size=(60, 1)), columns=list("abcd"))
    table = table.assign(g=rng.choice(list("xyz"), 60), twice=2 * table.c)
    table["y"] = 0.3 * (table.a * table.b + table.c + (table.g == "x")) + rng.normal(size=60)
    start = "y ~ 1" if seed % 3 else "y ~ 0"
    subsets = (s for size in range(seed % 3 == 0, 9) for s in combinations(TERMS, size))
    whole = (s for s in subsets if all(part in s for term in s for part in term.split(":")))
    best = min(getattr(pf.fit(table, " + ".join([start, *s])), criterion) for s in whole)
    chosen = pf.fit(table, " + ".join([start, *TERMS])).select(criterion)
    assert digits(getattr(chosen, criterion), best) >= 12
    assert "optimistic" in chosen.summary()
    assert not chosen.dependent


def test_beyond_twenty_terms_no_single_step_improves_the_choice(rng):
    X = rng.normal(size=(500, 45)) + 0.5 * rng.normal(size=(500, 1))
    model = pf.fit(X, X[:, ::9].sum(axis=1) + 0.1 * X[:, 1:9].sum(axis=1) + rng.normal(size=500))
    chosen = model.select("aic")
    assert "stepwise" in chosen.summary()
    assert set(chosen.names) >= {"x0", "x9", "x18", "x27", "x36"}
    for name in model.names:
        assert model.refit(" + ".join(set(chosen.names) ^ {name})).aic > chosen.aic


def test_models_on_different_rows_are_not_compared(houses):
    large = pf.fit(houses[1:], "price ~ area + rooms")
    others = [
        (pf.fit(houses, "price ~ area"), "different rows"),
        (pf.fit(houses[:-1], "price ~ area"), "different rows"),
        (pf.fit(houses[1:], "price ~ area", weights="w"), "different rows or weights"),
        (pf.fit(houses[1:].assign(area=houses.w), "price ~ area"), "different rows"),
        (pf.fit(houses[1:], "log(price) ~ area"), "different targets"),
        (pf.fit(houses[1:], "price ~ w"), "not nested"),
        (pf.fit(houses[1:], "price ~ area + offset(log(rooms))"), "only one has the offset"),
        (pf.fit(houses[1:], "price ~ area", cov="HC1"), "classical errors"),
    ]
    for small, message in others:
        with pytest.raises(pf.InputError, match=message):
            pf.anova(small, large)


def test_a_hypothesis_is_read_however_it_is_written(houses):
    table = houses.rename(columns={"area": "floor area"})
    model = pf.fit(table, "price ~ `floor area` + log(rooms) + rooms:w + district")
    expected = model.test("floor area = log(rooms)", "rooms:w = 3").statistic
    for spelling in (
        ["`floor area` - log( rooms ) = 0, rooms:w/3 == 1"],
        [["2*(floor area - log(rooms))", "rooms:w = 3", "-rooms:w = -3"]],
    ):
        assert digits(model.test(*spelling).statistic, expected) >= 12
    levels = "district[T.east] = district[T.north] = district[T.west] = 0"
    assert digits(model.test(levels).statistic, model.test("C(district)").statistic) >= 12
    for wrong, message in (
        ("room = 1", "not a term"),
        ("floor area * rooms:w", "by a number"),
        ("rooms:w = 1, rooms:w = 2", "contradict"),
        ("1 = 1", "something of a term"),
        ("__import__('os')", "not a term"),
    ):
        with pytest.raises(pf.InputError, match=message):
            model.test(wrong)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_a_test_of_every_term_is_the_models_f_whatever_the_units(houses, scale):
    table = houses.assign(area=houses.area + 1e5, w=houses.w * scale, price=houses.price * scale)
    model = pf.fit(table, "price ~ poly(area, 4) + w")
    assert digits(model.test("poly(area, 4)", "w").statistic, model.f_statistic) >= 6
    assert digits(model.test("w").statistic, model.t_values[-1] ** 2) >= 11
    assert np.isfinite([model.sigma, model.aic]).all()
    assert digits(pf.anova(model.refit("~ 1"), model)["f"][1], model.f_statistic) >= 11


def test_a_test_that_the_rows_cannot_support_is_nan_with_the_reason(houses):
    cases = [
        (pf.fit(houses, "price ~ area + I(2 * area)"), "I(2 * area) = 0", "dependent"),
        (pf.fit(houses, "I(3 * rooms) ~ rooms + area"), "rooms = 3", "perfect"),
        (
            pf.fit(houses, "price ~ area + w + rooms", cluster="garden"),
            "area, w",
            "too few clusters",
        ),
    ]
    for model, hypothesis, reason in cases:
        with pytest.warns(pf.PlumbfitWarning, match=reason):
            assert np.isnan(model.test(hypothesis).p_value)
