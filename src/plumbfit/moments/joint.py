"""Several targets on the same terms, which are factored once."""

from collections.abc import Sequence

import numpy as np

from plumbfit.moments.block import Label
from plumbfit.moments.factor import Factor, eliminate
from plumbfit.moments.operator import NOISE
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended


class JointScatter:
    def __init__(
        self, moments: Moments, terms: Sequence[Label], targets: Sequence[Label], intercept: bool
    ) -> None:
        self._terms = terms
        self._whole = whole = Scatter(moments, (*terms, *targets), intercept, targets=len(targets))
        self._table = whole.matrix.parts
        most_kept = min(whole.most_rank, len(terms))
        self._rank = eliminate(
            self._table, whole.columns[NOISE], len(terms), most_kept, False, apart=True
        )

    def parameters(self) -> Extended:
        """A row for each target, in the data's units. They are infinite if they overflow."""
        terms = len(self._terms)
        mean = self._whole.mean
        slopes = -Extended(self._table[:, terms:, :terms])
        working = Extended(np.empty((2, slopes.shape[0], terms + 1)))
        working[:, 0] = mean[terms:] - slopes @ mean[:terms]
        working[:, 1:] = slopes
        exponents: Array = self._whole.units.column_exponents
        return working.ldexp(exponents[terms:, None] - np.append(0, exponents[:terms]))

    def factor(self, number: int) -> Factor:
        """That of the terms with one target."""
        terms = len(self._terms)
        place = np.append(np.arange(terms), terms + number)
        return Factor(self._table.take(place, 1).take(place, 2), terms, self._rank)
