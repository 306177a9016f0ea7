"""Conditions, dates and splines in formulas, and the keywords that take expressions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import curve_fit
from scipy.stats import norm
from truth import assert_same_model, digits, errors, parameters, plumbfit

import plumbfit as pf
from plumbfit.moments import ranks

FORMULA = "price ~ area + district"
CONDITIONS = {
    "rooms >= 3 & garden == 'yes'": lambda t: (t.rooms >= 3) & (t.garden == "yes"),
    'district != "Köln" && !(rooms < 2 || w > 2.5)': lambda t: (
        (t.district != "Köln") & (t.rooms > 1) & (t.w <= 2.5)
    ),
    "not rooms == 1 and 100 < area <= 2000": lambda t: (
        (t.rooms != 1) & (t.area > 100) & (t.area <= 2000)
    ),
    "sold >= '2024-06-01'": lambda t: t.sold >= "2024-06-01",
    "year(sold) == 2025 | weekday(sold) == 'Sat'": lambda t: (
        (t.sold.dt.year == 2025) | (t.sold.dt.day_of_week == 5)
    ),
    "log(area / rooms) > pi": lambda t: np.log(t.area / t.rooms) > np.pi,
}


def sources(table, write):
    yield table
    yield pl.from_pandas(table)
    yield write(table.to_csv(index=False, date_format="%d %b %Y"))
    yield iter([table[:100], table[100:]])
    yield dd.from_pandas(table, npartitions=3)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_where_equals_filtering_first(houses, write, condition, parser):
    expected = pf.fit(houses[CONDITIONS[condition](houses)], FORMULA + " + ns(w, 2)", cov="HC1")
    for source in sources(houses, write):
        assert_same_model(
            pf.fit(source, FORMULA + " + ns(w, 2)", where=condition, cov="HC1"), expected, 11
        )


def test_nothing_in_an_excluded_row_is_at_fault_but_rows_keep_their_numbers(houses, write):
    table = houses.astype({"area": object})
    table.loc[[3, 200], "area"] = "ask", 0
    table.loc[3, "rooms"] = 0
    table.loc[5, "rooms"] = np.nan
    path = write(table.to_csv(index=False))
    model = pf.fit(path, "price ~ area", where="rooms > 0")
    assert (model.n_rows, model.n_dropped) == (238, 0)
    assert "Where: rooms > 0, which leaves out 2 rows" in model.summary()
    assert list(np.flatnonzero(np.isnan(model.diagnose(path)["residual"]))) == [3, 5]
    assert (
        pf.fit(
            path,
            "price ~ area",
            where="rooms > 0 | w > 0 & district != 'x' & rooms != 0 | price == "
            + str(table.price[5]),
        ).n_rows
        == 239
    )
    with pytest.raises(pf.InputError, match=r"row 201 \(line 202\)"):
        pf.fit(path, "price ~ log(area)", where="rooms > 0")


def test_where_lasts_for_updates_and_leaves_its_columns_in_the_dot(houses, tmp_path):
    table = houses[["price", "area", "rooms"]]
    pf.fit(table[:100], "price", where="rooms > 2").save(tmp_path / "m.json")
    model = pf.load(tmp_path / "m.json").update(table[100:])
    assert_same_model(model, pf.fit(table[table.rooms > 2], "price"))
    assert not np.isnan(model.predict(table)).any()
    assert model.score(table).n_rows == 240
    assert model.score(table, where="rooms <= 2").n_rows == (table.rooms <= 2).sum()
    X, y, mask = table[["area"]].to_numpy(), table.price.to_numpy(), table.rooms.to_numpy() > 2
    assert_same_model(pf.fit(X, y, where=mask), pf.fit(X[mask], y[mask]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "sold > 2024"}, r"holds dates.*year\(sold\)"),
        ({"where": "rooms > '2024-01-01'"}, "does not hold dates"),
        ({"where": "sold >= 2024-06-01"}, "between quotes"),
        ({"where": "sold > area"}, "holds dates"),
        ({"where": "district > 'a'"}, "== or !="),
        ({"where": "rooms = 2"}, "Write =="),
        ({"where": "rooms"}, "true or false"),
        ({"where": "rooms > 99"}, "None of the 240 rows"),
        ({"where": "room > 2"}, 'Did you mean "rooms"'),
        ({"where": "district in ['a']"}, r'g == "a" \| g == "b"'),
        ({"where": "__import__('os').system('true')"}, "not a function"),
        ({"weights": "1 / (rooms - 1)"}, "holds inf at row"),
        ({"weights": "sqrt(rooms - 2)"}, "holds nan at row"),
        ({"weights": "scale(w)"}, "only be used in the formula"),
        ({"sd": "rooms - 1"}, "sd must be above 0"),
        ({"sd": "w", "weights": "w"}, "leave out weights"),
        ({"sd": "w", "cov": "HC1"}, "known sd"),
        ({"sd": "w", "method": "tls"}, "y_sd"),
    ],
)
def test_a_keyword_that_cannot_be_honoured_is_refused(houses, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.fit(houses, FORMULA, **options)


def test_weights_can_be_an_expression_but_a_columns_name_wins(houses):
    model = pf.fit(houses, FORMULA, weights="1 / w^2")
    expected = pf.fit(houses.assign(v=houses.w**-2), FORMULA, weights="v")
    assert_same_model(model, expected, 12)
    assert digits(model.interval(houses), expected.interval(houses, weights=houses.w**-2)) >= 12
    named = houses.assign(**{"1/w": houses.rooms, "pi": houses.rooms})
    assert_same_model(
        pf.fit(named, FORMULA, weights="1/w"), pf.fit(houses, FORMULA, weights="rooms")
    )
    assert (
        digits(pf.fit(named, "price ~ I(pi * w)").coef, pf.fit(houses, "price ~ rooms:w").coef)
        >= 12
    )
    assert pf.fit(
        houses[["price", "area", "w", "rooms"]], "price ~ . + offset(rooms)", weights="1/w"
    ).names == ["area"]


@pytest.mark.parametrize("constant", [False, True])
def test_known_sd_gives_errors_that_the_residuals_do_not_scale(rng, tmp_path, constant):
    x, sd = np.arange(12.0), np.full(12, 0.5) if constant else rng.uniform(0.2, 1, 12)
    table = {"x": x, "y": 1 + 2 * x + 3 * sd * rng.normal(size=12), "s": sd}
    best, covariance = curve_fit(
        lambda x, b, w: b + w * x, x, table["y"], sigma=sd, absolute_sigma=True,
        jac=lambda x, *_: np.c_[np.ones(12), x], xtol=1e-14, ftol=1e-14,
    )  # fmt: skip
    pf.fit(table, "y ~ x", sd=0.5 if constant else "s").save(tmp_path / "m.json")
    model = pf.load(tmp_path / "m.json")
    pulls = (table["y"] - model.predict(table)) / sd
    assert digits(parameters(model), best) >= 8
    assert digits(model.vcov, covariance) >= 10
    assert digits(model.reduced_chi2, pulls @ pulls / 10) >= 12
    assert digits(model.log_likelihood, norm.logpdf(pulls * sd, scale=sd).sum()) >= 12
    assert (
        digits(model.test("x = 2").p_value, 2 * norm.sf(abs(model.coef[0] - 2) / model.stderr[0]))
        >= 10
    )
    margin = norm.ppf(0.975) * np.hypot(sd[0], model.intercept_stderr)
    assert digits(model.interval(table)[1][0], model.intercept + margin) >= 12
    assert digits(errors(pf.fit(x, table["y"], sd=0.5 if constant else sd)), errors(model)) >= 12
    assert "scatter more than sd allows" in model.summary()
    x0, lower, upper = model.invert(9.0, **{} if constant else {"sd": 0.4})
    weights = None if constant else 1 / 0.4**2
    assert (
        digits(
            [
                model.predict(x0),
                model.interval(lower, weights=weights)[1],
                model.interval(upper, weights=weights)[0],
            ],
            [9] * 3,
        )
        >= 11
    )


@pytest.mark.parametrize("term", ["bs(x, df=6)", "ns(scale(x), df=4)", "poly(center(log(x)), 2)"])
def test_knots_and_centres_do_not_depend_on_the_order_of_a_file(rng, write, term, monkeypatch):
    x = np.sort(rng.lognormal(size=30_000).round(5))
    table = pd.DataFrame({"x": x, "y": (np.sin(x) + rng.normal(size=30_000)).round(4)})
    shuffled = pf.fit(
        write(table.sample(frac=1, random_state=0).to_csv(index=False), "s.csv"), f"y ~ {term}"
    )
    monkeypatch.setattr(ranks, "MOST_KEYS", 800)
    parts = [table[start : start + 1000] for start in range(0, 30_000, 1000)]
    for source in write(table.to_csv(index=False)), parts, iter(parts):
        assert_same_model(pf.fit(source, f"y ~ {term}"), shuffled, 11)


@pytest.mark.parametrize("seed", range(8))
def test_quantiles_in_passes_are_numpys(seed, monkeypatch):
    monkeypatch.setattr(ranks, "MOST_KEYS", 160)
    rng = np.random.default_rng(seed)
    values = (rng.standard_cauchy(3000) + 1e9 * (seed % 2)).round(seed)
    counts = rng.integers(1, 4, 3000) if seed > 3 else None
    search = ranks.QuantileSearch(shares := np.linspace(0, 1, 8))
    found = None
    while found is None:
        parts = (
            search.census(values[at::9], None if counts is None else counts[at::9])
            for at in range(9)
        )
        found = search.narrow(ranks.merge_censuses(list(parts)))
    assert (
        digits(found, np.quantile(np.repeat(values, 1 if counts is None else counts), shares)) >= 14
    )


def test_frequencies_place_knots_as_repeated_rows_do(houses):
    formula = "price ~ ns(area, df=3) + scale(w)"
    repeated = houses.loc[houses.index.repeat(houses.rooms)]
    assert_same_model(pf.fit(houses, formula, frequencies="rooms"), pf.fit(repeated, formula), 11)


def test_an_update_keeps_the_knots_and_says_so(houses):
    model = pf.fit(houses[:100], "price ~ bs(area, df=4)")
    with pytest.warns(pf.PlumbfitWarning, match="bs extrapolates"):
        model.predict({"area": [1e4]})
    updated = model.update(houses[100:])
    knot = np.median(houses.area[:100])
    assert digits(updated.cost, pf.fit(houses, f"price ~ bs(area, knots=[{knot}])").cost) >= 11
    assert "keeps the knots" in updated.summary()


@pytest.mark.parametrize("spline", ["ns(area, df=4)", "bs(area, df=7)", "ns(sold, df=3)"])
def test_a_line_beside_its_own_spline_is_dependent(houses, spline):
    column = spline[3:7]
    assert pf.fit(houses, f"price ~ {spline} + {column}").dependent == [column]


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata", "America/New_York"])
def test_parts_of_dates_go_by_each_rows_own_clock(rng, write, zone, parser):
    start = pd.Timestamp("1969-11-01", tz=zone)
    when = pd.Series(start + pd.to_timedelta(rng.integers(0, 30_000, 900), "h"))
    table = pd.DataFrame({"d": when, "y": rng.normal(size=900).round(3)})
    parts = table.assign(m=when.dt.month, wd=when.dt.day_of_week, h=when.dt.hour, yr=when.dt.year)
    expected = pf.fit(parts, "y ~ C(m) + C(wd) + C(h) + yr")
    for source in table, iter([table]), write(table.to_csv(index=False)):
        model = pf.fit(source, "y ~ month(d) + weekday(d) + hour(d) + year(d)", cov="HC0")
        assert digits(model.coef, expected.coef) >= 10
    assert [model.names[at] for at in (0, 11, 17, -1)] == [
        "month(d)[T.Feb]",
        "weekday(d)[T.Tue]",
        "hour(d)[T.1]",
        "year(d)",
    ]
    assert digits(model.predict(table), expected.predict(parts)) >= 8


def test_a_comparison_with_a_missing_value_costs_its_row(houses):
    houses.loc[0, "district"] = houses.loc[1, "rooms"] = None
    with pytest.warns(pf.PlumbfitWarning, match=r'"district" \(1\), "rooms" \(1\)'):
        model = pf.fit(houses, "I(price > 3000) ~ I(district == 'west') + I(rooms > 3)")
    assert model.names == ['I(district == "west")', "I(rooms > 3)"]
    assert list(np.flatnonzero(np.isnan(model.predict(houses)))) == [0, 1]


@pytest.mark.parametrize(
    ("formula", "hint"),
    [
        ("price ~ i.district", r"C\(district\)"),
        ("price ~ ib2.rooms", r"C\(rooms, base=2\)"),
        ("price ~ c.area##c.rooms", r"a \* b"),
        ("price area rooms", r"price ~ area \+ rooms"),
        ("price ~ area if rooms > 2", "where option"),
        ("price ~ ln(area)", r"log\(x\)"),
        ("price ~ Q('area')", "backticks"),
        ("price ~ cr(area, df=3)", r"ns\(x, df=4\)"),
        ("price ~ np.power(area, 2)", r"x\^2"),
        ("price ~ relevel(district, 'west')", "base="),
        ("price ~ ifelse(rooms > 2, 1, 0)", r"I\(x > 3\)"),
        ("price ~ rooms > 2", r"inside I\("),
        ("price ~ area %in% district", "a / b"),
        ("price ~ C(district, Sum)", "base level|treatment"),
        ("price ~ log(ns(area, 2))", "terms of its own"),
        ("price ~ bs(area, df=2)", "at least 3"),
        ("price ~ ns(area, knots=[9000])", "inside the data"),
        ("price ~ I(sold > 2024)", "holds dates"),
    ],
)
def test_another_programs_spelling_gets_a_hint(houses, formula, hint):
    with pytest.raises(pf.InputError, match=hint):
        pf.fit(houses, formula)


def test_the_formula_can_come_first(houses, write):
    path = write(houses.to_csv(index=False), "a~b.csv")
    for model in (
        pf.fit(FORMULA, houses),
        pf.fit(FORMULA, path),
        pf.fit(str(path), "price ~ area + district"),
    ):
        assert_same_model(model, pf.fit(houses, FORMULA))
    assert plumbfit("fit", FORMULA, write(path.read_text())).returncode == 0


def test_a_label_that_no_row_has_is_pointed_out(houses):
    parts = [houses[houses.district == name] for name in ("west", "north", "east")]
    with pytest.warns(pf.PlumbfitWarning) as caught:
        pf.fit(parts, "price ~ area", where="district != 'West' & district != 'east'")
    assert ['no row has district == "West"' in str(each.message) for each in caught] == [True]


def test_a_condition_compares_values_as_they_were_written(houses):
    table = houses.assign(k=np.where(houses.rooms > 3, 0.1, 0.5).astype("float32"))
    assert pf.fit(table, "price ~ area", where="k > 0.1").n_rows == (houses.rooms <= 3).sum()
    table = table.assign(sold=houses.sold.dt.tz_localize("Asia/Tokyo"))
    day = houses.sold[0].date()
    for text, moment in (day, table.sold[0]), (f"{day}T00:00Z", pd.Timestamp(day, tz="UTC")):
        model = pf.fit(table, "price ~ area", where=f"sold >= '{text}'")
        assert model.n_rows == (table.sold >= moment).sum()
    with pytest.raises(pf.InputError, match="keeps the model's own where"):
        model.update(table, where="k > 0.1")
