"""Huber and quantile fits: against R's recorded answers, and by their optimality conditions."""

import json
import pickle
import tracemalloc
from fractions import Fraction
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from truth import assert_same_model, digits, errors, parameters, plumbfit

import plumbfit as pf
from plumbfit.engine.rows import SourceRows
from plumbfit.moments import ranks
from plumbfit.solvers.resistant import search

ROOT = Path(__file__).parent.parent
R = json.loads((ROOT / "tests/fixtures/outliers.json").read_text())["cases"]
METHODS = ["huber", "median"]


@pytest.fixture
def wages():
    table = pd.read_csv(ROOT / "examples/panel/wages.csv")
    table["w"] = 1 + table.distance / 7
    table.loc[[4, 76], "wage"] = 2500, -300
    return table


@pytest.fixture(params=["held", "in passes"])
def either_way(request, monkeypatch):
    """Few rows are held at once, unless the samples are made tiny."""
    if request.param == "in passes":
        monkeypatch.setattr(search, "FEWEST_DRAWN", 60)
        monkeypatch.setattr(search, "_DRAWN_PER_PARAMETER", 10)


@pytest.mark.parametrize("case", R, ids=lambda case: str(R.index(case)))
def test_estimates_and_errors_match_r(wages, either_way, case):
    method = pf.Huber(case["c"]) if "c" in case else pf.Quantile(case["quantile"])
    options = {"method": method, "weights": "w" if case["weighted"] else None}
    model = pf.fit(wages, case["formula"], **options)
    table = model.tidy()
    assert digits(table["estimate"], case["estimates"]) >= 9
    assert digits(table["stderr"], case["stderr"]) >= 9
    if "quantile" in case:
        np.testing.assert_allclose(table["p"], case["p"], rtol=1e-7, atol=1e-14)
        return
    assert digits(model.scale, case["scale"]) >= 9
    assert f"{case['downweighted']} of the 320 rows down-weighted" in model.summary()
    assert digits(model.diagnose(wages)["weight"][:10], case["first_weights"]) >= 9
    for kind, robust in {"HC0": {"cov": "HC0"}, "cluster": {"cluster": "worker"}}.items():
        found = pf.fit(wages, case["formula"], **options, **robust).tidy()["stderr"]
        assert digits(found, case[kind]) >= 9


def hard_problem(rng, rows):
    X = rng.normal(size=(rows, rng.integers(1, 5)))
    rare = np.isin(np.arange(rows), rng.integers(rows, size=3))
    X = [X, X.round(), 1.0 * (X > 0.5), X**3, np.c_[X, rare], np.c_[X, 2 * X[:, 0]]][
        rng.integers(6)
    ]
    line = X @ rng.integers(-2, 3, X.shape[1])
    noise = rng.standard_t(2, rows)
    targets = [
        line + noise,
        line + rng.lognormal(size=rows) ** 2,
        np.round(0.3 * line + noise),
        1.0 * (line + noise > 0),
        np.maximum(line + noise - 1.5, 0),
        line + noise * (rng.random(rows) < 0.4),
        0.1 * line + 0.3 + noise * (rng.random(rows) < 0.3),
    ]
    y = targets[rng.integers(len(targets))]
    order = np.argsort(y) if rng.random() < 0.5 else np.arange(rows)
    weights = [{}, {"weights": rng.lognormal(size=rows)}, {"frequencies": rng.integers(1, 4, rows)}]
    return X[order], y[order], weights[rng.integers(3)]


def residuals_of(model, X, y):
    return y - model.intercept - X @ model.coef


def assert_is_optimal(model, X, y, quantile, weights=1.0):
    """Some share of the force of each row on the plane balances all the others."""
    A, weights = np.c_[np.ones(len(y)), X], np.broadcast_to(weights, len(y))
    residuals = residuals_of(model, X, y)
    is_on = np.abs(residuals) < 1e-11
    pull = (weights * (quantile - (residuals < 0)) * ~is_on) @ A
    bounds = np.outer(weights[is_on], [quantile - 1, quantile])
    assert linprog(np.zeros(is_on.sum()), A_eq=A[is_on].T, b_eq=-pull, bounds=bounds).success


