"""Certified values and real files, from the folder that PLUMBFIT_REFERENCE_DATA names."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from truth import digits, errors, exact_fit, parameters, plumbfit

import plumbfit as pf

NIST = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{i}" for i in range(1, 6)),
]
REAL = {
    "winequality-red.csv": {},
    "AirQualityUCI.csv": {"missing": "-200"},
    "SeoulBikeData.csv": {"encoding": "cp1252"},
    "auto-mpg.data": {
        "columns": "mpg,cylinders,displacement,horsepower,weight,acceleration,"
        "model_year,origin,car_name"
    },
    "Real estate valuation data set.xlsx": {},
    "penguins.csv": {},
    "Carseats.csv": {},
}


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def published(path):
    """(the rows, the certified values) in one of NIST's own files."""
    lines = path.read_text().splitlines()
    certified = [line.split() for line in lines[:60] if re.match(r"\s+B\d+\s", line)]
    names, coef, stderr = zip(*certified, strict=True)
    values = {"coef": coef, "stderr": stderr, "intercept": "B0" in names}
    return np.loadtxt(lines[60:]), values | {"degree": int(names[-1][1:])}


def nist_problem(reference, name):
    if (path := reference / f"nist/{name}.dat").exists():
        table, certified = published(path)
    else:
        certified = read_json(reference / "nist/certified.json")[name]
        table = np.loadtxt(reference / f"nist/{name}.csv", delimiter=",", skiprows=1)
    X = table[:, 1:] if name == "Longley" else table[:, 1:] ** np.arange(1, certified["degree"] + 1)
    return X, table[:, 0], certified


def real_problem(reference, name):
    expected = read_json(reference / "real/expected.json")[name]
    terms = (
        "C(origin)" if feature == "origin" else f"`{feature}`" for feature in expected["features"]
    )
    return reference / "real" / name, f"`{expected['target']}` ~ {' + '.join(terms)}", expected


@pytest.mark.parametrize("name", NIST)
def test_nist_reaches_the_float64_ceiling(reference, name):
    X, y, certified = nist_problem(reference, name)
    model = pf.fit(X, y, intercept=certified["intercept"])
    ceiling = digits(
        exact_fit(X, y, intercept=certified["intercept"]).parameters, certified["coef"]
    )
    assert digits(parameters(model), certified["coef"]) >= ceiling - 0.3
    assert digits(errors(model), certified["stderr"]) >= (7 if name == "Filip" else 12)


def test_a_published_file_is_understood():
    """SciPy's own tests bring one."""
    path = Path(scipy.__file__).parent / "stats/tests/data/nist_linregress/Norris.dat"
    if not path.exists():
        pytest.skip("this SciPy came without its test data")
    table, certified = published(path)
    assert (certified["intercept"], certified["degree"]) == (True, 1)
    assert digits(parameters(pf.fit(table[:, 1], table[:, 0])), certified["coef"]) >= 13


def test_nists_filip_as_a_formula(reference):
    X, y, certified = nist_problem(reference, "Filip")
    model = pf.fit({"x": X[:, 0], "y": y}, "y ~ poly(x, 10)")
    assert digits(parameters(model), certified["coef"]) >= 13.7
    assert digits(errors(model), certified["stderr"]) >= 13.7


@pytest.mark.parametrize("name", REAL)
def test_real_files_through_the_command_line(reference, name, tmp_path):
    path, formula, expected = real_problem(reference, name)
    flags = [f"--{option}={value}" for option, value in REAL[name].items()]
    run = plumbfit("fit", path, formula, "--json", "--save", tmp_path / "m.json", *flags)
    results = json.loads(run.stdout)
    assert (results["n_rows"], results["n_dropped"]) == (
        expected["rows"],
        expected["rows_in_file"] - expected["rows"],
    )
    assert [term["name"] for term in results["terms"]] == list(expected["coef"])
    assert (
        digits([term["estimate"] for term in results["terms"]], list(expected["coef"].values()))
        >= 12
    )
    assert (
        digits([term["stderr"] for term in results["terms"]], list(expected["stderr"].values()))
        >= 12
    )
    assert digits(results["r_squared"], expected["r_squared"]) >= 12
    assert len(pf.load(tmp_path / "m.json").predict(path, **REAL[name])) == expected["rows_in_file"]


@pytest.mark.parametrize(("method", "allowed"), [("gd", 1e-5), ("sgd", 0.5)])
@pytest.mark.parametrize("name", [*REAL, "Longley", "Norris", "Pontius", "Filip", "Wampler4"])
def test_descents_need_no_tuning(reference, name, method, allowed):
    data = (real_problem if name in REAL else nist_problem)(reference, name)[:2]
    exact, model = (pf.fit(*data, method=m, **REAL.get(name, {})) for m in ("exact", method))
    assert (np.abs(parameters(model) - parameters(exact)) / errors(exact)).max() <= allowed


def test_pearsons_points(reference):
    points, expected = (
        pd.read_csv(reference / "tls/pearson_york.csv"),
        read_json(reference / "tls/expected.json"),
    )
    york = pf.fit(points.x, points.y, method=pf.TotalLeastSquares(points.wx**-0.5, points.wy**-0.5))
    orthogonal = pf.fit(points.x, points.y, method="tls")
    for model, name, scaling in (
        (york, "pearson_york", "unscaled"),
        (orthogonal, "pearson_orthogonal", "scaled"),
    ):
        truth = expected[name]["high_precision"]
        assert digits(parameters(model), [truth["intercept"], truth["slope"]]) >= 12
        assert (
            digits(errors(model), [truth[f"se_intercept_{scaling}"], truth[f"se_slope_{scaling}"]])
            >= 12
        )
        assert digits(model.reduced_chi2, truth["chi2"] / 8) >= 12


AS_SAVED = [
    *("co2_mm_mlo_2018.txt", "co2_mm_mlo.csv", "kc_house_data.csv", "usgs_peaks.rdb"),
    *("F-F_Research_Data_Factors.CSV", "GLB.Ts+dSST.txt", "heathrowdata.txt", "oxforddata.txt"),
    *("sdg_08_10.tsv", "ames_train.csv", "world_bank_wdi.csv"),
    *("winequality-red.csv.zip", "auto2.dta", "electric.sav"),
]
# Neither names all its columns, so each is refused until the user does.
UNNAMED = {
    "co2_mm_mlo.txt": "year,month,date,average,trend,days,sd,uncertainty",
    "co2_mm_mlo_2020.csv": "year,month,decimal date,average,interpolated,days,sd,uncertainty",
}


@pytest.mark.parametrize("name", [*AS_SAVED, *UNNAMED])
def test_files_as_their_publishers_save_them(reference, name, parser):
    path = reference / "as_saved" / name
    expected = read_json(reference / "as_saved/expected.json")[name]
    options = expected["options"]
    if name in UNNAMED:
        with pytest.raises(pf.InputError, match="columns option"):
            pf.fit(path, expected["formula"], **options)
        options = options | {"columns": UNNAMED[name]}
    model = pf.fit(path, expected["formula"], **options)
    assert model.n_rows == expected["rows"]
    assert digits(parameters(model), expected["coef"]) >= 9
