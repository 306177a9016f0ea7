"""Columns that enter or leave a model together, and what each such group explains."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plumbfit.moments.block import Label
from plumbfit.moments.factor import Factor, eliminate
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.native.compiled import Array
from plumbfit.native.extended import mirrored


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


class Grouped:
    def __init__(self, scatter: Scatter, groups: list[Group]) -> None:
        self.scatter = scatter
        self.groups = groups
        self.spent = 0  # degrees of freedom, on the groups that were taken out by `after`
        self.matrix = scatter.matrix.parts
        self.noise = scatter.noise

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
        columns = self.columns(order)
        terms = len(columns)
        chosen = np.array([*columns, *self.columns(others), -1])
        table = self.matrix.take(chosen, axis=1).take(chosen, axis=2)
        most = min(self.scatter.most_rank - self.spent, terms)
        factor = Factor(table, terms, eliminate(table, self.noise[chosen], terms, most, False))
        kept = factor.pivots > 0
        squares = table[0, :terms, -1] ** 2 / np.where(kept, factor.pivots, np.inf)
        owners = np.repeat(np.arange(len(order)), [len(self.groups[at].columns) for at in order])
        return Sequential(
            np.bincount(owners, kept, len(order)).astype(np.int64),
            np.bincount(owners, squares, len(order)),
            max(float(table[0, -1, -1]), 0.0),
            factor,
        )

    def after(self, order: Sequence[int], others: Sequence[int]) -> Grouped:
        """What those groups leave of the `others`, which alone can be used in the result."""
        factor = self.sequential(order, others).factor
        terms = factor.terms
        rest = copy.copy(self)
        rest.spent += factor.rank
        rest.matrix = mirrored(factor.table[:, terms:, terms:])
        noise = self.noise[[*self.columns(order), *self.columns(others), -1]]
        rest.noise = noise[terms:] + np.abs(factor.table[0, terms:, :terms]) @ noise[:terms]
        rest.groups = list(self.groups)
        places = iter(range(len(noise)))
        for at in others:
            own = self.groups[at]
            rest.groups[at] = own._replace(columns=[next(places) for _ in own.columns])
        return rest


def added(
    moments: Moments,
    given: Sequence[Label],
    tested: Sequence[Label],
    target: Label,
    intercept: bool,
) -> tuple[int, int, float]:
    """(the df of the tested columns, the df left, the share of the remainder that they explain)."""
    scatter = Scatter(moments, (*given, *tested, target), intercept)
    places = list(range(scatter.terms))
    groups = [
        Group("", own, frozenset(), 1) for own in (places[: len(given)], places[len(given) :])
    ]
    sums = Grouped(scatter, groups).sequential([0, 1])
    remainder = sums.explained[1] + sums.rss
    share = sums.explained[1] / remainder if remainder > scatter.noise[-1] ** 2 else math.nan
    return int(sums.df[1]), scatter.room - int(sums.df.sum()), float(share)
