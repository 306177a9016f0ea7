"""The dummies' normal equations G·A = S, with the largest factor eliminated exactly.

What is left, the Schur complement, covers the other factors' levels: the *rest*. It is applied
link by link to four columns at once, and formed only if conjugate gradients are slow.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from plumbfit.moments.links import Links, weights_of
from plumbfit.native import quads as q
from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.extended import Extended
from plumbfit.native.panel import address
from plumbfit.native.quads import PAIR, QUAD
from plumbfit.native.threads import do_all

_LINKS_PER_SLAB = 2**17
_MOST_SLABS = 16
_CALL = 30_000  # links that take as long as Python does over one step
_NARROW = 64  # levels


@kernel
def _apply(links: Links, weights: Array, values: Array, out: Array) -> None:
    """Add these links' share of the Schur complement times `values`, in float64."""
    first, starts, partners, mass = links
    shares = mass[0]
    source, to = address(values), address(out)
    for i in range(len(starts) - 1):
        level = first + i
        start, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        total = q.splat(0.0)
        for k in range(start, stop):
            total = q.times_plus(q.splat(shares[k]), q.load(source + QUAD * partners[k]), total)
        if level < len(values):
            own = q.load(source + QUAD * level)
            q.store(to + QUAD * level, q.plus(q.load(to + QUAD * level), total))
        else:
            own = q.times(total, q.splat(-1.0 / weights[level]))
        for k in range(start, stop):
            at = to + QUAD * partners[k]
            q.store(at, q.times_plus(q.splat(shares[k]), own, q.load(at)))


@helper
def _weighted(pair: q.Pair, high: float, low: float) -> q.Pair:
    return pair if high == 1.0 and low == 0.0 else q.scale(pair, high, low)


@kernel
def _explain(
    links: Links, weights: Array, sums: Array, effects: Array, is_rough: bool, out: Array
) -> None:
    """Add these links' share of G·effects, in double-double. It sets the largest factor's.

    While the others' are zero, there is nothing to refine yet, and float64 is enough for `out`.
    """
    first, starts, partners, mass = links
    has_lows = len(mass) > 1
    highs, lows = mass[0], mass[int(has_lows)]
    source, to = address(effects), address(out)
    for i in range(len(starts) - 1):
        level = first + i
        start, stop = np.uint64(starts[i]), np.uint64(starts[i + 1])
        total = q.splat(0.0), q.splat(0.0)
        for k in range(start, start if is_rough else stop):
            other = q.load_pair(source + PAIR * partners[k])
            total = q.add(total, _weighted(other, highs[k], lows[k] if has_lows else 0.0))
        if level < len(out):
            q.add_to(to + PAIR * level, total)
        elif weights[0, level] > 0:
            left = q.subtract(q.load_pair(address(sums) + PAIR * level), total)
            low = weights[1, level] if has_lows else 0.0
            q.store_pair(source + PAIR * level, q.divide(left, weights[0, level], low))
        own = q.load_pair(source + PAIR * level)
        for k in range(start, stop):
            at = to + PAIR * partners[k]
            if is_rough:
                q.store(at, q.times_plus(q.splat(highs[k]), own[0], q.load(at)))
            else:
                q.add_to(at, _weighted(own, highs[k], lows[k] if has_lows else 0.0))


@kernel
def _add_diagonal(links: Links, weights: Array, out: Array) -> None:
    """Σ w·(W - w)/W, which does not cancel where few of the largest factor's levels move."""
    first, starts, partners, mass = links
    for i in range(len(starts) - 1):
        whole = weights[0, first + i]
        inverse = 1.0 / whole
        for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            others = whole - mass[0, k]
            if len(mass) > 1:
                others += weights[1, first + i] - mass[1, k]
            out[np.uint32(partners[k])] += mass[0, k] * others * inverse


