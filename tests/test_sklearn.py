import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from truth import digits

import plumbfit.sklearn as ours

X, Y = load_diabetes(return_X_y=True)
MOMENT_BASED = [
    name
    for name in ours.__all__
    if name != "SGDRegressor" and hasattr(getattr(ours, name)(), "partial_fit")
]
STOCHASTIC = {
    f"check_sample_weight_equivalence_on_{kind}_data": "the steps are random"
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", ours.__all__)
def test_scikit_learns_own_checks(name):
    excused = STOCHASTIC if name == "SGDRegressor" else None
    results = check_estimator(getattr(ours, name)(), expected_failed_checks=excused, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet"])
@pytest.mark.parametrize(
    "targets", [Y, Y[:, None], np.c_[Y, Y[::-1], -Y]], ids=["flat", "column", "three"]
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_changing_the_import_is_the_whole_migration(rng, name, targets, fit_intercept):
    options = {"fit_intercept": fit_intercept} | (
        {"tol": 1e-14, "alpha": 0.05} if name in {"Lasso", "ElasticNet"} else {}
    )
    weights = rng.uniform(0, 3, len(Y))
    model, peer = (
        getattr(module, name)(**options).fit(X, targets, weights) for module in (ours, linear_model)
    )
    assert model.get_params() == peer.get_params()
    for found, expected in (
        (model.coef_, peer.coef_),
        (model.intercept_, peer.intercept_),
        (model.predict(X), peer.predict(X)),
    ):
        assert digits(found, expected) >= 7


def test_dependent_columns_get_the_minimum_norm_answer(rng):
    for A in rng.normal(size=(15, 30)), np.c_[X, 3 * X[:, 0] + X[:, 1], np.ones(len(X))]:
        model, peer = (
            m.LinearRegression(tol=1e-12).fit(A, Y[: len(A)]) for m in (ours, linear_model)
        )
        assert np.allclose(model.coef_, peer.coef_, rtol=1e-9, atol=1e-9)
        assert model.rank_ == peer.rank_
        assert np.allclose(model.singular_, peer.singular_)


@pytest.mark.parametrize("name", MOMENT_BASED)
def test_partial_fit_is_exact(name):
    model = getattr(ours, name)()
    for rows in np.array_split(np.arange(len(Y)), 7):
        model.partial_fit(X[rows], Y[rows])
    assert digits(model.coef_, getattr(ours, name)().fit(X, Y).coef_) >= 13


def test_sgd_minimises_scikit_learns_objective():
    best = linear_model.Ridge(0.003 * len(Y)).fit(X, Y)
    model = ours.SGDRegressor(alpha=0.003, random_state=0).fit(X, Y)
    assert np.abs(model.predict(X) - best.predict(X)).max() < 0.05 * Y.std()
    online = ours.SGDRegressor(alpha=0.003).partial_fit(X[:99], Y[:99]).partial_fit(X[99:], Y[99:])
    assert digits(online.coef_, best.coef_) >= 9


def test_sgd_learns_wide_sparse_rows_batch_by_batch(rng):
    A = sp.random_array((30_000, 2500), density=0.004, rng=rng).tocsr()
    y, model = A @ rng.normal(size=2500), ours.SGDRegressor(alpha=0, random_state=0)
    for start in range(0, 27_000, 3000):
        model.partial_fit(A[start : start + 3000], y[start : start + 3000])
    assert model.score(A[27_000:], y[27_000:]) > 0.8


@pytest.mark.parametrize(
    "options", [{"loss": "huber"}, {"penalty": "l1"}, {"early_stopping": True}]
)
def test_unsupported_parameters_are_refused(options):
    with pytest.raises(ValueError, match="does not support"):
        ours.SGDRegressor(**options).fit(X, Y)


@pytest.mark.parametrize("name", ours.__all__)
def test_pipelines_and_grid_search(name):
    frame = load_diabetes(as_frame=True).data[["bmi", "bp"]]
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), getattr(ours, name)())
    search = GridSearchCV(
        pipeline, {f"{name.lower()}__fit_intercept": [False, True]}, cv=3, error_score="raise"
    ).fit(frame, Y)
    assert list(search.best_params_.values()) == [True]
    assert list(search.best_estimator_[-1].feature_names_in_) == ["bmi", "bp"]


def test_singular_values_follow_the_weights(rng):
    A, y, weights = rng.normal(size=(40, 3)), rng.normal(size=40), rng.uniform(5, 90, 40)
    centred = (A - np.average(A, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    found = ours.LinearRegression().fit(A, y, weights).singular_
    np.testing.assert_allclose(found, np.linalg.svd(centred, compute_uv=False), rtol=1e-12)


def test_partial_fit_keeps_the_moments_of_wide_sparse_rows(rng):
    A, (y, more) = sp.identity(2001, format="csr"), rng.normal(size=(2, 2001))
    model = ours.LinearRegression(fit_intercept=False).partial_fit(A, y).partial_fit(A, more)
    np.testing.assert_allclose(model.coef_, (y + more) / 2, rtol=1e-12)


GROUPS = np.arange(len(Y)) % 13
SPLITTERS = {
    "default": None,
    "shuffled": KFold(4, shuffle=True, random_state=0),
    "overlapping": ShuffleSplit(3, test_size=0.3, random_state=0),
    "in time": TimeSeriesSplit(3),
    "listed": list(GroupKFold(3).split(X, Y, GROUPS)),
}


@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"positive": True, "fit_intercept": False, "alphas": [0.01, 1, 0.1]}),
        ("ElasticNetCV", {"l1_ratio": [0.5, 0.99], "alphas": 20, "eps": 1e-4}),
    ],
)
def test_lasso_and_elastic_net_choose_as_scikit_learn_does(rng, name, options, cv):
    for weights in None, rng.uniform(0, 3, len(Y)):
        model, peer = (
            getattr(module, name)(cv=cv, tol=1e-13, max_iter=10**6, **options).fit(X, Y, weights)
            for module in (ours, linear_model)
        )
        assert model.get_params() == peer.get_params()
        for attribute in "alphas_", "mse_path_", "alpha_", "coef_", "intercept_":
            assert digits(getattr(model, attribute), getattr(peer, attribute)) >= 6
        assert model.l1_ratio_ == getattr(peer, "l1_ratio_", 1)


