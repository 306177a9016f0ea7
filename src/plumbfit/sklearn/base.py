"""What the estimators share: validation, the pass over the rows, and scikit-learn's shapes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from plumbfit.engine.fit import Fit
from plumbfit.engine.job import Job, array_job
from plumbfit.engine.many.by_target import fits_by_target
from plumbfit.engine.many.estimates import FLAGGED
from plumbfit.engine.many.fits import Fits
from plumbfit.engine.many.tallied import Bundles, Tallied, merge_bundles
from plumbfit.engine.plan import make_plan
from plumbfit.engine.spec import Spec
from plumbfit.engine.training import train
from plumbfit.errors import InputError
from plumbfit.moments.dependence import minimum_norm
from plumbfit.moments.lanewise import ESTIMATE
from plumbfit.native.compiled import Array

_FORMATS = ["csr", "csc", "coo"]


def _parameters(fit: Fit) -> Array:
    """As scikit-learn has them: dependent columns get the minimum norm."""
    if fit.solution.dependent and fit.has_moments:
        return minimum_norm(fit.scatter, fit.solution.parameters)
    return np.array(fit.solution.parameters.high)


def _all_parameters(fits: Sequence[Fit]) -> Array:
    """A row for each target."""
    if isinstance(fits, Fits) and fits.are_plain:
        outline = fits.outline
        if not outline.failed.any() and not outline.overall[FLAGGED].any():
            parameters: Array = outline.by_parameter[ESTIMATE].T
            return parameters
    return np.array([_parameters(fit) for fit in fits])


def _check_continues(earlier: Bundles, features: int, targets: int) -> None:
    sizes = {len(tally.merged().labels) - len(bundle) for bundle, tally in earlier.items()}
    if sizes != {features} or sum(map(len, earlier)) != targets:
        raise InputError(
            "partial_fit cannot continue: the targets differ, or the earlier fit was too wide to "
            "keep."
        )


def _trained(job: Job, specs: list[Spec], earlier: Bundles | None) -> tuple[Sequence[Fit], Bundles]:
    if len(job.design.targets) == 1:
        fit = train(replace(job, earlier=earlier[0,] if earlier else None))
        return [fit], {(0,): fit.tally}
    fits = fits_by_target(job, make_plan(job), specs)
    if not isinstance(fits, Tallied):
        return fits, {(number,): fit.tally for number, fit in enumerate(fits)}
    if earlier:
        fits = replace(fits, bundles=merge_bundles([earlier, fits.bundles]))
    return fits, fits.bundles


def checked_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    if weights.ndim > 1:
        raise InputError("sample_weight must be a number, or one number for each row.")
    if weights.ndim and len(weights) != rows:
        raise InputError(
            f"X has {rows:,} rows, but the length of sample_weight is {len(weights):,}."
        )
    return weights if weights.ndim else np.full(rows, weights)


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
        earlier: Bundles | None = getattr(self, "_bundles", None) if partial else None
        X, y = self._validated(X, y, reset=earlier is None)
        return self._fit_validated(X, y, sample_weight, earlier, partial)

    def _fit_validated(
        self, X: Any, y: Array, sample_weight: Any, earlier: Bundles | None, partial: bool
    ) -> Self:
        sample_weight = checked_weights(sample_weight, len(y))
        targets = y.size // len(y)
        rows = len(y)
        adds_moments = partial and self._keeps_moments(X)
        if earlier and adds_moments:
            _check_continues(earlier, X.shape[1], targets)
            counts = next(iter(earlier.values())).counts
            rows += counts.kept + counts.weightless
        else:
            earlier = None
        specs: list[Spec] = []
        keywords = None
        for target in range(targets):
            own = self._keywords(Task(target, targets, rows, partial, adds_moments))
            if own != keywords:
                shared = {"intercept": self.fit_intercept, "weights": sample_weight}
                spec, arrays = Spec.of(own | shared)
            keywords = own
            specs.append(spec)
        job = array_job(specs[0], X, y, arrays, drops_targets=False)
        job = replace(job, adds_rows=bool(earlier), updatable=adds_moments)
        fits, self._bundles = _trained(job, specs, earlier)
        self._publish(fits, y.ndim)
        return self

    def _keeps_moments(self, X: Any) -> bool:
        """Whether `partial_fit` adds the moments of these rows to those so far."""
        return True

    def _publish(self, fits: Sequence[Fit], y_dimensions: int) -> None:
        parameters = _all_parameters(fits)
        several = len(fits) > 1 or (y_dimensions == 2 and self._keeps_target_axis)
        self.coef_ = parameters[:, 1:].copy() if several else parameters[0, 1:]
        intercept = parameters[:, 0].copy() if y_dimensions == 2 else parameters[0, 0]
        self.intercept_ = intercept if self.fit_intercept else 0.0
        self._describe(fits)

    def _describe(self, fits: Sequence[Fit]) -> None:
        """Set the attributes that are particular to an estimator."""

    def predict(self, X: Any) -> Any:
        """X·coef_ + intercept_."""
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse=_FORMATS, reset=False)
        return safe_sparse_dot(X, self.coef_.T, dense_output=True) + self.intercept_


class WholeRowsEstimator(Estimator):
    """It needs all the rows at once, so scikit-learn must not find a `partial_fit`."""

    partial_fit = available_if(lambda _: False)(Estimator.partial_fit)
