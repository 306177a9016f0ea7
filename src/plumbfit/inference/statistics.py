"""A fit's statistics. Each is computed when first asked for, and is NaN where it does not hold."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.inference.errors import Errors
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.moments.whitening import whitened_parameters
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.native.threads import interruptibly


def frozen(array: Array) -> Array:
    array = np.array(array, np.float64)
    array.setflags(write=False)
    return array


def _ratio(a: Any, b: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.divide(a, b)


def f_p_value(statistic: Any, df: Any, df_resid: float) -> Any:
    from scipy.special import chdtrc, fdtrc

    return chdtrc(df, statistic * df) if df_resid == math.inf else fdtrc(df, df_resid, statistic)


def _t_p_value(t: Array, df: Any) -> Any:
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(t))


def critical_value(level: float, df: Any) -> Any:
    from scipy.special import stdtrit

    if not (isinstance(level, int | float | np.floating) and 0.5 <= level < 1):
        raise InputError(
            f"level must be at least 0.5 and below 1, not {level!r}. It is the share that an "
            "interval covers: 0.95 for 95%."
        )
    if isinstance(df, int | float):
        return -stdtrit(df, (1 - level) / 2)
    distinct, places = np.unique(df, return_inverse=True)
    return -stdtrit(distinct, (1 - level) / 2)[places].reshape(np.shape(df))


def term_columns(estimates: Array, stderr: Array, df: Any, level: float) -> dict[str, Array]:
    """Those of the table of terms. Where `df` is NaN, there are no tests."""
    margin = critical_value(level, df) * stderr
    t = _ratio(estimates, stderr + np.where(np.isnan(df), np.nan, 0.0))
    return {
        "estimate": estimates,
        "stderr": stderr,
        "t": t,
        "p": _t_p_value(t, df),
        "lower": estimates - margin,
        "upper": estimates + margin,
    }


def wald_f(effects: Array, covariance: Array) -> float:
    """NaN if the covariance is singular."""
    count = len(effects)
    if (
        not np.isfinite(covariance).all()
        or np.linalg.matrix_rank(covariance, hermitian=True) < count
    ):
        return math.nan
    return float(effects @ np.linalg.solve(covariance, effects)) / count


@dataclass(eq=False)
class Statistics:
    """All but `residual_variance` is in the data's units. Arrays have the intercept first."""

    scatter: Scatter
    parameters: Extended  # as they were solved for
    basis: Extended | None  # from those to the `estimates`, if they differ
    estimates: Array
    dependent: tuple[int, ...]
    errors: Errors | None
    counts_parameters: bool  # false under a penalty or a constraint
    known_rmse: float | None  # if the scatter holds the target alone
    is_least_squares: bool = True
    log_weights: float = 0.0
    observed: Moments | None = None  # before effects or instruments changed the columns
    is_instrumented: bool = False
    resists_outliers: bool = False

    @cached_property
    def _squares(self) -> float:
        if self.known_rmse is None:
            return self.scatter.rss(self.parameters)
        return self.scatter.weight * float(self.scatter.units.working_target(self.known_rmse)) ** 2

    @property
    def rss(self) -> float:
        return float(self.scatter.units.data_squares(self._squares))

    @property
    def residual_norm(self) -> float:
        """The root of `rss`, which stays in range."""
        units = self.scatter.units
        return float(units.data_target(np.sqrt(units.data_weights(self._squares))))

    @property
    def cost(self) -> float:
        return float(self.scatter.cost(self._squares))

    @property
    def df_resid(self) -> float:
        has_df = self.counts_parameters and self.known_rmse is None
        return self.scatter.df_resid if has_df else math.nan

    @property
    def df_tests(self) -> float:
        if self.errors and self.errors.known_noise:
            return math.inf
        return self.errors.clusters - 1 if self.errors and self.errors.clusters else self.df_resid

    @cached_property
    def _about_mean(self) -> Scatter | None:
        """The centred scatter, if the model has an intercept or terms that sum to a constant."""
        scatter = self.scatter
        if scatter.intercept:
            return scatter
        if scatter.moments.absorbed.df:
            return None
        centred = Scatter(scatter.moments, scatter.labels, intercept=True)
        holds_constant = centred.factor.rank < scatter.factor.rank < scatter.rows
        return centred if holds_constant else None

    @property
    def centred(self) -> bool:
        return self._about_mean is not None or bool(self.scatter.moments.absorbed.df)

    @cached_property
    def _total_squares(self) -> float:
        scatter = self._about_mean or self.scatter
        return float(scatter.diagonal[-1]) if scatter.varies[-1] else math.nan

    @property
    def r_squared(self) -> float:
        if self.resists_outliers:
            return math.nan
        if self.observed is None:
            return 1 - self._squares / self._total_squares
        return self.share_explained(Scatter(self.observed, self.scatter.labels[-1:], self.centred))

    def share_explained(self, target: Scatter) -> float:
        """Of the squares of another scatter's last column."""
        squares = target.units.squares_from(self.scatter.units, self._squares)
        return float(1 - squares / target.diagonal[-1]) if target.varies[-1] else math.nan

    @property
    def adj_r_squared(self) -> float:
        rows = self.scatter.rows - self.centred
        return 1 - (1 - self.r_squared) * rows / (self.df_resid or math.nan)

    @property
    def residual_variance(self) -> float:
        """On a row of weight 1, in the scatter's working units."""
        if self.errors and self.errors.noise:
            return self.errors.noise
        return self._squares / (self.df_resid or math.nan)

    @property
    def has_known_sd(self) -> bool:
        return bool(self.errors and self.errors.known_noise and self.is_least_squares)

    @property
    def noise_variance(self) -> float:
        """The same, but as it was given if it is known."""
        if self.has_known_sd:
            return float(1 / self.scatter.units.data_squares(1.0))
        return self.residual_variance

    @property
    def has_likelihood(self) -> bool:
        return self.is_least_squares and not math.isnan(self.df_resid) and not self.is_instrumented

    @property
    def sigma(self) -> float:
        """The residual standard error, of a row of weight 1."""
        has_sigma = self.is_least_squares and self.df_resid
        return self.residual_norm / math.sqrt(self.df_resid) if has_sigma else math.nan

    @property
    def noise_sd(self) -> float:
        """What residuals are measured against: `sigma`, unless the noise is known or absent."""
        if self.has_known_sd:
            return 1.0
        return math.nan if self.perfect else self.sigma

    @property
    def log_likelihood(self) -> float:
        rows = self.scatter.rows
        if not self.has_likelihood or self.perfect:
            return math.nan
        if self.has_known_sd:
            return (self.log_weights - rows * math.log(math.tau) - self.rss) / 2
        log_variance = self.scatter.units.log_data_squares(self._squares / rows)
        return (self.log_weights - rows * (math.log(math.tau) + log_variance + 1)) / 2

    def _criterion(self, price: float) -> float:
        """The noise's variance is a parameter too, unless it is known."""
        parameters = self.scatter.rows - self.df_resid + (not self.has_known_sd)
        return price * parameters - 2 * self.log_likelihood

    @property
    def aic(self) -> float:
        return self._criterion(2.0)

    @property
    def bic(self) -> float:
        return self._criterion(math.log(self.scatter.rows))

    @cached_property
    def vcov(self) -> Array:
        if not self.errors:
            return frozen(np.full((len(self.estimates),) * 2, np.nan))
        whitened = whitened_parameters(self.scatter, self.basis)
        to_data = self.scatter.units.data_parameters
        working = interruptibly(
            len(whitened), self.errors.covariances, whitened, self.residual_variance
        )
        vcov = to_data(to_data(working).T)
        unknown = np.isnan(self.stderr)
        vcov[unknown] = vcov[:, unknown] = np.nan
        return frozen(vcov)

    @cached_property
    def perfect(self) -> bool:
        """Whether the errors come from residuals that hold nothing but rounding."""
        errors = self.errors
        is_from_squares = errors and not errors.known_noise and errors.noise is None
        return bool(is_from_squares and self.scatter.fits_perfectly)

    @cached_property
    def stderr(self) -> Array:
        if not self.errors:
            return frozen(np.full(len(self.estimates), np.nan))
        whitened = whitened_parameters(self.scatter, self.basis)
        variances = interruptibly(
            len(whitened), self.errors.variances, whitened, self.residual_variance
        )
        stderr = self.scatter.units.data_parameters(np.sqrt(variances))
        stderr[1:][list(self.dependent)] = np.nan
        if not self.scatter.intercept:
            stderr[0] = np.nan
        return frozen(stderr)

    @property
    def _stderr_for_tests(self) -> Array:
        return self.stderr * math.nan if self.perfect else self.stderr

    @cached_property
    def t_values(self) -> Array:
        return frozen(_ratio(self.estimates, self._stderr_for_tests))

    @cached_property
    def p_values(self) -> Array:
        return frozen(_t_p_value(self.t_values, self.df_tests))

    def critical_value(self, level: float) -> float:
        return float(critical_value(level, self.df_tests))

    def conf_int(self, level: float) -> Array:
        margin = self.critical_value(level) * self._stderr_for_tests
        return np.column_stack([self.estimates - margin, self.estimates + margin])

    @property
    def df_if_tested(self) -> float:
        return math.nan if self.perfect else self.df_tests

    def columns(self, level: float) -> dict[str, Array]:
        return term_columns(self.estimates, self.stderr, self.df_if_tested, level)

    @property
    def df_model(self) -> int:
        return self.scatter.factor.rank + self.scatter.intercept - (self._about_mean is not None)

    @cached_property
    def f_statistic(self) -> float:
        """Tests that only the constant matters; Wald's form, if the errors are not classical."""
        if not self.errors or not self.df_model or self.perfect:
            return math.nan
        if self.errors.matrix is None:
            explained = np.maximum(self._total_squares - self._squares, 0.0)
            return float(_ratio(explained / self.df_model, self.residual_variance))
        factor = self.scatter.factor
        rank = factor.rank
        untestable = np.isnan(self.stderr[1:][factor.kept]).any()
        if self.df_model != rank or self.df_tests < rank or untestable:
            return math.nan
        inner = self.errors.matrix[-rank:, -rank:]
        slopes = self.scatter.slopes(self.parameters).high
        effects = factor.whitener() @ self.scatter.times(np.append(slopes, 0.0))[:-1]
        return interruptibly(rank, wald_f, effects, inner)

    @property
    def f_p_value(self) -> float:
        return float(f_p_value(self.f_statistic, self.df_model, self.df_tests))

    @cached_property
    def vif(self) -> Array:
        """One per term: how many times larger its variance is than if it were uncorrelated."""
        if self.known_rmse is not None:
            return frozen(np.full(len(self.estimates) - 1, np.nan))
        factor = self.scatter.factor
        vif = (factor.whitener() ** 2).sum(axis=0) * self.scatter.diagonal[:-1]
        vif[list(factor.dependent)] = np.nan
        return frozen(vif)
