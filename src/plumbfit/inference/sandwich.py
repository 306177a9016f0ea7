"""Sandwich covariances: bread · meat · bread. The method gives the bread, each kind its meat."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from plumbfit.inference.errors import BLIND_SHARE, Errors
from plumbfit.inference.scores import Scores
from plumbfit.moments.passes import Needs, Rows
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.notes import Note


class Meat(NamedTuple):
    matrix: Array  # the variance of the summed scores, with any small-sample factor
    blind: Array | None = None  # columns along which the scores are zero by construction
    blind_share: float = BLIND_SHARE
    clusters: int | None = None
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Covariance(ABC):
    """A kind of robust standard errors. Subclass it, and list one in `inference/registry.py`."""

    name: str
    needs: ClassVar[Needs] = Needs.PASSES

    @abstractmethod
    def meat(self, scores: Scores, scatter: Scatter, rows: Rows) -> Meat: ...

    def errors(self, scores: Scores, scatter: Scatter, rows: Rows) -> Errors:
        meat = self.meat(scores, scatter, rows)
        bread = scores.bread()
        blind = None if meat.blind is None else np.linalg.qr(np.linalg.solve(bread, meat.blind))[0]
        return Errors(
            self.name,
            bread @ meat.matrix @ bread,
            blind,
            meat.blind_share,
            meat.clusters,
            from_scores=not scatter.fits_perfectly,
            notes=meat.notes,
        )
