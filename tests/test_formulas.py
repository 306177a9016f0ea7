import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from truth import assert_same_model, digits, exact_fit, fractions, parameters

import plumbfit as pf

RIGHT_SIDES = [
    "area + district",
    "0 + district + garden",
    "district * garden",
    "district:garden",
    "0 + district:garden",
    "area:district",
    "area * district - 1",
    "area + area:district:garden",
    "district:garden + district",
    "district:garden:C(rooms)",
    "(area + rooms + garden)**2",
    "area * rooms * garden - area:rooms:garden",
    "C(rooms) + w",
    "poly(area, 3) * garden",
    "log(area) + sqrt(w) + np.exp(w) + I(area / rooms - 2 * w)",
    "I(area**2) + area",
    "(area + w):(district + garden)",
    "C(district, contr.treatment(base='west'))",
    "1",
    "-1 + area + 1",
    "area + area + area:area",
    ". - district",
]


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_fitted_values_equal_formulaics(houses, right):
    table = houses.drop(columns="sold")
    y, X = (
        np.asarray(m, float)
        for m in formulaic.model_matrix(f"log(price) ~ {right}", table, context={"sqrt": np.sqrt})
    )
    X = X / np.maximum(np.linalg.norm(X, axis=0), 1)
    model = pf.fit(table, f"log(price) ~ {right}")
    assert digits(model.predict(table), (X @ np.linalg.lstsq(X, y)[0]).ravel()) >= 9
    assert len(model.names) + (model.intercept != 0) == X.shape[1]


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("area:rooms + garden + log(area)", ["area:rooms", "garden[T.yes]", "log(area)"]),
        ("poly(area, 3)", ["area", "area^2", "area^3"]),
        (
            "area**2 + I(area^2) + area^0.5 + I(-area * (w + 1))",
            ["area^2", "area^0.5", "I(-area * (w + 1))"],
        ),
        ("0 + garden + garden:w", ["garden[no]", "garden[yes]", "garden[no]:w", "garden[yes]:w"]),
        ("C(district, base='north')", ["district[T.Köln]", "district[T.east]", "district[T.west]"]),
        ("C(rooms, 3) - C(rooms, 3) + garden^2", ["garden[T.yes]"]),
    ],
)
def test_term_names(houses, right, names):
    assert pf.fit(houses, f"price ~ {right}").names == names


def test_integer_powers_and_products_never_overflow(rng):
    x, y = rng.integers(10**6, 2 * 10**6, 30).astype(np.int32), rng.normal(size=30)
    truth = exact_fit(fractions(x) ** 5, y)
    assert digits(parameters(pf.fit({"x": x, "y": y}, "y ~ x^5")), truth.parameters) >= 14
    assert digits(parameters(pf.fit({"x": x, "y": y}, "y ~ I(x*x*x*x*x)")), truth.parameters) >= 13


def test_any_name_works_between_backticks_or_as_a_bare_target(rng):
    table = dict(
        zip(["CO(GT) ~ %", "a + b", "Sepal.Length", "가격"], rng.normal(size=(4, 20)), strict=True)
    )
    assert_same_model(
        pf.fit(table, "`CO(GT) ~ %` ~ `a + b` + Sepal.Length + 가격"), pf.fit(table, "CO(GT) ~ %")
    )


def test_a_transformed_target_says_so(houses):
    assert "on the scale of log(price)" in pf.fit(houses, "log(price)").summary()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("price ~ aera", 'Did you mean "area"'),
        ("prize", 'Did you mean "price"'),
        ("price ~ lg(area)", "Did you mean log"),
        ("price ~ area +", "ends too soon"),
        ("price ~ area / 2", r"goes in I\("),
        ("price ~ floor area", "backticks"),
        ("price - area ~ rooms", "Write the target"),
        ("price ~ price", "also one of the terms"),
        ("price ~ 0", "nothing to fit"),
        (
            "price ~ log(rooms - 1)",
            r'"log\(rooms - 1\)" is infinite or undefined at row \d+.*"rooms" is 1',
        ),
        ("price ~ sqrt(-area)", "undefined at row 0"),
        ("district ~ area", "not a number"),
        ("price ~ C(district, base='south')", "does not occur"),
        ("price ~ __import__('os').system('true')", "not a function"),
        ("price ~ I(area.__class__)", "no column"),
    ],
)
def test_mistakes_are_explained(houses, formula, message):
    with pytest.raises(pf.InputError, match=message):
        pf.fit(houses, formula)


