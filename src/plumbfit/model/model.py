"""The fitted model."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

from plumbfit.engine.fit import Fit
from plumbfit.engine.intervals import Intervals, split_weights
from plumbfit.engine.job import update_job
from plumbfit.engine.prediction import Prediction
from plumbfit.engine.predictor import Predictor
from plumbfit.engine.spec import UPDATE_KEYWORDS
from plumbfit.engine.training import train
from plumbfit.errors import warn
from plumbfit.keywords import taking
from plumbfit.native.compiled import Array
from plumbfit.solvers.history import History
from plumbfit.solvers.penalties import Penalty


class Model:
    """An immutable fit of y = Xw + b. It holds no rows.

    Arrays have one entry per term, without the intercept. A statistic that does not hold for the
    method is NaN.
    """

    _fit: Fit

    def __init__(self, fit: Fit) -> None:
        self.__dict__["_fit"] = fit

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
        return self._fit.estimates[1:]

    @property
    def intercept(self) -> float:
        """0.0 if the model has none."""
        return float(self._fit.estimates[0])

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
    def reduced_chi2(self) -> float:
        """For total least squares: about 1 if the given noise explains the scatter."""
        return self._fit.reduced_chi2

    @property
    def history(self) -> History | None:
        progress = self._fit.solution.progress
        return progress.history if progress else None

    @property
    def converged(self) -> bool:
        """False only if a descent was stopped short by a fixed number of steps."""
        progress = self._fit.solution.progress
        return not progress or progress.converged

    @property
    def distance(self) -> float:
        """For descent: how far it ended from the optimum, in standard errors."""
        progress = self._fit.solution.progress
        return progress.distance if progress else math.nan

    def predict(self, rows: Any, unseen: str = "error", **reading: Any) -> Any:
        """One value for each row; NaN where a value is missing. Lazy for Dask data.

        Columns are matched by name if both sides have names. A row with a level, or a combination
        of values, that the fit says nothing about is an error; with `unseen="nan"` it gets NaN.
        `reading` takes the keywords of `fit` that say how to read files.
        """
        return Prediction(self._predictor, reading, unseen).of(rows, {})[0]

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
        _, lower, upper = prediction.of(rows, arrays if intervals.roles else {})
        return lower, upper

    @taking(UPDATE_KEYWORDS)
    def update(self, more: Any, y: Any = None, **keywords: Any) -> Model:
        """A new model, equal to one fitted on the earlier rows and these together."""
        [result] = train(update_job(self._fit, more, y, keywords))
        result.warn()
        return Model(result)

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

        With rows: "fit" (the default) or "residuals". Without: "cost", "path", "cv" or
        "coefficients". For "path", `terms` names the two parameters to show; `label` names a run.
        """
        from plumbfit.report.plots.figures import plot

        return plot(self._fit, rows, y, kind, ax, **options)

    def summary(self) -> str:
        from plumbfit.report.summary import Summary

        return Summary.of(self._fit).text()

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values, with None for NaN and infinity."""
        from plumbfit.report.results import result_values

        return result_values(self._fit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON model file. An earlier file is replaced only by a complete one."""
        from plumbfit.store.file import save

        save(self._fit, path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from plumbfit.report.summary import Summary

        return Summary.of(self._fit).html()


def _from_text(text: bytes) -> Model:
    from plumbfit.store.file import loads

    return Model(loads(text, "the pickled model"))


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file. This runs no code from it, and opens no other file."""
    from plumbfit.store.file import read

    return Model(read(path))
