"""The estimators that outliers in y cannot move."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from plumbfit.checks import checked_number
from plumbfit.engine.fit import Fit
from plumbfit.engine.job import array_job
from plumbfit.engine.spec import Spec
from plumbfit.engine.training import train
from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.sklearn.base import Task, WholeRowsEstimator, checked_weights
from plumbfit.solvers.resistant.joint_scale import JointHuber
from plumbfit.solvers.resistant.quantile import Quantile


@dataclass(eq=False, repr=False, kw_only=True)
class HuberRegressor(WholeRowsEstimator):
    """Minimise Σ(σ + σ·H((y − Xw − b)/σ)) + alpha·‖w‖², over the scale σ too."""

    _several_targets = False

    epsilon: float = 1.35
    max_iter: int = 100
    alpha: float = 0.0001
    warm_start: bool = False
    fit_intercept: bool = True
    tol: float = 1e-05

    def _keywords(self, task: Task) -> dict[str, Any]:
        epsilon = checked_number(self.epsilon, "epsilon", least=1.0)
        return {"method": JointHuber(epsilon, checked_number(self.alpha, "alpha"))}

    def _describe(self, fits: Sequence[Fit]) -> None:
        downweighting = fits[0].solution.downweighting
        assert downweighting
        self.scale_ = downweighting.scale
        self.n_iter_ = 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on these rows alone."""
        own_X, own_y = self._validated(X, y, reset=True)
        self._fit_validated(own_X, own_y, sample_weight, None, partial=False)
        residuals = own_y - safe_sparse_dot(own_X, self.coef_) - self.intercept_
        self.outliers_ = np.abs(residuals) > self.scale_ * self.epsilon
        return self


class _WithoutErrors(Quantile):
    def _errors(self, searches: Sequence[Any], *_: Any) -> list[Any]:
        return [(None, ())] * len(searches)


def _with_penalty_rows(X: Any, intercept: int) -> Any:
    """ρ(w) + ρ(−w) = |w| for any quantile. Those rows have no intercept, so it is a column."""
    rows, width = X.shape
    unit = np.eye(width, width + intercept, intercept)
    if sparse.issparse(X):
        whole = sparse.hstack([np.ones((rows, intercept)), X])
        return sparse.vstack([whole, unit, -unit], format="csr")
    whole = np.ones((rows + 2 * width, width + intercept))
    whole[:rows, intercept:] = X
    whole[rows:] = np.vstack([unit, -unit])
    return whole


@dataclass(eq=False, repr=False, kw_only=True)
class QuantileRegressor(WholeRowsEstimator):
    """Minimise the mean pinball loss of y − Xw − b, plus alpha·‖w‖₁."""

    _several_targets = False

    quantile: float = 0.5
    alpha: float = 1.0
    fit_intercept: bool = True
    solver: str = "highs"
    solver_options: Any = None

    def _keywords(self, task: Task | None) -> dict[str, Any]:
        solvers = "highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex"
        self._refuse_unless("solver", *solvers)
        return {"method": _WithoutErrors(checked_number(self.quantile, "quantile", most=1.0))}

    def _describe(self, fits: Sequence[Fit]) -> None:
        self.n_iter_ = 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on these rows alone."""
        alpha = checked_number(self.alpha, "alpha")
        if not alpha:
            return super().fit(X, y, sample_weight)
        X, y = self._validated(X, y, reset=True)
        given = checked_weights(sample_weight, len(y))
        weights: Array = np.ones(len(y)) if given is None else given.astype(np.float64)
        if not weights.any():
            raise InputError("Every sample weight is zero, so there is nothing to fit.")
        extra = 2 * X.shape[1]
        weights = np.append(weights, np.full(extra, alpha * np.abs(weights).sum()))
        spec, arrays = Spec.of(self._keywords(None) | {"intercept": False, "weights": weights})
        intercept = int(bool(self.fit_intercept))
        rows = _with_penalty_rows(X, intercept), np.append(y, np.zeros(extra))
        fit = train(array_job(spec, *rows, arrays))
        self.coef_ = fit.estimates[1 + intercept :].copy()
        self.intercept_ = fit.estimates[1] if intercept else 0.0
        self._describe([fit])
        return self
