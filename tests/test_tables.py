"""Tables of results in each format, the checks' advice, and the commands that print them."""

import csv
import io
import json
import re
from html.parser import HTMLParser

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from markdown_it import MarkdownIt
from sklearn import metrics
from truth import digits, plumbfit

import plumbfit as pf

FORMULA = "price ~ area + district"
HOSTILE = [
    "=1+1",
    "<script>a</script>",
    r"\input{x} & 5% $a_b$ #1 ~^",
    "a | *b* _c_ [d](e) `f`",
    "[x] -- y",
]


class Cells(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(markup)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_table_keeps_every_digit_in_each_library_and_file(houses, tmp_path):
    model = pf.fit(houses, FORMULA)
    table = model.tidy(0.9)
    assert table.columns == ["term", "estimate", "stderr", "t", "p", "lower", "upper"]
    assert (len(table), list(table["term"])) == (5, list(model.params))
    assert digits(table["lower"][1:], model.conf_int(0.9)[:, 0]) == 15
    for name in "t.csv", "t.parquet":
        table.save(tmp_path / name)
    frames = [
        table.to_polars().to_pandas(),
        pa.table(table).to_pandas(),
        pd.read_csv(tmp_path / "t.csv", engine="pyarrow"),
        pd.read_parquet(tmp_path / "t.parquet"),
    ]
    for frame in frames:
        assert frame.to_dict() == table.to_pandas().to_dict()
    with pytest.raises(pf.InputError, match="format"):
        table.save(tmp_path / "t.docx")


def test_names_and_labels_stay_text_in_each_format(rng, tmp_path):
    frame = pd.DataFrame(rng.normal(size=(30, 6)), columns=[*HOSTILE, "y"])
    model = pf.fit(frame, "y")
    for table in model.tidy(), pf.compare(dict.fromkeys(HOSTILE, model), stars=True):
        for extension in "csv", "md", "tex", "html":
            table.save(tmp_path / f"t.{extension}")
        read = {path.suffix: path.read_text("utf-8") for path in tmp_path.iterdir()}
        markdown = MarkdownIt("commonmark").enable("table").render(read[".md"])
        for markup in read[".html"], table._repr_html_(), markdown:
            assert set(HOSTILE) <= set(Cells(markup).texts)
            assert not Cells(markup).tags & {"script", "em", "a", "code"}
        cells = [cell for row in csv.reader(io.StringIO(read[".csv"])) for cell in row]
        assert "'=1+1" in cells
        assert "=1+1" not in cells
        assert r"\textbackslash{}input\{x\} \& 5\% \$a\_b\$ \#1 \textasciitilde{}" in read[".tex"]
        assert "{[}x{]} -{}- y" in read[".tex"]
        rows = [
            line
            for line in read[".tex"].splitlines()
            if line.endswith(r"\\") and "multi" not in line
        ]
        assert {len(re.split(r"(?<!\\)&", row)) for row in rows} == {len(table.columns)}


def test_latex_needs_no_package_for_quotes_or_greek():
    lines = pf.Table({"term": ['Δλ ≥ "a"'], "p": [1e-9]}).to_latex().splitlines()
    assert lines[4] == r"$\Delta$$\lambda$ $\ge$ \texttt{\char34}a\texttt{\char34} & $<0.0001$ \\"


def test_models_side_by_side():
    rows = {"x": [1, 2, 3, 4, 5, 6], "z": [0, 1, 0, 1, 1, 0], "y": [2.0, 4.5, 5.5, 8.5, 9.5, 12.5]}
    models = {"plain": pf.fit(rows, "y ~ x"), "robust": pf.fit(rows, "y ~ z + x", cov="HC1")}
    table = pf.compare(models, stars=True, digits=3)
    assert list(table["term"]) == ["Intercept", "", "x", "", "z", "", "Target", "n", "R²", "Errors"]
    slope, error = models["plain"].coef[0], models["plain"].stderr[0]
    assert list(table["plain"][2:]) == [
        f"{slope:.2f}***",
        f"({error:.3f})",
        "",
        "",
        "y",
        "6",
        f"{models['plain'].r_squared:.3f}",
        "classical",
    ]
    assert table["robust"][-1] == "HC1"
    assert f"${slope:.2f}{{}}^{{***}}$" in table.to_latex()
    assert "*" not in str(pf.compare(*models.values()))
    assert pf.compare(*models.values()).columns == ["term", "(1)", "(2)"]


def test_a_long_table_prints_its_ends_and_saves_it_all(houses, tmp_path):
    table = pf.fit(houses, FORMULA).diagnose(houses)
    table.save(tmp_path / "t.md")
    assert len(str(table).splitlines()) < 30
    assert len((tmp_path / "t.md").read_text().splitlines()) == 242


def test_diagnose_has_a_row_for_each_row_of_any_source(houses, write):
    houses.loc[3, "area"] = houses.loc[7, "price"] = np.nan
    houses.loc[9, "w"] = 0
    model = pf.fit(houses, FORMULA, weights="w")
    expected = model.diagnose(houses).to_pandas()
    assert list(np.flatnonzero(expected.leverage.isna())) == [3, 7, 9]
    assert digits(expected.leverage.sum(), 5) >= 12
    for rows in (
        write(houses.to_csv(index=False)),
        dd.from_pandas(houses, 4),
        iter([houses[:5], houses[5:]]),
    ):
        pd.testing.assert_frame_equal(model.diagnose(rows).to_pandas(), expected, rtol=1e-11)
    with pytest.raises(pf.InputError, match='need the column "w"'):
        model.diagnose(houses.drop(columns="w"))
    with pytest.warns(pf.PlumbfitWarning, match="not the 237 that the model was fitted on"):
        model.diagnose(houses.assign(price=houses.price + 9))


def test_a_row_with_a_frequency_is_diagnosed_as_each_of_its_copies(houses):
    repeated = houses.loc[houses.index.repeat(houses.rooms)]
    model, plain = pf.fit(houses, FORMULA, frequencies="rooms"), pf.fit(repeated, FORMULA)
    found = np.repeat(model.diagnose(houses).to_pandas().to_numpy(), houses.rooms, axis=0)
    assert digits(found, plain.diagnose(repeated).to_pandas()) >= 9
    tested = [0, 2, 3]
    assert (
        digits(model.check(houses)["statistic"][tested], plain.check(repeated)["statistic"][tested])
        >= 9
    )
    assert "no order" in model.check(houses)["advice"][1]
    assert digits(model.aic, plain.aic) >= 13


@pytest.mark.parametrize("options", [{"penalty": pf.Ridge(9)}, {"method": "tls"}])
def test_other_methods_have_residuals_but_no_leverage(houses, options):
    model = pf.fit(houses, "price ~ area", **options)
    with pytest.warns(pf.PlumbfitWarning, match="plain least squares"):
        table = model.diagnose(houses)
    assert digits(table["residual"], houses.price - model.predict(houses)) >= 9
    assert np.isnan([*table["leverage"], *model.check(houses)["p"], model.aic, model.sigma]).all()


@pytest.mark.parametrize("weights", [None, "w"])
def test_score_is_scikit_learns(houses, weights):
    model, rest = pf.fit(houses[:100], FORMULA + " + offset(rooms)", weights=weights), houses[100:]
    arguments = {
        "y_true": rest.price,
        "y_pred": model.predict(rest),
        "sample_weight": rest.get(weights),
    }
    measures = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    for rows in rest, dd.from_pandas(rest, 3):
        score = model.score(rows)
        assert (
            digits([score.rmse, score.mae, score["r_squared"]], [m(**arguments) for m in measures])
            >= 12
        )
        assert score.n_rows == 140
    rest = rest.replace("west", "south")
    with pytest.raises(pf.InputError, match="never saw"):
        model.score(rest)
    with pytest.warns(pf.PlumbfitWarning, match="cannot predict"):
        assert model.score(rest, unseen="nan").n_rows == (rest.district != "south").sum()


def test_each_failed_check_names_its_remedy(rng):
    x, noise = rng.uniform(1, 9, 400), rng.normal(size=400)
    cases = {
        "heteroskedasticity": (x + x * noise, 'cov="HC3"'),
        "autocorrelation": (x + np.repeat(noise[:40], 10), "cluster="),
        "curvature": (x**2 + noise, "poly("),
        "normality": (x + noise**3, "diagnose"),
    }
    for at, (test, (y, remedy)) in enumerate(cases.items()):
        table = pf.fit(x, y).check(x, y)
        assert (table["test"][at], table["p"][at] < 1e-4, remedy in table["advice"][at]) == (
            test,
            True,
            True,
        )
    assert all(
        advice.startswith("No sign")
        for advice in pf.fit(x, x + noise).check(x, x + noise)["advice"]
    )


@pytest.mark.parametrize(
    ("column", "code"), [("area", -999), ("area", -99.99), ("price", 99999), ("w", -200)]
)
def test_check_points_out_a_code_for_missing(houses, column, code):
    houses = houses.assign(rare=1.0 * (houses.index < 3))
    formula = "price ~ area + rooms + w + rare"
    assert len(pf.fit(houses, formula).check(houses)) == 4
    houses.loc[[5, 100, 230], column] = code
    table = pf.fit(houses, formula).check([houses[:50], houses[50:]])
    assert list(table["test"][4:]) == ["influence", "missing_code"]
    assert f'"{column}" holds {code} on 3 rows' in table["advice"][5]
    assert len(pf.fit(houses, formula, missing=code).check(houses)) == 4


def test_invert_says_when_a_reading_has_no_one_x(rng):
    x = np.linspace(-3, 3, 40)
    noise = rng.normal(size=40)
    with pytest.warns(
        pf.PlumbfitWarning, match="2 readings that the curve reaches twice, or never"
    ):
        found = pf.fit({"x": x, "y": x**2 + noise / 9}, "y ~ poly(x, 2)").invert([4, -5, np.nan])
    assert np.isnan(found).all()
    with pytest.warns(pf.PlumbfitWarning, match="too flat"):
        assert pf.fit(x, noise).invert(0.1)[1:] == (-np.inf, np.inf)
    saturating = pf.fit({"x": [1, 2, 4, 8, 16], "y": [5, 7.5, 8.8, 9.4, 9.7]}, "y ~ I(1 / x)")
    assert list(np.isnan(saturating.invert([8, 10.5])[0])) == [False, True]
    with pytest.warns(pf.PlumbfitWarning, match="well outside"):
        pf.fit(x, x + noise / 9).invert(50)
    with pytest.raises(pf.InputError, match="one numeric feature"):
        pf.fit(np.c_[x, noise], x).invert(1)
    with pytest.raises(pf.InputError, match="weights="):
        pf.fit(x, x + noise, weights=x + 4).invert(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("power", [0, 1, 2])
def test_invert_knows_where_the_standards_are_whatever_their_weights(power):
    x = np.arange(1.0, 11)
    hump = pf.fit({"x": x, "y": 12 * x - x**2 + x % 2 / 9}, "y ~ poly(x, 2)", weights=x**-power)
    for reading, at in (27, 3), (27, 9), (20.5, 3):
        with pytest.warns(pf.PlumbfitWarning, match="reaches twice"):
            assert np.isnan(hump.invert(reading, weights=at**-power)[0])
    x = np.array([1.0, 3, 10, 30, 100, 300, 1000])
    y = x * (1 - x / 2e4 + np.resize([0.001, -0.001], 7))
    for formula in "y ~ x", "y ~ poly(x, 2)":
        curve = pf.fit({"x": x, "y": y}, formula, weights=x**-power)
        found = curve.invert([100, 500, 850], weights=500**-power)[0]
        assert found == pytest.approx([100, 510, 880], rel=0.04)
    with pytest.warns(pf.PlumbfitWarning, match="well outside"):
        pf.fit(x, y, weights=x**-power).invert(9000, weights=9000**-power)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-12), (1.7e9, 1), (-5e3, -1e6)])
