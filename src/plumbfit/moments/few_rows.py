"""The exact optimum of a few rows, with as little Python as can be.

These are the kernels of `Moments.of` and `Scatter.optimum`, in the same order and to the same
bits. The objects around them would take three times as long as they do.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from plumbfit.moments.block import SLAB_WORK, addresses_of
from plumbfit.moments.factor import eliminate_rows
from plumbfit.moments.kernel import dense_memory, dense_sums, products_per_row
from plumbfit.moments.operator import NOISE, data_parameters
from plumbfit.moments.precision import FLOAT64_PRECISION
from plumbfit.moments.scatter import centre
from plumbfit.native.compiled import Array
from plumbfit.native.tiles import EXACT_SHAPE, tile_corners

MOST_TERMS = 64


class _Shape(NamedTuple):
    most_rows: int  # that one thread would take anyway
    corners: Array
    place: Array
    columns: Array  # as `centre` wants them on entry
    memory_size: int


@cache
def _shape(terms: int) -> _Shape:
    size = terms + 2
    columns = np.zeros((6, terms + 1))
    columns[NOISE] = FLOAT64_PRECISION
    most_rows = (2 * SLAB_WORK - 1) // products_per_row(size)
    corners = tile_corners(size, EXACT_SHAPE, first=1)
    return _Shape(most_rows, corners, np.arange(1, size), columns, len(dense_memory(size)))


def solved(X: Array, y: Array) -> tuple[Array, Array, Array] | None:
    """(estimates, sums, frame) with an intercept, for a float64 matrix and a vector beside it.

    None if there are many rows, or if anything would need saying: a gap, or a dependent term.
    """
    rows, terms = X.shape
    most_rows, corners, place, columns, memory_size = _shape(terms)
    if not terms < rows <= most_rows:
        return None
    size = terms + 2
    sums = np.zeros((2, size, size))
    frame = np.zeros((3, size))
    scratch = np.zeros(size, np.int64), np.zeros(memory_size)
    if not dense_sums(addresses_of((X, y)), rows, size, None, None, corners, *scratch, sums, frame):
        return None
    table = np.zeros((2, terms + 1, terms + 1))
    columns = columns.copy()
    centre(sums, frame, place, terms, True, table, columns)
    if eliminate_rows(table, columns[NOISE], terms, terms, False, False, 0, size, 0) < terms:
        return None
    parameters = np.zeros((2, terms + 1))
    return (
        (parameters[0], sums, frame) if data_parameters(table, -1.0, columns, parameters) else None
    )