def assert_solves_huber(model, X, y, weights=1.0, frequencies=1):
    roots = np.sqrt(weights)
    residuals = residuals_of(model, X, y) * roots
    scale = np.median(np.repeat(np.abs(residuals), frequencies)) / 0.6745
    assert model.scale == pytest.approx(scale, rel=1e-10, abs=1e-12)
    if scale < 1e-12:
        assert_is_optimal(model, X, y, 0.5, roots * frequencies)
        return
    forces = frequencies * roots * np.clip(residuals / scale, -1.345, 1.345)
    A = np.c_[np.ones(len(y)), X]
    assert (np.abs(forces @ A) <= 1e-9 * np.linalg.norm(A, axis=0)).all()


@pytest.mark.parametrize("seed", range(60))
def test_hard_problems_meet_their_optimality_conditions(either_way, seed):
    rng = np.random.default_rng(seed)
    X, y, weights = hard_problem(rng, rng.choice([6, 40, 400, 2000]))
    quantile = rng.choice([0.001, 0.25, 0.5, 0.999])
    model = pf.fit(X, y, method=pf.Quantile(quantile), **weights)
    assert_is_optimal(model, X, y, quantile, *weights.values())
    assert_solves_huber(pf.fit(X, y, method="huber", **weights), X, y, **weights)


@pytest.mark.parametrize("method", METHODS)
def test_exact_data_has_its_line_and_says_why_it_has_no_errors(either_way, method):
    x = np.arange(500.0)
    with pytest.warns(pf.PlumbfitWarning, match="no standard errors"):
        model = pf.fit(np.c_[x, x % 7], 3 + 2 * x, method=method)
    assert parameters(model).tolist() == [3, 2, 0]
    assert np.isnan(errors(model)).all()
    assert model.scale == 0 or method == "median"


def test_with_most_residuals_zero_the_other_rows_have_no_weight(rng, either_way):
    x = rng.normal(size=1000)
    is_off = np.arange(1000) % 5 < 2
    y = 2 * x + is_off * rng.normal(size=1000)
    model = pf.fit(x, y, method="huber")
    assert (model.intercept, *model.coef, model.scale) == (0, 2, 0)
    assert model.diagnose(x, y)["weight"].tolist() == (1.0 - is_off).tolist()
    assert model.to_dict()["n_downweighted"] == 400


