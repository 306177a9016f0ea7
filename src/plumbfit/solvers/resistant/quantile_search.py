"""The plane of one quantile."""

from __future__ import annotations

import numpy as np

from plumbfit.moments.block import Block
from plumbfit.moments.passes import add_up
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.solvers.resistant import simplex
from plumbfit.solvers.resistant.coordinates import Coordinates
from plumbfit.solvers.resistant.sampling import CHANCE, HASH, Lottery, hashes_of, piled, reach
from plumbfit.solvers.resistant.search import Sample, Search, Survey, typical_size
from plumbfit.solvers.resistant.selection import key_reaching

_TIED = 2.0**-88  # of the plane's size: what double-double leaves of a residual that is zero
_STILL = 2.0**16  # times that: a move that changes no digit
_NOISE = 2.0**-49
_LEVEL = 2.0**14  # times the noise: a slope that two passes may not agree on
_MOST_REFINEMENTS = 5


def _random_parts(hashes: Array) -> Array:
    mixed = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    parts: Array = (mixed >> np.uint64(11)) * 2.0**-53
    return parts


class QuantileSearch(Search):
    """It is done when, with the pull of all the rows, the simplex method has no step to make.

    Those are the conditions for an optimum.
    """

    merge_sums = staticmethod(add_up)

    def __init__(self, coordinates: Coordinates, quantile: float) -> None:
        super().__init__(coordinates)
        self.quantile = quantile
        self.plane = Extended.of(np.zeros(len(coordinates.index)))
        self.may_have_twins = False
        self._nudged = np.zeros(coordinates.size)  # the plane of the random parts, as a step
        self._has_drifted = False

    def loss_weights(self, block: Block, weights: Array) -> Array:
        return weights

    def start(self, sample: Sample) -> None:
        targets = self.coordinates.residuals(sample.block, self.plane)
        self.typical = typical_size(targets)
        if self.coordinates.intercept:
            need = self.quantile * sample.weights.sum()
            self.plane[0] = key_reaching(targets, sample.weights.copy(), len(targets), need)

    @property
    def _tolerance(self) -> float:
        return _TIED * (self.typical + float(np.abs(self.plane.high).sum()))

    def residuals(self, block: Block) -> Array:
        residuals = self.coordinates.residuals(block, self.plane)
        residuals[np.abs(residuals) <= self._tolerance] = 0.0
        return residuals

    def _nudges(self, sample: Sample) -> Array:
        fitted = np.einsum("i,ij->j", self._nudged, sample.whitened)
        nudges: Array = _random_parts(sample.block.extras[HASH]) - fitted
        return nudges

    def aim(self, sample: Sample, lengths: Array, size: int) -> None:
        residuals = self.residuals(sample.block)
        is_tied = residuals == 0
        nearness = lengths / np.where(
            is_tied, np.abs(self._nudges(sample)) + _NOISE, np.abs(residuals)
        )
        chances = sample.block.extras[CHANCE]
        self._reach, self._reach_of_ties = (
            reach(nearness[own], chances[own], size, self.coordinates.size)
            for own in (~is_tied, is_tied)
        )

    def survey(self, block: Block, lottery: Lottery) -> Survey:
        """Its sum is the pull of the rows that the drawn ones do not stand for."""
        whitening = self.coordinates.whitening
        residuals = self.residuals(block)
        gaps = np.abs(residuals)
        tied = np.flatnonzero(gaps == 0)
        if len(tied):
            own = block.take(tied)
            nudges = _random_parts(hashes_of(own)) - whitening.along(own, self._nudged[None])[0]
            residuals[tied] = nudges
            gaps[tied] = (np.abs(nudges) + _NOISE) * (self._reach / self._reach_of_ties)
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            rows, chances = lottery.draw(lottery.lengths * self._reach / gaps)
        forces = self.quantile - (residuals < 0)
        forces *= self.loss_weights(block, lottery.weights)
        forces[rows] *= 1 - 1 / chances
        return Survey(piled(block, rows, chances), whitening.summed(block, forces))

    def step(self, sample: Sample, sums: Array | None = None) -> None:
        coordinates = self.coordinates
        residuals, nudges = self.residuals(sample.block), self._nudges(sample)
        sides = simplex.sides_of(residuals, nudges)
        pull = np.zeros(coordinates.size) if sums is None else sums
        noise = _NOISE * np.sqrt(coordinates.weight * coordinates.size)
        weights = self.loss_weights(sample.block, sample.weights)
        end, ending = simplex.minimised(
            sample.whitened, weights, residuals, nudges, self.quantile, pull, noise
        )
        has_basis = (end.basis != simplex.FREE).all()
        is_exact = ending == simplex.OPTIMAL and has_basis
        if is_exact and sums is not None:
            is_exact = (
                sample.are_sure[end.sides != sides].all() and sample.are_sure[end.basis].all()
            )
        travel, gain = end.totals[[simplex.TRAVEL, simplex.GAIN]]
        is_still = travel <= _STILL * self._tolerance * np.sqrt(coordinates.weight)
        # Among several optima, rounding could lead each pass to another.
        drifts = is_exact and not is_still and gain <= _LEVEL * noise * travel
        self.is_done = bool(is_exact and (is_still or (drifts and self._has_drifted)))
        self._has_drifted = bool(drifts)
        self.may_have_twins = bool(end.totals[simplex.LEVEL_EDGES])
        self._nudged = self._nudged + end.moves[1]
        if travel and not self.is_done:
            self.plane = coordinates.moved(self.plane, end.moves[0])
            if has_basis:
                self._rest_on(sample.block.take(end.basis), end.edges)

    def _rest_on(self, basis: Block, edges: Array) -> None:
        """Pass through those rows, to about 30 digits."""
        for _ in range(_MOST_REFINEMENTS):
            residuals = self.coordinates.residuals(basis, self.plane)
            if np.abs(residuals).max() <= self._tolerance / 2**12:
                break
            self.plane = self.coordinates.moved(self.plane, residuals @ edges)
        self.plane.parts[:, np.abs(self.plane.high) <= self._tolerance / 2**8] = 0.0
