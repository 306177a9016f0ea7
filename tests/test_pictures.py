import html
import os
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.contour import ContourSet
from PIL import Image
from scipy.stats import norm
from truth import digits, plumbfit

import plumbfit as pf


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def line(rng):
    x = rng.uniform(0, 2, 60)
    return x, 1.5 * x + 6 + rng.normal(size=60)


def test_the_points_with_the_fitted_line(line):
    model, (_, given) = pf.fit(*line), pyplot.subplots()
    ax = model.plot(*line, ax=given)
    assert ax is given
    assert digits(ax.collections[0].get_offsets(), np.transpose(line)) == 15
    x, y = ax.lines[0].get_data()
    assert digits(y, model.intercept + model.coef[0] * x) >= 14


def test_observed_against_predicted_and_residuals(houses):
    model = pf.fit(houses, "price")
    predicted = model.predict(houses)
    assert (
        digits(model.plot(houses).collections[0].get_offsets(), np.c_[predicted, houses.price])
        >= 14
    )
    assert np.allclose(
        model.plot(houses, kind="residuals").collections[0].get_offsets()[:, 1],
        houses.price - predicted,
    )


@pytest.mark.parametrize(
    "formula", ["price ~ sold", "log(price) ~ poly(area, 3)", "price ~ district", "price ~ 1"]
)
def test_curves_dates_and_categories_can_be_drawn(houses, formula):
    ax = pf.fit(houses, formula).plot(houses)
    ax.figure.canvas.draw()
    assert np.isfinite(ax.lines[0].get_xydata()).all()


def test_many_rows_become_a_density_that_counts_them_all(rng):
    x = np.sort(rng.lognormal(size=600_000))
    y = x + rng.normal(size=600_000)
    [mesh] = pf.fit(x, y).plot(x, y).findobj(QuadMesh)
    corners = mesh.get_coordinates()
    assert mesh.get_array().size < 300**2
    assert (
        mesh.get_array().filled(0) == np.histogram2d(y, x, [corners[:, 0, 1], corners[0, :, 0]])[0]
    ).all()


def test_runs_overlay_on_one_set_of_contours(line):
    models = [pf.fit(*line, method=method) for method in (pf.GradientDescent(0.1, 50), "sgd")]
    ax = models[1].plot(kind="path", ax=models[0].plot(kind="path"))
    assert len(ax.findobj(ContourSet)) == 1
    for drawn, model in zip(ax.lines, models, strict=True):
        assert (drawn.get_xydata() == model.history.parameters[:, ::-1]).all()
        assert (model.plot(kind="cost").lines[0].get_ydata() == model.history.cost).all()
    ring = ax.findobj(ContourSet)[0].get_paths()[6].vertices
    assert np.ptp([pf.cost(line[1], w * line[0] + b) for w, b in ring]) < 0.01


def test_total_least_squares_shows_right_angles_and_the_ordinary_fit(line):
    model = pf.fit(*line, method="tls")
    ax = model.plot(*line)
    segments = np.array(ax.findobj(LineCollection)[0].get_segments())
    assert np.allclose((segments[:, 1] - segments[:, 0]) @ [1, model.coef[0]], 0)
    assert digits(segments[:, 1, 1], model.predict(segments[:, 1, 0])) >= 13
    assert digits(ax.lines[0].get_ydata(), pf.fit(*line).predict(ax.lines[0].get_xdata())) >= 13


@pytest.mark.parametrize("kind", ["fit", "cost", "path", "cv", "pie"])
def test_a_picture_that_cannot_be_drawn_says_why(line, kind):
    with pytest.raises(pf.InputError):
        pf.fit(*line).plot(kind=kind)


HOSTILE = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror="document.title=1">',
    r"$\oops{$ 가격",
]


@pytest.fixture
def hostile(rng, tmp_path):
    table = pd.DataFrame(
        {HOSTILE[0]: rng.normal(size=30), "g": HOSTILE * 10, HOSTILE[2]: rng.normal(size=30)}
    )
    table.assign(twice=2 * table[HOSTILE[0]], hole=[np.nan, *range(29)]).to_csv(
        tmp_path / "t.csv", index=False
    )
    return tmp_path / "t.csv"


