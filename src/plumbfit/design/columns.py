"""Making a block's columns from a table's values, a term at a time."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from plumbfit import limits
from plumbfit.design.base import Place, Values
from plumbfit.design.formula.evaluation import Scope
from plumbfit.design.formula.expressions import Category, Crossing, Expression
from plumbfit.design.levels import check_level_count
from plumbfit.errors import InputError
from plumbfit.moments.block import NO_SPARSE, OFFSET, TARGET, Block, Label, Sparse
from plumbfit.moments.keys import crossed
from plumbfit.moments.precision import FLOAT64_PRECISION, measured_precision
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.sources.columns import Text
from plumbfit.words import quoted

_COARSEST_ESTIMATE = 1e-9  # of a precision that a few rows suggest, as they may be unusual
_SPLINE_PRECISION = 32 * FLOAT64_PRECISION  # of the coefficients of its polynomials

CentredPowers = Mapping[int, tuple[Expression, float, int]]  # by piece: base, centre and power


class _Cells(NamedTuple):
    """Sparse columns, of which each row has one."""

    labels: list[Label]
    codes: Array
    values: Array
    precision: float


class Columns:
    def __init__(
        self, values: Values, scope: Scope, centred: CentredPowers, place: Place | None
    ) -> None:
        """Given `place`, a value that is not finite is an error."""
        self._values = values
        self._scope = scope
        self._centred = centred
        self._place = place
        self._block = Block(values.rows, [], (), ())
        self._labels: list[Label] = []
        self._precision: list[float] = []
        self._cells: list[_Cells] = []

    def add(self, number: int, factors: list[Expression], categories: list[Category]) -> None:
        parts, precision = self._checked(number, factors)
        if categories:
            labels, codes = _cells(number, categories, self._values.labels)
            self._cells += [_Cells(labels, codes, part, precision) for part in parts]
        else:
            self._block.dense += parts
            self._labels += [number] * len(parts)
            self._precision += [precision] * len(parts)

    def add_offset(self, offset: Expression) -> None:
        self._block.extras[OFFSET] = self._checked(TARGET, [offset])[0][0]

    def block(self, absorbed: Sequence[Crossing], targets: int) -> Block:
        block = self._block
        block.targets = targets
        cells = self._cells
        block.labels = (*self._labels, *(label for own in cells for label in own.labels))
        block.precision = (*self._precision, *(own.precision for own in cells for _ in own.labels))
        block.sparse = _sparse(cells) if cells else NO_SPARSE
        keys = self._values.keys
        block.factors = tuple(crossed([keys[each.name] for each in own]) for own in absorbed)
        return block

    def _checked(self, number: int, factors: list[Expression]) -> tuple[list[Array], float]:
        parts, precision = self._product(number, factors)
        if self._place and not np.isfinite(parts[0]).all():
            row = int(np.argmin(np.isfinite(parts[0])))
            raise _not_finite(factors, self._values, row, self._place)
        return parts, precision

    def _product(self, number: int, factors: list[Expression]) -> tuple[list[Array], float]:
        """A piece's numeric part, as one or two arrays that sum to it, and its precision."""
        values = self._values
        scope = self._scope
        if not factors:
            return [np.ones(values.rows)], 0.0
        if len(factors) == 1 and factors[0].name is not None and number not in self._centred:
            column = values.numbers[factors[0].name]
            return column.parts, column.precision
        with np.errstate(all="ignore"):
            if number in self._centred:
                base, centre, power = self._centred[number]
                result = (Extended.of(scope.evaluate(base)) - centre) ** power
            else:
                result = reduce(mul, map(scope.evaluate, factors))
        names = {name for factor in factors for name in factor.numeric_columns()}
        inputs = (values.numbers[name] for name in names)
        precisions = (measured_precision(column.values, column.precision) for column in inputs)
        precision = max(precisions, default=0.0)
        if precision and (cancelling := [f for f in factors if f.can_cancel()]):
            with np.errstate(all="ignore"):
                magnified = precision * max(map(scope.magnification, cancelling))
            precision = max(precision, min(magnified, _COARSEST_ESTIMATE))
        is_spline = any(factor.operation == "basis" for factor in factors)
        precision = max(precision, _SPLINE_PRECISION if is_spline else FLOAT64_PRECISION)
        if not isinstance(result, Extended):
            return [result], precision
        return list(result.parts) if result.parts[1].any() else [result.high], precision


def _sparse(cells: list[_Cells]) -> Sparse:
    firsts = np.cumsum([0, *(len(own.labels) for own in cells)])
    limits.check_terms(int(firsts[-1]) // 2)
    columns = np.column_stack(
        [own.codes + first for own, first in zip(cells, firsts, strict=False)]
    )
    entries = np.column_stack([own.values for own in cells]).astype(np.float64, copy=False)
    starts = np.arange(0, columns.size + 1, len(cells))
    return Sparse(starts, columns.ravel(), entries.ravel(), int(firsts[-1]))


def _cells(
    number: int, categories: list[Category], columns: Mapping[str, Text]
) -> tuple[list[Label], Array]:
    """The combinations of levels that occur, and which one each row has."""
    cells: list[tuple[Any, ...]] = [(number,)]
    codes = None
    for category in categories:
        column = columns[category.name]
        if codes is None:
            counts = column.counts()
            present = np.flatnonzero(counts)
            check_level_count(category.name, len(present))
            codes = column.codes if counts.all() else (np.cumsum(counts > 0) - 1)[column.codes]
        else:
            present, codes = np.unique(
                codes * len(column.labels) + column.codes, return_inverse=True
            )
            limits.check_terms(len(present))
        pairs = (divmod(code, len(column.labels)) for code in present.tolist())
        cells = [(*cells[cell], column.labels[level]) for cell, level in pairs]
    assert codes is not None
    return list(cells), codes


def _not_finite(factors: list[Expression], values: Values, row: int, place: Place) -> InputError:
    inputs = {
        name: values.numbers[name].values[row]
        for factor in factors
        for name in factor.numeric_columns()
    }
    where = ", ".join(f"{quoted(name)} is {value:g}" for name, value in inputs.items())
    return InputError(
        f"The term {quoted(':'.join(factor.title() for factor in factors))} is infinite or "
        f"undefined at {place(row)}, where {where}. Leave out such rows, or change the term."
    )
