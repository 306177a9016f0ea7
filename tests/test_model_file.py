import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from truth import digits, errors

import plumbfit as pf
from plumbfit.model.file import checksum, loads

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
    for key, inner in (
        enumerate(value)
        if isinstance(value, list)
        else value.items()
        if isinstance(value, dict)
        else ()
    ):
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


@given(
    st.sampled_from(list(RECIPES)), st.integers(0, 10**6), st.sampled_from([*ODD_VALUES, "delete"])
)
def test_a_forged_file_is_refused_or_usable(name, where, value):
    record = json.loads((FIXTURES / f"v1-{name}.json").read_text())
    del record["checksum"]
    parent, key = (spots := list(places(record)))[where % len(spots)]
    parent.pop(key) if value == "delete" else parent.__setitem__(key, value)
    rows = generated()["x"] if name == "arrays" else generated()
    try:
        with np.errstate(all="ignore"):
            model = pf.Model(
                loads(json.dumps(record | {"checksum": checksum(record)}).encode(), "it")
            )
            assert "term" in model.summary()
            assert len(model.predict(rows)) == len(model.interval(rows)[0]) == 30
            model.update(rows, generated()["y"])
    except pf.PlumbfitError as error:
        assert str(error)


def test_a_model_is_immutable():
    model, _ = fitted("descent")
    with pytest.raises(AttributeError):
        model.intercept = 0
    for array in model.coef, model.stderr, model.history.cost:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