def _slabs(links: Links, rest: int) -> list[Links]:
    """They depend on the shape alone, so the thread count changes no bit."""
    levels = len(links.starts) - 1
    work = len(links.partners) + levels
    count = max(min(work // max(_LINKS_PER_SLAB, 96 * rest), _MOST_SLABS) & -2, 1)
    bounds = [levels * number // count for number in range(count + 1)]
    return [
        links._replace(first=links.first + start, starts=links.starts[start : stop + 1])
        for start, stop in pairwise(bounds)
    ]


class Equations:
    def __init__(self, mass: Array, links: list[Links]) -> None:
        self.rest = links[-1].first
        self.weights = mass[0, : self.rest]
        # Of one product, in links.
        self.cost = sum(len(each.partners) for each in links) + 4 * self.rest + _CALL
        self._mass = mass
        self._links = links
        self._largest = _slabs(links[-1], self.rest)
        self._slabs = [*self._largest, *(each for each in links[:-1] if len(each.partners))]

    def _each(self, slabs: list[Links], work: Any, outs: Array, *arguments: Any) -> Array:
        do_all(
            [partial(work, slab, *arguments, out) for slab, out in zip(slabs, outs, strict=True)]
        )
        return outs

    def diagonal(self) -> Array:
        outs = np.zeros((len(self._largest), self.rest))
        diagonal: Array = self._each(self._largest, _add_diagonal, outs, self._mass).sum(axis=0)
        return diagonal

    def times(self, values: Array) -> Array:
        """Of (rest, 4)."""
        outs = np.zeros((len(self._slabs), *values.shape))
        np.multiply(self.weights[:, None], values, out=outs[0])
        product: Array = self._each(self._slabs, _apply, outs, self._mass[0], values).sum(axis=0)
        return product

    def residual(self, sums: Array, effects: Array, is_rough: bool) -> Extended:
        """S - G·A for one quad of the rest, once the largest factor's effects are set to suit.

        A rough one is for when the rest's effects are zero, and has the digits of a float64.
        """
        own = effects[: self.rest]
        outs = q.new_pairs(len(self._slabs), self.rest)
        self._each(self._slabs, _explain, outs, self._mass, sums, effects, is_rough)
        weights = weights_of(self._mass[:, : self.rest, None])
        residual = extended(sums[: self.rest]) - extended(own) * weights
        return residual - extended(q.total(outs))

    def sums_of(self, effects: Array) -> Array:
        """G·effects for one column, as a table of pairs."""
        [own] = q.to_pairs(Extended.of(effects[:, None]))
        out = q.new_pairs(1, len(effects))
        for links in self._links:
            _explain(links, self._mass, own, own, False, out[0])
        weights = weights_of(self._mass[:, :, None])
        extended(out[0])[:] = extended(out[0]) + extended(own) * weights
        return out

    def formed_exactly(self) -> Extended:
        """The Schur complement as a dense matrix."""
        matrix = Extended.of(np.zeros((self.rest, self.rest + q.WIDTH)))
        no_sums = q.new_pairs(self._mass.shape[1])
        for at in range(0, self.rest, q.WIDTH):
            units = q.new_pairs(len(no_sums))
            units[: self.rest, 0] = np.eye(self.rest, q.WIDTH, -at)
            matrix[:, at : at + q.WIDTH] = -self.residual(no_sums, units, is_rough=False)
        return matrix[:, : self.rest]

    def inequality(self) -> float:
        """The weight of an average row, over that of the lightest link."""
        if len(self._mass) == 1:
            return 1.0
        lightest = min(each.mass[0].min(initial=np.inf) for each in self._links)
        return float(self._mass[0].sum() / self._mass[-1].sum() / lightest)

    @property
    def _narrow(self) -> int:
        """The levels of a few small factors, whose rows of the matrix come from `times`."""
        return max(each.first for each in self._links if each.first <= _NARROW)

    def forming_cost(self) -> float:
        """In products of two links."""
        _, starts, partners, _ = self._links[-1]
        share = np.count_nonzero(partners >= self._narrow) / len(partners)
        return float(np.square(share * np.diff(starts)).sum())

    def formed(self, diagonal: Array) -> Any:
        """The Schur complement as a sparse matrix."""
        from scipy.sparse import block_array, csr_array, diags_array, vstack

        narrow = self._narrow
        units = np.eye(self.rest, q.WIDTH * q.quad_count(narrow))
        quads = (units[:, at : at + q.WIDTH].copy() for at in range(0, narrow, q.WIDTH))
        border = np.hstack([units[:, :0], *map(self.times, quads)])[:, :narrow]
        *others, largest = (
            csr_array(
                (each.mass[0], each.partners, each.starts.astype(np.int32)),
                (len(each.starts) - 1, self.rest),
            )[:, narrow:]
            for each in self._links
        )
        largest.data /= np.repeat(np.sqrt(self._mass[0, self.rest :]), np.diff(largest.indptr))
        lower = vstack(others, format="csr")[narrow:]
        inner = lower + lower.T - largest.T.tocsr() @ largest
        corner, side = map(csr_array, np.split(border, [narrow]))
        matrix = block_array([[corner, side.T], [side, inner]], format="csr")
        return matrix - diags_array(matrix.diagonal()) + diags_array(diagonal)


def extended(pairs: Array) -> Extended:
    """A view of one quad's pairs."""
    return Extended(pairs.transpose(1, 0, 2))
