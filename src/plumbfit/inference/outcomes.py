"""The outcome of a test of assumptions."""

import math
from typing import NamedTuple

from plumbfit.inference.statistics import f_p_value


class Outcome(NamedTuple):
    statistic: float = math.nan
    p: float = math.nan
    reason: str = ""  # why there is no test


def chi_squared_test(statistic: float, df: int, reason: str) -> Outcome:
    """`reason` is for when there is none."""
    if not df or math.isnan(statistic):
        return Outcome(reason=reason)
    return Outcome(statistic, float(f_p_value(statistic / df, df, math.inf)))


def f_test(df: int, df_left: int, share: float, reason: str) -> Outcome:
    """Of columns that explain this share of what was left."""
    if not df or df_left < 1 or math.isnan(share):
        return Outcome(reason=reason)
    statistic = share / max(1 - share, 1e-300) * df_left / df
    return Outcome(statistic, float(f_p_value(statistic, df, df_left)))
