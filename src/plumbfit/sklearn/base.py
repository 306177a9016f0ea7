"""What the estimators share: validation, the pass over the rows, and scikit-learn's shapes."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from plumbfit import limits
from plumbfit.design.matrix import matrix_design
from plumbfit.errors import InputError
from plumbfit.moments.block import TARGET
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.scatter import Scatter
from plumbfit.pipeline.census import Tally, merge_tallies
from plumbfit.pipeline.encoding import Encoder
from plumbfit.pipeline.inputs import Inputs
from plumbfit.pipeline.options import Options
from plumbfit.pipeline.roles import split_roles
from plumbfit.pipeline.solving import solve
from plumbfit.pipeline.sparse import SPARSE_MOMENT_TERMS
from plumbfit.pipeline.training import first_pass, train
from plumbfit.solvers.base import Solution, checked_flag
from plumbfit.sources.opening import open_arrays

_FORMATS = ["csr", "csc", "coo"]


def is_wide_sparse(X: Any) -> bool:
    return bool(issparse(X) and X.shape[1] > SPARSE_MOMENT_TERMS)


def minimum_norm(scatter: Scatter, solution: Solution) -> Array:
    """Of all the parameters that fit as these do, those with the shortest coefficients."""
    if not solution.dependent or not scatter.terms:  # a wide sparse fit keeps no moments
        return np.array(solution.parameters.high)
    factor, exponent = scatter.factor, scatter.exponent[:-1]
    kept, dependent = factor.kept, np.array(factor.dependent)
    # Each column as a mixture of the kept ones. Any w with mixtures·w = coef fits alike.
    mixtures = np.zeros((len(kept), scatter.terms))
    mixtures[np.arange(len(kept)), kept] = 1.0
    shares = -np.tril(factor.table[0], -1)[np.ix_(dependent, kept)].T
    shares[
        np.abs(shares) * np.sqrt(scatter.diagonal[kept])[:, None] <= scatter.noise[dependent]
    ] = 0.0
    mixtures[:, dependent] = np.ldexp(shares, exponent[dependent] - exponent[kept][:, None])
    q, r = np.linalg.qr(mixtures.T)
    coef = q @ np.linalg.solve(r.T, solution.parameters.high[1:][kept])
    coef[kept] = solution.parameters.high[1:][kept] - mixtures[:, dependent] @ coef[dependent]
    slopes = scatter.slopes(Extended.of(np.append(0.0, coef)))
    return np.array(scatter.parameters(slopes).high)


class Estimator(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool
    _several_targets = True
    _keeps_target_axis = False  # for a y of shape (n, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags

    def _options(self, target: int, targets: int, rows: int, partial: bool) -> Options:
        """How to solve for one target. Also where unsupported parameters are refused."""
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
        X, y = validate_data(
            self,
            X,
            y,
            reset=reset,
            validate_separately=(
                {"accept_sparse": _FORMATS, **checks},
                {"ensure_2d": False, **checks},
            ),
        )
        return X, y if self._several_targets else column_or_1d(y, warn=True)

    def _learn(self, X: Any, y: Any, sample_weight: Any, partial: bool) -> Self:
        earlier = getattr(self, "_tally", None) if partial else None
        X, y = self._validated(X, y, reset=earlier is None)
        columns = y.reshape(len(y), -1)
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight)
            if sample_weight.ndim > 1:
                raise InputError("sample_weight must be a number, or one number for each row.")
            sample_weight = sample_weight if sample_weight.ndim else np.full(len(y), sample_weight)
        if not partial and (columns.shape[1] == 1 or is_wide_sparse(X)):
            fits = self._fit_separately(X, columns, sample_weight, partial)
        else:
            fits = self._fit_together(X, columns, sample_weight, earlier, partial)
        self._publish(fits, y.ndim)
        return self

    def _fit_separately(
        self, X: Any, columns: Array, weights: Any, partial: bool
    ) -> list[tuple[Scatter, Solution]]:
        roles, arrays = split_roles({"weights": weights})
        design, fits = (
            matrix_design(X.shape[1], checked_flag(self.fit_intercept, "fit_intercept")),
            [],
        )
        for target, y in enumerate(columns.T):
            options = self._options(target, columns.shape[1], len(y), partial)._replace(roles=roles)
            fitted = train(Inputs(open_arrays(X, y, arrays), design), options)
            fits.append((fitted.scatter, fitted.solution))
            self._tally = fitted.tally
        return fits

    def _fit_together(
        self, X: Any, columns: Array, weights: Any, earlier: Tally | None, partial: bool
    ) -> list[tuple[Scatter, Solution]]:
        """One pass for all the targets."""
        roles, arrays = split_roles({"weights": weights})
        width, targets = X.shape[1], columns.shape[1]
        limits.check_terms(width + targets - 1)
        design = matrix_design(width, checked_flag(self.fit_intercept, "fit_intercept"), targets)
        source, encoder = open_arrays(X, columns, arrays, several=True), Encoder(design, roles)
        tally = first_pass(source, encoder, whole=encoder.in_place(source))
        if earlier is not None:
            if set(earlier.folds[0].labels) != set(tally.folds[0].labels):
                raise InputError(
                    "partial_fit cannot continue: the targets differ, or the earlier fit was too "
                    "wide to keep."
                )
            tally = merge_tallies([earlier, tally])
        tally.census.check_has_rows("X")
        terms, fits = design.terms({}), []
        for target in range(targets):
            scatter = Scatter(
                tally.folds[0], (*terms.labels[:-1], TARGET - target), design.intercept
            )
            options = self._options(
                target, targets, tally.census.kept + tally.census.weightless, partial
            )
            fits.append((scatter, solve(scatter, terms, None, options, tally)))
        self._tally = tally
        return fits

    def _publish(self, fits: list[tuple[Scatter, Solution]], y_dimensions: int) -> None:
        parameters = np.array([minimum_norm(*fit) for fit in fits])
        several = len(fits) > 1 or (y_dimensions == 2 and self._keeps_target_axis)
        self.coef_ = parameters[:, 1:].copy() if several else parameters[0, 1:]
        self.intercept_ = (
            (parameters[:, 0].copy() if y_dimensions == 2 else parameters[0, 0])
            if self.fit_intercept
            else 0.0
        )
        self._describe(fits)

    def _describe(self, fits: list[tuple[Scatter, Solution]]) -> None:
        """Set the attributes that are particular to an estimator."""

    def predict(self, X: Any) -> Any:
        """X·coef_ + intercept_."""
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse=_FORMATS, reset=False)
        return safe_sparse_dot(X, self.coef_.T, dense_output=True) + self.intercept_
