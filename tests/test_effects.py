"""Absorbed effects give what dummies give."""

import datetime
import json
import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from panels import dummy_slopes, panel, with_dummies, without_singletons
from truth import assert_same_model, digits, plumbfit

import plumbfit as pf
from plumbfit.moments import changed
from plumbfit.solvers.effects import gradients

TWO = "y ~ x + z | unit + firm"


@pytest.fixture
def table(rng):
    return panel(rng)


def assert_like_dummies(model, expected, least=11):
    places = [expected.names.index(name) for name in model.names]
    assert digits(model.coef, expected.coef[places]) >= least
    assert digits(model.stderr, expected.stderr[places]) >= least
    assert (model.n_rows, model.df_resid) == (expected.n_rows, expected.df_resid)
    for name in "rss", "sigma", "r_squared", "adj_r_squared", "log_likelihood", "aic":
        assert digits(getattr(model, name), getattr(expected, name)) >= least


@pytest.mark.parametrize(("level_size", "least"), [(1, 14), (1e6, 14), (1e9, 11)])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("firms", "count"), [("at random", 12), ("in turn", 150), ("in a chain", 140)]
)
def test_slopes_are_exact(rng, firms, count, weights, level_size, least):
    table = panel(rng, 900, 220, firms, count, level_size)
    for factors in ["unit", "firm"], ["unit", "firm", "year"]:
        model = pf.fit(table, f"y ~ x + z | {' + '.join(factors)}", weights=weights)
        assert digits(model.coef, dummy_slopes(table, ["x", "z"], factors, weights)) >= least


def test_slopes_are_exact_on_a_long_chain_by_either_route(rng, monkeypatch):
    table = panel(rng, 9000, 1500, "in a chain", 900, 1e6)
    truth = dummy_slopes(table, ["x", "z"], ["unit", "firm"])
    assert digits(pf.fit(table, TWO).coef, truth) >= 14
    monkeypatch.setattr(gradients, "_MOST_FILL", 0)
    assert digits(pf.fit(table, TWO).coef, truth) >= 14
    monkeypatch.setattr(gradients, "MOST_STEPS", 20)
    with pytest.raises(pf.ConvergenceError, match="did not converge"):
        pf.fit(table, TWO)


def test_nearly_collinear_terms_and_timestamps_keep_their_digits(table):
    table = table.assign(z=table.x + 1e-7 * table.z, t=1.7e9 + table.w)
    for terms in ["x", "z"], ["x", "t"]:
        model = pf.fit(table, f"y ~ {' + '.join(terms)} | unit + firm")
        assert digits(model.coef, dummy_slopes(table, terms, ["unit", "firm"])) >= 13


@pytest.mark.parametrize("seed", range(40))
def test_any_sparse_panel_in_any_batches(seed):
    """With singletons that make others, and with groups that no row links."""
    rng = np.random.default_rng(seed)
    table = panel(rng, 160, rng.integers(20, 70), count=rng.integers(2, 60))
    table["firm"] += 100 * (table.unit % rng.integers(1, 3))
    weights = {"weights": "w"} if seed % 2 else {}
    kept = without_singletons(table, ["unit", "firm"])
    expected = with_dummies(kept, "y ~ x + z + g | unit + firm", **weights)
    if expected.df_resid < 2:
        return
    shuffled = table.sample(frac=1, random_state=seed)
    cuts = [0, *np.sort(rng.integers(161, size=9)), 160]
    batches = (shuffled[start:stop] for start, stop in pairwise(cuts))
    model = pf.fit(batches, "y ~ x + z + g | unit + firm", **weights)
    assert model.n_singletons == len(table) - len(kept)
    assert_like_dummies(model, expected)
    np.testing.assert_allclose(model.predict(kept), expected.predict(kept), atol=1e-9)


@pytest.mark.parametrize(
    "factors",
    ["unit", "firm + unit", "unit + firm + year", "firm:year", "year + g + g:year + unit"],
)
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"frequencies": "f", "weights": "w"}])
def test_any_factors_and_weights(rng, factors, options):
    table = panel(rng, 600, 40)
    formula = f"y ~ x + poly(z, 2) + x:C(f) | {factors}"
    assert_like_dummies(pf.fit(table, formula, **options), with_dummies(table, formula, **options))


