"""A chosen penalty predicts well, and depends on no accident of how the data is written."""

import json

import numpy as np
import pandas as pd
import pytest
from held_out import GLMNET, L1_RATIOS, SEEDS, SHAPES, problem
from matplotlib.figure import Figure
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from truth import assert_same_model, digits, parameters

import plumbfit as pf
from plumbfit.moments.block import Block
from plumbfit.solvers.folds import _target_hashes

X, Y = load_diabetes(return_X_y=True, scaled=False)
each_penalty = pytest.mark.parametrize("penalty", [pf.Ridge, pf.Lasso, pf.ElasticNet])


def curve_of(model):
    return model.plot(kind="cv", ax=Figure().add_subplot()).lines[0].get_data()


@each_penalty
@pytest.mark.parametrize("weights", [np.ones(len(Y)), np.where(Y.max() == Y, 40, 1.0)])
def test_cross_validation_equals_refitting_each_fold(penalty, weights):
    model = pf.fit(X, Y, penalty=penalty(), weights=weights)
    alphas, curve = curve_of(model)
    hashes = _target_hashes(Block(len(Y), [Y], (-1,), ()))
    folds = np.array([(int(value) >> 32) * 5 >> 32 for value in hashes])
    assert np.bincount(folds).min() > 60
    for at in 5, 50, 95:
        given = penalty(alphas[at], standardize=True)
        misses = np.zeros(len(Y))
        for k in range(5):
            fit = pf.fit(X, Y, penalty=given, weights=weights * (folds != k))
            misses[folds == k] = (Y - fit.predict(X))[folds == k]
        assert digits(curve[at], np.average(misses**2, weights=weights)) >= 7
    assert curve[alphas == (model.alpha or alphas[-1])] <= curve.min() * (1 + 1e-6)
    assert "5-fold" in model.summary()


def test_a_target_with_few_values_is_validated_without_folds():
    y = (Y > 140) * 1.0
    model = pf.fit(X, y, penalty=pf.Ridge())
    alphas, curve = curve_of(model)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    for at in 20, 50, 80:
        hat = Z @ np.linalg.solve(Z.T @ Z + alphas[at] * np.eye(10), Z.T) + 1 / len(y)
        df = len(y) - hat.trace()
        caution = np.exp(5 * 2**0.5 * (df**-0.5 - len(y) ** -0.5))
        truth = np.mean((y - hat @ y) ** 2) * (len(y) / df) ** 2 * caution
        assert digits(curve[at], truth) >= 9
    assert "generalised" in model.summary()


@each_penalty
@pytest.mark.parametrize("seed", range(4))
def test_counts_of_pure_noise_are_not_fitted_by_many_columns(penalty, seed):
    rng = np.random.default_rng(seed)
    A, y = rng.normal(size=(1060, 150)), rng.poisson(2, 1060)
    model = pf.fit(A[:60], y[:60], penalty=penalty())
    assert pf.cost(y[60:], model.predict(A[60:])) < 1.2 * y[60:].var()


def test_order_chunking_and_updates_do_not_change_the_chosen_alpha(houses):
    formula, options = "price ~ area + rooms + district + sold", {"penalty": pf.Lasso()}
    whole, shuffled = pf.fit(houses, formula, **options), houses.sample(frac=1, random_state=0)
    chunked = pf.fit((shuffled[i : i + 17] for i in range(0, 240, 17)), formula, **options)
    for model in chunked, pf.fit(shuffled[:90], formula, **options).update(shuffled[90:]):
        assert digits(model.alpha, whole.alpha) >= 13
        assert_same_model(model, whole, 12)


@each_penalty
@pytest.mark.parametrize("kind", ["sparse", "binary"])
def test_units_and_column_order_change_no_prediction(rng, penalty, kind):
    (A, y), (new, _) = problem(kind, 0)
    units, order = 10 ** rng.uniform(-8, 8, A.shape[1]), rng.permutation(A.shape[1])
    plain = pf.fit(A, y, penalty=penalty())
    other = pf.fit((A * units + units)[:, order], 1e5 * y, penalty=penalty())
    assert digits(other.alpha, plain.alpha) >= 9
    predicted = other.predict((new * units + units)[:, order]) / 1e5
    np.testing.assert_allclose(predicted, plain.predict(new), atol=1e-9)


@each_penalty
@pytest.mark.parametrize("alpha", [None, 2.0])
@pytest.mark.parametrize("terms", ["area + district", "area * district", "district * garden"])
def test_the_names_and_order_of_levels_change_no_prediction(houses, penalty, alpha, terms):
    renamed = houses.district.replace("Köln", "zzz")
    reordered = pd.Categorical(houses.district, ["north", "west", "east", "Köln"])
    tables = [houses, houses.assign(district=renamed), houses.assign(district=reordered)]
    first, *others = (
        pf.fit(t, f"price ~ {terms}", penalty=penalty(alpha)).predict(t) for t in tables
    )
    assert all(digits(other, first) >= 8 for other in others)


