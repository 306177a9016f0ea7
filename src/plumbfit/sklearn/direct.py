"""The estimators that solve exactly. They accept scikit-learn's solver settings, and need none."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from plumbfit.checks import checked_number
from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError
from plumbfit.moments.block import TARGET
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.sklearn.base import Estimator, Task
from plumbfit.solvers import penalties, total_least_squares


@dataclass(eq=False, repr=False)
class LinearRegression(Estimator):
    """Minimise ‖y − Xw − b‖². Dependent columns get the minimum-norm answer."""

    _keeps_target_axis = True

    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    tol: float = 1e-6
    n_jobs: int | None = None
    positive: bool = False

    def _keywords(self, task: Task) -> dict[str, Any]:
        return {"positive": self.positive}

    def _scatter(self) -> Scatter:
        moments = next(iter(self._bundles.values())).merged()
        if len(moments.labels) <= self.n_features_in_:
            raise AttributeError("A wide sparse fit has no rank_ or singular_.")
        return Scatter(moments, (*range(self.n_features_in_), TARGET), bool(self.fit_intercept))

    @property
    def rank_(self) -> int:
        return self._scatter().factor.rank

    @property
    def singular_(self) -> Array:
        """Of the centred X."""
        return self._scatter().singular_values()


@dataclass(eq=False, repr=False)
class Ridge(Estimator):
    """Minimise ‖y − Xw − b‖² + alpha·‖w‖². `alpha` may have one value per target."""

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    copy_X: bool = True
    max_iter: int | None = None
    tol: float = 1e-4
    solver: str = "auto"
    positive: bool = False
    random_state: Any = None

    def _keywords(self, task: Task) -> dict[str, Any]:
        self._refuse_unless(
            "solver", "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"
        )
        alphas = np.ravel(self.alpha)
        if len(alphas) not in {1, task.targets}:
            raise InputError(f"alpha has {len(alphas)} values, but y has {task.targets} targets.")
        alpha = checked_number(alphas[task.target % len(alphas)], "alpha")
        return {"penalty": penalties.Ridge(alpha), "positive": self.positive}

    def _describe(self, fits: Sequence[Fit]) -> None:
        self.n_iter_ = np.ones(len(fits), int)
        self.solver_ = "cholesky"


@dataclass(eq=False, repr=False)
class ElasticNet(Estimator):
    """Minimise ‖y − Xw − b‖²/2N + alpha·(l1_ratio·‖w‖₁ + ½·(1 − l1_ratio)·‖w‖²)."""

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    precompute: Any = False
    max_iter: int = 1000
    copy_X: bool = True
    tol: float = 1e-4
    warm_start: bool = False
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"

    def _keywords(self, task: Task) -> dict[str, Any]:
        self._refuse_unless("precompute", False, True, "auto")
        self._refuse_unless("selection", "cyclic", "random")
        penalty = penalties.ElasticNet(checked_number(self.alpha, "alpha"), self.l1_ratio)
        return {"penalty": penalty, "positive": self.positive}

    def _describe(self, fits: Sequence[Fit]) -> None:
        self.n_iter_ = 1 if len(fits) == 1 else [1] * len(fits)
        self.dual_gap_ = 0.0 if len(fits) == 1 else np.zeros(len(fits))

    @property
    def sparse_coef_(self) -> Any:
        return csr_matrix(self.coef_)


@dataclass(eq=False, repr=False)
class Lasso(ElasticNet):
    """Minimise ‖y − Xw − b‖²/2N + alpha·‖w‖₁."""

    l1_ratio: float = field(default=1.0, init=False)


@dataclass(eq=False, repr=False)
class TotalLeastSquares(Estimator):
    """Minimise the squared distances to the plane, in units of each column's noise."""

    _several_targets = False

    _: KW_ONLY
    x_sd: Any = None
    y_sd: float | None = None
    fit_intercept: bool = True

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
