"""The estimators that choose their own penalty, by scikit-learn's rules and on its splits."""

import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV

from plumbfit.checks import checked_count, checked_number
from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.sklearn.base import Task, WholeRowsEstimator, checked_weights
from plumbfit.sklearn.direct import Ridge
from plumbfit.sklearn.splits import Rows
from plumbfit.solvers import penalties
from plumbfit.solvers.penalised.cross_validation import least_flattening
from plumbfit.solvers.penalised.given_splits import left_out_residuals, mean_squares

_WEAKEST = float(np.finfo(np.float64).resolution)


def _checked_alphas(alphas: Any, may_be_zero: bool = True) -> Array:
    values = [
        checked_number(own, "alphas", inclusive=may_be_zero) for own in np.ravel(alphas).tolist()
    ]
    if not values:
        raise InputError("alphas must hold at least one strength.")
    return np.array(values)


class _Validated(WholeRowsEstimator):
    cv: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalty, and then fit all the rows. `groups` are for the splitter."""
        own_X, own_y = self._validated(X, y, reset=True)
        weights = checked_weights(sample_weight, len(own_y))
        self._choose(Rows(own_X, own_y, weights, self.fit_intercept), groups)
        return self._fit_validated(own_X, own_y, weights, None, partial=False)

    def _choose(self, rows: Rows, groups: Any) -> None:
        raise NotImplementedError


class _Given(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer the predictions that it is given as X."""

    def predict(self, X: Array) -> Array:
        return X


