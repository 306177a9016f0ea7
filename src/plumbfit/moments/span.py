"""Which new rows lie outside the span of the fitted ones.

Where terms depend on each other, many sets of coefficients fit equally well. They agree on a new
row only if it keeps the same dependence.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

import numpy as np

from plumbfit.moments.block import Block, Label
from plumbfit.moments.rowwise import combine
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.working import WorkingRows
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended

_SLACK = 1e-6  # of a term's spread; a smaller departure changes no prediction that matters
_NUMBERS_AT_ONCE = 2**20


class Span(Protocol):
    def outside(self, block: Block) -> Array:
        """The positions of the rows that lie outside."""

    def broken_term(self, row: Block) -> int:
        """For one such row: a term whose dependence it breaks."""


def _suspects(rows: WorkingRows, screen: Array, block: Block) -> Array:
    with np.errstate(all="ignore"):
        return np.flatnonzero(~(np.abs(rows.mixture(block, screen)) < 0.5))


class Relations:
    """Each dependent term less its regression on the others, which is 0 on the fitted rows."""

    def __init__(self, scatter: Scatter, index: Mapping[Label, int]) -> None:
        factor = scatter.factor
        self._rows = WorkingRows(scatter, index)
        self._terms = factor.dependent
        self._whitener = factor.whitener()
        self._relations = -np.array([factor.regression(term).high for term in self._terms])
        self._relations[np.arange(len(self._terms)), self._terms] = 1.0
        self._rounding = np.array([scatter.rounding(term) for term in self._terms])
        # One fitted row may hold all of the rounding, and must still be predicted.
        self._tolerance = 4 * self._rounding / np.sqrt(scatter.weight / scatter.rows)
        self._tolerance += _SLACK * np.abs(self._relations) @ scatter.spread[:-1]
        # One random mixture of the relations clears most rows, at the cost of a prediction.
        shares = np.random.default_rng(0).uniform(1, 2, len(self._terms))
        self.screen = np.append(shares / np.maximum(self._tolerance, 1e-100) @ self._relations, 0)

    def _broken(self, block: Block) -> Array:
        """Whether each relation fails on each row: (relations, rows)."""
        centred = self._rows.centred(block)[:-1]
        slack = _SLACK * np.abs(centred) + self._rows.rounding(block)[:-1]
        tolerance = self._tolerance[:, None] + np.abs(self._relations) @ slack
        # Rounding made the relations themselves uncertain, and more so far from the fitted rows.
        distance = np.linalg.norm(self._whitener @ centred, axis=0)
        tolerance += np.outer(self._rounding, distance)
        broken: Array = np.abs(self._relations @ centred) > tolerance
        return broken

    def outside(self, block: Block) -> Array:
        suspects = _suspects(self._rows, self.screen, block)
        if not suspects.size:
            return suspects
        with np.errstate(all="ignore"):
            numbers = len(suspects) * len(self.screen)
            chunks = np.array_split(suspects, numbers // _NUMBERS_AT_ONCE + 1)
            found = [rows[self._broken(block.take(rows)).any(axis=0)] for rows in chunks]
        return np.concatenate(found)

    def broken_term(self, row: Block) -> int:
        return self._terms[int(np.argmax(self._broken(row)))]


def screen_as_parameters(scatter: Scatter) -> Extended:
    """Their prediction is near 0 for a row that keeps the relations of the fitted ones."""
    shares = Relations(scatter, {}).screen
    parameters = Extended.of([0.0, *scatter.units.working_columns(shares)[:-1]])
    parameters[0] = -(scatter.mean @ shares)
    return parameters


class Screened:
    """From a stored `Relations.screen`. The scatter is factored only if a row is not cleared."""

    def __init__(self, scatter: Scatter, index: Mapping[Label, int], screen: Array) -> None:
        self._scatter = scatter
        self._rows = WorkingRows(scatter, index)
        self.screen = screen

    @cached_property
    def _relations(self) -> Relations:
        return Relations(self._scatter, self._rows.index)

    def outside(self, block: Block) -> Array:
        suspects = _suspects(self._rows, self.screen, block)
        return self._relations.outside(block) if suspects.size else suspects

    def broken_term(self, row: Block) -> int:
        return self._relations.broken_term(row)


class EmptyColumns:
    """A wide sparse fit knows only of the columns that were always zero."""

    def __init__(self, terms: tuple[int, ...], index: Mapping[Label, int]) -> None:
        self._index = index
        self._shares = np.zeros(len(index) + 1)
        self._shares[list(terms)] = np.random.default_rng(0).uniform(1, 2, len(terms))

    def outside(self, block: Block) -> Array:
        departures = np.empty(block.rows)
        shares = self._shares[block.positions(self._index)]
        combine(block, np.zeros(block.dense_width), shares, 0.0, departures)
        return np.flatnonzero(departures)

    def broken_term(self, row: Block) -> int:
        values = row.matrix(self._index, np.zeros(len(self._index)))[:, 0]
        return int(np.flatnonzero(values * self._shares[:-1])[0])
