"""A fit's statistics. Each is computed when first asked for, and is NaN where it does not hold."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.scatter import Scatter
from plumbfit.pipeline.fitted import Fitted
from plumbfit.solvers.base import checked_number
from plumbfit.solvers.whitening import Covariance, whitened_parameters


def frozen(array: Array) -> Array:
    array = np.array(array, np.float64)
    array.setflags(write=False)
    return array


def _ratio(a: Any, b: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.divide(a, b)


class Inference:
    """Arrays here have the intercept first. Sums of squares are in the scatter's scaled units."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._scatter, self._solution = fitted, fitted.scatter, fitted.solution

    @cached_property
    def _basis(self) -> Extended | None:
        return self._fitted.basis()

    @cached_property
    def estimates(self) -> Array:
        parameters = self._solution.parameters
        if self._basis is None:
            return frozen(parameters.high)
        estimates = (self._basis @ parameters).high
        estimates[1:][list(self._solution.dependent)] = 0.0
        return frozen(estimates)

    @cached_property
    def squares(self) -> float:
        known = self._solution.figures.get("scaled_rss")
        return self._scatter.rss(self._solution.parameters) if known is None else known

    @property
    def rss(self) -> float:
        with np.errstate(over="ignore"):
            return float(
                np.ldexp(
                    self.squares, 2 * self._scatter.exponent[-1] + self._scatter.weight_exponent
                )
            )

    @property
    def df_resid(self) -> float:
        shrunk = self._solution.figures.get("alpha") or self._fitted.options.positive
        return self._scatter.df_resid if self._fitted.has_moments and not shrunk else math.nan

    @property
    def df_tests(self) -> float:
        return self._solution.figures.get("df_tests", self.df_resid)

    @cached_property
    def _about_mean(self) -> Scatter | None:
        """The centred scatter, if the model has an intercept or terms that sum to a constant."""
        scatter = self._scatter
        if scatter.intercept:
            return scatter
        centred = Scatter(scatter.moments, scatter.labels, intercept=True)
        return (
            centred
            if centred.factor.rank < scatter.factor.rank <= scatter.moments.rows - 1
            else None
        )

    @property
    def centred(self) -> bool:
        return self._about_mean is not None

    @property
    def _total_squares(self) -> float:
        scatter = self._about_mean or self._scatter
        total = float(scatter.diagonal[-1])
        return total if total > scatter.noise[-1] ** 2 else math.nan

    @property
    def r_squared(self) -> float:
        return 1 - self.squares / self._total_squares

    @property
    def adj_r_squared(self) -> float:
        rows = self._scatter.moments.rows - self.centred
        return 1 - (1 - self.r_squared) * rows / (self.df_resid or math.nan)

    @property
    def variance(self) -> float:
        """Of the noise, on a row of scaled weight 1."""
        return self.squares / (self.df_resid or math.nan)

    @cached_property
    def perfect(self) -> bool:
        """Whether the errors come from residuals that hold nothing but rounding."""
        known_noise = self.df_tests == math.inf
        return bool(self._solution.errors) and not known_noise and self._scatter.fits_perfectly

    @cached_property
    def covariance(self) -> Covariance:
        from_scores = self._fitted.options.cov != "classical" and not self.perfect
        solution = self._solution
        return Covariance(self.variance, solution.covariance, solution.blind, from_scores)

    @cached_property
    def stderr(self) -> Array:
        if not self._solution.errors:
            return frozen(np.full(len(self.estimates), np.nan))
        exponents = self._scatter.unit_exponents
        mixtures = self._basis.ldexp(exponents - exponents[:, None]) if self._basis else None
        variances = self.covariance.variances(whitened_parameters(self._scatter, mixtures))
        with np.errstate(over="ignore"):
            stderr = np.ldexp(np.sqrt(variances), exponents)
        stderr[1:][list(self._solution.dependent)] = np.nan
        if not self._scatter.intercept:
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
        from scipy.special import stdtr

        return frozen(2 * stdtr(self.df_tests, -np.abs(self.t_values)))

    def critical_value(self, level: float) -> float:
        from scipy.special import stdtrit

        if not 0.5 <= checked_number(level, "level", inclusive=False) < 1:
            raise InputError(
                f"level must be at least 0.5 and below 1, not {level!r}. It is the share that an "
                "interval covers: 0.95 for 95%."
            )
        return -float(stdtrit(self.df_tests, (1 - level) / 2))

    def conf_int(self, level: float) -> Array:
        margin = self.critical_value(level) * self._stderr_for_tests
        return np.column_stack([self.estimates - margin, self.estimates + margin])

    @property
    def df_model(self) -> int:
        return self._scatter.factor.rank + self._scatter.intercept - self.centred

    @cached_property
    def f_statistic(self) -> float:
        """Tests that only the constant matters; Wald's form, if the errors are not classical."""
        scatter, covariance = self._scatter, self._solution.covariance
        if not self._solution.errors or not self.df_model or self.perfect:
            return math.nan
        if covariance is None:
            explained = np.maximum(self._total_squares - self.squares, 0.0)
            return float(_ratio(explained / self.df_model, self.variance))
        rank = scatter.factor.rank
        untestable = np.isnan(self.stderr[1:][scatter.factor.kept]).any()
        if self.df_model != rank or self.df_tests < rank or untestable:
            return math.nan
        effects = (
            scatter.factor.whitener()
            @ scatter.times(np.append(scatter.slopes(self._solution.parameters).high, 0.0))[:-1]
        )
        inner = covariance[-rank:, -rank:]
        if not np.isfinite(inner).all() or np.linalg.matrix_rank(inner, hermitian=True) < rank:
            return math.nan
        return float(effects @ np.linalg.solve(inner, effects)) / rank

    @property
    def f_p_value(self) -> float:
        from scipy.special import fdtrc

        return float(fdtrc(self.df_model, min(self.df_tests, 1e12), self.f_statistic))

    @cached_property
    def vif(self) -> Array:
        """One per term: how many times larger its variance is than if it were uncorrelated."""
        if not self._fitted.has_moments:
            return frozen(np.full(len(self.estimates) - 1, np.nan))
        factor = self._scatter.factor
        vif = (factor.whitener() ** 2).sum(axis=0) * self._scatter.diagonal[:-1]
        vif[list(factor.dependent)] = np.nan
        return frozen(vif)
