"""Generated panels, and their fits with dummies in exact arithmetic."""

from collections import defaultdict
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd


def panel(rng, rows=400, units=90, firms="at random", count=12, level_size=1.0):
    number = np.arange(rows)
    unit = np.sort(rng.integers(units, size=rows))
    firm = {
        "at random": rng.integers(count, size=rows),
        "in turn": number % count,
        "in a chain": (unit * (count - 1) // units) + rng.integers(2, size=rows),
    }[firms]
    table = pd.DataFrame({"unit": unit, "firm": firm, "year": rng.integers(2001, 2006, rows)})

    def column():
        effects = (rng.normal(size=own.max() + 1)[own] for _, own in table.iloc[:, :2].items())
        return level_size * sum(effects) + rng.normal(size=rows)

    x, z = column(), column()
    return table.assign(
        x=x,
        z=z,
        y=x - 2 * z + column(),
        w=rng.uniform(0.2, 5, rows),
        f=rng.integers(1, 4, rows),
        g=rng.choice(["east", "north", "west"], rows),
    )


def dummy_slopes(table, terms, factors, weights=None):
    """By elimination of the normal equations with every dummy, to 80 digits."""
    weights = np.ones(len(table)) if weights is None else table[weights]
    products = defaultdict(lambda: defaultdict(Fraction))
    for row, weight in zip(table.to_dict("records"), weights, strict=True):
        entries = {(name, row[name]): 1 for name in factors}
        entries |= {name: Fraction(row[name]) for name in [*terms, "y"]}
        for one, left in entries.items():
            for other, right in entries.items():
                products[one][other] += Fraction(weight) * left * right
    with mpmath.workdps(80):
        rows = {
            one: defaultdict(
                int, {k: mpmath.mpf(v.numerator) / v.denominator for k, v in own.items()}
            )
            for one, own in products.items()
        }
        for dummy in [(name, level) for name in factors for level in np.unique(table[name])]:
            own = rows.pop(dummy)
            pivot = own.pop(dummy)
            for one in own:
                share = rows[one].pop(dummy)
                for other in own if pivot > 1e-50 else ():
                    rows[one][other] -= share * own[other] / pivot
        matrix = mpmath.matrix([[rows[one][other] for other in terms] for one in terms])
        return np.array(mpmath.lu_solve(matrix, [rows[one]["y"] for one in terms]), float).ravel()


def without_singletons(table, factors):
    while True:
        alone = np.any([~table.duplicated(name, keep=False) for name in factors], axis=0)
        if not alone.any():
            return table
        table = table[~alone]


def with_dummies(table, formula, **options):
    """The same fit with each absorbed factor as a category, and first."""
    import plumbfit as pf

    terms, factors = formula.split(" ~ ")[1].split(" | ")
    categories = [":".join(f"C({c})" for c in own.split(":")) for own in factors.split(" + ")]
    return pf.fit(table, f"y ~ {' + '.join([*categories, terms])}", **options)
