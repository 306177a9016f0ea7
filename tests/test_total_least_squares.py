import mpmath
import numpy as np
import pytest
from truth import assert_same_model, digits, errors, parameters

import plumbfit as pf


@pytest.fixture
def line(rng):
    truth = rng.uniform(0, 10, 80)
    return (truth + rng.normal(size=80)).round(3), 2 * truth + 1 + rng.normal(size=80)


@pytest.mark.parametrize("units", [[1, 1, 1, 1], [1e-6, 1, 1e7, 1e3]])
@pytest.mark.parametrize("sd", [[1, 1, 1, 1], [0.5, 2, 3, 0.1]])
def test_the_plane_is_the_least_eigenvector(rng, units, sd):
    X = rng.normal(size=(50, 3)) + 100
    table = np.c_[X, X @ [1, -2, 3] + rng.normal(size=50)] * units
    with mpmath.workdps(80):
        scaled = np.array(
            [[mpmath.mpf(v) / s for v, s in zip(row, sd, strict=True)] for row in table]
        )
        centred = scaled - scaled.sum(axis=0) / 50
        normal = mpmath.eigsy(mpmath.matrix((centred.T @ centred).tolist()))[1][:, 0]
        slopes = [float(-normal[j] / sd[j] / (normal[3] / sd[3])) for j in range(3)]
    model = pf.fit(table[:, :3], table[:, 3], method=pf.TotalLeastSquares(sd[:3], sd[3]))
    assert digits(model.coef, slopes) >= 13


def test_noise_in_one_column_only_is_ordinary_regression(line):
    x, y = line
    assert_same_model(pf.fit(x, y, method=pf.TotalLeastSquares(x_sd=0)), pf.fit(x, y))
    assert (
        digits(pf.fit(x, y, method=pf.TotalLeastSquares(y_sd=0)).coef, 1 / pf.fit(y, x).coef) >= 14
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_york_with_equal_noise_is_deming(line, intercept):
    york = pf.fit(
        *line, method=pf.TotalLeastSquares(np.full(80, 0.5), np.full(80, 2.0)), intercept=intercept
    )
    deming = pf.fit(*line, method=pf.TotalLeastSquares(0.5, 2.0), intercept=intercept)
    assert (
        digits([*parameters(york), york.reduced_chi2], [*parameters(deming), deming.reduced_chi2])
        >= 12
    )
    assert digits(errors(york) * york.reduced_chi2**0.5, errors(deming)) >= 12


@pytest.mark.parametrize("per_point", [False, True])
def test_swapping_and_shifting_keep_the_line(rng, line, per_point):
    x, y = np.round(line[0] * 1024) / 1024, line[1]
    x_sd, y_sd = rng.uniform(0.2, 2, (2, 80)) if per_point else (1, 1)
    model = pf.fit(x, y, method=pf.TotalLeastSquares(x_sd, y_sd))
    swapped = pf.fit(y, x, method=pf.TotalLeastSquares(y_sd, x_sd))
    assert digits(parameters(swapped), np.array([-model.intercept, 1]) / model.coef) >= 12
    assert (
        digits(pf.fit(x + 1e6, y, method=pf.TotalLeastSquares(x_sd, y_sd)).coef, model.coef) >= 13
    )


@pytest.mark.parametrize("seed", range(10))
def test_york_finds_the_lowest_of_several_minima(seed):
    rng = np.random.default_rng(seed)
    (x, y), (x_sd, y_sd) = rng.normal(size=(2, 8)), rng.lognormal(0, 2, (2, 8))
    slopes = np.tan(np.linspace(-1.5707, 1.5707, 20_001))[:, None]
    weights, offsets = 1 / (y_sd**2 + slopes**2 * x_sd**2), y - slopes * x
    chi2 = np.sum(weights * (offsets - np.average(offsets, 1, weights, keepdims=True)) ** 2, axis=1)
    assert pf.fit(x, y, method=pf.TotalLeastSquares(x_sd, y_sd)).reduced_chi2 * 6 <= chi2.min() * (
        1 + 1e-12
    )


def test_noise_can_be_columns_of_a_table(rng, line):
    table = dict(zip(["x", "y", "dx", "dy"], [*line, *rng.uniform(0.2, 2, (2, 80))], strict=True))
    by_name = pf.fit(table, "y", method=pf.TotalLeastSquares("dx", "dy"))
    assert (
        digits(
            by_name.coef, pf.fit(*line, method=pf.TotalLeastSquares(table["dx"], table["dy"])).coef
        )
        >= 15
    )


@pytest.mark.parametrize("method", ["tls", pf.TotalLeastSquares(np.ones(4), np.ones(4))])
@pytest.mark.parametrize(
    ("x", "y", "problem"),
    [
        ([1, 1, 1, 1], [1, 2, 3, 4], "vertical"),
        ([-1, 1, -1, 1], [-5, -5, 5, 5], "vertical"),
        ([-1, 1, -1, 1], [-1, -1, 1, 1], "not unique"),
    ],
)
def test_vertical_and_ambiguous_lines_are_errors(method, x, y, problem):
    with pytest.raises(pf.FitError, match=problem):
        pf.fit(x, y, method=method)


def test_horizontal_and_perfect_lines():
    assert pf.fit([-5, -5, 5, 5], [-1, 1, -1, 1], method="tls").coef[0] == 0
    assert list(parameters(pf.fit([1, 2, 3], [5, 7, 9], method="tls"))) == [3, 2]


def test_chi2_is_the_weighted_sum_of_squared_distances(rng):
    X, weights = rng.normal(size=(50, 2)), rng.uniform(3, 40, 50)
    y = 100 * (X.sum(axis=1) + rng.normal(size=50))
    model = pf.fit(X, y, weights=weights, method=pf.TotalLeastSquares([0.5, 2], 70))
    variance = 70**2 + np.sum((model.coef * [0.5, 2]) ** 2)
    assert digits(model.reduced_chi2 * 47, weights @ (y - model.predict(X)) ** 2 / variance) >= 12
