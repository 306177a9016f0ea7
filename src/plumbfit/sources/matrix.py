"""Plain arrays and SciPy sparse matrices, as a table with the columns X and y."""

from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.sources.batch import Wanted
from plumbfit.sources.libraries import library_of
from plumbfit.sources.memory import MemoryTable, as_array, length_of, raw_column
from plumbfit.sources.reading import Reading
from plumbfit.words import quoted

FEATURES = "X"
TARGETS = "y"
_PLAIN_READING = Reading()


def numeric_array(values: Any, name: str) -> Any:
    """An array of numbers or booleans with one or two dimensions."""
    array = values if type(values) is np.ndarray else as_array(values, name)
    if not 1 <= array.ndim <= 2:
        raise InputError(f"{name} must have one or two dimensions, but its shape is {array.shape}.")
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind not in "OUST":
        raise InputError(
            f"{name} has the type {array.dtype}, but arrays must hold real numbers. For dates and "
            "categories, pass a data frame or a dict of columns."
        )
    numbers = np.empty(array.shape)
    for index, cell in np.ndenumerate(array):
        try:
            numbers[index] = np.nan if cell is None else float(cell)
        except (TypeError, ValueError, OverflowError):
            column = f", column {index[1]}" if array.ndim == 2 else ""
            raise InputError(
                f"{name} holds {quoted(cell)} at row {index[0]:,}{column}, which is not a number. "
                "Correct it or, for categories, pass a data frame or a dict of columns."
            ) from None
    return numbers


def feature_matrix(values: Any) -> Any:
    """X with two dimensions: an array, or a CSR matrix with no repeated entries."""
    if isinstance(values, np.ndarray) or library_of(values) != "scipy":
        array = numeric_array(values, "X")
        return array[:, None] if array.ndim == 1 else array
    if values.dtype.kind not in "fiub":
        raise InputError(f"X has the type {values.dtype}, but it must hold real numbers.")
    matrix = (values.reshape(-1, 1) if values.ndim == 1 else values).tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def target_array(values: Any) -> Any:
    """One dimension for one target, and two for several."""
    array = numeric_array(values, "y")
    return array[:, 0] if array.shape[1:] == (1,) else array


def count_targets(array: Any) -> int:
    return int(array.shape[1]) if getattr(array, "ndim", 1) == 2 else 1


def _check_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(
            f"X has {rows:,} rows, but the length of {name.strip('<>')} is {length:,}. Give one "
            "value for each row."
        )


class Matrices(MemoryTable):
    """X, perhaps y, and arrays that go with their rows."""

    def __init__(self, features: Any, targets: Any, beside: dict[str, Any]) -> None:
        rows, self.width = features.shape
        self.is_sparse = not isinstance(features, np.ndarray)
        self.targets = count_targets(targets)
        arrays = {FEATURES: features}
        if targets is not None:
            _check_length(TARGETS, len(targets), rows)
            arrays[TARGETS] = targets
        for name, values in beside.items():
            arrays[name] = raw_column(values, name.strip("<>"))
            _check_length(name, length_of(arrays[name]), rows)
        self._arrays = arrays
        fetch = [*arrays.values()].__getitem__
        super().__init__([*arrays], fetch, rows, _PLAIN_READING, "the arrays")

    def columns(self, wanted: Wanted) -> dict[str, Any]:
        return self._arrays if wanted.keys() == self._arrays.keys() else super().columns(wanted)
