import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import plumbfit as pf

X, Y = np.arange(12.0).reshape(6, 2) ** 2, np.arange(6.0)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("data", "y", "options", "message"),
    [
        (X, Y[:5], {}, "X has 6 rows, but the length of y is 5"),
        (X[:0], Y[:0], {}, "no rows"),
        ([], [], {}, "no rows"),
        (changed(X, (4, 1), np.nan), Y, {}, "X holds NaN at row 4, column 1"),
        (changed(X, (4, 1), -np.inf), Y, {"method": "sgd"}, "X holds infinity at row 4, column 1"),
        (
            changed(np.ones((400_000, 3)), (333_333, 2), np.nan),
            np.ones(400_000),
            {},
            "row 333,333, column 2",
        ),
        (changed(np.ones((9000, 200)), (800, 7), np.inf), np.ones(9000), {}, "row 800, column 7"),
        (sp.csr_array(changed(X, (4, 1), np.nan)), Y, {}, "NaN at row 4, column 1"),
        (np.ma.masked_equal(X, 9), Y, {}, "row 1, column 1"),
        (X, changed(Y, 2, np.nan), {}, "y holds NaN at row 2"),
        ([[1], ["two"]], [1, 2], {}, '"two" at row 1, column 0'),
        ([[1, 2], [3]], [1, 2], {}, "differ in length"),
        (X * 1j, Y, {}, "real numbers"),
        (X[:, :, None], Y, {}, "one or two dimensions"),
        (X, X[:, :0], {}, "at least one column"),
        (X, None, {}, "Say what to fit"),
        (X, "y", {}, "no column names"),
        (None, Y, {}, "type NoneType. It reads arrays"),
        (X, Y, {"weights": changed(Y, 3, -1)}, '"weights" holds -1 at row 3'),
        (X, Y, {"weights": changed(Y, 3, np.nan)}, "nan at row 3"),
        (X, Y, {"weights": Y * 0}, "All the weights are zero"),
        (X, Y, {"weights": Y[:2]}, "length of weights is 2"),
        (X, Y, {"frequencies": Y / 2}, "whole numbers"),
        (X, Y, {"cluster": np.ones(6)}, "two clusters"),
        (X, Y, {"method": "qr"}, "method must be"),
        (X, Y, {"cov": "HC9"}, "cov must be"),
        (X, Y, {"intercept": "no"}, "True or False"),
        (X, Y, {"missing": -200}, "for tables"),
        (X, Y, {"method": pf.GradientDescent(start=([1], 0))}, "2 coefficients"),
        (X, Y, {"method": pf.SGD(learning_rate=1e-9, batches=[[6]])}, "from 0 to 5"),
        (X, Y, {"method": pf.TotalLeastSquares([1, 2, 3], 1)}, "x_sd has 3 values"),
        (X, Y, {"method": pf.TotalLeastSquares(1, Y + 1)}, "exactly one feature"),
        ({"x": changed(Y, 1, np.inf), "y": Y}, "y ~ exp(-x)", {}, '"x" holds "inf" at row 1'),
        ({"x": Y * np.nan, "y": Y}, "y ~ x", {}, 'No rows are left.*"x"'),
        ({"x": Y[:3], "y": Y}, "y", {}, "same length"),
        ({"x": Y}, Y[:4], {}, "length of y is 4"),
        ({"y": Y}, "y", {}, "no other column"),
        ({"x": Y * 1j, "y": Y}, "y", {}, "complex128"),
        (pd.DataFrame(np.c_[X, Y], columns=["a", "a", "y"]), "y", {}, "repeated"),
        (pd.DataFrame({"x": Y}), pd.Series(Y)[::-1], {}, "another order"),
        (pd.DataFrame({"x": Y}).drop(2), pd.Series(Y).drop(5), {}, "different indexes"),
        ({"x": pd.Series(Y), "y": pd.Series(Y)[::-1]}, "y", {}, "different indexes"),
        ([{"k": Y > 2, "y": Y}, {"k": Y % 2, "y": Y}], "y", {}, "mixes true and false"),
        ({"a": Y, "b": Y, "a-b": Y, "y": Y}, "y ~ a-b", {}, "hyphen"),
        ({"t": ["25:30", "14:20"], "y": [1, 2]}, "y", {}, "hours or in minutes"),
        ({"t": ["1:55:00", "14:20"], "y": [1, 2]}, "y", {}, "not in the form"),
        ({"a": Y, "b": Y, "y": Y}, "y", {"columns": ["a"]}, "To choose columns"),
        (iter([X]), "y", {}, "must be a table"),
        (iter([]), "y", {}, "no tables"),
        ("absent.csv", "y", {}, 'No such file: "absent.csv"'),
        # These must be refused before the file is even looked for.
        ("absent.csv", "y", {"cluster": "g", "penalty": pf.Lasso()}, "not offered with the lasso"),
        ("absent.csv", "y", {"cov": "HC1", "method": "tls"}, "not offered"),
        ("absent.csv", "y", {"cov": "HC1", "cluster": "g"}, "leave out cov"),
        ("absent.csv", "y", {"method": "sgd", "penalty": pf.Lasso(1)}, "cannot take the lasso"),
        ("absent.csv", "y", {"method": "gd", "positive": True}, "positive"),
    ],
)
def test_one_clear_message(data, y, options, message):
    with pytest.raises(pf.PlumbfitError, match=message) as caught:
        pf.fit(data, y, **options)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pf.Ridge(-1),
        lambda: pf.Lasso(float("nan")),
        lambda: pf.ElasticNet(1, l1_ratio=2),
        lambda: pf.GradientDescent(learning_rate=0),
        lambda: pf.GradientDescent(steps=1.5),
        lambda: pf.GradientDescent(start=3),
        lambda: pf.SGD(batch_size=0),
        lambda: pf.SGD(batches=[[0]]),
        lambda: pf.TotalLeastSquares(x_sd=-1),
        lambda: pf.fit(X, Y).predict(Y),
        lambda: pf.fit({"d": Y.astype("M8[D]"), "y": Y}, "y").predict({"d": ["12:30"]}),
        lambda: pf.fit({"d": Y.astype("m8[s]"), "y": Y}, "y").predict({"d": ["2024-01-01"]}),
        lambda: pf.fit(X, Y).predict(changed(X, 0, np.inf)),
        lambda: pf.fit(X, Y).interval(X, level=95),
        lambda: pf.fit(X, Y).interval(X, kind="other"),
        lambda: pf.fit({"a": Y, "y": Y}, "y").predict({"b": Y}),
    ],
)
def test_bad_settings_and_rows_are_refused(make):
    with pytest.raises(pf.InputError):
        make()


def test_predict_gives_nan_for_a_missing_value_in_an_array():
    assert list(np.isnan(pf.fit(X, Y).predict(changed(X, (1, 0), np.nan)[:3]))) == [
        False,
        True,
        False,
    ]
