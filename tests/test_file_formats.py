"""Compressed text, Feather, and the files of Stata, SPSS and SAS."""

import bz2
import gzip
import io
import lzma
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from truth import assert_same_model, plumbfit

import plumbfit as pf
from plumbfit.sources import arrow

FORMULA = "price ~ area + district + sold"


def zipped(contents, names=("in/a.csv", "__MACOSX/in/._a.csv", "README.txt")):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, contents)
    return stream.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": partial(pa.compress, codec="zstd", asbytes=True),
    "zip": zipped,
}
WRITERS = {
    "feather": pd.DataFrame.to_feather,
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": partial(pyreadstat.write_sav, compress=True),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_compressed_text_is_read_from_a_file_or_a_pipe_and_only_whole(houses, write, kind):
    packed = PACKERS[kind](houses.to_csv(index=False).encode())
    expected = pf.fit(houses, FORMULA, cov="HC1")
    assert_same_model(pf.fit(write(packed, f"a.{kind}"), FORMULA, cov="HC1"), expected)
    run = plumbfit("fit", "-", FORMULA, "--cov", "HC1", "--save", "-", input=packed, text=False)
    assert_same_model(pf.load(write(run.stdout, "m.json")), expected)
    with pytest.raises(pf.InputError, match="damaged or cut short"):
        pf.fit(write(packed[:-40], f"b.{kind}"), FORMULA)


def test_an_archive_of_two_tables_names_them(write):
    with pytest.raises(pf.InputError, match=r"a\.csv.*b\.csv"):
        pf.fit(write(zipped("y\n1\n", ["a.csv", "b.csv"]), "a.zip"), "y ~ 1")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_typed_file_is_read_in_parts_and_only_whole(houses, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(arrow, "BATCH_NUMBERS", 300)
    WRITERS[kind](houses, path := tmp_path / f"a.{kind}")
    assert_same_model(pf.fit(path, FORMULA), pf.fit(houses, FORMULA))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(pf.InputError, match="Cannot read"):
        pf.fit(path, FORMULA)


@pytest.mark.filterwarnings("ignore::plumbfit.PlumbfitWarning")
@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels_are_categories_in_the_order_of_their_codes(rng, tmp_path, kind):
    codes, ages = np.resize([3, 1, 2, 9], 80), rng.integers(18, 90, 80)
    frame = pd.DataFrame({"level": codes, "age": ages, "y": rng.normal(size=80)})
    labels = {1: "low", 2: "medium", 3: "high"}
    if kind == "sav":
        stored, refused, missing = frame, 9, {"missing_ranges": {"level": [9]}}
    else:
        stored = frame.assign(level=frame.level.astype(object).replace(9, "a"))
        refused, missing = "a", {"missing_user_values": {"level": ["a"]}}
    every = {"level": labels | {refused: "refused"}, "age": {89: "89 or older"}}
    WRITERS[kind](stored, path := tmp_path / f"a.{kind}", variable_value_labels=every, **missing)
    model = pf.fit(path, "y ~ level + age")
    assert list(model.names) == ["level[T.medium]", "level[T.high]", "age"]
    named = frame.assign(level=pd.Categorical(frame.level.map(labels), labels.values()))
    assert_same_model(model, pf.fit(named, "y ~ level + age"))
    by_label = pf.fit(path, "y ~ age", where="level == 'low'")
    assert_same_model(pf.fit(path, "y ~ age", where="level == 1"), by_label)


def test_sas():
    """ReadStat's own program wrote the file from these generated rows."""
    frame = pd.DataFrame({"x": range(8), "g": list("abababab"), "y": [1, 4, 2, 8, 5, 7, 3, 9]})
    path = Path(__file__).parent / "fixtures" / "generated.sas7bdat"
    assert_same_model(pf.fit(path, "y ~ x + g"), pf.fit(frame, "y ~ x + g"))


def test_codes_are_not_taken_for_labels_and_the_order_of_files_changes_no_term(rng, tmp_path):
    paths = [tmp_path / "a.dta", tmp_path / "b.dta"]
    for path, codes in zip(paths, [range(1, 9), [1, 4, 8]], strict=True):
        frame = pd.DataFrame({"e": np.resize(codes, 24), "y": rng.normal(size=24)})
        pyreadstat.write_dta(frame, path, variable_value_labels={"e": {1: "none", 8: "all"}})
    assert_same_model(pf.fit(paths, "y ~ e"), pf.fit(paths[::-1], "y ~ e"))
    with pytest.raises(pf.InputError, match="holds numbers, but is compared with the label"):
        pf.fit(paths, "y ~ I(e == 'all')").predict(frame)