@pytest.mark.parametrize("method", [pf.Huber(), pf.Quantile(0.3)])
@pytest.mark.parametrize("robust", [{}, {"cov": "HC3"}])
def test_an_outlier_of_1e15_counts_as_one_of_a_million_does(rng, either_way, method, robust):
    robust = robust if isinstance(method, pf.Huber) else {}
    X = rng.normal(size=(1000, 3))
    y = X.sum(axis=1) + rng.normal(size=1000)
    large, huge = (np.where(np.arange(1000) == 7, size, y) for size in (1e6, 1e15))
    expected, found = (pf.fit(X, own, method=method, **robust) for own in (large, huge))
    assert digits([parameters(found), errors(found)], [parameters(expected), errors(expected)]) > 12
    residuals = found.diagnose(X, huge)["residual"]
    np.testing.assert_allclose(residuals, residuals_of(found, X, huge), atol=1e-14)
    assert np.isnan(found.r_squared)
    with pytest.raises(pf.FitError, match="missing="):
        pf.fit(X, np.where(np.arange(1000) == 7, 1e300, y), method=method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rare", ["a", "z"])
def test_a_rare_level_is_fitted_among_many_sorted_rows(rng, method, rare):
    rows = 30_001
    table = pd.DataFrame({"y": np.sort(rng.standard_t(2, rows)), "g": rng.choice(["m", "n"], rows)})
    table.loc[[5, 15_000, 29_000], "g"] = rare
    model = pf.fit(table, "y ~ g", method=method)
    X = pd.get_dummies(table.g, drop_first=True).to_numpy(float)
    if method == "huber":
        assert_solves_huber(model, X, table.y.to_numpy())
    else:
        assert model.predict({"g": [rare]})[0] == pytest.approx(table.y[15_000], abs=1e-15)
        assert_is_optimal(model, X, table.y.to_numpy(), 0.5)


def test_a_quantile_passes_through_its_rows_to_the_last_digit_beside_timestamps(rng):
    x = 1_700_000_000 * 10**9 + rng.permutation(101) * 10**6 + rng.integers(1000, size=101)
    y = (x - x.min()) / 1e7 + rng.normal(size=101)
    model = pf.fit(x, y, method="median")
    a, b = np.argsort(np.abs(model.diagnose(x, y)["residual"]))[:2]
    slope = (Fraction(y[a]) - Fraction(y[b])) / int(x[a] - x[b])
    assert (model.intercept, *model.coef) == (
        float(Fraction(y[a]) - slope * int(x[a])),
        float(slope),
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_and_dependent_terms_change_nothing(wages, method, unit):
    plain = pf.fit(wages, "wage ~ training", method=method, weights="w")
    other = wages.assign(wage=wages.wage * unit, w=wages.w / unit)
    model = pf.fit(other, "wage ~ training + I(2 * training)", method=method, weights="w")
    assert model.dependent == ["I(2 * training)"]
    assert digits([model.coef[0] / unit, model.stderr[0] / unit], [*plain.coef, *plain.stderr]) > 11


@pytest.mark.parametrize("method", METHODS)
def test_frequencies_repeat_rows(wages, either_way, method):
    wages["f"] = 1 + wages.tenure % 3
    options = {"method": method, "weights": "w"}
    repeated = pf.fit(wages.loc[wages.index.repeat(wages.f)], "wage ~ training", **options)
    assert_same_model(pf.fit(wages, "wage ~ training", frequencies="f", **options), repeated, 11)


def test_of_several_optima_the_lowest_is_given_in_any_order(rng, either_way):
    table = pd.DataFrame({"y": rng.normal(size=600), "g": np.arange(600) % 3})
    lowest = table.groupby("g").y.quantile(0.5, interpolation="lower")
    for _ in range(3):
        model = pf.fit(table.sample(frac=1, random_state=rng), "y ~ C(g)", method="median")
        np.testing.assert_allclose(model.predict({"g": [0, 1, 2]}), lowest, atol=1e-15)
        assert "may fit just as well" in model.summary()


def test_a_level_whose_rows_are_all_down_weighted_is_reported(wages):
    wages["odd"] = wages.index.isin([4, 76])
    model = pf.fit(wages, "wage ~ training + odd", method="huber", cov="HC1")
    assert "fit just as well" in model.summary()
    assert np.isnan(model.stderr).tolist() == [False, True]


@pytest.fixture(scope="module")
def large():
    rng, rows = np.random.default_rng(1), 100_000
    table = pd.DataFrame({"x": np.sort(rng.normal(size=rows)), "g": rng.choice([*"abc"], rows)})
    return table.assign(y=table.x + (2 + np.tanh(table.x)) * rng.standard_t(2, rows))


@pytest.mark.parametrize("method", METHODS)
def test_files_and_dask_give_the_answer_of_memory_in_a_few_passes(
    large, tmp_path, monkeypatch, method
):
    expected = pf.fit(large, "y ~ x + g", method=method)
    monkeypatch.setattr(ranks, "MOST_KEYS", 2**14)
    large.to_parquet(tmp_path / "t.parquet", row_group_size=7000)
    passes = []
    fold = SourceRows.fold
    monkeypatch.setattr(SourceRows, "fold", lambda *given: passes.append(1) or fold(*given))
    for source in tmp_path / "t.parquet", dd.from_pandas(large, npartitions=5):
        passes.clear()
        assert_same_model(pf.fit(source, "y ~ x + g", method=method), expected, 11)
        assert len(passes) <= 7


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("is_tied", [False, True])
def test_memory_does_not_grow_with_the_rows(monkeypatch, method, is_tied):
    monkeypatch.setattr(search, "MOST_DRAWN", 3000)
    monkeypatch.setattr(ranks, "MOST_KEYS", 2**15)

    def parts(count):
        for rng in map(np.random.default_rng, range(count)):
            x, noise = rng.normal(size=(2, 10_000))
            yield {"x": x, "y": np.maximum(x + noise, 1 if is_tied else -np.inf)}

    peaks = []
    for count in 10, 10, 100:
        tracemalloc.start()
        pf.fit(parts(count), "y ~ x", method=method)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 4e6  # where the rows take 14e6 more


def test_not_converging_is_an_error(large, monkeypatch):
    monkeypatch.setattr(search, "MOST_PASSES", 2)
    for method in METHODS:
        with pytest.raises(pf.ConvergenceError, match="did not converge"):
            pf.fit(large, "y ~ x", method=method)


def test_several_quantiles_share_their_passes(large, monkeypatch):
    quantiles = [0.9, 0.1, 0.3, 0.5]
    lone = [pf.fit(large, "y ~ x", method=pf.Quantile(own)) for own in quantiles]
    passes = []
    fold = SourceRows.fold
    monkeypatch.setattr(SourceRows, "fold", lambda *given: passes.append(1) or fold(*given))
    models = pf.fit(large, "y ~ x", method=pf.Quantile(quantiles))
    assert len(passes) <= 7
    for copy in models, pickle.loads(pickle.dumps(models)):
        assert list(copy) == quantiles
        for model, expected in zip(copy.values(), lone, strict=True):
            assert_same_model(model, expected, 12)
    assert models[0.1 + 0.2].to_dict()["quantile"] == 0.3
    assert models.tidy()["quantile"].tolist() == np.repeat(quantiles, 2).tolist()
    below = (large.y.to_numpy()[:, None] < models.predict(large)).mean(axis=0)
    np.testing.assert_allclose(below, quantiles, atol=3 / len(large))


def test_groups_have_their_own_quantiles(wages, tmp_path):
    models = pf.fit(wages, "wage ~ training", by="voucher", method=pf.Quantile([0.25, 0.75]))
    models.save(tmp_path / "m.json")
    for (voucher, quantile), model in pf.load(tmp_path / "m.json").items():
        rows = wages[wages.voucher == voucher]
        lone = pf.fit(rows, "wage ~ training", method=pf.Quantile(quantile))
        assert_same_model(model, lone, 12)
        np.testing.assert_allclose(models.predict(rows)[:, int(quantile > 0.5)], lone.predict(rows))
    assert list(models) == [(0, 0.25), (0, 0.75), (1, 0.25), (1, 0.75)]


def test_quantiles_are_drawn_as_a_fan_and_by_term(wages):
    models = pf.fit(wages, "wage ~ training", method=pf.Quantile([0.9, 0.1, 0.5]))
    for line, quantile in zip(models.plot(wages).lines, [0.1, 0.5, 0.9], strict=True):
        expected = models[quantile].predict({"training": line.get_xdata()})
        np.testing.assert_allclose(line.get_ydata(), expected)
    [line] = models.plot(terms="training").lines
    assert line.get_xydata().tolist() == [[own, *models[own].coef] for own in sorted(models)]
    with pytest.raises(pf.InputError, match="one numeric feature"):
        pf.fit(wages, "wage ~ training + tenure", method=pf.Quantile([0.1, 0.9])).plot(wages)


@pytest.mark.parametrize("method", METHODS)
def test_intervals_of_coefficients_cover(rng, method):
    x = rng.normal(size=(300, 200))
    y = x + rng.standard_t(3, x.shape)
    table = pf.fit(x.ravel(), y.ravel(), by=np.repeat(np.arange(300), 200), method=method).tidy()
    coverage = np.mean((table["lower"][1::2] < 1) & (table["upper"][1::2] > 1))
    assert 0.92 < coverage < 0.98 or (method == "median" and coverage > 0.95)  # a wide kernel


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: pf.Quantile(90), "between 0 and 1"),
        (lambda t: pf.Quantile([0.5, 0.5]), "each once"),
        (lambda t: pf.Huber(0), "above 0"),
        (lambda t: pf.fit(t, "wage ~ training | firm", method="huber"), "cannot absorb"),
        (lambda t: pf.fit(t, "wage ~ 1 | training ~ voucher", method="median"), "Two-stage"),
        (lambda t: pf.fit(t, "wage ~ training", method="huber", penalty="ridge"), "penalty"),
        (lambda t: pf.fit(t, "wage ~ training", method="huber", sd=1), "Use weights"),
        (lambda t: pf.fit(t, "wage ~ training", method="median", cov="HC1"), "not offered"),
        (lambda t: pf.fit(t, "wage + w ~ training", method=pf.Quantile([0.1, 0.9])), "one target"),
        (lambda t: pf.fit(t, "wage ~ w", method=pf.Quantile([0.1, 0.9]), window=9), "one quantile"),
        (lambda t: pf.fit(t, "wage ~ training", method="huber").update(t), "rows again"),
        (lambda t: pf.fit(np.eye(600), np.arange(600), method="median"), "up to 500 terms"),
    ],
)
def test_what_cannot_be_done_is_refused(wages, call, message):
    with pytest.raises(pf.InputError, match=message):
        call(wages)


