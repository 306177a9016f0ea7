import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from truth import conditioned, digits, errors, parameters

import plumbfit as pf
from plumbfit.solvers.descent import minibatch


def textbook_data(features=1):
    random = np.random.RandomState(0)
    X = 2 * random.rand(100, features)
    return X, 4 * X.sum(axis=1, keepdims=True) + 6 + random.randn(100, 1)


BATCHES = [np.random.RandomState(i).permutation(100)[:10] for i in range(1000)]


def numpy_loop(X, y, batches, start=None, alpha=0.0):
    w, b = start or (np.zeros(X.shape[1]), 0.0)
    for rows in batches:
        residual = y.ravel()[rows] - X[rows] @ w - b
        w, b = (
            w + 0.02 * (X[rows].T @ residual / len(residual) - alpha * w / len(X)),
            b + 0.02 * residual.mean(),
        )
    return [b, *w]


def off_by(model, exact):
    """The worst parameter's distance from the exact fit, in standard errors."""
    return np.nanmax(np.abs(parameters(model) - parameters(exact)) / errors(exact))


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (pf.GradientDescent(learning_rate=0.01, steps=1000), (4.022, 6.162, 0.9935)),
        (pf.SGD(learning_rate=0.01, batches=BATCHES), (4.028, 6.156, 0.9937)),
        ("exact", (3.968, 6.222, 0.9924)),
    ],
)
def test_the_textbook_example(method, expected):
    model = pf.fit(*textbook_data(), method=method)
    assert (round(model.coef[0], 3), round(model.intercept, 3), round(model.cost, 4)) == expected


@pytest.mark.parametrize("features", [1, 12])
@pytest.mark.parametrize("alpha", [0.0, 3.0])
def test_the_textbook_rules_equal_a_numpy_loop(features, alpha):
    X, y = textbook_data(features)
    for start in None, (np.arange(features), -2.0):
        batch = pf.GradientDescent(learning_rate=0.01, steps=1000, start=start)
        stochastic = pf.SGD(learning_rate=0.01, batches=iter(BATCHES), start=start)
        for method, batches in (batch, [slice(None)] * 1000), (stochastic, BATCHES):
            model = pf.fit(X, y, method=method, penalty=pf.Ridge(alpha))
            assert digits(parameters(model), numpy_loop(X, y, batches, start, alpha)) >= 11


def test_weighted_sgd_on_all_rows_is_weighted_batch_descent(houses):
    methods = pf.SGD(learning_rate=0.01, batch_size=240, steps=50), pf.GradientDescent(0.01, 50)
    models = [pf.fit(houses, "price ~ rooms + district", weights="w", method=m) for m in methods]
    assert digits(*map(parameters, models)) >= 11


def test_cost_and_gradient(rng):
    X, y, w = rng.normal(size=(30, 3)), rng.normal(size=(30, 1)), rng.normal(size=3)
    assert pf.cost([[1], [2]], [2, 4]) == 2.5
    by_coef, by_intercept = pf.gradient(X, y, w, 0.5)
    slopes = [(pf.cost(y, X @ w + 0.5 + d) - pf.cost(y, X @ w + 0.5 - d)) / 2 for d in [*X.T, 1]]
    assert digits([*by_coef, by_intercept], slopes) >= 12
    with pytest.raises(pf.InputError):
        pf.cost([1, 2, 3], [1])


def test_history_follows_the_steps():
    X, y = textbook_data()
    model = pf.fit(X, y, method=pf.GradientDescent(learning_rate=0.01, steps=1000))
    history = model.history
    assert list(history.steps) == list(range(1001))
    assert digits(history.parameters[7], numpy_loop(X, y, [slice(None)] * 7)) >= 13
    assert (
        digits(
            history.cost,
            [pf.cost(y, X @ w + b) for w, b in zip(history.coef, history.intercept, strict=True)],
        )
        >= 13
    )
    assert (model.converged, round(model.distance, 2)) == (True, 0.32)
    model = pf.fit(X, y, method=pf.GradientDescent(learning_rate=0.01, steps=500))
    assert not model.converged
    assert np.isnan(model.stderr).all()
    assert f"Not converged: {model.distance:.3g} standard errors" in model.summary()


def test_a_long_history_is_thinned():
    history = pf.fit(*textbook_data(), method=pf.GradientDescent(1e-6, 3_000_001)).history
    assert 1000 < len(history) <= 2050
    assert (history.steps[0], history.steps[-1]) == (0, 3_000_001)
    assert (np.diff(history.cost) < 0).all()


