"""Generated problems as hard as NIST's, and files as untidy as public ones, against fractions.

They stand in for `test_reference_data.py`, whose data is not in the repository.
"""

import json

import mpmath
import numpy as np
import pandas as pd
import pytest
from truth import digits, errors, exact_fit, fractions, parameters, plumbfit

import plumbfit as pf


def powers(x, degree):
    return x[:, None] ** np.arange(1, degree + 1)


def near_line(rng):
    x = rng.uniform(0, 1000, 36).round(1)
    return powers(x, 1), (x - 0.3 + rng.normal(size=36)).round(1)


def load_cell(rng):
    x = np.tile(np.arange(1, 21) * 15e4, 2)
    return powers(x, 2), (7e-7 * x - 3e-15 * x * x + rng.normal(0, 2e-4, 40)).round(5)


def tenth_degree(rng):
    x = rng.uniform(-8.8, -3.1, 82).round(9)
    return powers(x, 10), (0.85 + 0.06 * np.tanh(2 * (x + 6)) + rng.normal(0, 3e-3, 82)).round(4)


def trends(rng):
    year = np.arange(1990.0, 2006)
    levels, growth = np.array([[80, 2e5, 3e3, 2e3, 1e5], [2, 2e4, 100, 70, 1.4e3]])
    X = levels + np.outer(year - 1990, growth) + rng.normal(size=(16, 5)) * [1, 3e3, 7e2, 6e2, 200]
    return np.column_stack([X.round(1), year]), (6e4 + 700 * (year - 1990) + rng.normal(0, 300, 16))


def quintic(ratio, noise):
    def generate(rng):
        X = powers(np.arange(21.0), 5)
        basis = np.linalg.qr(np.column_stack([np.ones(21), X]))[0]
        draws = rng.normal(0, noise, 21)
        # Residuals that the terms cannot see, so that the coefficients stay small beside them.
        return X, 1 + X @ ratio ** np.arange(1, 6) + (draws - basis @ (basis.T @ draws)).round()

    return generate


def through_origin(count):
    return lambda rng: (powers(60.0 + np.arange(count), 1), 130.0 + np.arange(count))


