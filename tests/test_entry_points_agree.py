"""What holds on the usual route holds on the less usual ones."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import plumbfit
from plumbfit.sklearn import SGDRegressor


def test_saving_spares_a_table_named_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "data.csv").write_text("x,y\n")
    with pytest.raises(ValueError, match="looks like a table"):
        plumbfit.fit([0.0, 1.0, 2.0], [1.0, 3.0, 4.0]).save("~/data.csv")
    assert (tmp_path / "data.csv").read_text() == "x,y\n"


def test_a_fit_on_lengths_of_time_is_drawn_in_days():
    days = np.arange(6)
    table = {"wait": days.astype("timedelta64[D]"), "y": 1.0 + 2 * days}
    ax = Figure().subplots()
    plumbfit.fit(table, "y").plot(table, kind="fit", ax=ax)
    across, up = ax.lines[-1].get_data()
    np.testing.assert_allclose(up, 1 + 2 * across)


def test_update_refuses_weights_that_are_indexed_differently():
    x, y = np.arange(4.0), pd.Series([1.0, 3.0, 4.0, 8.0])
    weights = pd.Series([1.0, 2.0, 3.0, 4.0])
    model = plumbfit.fit(x, y, weights=weights)
    with pytest.raises(ValueError, match="index"):
        model.update(x, y, weights=weights[::-1])


def test_partial_fit_takes_wide_dense_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 2001)), rng.normal(size=20)
    model = SGDRegressor(alpha=10.0, fit_intercept=False).partial_fit(X, y)
    exact = X.T @ np.linalg.solve(X @ X.T + 200 * np.eye(20), y)
    np.testing.assert_allclose(model.coef_, exact, atol=1e-8)
