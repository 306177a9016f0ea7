import gzip
import json
import pickle
import re
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from truth import assert_same_model, digits, errors

import plumbfit as pf
from plumbfit.moments import scatter
from plumbfit.store.file import checksum, loads

# Written from `generated()`. Every later release must load these unchanged.
FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = json.loads((FIXTURES / "results-of-0.1.0.json").read_text())
RECIPES = {
    "formula": ("log(y) ~ poly(x, 2) + g + x:g + day", {"weights": "w", "missing": ["-200"]}),
    "robust": ("y ~ x + I(2 * x)", {"cluster": "g"}),
    "lasso": ("y", {"penalty": pf.Lasso()}),
    "descent": ("y ~ x", {"method": pf.GradientDescent(learning_rate=0.001, steps=5)}),
    "york": ("y ~ x", {"method": pf.TotalLeastSquares(x_sd="w", y_sd=1)}),
    "arrays": (None, {}),
}

PANEL_RECIPES = {  # of version 2 and later
    "effects": ("y ~ x | g:w + month(day)", {"weights": "w"}),
    "instruments": ("y ~ 1 | g | x ~ w + I(x > 7)", {"cluster": ["w", "x"]}),
    "lags": ("diff(y) ~ lag(x, 3)", {"time": "t", "cov": "HAC"}),
    "huber": ("y ~ x + g", {"method": pf.Huber(1.0), "weights": "w"}),
}


FAMILY_RECIPES = {  # likewise
    "groups": ("y ~ x + C(w)", {"by": "g"}),
    "targets": ("y + x ~ w + g", {"penalty": pf.Ridge(2.0)}),
    "robust-groups": ("y + w ~ x", {"by": "g", "cov": "HC1"}),
    "quantiles": ("y ~ x + g", {"method": pf.Quantile([0.3, 0.8])}),
}


def generated():
    row = np.arange(30)
    x, g = 3 + row * 7 % 11, np.array(["north", "east", "Köln"])[row % 3]
    day = np.datetime64("2024-01-01") + row**2
    return {
        "x": x,
        "g": g,
        "day": day,
        "w": 1 + row % 4,
        "y": 20.0 + 2 * x + row % 3 + row * row % 5,
    }


def panel():
    return generated() | {"t": np.datetime64("2024-01") + np.arange(30)}


def fitted(name):
    (request, options), table = RECIPES[name], generated()
    return (
        (pf.fit(table, request, **options), table)
        if request
        else (pf.fit(table["x"], table["y"]), table["x"])
    )


@pytest.mark.parametrize("name", RECIPES)
def test_saving_and_pickling_keep_every_bit(name, tmp_path):
    model, rows = fitted(name)
    model.save(tmp_path / "a.json")
    for copy in pf.load(tmp_path / "a.json"), pickle.loads(pickle.dumps(model)):
        assert copy.to_dict() == model.to_dict()
        assert (
            np.array([copy.predict(rows), *copy.interval(rows)]).tobytes()
            == np.array([model.predict(rows), *model.interval(rows)]).tobytes()
        )
        copy.save(tmp_path / "b.json")
        assert (tmp_path / "b.json").read_bytes() == (tmp_path / "a.json").read_bytes()


def assert_as_released(model, results):
    assert digits([model.intercept, *model.coef], results["parameters"]) >= 11
    found = np.array([*errors(model), model.alpha])
    np.testing.assert_allclose(
        found, np.array([*results["stderr"], results["alpha"]], float), 1e-10
    )


@pytest.mark.parametrize("name", RELEASED)
def test_version_1_models_open_and_update_as_in_their_release(name, tmp_path):
    stored, results = pf.load(FIXTURES / f"v1-{name}.json"), RELEASED[name]
    assert [stored.intercept, *stored.coef] == results["stored"]["parameters"]
    stored.save(tmp_path / "again.json")
    more = generated()
    more["y"] += np.arange(30) % 7 / 4
    if name == "units":
        more |= {"Intercept": more["w"], "x": [f"{x} kg" for x in more["x"]]}
    for model in stored, pf.load(tmp_path / "again.json"):
        assert_as_released(model, results["stored"])
        if "updated" in results:
            rows = (more["x"], more["y"]) if name == "arrays" else (more,)
            assert_as_released(model.update(*rows), results["updated"])


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("version", [1, 2])
def test_stored_files_open_whole(name, version):
    stored, (fresh, rows) = pf.load(FIXTURES / f"v{version}-{name}.json"), fitted(name)
    if (name, version) == ("lasso", 1):  # fitted by the rules of its day
        assert stored.penalty == pf.Lasso(stored.alpha, standardize=False)
        fresh = pf.fit(rows, "y ~ x + C(g, base='Köln') + day + w", penalty=stored.penalty)
    assert (stored.names, stored.dependent) == (fresh.names, fresh.dependent)
    assert stored.method == fresh.method
    assert digits(stored.predict(rows), fresh.predict(rows)) >= 12
    np.testing.assert_allclose(
        [*stored.stderr, stored.alpha, stored.cost],
        [*fresh.stderr, fresh.alpha, fresh.cost],
        rtol=1e-10,
    )


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v?-*.json")), ids=lambda path: path.name)
def test_a_formatter_that_writes_whole_floats_as_integers_does_no_harm(path, write):
    record = json.loads(path.read_text())
    text = re.sub(r"(?<=\d)\.0(?=,?\n)", "", json.dumps(record, indent=1, sort_keys=True))
    assert " 0,\n" in text
    assert pf.load(write(text, "m.json")).to_dict() == pf.load(path).to_dict()