def influence(model, *rows):
    table = model.check(*rows)
    return dict(zip(table["test"], table["advice"], strict=True)).get("influence")


@pytest.mark.parametrize("size", [1e3, 1e15])
def test_check_names_the_rows_that_decide_a_fit_though_they_hide_each_other(rng, size):
    x = rng.normal(size=500)
    y = x + rng.normal(size=500)
    assert influence(pf.fit(x, y), x, y) is None
    y[[3, 30, 300, 301]] = size
    model = pf.fit(x, y)
    assert model.diagnose(x, y)["cooks_distance"].max() < 1
    advice = influence(model, x, y)
    assert advice.startswith("4 rows decide this fit")
    assert all(f"row {row}" in advice for row in (3, 30, 300, 301))
    assert '"huber"' in advice and "far out in x" not in advice


def test_check_says_when_those_methods_would_not_help(wages):
    wages.loc[9, "training"] = 1e4
    wages.loc[[4, 76], "wage"] = 25
    for formula in "wage ~ training", "wage ~ training | worker":
        advice = influence(pf.fit(wages, formula), wages)
        assert "1 row decides this fit: row 9 of" in advice and "far out in x" in advice


def test_an_absorbed_factor_blames_the_rows_that_its_dummies_would(rng):
    table = pd.DataFrame({"x": rng.normal(size=100), "g": rng.choice(list("abc"), 100)})
    table["y"] = table.x + rng.normal(size=100) + 100 * (table.index == 50)
    for formula in "y ~ x | g", "y ~ x + g":
        assert influence(pf.fit(table, formula), table).startswith("1 row decides this fit: row 50")


