"""The design of plain arrays: each column of X is a term."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from plumbfit.design.base import Feature, Place, TermList, Values, WrittenTerm
from plumbfit.design.levels import Levels
from plumbfit.errors import InputError
from plumbfit.moments.block import NO_SPARSE, TARGET, Block, Label, Sparse, target_labels
from plumbfit.native.compiled import Array
from plumbfit.notes import Note
from plumbfit.sources.batch import Batch, Wanted
from plumbfit.sources.columns import precision_of, to_numbers
from plumbfit.sources.matrix import FEATURES, TARGETS, count_targets
from plumbfit.words import counted


@dataclass(frozen=True)
class MatrixBlueprint:
    width: int
    intercept: bool
    targets: tuple[str, ...] = ()  # their names, if y has several columns


class MatrixDesign:
    formula = "~ ."
    whole_formula: str | None = None
    target_name = "y"
    is_plain = True
    learners = ()
    allows_missing = False
    computed: frozenset[str] = frozenset()
    categories: Sequence[Any] = ()
    offsets: Sequence[Any] = ()
    absorbed: Sequence[Any] = ()
    is_instrumented = is_reduced = False
    learned: Mapping[str, Any] = MappingProxyType({})
    centres: Mapping[int, float] = MappingProxyType({})
    lags: Mapping[str, Any] = MappingProxyType({})

    def __init__(
        self,
        width: int,
        intercept: bool,
        targets: tuple[str, ...] = (),
        drops_missing_targets: bool = False,
        picked: tuple[int, ...] = (),
    ) -> None:
        """`targets` name the columns of y, if it has several. Those `picked` are fitted, or all."""
        self.blueprint = MatrixBlueprint(width, intercept, targets)
        self.width = width
        self.intercept = intercept
        self.drops_missing_targets = drops_missing_targets
        self._picked = picked
        self.target_names: Sequence[str] = [targets[at] for at in picked] or targets or ["y"]
        self.targets = target_labels(len(self.target_names))
        self._features: tuple[Label, ...] = tuple(range(width))
        self._terms = TermList((*self._features, TARGET), tuple(f"x{j}" for j in range(width)))

    @property
    def structural(self) -> Self:
        return self

    def wanted(self, with_target: bool) -> Wanted:
        return {FEATURES: False, TARGETS: False} if with_target else {FEATURES: False}

    def _own_targets(self, y: Array) -> Array:
        expected = len(self.blueprint.targets) or 1
        if count_targets(y) != expected:
            raise InputError(
                f"y has {counted(count_targets(y), 'column')}, but the model has "
                f"{counted(expected, 'target')}."
            )
        picked = self._picked
        if not picked:
            return y
        if len(picked) == 1:
            return y[:, picked[0]]
        is_run = picked[-1] - picked[0] == len(picked) - 1
        return y[:, picked[0] : picked[-1] + 1] if is_run else y[:, picked]

    def target_gaps(self, values: Values) -> list[Array]:
        return list(np.atleast_2d(values.numbers[TARGETS].missing().T))

    def of_targets(self, numbers: Sequence[int]) -> "MatrixDesign":
        targets = self.blueprint.targets
        drops = self.drops_missing_targets
        return MatrixDesign(self.width, self.intercept, targets, drops, tuple(numbers))

    @property
    def apart(self) -> "MatrixDesign":
        return matrix_design(self.width, self.intercept)

    def block_in_place(self, columns: dict[str, Array], with_target: bool) -> Block | None:
        X = columns[FEATURES]
        if X.shape[1] != self.width:
            return None
        precision = (precision_of(X),) * self.width
        if not with_target:
            return Block(len(X), [X], self._features, precision)
        y = self._own_targets(columns[TARGETS])
        precision += (precision_of(y),) * len(self.targets)
        return Block(
            len(X), [X, y], self._features + self.targets, precision, targets=len(self.targets)
        )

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
            numbers[TARGETS] = to_numbers(self._own_targets(batch.raw[TARGETS]))
        return Values(batch.rows, numbers, {}, None if dense else features)

    def block(self, values: Values, with_target: bool, place: Place | None) -> Block:
        dense: list[Array] = []
        labels: tuple[Label, ...] = ()
        precision: tuple[float, ...] = ()
        for name, own in (FEATURES, self._features), (TARGETS, self.targets):
            if (column := values.numbers.get(name)) is not None:
                for array in column.parts:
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
                raise _not_finite(FEATURES, sparse.values[entry], place(row, sparse.columns[entry]))
        return Block(values.rows, dense, labels, precision, sparse, targets=len(self.targets))

    def check_levels(self, levels: Mapping[str, Levels]) -> None:
        """An array has no categories."""

    def terms(self, levels: Mapping[str, Levels]) -> TermList:
        return self._terms

    def basis(self, terms: TermList) -> None:
        return None

    def written_terms(self) -> list[WrittenTerm]:
        names = enumerate(self._terms.names)
        return [WrittenTerm(name, name, frozenset([name]), 1, (at,)) for at, name in names]

    def notes(self) -> list[Note]:
        return []

    def only_feature(self) -> Feature | None:
        return Feature(FEATURES, "x0") if self.width == 1 else None


matrix_design = lru_cache(maxsize=32)(MatrixDesign)


def _check_finite(array: Array, name: str, place: Place) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        index = np.argwhere(~finite)[0]
        raise _not_finite(name, array[tuple(index)], place(*index))


def _not_finite(name: str, value: float, where: str) -> InputError:
    if np.isnan(value):
        return InputError(
            f"{name} holds NaN at {where}. Remove or fill that row, or pass a table, whose rows "
            "with missing values are left out."
        )
    return InputError(f"{name} holds infinity at {where}. Remove that row or correct the value.")
