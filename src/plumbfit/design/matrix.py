"""The design of plain arrays: each column of X is a term."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from plumbfit.design.base import TermList, Values
from plumbfit.design.levels import Levels
from plumbfit.errors import InputError
from plumbfit.moments.block import NO_SPARSE, Block, Label, Sparse
from plumbfit.moments.compiled import Array
from plumbfit.sources.batch import Batch, Wanted
from plumbfit.sources.columns import to_numbers
from plumbfit.sources.matrix import FEATURES, TARGETS
from plumbfit.words import counted


class MatrixDesign:
    target_name = "y"
    is_plain = True
    allows_missing = False
    computed: frozenset[str] = frozenset()

    def __init__(self, width: int, intercept: bool, targets: int = 1) -> None:
        self.width, self.intercept = width, intercept
        self._features: tuple[Label, ...] = tuple(range(width))
        self.target_labels: tuple[Label, ...] = tuple(range(-1, -targets - 1, -1))
        self._terms = TermList((*self._features, -1), tuple(f"x{j}" for j in range(width)))

    def wanted(self, with_target: bool) -> Wanted:
        return {FEATURES: False, TARGETS: False} if with_target else {FEATURES: False}

    def read(self, batch: Batch, with_target: bool) -> Values:
        features = batch.raw[FEATURES]
        if features.shape[1] != self.width:
            raise InputError(
                f"X has {counted(features.shape[1], 'column')}, but the model has "
                f"{counted(self.width, 'feature')}. A 1-D X is one feature; one row has shape (1, "
                "n)."
            )
        dense = isinstance(features, np.ndarray)
        numbers = {FEATURES: to_numbers(features)} if dense else {}
        if with_target:
            numbers[TARGETS] = to_numbers(batch.raw[TARGETS])
        return Values(batch.rows, numbers, {}, None if dense else features)

    def block(self, values: Values, with_target: bool, place: Callable[[int], str] | None) -> Block:
        dense: list[Array] = []
        labels: tuple[Label, ...] = ()
        precision: tuple[float, ...] = ()
        for name, own in (FEATURES, self._features), (TARGETS, self.target_labels):
            if (column := values.numbers.get(name)) is not None:
                for array in (
                    (column.values,) if column.low is None else (column.values, column.low)
                ):
                    dense.append(array)
                    labels += own
                    precision += (column.precision,) * len(own)
                if place:
                    _check_finite(column.values, name, place)
        sparse = NO_SPARSE
        if values.sparse is not None:
            sparse = Sparse.of(values.sparse)
            labels += self._features
            precision += (to_numbers(values.sparse.data[:0]).precision,) * self.width
            for entry in np.flatnonzero(~np.isfinite(sparse.values))[:1] if place else ():
                row = int(np.searchsorted(sparse.starts, entry, side="right")) - 1
                assert place
                raise _not_finite(FEATURES, sparse.values[entry], place(row), sparse.columns[entry])
        return Block(values.rows, dense, labels, precision, sparse)

    def terms(self, levels: Mapping[str, Levels]) -> TermList:
        return self._terms

    def basis(self, terms: TermList) -> None:
        return None


matrix_design = lru_cache(maxsize=32)(MatrixDesign)


def _check_finite(array: Array, name: str, place: Callable[[int], str]) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        index = np.argwhere(~finite)[0]
        raise _not_finite(
            name, array[tuple(index)], place(index[0]), index[1] if array.ndim == 2 else None
        )


def _not_finite(name: str, value: float, place: str, column: int | None) -> InputError:
    where = place.replace(" of ", f", column {column} of " if column is not None else " of ", 1)
    if np.isnan(value):
        return InputError(
            f"{name} holds NaN at {where}. Remove or fill that row, or pass a table, whose rows "
            "with missing values are left out."
        )
    return InputError(f"{name} holds infinity at {where}. Remove that row or correct the value.")
