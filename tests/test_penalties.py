import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from truth import assert_same_model, conditioned, digits, exact_fit, parameters

import plumbfit as pf
from plumbfit.moments.block import Block
from plumbfit.moments.rowwise import row_hashes

X, Y = load_diabetes(return_X_y=True, scaled=False)
TIGHT = {"tol": 1e-15, "max_iter": 10**6}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("alpha", [0.01, 5.0, 300.0])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ["Ridge", "Lasso", "ElasticNet"])
def test_penalised_coefficients_match_scikit_learn(rng, name, alpha, weighted):
    weights = rng.uniform(0.1, 9, len(Y)) if weighted else None
    for options in [{}, {"fit_intercept": False}] + [{"positive": True}] * (name != "Ridge"):
        peer = getattr(linear_model, name)(
            alpha, **options, **({} if name == "Ridge" else TIGHT)
        ).fit(X, Y, weights)
        model = pf.fit(
            X,
            Y,
            penalty=getattr(pf, name)(alpha),
            weights=weights,
            intercept=peer.fit_intercept,
            positive=peer.positive,
        )
        assert digits([model.intercept, *model.coef], [peer.intercept_, *peer.coef_]) >= 7
        assert ((model.coef == 0) == (peer.coef_ == 0)).all()


def test_ridge_is_exact_on_nearly_dependent_columns(rng):
    A, y = conditioned(rng, 40, 4, 1e9), rng.normal(size=40)
    truth = exact_fit(np.r_[A, np.eye(4) * 2.0**-30], np.r_[y, np.zeros(4)], intercept=False)
    assert (
        digits(pf.fit(A, y, penalty=pf.Ridge(2.0**-60), intercept=False).coef, truth.parameters)
        >= 11
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_lasso_is_optimal_on_wide_correlated_and_repeated_columns(seed):
    rng = np.random.default_rng(seed)
    A = [rng.normal(size=(15, 40)), conditioned(rng, 60, 12, 1e6)][seed % 2]
    A, y = np.c_[A, A[:, 0], A[:, 1] + A[:, 2], np.full(len(A), 0.1)], rng.normal(size=len(A))
    alpha = 10.0 ** -rng.integers(2, 8)
    model = pf.fit(A, y, penalty=pf.Lasso(alpha))
    pull = A.T @ (y - model.predict(A)) / len(y) / alpha
    assert np.abs(pull).max() <= 1 + 1e-4
    assert np.allclose(pull[model.coef != 0], np.sign(model.coef[model.coef != 0]), atol=1e-4)


def test_positive_matches_nnls():
    truth = nnls(X - X.mean(axis=0), Y - Y.mean())[0]
    assert digits(pf.fit(X, Y, positive=True).coef, truth) >= 10


def test_alpha_zero_is_ordinary_least_squares():
    assert_same_model(pf.fit(X, Y, penalty=pf.Lasso(0)), pf.fit(X, Y), 15)


@pytest.mark.parametrize("penalty", [pf.Ridge, pf.Lasso, pf.ElasticNet])
def test_cross_validation_equals_refitting_each_fold(penalty):
    model = pf.fit(X, Y, penalty=penalty())
    alphas, curve = model.plot(kind="cv").lines[0].get_data()
    hashes = row_hashes(Block(len(Y), [X, Y], (*range(10), -1), ()))
    folds = np.array([(int(value) >> 32) * 5 >> 32 for value in hashes])
    assert np.bincount(folds).min() > 60
    for at in 5, 50, 95:
        fits = [pf.fit(X[folds != k], Y[folds != k], penalty=penalty(alphas[at])) for k in range(5)]
        squares = sum(
            np.sum((Y[folds == k] - fit.predict(X[folds == k])) ** 2) for k, fit in enumerate(fits)
        )
        assert digits(curve[at], squares / len(Y)) >= 7
    assert model.alpha == alphas[np.argmin(curve)]
    assert digits(parameters(model), parameters(pf.fit(X, Y, penalty=penalty(model.alpha)))) >= 14


def test_order_chunking_and_updates_do_not_change_the_chosen_alpha(houses):
    formula, options = "price ~ area + rooms + district + sold", {"penalty": pf.Lasso()}
    whole, shuffled = pf.fit(houses, formula, **options), houses.sample(frac=1, random_state=0)
    chunked = pf.fit((shuffled[i : i + 17] for i in range(0, 240, 17)), formula, **options)
    for model in chunked, pf.fit(shuffled[:90], formula, **options).update(shuffled[90:]):
        assert digits(model.alpha, whole.alpha) >= 13
        assert_same_model(model, whole, 12)


@pytest.mark.parametrize("penalty", [pf.Ridge(), pf.Lasso()])
def test_cross_validation_reaches_columns_in_small_units(rng, penalty):
    A = rng.normal(size=(400, 2))
    model = pf.fit(A * [1e7, 1e-5], A.sum(axis=1) + 0.01 * rng.normal(size=400), penalty=penalty)
    assert model.r_squared > 0.999