def test_without_steps_the_textbook_rules_run_until_they_arrive():
    X, y = textbook_data(3)
    assert off_by(pf.fit(X, y, method=pf.GradientDescent(0.01)), pf.fit(X, y)) < 1e-5
    assert off_by(pf.fit(X, y, method=pf.SGD(learning_rate=0.01)), pf.fit(X, y)) < 0.5
    assert (
        digits(pf.fit(X, X @ [1, 2, 3] + 4, method=pf.GradientDescent(0.01)).coef, [1, 2, 3]) >= 9
    )


def test_divergence_names_the_largest_stable_rate():
    X, y = textbook_data(2)
    A = np.c_[np.ones(100), X]
    limit = 1 / np.linalg.eigvalsh(A.T @ A / 100)[-1]
    with pytest.raises(pf.DivergenceError, match=f"{limit:.4g}") as caught:
        pf.fit(X, y, method=pf.GradientDescent(1.01 * limit, 5))
    assert caught.value.history.cost[-1] > caught.value.history.cost[0]
    assert pf.fit(X, y, method=pf.GradientDescent(0.99 * limit)).converged


def test_sgd_divergence_names_a_rate_that_works(rng):
    X, y = rng.normal(size=(500, 30)), rng.normal(size=500)
    with pytest.raises(pf.DivergenceError) as caught:
        pf.fit(X, y, method=pf.SGD(learning_rate=0.2, batch_size=1, steps=500))
    method = pf.SGD(learning_rate=caught.value.stable_rate / 2, batch_size=1, steps=5000)
    assert pf.fit(X, y, method=method).cost < 5


@pytest.mark.parametrize(
    "method", [pf.GradientDescent(1e-13), pf.SGD(learning_rate=1e-13, batch_size=100)]
)
def test_getting_stuck_is_an_error_with_the_history(method):
    with pytest.raises(pf.ConvergenceError, match="standard errors from the optimum") as caught:
        pf.fit(*textbook_data(), method=method)
    assert len(caught.value.history.cost) > 10


def hard_tables():
    rng = np.random.default_rng(3)
    yield "diabetes", *load_diabetes(return_X_y=True, scaled=False)
    for rows in 16, 3000, 150_000:
        X = rng.normal(size=(rows, 6)) * np.geomspace(1e-5, 1e7, 6) + [0, 0, 1e9, 0, 0, 0]
        y = X @ (1 / X.std(axis=0)) + rng.normal(size=rows)
        order = np.argsort(y)
        yield f"sorted {rows}", X[order], y[order]
        yield f"correlated {rows}", conditioned(rng, rows, 6, 1e6), y
        X = rng.normal(size=(rows, 4))
        X[:3] *= 1e5
        yield f"outliers {rows}", X, X[:, 0] + rng.standard_t(1.5, rows)
        yield f"rare {rows}", np.c_[X[:, 0], np.eye(rows, 5)], y


@pytest.mark.parametrize(
    ("name", "X", "y"), [pytest.param(*case, id=case[0]) for case in hard_tables()]
)
def test_self_tuned_descents_reach_the_exact_fit(name, X, y):
    exact = pf.fit(X, y)
    assert off_by(pf.fit(X, y, method="gd"), exact) <= 1e-5
    for seed in range(3):
        assert off_by(pf.fit(X, y, method=pf.SGD(seed=seed)), exact) <= 0.5


@pytest.mark.parametrize("method", ["gd", "sgd"])
def test_noise_free_data_extreme_units_and_dependent_columns(rng, method):
    X = rng.normal(size=(500, 3)) * [1e-150, 1, 1e150]
    model = pf.fit(np.c_[X, X[:, 1]], X @ [1e150, 2, 3e-150] + 4, method=method)
    assert model.dependent == ["x3"]
    assert digits(parameters(model), [4, 1e150, 2, 3e-150, 0]) >= 9


@pytest.mark.parametrize(("method", "allowed"), [("gd", 1e-5), ("sgd", 0.5)])
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "w"},
        {"frequencies": "rooms"},
        {"penalty": pf.Ridge(300)},
        {"intercept": False},
        {"cov": "HC1"},
    ],
)
def test_descents_take_the_other_options(houses, method, allowed, options):
    formula = "price ~ area * garden + district + sold"
    model, exact = (pf.fit(houses, formula, method=m, **options) for m in (method, "exact"))
    if "penalty" in options:  # which has no standard errors, and other terms than the plain fit
        lower, upper = pf.fit(houses, formula).interval(houses, 0.683, "mean")
        distances = 2 * (model.predict(houses) - exact.predict(houses)) / (upper - lower)
    else:
        distances = (parameters(model) - parameters(exact)) / errors(exact)
    assert np.abs(distances).max() <= allowed