@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True, "fit_intercept": False},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"cv": 4, "scoring": "neg_mean_absolute_error"},
        *({"cv": cv} for cv in SPLITTERS.values()),
    ],
)
@pytest.mark.parametrize("targets", [Y, np.c_[Y, Y[::-1]]], ids=["one", "two"])
def test_ridge_chooses_as_scikit_learn_does(rng, options, targets):
    for weights in None, rng.uniform(0.1, 3, len(Y)):
        model, peer = (
            module.RidgeCV([0.3, 1e-3, 10, 0.03], **options).fit(X, targets, weights)
            for module in (ours, linear_model)
        )
        assert model.get_params() == peer.get_params()
        for attribute in "alpha_", "best_score_", "coef_", "intercept_":
            assert digits(getattr(model, attribute), getattr(peer, attribute)) >= 8
        if options.get("store_cv_results"):
            np.testing.assert_allclose(model.cv_results_, peer.cv_results_, rtol=1e-7)


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV"])
def test_groups_reach_the_splitter(name):
    model = getattr(ours, name)(cv=GroupKFold(3)).fit(sp.coo_array(X), Y, groups=GROUPS)
    assert digits(model.coef_, getattr(ours, name)(cv=SPLITTERS["listed"]).fit(X, Y).coef_) >= 10
    assert not hasattr(model, "partial_fit")


def test_partial_fit_is_exact_for_several_targets():
    targets = np.c_[Y, Y[::-1]]
    for kind in ours.LinearRegression, lambda: ours.Ridge([1, 9]):
        model = kind().partial_fit(X[:99], targets[:99]).partial_fit(X[99:], targets[99:])
        assert digits(model.coef_, kind().fit(X, targets).coef_) >= 13


def test_ridge_is_not_chosen_by_the_r_squared_of_single_rows(rng):
    with pytest.raises(ValueError, match="one sample"):
        ours.RidgeCV(cv=20).fit(rng.normal(size=(20, 2)), rng.normal(size=20))


@pytest.mark.parametrize("alpha", [0, 1e-4, 0.02])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("wrap", [np.asarray, sp.csr_array])
def test_the_resistant_estimators_minimise_scikit_learns_objectives(
    rng, alpha, fit_intercept, wrap
):
    A = np.c_[20 * X[:, :4], 20 * X[:, 0]]
    weights = rng.uniform(0, 3, len(Y))
    options = {"alpha": alpha, "fit_intercept": fit_intercept}

    def huber_loss(model):
        sizes, scale = np.abs(Y - model.predict(A)), model.scale_
        losses = np.where(model.outliers_, 2.7 * sizes - 1.35**2 * scale, sizes**2 / scale)
        return weights @ (scale + losses) + alpha * model.coef_ @ model.coef_

    def pinball_loss(model):
        residuals = Y - model.predict(A)
        losses = residuals * (0.8 - (residuals < 0))
        return np.average(losses, weights=weights) + alpha * np.abs(model.coef_).sum()

    cases = [
        ("HuberRegressor", {"tol": 1e-12, "max_iter": 5000}, huber_loss),
        ("QuantileRegressor", {"quantile": 0.8}, pinball_loss),
    ]
    for name, own, loss in cases:
        model = getattr(ours, name)(**options, **own).fit(wrap(A), Y, weights)
        peer = getattr(linear_model, name)(**options, **own).fit(A, Y, weights)
        assert model.get_params() == peer.get_params()
        assert loss(model) <= loss(peer) * (1 + 1e-13)
        np.testing.assert_allclose(model.predict(A), peer.predict(A), atol=0.05)
