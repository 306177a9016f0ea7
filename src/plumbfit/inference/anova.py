"""Analysis of variance: what each term explains."""

import math
from typing import NamedTuple

import numpy as np

from plumbfit.inference.groups import Grouped
from plumbfit.inference.statistics import Statistics
from plumbfit.inference.wald import wald_test


class Share(NamedTuple):
    df: int
    sum_sq: float  # in the data's units
    f: float


def _share(grouped: Grouped, statistics: Statistics, df: int, explained: float) -> Share:
    sum_sq = float(grouped.scatter.units.data_squares(explained))
    if not df or statistics.perfect:
        return Share(df, sum_sq, math.nan)
    working = statistics.scatter.units.squares_from(grouped.scatter.units, explained)
    return Share(df, sum_sq, float(working / df / statistics.noise_variance))


def type_1(grouped: Grouped, statistics: Statistics, order: list[int]) -> list[Share]:
    """Each term after those before it."""
    sums = grouped.sequential(order)
    pairs = zip(sums.df.tolist(), sums.explained, strict=True)
    return [_share(grouped, statistics, *pair) for pair in pairs]


def type_2(grouped: Grouped, statistics: Statistics, order: list[int]) -> list[Share]:
    """Each term after all that do not contain it."""
    scatter = grouped.scatter
    whitener = scatter.factor.whitener()
    slopes = scatter.factor.regression(scatter.terms).high
    shares = []
    for at in order:
        containing = grouped.containing(at)
        own = grouped.groups[at].columns
        if len(own) == 1 and not containing and not scatter.dependent:  # with no factorisation
            df, explained = 1, slopes[own[0]] ** 2 / (whitener[:, own] ** 2).sum()
        else:
            sums = grouped.sequential([*(i for i in order if i != at and i not in containing), at])
            df, explained = int(sums.df[-1]), sums.explained[-1]
        shares.append(_share(grouped, statistics, df, explained))
    return shares


def type_2_by_wald(grouped: Grouped, statistics: Statistics, order: list[int]) -> list[Share]:
    """What a term adds to the test of the interactions that contain it."""

    def tested(groups: list[int]) -> tuple[int, float]:
        columns = [c + 1 for c in grouped.columns(groups) if c not in statistics.dependent]
        if not columns:
            return 0, 0.0
        shares = np.zeros((len(columns), len(statistics.estimates)))
        shares[np.arange(len(columns)), columns] = 1.0
        test = wald_test(statistics, shares, np.zeros(len(columns)), "")
        return len(columns), test.statistic * len(columns)

    shares = []
    for at in order:
        without = tested(grouped.containing(at))
        together = tested([at, *grouped.containing(at)])
        df = together[0] - without[0]
        shares.append(Share(df, math.nan, (together[1] - without[1]) / (df or math.nan)))
    return shares
