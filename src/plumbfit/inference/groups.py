"""Columns that enter or leave a model together, and what each such group explains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plumbfit.moments.factor import Factor, eliminate
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array


class Group(NamedTuple):
    name: str
    columns: list[int]  # of the scatter
    factors: frozenset[str]
    degree: int  # 1 for a main effect


class Sequential(NamedTuple):
    """Per group, each taken after those before it. Squares are in the scatter's working units."""

    df: Array
    explained: Array
    rss: float
    factor: Factor


@dataclass
class Grouped:
    scatter: Scatter
    groups: list[Group]

    def containing(self, at: int) -> list[int]:
        """The interactions that a group is part of."""
        own = self.groups[at]
        others = enumerate(self.groups)
        return [
            i for i, other in others if other.degree > own.degree and other.factors > own.factors
        ]

    def columns(self, order: Sequence[int]) -> list[int]:
        return [column for at in order for column in self.groups[at].columns]

    def sequential(self, order: Sequence[int], others: Sequence[int] = ()) -> Sequential:
        """The `others` are regressed on those groups, like the target, but explain nothing."""
        scatter = self.scatter
        columns = self.columns(order)
        terms = len(columns)
        chosen = np.array([*columns, *self.columns(others), scatter.terms])
        table = scatter.matrix.parts.take(chosen, axis=1).take(chosen, axis=2)
        most = min(scatter.rows - scatter.intercept, terms)
        factor = Factor(table, terms, eliminate(table, scatter.noise[chosen], terms, most, False))
        kept = factor.pivots > 0
        squares = table[0, :terms, -1] ** 2 / np.where(kept, factor.pivots, np.inf)
        owners = np.repeat(np.arange(len(order)), [len(self.groups[at].columns) for at in order])
        return Sequential(
            np.bincount(owners, kept, len(order)).astype(np.int64),
            np.bincount(owners, squares, len(order)),
            max(float(table[0, -1, -1]), 0.0),
            factor,
        )
