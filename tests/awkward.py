"""Generated tables that are hard on sums, and comparing one of many fits with a fit of its own."""

import numpy as np
import pandas as pd

import plumbfit as pf

FORMULAS = [
    "y ~ x + z",
    "y ~ 0 + x + z",
    "y ~ x + twice + z",
    "y ~ z + c",
    "y ~ 0 + c + x",
    "y ~ poly(z, 2) + x",
    "y ~ c * z",
    "y ~ stamp + z",
    "y ~ 1",
]
WEIGHTS = [{}, {"weights": "w"}, {"frequencies": "f"}, {"weights": "w", "frequencies": "f"}]


def awkward_table(rng, rows):
    """With spikes, offsets, gaps, stretches where a column is constant, and a dependent column."""
    x, z, noise = rng.normal(size=(3, rows))
    y = 1 + 2 * x - z + noise + rng.choice([0, 0, 1e9])
    x += rng.choice([0, 0, 100, 1e6, 1e12])
    for column in x, y:
        column[rng.integers(rows, size=rng.integers(3))] = rng.choice([1e13, -1e13, 1e6])
    start = rng.integers(rows)
    x[start : start + rng.choice([0, 15])] = x[start]
    table = pd.DataFrame(
        {
            "x": x,
            "z": z + rng.choice([0, 2000]),
            "twice": 0.3 * x,
            "y": y,
            "stamp": 1_700_000_000 * 10**9 + np.cumsum(rng.integers(1, 10**6, rows)),
            "c": rng.choice(["u", "v", "w"], rows, p=[0.2, 0.5, 0.3]),
            "w": rng.integers(0, 30, rows) / 7,
            "f": rng.integers(1, 4, rows),
            "g": rng.choice(5, rows, p=[0.5, 0.3, 0.15, 0.04, 0.01]),
            "t": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(0, 40, rows).cumsum(), "h"),
        }
    )
    for name in "x", "y", "c":
        table.loc[rng.random(rows) < rng.choice([0, 0.08]), name] = None
    return table


def in_pieces(rng, table):
    cuts = np.sort(rng.integers(len(table) + 1, size=rng.integers(1, 8)))
    return iter([table[a:b] for a, b in zip([0, *cuts], [*cuts, len(table)], strict=True)])


def lone_fit(rows, formula, **options):
    """None if it has none."""
    try:
        return pf.fit(rows, formula, **options)
    except (pf.InputError, pf.FitError):
        return None


def resolved_digits(lone):
    """What 31-digit sums leave to the lone fit itself, if it explains nearly all of a column.

    So it is when a rare level explains a spike, or when dummies stand in for the intercept.
    """
    scatter = lone._fit.scatter
    table = scatter.factor.table[0]
    left = table.diagonal().copy()
    left[-1] *= lone.rss > 0
    shares = np.abs(np.tril(table, -1)) + np.eye(len(table))
    cancelled = (shares @ np.sqrt(scatter.diagonal)) ** 2
    return 30 - np.log10(np.max(cancelled[left > 0] / left[left > 0], initial=1))


def assert_equals_lone(names, estimates, stderr, r_squared, lone, least=12):
    """The arrays go with `names`, of which a lone fit may lack some."""
    expected = np.full((2, len(names)), np.nan)
    if lone is not None:
        least = min(least, resolved_digits(lone))
        places = [names.index(name) for name in lone.params]
        errors = [lone.intercept_stderr] * ("Intercept" in lone.params) + list(lone.stderr)
        expected[:, places] = list(lone.params.values()), errors
    np.testing.assert_allclose([estimates, stderr], expected, rtol=10.0**-least, atol=0)
    np.testing.assert_allclose(r_squared, lone.r_squared if lone else np.nan, atol=10.0**-least)


def assert_each_equals_lone(models, lone_fits, least=12):
    """Both in the arrays and as a model of its own. `lone_fits` are in the order of the keys."""
    names = ["Intercept", *models.names]
    first = int(not any(lone and "Intercept" in lone.params for lone in lone_fits))
    estimates = np.column_stack([models.intercept, models.coef])[:, first:]
    stderr = np.column_stack([models.intercept_stderr, models.stderr])[:, first:]
    for at, (model, lone) in enumerate(zip(models.values(), lone_fits, strict=True)):
        assert_equals_lone(
            names[first:], estimates[at], stderr[at], models.r_squared[at], lone, least
        )
        if lone is None:
            assert np.isnan([model.intercept, *model.coef]).all()
            continue
        assert (model.names, model.dependent) == (lone.names, lone.dependent)
        assert (model.n_rows, model.n_dropped) == (lone.n_rows, lone.n_dropped)
        assert (models.n_rows[at], models.n_dropped[at]) == (lone.n_rows, lone.n_dropped)
        found, expected = (
            [m.intercept, *m.coef, *m.stderr, m.aic, m.cv_rmse] for m in (model, lone)
        )
        own = min(least, resolved_digits(lone))
        np.testing.assert_allclose(found, expected, rtol=10.0**-own, atol=0)
