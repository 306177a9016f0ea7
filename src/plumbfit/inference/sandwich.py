"""Sandwich covariances: bread · meat · bread. The method gives the bread, each kind its meat."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from plumbfit.inference.errors import BLIND_SHARE, Errors
from plumbfit.inference.scores import Scores
from plumbfit.moments.passes import Needs, Rows
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.whitening import whitened_parameters
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.native.threads import interruptibly
from plumbfit.notes import Note

_WELL_SCALED = 1e6
_NEGATIVE = Note(
    "Clustering in several ways gave a covariance with negative eigenvalues, which were raised to "
    "zero. A term whose own variance was negative has no standard error. Cluster in fewer ways.",
    warns=True,
)


class Meat(NamedTuple):
    matrix: Array  # the variance of the summed scores, with any small-sample factor
    blind: Array | None = None  # columns along which the scores are zero by construction
    blind_share: float = BLIND_SHARE
    clusters: int | None = None
    notes: tuple[Note, ...] = ()
    lags: int | None = None  # and then `clusters` counts the periods
    may_be_negative: bool = False


def small_sample_factor(rows: int, df_resid: int, clusters: int) -> float:
    return clusters / (clusters - 1) * (rows - 1) / df_resid


@dataclass(frozen=True)
class Covariance(ABC):
    """A kind of robust standard errors. Subclass it, and list one in `inference/registry.py`."""

    name: str
    needs: ClassVar[Needs] = Needs.PASSES
    uses_time: ClassVar[bool] = False  # so it takes `lags`, `time` and `panel`
    pools_units: ClassVar[bool] = False  # so noise may be shared across them too

    def over(self, lags: int | None, has_time: bool, has_panel: bool) -> "Covariance":
        """With those options, if it `uses_time`."""
        return self

    @property
    def uses_leverage(self) -> bool:
        return False

    @abstractmethod
    def meat(self, scores: Scores, scatter: Scatter, rows: Rows) -> Meat: ...

    def errors(
        self, scores: Scores, scatter: Scatter, rows: Rows, basis: Extended | None = None
    ) -> Errors:
        """`basis` maps the parameters to those that are reported, if they differ."""
        meat = self.meat(scores, scatter, rows)
        bread = scores.bread()
        is_identity = np.array_equal(bread, np.eye(len(bread)))  # as for least squares
        blind = None
        if unknown := [own for own in (meat.blind, scores.unsettled) if own is not None]:
            blind = np.hstack(unknown)
            blind = blind if is_identity else np.linalg.solve(bread, blind)
            blind = interruptibly(len(blind), np.linalg.qr, blind)[0]
        errors = Errors(
            self.name,
            meat.matrix if is_identity else bread @ meat.matrix @ bread,
            blind,
            meat.blind_share,
            meat.clusters,
            from_scores=bool(scores.noise) or not scatter.fits_perfectly,
            noise=scores.noise,
            notes=meat.notes,
            lags=meat.lags,
        )
        may_be_negative = meat.may_be_negative and errors.from_scores
        return (
            interruptibly(len(bread), _not_negative, errors, scatter, basis)
            if may_be_negative
            else errors
        )


def _not_negative(errors: Errors, scatter: Scatter, basis: Extended | None) -> Errors:
    """With the negative eigenvalues of the estimates' covariance raised to zero."""
    matrix = errors.matrix
    assert matrix is not None
    values = np.linalg.eigvalsh(matrix)
    if values.min(initial=0) >= -1e-10 * np.abs(values).max(initial=0):
        return errors
    estimated = np.append(np.zeros(int(scatter.intercept), int), scatter.factor.kept + 1)
    whitened = scatter.units.data_parameters(whitened_parameters(scatter, basis))[:, estimated]
    if not np.isfinite(whitened).all() or not np.linalg.cond(whitened) < _WELL_SCALED:
        whitened = np.eye(len(matrix))  # or rounding would hide the eigenvalues
    whitened /= np.abs(whitened).max()
    values, vectors = np.linalg.eigh(whitened.T @ matrix @ whitened)
    negative = np.linalg.solve(whitened.T, vectors[:, values < 0]) * np.sqrt(-values[values < 0])
    raised = matrix + negative @ negative.T
    return replace(errors, matrix=raised, unraised=matrix, notes=(*errors.notes, _NEGATIVE))