def test_names_stay_text_in_plots_and_notebooks(hostile, tmp_path):
    assert (
        plumbfit(
            "fit", hostile, HOSTILE[2], "--method", "gd", "--plot", tmp_path / "p.svg"
        ).returncode
        == 0
    )
    picture, view = (
        (tmp_path / "p.svg").read_text(encoding="utf-8"),
        pf.fit(hostile, HOSTILE[2])._repr_html_(),
    )
    for markup in picture, view:
        assert HOSTILE[2] in markup
        assert "<script" not in markup
        assert "<img" not in markup


def test_the_report_in_a_browser(hostile, tmp_path):
    browser = (
        shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs Chromium")
    )
    assert plumbfit("fit", hostile, HOSTILE[2], "--report", tmp_path / "r.html").returncode == 0
    (
        tmp_path / "frame.html"
    ).write_text("""<iframe src="r.html" width=375 height=700></iframe><pre></pre><script>
        onload = () => { const page = frames[0].document, root = page.documentElement;
          document.querySelector("pre").textContent = [
            "drawn " + [...page.images].map(image => image.naturalWidth > 0),
            "scripts " + page.scripts.length,
            "overflows " + (root.scrollWidth > root.clientWidth),
            page.title, page.body.innerText].join("\\n") }
        </script>""")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    command = [
        browser,
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "frame.html").as_uri(),
    ]
    run = subprocess.run(
        command + ["--no-sandbox"] * (os.geteuid() == 0),
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    seen = html.unescape(run.stdout.partition("<pre>")[2].partition("</pre>")[0])
    assert seen.startswith(
        "drawn true,true,true,true,true,true\nscripts 0\noverflows false\n"
        f"Least squares fit of {HOSTILE[2]}"
    )
    assert all(
        text in seen
        for text in (HOSTILE[0], "Left out 1 row", "heteroskedasticity", '"twice" is determined by')
    )


def test_one_of_many_equally_good_curves_is_dotted():
    table = {"x": [1, 2, 3] * 2, "y": [1, 4, 9, 2, 5, 8]}
    model = pf.fit(table, "y ~ poly(x, 3)")
    [curve] = model.plot(table).lines
    x, y = curve.get_data()
    np.testing.assert_allclose(y, np.polyval([*model.coef[::-1], model.intercept], x))
    assert curve.get_linestyle() == ":"
    with pytest.raises(pf.InputError, match=r"or leave those rows out\.$"):
        model.plot({"x": [2.5], "y": [1]})


def points_of(ax):
    return np.asarray(ax.collections[0].get_offsets())


def test_pictures_of_residuals_show_what_diagnose_gives(houses):
    model = pf.fit(houses, "price ~ area + district", weights="w")
    table = model.diagnose(houses)
    fitted, standardized = table["fitted"], table["standardized"]
    expected = {
        "residuals": np.c_[fitted, table["residual"] * np.sqrt(houses.w)],
        "scale": np.c_[fitted, np.sqrt(np.abs(standardized))],
        "leverage": np.c_[table["leverage"], standardized],
        "qq": np.c_[norm.ppf((np.arange(240) + 0.5) / 240), np.sort(standardized)],
    }
    for kind, points in expected.items():
        assert digits(points_of(model.plot([houses[:99], houses[99:]], kind=kind)), points) >= 10
    assert "without" in model.plot(houses.drop(columns="w"), kind="residuals").get_title("left")


def test_the_bands_are_the_intervals(line):
    model = pf.fit(*line, cov="HC1")
    ax = model.plot(*line, level=0.9)
    for band, kind in zip(ax.collections[1:], ["mean", "prediction"], strict=True):
        x, y = band.get_paths()[0].vertices.T
        assert np.abs(np.array(model.interval(x, 0.9, kind)) - y).min(axis=0).max() < 1e-12
    assert len(model.plot(*line, bands=False).collections) == 1
    assert len(pf.fit(*line, weights=line[0]).plot(*line).collections) == 2
    with pytest.raises(pf.InputError, match="no standard errors"):
        pf.fit(*line, penalty=pf.Ridge(1)).plot(*line, bands=True)
    with pytest.raises(pf.InputError, match="does not take bands"):
        model.plot(*line, kind="qq", bands=True)


def test_a_partial_plot_holds_the_other_terms_at_their_means(houses):
    houses = houses.assign(west=1.0 * (houses.district == "west"))
    model = pf.fit(houses, "price ~ poly(area, 2) + rooms + west")
    ax = model.plot(houses, kind="partial", term="area")
    x, y = ax.lines[0].get_data()
    held = {"rooms": houses.rooms.mean(), "west": houses.west.mean()}
    grid = pd.DataFrame({"area": x, **held})
    assert digits(y, model.predict(grid)) >= 12
    partial = model.predict(houses.assign(**held)) + houses.price - model.predict(houses)
    assert digits(points_of(ax), np.c_[houses.area, partial]) >= 11
    assert (
        digits(
            ax.collections[1].get_paths()[0].vertices[:, 1].max(),
            model.interval(grid, kind="mean")[1].max(),
        )
        >= 12
    )
    model = pf.fit(houses, "price ~ area + district")
    ax = model.plot(houses, term="district")
    levels = [text.get_text() for text in ax.get_xticklabels()]
    means = model.predict({"district": levels, "area": [houses.area.mean()] * 4})
    assert digits(ax.lines[0].get_ydata(), means) >= 12
    with pytest.raises(pf.InputError, match='"area", "district"'):
        model.plot(houses, kind="partial")


def test_the_command_adds_partial_plots_also_from_a_pipe(houses, tmp_path):
    flags = ["--plot", "p.svg", "--partial", "area", "--partial", "district", "--where", "rooms>1"]
    text = houses.to_csv(index=False)
    run = plumbfit("fit", "-", "price ~ ns(area, 3) + district", *flags, input=text, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert (tmp_path / "p.svg").read_text("utf-8").count("With the other terms held") == 2


def test_the_coefficient_plot_says_what_it_leaves_out(rng):
    X = rng.normal(size=(99, 40))
    model = pf.fit(np.c_[X, X[:, 0]], rng.normal(size=99))
    assert "30 largest of 41" in model.plot().get_title("left")
    ax = model.plot(terms=["x3", "x40"])
    assert [text.get_text() for text in ax.get_yticklabels()] == ["x3", "x40 (dependent)"]
    assert all(words in ax.get_title("left") for words in ("2 of 41", "intercept is not shown"))


def test_an_animation_ends_on_the_fitted_line(line, tmp_path):
    model = pf.fit(*line, method=pf.GradientDescent(0.1, 6))
    frames = model.plot(*line, kind="animation")
    frames.save(tmp_path / "a.gif", writer="pillow", dpi=30)
    left, right = pyplot.gcf().axes
    x, y = left.lines[0].get_data()
    assert digits(y, model.predict(x)) >= 13
    assert digits(right.lines[-1].get_xydata()[1:], model.history.parameters[1:, ::-1]) == 15
    assert Image.open(tmp_path / "a.gif").n_frames == 7


@pytest.mark.parametrize("method", [pf.GradientDescent(0.6), pf.SGD(learning_rate=1e30)])
def test_a_diverging_run_is_drawn_from_its_error(line, method):
    with pytest.raises(pf.DivergenceError) as caught:
        pf.fit(*line, method=method)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.plot().lines[0].get_ydata()[:3] == error.history.cost[:3]).all()
    error.plot(kind="path").figure.canvas.draw()


def test_the_command_draws_a_diverging_run_and_still_fails(line, tmp_path):
    pd.DataFrame({"x": line[0], "y": line[1]}).to_csv(tmp_path / "t.csv", index=False)
    flags = "--method gd --learning-rate 0.6 --plot p.svg --animate a.gif --save m.json"
    run = plumbfit("fit", "t.csv", "y", *flags.split(), cwd=tmp_path)
    assert (run.returncode, "diverges" in run.stderr) == (1, True)
    assert "Cost against step" in (tmp_path / "p.svg").read_text()
    assert Image.open(tmp_path / "a.gif").n_frames > 10
    assert not (tmp_path / "m.json").exists()


def test_legends_tell_runs_apart(line):
    _, ax = pyplot.subplots()
    for size in 4, None, None:
        pf.fit(*line, method=pf.SGD(learning_rate=0.01, epochs=2, batch_size=size)).plot(ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "SGD, rate 0.01, batch 4, 2 epochs",
        "SGD, rate 0.01, batch 32, 2 epochs",
        "SGD, rate 0.01, batch 32, 2 epochs (2)",
    ]