def test_sgd_is_stochastic_repeatable_and_leaves_numpys_state_alone():
    X, y = textbook_data(3)
    before = np.random.get_state()[1].copy()
    first, again, other = (pf.fit(X, y, method=pf.SGD(seed=seed)).coef for seed in (1, 1, 2))
    assert (first == again).all()
    assert digits(first, other) < 6
    assert (np.random.get_state()[1] == before).all()


def test_sgd_streams_a_sorted_file_in_small_buffers(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(minibatch, "_BUFFER_NUMBERS", 20_000)
    frame = pd.DataFrame({"a": rng.normal(size=60_000), "g": np.repeat(list("pqr"), 20_000)})
    frame["y"] = frame.a + 9 * (frame.g == "r") + rng.normal(size=60_000)
    frame.sort_values("y").to_parquet(
        path := tmp_path / "sorted.parquet", row_group_size=3000, index=False
    )
    assert off_by(pf.fit(path, "y", method="sgd"), pf.fit(frame, "y")) <= 0.5


@pytest.mark.parametrize("method", ["GradientDescent", "SGD"])
def test_ctrl_c_stops_a_long_run(method):
    code = f"""
import numpy as np, plumbfit as pf
X = np.random.default_rng(0).normal(size=(5000, 30))
pf.fit(X, X[:, 0], method=pf.{method}(learning_rate=1e-9, steps=2))
print(flush=True)
pf.fit(X, X[:, 0], method=pf.{method}(learning_rate=1e-9, steps=10**13))
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        time.sleep(1)
        run.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in run.communicate(timeout=30)[1]


@pytest.fixture
def points(rng):
    x = 2 * rng.random(100)
    return x, 4 * x + 6 + rng.normal(size=100)


def test_epochs_are_passes_over_the_rows(points):
    for kind, options, steps in (pf.GradientDescent, {}, 7), (pf.SGD, {"batch_size": 30}, 21):
        by_epochs = pf.fit(*points, method=kind(learning_rate=0.01, epochs=7, **options))
        by_steps = pf.fit(*points, method=kind(learning_rate=0.01, steps=steps, **options))
        assert (by_epochs.history.parameters == by_steps.history.parameters).all()
    assert pf.fit(*points, method=pf.SGD(epochs=1, batch_size=10)).history.steps[-1] == 10
    with pytest.raises(pf.InputError, match="Keep one"):
        pf.SGD(epochs=1, steps=1)


@pytest.mark.parametrize("steps", [100, 800, 1000, 5000])
def test_converged_means_the_same_for_both_descents(points, steps):
    batch = pf.fit(*points, method=pf.GradientDescent(0.01, steps))
    whole = pf.fit(*points, method=pf.SGD(learning_rate=0.01, steps=steps, batch_size=100))
    assert batch.converged == whole.converged == (batch.distance <= 0.5)


@pytest.mark.parametrize(
    ("rate", "size", "reason"),
    [(1e-9, 1, "too many more"), (1e-5, 32, "too many more"), (0.3, 1, "noise")],
)
def test_a_hopeless_rate_is_given_up_early(points, rate, size, reason):
    x, y = (np.tile(column, 20) for column in points)
    with pytest.raises(pf.ConvergenceError, match=reason) as caught:
        pf.fit(x, y, method=pf.SGD(learning_rate=rate, batch_size=size))
    assert caught.value.history.steps[-1] < 20_000


def test_a_slow_rate_on_nearly_exact_data_is_not_hopeless(points):
    x, y = points
    model = pf.fit(x, 4 * x + 6 + 1e-7 * y**2, method=pf.SGD(learning_rate=1e-3, batch_size=4))
    assert model.converged


def test_one_number_is_predicted_as_one_number(points):
    for model in pf.fit(*points), pf.fit({"x": points[0], "y": points[1]}, "y ~ log(x)"):
        assert isinstance(model.predict(1.5), float)
        assert model.predict(1.5) == model.predict([1.5])[0]
        assert model.interval(2) == tuple(np.ravel(model.interval([2])))
