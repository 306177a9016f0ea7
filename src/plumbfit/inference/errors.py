"""The uncertainty of a fit's parameters."""

from dataclasses import dataclass

import numpy as np

from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.notes import Note

BLIND_SHARE = 1e-6


@dataclass(frozen=True, eq=False)
class Errors:
    """A covariance, in the coordinates of `Whitening`."""

    title: str
    matrix: Array | None = None  # None for the identity times the residuals' variance
    blind: Array | None = None  # orthonormal columns, along which `matrix` sees no noise
    blind_share: float = BLIND_SHARE  # a variance with more than this along them is unknown
    clusters: int | None = None  # tests have one degree of freedom fewer than these
    from_scores: bool = False  # so it is zero wherever the residuals happen to be
    known_noise: bool = False  # so it owes nothing to the residuals, and tests are normal
    notes: tuple[Note, ...] = ()
    lags: int | None = None  # and then `clusters` counts the periods
    unraised: Array | None = None  # `matrix` as it was, if it had negative eigenvalues
    noise: float | None = None  # stands in for the residuals' variance, if outliers may swell it

    def covariances(self, whitened: Array, residual_variance: float) -> Array:
        """UᵀCU."""
        inner = whitened * residual_variance if self.matrix is None else self.matrix @ whitened
        products = whitened.T @ inner
        symmetric: Array = (products + products.T) / 2
        return symmetric

    def variances(self, whitened: Array, residual_variance: float) -> Array:
        """uᵀCu for each column u; NaN if that leaves out some of its noise, or all of it."""
        lengths: Array = np.einsum("ij,ij->j", whitened, whitened)
        if self.matrix is None:
            return lengths * residual_variance
        variances: Array = np.maximum(np.einsum("ij,ij->j", whitened, self.matrix @ whitened), 0.0)
        if self.from_scores:
            variances[variances < 1e-13 * residual_variance * lengths] = np.nan
        if self.unraised is not None:
            variances[np.einsum("ij,ij->j", whitened, self.unraised @ whitened) <= 0] = np.nan
        if self.blind is not None:
            unseen = ((self.blind.T @ whitened) ** 2).sum(axis=0)
            variances[unseen > self.blind_share * lengths] = np.nan
        return variances


CLASSICAL = Errors("classical")


def from_known_noise(scatter: Scatter) -> Errors:
    """For rows whose weights are 1 / sd², so that a row of weight 1 has the variance 1."""
    matrix = np.eye(scatter.factor.rank + scatter.intercept) / scatter.units.data_squares(1.0)
    return Errors("from the known sd", matrix, known_noise=True)
