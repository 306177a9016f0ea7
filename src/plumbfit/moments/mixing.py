"""The moments of new columns that are sums of multiples of old ones. It needs no rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plumbfit.moments.block import Label
from plumbfit.moments.kernel import DIGITS, EMPTY_EXPONENT, EXPONENT, ORIGIN
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.native.extended import Extended

ONE = None  # stands for the constant, among the labels of a recipe
Recipe = Mapping[Label | None, Any]  # the multiple of each old column: a number, or `Extended`


def shares_of(labels: Sequence[Label], recipes: Mapping[Label, Recipe]) -> Extended:
    """From [1, old columns] to [1, new columns], but with zeros in the first row."""
    index = {label: place for place, label in enumerate((ONE, *labels))}
    shares = Extended.of(np.zeros((len(recipes) + 1, len(index))))
    for row, recipe in enumerate(recipes.values(), 1):
        for label, share in recipe.items():
            if label in index and isinstance(share, Extended):
                shares[row, index[label]] = share
            elif label in index:
                shares.parts[0, row, index[label]] = share
    return shares


def mixed(moments: Moments, recipes: Mapping[Label, Recipe], like: Sequence[Label] = ()) -> Moments:
    """A label that the moments lack is a column of zeros.

    With `like`, each new column stands in for that old one, and takes its frame and its rounding.
    """
    shares = shares_of(moments.labels, recipes)
    used = shares.high[:, 1:] != 0
    old_exponents = moments.frame[EXPONENT, 1:].astype(np.int64)
    origin = shares @ np.append(1.0, moments.frame[ORIGIN, 1:])
    frame = np.zeros((3, len(recipes) + 1))
    if like:
        models = Scatter(moments, like, intercept=True)
        frame[ORIGIN, 1:] = models.origin
        frame[EXPONENT, 1:] = models.units.column_exponents
    else:  # a new column keeps its parts' origins, so that it is as small as they are
        sizes = old_exponents + np.frexp(shares.high[:, 1:])[1] - 1
        frame[ORIGIN] = origin.high
        frame[EXPONENT] = np.where(used, sizes, EMPTY_EXPONENT).max(axis=1)
        frame[EXPONENT] += np.ceil(np.log2(np.maximum(used.sum(axis=1), 1)))
    shares[:, 0] = origin - frame[ORIGIN]
    mixture = shares.ldexp(np.append(0, old_exponents) - frame[EXPONENT, :, None].astype(np.int64))
    mixture[0, 0] = 1.0
    sums = mixture @ (mixture @ Extended(moments.sums)).T
    frame[DIGITS] = (used * moments.frame[DIGITS, 1:]).max(axis=1)
    frame[:, 0] = moments.frame[:, 0]
    precision = (used * np.array(moments.precision)).max(axis=1)[1:]
    rounding = None if moments.rounding is None else np.abs(mixture.high[1:, 1:]) @ moments.rounding
    if like:
        rounding = models.noise
        precision[:] = 0.0
    return replace(
        moments,
        sums=sums.parts,
        frame=frame,
        labels=tuple(recipes),
        precision=tuple(precision.tolist()),
        rounding=rounding,
    )
