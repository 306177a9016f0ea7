"""What the estimators share: validation, the pass over the rows, and scikit-learn's shapes."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from plumbfit.engine.fit import Fit
from plumbfit.engine.job import array_job
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import Tally
from plumbfit.engine.training import train
from plumbfit.errors import InputError
from plumbfit.moments.dependence import minimum_norm
from plumbfit.native.compiled import Array

_FORMATS = ["csr", "csc", "coo"]


def _parameters(fit: Fit) -> Array:
    """As scikit-learn has them: dependent columns get the minimum norm."""
    if fit.solution.dependent and fit.has_moments:
        return minimum_norm(fit.scatter, fit.solution.parameters)
    return np.array(fit.solution.parameters.high)


def _check_continues(earlier: Tally, columns: int) -> None:
    if len(earlier.merged().labels) != columns:
        raise InputError(
            "partial_fit cannot continue: the targets differ, or the earlier fit was too wide to "
            "keep."
        )


class Task(NamedTuple):
    """What an estimator's keywords may depend on."""

    target: int
    targets: int
    rows: int  # with those of earlier calls of `partial_fit`
    partial: bool
    adds_moments: bool  # to those of earlier and later calls


class Estimator(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool
    _several_targets = True
    _keeps_target_axis = False  # for a y of shape (n, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags

    def _keywords(self, task: Task) -> dict[str, Any]:
        """Those of `plumbfit.fit` for one target. Also where unsupported parameters are refused."""
        raise NotImplementedError

    def _refuse_unless(self, name: str, *supported: Any) -> None:
        value = getattr(self, name)
        if not any(
            value is other or (np.isscalar(value) and value == other) for other in supported
        ):
            raise InputError(
                f"{type(self).__name__} does not support {name}={value!r}. Use one of {supported}."
            )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on these rows alone."""
        return self._learn(X, y, sample_weight, partial=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add these rows to those seen so far."""
        return self._learn(X, y, sample_weight, partial=True)

    def _validated(self, X: Any, y: Any, reset: bool) -> tuple[Any, Array]:
        # The kernel finds NaN and infinity on its way, which saves a pass.
        checks = {"ensure_all_finite": False, "dtype": "numeric"}
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        separately = {"accept_sparse": _FORMATS, **checks}, {"ensure_2d": False, **checks}
        X, y = validate_data(self, X, y, reset=reset, validate_separately=separately)
        return X, y if self._several_targets else column_or_1d(y, warn=True)

    def _learn(self, X: Any, y: Any, sample_weight: Any, partial: bool) -> Self:
        earlier: Tally | None = getattr(self, "_tally", None) if partial else None
        X, y = self._validated(X, y, reset=earlier is None)
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight)
            if sample_weight.ndim > 1:
                raise InputError("sample_weight must be a number, or one number for each row.")
            sample_weight = sample_weight if sample_weight.ndim else np.full(len(y), sample_weight)
        targets = y.size // len(y)
        rows = len(y)
        adds_moments = partial and self._keeps_moments(X)
        if earlier and adds_moments:
            _check_continues(earlier, X.shape[1] + targets)
            rows += earlier.counts.kept + earlier.counts.weightless
        else:
            earlier = None
        specs = []
        for target in range(targets):
            keywords = self._keywords(Task(target, targets, rows, partial, adds_moments))
            spec, arrays = Spec.of(
                keywords | {"intercept": self.fit_intercept, "weights": sample_weight}
            )
            specs.append(spec)
        job = array_job(specs[0], X, y, arrays, several=targets > 1)
        fits = train(replace(job, earlier=earlier, updatable=adds_moments), specs)
        self._tally = fits[0].tally
        self._publish(fits, y.ndim)
        return self

    def _keeps_moments(self, X: Any) -> bool:
        """Whether `partial_fit` adds the moments of these rows to those so far."""
        return True

    def _publish(self, fits: list[Fit], y_dimensions: int) -> None:
        parameters = np.array([_parameters(fit) for fit in fits])
        several = len(fits) > 1 or (y_dimensions == 2 and self._keeps_target_axis)
        self.coef_ = parameters[:, 1:].copy() if several else parameters[0, 1:]
        intercept = parameters[:, 0].copy() if y_dimensions == 2 else parameters[0, 0]
        self.intercept_ = intercept if self.fit_intercept else 0.0
        self._describe(fits)

    def _describe(self, fits: list[Fit]) -> None:
        """Set the attributes that are particular to an estimator."""

    def predict(self, X: Any) -> Any:
        """X·coef_ + intercept_."""
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse=_FORMATS, reset=False)
        return safe_sparse_dot(X, self.coef_.T, dense_output=True) + self.intercept_