def test_invert_is_fiellers_interval_in_any_units(rng, shift, scale):
    x = np.linspace(1, 9, 20)
    y = 3 * x + rng.normal(size=20)
    plain, moved = pf.fit(x, y).invert([5, 40]), pf.fit(shift + scale * x, y).invert([5, 40])
    expected = np.sort(shift + scale * np.array(plain), axis=0)
    np.testing.assert_allclose(np.sort(moved, axis=0), expected, rtol=1e-9)


def test_the_commands_print_what_the_library_gives(houses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses.to_csv("h.csv", index=False)
    model = pf.fit("h.csv", FORMULA + " + w", where="rooms > 1")
    questions = "--test", "area = 3", "--test", "district", "--anova"
    run = plumbfit(
        "fit",
        "h.csv",
        FORMULA + " + w",
        "--where",
        "rooms > 1",
        *questions,
        "--check",
        "--save",
        "big.json",
        "-o",
        "t.tex",
    )
    answers = [model, model.test("area = 3", "district"), model.anova(), model.check("h.csv")]
    assert run.stdout == "\n\n".join(map(str, answers)) + "\n"
    assert (tmp_path / "t.tex").read_text() == model.tidy().to_latex()
    shown = json.loads(plumbfit("show", "big.json", *questions, "--json").stdout)
    assert shown["test"]["df"] == list(answers[1].df)
    assert shown["anova"] == answers[2].to_dict()
    assert plumbfit("show", "big.json", "--select", "bic").stdout == f"{model.select()}\n"
    shown = json.loads(plumbfit("show", "big.json", "--vcov", "--json").stdout)
    assert shown["vcov"]["w"] == list(model.vcov[-1])
    small = model.refit("~ area")
    run = plumbfit(
        "show",
        "big.json",
        "--formula",
        "price ~ area",
        "--save",
        "small.json",
        "--invert",
        "900",
        "--json",
    )
    assert json.loads(run.stdout)["invert"]["upper"] == [small.invert(900)[2]]
    assert (
        plumbfit("compare", "small.json", "big.json", "--stars").stdout
        == f"{pf.compare({'small': small, 'big': model}, stars=True)}\n"
    )
    assert (
        plumbfit("compare", "small.json", "big.json", "--anova").stdout
        == f"{pf.anova(small, model)}\n"
    )
    assert plumbfit("score", "big.json", "h.csv").stdout == f"{model.score('h.csv')}\n"
    assert plumbfit("check", "big.json", "h.csv").stdout == f"{answers[3]}\n"
    rows = model.diagnose("h.csv").to_pandas()
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(plumbfit("diagnose", "big.json", "h.csv").stdout)), rows
    )
    houses[:100].to_csv("a.csv", index=False)
    houses[100:].to_parquet("b.parquet")
    top = pd.read_csv(
        io.StringIO(
            plumbfit(
                "diagnose", "big.json", "a.csv", "b.parquet", "--top", 4, "--keep", "garden"
            ).stdout
        )
    )
    worst = rows.cooks_distance.nlargest(4).index
    assert (list(top.row), list(top.garden)) == (list(worst + 1), list(houses.garden[worst]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit h.csv price -o h.csv", "also an input"),
        ("fit h.csv price -o t.docx", "format"),
        ("fit h.csv price --test nothing --save new.json", "not a term"),
        ("fit h.csv price --animate a.gif", "goes with --method"),
        ("show m.json --cov classical", "goes with --formula"),
        ("show m.json --formula area --save m.json", "also an input"),
        ("diagnose m.json h.csv -o d.tex", "cannot be written"),
    ],
)
def test_a_command_that_is_refused_writes_nothing(houses, tmp_path, arguments, message):
    houses.to_csv(tmp_path / "h.csv", index=False)
    pf.fit(houses, FORMULA).save(tmp_path / "m.json")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = plumbfit(*arguments.split(), cwd=tmp_path)
    assert (run.returncode, run.stdout, message in run.stderr) == (1, "", True), run.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
