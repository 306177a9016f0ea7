"""Polynomials are fitted in powers of (x - centre), and reported in powers of x.

Plain powers are so nearly dependent that even 32-digit moments lose some of the answer.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from plumbfit.design.coding import Piece
from plumbfit.design.formula.expressions import Expression
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended


def polynomial_families(pieces: Sequence[Piece]) -> dict[int, list[int]]:
    """The pieces that are x, x^2, ... x^k in that order, keyed by the first of them."""
    powers: dict[Expression, dict[int, int]] = defaultdict(dict)
    for number, piece in enumerate(pieces):
        if len(piece.factors) == 1 and piece.numeric:
            base, power = piece.numeric[0].as_power()
            powers[base][power] = number
    complete = (found for found in powers.values() if list(found) == list(range(1, len(found) + 1)))
    return {found[1]: list(found.values()) for found in complete if len(found) > 1}


def choose_centre(values: Array) -> float:
    """A round number near the middle of the values."""
    values = values[np.isfinite(values)].astype(np.float64)
    if not len(values):
        return 0.0
    middle = float(np.median(values))
    spread = float(values.max() / 16 - values.min() / 16)
    if not spread:
        return middle
    step = 2.0 ** math.floor(math.log2(spread))
    return round(middle / step) * step


def expansion(size: int, polynomials: Sequence[tuple[float, Sequence[int]]]) -> Extended:
    """The binomial theorem as a matrix on [intercept, terms], for each (centre, its terms)."""
    matrix = Extended.of(np.eye(size))
    for centre, terms in polynomials:
        places = [0, *(term + 1 for term in terms)]
        for power in range(1, len(places)):
            for lower in range(power):
                shift = Extended.of(-centre) ** (power - lower)
                matrix[places[lower], places[power]] = shift * math.comb(power, lower)
    return matrix