def test_a_row_that_stands_for_several_is_no_singleton(table):
    repeated = table.loc[table.index.repeat(table.f)]
    for options in {}, {"cluster": "firm"}, {"cov": "HC1"}:
        found = pf.fit(table, TWO, frequencies="f", **options)
        assert_same_model(found, pf.fit(repeated, TWO, **options), 11)


def test_two_disconnected_blocks_have_the_errors_of_dummies(rng):
    table = pd.DataFrame(
        {"a": np.arange(72) // 9, "x": rng.normal(size=72), "y": rng.normal(size=72)}
    )
    table["b"] = np.arange(72) % 3 + 3 * (table.a > 3)
    model = pf.fit(table, "y ~ x | a + b")
    assert model.df_resid == 72 - 1 - (8 + 6 - 2)
    assert_like_dummies(model, with_dummies(table, "y ~ x | a + b"))
    assert "2 disconnected groups" in model.summary()
    across = {"x": [0, 0], "a": [0, 0], "b": [1, 4]}
    with pytest.raises(pf.InputError, match=r"row 1 .* disconnected groups"):
        model.predict(across)
    assert np.isnan(model.predict(across, unseen="nan")).tolist() == [False, True]


def test_three_factors_can_be_disconnected_though_no_two_are(rng):
    table = pd.DataFrame({"age": rng.integers(8, size=300), "year": rng.integers(8, size=300)})
    table = table.assign(born=table.year - table.age, y=rng.normal(size=300))
    model = pf.fit(table, "y ~ 1 | age + year + born")
    new = {"age": [3, 3], "year": [4, 4], "born": [1, 2]}
    assert np.isnan(model.predict(new, unseen="nan")).tolist() == [False, True]


def test_effects_alone_predict_as_dummies_do(rng):
    table = pd.DataFrame({"a": rng.integers(4, size=90), "b": rng.integers(5, size=90)})
    table = table.assign(y=rng.normal(size=90), w=rng.uniform(1, 4, 90))
    model = pf.fit(table, "y ~ 1 | a + b", weights="w")
    expected = pf.fit(table, "y ~ C(a) + C(b)", weights="w")
    assert digits(model.predict(table[::-7]), expected.predict(table[::-7])) >= 11
    assert (model.params, len(model.tidy()), model.vcov.shape) == ({}, 0, (0, 0))
    assert "Absorbed: a (4 levels), b (5 levels)" in model.summary()
    assert pf.fit(table, "y ~ 1 | a + b", cluster="a").df_resid == expected.df_resid


def test_the_table_of_effects_is_that_of_treatment_coding(rng):
    table = panel(rng, 600, 30).assign(t=lambda t: 1e6 + t.w)
    effects = pf.fit(table, "y ~ x + t | unit + g + firm").effects()
    expected = pf.fit(table, "y ~ 0 + C(unit) + g + C(firm) + x + t").params
    assert effects.columns == ["factor", "level", "estimate"]
    assert effects["level"][[0, 10, 30, 33]].tolist() == ["0", "10", "east", "0"]
    names = zip(effects["factor"], effects["level"], strict=True)
    own = [expected.get(f"{f}[{n}]", expected.get(f"{f}[T.{n}]", 0)) for f, n in names]
    np.testing.assert_allclose(effects["estimate"], own, rtol=1e-9, atol=1e-9)
    assert pf.fit(table, "y ~ x | g^year").effects()["level"][1] == "east:2002"


@pytest.mark.parametrize("scale", [1e-150, 1e-9, 1, 1e12, 1e150])
@pytest.mark.parametrize("firms", ["at random", "in a chain"])
def test_a_term_that_the_effects_determine_is_named(rng, scale, firms):
    table = panel(rng, 900, 120, firms, 60)
    fixed = scale * (np.sin(table.unit) + np.sqrt(table.firm + 2) / 3)
    table = table.assign(fixed=fixed, mixed=fixed + scale * table.x, small=scale * table.z)
    model = pf.fit(table, "y ~ fixed + x + mixed + small | unit + firm", cluster="unit")
    assert model.dependent == ["fixed", "mixed"]
    assert '"fixed" is determined by the absorbed effects' in model.summary()
    expected = pf.fit(table, TWO, cluster="unit")
    assert digits(model.stderr[[1, 3]] * [1, scale], expected.stderr) >= 9
    kept = without_singletons(table, ["unit", "firm"])
    np.testing.assert_allclose(model.predict(kept), expected.predict(kept), atol=1e-8)
    with pytest.raises(pf.InputError, match="breaks that dependence"):
        model.predict(kept.assign(fixed=2 * kept.fixed))


def test_a_target_that_the_effects_determine_is_a_perfect_fit(table):
    model = pf.fit(table.assign(y=np.sin(table.unit) + table.firm / 7), TWO)
    assert (model.coef.tolist(), model.r_squared) == ([0, 0], 1)
    assert "perfect" in model.summary()


def test_levels_that_the_fit_lacks_are_not_predicted(table):
    table.loc[0, "unit"] = 777
    model = pf.fit(table, TWO)
    for unit, reason in (777, "removed as a singleton"), (778, "never saw"):
        new = table[5:8].assign(unit=[*table.unit[5:7], unit])
        with pytest.raises(pf.InputError, match=f'row 2 .*"unit" is "{unit}", .*{reason}'):
            model.predict(new)
        with pytest.warns(pf.PlumbfitWarning, match="NaN for 1 row"):
            assert np.isnan(model.predict(new, unseen="nan")).tolist() == [False, False, True]
    assert np.isnan(model.predict(table[5:6].assign(unit=np.nan))).all()
    assert "777" not in model.effects()["level"]
    assert model.score(table).n_rows == model.n_rows
    with pytest.warns(pf.PlumbfitWarning, match="no intervals"):
        assert np.isnan(model.interval(table[5:8])).all()


@pytest.mark.parametrize(("formula", "cov"), [(TWO, "HC1"), ("y ~ x + z | unit", "HC3")])
def test_the_errors_that_check_advises_can_be_had(table, rng, formula, cov):
    table["y"] += 50 * np.exp(table["x"] / table["x"].std()) * rng.normal(size=len(table))
    assert f'cov="{cov}"' in str(pf.fit(table, formula).check(table))
    assert np.isfinite(pf.fit(table, formula, cov=cov).stderr).all()


def test_residuals_without_leverage_are_not_called_standardized(table):
    for formula, is_standardized in (TWO, False), ("y ~ x | unit", True):
        axes = pf.fit(table, formula).plot(table, kind="qq")
        assert ("standardized" in axes.get_ylabel()) == is_standardized


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_residuals_and_with_one_factor_leverage(table, options):
    for formula, factors in (TWO, ["unit", "firm"]), ("y ~ x + g | unit", ["unit"]):
        kept = without_singletons(table, factors)
        found = pf.fit(table, formula, **options).diagnose(table).to_pandas()
        expected = with_dummies(kept, formula, **options).diagnose(kept).to_pandas()
        columns = 6 if len(factors) == 1 else 2
        np.testing.assert_allclose(
            found.iloc[kept.index, :columns], expected.iloc[:, :columns], atol=1e-9
        )
        assert found.drop(kept.index).isna().all(axis=None)
        assert found.iloc[:, columns:].isna().all(axis=None)
    for cov in "HC0", "HC1", "HC2", "HC3":
        model = pf.fit(table, formula, cov=cov, **options)
        assert_like_dummies(model, with_dummies(kept, formula, cov=cov, **options), 10)


def test_a_singleton_comes_back_with_an_update(table, tmp_path):
    first, second = table[::2], table[1::2]
    pf.fit(first, TWO, weights="w").save(tmp_path / "m.json")
    early = pf.load(tmp_path / "m.json")
    model = early.update(second)
    assert early.n_singletons > model.n_singletons
    assert_same_model(model, pf.fit(table, TWO, weights="w"))
    unweighted = pf.fit(first, TWO).update(second, weights="w")
    mixed = table.assign(w=table.w.where(table.index % 2 == 1, 1.0))
    assert_same_model(unweighted, pf.fit(mixed, TWO, weights="w"))
    again = pickle.loads(pickle.dumps(model))
    assert again.summary() == model.summary()
    np.testing.assert_allclose(again.effects()["estimate"], model.effects()["estimate"], atol=1e-12)


def test_a_file_for_sharing_has_no_level_and_no_singleton(table, tmp_path):
    table["unit"] = "patient " + table.unit.astype(str)
    model = pf.fit(table, TWO, cluster="unit", weights="w")
    model.save(path := tmp_path / "shared.json", effects=False)
    assert "patient" not in path.read_text()
    assert json.loads(path.read_text())["moments"][0]["rows"] == model.n_rows < len(table)
    shared = pf.load(path)
    assert shared.to_dict() == model.to_dict()
    pf.fit(table, TWO).save(path, effects=False)
    shared = pf.load(path)
    for use in shared.predict, shared.update, shared.diagnose, lambda _: shared.effects():
        with pytest.raises(pf.InputError, match="saved without its effects"):
            use(table)


SPELLINGS = {
    "floats": lambda unit: unit / 4 - 7,
    "far apart": lambda unit: unit * 10**9 + 5,
    "beyond floats": lambda unit: unit + 2**62,
    "text": lambda unit: "näme " + unit.astype(str),
    "plain text": lambda unit: "id" + unit.astype(str),
    "padded": lambda unit: unit.astype(str).str.zfill(4),
    "numbers and words": lambda unit: unit.astype(str).where(unit > 9, "n" + unit.astype(str)),
    "categories": lambda unit: ("c" + unit.astype(str)).astype("category"),
    "dates": lambda unit: unit.map(lambda n: datetime.date(2020, 1, 1) + datetime.timedelta(n)),
    "instants": lambda unit: pd.Timestamp("2020-01-01") + pd.to_timedelta(unit, "D"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_level_is_the_same_whatever_holds_it(table, tmp_path, spelling):
    expected = pf.fit(table, TWO, cluster="unit")
    table["unit"] = SPELLINGS[spelling](table.unit)
    table[1::4].to_csv(path := tmp_path / "part.csv", index=False)
    model = pf.fit(table[::4], TWO).update(path).update(pa.table(table[2::4]))
    model = pickle.loads(pickle.dumps(model)).update(pl.from_pandas(table[3::4]))
    assert digits(model.coef, expected.coef) >= 14
    assert model.df_resid == expected.df_resid
    assert_same_model(pf.fit(table, TWO, cluster="unit"), expected, 11)
    found = model.predict(path, unseen="nan")
    np.testing.assert_allclose(found, model.predict(table[1::4], unseen="nan"), atol=1e-9)


def test_levels_as_people_type_them(write):
    cells = ["2", "2.0", " 2 ", "007", "007", "7", "7", "NA", "", "TRUE", "true", "-9", "é", "é"]
    lines = (f"{n % 5},{n * n % 7},{cell}" for n, cell in enumerate(cells))
    path = write("y,x,g\n" + "\n".join(lines))
    model = pf.fit(path, "y ~ x | C(g)", missing=["NA", "-9"])
    assert model.effects()["level"].tolist() == ["007", "2", "7", "True", "é"]
    assert (model.n_rows, model.n_dropped) == (11, 3)
    rows = {"y": [1, 2, 3, 5], "x": [1, 3, 2, 7], "g": ["Acme", "Acme", "acme", "acme"]}
    with pytest.raises(pf.InputError, match="differ only by case"):
        pf.fit(rows, "y ~ x | g")
    assert len(pf.fit(rows, "y ~ x | C(g)").effects()) == 2


def test_other_methods_and_penalties_work_within_the_effects(rng):
    table = panel(rng, 600, 40)
    exact = pf.fit(table, TWO)
    for method in "gd", "sgd":
        gaps = pf.fit(table, TWO, method=method).coef - exact.coef
        assert (abs(gaps) < 0.5 * exact.stderr).all()
    within = pd.DataFrame({
        name: pf.fit(table, f"{name} ~ C(unit) + C(firm)").diagnose(table)["residual"]
        for name in "xzy"
    })  # fmt: skip
    for options in {"penalty": pf.Ridge(50)}, {"penalty": pf.Lasso(0.3)}, {"method": "tls"}:
        expected = pf.fit(within, "y ~ 0 + x + z", **options)
        assert digits(pf.fit(table, TWO, **options).coef, expected.coef) >= 9
    chosen = pickle.loads(pickle.dumps(pf.fit(table, TWO, penalty="ridge")))
    assert chosen.to_dict()["cross_validation"] == "generalised"
    assert (abs(chosen.coef - exact.coef) < exact.stderr).all()


def test_smaller_models_and_tables(table):
    model = pf.fit(table, "y ~ x + z + g + w | unit + firm")
    for formula in "~ . - g - w", TWO:
        assert_same_model(model.refit(formula), pf.fit(table, TWO))
    small = model.select()
    assert small.names == ["x", "z"]
    found, expected = (own.predict(table, unseen="nan") for own in (small, pf.fit(table, TWO)))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    kept = without_singletons(table, ["unit", "firm"])
    expected = with_dummies(kept, "y ~ x + z + g + w | unit + firm").anova()
    np.testing.assert_allclose(model.anova()["f"], expected["f"][2:], rtol=1e-9)
    assert digits(pf.anova(small, model)["f"][1], model.test("g", "w").statistic) >= 10
    with pytest.raises(pf.InputError, match="absorbed factor"):
        model.refit("y ~ x")
    rows = pf.compare(model, pf.fit(table, "y ~ x | firm")).to_pandas().set_index("term")
    assert rows.loc["unit effects"].tolist() == ["yes", "no"]
    assert rows.loc["Within R²"].iloc[0] == f"{model.within_r_squared:.3f}"


def test_a_dot_leaves_out_factors_and_instruments(table):
    own = table[["y", "x", "z", "w", "f", "unit", "firm"]]
    assert pf.fit(own, "y ~ . | unit + firm | z ~ w").names == ["x", "f", "z"]


def test_the_second_pass_in_pieces(table, monkeypatch):
    table["state"] = table.unit // 9
    expected = pf.fit(table, TWO, cluster=["state", "year"])
    monkeypatch.setattr(changed, "NUMBERS_AT_ONCE", 60)
    assert_same_model(pf.fit(table, TWO, cluster=["state", "year"]), expected, 11)


def test_memory_does_not_grow_with_the_rows(rng):
    batch = panel(rng, 20_000, 300)

    def peak(batches):
        tracemalloc.start()
        model = pf.fit((batch for _ in range(batches)), TWO)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert model.n_rows == batches * len(batch)
        return most

    peak(10)
    assert peak(120) < 1.6 * peak(20)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | w", {}, "alone in a level"),
        ("y ~ x | unit * firm", {}, "Absorbed factors are columns"),
        ("y ~ x | log(unit)", {}, "Absorbed factors are columns"),
        ("y ~ x | unit[z]", {}, "slope for each level"),
        ("y ~ x |", {}, "ends too soon"),
        ("y ~ x | unit | firm", {}, "instruments come last"),
        ("y ~ x | C(unit, base=1)", {}, "no base level"),
        ("y ~ x | units", {}, "no column"),
        (TWO, {"cov": "HC3"}, "one absorbed factor only"),
        ("y ~ x | unit", {"method": pf.TotalLeastSquares("w", 1)}, "cannot be absorbed"),
        ("y ~ x | unit", {"time": "year"}, "serve window, lag, diff"),
    ],
)
def test_what_has_no_meaning_is_refused(table, formula, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.fit(table, formula, **options)


def test_from_the_command_line(table, tmp_path):
    table.to_csv(tmp_path / "p.csv", index=False)
    flags = "--cluster unit --cluster year --effects e.csv --save m.json --report r.html --check"
    fitted = plumbfit("fit", "p.csv", TWO, *flags.split(), "--json", cwd=tmp_path)
    expected = pf.fit(table, TWO, cluster=["unit", "year"])
    results = json.loads(fitted.stdout)
    assert digits([term["stderr"] for term in results["terms"]], expected.stderr) >= 10
    assert results["n_singletons"] == expected.n_singletons
    effects = pd.read_csv(tmp_path / "e.csv").estimate
    np.testing.assert_allclose(effects, expected.effects()["estimate"], atol=1e-9)
    shown = plumbfit("show", "m.json", "--save", "s.json", "--no-effects", cwd=tmp_path)
    assert "Absorbed: unit" in shown.stdout
    assert "without its effects" in plumbfit("predict", "s.json", "p.csv", cwd=tmp_path).stderr


@pytest.mark.parametrize(("levels", "decades"), [(30, 8), (400, 3), (400, 8), (2500, 4)])
def test_light_rows_are_predicted_among_very_unequal_weights(levels, decades):
    """A chain of cells, each of which its own effects fit exactly."""
    rng, number = np.random.default_rng(1), np.arange(2 * levels)
    cells = pd.DataFrame({"u": number // 2, "f": (number + 1) // 2, "one": 1})
    cells[["mean", "e"]] = rng.normal(size=(len(cells), 2))
    cells["w"] = 10 ** rng.uniform(-decades, decades, len(cells))
    table = pd.concat([cells.assign(x=x, y=cells["mean"] + x * cells.e) for x in (1.0, -1.0)])
    for factors in "u + f", "u + f + one":
        model = pf.fit(table, f"y ~ x | {factors}", weights="w")
        assert digits(model.coef, [np.average(cells.e, weights=cells.w)]) >= 12
        expected = table["mean"] + model.coef[0] * table.x
        np.testing.assert_allclose(model.predict(table), expected, atol=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_slopes_are_exact_with_weights_of_two_far_sizes(seed):
    rng = np.random.default_rng(seed)
    table = panel(rng, 90, 20, "in a chain", 12).assign(w=rng.choice([1e-8, 1e8], 90))
    truth = dummy_slopes(table, ["x", "z"], ["unit", "firm"], "w")
    assert digits(pf.fit(table, TWO, weights="w").coef, truth) >= 12


def test_counting_too_many_effects_costs_no_term(rng):
    table = pd.DataFrame(np.indices((3, 3, 3)).reshape(3, -1).T, columns=list("ijt"))
    terms = [f"x{k}" for k in range(7)]
    table[terms] = rng.normal(size=(27, 7))
    model = pf.fit(table.assign(y=table[terms].sum(axis=1)), "y ~ . | i:t + j:t + i:j")
    assert digits(model.coef, np.ones(7)) >= 12
    assert model.df_resid == 0
    assert "terms and effects as rows" in model.summary()


def test_a_float32_level_is_the_number_that_it_shows(table):
    table["firm"] = table.firm / 10
    model = pf.fit(table[:200].astype({"firm": "f4"}), TWO).update(table[200:])
    assert model.df_resid == pf.fit(table, TWO).df_resid


def test_codes_that_lost_their_zeros_in_one_file(table, tmp_path):
    table["t"] = table.groupby("unit").cumcount()
    table[::2].assign(unit=table.unit.map("{:04}".format)).to_csv(tmp_path / "a.csv", index=False)
    table[1::2].to_csv(tmp_path / "b.csv", index=False)
    files = str(tmp_path / "?.csv")
    for formula, options in (TWO, {}), ("y ~ lag(x)", {"time": "t", "panel": "unit"}):
        with pytest.raises(pf.InputError, match=r'has both "00\d\d" and .*Pad them alike'):
            pf.fit(files, formula, **options)
    with pytest.warns(pf.PlumbfitWarning, match="cluster column has both"):
        pf.fit(files, "y ~ x", cluster="unit")


def test_an_event_study_leaves_out_its_reference_period(table):
    table["treated"] = table.unit % 2
    model = pf.fit(table, "y ~ treated:C(year, ref=2003) | unit + year")
    years = 2001, 2002, 2004, 2005
    terms = " + ".join(f"treated:I(year == {year})" for year in years)
    assert model.names == [f"treated:year[T.{year}]" for year in years]
    assert digits(model.stderr, pf.fit(table, f"y ~ {terms} | unit + year").stderr) >= 12


def test_a_frames_named_index_serves_as_columns(table):
    indexed = table[["y", "x", "z", "unit", "firm"]].set_index(["unit", "firm"])
    assert_same_model(pf.fit(indexed, "y ~ . | unit + firm"), pf.fit(table, TWO))
    assert pf.fit(indexed, "y").names == ["x", "z"]


def test_a_partial_plot_passes_through_the_means(rng):
    table, formula = panel(rng, 600, 30), "y ~ year + x | unit"
    ours, theirs = (
        own.plot(table, kind="partial", term="year").lines[-1].get_ydata()
        for own in (pf.fit(table, formula), with_dummies(table, formula))
    )
    assert digits(ours, theirs) >= 9
