"""The design of a table: a formula, and what each of its columns turned out to be."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial, reduce
from itertools import chain, product
from operator import mul
from typing import Any

import numpy as np

from plumbfit import limits
from plumbfit.design.base import Feature, Place, TermList, Values, WrittenTerm
from plumbfit.design.blueprint import Blueprint
from plumbfit.design.coding import code_terms
from plumbfit.design.formula.evaluation import Scope, rounded
from plumbfit.design.formula.expressions import (
    SCALINGS,
    Category,
    Crossing,
    Expression,
    Factor,
    Lag,
    Term,
)
from plumbfit.design.formula.grammar import Formula, columns_of
from plumbfit.design.formula.tokens import ticked
from plumbfit.design.inputs import (
    check_comparisons,
    derived_parts,
    read_category,
    read_derived,
    read_factor,
    scope_of,
)
from plumbfit.design.levels import Levels, check_level_count
from plumbfit.design.polynomials import expansion, polynomial_families
from plumbfit.design.written import written_terms
from plumbfit.errors import InputError
from plumbfit.moments.block import NO_SPARSE, OFFSET, TARGET, Block, Label, Sparse
from plumbfit.moments.keys import crossed
from plumbfit.moments.precision import FLOAT64_PRECISION, measured_precision
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.native.threads import do_all
from plumbfit.notes import Note
from plumbfit.sources.batch import Batch, Wanted
from plumbfit.sources.cells.meaning import read_numbers
from plumbfit.sources.columns import Numbers, Text, to_numbers
from plumbfit.words import listed, quoted

_COARSEST_ESTIMATE = 1e-9  # of a precision that a few rows suggest, as they may be unusual
_SPLINE_PRECISION = 32 * FLOAT64_PRECISION  # of the coefficients of its polynomials


class TableDesign:
    allows_missing = True
    targets: tuple[int, ...] = (TARGET,)

    def __init__(self, blueprint: Blueprint, formula: Formula) -> None:
        self.blueprint = blueprint
        self.intercept = blueprint.intercept
        self.target = formula.target
        self.formula = blueprint.text
        self.target_name = formula.target.title()
        bare = blueprint.target
        self.whole_formula: str | None = f"{ticked(bare)} {self.formula}" if bare else self.formula
        self.learned: Mapping[str, tuple[float, ...]] = blueprint.learned
        self.centres: Mapping[int, float] = blueprint.centres
        self.lags: Mapping[str, Lag] = blueprint.lags
        self.absorbed: Sequence[Crossing] = formula.absorbed
        self.is_instrumented = bool(formula.instrumented)
        self._formula = formula
        exogenous, instrumented, instruments = self._resolved_terms(formula)
        self._code(exogenous, instrumented, instruments)
        self.width = len(self.pieces)
        self.offsets: Sequence[Expression] = formula.offsets
        self._absorbed_columns = {each.name: each for own in self.absorbed for each in own}
        self.categories: Sequence[Category] = list(
            dict.fromkeys(c for piece in self.pieces for c in piece.categories)
        )
        numeric = [*(factor for piece in self.pieces for factor in piece.numeric), *self.offsets]
        self._numeric = list(dict.fromkeys(name for f in numeric for name in f.numeric_columns()))
        self._derived = derived_parts(numeric)
        self._expressions = [f for f in [*dict.fromkeys(numeric), self.target] if f.depth]
        self.computed = frozenset(
            n for f in [*self._expressions, *self.offsets] for n in f.columns()
        )
        self.is_plain = not (self.computed or self.absorbed) and all(
            len(p.numeric) == len(p.factors) == 1 for p in self.pieces
        )
        self.learners = list(dict.fromkeys(p for f in self._expressions for p in f.learners()))
        terms = [*exogenous, *instrumented, *instruments, formula.offsets, *self.absorbed]
        self.inputs = columns_of(terms)
        # Centring mixes a power with lower ones, which might then be instrumented and it not.
        may_centre = self.intercept and not self.is_instrumented
        self.families = polynomial_families(self.pieces) if may_centre else {}
        self._centred = {
            piece: (self.pieces[first].numeric[0], centre, power)
            for first, centre in blueprint.centres.items()
            for power, piece in enumerate(self.families[first], 1)
        }

    def _code(
        self, exogenous: list[Term], instrumented: list[Term], instruments: list[Term]
    ) -> None:
        """The pieces of each, in that order."""
        coding = self.intercept or bool(self.absorbed), self.blueprint.every_level
        self._coded = code_terms(exogenous, *coding)
        self._exogenous = sum(map(len, self._coded.values()))
        beyond = {}
        if instrumented:
            self._coded |= code_terms(instrumented, *coding, given=exogenous)
            beyond = code_terms(instruments, *coding, given=exogenous)
        self._modelled = sum(map(len, self._coded.values()))
        self.pieces = tuple(chain(*self._coded.values(), *beyond.values()))
        for piece in self.pieces if self.absorbed else ():  # a named base is an event study's
            piece.complete = frozenset(each for each in piece.complete if each.base is None)

    @cached_property
    def structural(self) -> "TableDesign":
        if not self._formula.instruments:
            return self
        return TableDesign(self.blueprint, self._formula._replace(instruments=()))

    def _resolved_terms(self, formula: Formula) -> Iterator[list[Term]]:
        parts = formula.terms, formula.instrumented, formula.instruments
        written = (factor for part in parts for term in part for factor in term)
        explicit = {factor.name: factor for factor in written if isinstance(factor, Category)}
        for part in parts:
            terms: dict[frozenset[Factor], Term] = {}
            for term in part:
                factors = tuple(dict.fromkeys(self._resolved(factor, explicit) for factor in term))
                terms.setdefault(frozenset(factors), factors)
            yield list(terms.values())

    def _resolved(self, factor: Factor, explicit: Mapping[str, Category]) -> Factor:
        """A column of labels is a category, and so is any power of it."""
        name = factor.as_power()[0].name if isinstance(factor, Expression) else None
        if name is not None and self.blueprint.kinds[name] == "category":
            return explicit.get(name, Category(name, explicit=False))
        return factor

    def check_has_parameters(self) -> None:
        if self.is_instrumented and self._modelled == self._exogenous:
            raise InputError("The other terms determine those that are instrumented. Remove them.")
        if not self.pieces and not self.intercept and not self.absorbed:
            raise InputError(
                "The formula has no terms and no intercept, so there is nothing to fit."
            )

    def check_comparisons(self) -> None:
        for expression in self._expressions:
            check_comparisons(expression, self.blueprint.holds_dates)

    def _numeric_columns(self, with_target: bool) -> Sequence[str]:
        return [*self._numeric, *self.target.numeric_columns()] if with_target else self._numeric

    def _derived_parts(self, with_target: bool) -> list[Expression]:
        return self._derived + derived_parts([self.target]) if with_target else self._derived

    def wanted(self, with_target: bool) -> Wanted:
        as_text: list[Factor] = [*self.categories, *self._derived_parts(with_target)]
        as_text += self._absorbed_columns.values()
        numeric = dict.fromkeys(self._numeric_columns(with_target), False)
        return numeric | {each.columns()[0]: True for each in as_text}

    def scope(self, values: Values) -> Scope:
        return scope_of(values, self.blueprint.learned)

    def read(self, batch: Batch, with_target: bool) -> Values:
        values = self._read(
            self._numeric_columns(with_target), self._derived_parts(with_target), batch
        )
        values.labels = {each.name: read_category(batch, each) for each in self.categories}
        if factors := self._absorbed_columns:
            reads = [partial(read_factor, batch, each) for each in factors.values()]
            values.keys = dict(zip(factors, do_all(reads), strict=True))
        return values

    def read_for(self, expressions: Sequence[Expression], batch: Batch) -> Values:
        """Just what these need."""
        names = [name for expression in expressions for name in expression.numeric_columns()]
        return self._read(names, derived_parts(expressions), batch)

    def _read(self, names: Sequence[str], derived: Sequence[Expression], batch: Batch) -> Values:
        numbers = {}
        for name in names:
            numbers[name] = column = read_numbers(batch, name, self.blueprint.kinds[name])
            unit = self.blueprint.units.get(name, "")
            if (
                column.unit != unit
                and (column.unit or column.is_time)
                and not column.missing().all()
            ):
                plain = "dates" if column.is_time else "plain numbers"
                raise InputError(
                    f"Column {quoted(name)} of {batch.conventions.name} holds "
                    f"{quoted(column.unit or plain)}, where the model has "
                    f"{quoted(unit or plain)}. Use one unit throughout."
                )
        return Values(batch.rows, numbers, {}, None, {p: read_derived(batch, p) for p in derived})

    def block(self, values: Values, with_target: bool, place: Place | None) -> Block:
        dense: list[tuple[Label, Array, float]] = []
        cells: list[tuple[list[Label], Array, Array, float]] = []
        scope = self.scope(values)
        jobs = [
            (number, piece.numeric, piece.categories) for number, piece in enumerate(self.pieces)
        ]
        extras = {}
        if self.offsets:
            offset = reduce(partial(Expression.of, "+"), self.offsets)
            extras[OFFSET] = self._checked(TARGET, [offset], values, scope, place)[0][0]
        if with_target:
            target = reduce(partial(Expression.of, "-"), self.offsets, self.target)
            jobs.append((TARGET, [target], []))
        for number, factors, categories in jobs:
            parts, precision = self._checked(number, factors, values, scope, place)
            if categories:
                labels, codes = _cells(number, categories, values.labels)
                cells += [(labels, codes, part, precision) for part in parts]
            else:
                dense += [(number, part, precision) for part in parts]
        sparse = NO_SPARSE
        if cells:
            firsts = np.cumsum([0, *(len(cell[0]) for cell in cells)])
            limits.check_terms(int(firsts[-1]) // 2)
            columns = np.column_stack(
                [cell[1] + first for cell, first in zip(cells, firsts, strict=False)]
            )
            entries = np.column_stack([cell[2] for cell in cells]).astype(np.float64, copy=False)
            starts = np.arange(0, columns.size + 1, len(cells))
            sparse = Sparse(starts, columns.ravel(), entries.ravel(), int(firsts[-1]))
        return Block(
            values.rows,
            [column[1] for column in dense],
            (*(column[0] for column in dense), *(label for cell in cells for label in cell[0])),
            (*(column[2] for column in dense), *(cell[3] for cell in cells for _ in cell[0])),
            sparse,
            extras=extras,
            factors=tuple(
                crossed([values.keys[each.name] for each in own])
                for own in self.absorbed
                if values.keys
            ),
        )

    def _checked(
        self,
        number: int,
        factors: list[Expression],
        values: Values,
        scope: Scope,
        place: Place | None,
    ) -> tuple[list[Array], float]:
        parts, precision = self._product(number, factors, values, scope)
        if place and not np.isfinite(parts[0]).all():
            raise _not_finite(factors, values, int(np.argmin(np.isfinite(parts[0]))), place)
        return parts, precision

    def block_in_place(self, columns: dict[str, Array], with_target: bool) -> Block | None:
        if not columns or any(self.blueprint.kinds[name] != "number" for name in columns):
            return None
        numbers = {name: to_numbers(column) for name, column in columns.items()}
        rows = len(next(iter(columns.values())))
        return self.block(Values(rows, numbers, {}), with_target, None)

    def _product(
        self, number: int, factors: list[Expression], values: Values, scope: Scope
    ) -> tuple[list[Array], float]:
        """A piece's numeric part, as one or two arrays that sum to it, and its precision."""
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

    def stand_ins(self, rows: int) -> Values:
        """Values of no meaning, to go with the one column that a picture varies."""
        ones = np.ones(rows)
        labels = {each.name: Text(np.zeros(rows, np.int64), [""]) for each in self.categories}
        numbers = dict.fromkeys(self._numeric, Numbers(ones))
        return Values(rows, numbers, labels, None, dict.fromkeys(self._derived, ones))

    def beyond_knots(self, values: Values) -> int:
        """How many rows a `bs` must extrapolate to."""
        beyond = np.zeros(values.rows, bool)
        for spline in (each for each in self.learners if each.operation == "bs"):
            knots = self.blueprint.learned.get(spline.spelled())
            if knots and set(spline.numeric_columns()) <= values.numbers.keys():
                with np.errstate(all="ignore"):
                    x = rounded(self.scope(values).evaluate(spline.operands[0]))
                beyond |= (x < knots[0]) | (x > knots[-1])
        return int(np.count_nonzero(beyond))

    def check_levels(self, levels: Mapping[str, Levels]) -> None:
        for category in self.categories:
            if not category.explicit:
                levels[category.name].check_plausible(category.name)

    def terms(self, levels: Mapping[str, Levels], target: int = TARGET) -> TermList:
        ordered = {
            category: levels[category.name].ordered(category) for category in self.categories
        }
        labels: list[Label] = []
        names = []
        for number, piece in enumerate(self.pieces):
            if not piece.categories:
                labels.append(number)
                names.append(":".join(map(Expression.title, piece.numeric)))
                continue
            choices = [ordered[c][0 if c in piece.complete else 1 :] for c in piece.categories]
            limits.check_terms(len(labels) + math.prod(map(len, choices)))
            for backwards in product(*choices[::-1]):  # the first category varies fastest
                chosen = dict(zip(piece.categories, backwards[::-1], strict=True))
                labels.append((number, *chosen.values()))
                names.append(":".join(
                    f.title() if isinstance(f, Expression)
                    else f"{f.name}[{'' if f in piece.complete else 'T.'}{chosen[f]}]"
                    for f in piece.factors
                ))  # fmt: skip
        limits.check_terms(len(labels))
        if not self.is_instrumented:
            return TermList((*labels, target), self._distinct(labels, names))
        pieces = [label if isinstance(label, int) else label[0] for label in labels]
        first, last = (bisect_left(pieces, piece) for piece in (self._exogenous, self._modelled))
        own = labels[:last]
        return TermList(
            (*own, target), self._distinct(own, names[:last]), last - first, tuple(labels[last:])
        )

    def _distinct(self, labels: list[Label], names: list[str]) -> tuple[str, ...]:
        """Put backticks round a column that is called Intercept, or like another term."""
        uses = Counter(["Intercept"] * self.intercept + names)
        return tuple(
            f"`{name}`" if uses[name] > 1 and self._is_column(label) else name
            for label, name in zip(labels, names, strict=True)
        )

    def _is_column(self, label: Label) -> bool:
        factors = self.pieces[label].numeric if isinstance(label, int) else []
        return len(factors) == 1 and factors[0].name is not None

    def basis(self, terms: TermList) -> Extended | None:
        if not self.blueprint.centres:
            return None
        polynomials = [
            (centre, [terms.labels.index(piece) for piece in self.families[first]])
            for first, centre in self.blueprint.centres.items()
        ]
        return expansion(len(terms.labels), polynomials)

    def written_terms(self) -> list[WrittenTerm]:
        numbers = iter(range(self.width))
        pieces = {term: [next(numbers) for _ in own] for term, own in self._coded.items()}
        return written_terms(pieces, self._formula.families)

    def splits_a_polynomial(self) -> bool:
        """Whether powers that were centred together are separate terms."""
        whole = {term.pieces for term in self.written_terms()} if self._centred else set()
        return any(tuple(self.families[first]) not in whole for first in self.blueprint.centres)

    def notes(self) -> list[Note]:
        notes = []
        if self.target.depth:
            notes.append(f"Predictions, cost and R² are on the scale of {self.target_name}.")
        for learner in self.learners:
            first, *others = self.blueprint.learned[learner.spelled()]
            text = f"has its knots at {', '.join(f'{x:.6g}' for x in [first, *others])}"
            if learner.operation in SCALINGS:
                text = f"subtracts {first:.6g}" + f" and divides by {others[0]:.6g}" * (
                    others != [1]
                )
            notes.append(f"{learner.title()} {text}.")
        if self.offsets:
            notes.append("Predictions include the offset, and R² is of the target less the offset.")
        as_labels = self.wanted(with_target=True)
        kinds = self.blueprint.kinds
        if times := [
            name for name in kinds if kinds[name] == "time" and as_labels.get(name) is False
        ]:
            notes.append(f"Times are in days, and dates count from 1970-01-01: {listed(times)}.")
        return list(map(Note, notes))

    def only_feature(self) -> Feature | None:
        is_changed = self.absorbed or self.is_instrumented or self.lags
        if len(self.inputs) != 1 or self.categories or self._derived or is_changed:
            return None
        [name] = self.inputs
        if self.blueprint.kinds[name] != "time":
            return Feature(name, name)
        return Feature(name, name, "date" if self.blueprint.holds_dates(name) else "duration")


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
