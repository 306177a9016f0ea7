"""The estimators that descend."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from plumbfit.moments.scatter import Scatter
from plumbfit.pipeline.options import Options
from plumbfit.sklearn.base import Estimator, is_wide_sparse
from plumbfit.solvers.base import Method, Solution, checked_number
from plumbfit.solvers.gradient_descent import GradientDescent
from plumbfit.solvers.penalties import Ridge
from plumbfit.solvers.sgd import SGD

_ONLINE_BATCH = 32


class GradientDescentRegressor(Estimator):
    """Minimise ‖y − Xw − b‖² + alpha·‖w‖² by batch descent: self-tuned, or at a `learning_rate`."""

    def __init__(
        self,
        *,
        learning_rate: float | None = None,
        steps: int | None = None,
        alpha: float = 0.0,
        fit_intercept: bool = True,
    ) -> None:
        self.learning_rate, self.steps, self.alpha, self.fit_intercept = (
            learning_rate,
            steps,
            alpha,
            fit_intercept,
        )

    def _options(self, target: int, targets: int, rows: int, partial: bool) -> Options:
        return Options(
            GradientDescent(self.learning_rate, self.steps),
            Ridge(checked_number(self.alpha, "alpha")),
        )

    def _describe(self, fits: list[tuple[Scatter, Solution]]) -> None:
        self.n_iter_ = int(max(solution.figures["steps"] for _, solution in fits))
        histories = [solution.history for _, solution in fits]
        self.history_ = histories if len(fits) > 1 else histories[0]


class SGDRegressor(Estimator):
    """Minimise ‖y − Xw − b‖²/2N + ½·alpha·‖w‖² by self-tuned SGD.

    The settings of scikit-learn's step schedule are accepted, and not needed.
    """

    _several_targets = False

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        self.loss, self.penalty, self.alpha, self.l1_ratio = loss, penalty, alpha, l1_ratio
        self.fit_intercept, self.max_iter, self.tol, self.shuffle = (
            fit_intercept,
            max_iter,
            tol,
            shuffle,
        )
        self.verbose, self.epsilon, self.random_state = verbose, epsilon, random_state
        self.learning_rate, self.eta0, self.power_t = learning_rate, eta0, power_t
        self.early_stopping, self.validation_fraction = early_stopping, validation_fraction
        self.n_iter_no_change, self.warm_start, self.average = n_iter_no_change, warm_start, average

    def _options(self, target: int, targets: int, rows: int, partial: bool) -> Options:
        self._refuse_unless("loss", "squared_error")
        self._refuse_unless("penalty", "l2", None)
        self._refuse_unless("early_stopping", False)
        self._refuse_unless("learning_rate", "invscaling", "constant", "optimal", "adaptive")
        penalty = Ridge(checked_number(self.alpha, "alpha") * rows) if self.penalty else None
        seed = (
            int(check_random_state(self.random_state).randint(2**31))
            if self.random_state is not None
            else None
        )
        method: Method = SGD(seed=seed)
        if partial and self._online:
            start = (self.coef_, self.intercept_) if hasattr(self, "coef_") else None
            method = SGD(
                steps=-(-rows // _ONLINE_BATCH), start=start, batch_size=_ONLINE_BATCH, seed=seed
            )
        elif partial:
            method = GradientDescent()  # the earlier rows are gone, but their moments are not
        return Options(method, penalty)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add these rows to those seen so far. Wide sparse rows get one more epoch instead."""
        self._online = is_wide_sparse(X)
        if not self._online:
            return super().partial_fit(X, y, sample_weight)
        X, y = self._validated(X, y, reset=not hasattr(self, "coef_"))
        self._publish(self._fit_separately(X, y[:, None], sample_weight, partial=True), y.ndim)
        return self

    def _describe(self, fits: list[tuple[Scatter, Solution]]) -> None:
        self.intercept_ = np.atleast_1d(self.intercept_)
        self.n_iter_ = self.t_ = max(int(fits[0][1].figures["steps"]), 1)
