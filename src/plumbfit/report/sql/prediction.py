"""A fit's prediction as one expression."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from plumbfit.design.formula.expressions import Category
from plumbfit.design.nesting import as_table_design
from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError
from plumbfit.moments.span import screen_as_parameters
from plumbfit.native.extended import Extended
from plumbfit.report.sql.dialects import Dialect, dialect_named, literal
from plumbfit.report.sql.values import Speller, case

_MOST_IN_ONE_SUM = 40  # databases limit an expression's depth


def _sum(terms: Sequence[str]) -> str:
    if len(terms) <= _MOST_IN_ONE_SUM:
        return "\n  + ".join(terms)
    starts = range(0, len(terms), _MOST_IN_ONE_SUM)
    return _sum([f"({_sum(terms[start : start + _MOST_IN_ONE_SUM])})" for start in starts])


class _Writer:
    def __init__(self, fit: Fit, dialect: Dialect) -> None:
        self._fit = fit
        self._design = design = as_table_design(fit.design).structural
        self._speller = Speller(design, dialect, fit.spec.reading.missing)
        levels = fit.tally.counts.levels
        self._levels = {
            own: self._speller.levels(own, levels[own.name].ordered(own))
            for own in design.categories
        }

    def _by_level(
        self, categories: Sequence[Category], cells: Mapping[Any, float], chosen: tuple[str, ...]
    ) -> str:
        """A base level adds 0, and one that was never seen gives NULL."""
        if len(chosen) == len(categories):
            return literal(cells.get(chosen, 0.0))
        key, spellings = self._levels[categories[len(chosen)]]
        branches = {
            label: self._by_level(categories, cells, (*chosen, label)) for label in spellings
        }
        return case(key, {own: branches[label] for label in spellings for own in spellings[label]})

    def linear(self, parameters: Extended) -> list[str]:
        """The terms of a sum. As in `Predictor`, one that huddles far from zero is shifted."""
        fit, speller = self._fit, self._speller
        cells: dict[int, dict[Any, float]] = defaultdict(dict)
        origins = {}
        for label, share, origin in zip(
            fit.terms.labels, parameters.high[1:], fit.scatter.origin, strict=False
        ):
            number, *levels = (label,) if isinstance(label, int) else label
            cells[number][tuple(levels)] = share
            origins[number] = 0.0 if levels else origin
        shifts = [origins[own] if isinstance(own, int) else 0.0 for own in fit.terms.labels[:-1]]
        terms = [literal((parameters[0] + parameters[1:] @ shifts).high)]
        for number, piece in enumerate(self._design.pieces):
            origin = origins.get(number, 0.0)
            if centred := self._design.centred.get(number):
                base, centre, power = centred
                factors = [f"power({speller.less(base, centre)}, {power})"]
            elif len(piece.numeric) == 1:
                factors, origin = [speller.less(piece.numeric[0], origin)], 0.0
            else:
                factors = list(map(speller.value, piece.numeric))
            if origin:
                factors = [f"({' * '.join(factors)} - {literal(origin)})"]
            terms.append(
                " * ".join([self._by_level(piece.categories, cells[number], ()), *factors])
            )
        return terms

    def _guards(self) -> list[str]:
        """What `predict` asks of a row, beyond what NULL spreads to anyway."""
        fit, speller = self._fit, self._speller
        numeric = [own for piece in self._design.pieces for own in piece.numeric]
        parts = (part for own in [*numeric, *self._design.offsets] for part in own.walk())
        # True or NULL is true, but a row with any missing value has no prediction.
        decided = (own for part in parts if part.operation in "&|" for own in part.walk())
        leaves = dict.fromkeys(own for own in decided if own.name is not None or own.is_derived)
        guards = [f"{speller.value(own)} IS NOT NULL" for own in leaves]
        if fit.redundant_terms and not fit.solution.is_shrunk:
            guards.append(f"abs({_sum(self.linear(screen_as_parameters(fit.scatter)))}) < 0.5")
        return guards

    def expression(self) -> str:
        offsets = map(self._speller.value, self._design.offsets)
        terms = self.linear(self._fit.solution.parameters)
        total = f"CAST({_sum([*terms, *offsets])} AS DOUBLE PRECISION)"
        guards = "\nAND ".join(self._guards())
        return f"CASE WHEN {guards}\nTHEN {total} END" if guards else total


def prediction_sql(fit: Fit, dialect: Any) -> str:
    chosen = dialect_named(dialect)
    if fit.design.structural.lags:
        raise InputError(
            "A lag reaches into other rows, so this model is no expression of one row."
        )
    if fit.design.absorbed:
        raise InputError(
            "Absorbed effects are a table, not an expression. Write the factors as C(...), or join "
            "the table that effects() gives."
        )
    if not fit.has_moments:
        raise InputError("A wide sparse fit has too many terms for one expression.")
    return _Writer(fit, chosen).expression()
