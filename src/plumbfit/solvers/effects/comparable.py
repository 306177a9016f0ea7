"""Which sums of effects the rows settle. Others would change with an arbitrary choice."""

from dataclasses import replace

import numpy as np

from plumbfit.moments.level_sums import LevelSums
from plumbfit.native import quads as q
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.solvers.effects.equations import Equations
from plumbfit.solvers.effects.levels import LevelEffects
from plumbfit.solvers.effects.singletons import without_singletons
from plumbfit.solvers.effects.within import solved

_NO_DRIFT = 1e-6


def _idle_effects(level_sums: LevelSums) -> Array:
    """Random effects that add up to zero on every fitted row."""
    levels = level_sums.mass.shape[1]
    state, _ = without_singletons(replace(level_sums, labels=(), sums=q.new_pairs(0, levels)))
    # The answer owes nothing to the weights, and counts are kinder to the solver.
    counted = [links._replace(mass=links.mass[-1:]) for links in state.links]
    equations = Equations(state.mass[-1:], counted)
    chosen = np.random.default_rng(0).uniform(-1, 1, levels)
    sums = equations.sums_of(chosen)
    # An error in these counts in full, so all of their squares are to be explained.
    squares = chosen[None, :] @ q.from_pairs(sums, 1)
    effects, _ = solved(equations, sums, squares)
    idle: Array = chosen - effects[0, :, 0, 0]
    return idle


class Comparable:
    def __init__(self, effects: LevelEffects, level_sums: LevelSums) -> None:
        self._spans = effects.spans
        self._connections = effects.connections
        # Three factors can be disconnected though no two are, as age, period and cohort are.
        self._idle = _idle_effects(level_sums) if len(self._spans) > 2 else None

    def fails(self, levels: Array) -> Array:
        """For each row of known levels, given as (factors, rows)."""
        fails = np.zeros(levels.shape[1], bool)
        for pair in self._connections.disconnected:
            one, other = (
                self._connections.groups(f, g)[levels[f] - self._spans[f].start]
                for f, g in (pair, pair[::-1])
            )
            fails |= one != other
        if self._idle is not None:
            fails |= np.abs(self._idle[levels].sum(axis=0)) > _NO_DRIFT
        return fails


def normalised(effects: LevelEffects, values: Extended, orders: list[Array]) -> list[Array]:
    """The `values` of each factor's levels, in its order, as treatment coding would give them.

    The first factor holds the constant. Each other is 0 at its first level in each group.
    """
    connections = effects.connections
    own = [values[span] for span in effects.spans]
    for factor, partner in list(connections.absorbed.references(range(len(own))))[::-1]:
        order = orders[factor]
        groups = connections.groups(factor, partner)
        names, firsts = np.unique(groups[order], return_index=True)
        theirs = connections.groups(partner, factor)
        shifts = Extended.of(np.zeros(max(groups.max(), theirs.max()) + 1))
        shifts[names] = own[factor][order[firsts]]
        own[factor] = own[factor] - shifts[groups]
        own[partner] = own[partner] + shifts[theirs]
    return [each.high[order] for each, order in zip(own, orders, strict=True)]
