"""Inference claims only what the data supports, and intervals cover what they say."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from truth import digits, errors

import plumbfit as pf

ROBUST = ["HC0", "HC1", "HC2", "HC3"]


@pytest.fixture
def noise(rng):
    """Generated: y depends on nothing, and g has 30 clusters of 8 rows."""
    return pd.DataFrame(
        {"x": rng.normal(size=240), "g": np.arange(240) % 30, "y": rng.normal(size=240)}
    )


@pytest.mark.parametrize("method", ["exact", "gd", "sgd"])
@pytest.mark.parametrize(("term", "clusters"), [("C(g)", 4), ("C(g)", 30), ("g", 2)])
def test_terms_that_span_their_clusters_have_no_errors(noise, term, clusters, method):
    table = noise.assign(g=noise.g % clusters)
    with pytest.warns(pf.PlumbfitWarning, match="fit a cluster on its own"):
        model = pf.fit(table, f"y ~ {term}", cluster="g", method=method)
    assert np.isnan([*model.stderr, *model.p_values, *model.conf_int().ravel()]).all()
    assert np.isnan([model.intercept_stderr, model.f_statistic]).all()
    assert "No standard error for" in model.summary()
    assert "no F test" in model.summary()


@pytest.mark.parametrize("labels", [lambda g: g, lambda g: "firm " + g.astype(str)])
def test_a_slope_within_clusters_keeps_its_error(noise, rng, labels):
    table = noise.assign(w=rng.uniform(1, 3, 240), firm=labels(noise.g))
    model = pf.fit(table, "y ~ x + C(g)", cluster="firm", weights="w")
    peer = smf.wls("y ~ x + C(g)", table, weights=table.w)
    truth = peer.fit(cov_type="cluster", cov_kwds={"groups": table.g}).bse["x"]
    assert digits(model.stderr[0], truth) >= 10
    assert np.isnan(model.stderr[1:]).all()
    with pytest.warns(pf.PlumbfitWarning, match="interval is NaN for 240 rows"):
        assert np.isnan(model.interval(table, kind="mean")).all()


@pytest.mark.parametrize(("treated", "known"), [(1, False), (2, True)])
def test_one_treated_cluster_gives_no_error(noise, treated, known):
    model = pf.fit(noise.assign(d=1.0 * (noise.g < treated)), "y ~ x + d", cluster="g")
    assert np.isfinite(errors(model)).tolist() == [True, True, known]


def test_more_terms_than_clusters_keep_their_errors(rng):
    model = pf.fit(rng.normal(size=(200, 9)), rng.normal(size=200), cluster=np.arange(200) % 5)
    assert np.isfinite(model.stderr).all()
    assert np.isnan(model.f_statistic)


@pytest.mark.parametrize("clusters", [19, 20])
def test_few_clusters_are_called_optimistic(noise, clusters):
    summary = pf.fit(noise, "y ~ x", cluster=np.arange(240) % clusters).summary()
    assert ("optimistic" in summary) == (clusters < 20)


@pytest.mark.parametrize("cov", ROBUST)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_term_that_rests_on_one_row_has_no_robust_error(noise, rng, cov, weighted, tmp_path):
    table = noise.assign(lone=np.eye(240)[3], w=rng.uniform(0.1, 9, 240) if weighted else 1.0)
    with pytest.warns(pf.PlumbfitWarning, match="leverage 1"):
        pf.fit(table, "y ~ x + lone", cov=cov, weights="w").save(tmp_path / "m.json")
    model = pf.load(tmp_path / "m.json")
    assert np.isnan([model.stderr[1], model.p_values[1], model.f_statistic]).all()
    others = table.drop(3)
    truth = smf.wls("y ~ x", others, weights=others.w).fit(cov_type=cov).bse
    count = (240 / 239) ** 0.5 if cov == "HC1" else 1
    assert digits(errors(model)[:2], truth * count) >= 10
    assert np.isnan(model.interval(table)[0]).nonzero()[0].tolist() == [3]


@pytest.mark.parametrize("outlier", [3e4, 1e7])
def test_a_leverage_near_one_gives_the_right_error_or_none(noise, rng, outlier):
    X = np.c_[noise.x, noise.x + 0.1 * rng.normal(size=240)]
    X[0, 0] = outlier
    y, found = noise.y.to_numpy(), pf.fit(X, noise.y, cov="HC3").stderr
    changes = [pf.fit(np.delete(X, row, 0), np.delete(y, row)).coef for row in range(240)]
    truth = np.linalg.norm(changes - pf.fit(X, y).coef, axis=0)
    assert np.isnan(found).all() if outlier > 1e6 else digits(found, truth) >= 6


def test_a_base_level_of_one_row_leaves_no_contrast_an_error(noise):
    model = pf.fit(noise.assign(g=["a", *["b", "c"] * 119, "b"]), "y ~ x + g", cov="HC1")
    assert np.isfinite(model.stderr).tolist() == [True, False, False]


def test_a_group_without_noise_keeps_its_contrast(noise):
    table = noise.assign(d=noise.g % 2, y=noise.y * (noise.g % 2))
    model = pf.fit(table, "y ~ d", cov="HC2")
    assert digits(model.stderr[0], table.y[table.d == 1].sem()) >= 10
    assert np.isnan(model.intercept_stderr)


@pytest.mark.parametrize(
    "options",
    [{}, {"cov": "HC3"}, {"cluster": np.arange(30) % 6}, {"method": "gd"}, {"method": "tls"}],
)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.1, 0), (0.1, 1e6)])
def test_a_perfect_fit_has_no_tests(options, scale, offset):
    for X in scale * np.random.default_rng(1).integers(-50, 50, size=(5, 30, 2)):
        model = pf.fit(X, offset + 1 + 3 * X[:, 0], **options)
        assert np.isnan([*model.t_values, *model.p_values, model.f_p_value]).all()
        assert np.isnan(model.conf_int()).all()
        assert "The fit is perfect" in model.summary()
    with pytest.warns(pf.PlumbfitWarning, match="perfectly"):
        assert np.isnan(model.interval(X)).all()


def test_very_little_noise_is_still_noise(noise):
    model = pf.fit(noise.x.to_numpy(), (3 * noise.x + 1e-12 * noise.y).to_numpy())
    assert model.p_values[0] == 0


def test_yorks_line_says_when_the_scatter_exceeds_the_given_noise(noise):
    for y_sd in 0.2, 1.0:
        method = pf.TotalLeastSquares(0.01, np.full(240, y_sd))
        assert ("optimistic" in pf.fit(noise, "y ~ x", method=method).summary()) == (y_sd < 1)


def simulated(rng, weighting, cov, rows=600):
    """y = 1 + 2x, with the noise that this kind of weights and covariance assumes."""
    x, noise, g = rng.normal(size=rows), rng.normal(size=rows), np.arange(rows) % 100
    w = rng.choice([0.1, 0.4, 2.0], rows) if "weights" in weighting else np.ones(rows)
    if cov == "cluster":
        x += 0.7 * rng.normal(size=100)[g]
        noise += 0.7 * rng.normal(size=100)[g]
    elif cov != "classical":
        noise *= 1 + 0.3 * np.abs(x)
    # Coarse values, so that independent rows are often equal and can be counted.
    x = x.round()
    y = (4 * (1 + 2 * x + noise / np.sqrt(w))).round() / 4
    table = np.c_[x, y, w, g * (cov == "cluster")]
    counts = np.ones(rows)
    if "frequencies" in weighting:
        table, counts = np.unique(table, axis=0, return_counts=True)
    return dict(zip("xywg", table.T, strict=True)) | {"f": counts}


@pytest.mark.parametrize("cov", ["classical", *ROBUST, "cluster"])
@pytest.mark.parametrize("weighting", ["none", "weights", "frequencies", "weights, frequencies"])
def test_95_percent_intervals_cover_95_percent(weighting, cov):
    rng, runs = np.random.default_rng(11), 1000
    options = {"cluster": "g"} if cov == "cluster" else {"cov": cov}
    options |= {role: role[0] for role in ("weights", "frequencies") if role in weighting}
    covered = []
    for _ in range(runs):
        model = pf.fit(simulated(rng, weighting, cov), "y ~ x", **options)
        new = simulated(rng, weighting.replace("frequencies", ""), cov, rows=50)
        [(least, most)] = model.conf_int()
        lower, upper = model.interval(new)
        covered.append([least < 2 < most, np.mean((lower < new["y"]) & (new["y"] < upper))])
    slope, prediction = np.mean(covered, axis=0)
    assert abs(slope - 0.95) < 3 * np.sqrt(0.95 * 0.05 / runs)
    assert abs(prediction - 0.95) < 0.01
