"""The design of a table: a formula, and what each of its columns turned out to be."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import chain, product
from operator import or_

import numpy as np

from plumbfit import limits
from plumbfit.design.base import Feature, Place, TermList, Values, WrittenTerm
from plumbfit.design.blueprint import Blueprint
from plumbfit.design.coding import code_terms
from plumbfit.design.columns import Columns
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
    gaps_in,
    read_category,
    read_derived,
    read_factor,
    scope_of,
)
from plumbfit.design.levels import Levels
from plumbfit.design.polynomials import expansion, polynomial_families
from plumbfit.design.written import written_terms
from plumbfit.errors import InputError
from plumbfit.moments.block import TARGET, Block, Label, target_labels
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.native.threads import do_all
from plumbfit.notes import Note
from plumbfit.sources.batch import Batch, Wanted
from plumbfit.sources.cells.meaning import read_numbers
from plumbfit.sources.columns import Numbers, Text, to_numbers
from plumbfit.words import listed, quoted


class TableDesign:
    allows_missing = True
    drops_missing_targets = True

    def __init__(self, blueprint: Blueprint, formula: Formula) -> None:
        self.blueprint = blueprint
        self.intercept = blueprint.intercept
        self.target = formula.target
        self.targets = target_labels(len(formula.targets))
        self._targets = dict(zip(self.targets, formula.targets, strict=True))
        self.target_names: Sequence[str] = [target.title() for target in formula.targets]
        self.formula = blueprint.text
        self.target_name = " + ".join(self.target_names)
        bare = blueprint.target
        self.whole_formula: str | None = f"{ticked(bare)} {self.formula}" if bare else self.formula
        self.learned: Mapping[str, tuple[float, ...]] = blueprint.learned
        self.centres: Mapping[int, float] = blueprint.centres
        self.lags: Mapping[str, Lag] = blueprint.lags
        self.absorbed: Sequence[Crossing] = formula.absorbed
        self.is_instrumented = bool(formula.instrumented)
        self.is_reduced = bool(self.absorbed) or self.is_instrumented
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
        self._expressions = [f for f in [*dict.fromkeys(numeric), *formula.targets] if f.depth]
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
        self.centred = {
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
        targets = self._formula.targets if with_target else ()
        return [*self._numeric, *(name for each in targets for name in each.numeric_columns())]

    def _derived_parts(self, with_target: bool) -> list[Expression]:
        return self._derived + derived_parts(self._formula.targets if with_target else ())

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
        columns = Columns(values, self.scope(values), self.centred, place)
        if self.offsets:
            columns.add_offset(reduce(partial(Expression.of, "+"), self.offsets))
        for number, piece in enumerate(self.pieces):
            columns.add(number, piece.numeric, piece.categories)
        for label, target in self._targets.items() if with_target else ():
            columns.add(label, [reduce(partial(Expression.of, "-"), self.offsets, target)], [])
        return columns.block(self.absorbed if values.keys else (), len(self.targets))

    def block_in_place(self, columns: dict[str, Array], with_target: bool) -> Block | None:
        if not columns or any(self.blueprint.kinds[name] != "number" for name in columns):
            return None
        numbers = {name: to_numbers(column) for name, column in columns.items()}
        rows = len(next(iter(columns.values())))
        return self.block(Values(rows, numbers, {}), with_target, None)

    def target_gaps(self, values: Values) -> list[Array]:
        gaps = {name: column.missing() for name, column in values.numbers.items()}
        gaps |= gaps_in(values.derived)
        return [
            reduce(or_, (gaps[name] for name in target.columns()))
            for target in self._targets.values()
        ]

    def of_targets(self, numbers: Sequence[int]) -> "TableDesign":
        whole = self._formula
        left = " + ".join(whole.targets[number].source() for number in numbers)
        blueprint = replace(self.blueprint, text=f"{left} {self.formula[whole.tilde :]}")
        formula = blueprint.formula()
        used = {*formula.read_as_values(), *columns_of(formula.absorbed)}
        lags = {name: lag for name, lag in self.lags.items() if name in used}
        used.update(lag.column for lag in lags.values())
        kinds = {name: kind for name, kind in blueprint.kinds.items() if name in used}
        return TableDesign(replace(blueprint, kinds=kinds, lags=lags), formula)

    @property
    def apart(self) -> "TableDesign":
        return self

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

    def terms(self, levels: Mapping[str, Levels]) -> TermList:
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
            return TermList((*labels, TARGET), self._distinct(labels, names))
        pieces = [label if isinstance(label, int) else label[0] for label in labels]
        first, last = (bisect_left(pieces, piece) for piece in (self._exogenous, self._modelled))
        own = labels[:last]
        return TermList(
            (*own, TARGET), self._distinct(own, names[:last]), last - first, tuple(labels[last:])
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
        whole = {term.pieces for term in self.written_terms()} if self.centred else set()
        return any(tuple(self.families[first]) not in whole for first in self.blueprint.centres)

    def notes(self) -> list[Note]:
        notes = []
        for target in (each for each in self._targets.values() if each.depth):
            notes.append(f"Predictions, cost and R² are on the scale of {target.title()}.")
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
        is_changed = self.is_reduced or self.lags
        if len(self.inputs) != 1 or self.categories or self._derived or is_changed:
            return None
        [name] = self.inputs
        if self.blueprint.kinds[name] != "time":
            return Feature(name, name)
        return Feature(name, name, "date" if self.blueprint.holds_dates(name) else "duration")
