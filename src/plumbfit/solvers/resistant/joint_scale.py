"""Huber's loss with a scale that is minimised too, as scikit-learn has it.

The objective is Σ w·(σ + σ·H(e/σ)) + α‖coefficients‖², for H(z) = z² up to c and linear beyond.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from plumbfit.moments.dependence import null_parameters
from plumbfit.moments.passes import Needs
from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.solvers.base import Downweighting, Method, Problem, Solution
from plumbfit.solvers.resistant.coordinates import Coordinates
from plumbfit.solvers.resistant.huber_equations import Equations
from plumbfit.solvers.resistant.huber_search import HuberSearch
from plumbfit.solvers.resistant.search import coordinates_of, find_planes, typical_size

_LEAST_SCALE = 1e-8


class _JointSearch(HuberSearch):
    gives_up_without_scale = False
    weights_count = True

    def __init__(self, coordinates: Coordinates, scatter: Scatter, c: float, alpha: float) -> None:
        super().__init__(coordinates, scatter, c)
        units = scatter.units
        # From the slopes to the shortest coefficients that fit as they do.
        shortest = np.diag(units.data_parameters(np.ones(scatter.terms + 1))[1:])
        if scatter.dependent:
            idle = [null_parameters(scatter, term).high[1:] for term in scatter.dependent]
            directions = np.linalg.qr(np.transpose(idle))[0]
            shortest -= directions @ (directions.T @ shortest)
        self._penalised = shortest * math.sqrt(alpha / units.data_target(units.data_weights(1.0)))

    def least_scale_for(self, targets: Array) -> float:
        """Below this, the ridge would bend the loss too little to be seen."""
        spread = typical_size(targets - np.median(targets) * self.coordinates.intercept)
        return max(_LEAST_SCALE * spread, super().least_scale_for(targets))

    def ridge(self) -> Array:
        slopes = np.pad(self.coordinates.whitener, [(int(self.coordinates.intercept), 0), (0, 0)])
        penalised = np.vstack([slopes, self.plane.high[1:]]) @ self._penalised.T
        ridge: Array = penalised[:-1] @ penalised.T
        return ridge

    def implied_scale(self, equations: Equations, scale: float, rank: float) -> float:
        squares = equations.inside_squares + equations.sums.outside[-1] * (self.c * scale) ** 2
        return math.sqrt(max(squares, 0.0) / self.coordinates.weight)


@dataclass(frozen=True, eq=False)
class JointHuber(Method):
    """Weights count as frequencies do."""

    name = "joint huber"
    title = "Huber regression"
    needs = Needs.PASSES
    is_least_squares = False
    resists_outliers = True

    c: float
    alpha: float

    def solve(self, problem: Problem) -> Solution:
        scatter = problem.scatter
        search = _JointSearch(coordinates_of(scatter, self.title), scatter, self.c, self.alpha)
        find_planes([search], problem.rows, self.title)
        scale = float(scatter.units.data_target(search.scale))
        return Solution(
            scatter.parameters_of_plane(search.plane),
            scatter.dependent,
            downweighting=Downweighting(scale, self.c * scale, 0),
        )