def test_a_formatter_that_spells_out_large_floats_does_no_harm(rng, tmp_path):
    x = 1.7e18 + 1e9 * rng.normal(size=30)
    model = pf.fit(x, rng.normal(size=30), penalty=pf.Ridge(3e19))
    model.save(tmp_path / "m.json")
    text = (tmp_path / "m.json").read_text()
    spelled = re.sub(r"[\d.]+e\+1\d", lambda match: f"{Decimal(match[0]):f}", text)
    assert "30000000000000000000" in spelled
    (tmp_path / "m.json").write_text(spelled)
    assert pf.load(tmp_path / "m.json").to_dict() == model.to_dict()


def test_the_file_does_not_grow_with_the_rows(rng, tmp_path):
    x, y, w = rng.uniform(1, 2, (3, 50_000))
    replay = pf.SGD(learning_rate=0.01, batches=[np.arange(50_000)])
    for options in (
        {"weights": w, "cluster": np.arange(50_000)},
        {"method": pf.TotalLeastSquares(w, w)},
        {"method": replay},
    ):
        pf.fit(x, x + y, **options).save(tmp_path / "m.json")
        assert (tmp_path / "m.json").stat().st_size < 2000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-200], "damaged"),
        (lambda text: text.replace('"rows": 30', '"rows": 31'), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "Upgrade"),
        (lambda text: "x,y\n1,2\n", "not a model file"),
        (lambda text: '{"terms": []}', "not a plumbfit model"),
        (lambda text: '{"a":' * 100_000, "damaged"),
    ],
)
def test_damage_is_reported(write, change, message):
    with pytest.raises(pf.InputError, match=message):
        pf.load(write(change((FIXTURES / "v1-formula.json").read_text()), "m.json"))


def places(value):
    if isinstance(value, list | dict):
        for key, inner in enumerate(value) if isinstance(value, list) else value.items():
            yield value, key
            yield from places(inner)


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    10**400,
    0.0,
    -1.5,
    1e308,
    "",
    "nan",
    "AAAAAAAAAAA=",
    "y ~ x",
    "y ~ open('f')",
    [],
    {},
    [[]],
    [0],
    ["x"],
    [1e308],
]


def forged(path, change):
    """A model from a stored file that was edited, and given a checksum to match."""
    record = json.loads(path.read_text())
    del record["checksum"]
    change(record)
    saved = loads(json.dumps(record | {"checksum": checksum(record)}).encode(), "it")
    return pf.Models(saved) if "parts" in record else pf.Model(saved)


def use(model, name):
    rows = generated()["x"] if name == "arrays" else generated()
    assert "term" in model.summary()
    assert len(model.predict(rows)) == len(model.interval(rows)[0]) == 30
    if name not in {"robust", "york"}:
        assert model.update(rows, generated()["y"]).n_rows > 30