PROBLEMS = {  # by the one of NIST's that each is like
    "Norris": near_line,
    "Pontius": load_cell,
    "NoInt1": through_origin(11),
    "NoInt2": through_origin(3),
    "Filip": tenth_degree,
    "Longley": trends,
    "Wampler1": quintic(1.0, 0),
    "Wampler2": quintic(0.1, 0),
    **{f"Wampler{3 + step}": quintic(1.0, 2e3 * 100**step) for step in range(3)},
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_hard_problems_have_the_digits_of_exact_arithmetic(rng, name):
    X, y = PROBLEMS[name](rng)
    intercept = not name.startswith("NoInt")
    model, exact = pf.fit(X, y, intercept=intercept), exact_fit(X, y, intercept=intercept)
    assert digits(parameters(model), exact.parameters) >= (9 if name == "Filip" else 13)
    if name not in ("Wampler1", "Wampler2"):  # which fit perfectly
        assert digits(errors(model), exact.stderr) >= (7 if name == "Filip" else 12)


def test_the_hardest_defeats_float64_and_loses_nothing_as_a_formula(rng):
    X, y = tenth_degree(rng)
    design = np.column_stack([np.ones(len(y)), X])
    assert np.linalg.cond(design) > 1e15
    exact = exact_fit(powers(fractions(X[:, 0]), 10), y)
    assert digits(np.linalg.lstsq(design, y)[0], exact.parameters) < 1
    model = pf.fit({"x": X[:, 0], "y": y}, "y ~ poly(x, 10)")
    assert digits(parameters(model), exact.parameters) >= 13.7
    assert digits(errors(model), exact.stderr) >= 13.7


def survey(rng):
    """Columns of very different sizes, two of them nearly alike, with gaps."""
    rows = 300
    density = rng.normal(0.9967, 0.002, rows).round(5)
    table = pd.DataFrame(
        {
            "density": density,
            "acid (°)": (4000 * (density - 0.995) + rng.normal(0, 0.3, rows)).round(1),
            "year": (2012.6 + rng.random(rows)).round(3),
            "weight": rng.integers(1600, 5200, rows).astype(float),
            "place": rng.choice(["Köln", "No Holiday", "south"], rows),
        }
    )
    table["y"] = (table.weight / 900 - 99 * density + rng.normal(size=rows)).round(2)
    table.loc[[17, 250], "weight"] = np.nan
    return table


FORMULA = "y ~ density + `acid (°)` + year + weight + place"
SAVED = {  # (how pandas writes it, how it is read)
    "semicolons": ({"sep": ";", "quoting": 2}, {}),
    "decimal commas": ({"sep": ";", "decimal": ",", "na_rep": "-200"}, {"missing": "-200"}),
    "cp1252": ({"encoding": "cp1252", "lineterminator": "\r\n"}, {"encoding": "cp1252"}),
    "spaces": (
        {"sep": " ", "header": False, "na_rep": "?"},
        {"columns": "density,acid (°),year,weight,place,y"},
    ),
    "workbook": (None, {}),
    "NA": ({"na_rep": "NA"}, {}),
    "row names": ({"index": True, "quoting": 2}, {}),
}


def saved_survey(rng, name, folder):
    table, (writing, reading) = survey(rng), SAVED[name]
    if writing is None:
        table.to_excel(path := folder / "t.xlsx", index=False)
    else:
        table.to_csv(path := folder / "t.txt", **{"index": False} | writing)
    return table.dropna(), path, reading


@pytest.mark.parametrize("name", SAVED)
def test_untidy_files_through_the_command_line(rng, name, tmp_path):
    table, path, reading = saved_survey(rng, name, tmp_path)
    flags = [f"--{option}={value}" for option, value in reading.items()]
    run = plumbfit("fit", path, FORMULA, "--json", "--save", tmp_path / "m.json", *flags)
    results = json.loads(run.stdout)
    exact = exact_fit(
        pd.get_dummies(table.drop(columns="y"), drop_first=True, dtype=float), table.y
    )
    assert (results["n_rows"], results["n_dropped"]) == (298, 2)
    assert digits([term["estimate"] for term in results["terms"]], exact.parameters) >= 12
    assert digits([term["stderr"] for term in results["terms"]], exact.stderr) >= 12
    assert len(pf.load(tmp_path / "m.json").predict(path, **reading)) == 300


@pytest.mark.parametrize(("method", "allowed"), [("gd", 1e-5), ("sgd", 0.5)])
@pytest.mark.parametrize("name", [*SAVED, "Longley", "Norris", "Pontius", "Filip", "Wampler4"])
def test_descents_need_no_tuning(rng, name, method, allowed, tmp_path):
    if name in SAVED:
        _, path, reading = saved_survey(rng, name, tmp_path)
        data = path, FORMULA
    else:
        data, reading = PROBLEMS[name](rng), {}
    exact, model = (pf.fit(*data, method=own, **reading) for own in ("exact", method))
    assert (np.abs(parameters(model) - parameters(exact)) / errors(exact)).max() <= allowed


def test_yorks_line_with_noise_that_spans_powers_of_ten(rng):
    x_sd, y_sd = np.geomspace(0.03, 1, 10), np.geomspace(1, 0.04, 10)
    true_x = np.linspace(0, 7, 10)
    x, y = rng.normal(true_x, x_sd), rng.normal(5.5 - true_x / 2, y_sd)
    model = pf.fit(x, y, method=pf.TotalLeastSquares(x_sd, y_sd))

    def chi2(level, slope):
        rows = (map(mpmath.mpf, row) for row in zip(x, y, x_sd, y_sd, strict=True))
        return sum((b - level - slope * a) ** 2 / (t**2 + (slope * s) ** 2) for a, b, s, t in rows)

    with mpmath.workdps(50):
        least = mpmath.findroot(
            lambda *at: [mpmath.diff(chi2, at, order) for order in ((1, 0), (0, 1))], (5.5, -0.5)
        )
        assert digits(parameters(model), list(map(float, least))) >= 12
        assert digits(model.reduced_chi2, float(chi2(*least)) / 8) >= 12
