"""The fitted model."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

from plumbfit.errors import InputError, warn
from plumbfit.model.inference import Inference
from plumbfit.model.intervals import Intervals
from plumbfit.model.prediction import Prediction
from plumbfit.model.predictor import Predictor
from plumbfit.moments.compiled import Array
from plumbfit.pipeline.fitted import Fitted
from plumbfit.pipeline.inputs import matching_inputs
from plumbfit.pipeline.options import checked_reading
from plumbfit.pipeline.roles import split_roles
from plumbfit.pipeline.training import train
from plumbfit.solvers.history import History
from plumbfit.solvers.penalties import Penalty


class Model:
    """An immutable fit of y = Xw + b. It holds no rows.

    Arrays have one entry per term, without the intercept. A statistic that does not hold for the
    method is NaN.
    """

    _fitted: Fitted

    def __init__(self, fitted: Fitted) -> None:
        self.__dict__["_fitted"] = fitted

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A Model cannot be changed. Use update() or fit() to get a new one.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        from plumbfit.model.file import dumps

        return _from_text, (dumps(self._fitted),)

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self._fitted)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._fitted)

    def _figure(self, name: str) -> float:
        return self._fitted.solution.figures.get(name, math.nan)

    @property
    def target(self) -> str:
        return self._fitted.design.target_name

    @property
    def method(self) -> str:
        return self._fitted.options.method.name

    @property
    def names(self) -> list[str]:
        return list(self._fitted.terms.names)

    @property
    def coef(self) -> Array:
        return self._inference.estimates[1:]

    @property
    def intercept(self) -> float:
        """0.0 if the model has none."""
        return float(self._inference.estimates[0])

    @property
    def stderr(self) -> Array:
        return self._inference.stderr[1:]

    @property
    def intercept_stderr(self) -> float:
        return float(self._inference.stderr[0])

    @property
    def t_values(self) -> Array:
        return self._inference.t_values[1:]

    @property
    def p_values(self) -> Array:
        return self._inference.p_values[1:]

    def conf_int(self, level: float = 0.95) -> Array:
        """The lower and upper bound of each coefficient: (terms, 2)."""
        return self._inference.conf_int(level)[1:]

    @property
    def vif(self) -> Array:
        """Variance inflation factors."""
        return self._inference.vif

    @property
    def cost(self) -> float:
        """The weighted mean of the squared vertical residuals, with no penalty in it."""
        return float(self._fitted.scatter.cost(self._inference.squares))

    @property
    def rss(self) -> float:
        return self._inference.rss

    @property
    def r_squared(self) -> float:
        """About the mean if the model holds a constant, and otherwise about zero."""
        return self._inference.r_squared

    @property
    def adj_r_squared(self) -> float:
        return self._inference.adj_r_squared

    @property
    def f_statistic(self) -> float:
        return self._inference.f_statistic

    @property
    def f_p_value(self) -> float:
        return self._inference.f_p_value

    @property
    def df_resid(self) -> float:
        return self._inference.df_resid

    @property
    def n_rows(self) -> int:
        return self._fitted.scatter.moments.rows

    @property
    def n_dropped(self) -> int:
        """Rows left out for a missing value."""
        return self._fitted.tally.census.dropped

    @property
    def dependent(self) -> list[str]:
        """Terms that earlier terms already determine. Their `coef` is 0 and their `stderr` NaN."""
        return [self._fitted.terms.names[term] for term in self._fitted.solution.dependent]

    @property
    def alpha(self) -> float:
        """The penalty's strength, given or chosen."""
        return self._figure("alpha")

    @property
    def penalty(self) -> Penalty | None:
        """The penalty with its `alpha` filled in. Passing it to `fit` reproduces this model."""
        penalty = self._fitted.options.penalty
        return penalty and replace(penalty, alpha=self.alpha)

    @property
    def reduced_chi2(self) -> float:
        """For total least squares: about 1 if the given noise explains the scatter."""
        return self._figure("reduced_chi2")

    @property
    def history(self) -> History | None:
        return self._fitted.solution.history

    @property
    def converged(self) -> bool:
        """False only if a descent was stopped short by a fixed number of steps."""
        return bool(self._figure("converged") != 0)

    @property
    def distance(self) -> float:
        """For descent: how far it ended from the optimum, in standard errors."""
        return self._figure("distance")

    def predict(self, rows: Any, unseen: str = "error", **reading: Any) -> Any:
        """One value for each row; NaN where a value is missing. Lazy for Dask data.

        Columns are matched by name if both sides have names. A row with a level, or a combination
        of values, that the fit says nothing about is an error; with `unseen="nan"` it gets NaN.
        `reading` takes the keywords of `fit` that say how to read files.
        """
        return Prediction(self._predictor, checked_reading(**reading), unseen).of(rows, {})[0]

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
        intervals = Intervals(self._fitted, self._inference, self._predictor, level, kind, weights)
        prediction = Prediction(self._predictor, checked_reading(**reading), unseen, intervals)
        if intervals.refusal:
            warn(intervals.refusal)
        arrays = {"<weights>": weights} if intervals.weight_column == "<weights>" else {}
        _, lower, upper = prediction.of(rows, arrays)
        return lower, upper

    def update(
        self,
        more: Any,
        y: Any = None,
        *,
        weights: Any = None,
        frequencies: Any = None,
        **reading: Any,
    ) -> Model:
        """A new model, equal to one fitted on the earlier rows and these together."""
        fitted, how = self._fitted, checked_reading(**reading)
        options = fitted.options
        if need := options.second_pass() or (
            "A wide sparse fit" if not fitted.has_moments else None
        ):
            raise InputError(
                f"{need} needs the earlier rows again, so this model cannot be updated. Fit all "
                "the rows anew."
            )
        roles, arrays = split_roles({"weights": weights, "frequencies": frequencies})
        for role, name in options.roles.items():
            if role not in roles and name == f"<{role}>":
                raise InputError(
                    f"This model was fitted with {role}, so give {role} for the new rows too."
                )
        inputs = matching_inputs(
            fitted.design, more, y, arrays, options.reading(how), with_target=True
        )
        return announced(train(inputs, options._replace(roles={**options.roles, **roles}), fitted))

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
        from plumbfit.plots.figures import plot

        return plot(self, rows, y, kind, ax, **options)

    def summary(self) -> str:
        from plumbfit.model.summary import Summary

        return Summary.of(self.to_dict()).text()

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values, with None for NaN and infinity."""
        from plumbfit.model.results import results

        return results(self._fitted, self._inference)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON model file. An earlier file is replaced only by a complete one."""
        from plumbfit.model.file import save

        save(self._fitted, path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from plumbfit.model.summary import Summary

        return Summary.of(self.to_dict()).html()


def announced(fitted: Fitted) -> Model:
    """The model, after warning of anything that changed it."""
    for message in fitted.warnings():
        warn(message)
    return Model(fitted)


def _from_text(text: bytes) -> Model:
    from plumbfit.model.file import loads

    return Model(loads(text, "the pickled model"))


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model file. This runs no code from it, and opens no other file."""
    from plumbfit.model.file import read

    return Model(read(path))