@pytest.mark.parametrize(("count", "size"), [(1, 1e6), (1, 1e30), (3, 1e3), (2, 1e9)])
def test_check_names_rows_that_are_so_far_out_that_the_fit_passes_through_them(rng, count, size):
    x, y = rng.normal(size=(2, 100))
    y += 2 * x
    x[9 : 9 + count] = size
    advice = influence(pf.fit(x, y), x, y)
    assert advice.startswith(f"{count} row") and "row 9" in advice and "far out in x" in advice


@pytest.mark.parametrize(("count", "rows"), [(10, 100), (21, 1000), (90, 20_000)])
def test_check_counts_many_outliers_however_they_are_written(rng, count, rows):
    table = pd.DataFrame({"x": rng.normal(size=rows), "y": rng.normal(size=rows), "f": 1})
    table.loc[: count - 1, "y"] = 1e6
    assert influence(pf.fit(table, "y ~ x"), table).startswith(f"{count} rows decide")
    table = table[count - 1 :].assign(f=lambda own: np.where(own.y == 1e6, 2, 1))
    assert influence(pf.fit(table, "y ~ x", frequencies="f"), table).startswith("1 row decides")


@pytest.mark.filterwarnings("ignore::plumbfit.PlumbfitWarning")
@pytest.mark.parametrize("case", ["level of 1", "level of 3", "level of 5", "weights"])
def test_a_quantile_finds_little_in_noise_where_few_rows_carry_a_term(rng, case):
    found = []
    for _ in range(100):
        x, y, logs = rng.normal(size=(3, 1000))
        if case == "weights":
            model = pf.fit(x, y, method="median", weights=np.exp(3 * logs))
        else:
            model = pf.fit(1.0 * (np.arange(1000) < int(case[-1])), y, method=pf.Quantile(0.9))
        found.append(abs(model.coef[0]) > 2 * model.stderr[0])
    assert np.mean(found) <= 0.08


def test_the_command_line_lists_the_worst_rows_of_a_resistant_fit(rng, write, tmp_path):
    table = pd.DataFrame({"x": rng.normal(size=50), "y": rng.normal(size=50)})
    table.loc[[7, 20], "y"] = -90, 50
    pf.fit(table, "y ~ x", method="huber").save(tmp_path / "m.json")
    run = plumbfit("diagnose", tmp_path / "m.json", write(table.to_csv()), "--top", 2)
    assert [line.split(",")[0] for line in run.stdout.splitlines()[1:]] == ["8", "21"]
