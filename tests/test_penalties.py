import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from truth import assert_same_model, conditioned, digits, exact_fit

import plumbfit as pf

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