def test_a_penalty_codes_every_level_unless_the_formula_names_a_base(houses):
    model = pf.fit(houses, "price ~ district + C(garden, base='yes')", penalty=pf.Ridge(20))
    levels = ["Köln", "east", "north", "west"]
    assert model.names == [*(f"district[{level}]" for level in levels), "garden[T.no]"]
    dummies = np.c_[pd.get_dummies(houses.district)[levels], houses.garden == "no"] * 1.0
    assert digits(model.coef, linear_model.Ridge(20).fit(dummies, houses.price).coef_) >= 10
    assert pf.fit(houses, "price ~ garden", penalty=pf.Ridge(0)).names == ["garden[T.yes]"]


@each_penalty
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("signal", [0, 1, 1e4])
def test_the_best_alpha_is_inside_the_grid_or_zero(rng, penalty, standardize, signal):
    A = rng.normal(size=(1000, 3))
    y = 1e5 * (signal * A @ [3, 2, 1] + rng.normal(size=1000))
    model = pf.fit(A[:500], y[:500], penalty=penalty(standardize=standardize))
    alphas, _ = curve_of(model)
    assert model.alpha == 0 or alphas[-1] < model.alpha < alphas[0]
    plain = pf.fit(A[:500], y[:500])
    assert pf.cost(y[500:], model.predict(A[500:])) < 1.02 * pf.cost(
        y[500:], plain.predict(A[500:])
    )


def test_the_grid_grows_down_to_a_best_alpha_that_lies_below_it():
    (A, y), _ = problem("dense", 0)
    model = pf.fit(A, 1e7 * y, penalty=pf.ElasticNet(standardize=False))
    alphas, curve = curve_of(model)
    assert alphas[-1] < model.alpha < alphas[99]
    assert curve[alphas == model.alpha] < min(curve[99], curve[-1])


def test_the_grid_grows_up_until_noise_is_shrunk_away():
    (A, y), _ = problem("noise", 1)
    model = pf.fit(A, y, penalty=pf.Ridge())
    assert 1e3 * len(y) < model.alpha < curve_of(model)[0][0]


def test_no_penalty_is_best_for_data_without_noise():
    model = pf.fit(X, X @ np.arange(1, 11), penalty=pf.Lasso())
    assert model.alpha == 0
    assert digits(model.coef, np.arange(1, 11)) >= 11


@each_penalty
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"intercept": False}])
def test_a_models_penalty_reproduces_it(houses, penalty, options):
    model = pf.fit(houses, "price ~ area + rooms + district", penalty=penalty(), **options)
    assert (model.penalty.alpha, model.penalty.standardize) == (model.alpha, True)
    again = pf.fit(houses, "price ~ area + rooms + district", penalty=model.penalty, **options)
    assert_same_model(again, model, 12)
    assert pf.fit(houses, "price ~ area").penalty is None


@pytest.mark.parametrize("name", L1_RATIOS)
def test_standardize_equals_scaling_x_and_y_first(rng, name):
    weights = rng.uniform(0.5, 3, len(Y))
    table = np.c_[X, Y]
    spread = np.sqrt(np.cov(table.T, aweights=weights, ddof=0).diagonal())
    scaled = table / spread
    peer = getattr(linear_model, name)(0.05, tol=1e-14, max_iter=10**5)
    peer.fit(scaled[:, :-1], scaled[:, -1], weights)
    model = pf.fit(X, Y, weights=weights, penalty=getattr(pf, name)(0.05, standardize=True))
    assert digits(model.coef, peer.coef_ * spread[-1] / spread[:-1]) >= 8
    assert not getattr(pf, name)(0.05).standardize


def test_a_standardised_elastic_net_equals_glmnets():
    model = pf.fit(*problem("units", 0)[0], penalty=pf.ElasticNet(0.05, standardize=True))
    assert digits(parameters(model), json.loads(GLMNET.read_text())["elastic net at 0.05"]) >= 6


def scikit_learn_error(name, fitted, held_out):
    (A, y), (new, truth) = fitted, held_out
    peer = {
        "Ridge": linear_model.RidgeCV(np.geomspace(1e-3, 1e6, 100)),
        "Lasso": linear_model.LassoCV(),
        "ElasticNet": linear_model.ElasticNetCV(),
    }[name].fit(A / A.std(axis=0), y / y.std())
    return pf.cost(truth, peer.predict(new / A.std(axis=0)) * y.std())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("name", L1_RATIOS)
def test_held_out_error_is_within_a_twentieth_of_glmnets_and_scikit_learns(name, kind):
    glmnet = np.array(json.loads(GLMNET.read_text())[kind])[:, list(L1_RATIOS).index(name)]
    ours, scikit_learn = [], []
    for seed in SEEDS:
        fitted, (new, truth) = problem(kind, seed)
        ours.append(pf.cost(truth, pf.fit(*fitted, penalty=getattr(pf, name)()).predict(new)))
        scikit_learn.append(scikit_learn_error(name, fitted, (new, truth)))
    ratios = [np.exp(np.log(np.divide(ours, peer)).mean()) for peer in (glmnet, scikit_learn)]
    assert max(ratios) < 1.05


@pytest.mark.parametrize("penalty", [pf.Ridge, pf.Lasso])
def test_unstandardised_cross_validation_reaches_columns_in_small_units(rng, penalty):
    A = rng.normal(size=(400, 2))
    y = A.sum(axis=1) + 0.01 * rng.normal(size=400)
    assert pf.fit(A * [1e7, 1e-5], y, penalty=penalty(standardize=False)).r_squared > 0.999
