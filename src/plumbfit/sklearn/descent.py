"""The estimators that descend."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_random_state

from plumbfit.checks import checked_number
from plumbfit.engine.fit import Fit
from plumbfit.engine.plan import SPARSE_MOMENT_TERMS
from plumbfit.sklearn.base import Estimator, Task
from plumbfit.solvers.base import Method
from plumbfit.solvers.descent.batch import GradientDescent
from plumbfit.solvers.descent.stochastic import SGD
from plumbfit.solvers.penalties import Ridge

_ONLINE_BATCH = 32


@dataclass(eq=False, repr=False)
class GradientDescentRegressor(Estimator):
    """Minimise ‖y − Xw − b‖² + alpha·‖w‖² by batch descent: self-tuned, or at a `learning_rate`."""

    _: KW_ONLY
    learning_rate: float | None = None
    steps: int | None = None
    alpha: float = 0.0
    fit_intercept: bool = True

    def _keywords(self, task: Task) -> dict[str, Any]:
        method = GradientDescent(self.learning_rate, self.steps)
        return {"method": method, "penalty": Ridge(checked_number(self.alpha, "alpha"))}

    def _describe(self, fits: Sequence[Fit]) -> None:
        histories = [fit.solution.progress.history for fit in fits if fit.solution.progress]
        self.n_iter_ = int(max(history.steps[-1] for history in histories))
        self.history_ = histories if len(fits) > 1 else histories[0]


@dataclass(eq=False, repr=False)
class SGDRegressor(Estimator):
    """Minimise ‖y − Xw − b‖²/2N + ½·alpha·‖w‖² by self-tuned SGD.

    The settings of scikit-learn's step schedule are accepted, and not needed.
    """

    _several_targets = False

    loss: str = "squared_error"
    _: KW_ONLY
    penalty: str | None = "l2"
    alpha: float = 0.0001
    l1_ratio: float = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    shuffle: bool = True
    verbose: int = 0
    epsilon: float = 0.1
    random_state: Any = None
    learning_rate: str = "invscaling"
    eta0: float = 0.01
    power_t: float = 0.25
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    warm_start: bool = False
    average: bool | int = False

    def _keywords(self, task: Task) -> dict[str, Any]:
        self._refuse_unless("loss", "squared_error")
        self._refuse_unless("penalty", "l2", None)
        self._refuse_unless("early_stopping", False)
        self._refuse_unless("learning_rate", "invscaling", "constant", "optimal", "adaptive")
        penalty = Ridge(checked_number(self.alpha, "alpha") * task.rows) if self.penalty else None
        seed = None
        if self.random_state is not None:
            seed = int(check_random_state(self.random_state).randint(2**31))
        method: Method = SGD(seed=seed)
        if task.adds_moments:
            method = GradientDescent()  # the earlier rows are gone, but their moments are not
        elif task.partial:
            start = (self.coef_, self.intercept_) if hasattr(self, "coef_") else None
            steps = -(-task.rows // _ONLINE_BATCH)
            method = SGD(steps=steps, start=start, batch_size=_ONLINE_BATCH, seed=seed)
        return {"method": method, "penalty": penalty}

    def _keeps_moments(self, X: Any) -> bool:
        """Wide sparse rows get one more epoch instead."""
        return not (issparse(X) and X.shape[1] > SPARSE_MOMENT_TERMS)

    def _describe(self, fits: Sequence[Fit]) -> None:
        [progress] = (fit.solution.progress for fit in fits if fit.solution.progress)
        self.intercept_ = np.atleast_1d(self.intercept_)
        self.n_iter_ = self.t_ = max(progress.steps, 1)
