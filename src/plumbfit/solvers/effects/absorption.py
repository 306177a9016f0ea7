"""From moments and level sums to the moments within the effects, and the effects themselves."""

from dataclasses import dataclass

import numpy as np

from plumbfit.moments.level_sums import LevelSums
from plumbfit.moments.links import weights_of
from plumbfit.moments.state import Moments
from plumbfit.moments.within import in_frame, products_of, with_products, within_moments
from plumbfit.native import quads as q
from plumbfit.native.extended import Extended
from plumbfit.solvers.effects.connections import Connections
from plumbfit.solvers.effects.equations import Equations
from plumbfit.solvers.effects.levels import LevelEffects
from plumbfit.solvers.effects.singletons import Singletons, without_singletons
from plumbfit.solvers.effects.within import solved, symmetric, upper_products


class OnlySingletonsError(Exception):
    """Whoever counted the rows knows more of why."""


@dataclass(eq=False)
class Absorption:
    """Of the rows that are not singletons. It tells nothing of any one level."""

    observed: Moments
    within: Moments
    singletons: int
    log_weights: float  # Σ ln w over those


def _less(moments: Moments, singletons: Singletons) -> Moments:
    size = len(moments.labels)
    weights = weights_of(singletons.mass)
    sums = q.from_pairs(singletons.sums, size)
    products = upper_products(singletons.sums, q.to_pairs(sums / weights[:, None]))
    ones = np.ones(weights.shape)
    own = Extended.of(np.zeros((size + 1, size + 1)))
    own[0, 0] = ones @ weights
    own[0, 1:] = own[1:, 0] = ones @ sums
    own[1:, 1:] = symmetric(products, size)
    return with_products(moments, products_of(moments) - own, moments.rows - len(ones))


def absorb(moments: Moments, level_sums: LevelSums) -> tuple[Absorption, LevelEffects]:
    state, singletons = without_singletons(in_frame(level_sums, moments))
    observed = _less(moments, singletons) if singletons else moments
    if not observed.rows:
        raise OnlySingletonsError
    products = products_of(observed)
    effects, products[1:, 1:] = solved(
        Equations(state.mass, state.links), state.sums, products[1:, 1:]
    )
    connections = Connections(state)
    left = with_products(observed, products, observed.rows)
    within = within_moments(moments, left, connections.absorbed)
    log_weights = float(np.log(singletons.mass[0]).sum()) if singletons else 0.0
    levels = LevelEffects.of(state, moments, effects, connections)
    return Absorption(observed, within, moments.rows - observed.rows, log_weights), levels
