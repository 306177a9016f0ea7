"""The estimators that solve exactly. They accept scikit-learn's solver settings, and need none."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from plumbfit.checks import checked_number
from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.sklearn.base import Estimator, Task
from plumbfit.solvers import penalties, total_least_squares


class LinearRegression(Estimator):
    """Minimise ‖y − Xw − b‖². Dependent columns get the minimum-norm answer."""

    _keeps_target_axis = True

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _keywords(self, task: Task) -> dict[str, Any]:
        return {"positive": self.positive}

    def _scatter(self) -> Scatter:
        if not self._fit.has_moments:
            raise AttributeError("A wide sparse fit has no rank_ or singular_.")
        return self._fit.scatter

    @property
    def rank_(self) -> int:
        return self._scatter().factor.rank

    @property
    def singular_(self) -> Array:
        """Of the centred X."""
        return self._scatter().singular_values()


class Ridge(Estimator):
    """Minimise ‖y − Xw − b‖² + alpha·‖w‖². `alpha` may have one value per target."""

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    def _keywords(self, task: Task) -> dict[str, Any]:
        self._refuse_unless(
            "solver", "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"
        )
        alphas = np.ravel(self.alpha)
        if len(alphas) not in {1, task.targets}:
            raise InputError(f"alpha has {len(alphas)} values, but y has {task.targets} targets.")
        alpha = checked_number(alphas[task.target % len(alphas)], "alpha")
        return {"penalty": penalties.Ridge(alpha), "positive": self.positive}

    def _describe(self, fits: list[Fit]) -> None:
        self.n_iter_ = np.ones(len(fits), int)
        self.solver_ = "cholesky"


class ElasticNet(Estimator):
    """Minimise ‖y − Xw − b‖²/2N + alpha·(l1_ratio·‖w‖₁ + ½·(1 − l1_ratio)·‖w‖²)."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def _keywords(self, task: Task) -> dict[str, Any]:
        self._refuse_unless("precompute", False, True, "auto")
        self._refuse_unless("selection", "cyclic", "random")
        penalty = penalties.ElasticNet(checked_number(self.alpha, "alpha"), self.l1_ratio)
        return {"penalty": penalty, "positive": self.positive}

    def _describe(self, fits: list[Fit]) -> None:
        self.n_iter_ = 1 if len(fits) == 1 else [1] * len(fits)
        self.dual_gap_ = 0.0 if len(fits) == 1 else np.zeros(len(fits))

    @property
    def sparse_coef_(self) -> Any:
        return csr_matrix(self.coef_)


class Lasso(ElasticNet):
    """Minimise ‖y − Xw − b‖²/2N + alpha·‖w‖₁."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )


class TotalLeastSquares(Estimator):
    """Minimise the squared distances to the plane, in units of each column's noise."""

    _several_targets = False

    def __init__(
        self, *, x_sd: Any = None, y_sd: float | None = None, fit_intercept: bool = True
    ) -> None:
        self.x_sd = x_sd
        self.y_sd = y_sd
        self.fit_intercept = fit_intercept

    def _keywords(self, task: Task) -> dict[str, Any]:
        if task.rows == 1 and self.fit_intercept:
            raise InputError("Total least squares cannot fit a line to 1 sample.")
        method = total_least_squares.TotalLeastSquares(self.x_sd, self.y_sd)
        if method.per_row(one_feature=False):
            raise InputError(
                "The estimator takes noise per column. For noise per point, use plumbfit.fit."
            )
        return {"method": method}

    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Fit on these rows alone."""
        return super().fit(X, y)

    def partial_fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Add these rows to those seen so far."""
        return super().partial_fit(X, y)