PIECES = [
    *[
        "a",
        "b",
        "g",
        "y",
        "`",
        "(",
        ")",
        "+",
        "-",
        ":",
        "*",
        "^",
        "**",
        ".",
        "~",
        ",",
        "0",
        "1",
        "2",
        "1e400",
        "0.5",
        "C(",
        "I(",
        "poly(",
        "log(",
        "'",
        "base=",
        "/",
        "$",
        "\x00",
    ],
    " ",
]
TABLE = {
    "a": np.arange(12.0),
    "b": np.arange(12.0) ** 2 % 7,
    "g": list("pqr") * 4,
    "y": np.arange(12.0) % 5,
}
FACTORS = st.sampled_from(
    ["a", "b", "g", "C(b)", ".", "poly(a, 2)", "I(a - b)", "log(y + 1)", "0", "a^-1"]
)
WELL_FORMED = st.recursive(
    FACTORS,
    lambda inner: st.tuples(inner, st.sampled_from("+-:*"), inner).map(
        lambda t: f"({' '.join(t)})"
    ),
)


@given(
    st.one_of(
        st.lists(st.sampled_from(PIECES), max_size=12).map("".join),
        st.text(max_size=20),
        WELL_FORMED,
    )
)
def test_any_formula_fits_or_is_refused(right):
    try:
        model = pf.fit(TABLE, f"y ~ {right}")
    except pf.InputError as error:
        assert min(str(error)) >= " "  # one line, with no control characters
    else:
        assert digits(1 + model.cost, 1 + pf.cost(TABLE["y"], model.predict(TABLE))) >= 6


def test_the_base_level_does_not_depend_on_the_order_of_rows(houses):
    backwards = houses.sort_values("district", ascending=False)
    streamed = pf.fit((backwards[i : i + 30] for i in range(0, 240, 30)), "price ~ area * district")
    assert_same_model(streamed, pf.fit(houses, "price ~ area * district"))


def test_declared_orders_numbers_and_booleans_as_levels():
    size, y = ["small", "large", "medium"] * 3, np.arange(9.0)
    order = ["tiny", "small", "medium", "large"]
    for column in pd.Series(pd.Categorical(size, order)), pl.Series(size, dtype=pl.Enum(order)):
        assert pf.fit({"s": column, "y": y}, "y").names == ["s[T.medium]", "s[T.large]"]
    assert pf.fit({"s": pl.Series(size, dtype=pl.Categorical), "y": y}, "y").names == [
        "s[T.medium]",
        "s[T.small]",
    ]
    assert pf.fit({"n": [10, 9.0, 2.5] * 3, "y": y}, "y ~ C(n)").names == ["n[T.9]", "n[T.10]"]
    model = pf.fit({"flag": y > 4, "y": y}, "y")
    assert model.names == ["flag[T.True]"]
    assert digits(model.predict({"flag": ["TRUE", "false"]}), [6.5, 2]) >= 14


def test_a_bare_target_leaves_out_row_numbers_and_identifiers(houses, tmp_path):
    houses.assign(owner=[f"person {i}" for i in range(240)], empty=None).to_csv(tmp_path / "h.csv")
    model = pf.fit(tmp_path / "h.csv", "price")
    assert_same_model(model, pf.fit(houses, "price"))
    assert all(
        f'Left out the column "{name}"' in model.summary()
        for name in ("Unnamed: 0", "owner", "empty")
    )


@pytest.mark.parametrize("unit", ["ns", "us", "s"])
def test_times_lose_no_digit_in_any_zone(rng, unit):
    ticks, y = rng.integers(0, 1000, 40), rng.normal(size=40)
    times = pd.Series(np.datetime64("2025-03-09T06:59:59", unit) + ticks)
    per_day = int(np.timedelta64(1, "D") / np.timedelta64(1, unit))
    truth = exact_fit(fractions(times.to_numpy().view(np.int64)) / per_day, y)
    zoned = times.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    for column in times, zoned, pl.from_pandas(zoned), zoned.map(pd.Timestamp.isoformat):
        model = pf.fit({"t": column, "y": y}, "y")
        assert digits(parameters(model), truth.parameters) >= 13
        assert np.allclose(
            model.predict({"t": column}), pf.fit(ticks, y).predict(ticks), rtol=0, atol=1e-11
        )
