import html
import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.contour import ContourSet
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
        f"drawn true,true,true\nscripts 0\noverflows false\nLeast squares fit of {HOSTILE[2]}"
    )
    assert all(text in seen for text in (HOSTILE[0], "Left out 1 row", '"twice" is determined by'))


def test_one_of_many_equally_good_curves_is_dotted():
    table = {"x": [1, 2, 3] * 2, "y": [1, 4, 9, 2, 5, 8]}
    model = pf.fit(table, "y ~ poly(x, 3)")
    [curve] = model.plot(table).lines
    x, y = curve.get_data()
    np.testing.assert_allclose(y, np.polyval([*model.coef[::-1], model.intercept], x))
    assert curve.get_linestyle() == ":"
    with pytest.raises(pf.InputError, match=r"or leave those rows out\.$"):
        model.plot({"x": [2.5], "y": [1]})
