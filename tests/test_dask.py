"""Against a real cluster of processes on the loopback address."""

import json
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from truth import assert_same_model, digits, parameters, plumbfit

import plumbfit as pf

FORMULA = "price ~ poly(area, 2) + rooms + district + sold"


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def parts(houses):
    """Some are empty, and only one has the base level."""
    ordered = houses.sort_values("district", ascending=False)
    return [ordered[a:b] for a, b in [(0, 0), (0, 70), (70, 70), (70, 150), (150, 240), (240, 240)]]


def partitioned(parts):
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w", "cov": "HC3"},
        {"cluster": "garden"},
        {"penalty": pf.Lasso()},
        {"method": "gd"},
        {"method": pf.TotalLeastSquares(1, 1e4)},
    ],
)
def test_frames_give_the_local_answer(houses, parts, options):
    assert_same_model(
        pf.fit(partitioned(parts), FORMULA, **options), pf.fit(houses, FORMULA, **options), 11
    )


def test_arrays_give_the_local_answer(rng):
    x, y, w = rng.uniform(1, 2, (3, 900))
    lazy = da.from_array(x, ((400, 0, 500),))
    for options in (
        {"weights": w, "cluster": np.arange(900) % 9},
        {"method": pf.TotalLeastSquares(w, 1)},
    ):
        assert_same_model(
            pf.fit(lazy, da.from_array(y + x, 77), **options), pf.fit(x, y + x, **options), 11
        )


def test_predict_stays_lazy(houses, parts, rng):
    model, X = pf.fit(houses, FORMULA), rng.normal(size=(50, 3))
    lazy = model.predict(partitioned(parts))
    assert dask.is_dask_collection(lazy)
    assert digits(lazy.compute().sort_index(), model.predict(houses)) >= 15
    assert (
        digits(
            model.interval(partitioned(parts))[1].compute().sort_index(), model.interval(houses)[1]
        )
        >= 13
    )
    model = pf.fit(X, X[:, 0] + 9)
    assert digits(model.predict(da.from_array(X, (20, 2))).compute(), X[:, 0] + 9) >= 14


def test_errors_come_back_from_the_workers(parts):
    parts[3] = parts[3].assign(area=np.inf)
    with pytest.raises(pf.InputError, match='"area" holds "inf" at row 0 of partition 3'):
        pf.fit(partitioned(parts), FORMULA)
    with pytest.raises(pf.InputError, match="cannot run on Dask"):
        pf.fit(partitioned(parts), FORMULA, method="sgd")


def test_the_command_line_uses_a_running_cluster(client, houses, parts, tmp_path):
    for number, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{number}.parquet")
    run = plumbfit(
        "fit",
        "*.parquet",
        FORMULA,
        "--json",
        "--plot",
        "p.png",
        "--scheduler",
        client.scheduler.address,
        cwd=tmp_path,
    )
    assert run.returncode == 0, run.stderr
    assert (
        digits(
            [t["estimate"] for t in json.loads(run.stdout)["terms"]],
            parameters(pf.fit(houses, FORMULA)),
        )
        >= 13
    )


def test_a_worker_killed_in_mid_fit_changes_nothing(rng, tmp_path):
    frame, marker = (
        pd.DataFrame(rng.normal(size=(2000, 3)), columns=list("aby")),
        tmp_path / "killed",
    )

    def load(start):
        if start == 1500 and not marker.exists():
            marker.touch()
            os._exit(1)
        return frame[start : start + 100]

    model = pf.fit(dd.from_map(load, range(0, 2000, 100), meta=frame[:0]), "y")
    assert marker.exists()
    assert_same_model(model, pf.fit(frame, "y"))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("price ~ area | district:garden + rooms + month(sold)", {"weights": "w"}),
        ("price ~ garden | district | area ~ I(area + w)", {"cluster": ["rooms", "month(sold)"]}),
        ("price ~ lag(area) | id", {"time": "t", "panel": "id", "cov": "HAC"}),
    ],
)
def test_effects_instruments_and_lags_travel_between_processes(houses, formula, options):
    rows = houses.assign(id=[f"unit {n % 12}" for n in range(240)], t=np.arange(240) // 12)
    frame = dd.from_pandas(rows, npartitions=10)
    expected = pf.fit(rows, formula, **options)
    known = expected.predict(rows)  # which leaves its tables of levels built, to be sent too
    assert_same_model(pf.fit(frame, formula, **options), expected, 10)
    np.testing.assert_allclose(expected.predict(frame).compute(), known, rtol=1e-12)
    assert digits(expected.score(frame).rmse, expected.score(rows).rmse) >= 12
