"""Conjugate gradients on the rest. Where levels are thinly linked, a sparse factor guides them."""

import math
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from plumbfit.errors import ConvergenceError
from plumbfit.native.compiled import Array
from plumbfit.solvers.effects.equations import Equations

MOST_STEPS = 50_000
_FIRST_REVIEW = 4  # steps, after which their number doubles
# Shares of each level's weight that are added to the diagonal, since the equations are singular.
_SHIFT, _FACTOR_SHIFT = 1e-15, 1e-11
_MOST_FILL = 2**26
_SETTING_UP = 2e6  # SciPy's fixed costs, in links
_FORMING = 10  # what a product in the matrix costs, against a link in a step


def not_converged() -> ConvergenceError:
    return ConvergenceError(
        "The absorbed effects did not converge, so there is no result. Some levels are linked "
        "too weakly: look for extreme weights, or absorb fewer factors."
    )


def _dots(a: Array, b: Array) -> Array:
    dots: Array = np.einsum("ij,ij->j", a, b)
    return dots


def _ratios(a: Array, b: Array, where: Array) -> Array:
    ratios: Array = np.divide(a, b, out=np.zeros(len(a)), where=where)
    return ratios


class Gradients:
    def __init__(self, equations: Equations) -> None:
        self._equations = equations
        self._diagonal = equations.diagonal()
        # Any other level holds whole levels of the largest factor, which determine it.
        is_free = self._diagonal > 1e-26 * equations.weights
        self._shift = _SHIFT * equations.weights[:, None]
        self._inverse = _ratios(np.ones(len(is_free)), self._diagonal, is_free)[:, None]
        self._times: Callable[[Array], Array] = equations.times
        self._step_cost = equations.cost
        self._matrix: Any = None
        self._factor: Any = None
        self._order: Array = np.zeros(0, int)
        self._widths = np.zeros(0)

    def _guided(self, residual: Array) -> Array:
        if self._factor is None:
            return residual * self._inverse
        guided = np.zeros_like(residual)
        guided[self._order] = self._factor.solve(residual[self._order])
        return guided

    def remaining(self, residual: Array) -> Array:
        """Roughly, for each column: the sum of squares that the effects could still explain."""
        return _dots(residual, self._guided(residual))

    def solve(self, right: Array, allowed: Callable[[Array], Array], explained: Any = 0.0) -> Array:
        """`allowed` says how much may remain, given what has been `explained`."""
        answer = np.zeros_like(right)
        residual = right.copy()
        direction = np.zeros_like(right)
        sizes = [np.full(right.shape[1], np.inf)]
        review = _FIRST_REVIEW
        for step in count():
            guided = self._guided(residual)
            size = _dots(residual, guided)
            excess = size / allowed(explained)
            is_open = excess > 1
            if step == MOST_STEPS or not np.isfinite(size).all():
                raise not_converged()
            if not is_open.any():
                break
            if step == review and self._factor is None:
                review *= 2
                fall = np.log(sizes[step // 2 + 1][is_open] / size[is_open]) / (step / 2)
                steps_left = (np.log(excess[is_open]) / np.maximum(fall, 1e-9)).max()
                if self._review(min(steps_left, 50 * step)):
                    return answer + self.solve(residual, allowed, explained)
            direction = guided + _ratios(size, sizes[-1], is_open) * direction
            image = self._times(direction) + self._shift * direction
            curvature = _dots(direction, image)
            if (curvature[is_open] <= 0).any():  # rounding has taken over, so start afresh
                break
            rate = _ratios(size, curvature, is_open)
            answer += rate * direction
            residual -= rate * image
            explained = explained + rate * size
            sizes.append(size)
        return answer

    def _review(self, steps_left: float) -> bool:
        """Form the matrix, and factor it, if each costs less than the steps. True once factored."""
        equations = self._equations
        if self._matrix is None:
            cost = equations.forming_cost()
            is_large = min(cost, equations.rest**2) > max(_MOST_FILL, 8 * equations.cost)
            if is_large or _FORMING * cost + _SETTING_UP > steps_left * self._step_cost:
                return False
            self._matrix = equations.formed(self._diagonal)
            self._order, self._widths = _envelope(self._matrix, np.flatnonzero(self._inverse))
            if 2 * self._matrix.nnz < self._step_cost:
                self._times = self._matrix.__matmul__
                self._step_cost = 2 * self._matrix.nnz + 16 * equations.rest
        widths = self._widths
        if widths.sum() > _MOST_FILL or np.square(widths).sum() > 8 * steps_left * self._step_cost:
            return False
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import splu

        order = self._order
        shifted = self._matrix[order][:, order] + diags_array(
            _FACTOR_SHIFT * equations.weights[order]
        )
        options = {"SymmetricMode": True, "Equil": False}
        self._factor = splu(shifted.T, "NATURAL", diag_pivot_thresh=0, options=options)
        return True


def _envelope(matrix: Any, levels: Array) -> tuple[Array, Array]:
    """(those levels in an order that keeps a factor narrow, a bound on each row's length in it).

    Levels that meet most others, such as years, go last.
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    is_hub = np.diff(matrix.indptr)[levels] > 10 * math.sqrt(len(levels)) + 16
    ordinary, hubs = levels[~is_hub], levels[is_hub]
    widths = np.full(len(levels), float(len(hubs)))
    if not len(ordinary):
        return hubs, widths
    inner = matrix[ordinary][:, ordinary]  # whose every row has its diagonal
    order = reverse_cuthill_mckee(inner, symmetric_mode=True)
    places = np.argsort(order)
    widths[: len(order)] += places - np.minimum.reduceat(places[inner.indices], inner.indptr[:-1])
    return np.append(ordinary[order], hubs), widths
