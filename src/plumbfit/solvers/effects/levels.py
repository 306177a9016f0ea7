"""Each level's effect on each column, for the passes that have rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plumbfit.moments.block import LEVELS, LEVERAGE, NO_SPARSE, Block, Label
from plumbfit.moments.keys import Keys
from plumbfit.moments.level_sums import LevelSums
from plumbfit.moments.state import Moments
from plumbfit.moments.within import framing
from plumbfit.native import quads as q
from plumbfit.native import vectors as v
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.panel import address
from plumbfit.native.quads import PAIR, QUAD, WIDTH
from plumbfit.solvers.effects.connections import Connections

UNSEEN, SINGLETON = -1, -2  # in place of a level's number


@kernel
def _subtract_effects(
    starts: Any, steps: Any, levels: Array, effects: Array, frame: Array, out: Array
) -> None:
    """For one quad of columns, into (4, rows). `frame` has origins, scales and their inverses."""
    origin, scale = q.load(address(frame)), q.load(address(frame) + QUAD)
    unscale = q.load(address(frame) + 2 * QUAD)
    source = address(effects)
    rows = levels.shape[1]
    for r in range(rows):
        left = q.times(q.minus(q.load_row(starts, steps, r), origin), scale), q.splat(0.0)
        ahead = np.uint64(min(r + 24, rows - 1))
        for factor in range(len(levels)):
            v.prefetch(source + PAIR * levels[factor, ahead])
            left = q.subtract(left, q.load_pair(source + PAIR * levels[factor, r]))
        q.store_apart(
            address(out) + 8 * r, out.strides[0], q.times(q.plus(left[0], left[1]), unscale)
        )


@dataclass(eq=False)
class LevelEffects:
    """It holds no links, so it is cheap enough to send to each Dask task."""

    keys: tuple[Keys, ...]
    spans: list[slice]
    weights: Array  # of each level; 0 if it has no rows but singletons
    labels: tuple[Label, ...]
    precision: tuple[float, ...]
    origins: Array  # and scales: see `framing`
    scales: Array
    effects: Array  # (quads, levels, 2, 4), in that frame
    connections: Connections
    has_singletons: bool

    @classmethod
    def of(
        cls, state: LevelSums, moments: Moments, effects: Array, connections: Connections
    ) -> LevelEffects:
        weights = state.mass[0]
        columns = moments.labels, moments.precision, *framing(moments)
        return cls(
            state.keys, state.spans, weights, *columns, effects, connections, not weights.all()
        )

    def levels_of(self, block: Block) -> Array:
        """Each row's level in each factor, by number, or UNSEEN or SINGLETON: (factors, rows)."""
        if LEVELS not in block.extras:
            levels = np.empty((len(self.keys), block.rows), np.int32)
            for keys, span, own, out in zip(
                self.keys, self.spans, block.factors, levels, strict=True
            ):
                codes = keys.find(own)
                np.add(codes, span.start, out=out)
                if self.has_singletons:
                    out[self.weights[out] == 0] = SINGLETON
                if codes.min(initial=0) < 0:
                    out[codes < 0] = UNSEEN
            block.extras[LEVELS] = levels.T
        return np.ascontiguousarray(block.extras[LEVELS].T)

    def without_singletons(self, block: Block) -> Block:
        """Of the rows that were fitted."""
        levels = self.levels_of(block)
        if levels.min(initial=0) >= 0:
            return block
        return block.take(np.flatnonzero(levels.min(axis=0) >= 0))

    def demeaned(self, block: Block) -> Block:
        """What the effects leave of each column, for rows whose levels all have effects."""
        levels = self.levels_of(block)
        origins = self.origins
        if block.labels == self.labels and not block.sparse.width:
            columns = [np.asarray(column, np.float64) for column in block.dense]
        else:
            index = {label: place for place, label in enumerate(self.labels)}
            columns = list(block.matrix(index, origins.ravel()[: len(index)]))
            origins = np.zeros_like(origins)
        out = np.empty((len(origins), WIDTH, block.rows))
        for quad, scales in enumerate(self.scales):
            own = q.columns_at(columns[WIDTH * quad : WIDTH * (quad + 1)])
            frame = np.array([origins[quad], scales, 1 / scales])
            _subtract_effects(*own, levels, self.effects[quad], frame, out[quad])
        extras = block.extras
        if len(self.keys) == 1:
            weights = 1.0 if block.weights is None else block.weights
            own_weights = weights / extras.get("frequencies", 1.0)
            extras = extras | {LEVERAGE: own_weights / self.weights[levels[0]]}
        return replace(
            block,
            dense=list(out.reshape(origins.size, block.rows)[: len(self.labels)]),
            labels=self.labels,
            precision=self.precision,
            sparse=NO_SPARSE,
            extras=extras,
            factors=(),
        )

    def origin_of(self, labels: tuple[Label, ...]) -> Array:
        origins = dict(zip(self.labels, self.origins.ravel(), strict=False))
        return np.array([origins.get(label, 0.0) for label in labels])

    def on_residual(self, labels: tuple[Label, ...], coef: Extended) -> Extended:
        """Each level's effect on the target less the terms times `coef`, about their origins."""
        places = {label: place for place, label in enumerate(self.labels)}
        shares = Extended.of(np.zeros(len(places)))
        known = [at for at, label in enumerate(labels[:-1]) if label in places]
        shares[[places[labels[at]] for at in known]] = -coef[known]
        shares[places[labels[-1]]] = 1.0
        shares = shares / self.scales.ravel()[: len(places)]
        return q.from_pairs(self.effects, len(places)) @ shares
