"""Groups, targets, windows, validation and merging, from the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from truth import assert_same_model, plumbfit, python

import plumbfit as pf

FORMULA = "price ~ area"


@pytest.fixture
def houses(houses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses = houses.sort_values("sold").reset_index(drop=True)
    houses.to_csv("h.csv", index=False)
    houses[:100].to_csv("a.csv", index=False)
    houses[100:].to_csv("b.csv", index=False)
    return houses


def printed(*arguments, **options):
    run = plumbfit(*arguments, **options)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_groups_are_fitted_updated_shown_and_predicted(houses, tmp_path):
    by = "--by", "district", "--by", "garden"
    expected = pf.fit(houses, FORMULA, by=["district", "garden"])
    printed("fit", "a.csv", FORMULA, *by, "--save", "m.json")
    text = printed("fit", "b.csv", "--update", "m.json", "-o", "terms.csv", "--plot", "p.svg")
    assert "by district, garden: 8 groups of 240 rows" in text
    assert "Köln, no" in (tmp_path / "p.svg").read_text()
    terms = pd.read_csv("terms.csv")
    assert list(terms) == expected.tidy().columns
    np.testing.assert_allclose(terms.stderr, expected.tidy()["stderr"], rtol=1e-12)
    shown = json.loads(printed("show", "m.json", "--json"))
    assert shown["models"]["n_rows"] == expected.n_rows.tolist()
    predicted = pd.read_csv(io.StringIO(printed("predict", "m.json", "h.csv", "--keep", "garden")))
    np.testing.assert_allclose(predicted.prediction, expected.predict(houses), rtol=1e-12)
    printed("show", "m.json", "--key", "west", "--key", "no", "--save", "one.json")
    assert_same_model(pf.load("one.json"), expected["west", "no"])


def test_targets_are_validated_merged_and_predicted(houses):
    for part in "ab":
        printed(
            "fit", f"{part}.csv", "price + w ~ area", "--validate", "4", "--save", f"{part}.json"
        )
    merged = json.loads(printed("merge", "?.json", "--save", "all.json", "--json"))
    expected = pf.fit(houses, "price + w ~ area", validate=4)
    np.testing.assert_allclose(merged["models"]["cv_rmse"], expected.cv_rmse, rtol=1e-11)
    predicted = pd.read_csv(io.StringIO(printed("predict", "all.json", "h.csv")))
    assert list(predicted) == ["price", "w"]
    np.testing.assert_allclose(predicted, expected.predict(houses), rtol=1e-11)


def test_windows_are_written_from_a_pipe_with_kept_columns(houses, tmp_path):
    flags = "--window", "90d", "--time", "sold", "--by", "garden", "--min-rows", "6"
    expected = pf.fit(
        houses, "price ~ area + district", window="90d", time="sold", by="garden", min_rows=6
    )
    rows = houses.to_csv(index=False)
    text = printed("fit", "-", "price ~ area + district", *flags, "--keep", "sold", input=rows)
    found = pd.read_csv(io.StringIO(text), parse_dates=["sold"])
    assert (found.pop("sold") == houses.sold).all()
    np.testing.assert_allclose(found, expected.to_pandas(), rtol=1e-12)
    printed("fit", "h.csv", FORMULA, "--window", "30", "-o", "w.parquet", "--plot", "w.svg")
    assert "Windows of 30 rows, with 95% bands" in (tmp_path / "w.svg").read_text()
    as_json = json.loads(printed("fit", "h.csv", FORMULA, "--window", "30", "--json", "-o", "w.md"))
    assert as_json["area"][29:] == pd.read_parquet("w.parquet").area[29:].tolist()
    assert "area_stderr" in (tmp_path / "w.md").read_text()


@pytest.mark.parametrize("window", ["500", "expanding"])
def test_the_memory_of_windows_does_not_grow_with_the_rows(rng, tmp_path, window):
    code = """
import re, sys
from plumbfit.cli import main
try:
    main()
finally:
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""
    if not (tmp_path / "/proc/self/status").exists():
        pytest.skip("the system does not report peak memory")
    part = pd.DataFrame(rng.normal(size=(250_000, 3)), columns=["x", "z", "y"])
    peaks = []
    for copies in 1, 4, 16:  # the first may compile
        pd.concat([part] * copies).to_parquet(tmp_path / "t.parquet", row_group_size=50_000)
        flags = "--window", window, "-o", tmp_path / "out.parquet"
        run = python("-c", code, "fit", tmp_path / "t.parquet", "y", *flags)
        peaks.append(int(run.stderr.split()[-1]))
    assert peaks[2] < peaks[1] + 60_000  # KiB; holding the results would take 200,000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "h.csv", FORMULA, "--by", "garden", "--anova"), "--anova is for one model"),
        (("fit", "h.csv", "price + w ~ area", "--report", "r.html"), "--report is for one model"),
        (("fit", "h.csv", FORMULA, "--window", "9", "--save", "w.json"), "--save needs a model"),
        (("fit", "h.csv", FORMULA, "--keep", "sold"), "goes with --window"),
        (("fit", "h.csv", FORMULA, "--window", "9", "--keep", "area"), "its own column"),
        (
            ("fit", "b.csv", "a.csv", FORMULA, "--window", "9", "--time", "sold", "-o", "w.csv"),
            "of a.csv",
        ),
        (("show", "m.json", "--key", "maybe"), 'No model has the key "maybe"'),
        (("show", "m.json", "--vcov"), "pick one with --key"),
        (("diagnose", "m.json", "h.csv"), "holds 2 models"),
        (("predict", "m.json", "h.csv", "--interval", "0.9"), "is for one model"),
    ],
)
def test_what_cannot_be_honoured_is_refused_and_nothing_is_written(
    houses, tmp_path, arguments, message
):
    pf.fit(houses, FORMULA, by="garden").save("m.json")
    before = set(tmp_path.iterdir())
    run = plumbfit(*arguments)
    assert (run.returncode, run.stdout) == (1, "")
    assert message in run.stderr
    assert set(tmp_path.iterdir()) == before


def test_resistant_fits_are_made_diagnosed_drawn_and_predicted(houses, tmp_path):
    huber = pf.fit(houses, FORMULA, method=pf.Huber(1.1), cov="HC1")
    flags = "--method", "huber", "--c", "1.1", "--cov", "HC1", "--report", "r.html"
    assert "down-weighted" in printed("fit", "h.csv", FORMULA, *flags, "--save", "m.json")
    assert_same_model(pf.load("m.json"), huber, 12)
    weights = pd.read_csv(io.StringIO(printed("diagnose", "m.json", "h.csv"))).weight
    np.testing.assert_allclose(weights, huber.diagnose(houses)["weight"], rtol=1e-12)

    quantiles = pf.fit(houses, FORMULA, method=pf.Quantile([0.1, 0.9]))
    flags = "--quantile", "0.1,0.9", "--plot", "p.svg", "--save", "q.json"
    printed("fit", "-", FORMULA, *flags, input=(tmp_path / "h.csv").read_text())
    assert "The points and their quantiles" in (tmp_path / "p.svg").read_text()
    predicted = pd.read_csv(io.StringIO(printed("predict", "q.json", "h.csv")))
    assert list(predicted) == ["quantile_0.1", "quantile_0.9"]
    np.testing.assert_allclose(predicted, quantiles.predict(houses), rtol=1e-12)
    assert json.loads(printed("show", "q.json", "--key", "0.9", "--json"))["quantile"] == 0.9
