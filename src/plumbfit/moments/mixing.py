"""The moments of new columns that are sums of multiples of old ones. It needs no rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plumbfit.moments.block import Label
from plumbfit.moments.kernel import DIGITS, EMPTY_EXPONENT, EXPONENT, ORIGIN
from plumbfit.moments.state import Moments
from plumbfit.native.extended import Extended

ONE = None  # stands for the constant, among the labels of a recipe
Recipe = Mapping[Label | None, Any]  # the multiple of each old column: a number, or `Extended`


def mixed(moments: Moments, recipes: Mapping[Label, Recipe]) -> Moments:
    """A label that the moments lack is a column of zeros."""
    index = {label: place for place, label in enumerate((ONE, *moments.labels))}
    shares = Extended.of(np.zeros((len(recipes) + 1, len(index))))
    for row, recipe in enumerate(recipes.values(), 1):
        for label, share in recipe.items():
            if label in index and isinstance(share, Extended):
                shares[row, index[label]] = share
            elif label in index:
                shares.parts[0, row, index[label]] = share
    used = shares.high[:, 1:] != 0
    old_exponents = moments.frame[EXPONENT, 1:].astype(np.int64)
    # A new column keeps its parts' origins, so that it is as small as they are.
    origin = shares @ np.append(1.0, moments.frame[ORIGIN, 1:])
    sizes = old_exponents + np.frexp(shares.high[:, 1:])[1] - 1
    exponents = np.where(used, sizes, int(EMPTY_EXPONENT)).max(axis=1)
    exponents += np.ceil(np.log2(np.maximum(used.sum(axis=1), 1))).astype(np.int64)
    shares[:, 0] = origin.parts[1]
    mixture = shares.ldexp(np.append(0, old_exponents) - exponents[:, None])
    mixture[0, 0] = 1.0
    sums = mixture @ (mixture @ Extended(moments.sums)).T
    frame = np.zeros((3, len(recipes) + 1))
    frame[ORIGIN] = origin.high
    frame[EXPONENT] = exponents
    frame[DIGITS] = (used * moments.frame[DIGITS, 1:]).max(axis=1)
    frame[:, 0] = moments.frame[:, 0]
    precision = (used * np.array(moments.precision)).max(axis=1)[1:]
    return Moments(sums.parts, frame, tuple(recipes), tuple(precision.tolist()), moments.rows)