@dataclass(eq=False, repr=False)
class RidgeCV(_Validated):
    """`Ridge` at the best of `alphas`: by leaving out each row or, given `cv`, by its R²."""

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    gcv_mode: str | None = None
    store_cv_results: bool = False
    alpha_per_target: bool = False

    def _choose(self, rows: Rows, groups: Any) -> None:
        self._refuse_unless("gcv_mode", None, "auto", "svd", "eigen")
        alphas = _checked_alphas(self.alphas, may_be_zero=self.cv is not None)
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise InputError("store_cv_results and alpha_per_target go with cv=None.")
        if self.cv is None and groups is not None:
            raise InputError("groups are for a splitter, so give one as cv.")
        falling = np.argsort(-alphas, kind="stable")
        search = self._leaving_one_out if self.cv is None else self._on_splits
        given_order = np.argsort(falling)
        scores = search(rows, alphas[falling], groups)[given_order]
        if self.store_cv_results:
            self.cv_results_: Array = self.cv_results_[..., given_order]
        best = np.argmax(np.nan_to_num(scores, nan=-np.inf), axis=0)
        self.alpha_ = alphas[best]
        self.best_score_ = np.take_along_axis(scores, best[None], 0)[0]

    def _on_splits(self, rows: Rows, alphas: Array, groups: Any) -> Array:
        if self.scoring is not None:  # which needs the predictions themselves
            ridge = Ridge(fit_intercept=self.fit_intercept)
            search = GridSearchCV(
                ridge, {"alpha": alphas}, cv=self.cv, scoring=self.scoring, refit=False
            )
            given = {"sample_weight": rows.weights, "groups": groups}
            search.fit(rows.X, rows.y, **{k: own for k, own in given.items() if own is not None})
            return np.asarray(search.cv_results_["mean_test_score"])
        scores = []
        for training, test in rows.splits(self.cv, groups):
            if test.rows < 2:
                raise InputError(
                    "A split of cv tests on one sample, which has no R². To leave each row out in "
                    'turn, give cv=None, or scoring="neg_mean_squared_error".'
                )
            for target in range(rows.y.size // len(rows.y)):
                own = rows.scatter(training, target), rows.scatter(test, target)
                errors = mean_squares(penalties.Ridge(1.0), False, *own, alphas)
                centred = rows.scatter(test, target, centred=True)
                variance = centred.cost(centred.diagonal[-1])
                scores.append(1 - errors / variance if centred.varies[-1] else 1.0 * (errors == 0))
        return np.asarray(np.mean(scores, axis=0))

    def _leaving_one_out(self, rows: Rows, alphas: Array, groups: Any) -> Array:
        """A score for each alpha, or for each alpha and target."""
        X = rows.X.toarray() if issparse(rows.X) else rows.X
        Y = rows.y.reshape(len(X), -1).astype(np.float64)
        if rows.whole.rows < 1 + rows.intercept:
            raise InputError("RidgeCV cannot leave a row out of 1 sample.")
        weights = np.ones(len(X)) if rows.weights is None else rows.weights.astype(np.float64)
        is_per_target = self.alpha_per_target and Y.shape[1] > 1
        scores = []
        results = []
        for residuals in left_out_residuals(rows.scatter(rows.whole), X, Y, weights, alphas):
            if self.scoring is None:
                own = residuals**2 * weights[:, None]
                scores.append(-own.mean(axis=0 if is_per_target else None))
            else:
                own = Y - residuals
                pairs = zip(own.T, Y.T, strict=True) if is_per_target else ()
                whole = own.reshape(rows.y.shape), rows.y
                scores.append(
                    [self._score(*pair, rows) for pair in pairs] or self._score(*whole, rows)
                )
            if self.store_cv_results:
                results.append(own.reshape(rows.y.shape))
        if results:
            self.cv_results_ = np.stack(results, axis=-1)
        return np.array(scores)

    def _score(self, predictions: Array, y: Array, rows: Rows) -> Any:
        weighing = {} if rows.weights is None else {"sample_weight": rows.weights}
        return check_scoring(self, self.scoring)(_Given(), predictions, y, **weighing)

    def _keywords(self, task: Task) -> dict[str, Any]:
        alphas = np.ravel(self.alpha_)
        return {"penalty": penalties.Ridge(alphas[task.target % len(alphas)])}


@dataclass(eq=False, repr=False)
class ElasticNetCV(_Validated):
    """`ElasticNet` at the `alpha` and `l1_ratio` of least squared error on the splits of `cv`."""

    _several_targets = False

    _: KW_ONLY
    l1_ratio: Any = 0.5
    eps: float = 1e-3
    alphas: Any = 100
    fit_intercept: bool = True
    precompute: Any = "auto"
    max_iter: int = 1000
    tol: float = 1e-4
    cv: Any = None
    copy_X: bool = True
    verbose: int = 0
    n_jobs: int | None = None
    positive: bool = False
    random_state: Any = None
    selection: str = "cyclic"

    def _grid(self, rows: Rows, penalty: penalties.ElasticNet) -> Array:
        if not isinstance(self.alphas, numbers.Integral):
            return np.sort(_checked_alphas(self.alphas))[::-1]
        if not penalty.l1_ratio:
            raise InputError("With l1_ratio=0 no alpha makes the model flat, so list the alphas.")
        count = checked_count(self.alphas, "alphas")
        eps = checked_number(self.eps, "eps", inclusive=False, most=1.0)
        scatter = rows.scatter(rows.whole)
        highest = least_flattening(scatter, penalty.strengths(1.0, scatter)[0], self.positive)
        return np.geomspace(highest, highest * eps, count) if highest else np.full(count, _WEAKEST)

    def _choose(self, rows: Rows, groups: Any) -> None:
        self._refuse_unless("precompute", False, True, "auto")
        self._refuse_unless("selection", "cyclic", "random")
        mixtures = [penalties.ElasticNet(1.0, ratio) for ratio in np.ravel(self.l1_ratio).tolist()]
        grids = np.array([self._grid(rows, mixture) for mixture in mixtures])
        splits = [tuple(map(rows.scatter, split)) for split in rows.splits(self.cv, groups)]
        errors = np.array([
            [mean_squares(mixture, self.positive, one, other, grid) for one, other in splits]
            for mixture, grid in zip(mixtures, grids, strict=True)
        ]).swapaxes(1, 2)  # fmt: skip
        ratio, strength = np.unravel_index(np.argmin(errors.mean(axis=2)), grids.shape)
        self.alpha_ = grids[ratio, strength]
        self.l1_ratio_ = mixtures[ratio].l1_ratio
        has_own_grids = len(grids) > 1 and isinstance(self.alphas, numbers.Integral)
        self.alphas_ = grids if has_own_grids else grids[0]
        self.mse_path_ = np.squeeze(errors)

    def _keywords(self, task: Task) -> dict[str, Any]:
        penalty = penalties.ElasticNet(self.alpha_, self.l1_ratio_)
        return {"penalty": penalty, "positive": self.positive}

    def _describe(self, fits: Sequence[Fit]) -> None:
        self.n_iter_ = 1
        self.dual_gap_ = 0.0


@dataclass(eq=False, repr=False)
class LassoCV(ElasticNetCV):
    """`Lasso` at the `alpha` of least mean squared error on the splits of `cv`."""

    l1_ratio: Any = field(default=1.0, init=False)
    verbose: int = field(default=False, kw_only=True)
