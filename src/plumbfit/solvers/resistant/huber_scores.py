"""What Huber's estimate supplies to a sandwich covariance."""

from dataclasses import replace

import numpy as np

from plumbfit.inference.scores import Scores
from plumbfit.moments.block import Block
from plumbfit.moments.state import Moments, merge
from plumbfit.moments.whitening import whitened_products
from plumbfit.native.compiled import Array
from plumbfit.solvers.base import Problem, Solution
from plumbfit.solvers.resistant.coordinates import Coordinates, copies
from plumbfit.solvers.resistant.huber_equations import FLAT


class HuberScores(Scores):
    def __init__(self, problem: Problem, solution: Solution) -> None:
        scatter = problem.scatter
        super().__init__(scatter, solution.parameters)
        assert solution.errors and solution.errors.noise and solution.downweighting
        self.noise = solution.errors.noise
        self.negligible = 1e-4 * np.sqrt(self.noise * scatter.rows / scatter.weight)
        self._coordinates = Coordinates(scatter)
        self._plane = scatter.units.working_parameters(solution.parameters)
        self._threshold = scatter.units.working_target(solution.downweighting.threshold)
        inside = whitened_products(scatter, problem.rows.fold(self._inside, merge))
        bends, directions = np.linalg.eigh(inside)
        self._bread: Array = directions / np.where(bends < FLAT, 1.0, bends) @ directions.T
        self.unsettled = directions[:, bends < FLAT] if bends[0] < FLAT else None

    def _limits(self, block: Block) -> Array:
        weights = np.ones(block.rows) if block.weights is None else block.weights
        limits: Array = self._threshold / np.sqrt(weights / copies(block))
        return limits

    def _inside(self, block: Block) -> Moments:
        is_inside = np.abs(self._coordinates.residuals(block, self._plane)) <= self._limits(block)
        return Moments.of(replace(block, weights=self._coordinates.weights(block) * is_inside))

    def bread(self) -> Array:
        return self._bread

    def psi(self, block: Block) -> Array:
        limits = self._limits(block)
        return np.clip(self._coordinates.residuals(block, self._plane), -limits, limits)
