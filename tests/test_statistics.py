"""Standard errors, tests and intervals against statsmodels, on tables that it ships."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.outliers_influence import variance_inflation_factor
from truth import assert_same_model, digits, errors, parameters

import plumbfit as pf


@pytest.fixture(params=["stackloss", "ccard", "star98"])
def table(request):
    data = getattr(sm.datasets, request.param).load_pandas()
    return data.exog.to_numpy(float)[:, :8], data.endog.to_numpy(float).reshape(len(data.exog), -1)[
        :, 0
    ]


@pytest.fixture(params=[False, True], ids=["unweighted", "weighted"])
def weights(request, table, rng):
    return rng.uniform(0.2, 5, len(table[1])) if request.param else None


def peer(X, y, weights, **options):
    return sm.WLS(y, sm.add_constant(X), 1.0 if weights is None else weights).fit(
        use_t=True, **options
    )


def test_classical_statistics(table, weights):
    model, truth = pf.fit(*table, weights=weights), peer(*table, weights)
    assert digits(errors(model), truth.bse) >= 8
    assert digits([model.t_values, model.p_values], [truth.tvalues[1:], truth.pvalues[1:]]) >= 8
    assert digits(model.conf_int(0.9), truth.conf_int(0.1)[1:]) >= 8
    found = [
        model.r_squared,
        model.adj_r_squared,
        model.f_statistic,
        model.f_p_value,
        model.rss,
        model.df_resid,
    ]
    assert (
        digits(
            found,
            [
                truth.rsquared,
                truth.rsquared_adj,
                truth.fvalue,
                truth.f_pvalue,
                truth.ssr,
                truth.df_resid,
            ],
        )
        >= 8
    )
    assert digits(model.cost, np.average(truth.resid**2, weights=weights)) >= 8


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_errors_and_intervals(table, weights, cov):
    X, y = table
    groups = np.arange(len(y)) % 10
    ours = {"cluster": groups} if cov == "cluster" else {"cov": cov}
    theirs = {
        "cov_type": cov.replace("classical", "nonrobust"),
        "cov_kwds": {"groups": groups} if cov == "cluster" else None,
    }
    model, truth = pf.fit(X, y, weights=weights, **ours), peer(X, y, weights, **theirs)
    assert digits(errors(model), truth.bse) >= 8
    assert digits(model.p_values, truth.pvalues[1:]) >= 7
    assert digits(model.f_statistic, truth.fvalue) >= 7
    if cov != "cluster":  # statsmodels ignores the number of clusters here
        own = np.ones(len(y)) if weights is None else weights
        prediction = truth.get_prediction(sm.add_constant(X), weights=own)
        assert (
            digits(
                np.transpose(model.interval(X, 0.9, weights=weights)),
                prediction.conf_int(obs=True, alpha=0.1),
            )
            >= 8
        )
        assert digits(np.transpose(model.interval(X, kind="mean")), prediction.conf_int()) >= 8


def test_variance_inflation(table):
    X, y = table
    truth = [variance_inflation_factor(sm.add_constant(X), j + 1) for j in range(X.shape[1])]
    model = pf.fit(X, y)
    assert digits(model.vif, truth) >= 8
    assert ("Nearly collinear" in model.summary()) == (max(truth) > 10)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov": "HC1"},
        {"cov": "HC3"},
        {"cluster": "garden"},
        {"weights": "w", "cov": "HC2"},
        {"method": "gd"},
        {"penalty": pf.Lasso()},
        {"method": "tls"},
    ],
)
def test_frequencies_equal_repeated_rows(houses, rng, options):
    houses["count"] = rng.integers(0, 4, len(houses))
    formula, repeated = "price ~ area + district", houses.loc[houses.index.repeat(houses["count"])]
    assert_same_model(
        pf.fit(houses, formula, frequencies="count", **options),
        pf.fit(repeated, formula, **options),
        11,
    )


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cluster": "district"}])
def test_robust_errors_are_right_when_rows_are_dropped(houses, options):
    holed = houses.copy()
    holed.loc[::7, "area"], holed.loc[3::11, "w"], holed.loc[5::13, "w"] = np.nan, np.nan, 0
    model = pf.fit(holed, "price ~ area + garden", weights="w", **options)
    clean = pf.fit(holed.dropna().query("w > 0"), "price ~ area + garden", weights="w", **options)
    assert digits(errors(model), errors(clean)) >= 13


@pytest.mark.parametrize("cov", ["HC1", "HC3"])
def test_robust_errors_with_categories_dates_and_near_collinearity(houses, rng, cov):
    houses["twin"] = houses.area + 0.1 * rng.normal(size=len(houses))
    houses["day"] = (houses.sold - houses.sold.min()).dt.days
    formula = "price ~ district + area + twin + {} + district:rooms + rooms"
    model = pf.fit(houses, formula.format("sold"), cov=cov)
    truth = sm.OLS.from_formula(formula.format("day"), houses).fit(cov_type=cov).bse
    assert digits(model.stderr, truth.rename({"day": "sold"})[model.names]) >= 8


def test_robust_errors_of_a_perfect_fit_are_zero():
    assert pf.fit([1, 2, 3, 4], [3, 5, 7, 9], cov="HC3").stderr[0] == 0


def test_clusters_may_be_any_labels_over_many_batches(rng):
    X, groups = rng.normal(size=(300_000, 2)), rng.integers(0, 3000, 300_000)
    y = X[:, 0] + rng.normal(size=3000)[groups] + rng.normal(size=300_000)
    truth = peer(X, y, None, cov_type="cluster", cov_kwds={"groups": groups}).bse
    for labels in groups, groups / 7, groups + 2**60, np.char.add("g", groups.astype(str)):
        assert digits(errors(pf.fit(X, y, cluster=labels)), truth) >= 10


def test_a_level_with_only_weightless_rows_is_no_term(houses):
    model = pf.fit(houses, "price ~ district", weights=(houses.district != "Köln") * 1.0)
    assert_same_model(model, pf.fit(houses[houses.district != "Köln"], "price ~ district"))


def test_statistics_that_do_not_hold_are_nan(table):
    model = pf.fit(*table, penalty=pf.Ridge(1.0))
    assert np.isnan([*model.stderr, *model.p_values, model.f_statistic]).all()
    assert "std error" not in model.summary()
    with pytest.warns(pf.PlumbfitWarning, match="no intervals"):
        assert np.isnan(model.interval(table[0])).all()
    assert np.isfinite(parameters(model)).all()


def test_the_summary_counts_rows_of_weight_zero(houses):
    model = pf.fit(houses, "price ~ area", weights=np.arange(240) % 80)
    assert "3 rows of weight zero" in model.summary()


def test_each_columns_missing_values_are_counted_in_any_batches(houses):
    houses.loc[0, ["area", "garden"]] = None
    for data in houses, [houses[:1], houses[1:]]:
        assert (
            '"area" (1), "garden" (1)' in pf.fit(data, "price ~ area", cluster="garden").summary()
        )
