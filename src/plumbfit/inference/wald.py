"""Wald's test of linear restrictions on the estimates, with the model's own covariance."""

import math
from dataclasses import dataclass

import numpy as np

from plumbfit.inference.statistics import Statistics, f_p_value, wald_f
from plumbfit.moments.whitening import whitened_mixtures
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended


@dataclass(frozen=True, repr=False)
class WaldTest:
    """`estimate` is the left side less the right. It and `stderr` are NaN for a joint test."""

    hypothesis: str
    statistic: float  # F
    df: tuple[int, float]
    p_value: float
    estimate: float = math.nan
    stderr: float = math.nan
    reason: str = ""  # why the statistic is NaN

    def __repr__(self) -> str:
        lines = [f"Test of {self.hypothesis}"]
        if not math.isnan(self.estimate):
            lines.append(f"estimate {self.estimate:.6g}   std error {self.stderr:.4g}")
        p = "<0.0001" if self.p_value < 1e-4 else f"{self.p_value:.4f}"
        lines.append(self.reason or f"F({self.df[0]}, {self.df[1]}) {self.statistic:#.5g}   p {p}")
        return "\n".join(lines)


def wald_test(statistics: Statistics, shares: Array, values: Array, hypothesis: str) -> WaldTest:
    """Of shares·estimates = values, for independent rows of shares."""
    errors = statistics.errors
    assert errors
    count = len(shares)
    df = count, statistics.df_tests
    mixtures = Extended.of(shares) if statistics.basis is None else shares @ statistics.basis
    gaps = (mixtures @ statistics.parameters - values).high
    whitened, scales = whitened_mixtures(statistics.scatter, mixtures)
    variances = errors.variances(whitened, statistics.residual_variance)
    is_dependent = shares[:, 1:][:, list(statistics.dependent)].any()
    estimate = stderr = math.nan
    if count == 1 and not is_dependent:
        estimate, stderr = float(gaps[0]), float(np.sqrt(variances[0]) * scales[0])

    def unsupported(reason: str) -> WaldTest:
        why = f"There is no test: {reason}."
        return WaldTest(hypothesis, math.nan, df, math.nan, estimate, stderr, why)

    if is_dependent:
        return unsupported("it involves a dependent term, which the rows cannot tell from others")
    if statistics.perfect or not statistics.df_tests > 0:
        return unsupported("the fit is perfect, so there is no noise to compare with")
    # Orthonormal directions keep the digits that the covariance of collinear terms would lose.
    directions, triangle = np.linalg.qr(whitened)
    effects = np.linalg.solve(triangle.T, gaps / scales)
    if errors.matrix is None:
        statistic = effects @ effects / statistics.residual_variance / count
    else:
        inner = directions.T @ errors.matrix @ directions
        is_known = np.isfinite(errors.variances(directions, statistics.residual_variance)).all()
        statistic = wald_f(effects, inner) if is_known and df[1] >= count else math.nan
        if math.isnan(statistic):
            return unsupported(f"the {errors.title} errors rest on too few clusters or residuals")
    return WaldTest(
        hypothesis, float(statistic), df, float(f_p_value(statistic, *df)), estimate, stderr
    )