def change_at_random(rng, record):
    spots = list(places(record))
    parent, key = spots[rng.integers(len(spots))]
    choice = rng.integers(len(ODD_VALUES) + 1)
    if choice == len(ODD_VALUES):
        del parent[key]
    else:
        parent[key] = ODD_VALUES[choice]


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("version", [1, 2])
def test_a_forged_file_is_refused_or_usable(name, version):
    path, rng = FIXTURES / f"v{version}-{name}.json", np.random.default_rng(0)

    use(forged(path, lambda record: None), name)
    usable = 0
    for _ in range(150):
        with suppress(pf.PlumbfitError), np.errstate(all="ignore"):
            use(forged(path, partial(change_at_random, rng)), name)
            usable += 1
    assert 3 <= usable <= 75


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("formula", lambda r: r["terms"].reverse(), "terms do not fit"),
        ("formula", lambda r: r["counts"]["levels"].clear(), "levels do not fit"),
        ("formula", lambda r: r["moments"][0]["frame"].pop(), "misshapen"),
        ("formula", lambda r: r["moments"][0]["labels"].remove(-1), "mislabelled"),
        ("arrays", lambda r: [p.pop() for p in r["solution"]["parameters"]], "do not fit"),
        ("arrays", lambda r: r["solution"].update(dependent=[1]), "dependent term is unknown"),
        ("arrays", lambda r: r["moments"][0].update(rows=-1), "out of range"),
        ("arrays", lambda r: r["keywords"].update(weights=3), "not a name"),
        ("robust", lambda r: r["solution"]["errors"]["matrix"].update(shape=[4, 1]), "misshapen"),
        ("lasso", lambda r: r["counts"]["target_buckets"].pop(), "buckets are missing"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(name, change, message):
    with pytest.raises(pf.InputError, match=message):
        forged(FIXTURES / f"v2-{name}.json", change)


def test_models_pickled_by_release_0_1_0_load_whole():
    """Each is stored with the results that it gave then."""
    stored = pickle.loads(gzip.decompress((FIXTURES / "v1-models.pickle.gz").read_bytes()))
    assert len(stored) == 5
    for model, released in stored.values():
        results = model.to_dict()
        assert set(released.pop("notices")) <= set(results["notices"])
        terms = zip(results["terms"], released.pop("terms"), strict=True)
        for found, expected in (results, released), *terms:
            for key, value in expected.items():
                assert found[key] == (
                    pytest.approx(value, 1e-11) if type(value) is float else value
                )


def test_a_model_is_immutable():
    model, _ = fitted("descent")
    with pytest.raises(AttributeError):
        model.intercept = 0
    for array in model.coef, model.stderr, model.history.cost:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_model_remembers_its_missing_markers(version, tmp_path):
    pf.load(FIXTURES / f"v{version}-formula.json").save(tmp_path / "m.json")
    rows = generated()
    rows["x"][3] = -200
    assert np.isnan(pf.load(tmp_path / "m.json").predict(rows)).nonzero()[0].tolist() == [3]


def test_version_1_notes_keep_whether_they_warn():
    def add_notes(record):
        record["census"]["notes"] = ["Skipped 1 line.", "Left out the totals row."]

    model = forged(FIXTURES / "v1-descent.json", add_notes)
    with pytest.warns(pf.PlumbfitWarning) as caught:
        model.update(generated())
    assert [str(warning.message) for warning in caught] == ["Left out the totals row."]


def test_an_edit_fails_the_checksum_of_version_2(write):
    text = (FIXTURES / "v2-formula.json").read_text().replace('"rows": 30', '"rows": 31')
    with pytest.raises(pf.InputError, match="checksum"):
        pf.load(write(text, "m.json"))


@pytest.mark.parametrize("name", PANEL_RECIPES)
def test_stored_panels_open_whole_and_forged_ones_do_no_harm(name):
    formula, options = PANEL_RECIPES[name]
    path, fresh = FIXTURES / f"v2-{name}.json", pf.fit(panel(), formula, **options)
    stored = pf.load(path)
    assert_same_model(stored, fresh, 11)
    assert stored.first_stage == pytest.approx(fresh.first_stage, nan_ok=True)
    expected = fresh.predict(panel(), unseen="nan")
    np.testing.assert_allclose(stored.predict(panel(), unseen="nan"), expected, rtol=1e-11)
    rng = np.random.default_rng(0)
    for _ in range(300):
        with suppress(pf.PlumbfitError), np.errstate(all="ignore"):
            model = forged(path, partial(change_at_random, rng))
            assert "fit of" in model.summary()
            assert len(model.predict(panel(), unseen="nan")) == 30
            assert model.update(panel()).n_rows > 30


@pytest.mark.parametrize("name", FAMILY_RECIPES)
def test_stored_families_open_whole_and_forged_ones_do_no_harm(name):
    formula, options = FAMILY_RECIPES[name]
    path, fresh = FIXTURES / f"v2-{name}.json", pf.fit(generated(), formula, **options)
    stored = pf.load(path)
    assert list(stored) == list(fresh)
    for key in fresh:
        assert_same_model(stored[key], fresh[key], 11)
    np.testing.assert_allclose(stored.predict(generated()), fresh.predict(generated()), rtol=1e-11)
    rng = np.random.default_rng(0)
    for _ in range(300):
        with suppress(pf.PlumbfitError), np.errstate(all="ignore"):
            models = forged(path, partial(change_at_random, rng))
            assert "fits of" in models.summary()
            assert all(model.summary() for model in models.values())
            assert len(models.predict(generated(), unseen="nan")) == 30
            assert models.update(generated()).n_rows.sum() > 30


def test_a_saved_model_of_many_levels_predicts_with_no_factorisation(rng, tmp_path, monkeypatch):
    rows = {"g": np.arange(3000) % 600, "x": rng.normal(size=3000), "y": rng.normal(size=3000)}
    rows["h"] = np.sqrt(rows["g"])
    model = pf.fit(rows, "y ~ x + C(g) + h", cov="HC1")
    assert "absorb it, which is far quicker: y ~ x | g" in " ".join(model.summary().split())
    model.save(tmp_path / "m.json")
    with monkeypatch.context() as patch:
        patch.setattr(scatter, "eliminate", None)
        stored = pf.load(tmp_path / "m.json")
        assert (stored.predict(rows) == model.predict(rows)).all()
    with pytest.raises(pf.InputError, match="breaks that dependence"):
        stored.predict(rows | {"h": rows["h"] + 1})
    with pytest.raises(pf.InputError, match=r"Absorb it, as in y ~ x \| g"):
        pf.fit({"g": np.arange(6000), "y": np.arange(6000)}, "y ~ C(g)")
