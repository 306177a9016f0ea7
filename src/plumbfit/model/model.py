"""The fitted model."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, cast

import numpy as np

from plumbfit.checks import checked_flag
from plumbfit.engine import refitting, scoring
from plumbfit.engine.fit import Fit
from plumbfit.engine.intervals import Intervals, refusal, split_weights
from plumbfit.engine.job import Job, update_job
from plumbfit.engine.prediction import Prediction
from plumbfit.engine.predictor import Predictor
from plumbfit.engine.scoring import Score
from plumbfit.engine.spec import UPDATE_KEYWORDS
from plumbfit.engine.training import train
from plumbfit.errors import ConvergenceError, warn
from plumbfit.inference.wald import WaldTest
from plumbfit.keywords import taking
from plumbfit.model import analysis
from plumbfit.native.compiled import Array
from plumbfit.report.table import Table
from plumbfit.solvers.history import History
from plumbfit.solvers.penalties import Penalty
from plumbfit.sources.matrix import numeric_array
from plumbfit.sources.open_streams import closing_streams


class Model:
    """An immutable fit of y = Xw + b. It holds no rows.

    Arrays have one entry per term, without the intercept. A statistic that does not hold for the
    method is NaN.
    """

    _make_fit: Callable[[], Fit]  # of one that `deferred` made

    def __init__(self, fit: Fit) -> None:
        self.__dict__["_fit"] = fit

    @cached_property
    def _fit(self) -> Fit:
        return self._make_fit()

    @cached_property
    def _estimates(self) -> Array:
        return self._fit.estimates

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A Model cannot be changed. Use update() or fit() to get a new one.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        from plumbfit.store.file import dumps

        return _from_text, (dumps(self._fit),)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._fit)

    @property
    def target(self) -> str:
        return self._fit.design.target_name

    @property
    def method(self) -> str:
        return self._fit.spec.method.name

    @property
    def names(self) -> list[str]:
        return list(self._fit.terms.names)

    @property
    def coef(self) -> Array:
        return self._estimates[1:]

    @property
    def intercept(self) -> float:
        """0.0 if the model has none."""
        return float(self._estimates[0])

    @property
    def stderr(self) -> Array:
        return self._fit.statistics.stderr[1:]

    @property
    def intercept_stderr(self) -> float:
        return float(self._fit.statistics.stderr[0])

    @property
    def t_values(self) -> Array:
        return self._fit.statistics.t_values[1:]

    @property
    def p_values(self) -> Array:
        return self._fit.statistics.p_values[1:]

    @property
    def params(self) -> dict[str, float]:
        """Each estimate by its name, with "Intercept" first if there is one."""
        estimates = self._fit.estimates[int(not self._fit.design.intercept) :]
        return dict(zip(analysis.parameter_names(self._fit), estimates.tolist(), strict=True))

    @property
    def vcov(self) -> Array:
        """The covariance matrix of `params`, in their order."""
        first = int(not self._fit.design.intercept)
        return self._fit.statistics.vcov[first:, first:]

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self._fit.statistics.sigma

    @property
    def scale(self) -> float:
        """For Huber's estimate: the median absolute residual, over 0.6745."""
        downweighting = self._fit.solution.downweighting
        return downweighting.scale if downweighting else math.nan

    @property
    def log_likelihood(self) -> float:
        return self._fit.statistics.log_likelihood

    @property
    def aic(self) -> float:
        """As in R, the noise's variance counts as a parameter."""
        return self._fit.statistics.aic

    @property
    def bic(self) -> float:
        return self._fit.statistics.bic

    def conf_int(self, level: float = 0.95) -> Array:
        """The lower and upper bound of each coefficient: (terms, 2)."""
        return self._fit.statistics.conf_int(level)[1:]

    @property
    def vif(self) -> Array:
        """Variance inflation factors."""
        return self._fit.statistics.vif

    @property
    def cost(self) -> float:
        """The weighted mean of the squared vertical residuals, with no penalty in it."""
        return self._fit.statistics.cost

    @property
    def rss(self) -> float:
        return self._fit.statistics.rss

    @property
    def r_squared(self) -> float:
        """About the mean if the model holds a constant, and otherwise about zero."""
        return self._fit.statistics.r_squared

    @property
    def adj_r_squared(self) -> float:
        return self._fit.statistics.adj_r_squared

    @property
    def within_r_squared(self) -> float:
        """The share that the terms explain of what the absorbed effects leave."""
        return self._fit.within_r_squared

    @property
    def first_stage(self) -> dict[str, float]:
        """The F of each instrumented term on its instruments, with the model's kind of errors."""
        return self._fit.first_stage_by_term

    @property
    def f_statistic(self) -> float:
        return self._fit.statistics.f_statistic

    @property
    def f_p_value(self) -> float:
        return self._fit.statistics.f_p_value

    @property
    def df_resid(self) -> float:
        return self._fit.statistics.df_resid

    @property
    def n_rows(self) -> int:
        return self._fit.scatter.rows

    @property
    def n_dropped(self) -> int:
        """Rows left out for a missing value."""
        return self._fit.tally.counts.dropped

    @property
    def n_singletons(self) -> int:
        """Rows removed for being alone in a level of an absorbed factor."""
        return self._fit.singletons

    @property
    def dependent(self) -> list[str]:
        """Terms that earlier terms already determine. Their `coef` is 0 and their `stderr` NaN."""
        return [self._fit.terms.names[term] for term in self._fit.solution.dependent]

    @property
    def alpha(self) -> float:
        """The penalty's strength, given or chosen."""
        return self._fit.alpha

    @property
    def penalty(self) -> Penalty | None:
        """The penalty with its `alpha` filled in. Passing it to `fit` reproduces this model."""
        penalty = self._fit.spec.penalty
        return penalty and replace(penalty, alpha=self.alpha)

    @property
    def cv_rmse(self) -> float:
        """The root mean squared error on held-out rows, with `validate` or a chosen `alpha`."""
        return self._fit.held_out.rmse

    @property
    def reduced_chi2(self) -> float:
        """With `sd` or total least squares: about 1 if the given noise explains the scatter."""
        return self._fit.reduced_chi2

    @property
    def history(self) -> History | None:
        progress = self._fit.solution.progress
        return progress.history if progress else None

    @property
    def converged(self) -> bool:
        """False only if a descent was stopped more than half a standard error from the optimum."""
        progress = self._fit.solution.progress
        return not progress or progress.converged

    @property
    def distance(self) -> float:
        """For descent: how far it ended from the optimum, in standard errors."""
        progress = self._fit.solution.progress
        return progress.distance if progress else math.nan

    @closing_streams
    def predict(self, rows: Any, unseen: str = "error", **reading: Any) -> Any:
        """One value for each row; NaN where a value is missing. Lazy for Dask data.

        A lone number, for a model of one feature, gives a number.
        Columns are matched by name if both sides have names. A row with a level, or a combination
        of values, that the fit says nothing about is an error; with `unseen="nan"` it gets NaN.
        `reading` takes the keywords of `fit` that say how to read files.
        """
        predictions = Prediction(self._predictor, reading, unseen).of(rows, {})[0]
        return float(predictions[0]) if isinstance(rows, numbers.Real) else predictions

    @closing_streams
    def interval(
        self,
        rows: Any,
        level: float = 0.95,
        kind: str = "prediction",
        *,
        weights: Any = None,
        unseen: str = "error",
        **reading: Any,
    ) -> tuple[Any, Any]:
        """(lower, upper) for each new row or, with kind="mean", for the fitted mean.

        `weights` are those of the new rows: a number, an array or a column's name. By default a
        weighted model reads the column that it was fitted with.
        """
        weights, arrays = split_weights(weights)
        intervals = Intervals(self._fit, self._predictor.index, level, kind, weights)
        prediction = Prediction(self._predictor, reading, unseen, intervals)
        if intervals.refusal:
            warn(intervals.refusal)
        _, lower, upper = prediction.of(rows, arrays if intervals.reads_weights else {})
        return (
            (float(lower[0]), float(upper[0])) if isinstance(rows, numbers.Real) else (lower, upper)
        )

    def invert(
        self, y: Any, level: float = 0.95, *, weights: Any = None, sd: Any = None
    ) -> tuple[Any, Any, Any]:
        """Calibration: (x, lower, upper) for each reading y, or for one. It undoes `predict`.

        The bounds enclose the x whose prediction intervals hold the reading. A weighted model needs
        the readings' `weights`, or their `sd` if it was fitted with that.
        """
        from plumbfit.engine.inversion import inverted, weights_of_readings

        readings = numeric_array(np.atleast_1d(y), "y").astype(np.float64).ravel()
        lacks_bounds = refusal(self._fit, of_mean=False)
        own = 1.0 if lacks_bounds else weights_of_readings(self._fit, weights, sd, len(readings))
        results = inverted(self._fit, readings, level, own, has_bounds=not lacks_bounds)
        if lacks_bounds:
            warn("This model has no prediction intervals, so the bounds of x are NaN.")
        x, lower, upper = results if np.ndim(y) else results[:, 0].tolist()
        return x, lower, upper

    def tidy(self, level: float = 0.95) -> Table:
        """A row for each of `params`: term, estimate, stderr, t, p, lower and upper."""
        return analysis.tidy(self._fit, level)

    def effects(self) -> Table:
        """A row for each absorbed level: factor, level and estimate.

        The first factor holds the constant, and each other is 0 at its first level.
        """
        return analysis.effects_table(self._fit)

    def test(self, *hypotheses: str) -> WaldTest:
        """Test "a = b", "c + 2*d = 1" and the like jointly, with the model's own covariance.

        The name of a category, or of any formula term, says that all its coefficients are zero.
        """
        return analysis.joint_test(self._fit, hypotheses)

    def anova(self, kind: str = "II") -> Table:
        """Each formula term after all that do not contain it or, with "I", after earlier ones."""
        return analysis.anova_table(self._fit, kind)

    def refit(self, formula: str, *, cov: str | None = None) -> Model:
        """The model on some of its terms and the same rows, without reading them again.

        A dot stands for its terms, as in "~ . - b". Robust errors need the rows, so such a model
        must be given cov="classical".
        """
        return _announced(refitting.refit(self._fit, formula, cov))

    def select(self, criterion: str = "bic", *, cov: str | None = None) -> Model:
        """The `refit` with the best "bic" or "aic". Main effects stay under their interactions."""
        return _announced(refitting.select(self._fit, criterion, cov))

    @taking(UPDATE_KEYWORDS)
    @closing_streams
    def diagnose(self, rows: Any, y: Any = None, **keywords: Any) -> Table:
        """For each of the rows that were fitted, its residuals, leverage and Cook's distance.

        A row that the fit left out has NaN. Huber's estimate adds each row's final `weight`.
        """
        from plumbfit.engine.diagnosis import Diagnosis

        return Table(Diagnosis(self._fit, rows, y, keywords).columns())

    @taking(UPDATE_KEYWORDS)
    @closing_streams
    def check(self, rows: Any, y: Any = None, **keywords: Any) -> Table:
        """Test the fitted rows for unequal, correlated or non-normal noise, and for a bend."""
        from plumbfit.engine.checking import findings
        from plumbfit.report.advice import check_table

        return check_table(self._fit, findings(self._fit, rows, y, keywords))

    @taking(UPDATE_KEYWORDS)
    @closing_streams
    def score(self, rows: Any, y: Any = None, *, unseen: str = "error", **keywords: Any) -> Score:
        """The error on other rows, weighted as in the fit if they have its weights' columns."""
        return scoring.score(self._fit, rows, y, unseen, keywords)

    @taking(UPDATE_KEYWORDS)
    @closing_streams
    def update(self, more: Any, y: Any = None, **keywords: Any) -> Model:
        """A new model, equal to one fitted on the earlier rows and these together."""
        return trained(update_job(self._fit, more, y, keywords))

    @closing_streams
    def plot(
        self,
        rows: Any = None,
        y: Any = None,
        *,
        kind: str | None = None,
        ax: Any = None,
        **options: Any,
    ) -> Any:
        """Draw on `ax` or on a new figure, and give back the Matplotlib axes.

        With rows: "fit" (the default), "residuals", "qq", "scale", "leverage", "partial" with a
        `term`, or "animation", which gives a Matplotlib animation. Without: "cost", "path", "cv" or
        "coefficients". For "path", `terms` names the two parameters to show; `label` names a run.
        """
        from plumbfit.report.plots.figures import plot

        return plot(self._fit, rows, y, kind, ax, **options)

    def to_sql(self, dialect: str = "duckdb") -> str:
        """The prediction as one SQL expression, for "duckdb", "postgres" or "sqlite".

        It is NULL for a row with a missing value, or one that `predict` would refuse as unseen.
        """
        from plumbfit.report.sql.prediction import prediction_sql

        return prediction_sql(self._fit, dialect)

    def summary(self) -> str:
        from plumbfit.report.summary import Summary

        return Summary.of(self._fit).text()

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values, with None for NaN and infinity."""
        from plumbfit.report.results import result_values

        return result_values(self._fit)

    def save(self, path: str | os.PathLike[str], *, effects: bool = True) -> None:
        """Write a JSON model file. An earlier file is replaced only by a complete one.

        With absorbed effects, it holds each level's label and sums, which can reveal a row.
        `effects=False` leaves those out, and with them `predict`, `effects`, `refit` and `update`.
        """
        from plumbfit.store.file import save

        save(self._fit, path, checked_flag(effects, "effects"))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from plumbfit.report.summary import Summary

        return Summary.of(self._fit).html()


def _announced(fit: Fit) -> Model:
    fit.warn()
    return Model(fit)


def deferred(estimates: Array, make_fit: Callable[[], Fit]) -> Model:
    """The rest of it is made when it is first asked for."""
    estimates.setflags(write=False)
    model = Model.__new__(Model)
    model.__dict__.update(_estimates=estimates, _make_fit=make_fit)
    return model


def trained(job: Job) -> Model:
    try:
        fit = train(job)
    except ConvergenceError as error:
        error.run = error.run and Model(error.run)
        raise
    return _announced(fit)


def _from_text(text: bytes) -> Model:
    from plumbfit.store.file import loads

    return Model(cast(Fit, loads(text, "the pickled model")))
