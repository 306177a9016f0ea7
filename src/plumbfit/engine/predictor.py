"""A fit as a function of rows: its value on each, and which rows it has no value for."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from plumbfit.design.base import Design
from plumbfit.design.inputs import read_category
from plumbfit.design.matching import matching_rows
from plumbfit.engine.encoding import Encoded
from plumbfit.engine.fit import Fit
from plumbfit.engine.spec import Spec
from plumbfit.errors import InputError
from plumbfit.moments.block import OFFSET, Block
from plumbfit.moments.rowwise import combine
from plumbfit.moments.span import EmptyColumns, Relations, Screened, Span
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch, Source
from plumbfit.sources.cells.spellings import TRUTH
from plumbfit.sources.reading import Reading
from plumbfit.words import listed


class RowReader:
    """Opens more rows as a model's own were opened."""

    def __init__(self, spec: Spec, design: Design) -> None:
        self.design = design.structural
        self.roles = spec.roles
        self._first_reading = spec.reading
        self._plain_reading = self._reading(Reading(), with_target=False)

    def _reading(self, given: Reading, with_target: bool) -> Reading:
        return replace(self._first_reading.followed_by(given), for_prediction=not with_target)

    def open(
        self, rows: Any, y: Any, arrays: dict[str, Any], reading: dict[str, Any], with_target: bool
    ) -> tuple[Source, Design]:
        """`reading` holds the keywords that say how to read a table."""
        how = self._plain_reading
        if reading or with_target:
            how = self._reading(Reading(**reading), with_target)
        return matching_rows(self.design, rows, y, arrays, how, with_target)


class Predictor(RowReader):
    """All that prediction needs, and small enough to send to each Dask task."""

    def __init__(self, fit: Fit, checks_span: bool = True) -> None:
        super().__init__(fit.spec, fit.design)
        parameters = fit.solution.parameters
        self._known = {
            name: frozenset(levels.rows) for name, levels in fit.tally.counts.levels.items()
        }
        self._categories = {each.name: each for each in fit.design.categories}
        self.index = {label: position for position, label in enumerate(fit.terms.labels[:-1])}
        for label, position in list(self.index.items()):
            if isinstance(label, tuple):  # true, True and TRUE depend on who wrote the file
                for case in str.lower, str.upper, str.title:
                    spelled = (
                        case(level) if level.lower() in TRUTH else level for level in label[1:]
                    )
                    self.index.setdefault((label[0], *spelled), position)
        # A penalty picks one set of coefficients by itself, so it predicts any row.
        redundant = fit.redundant_terms if checks_span and not fit.solution.is_shrunk else ()
        self._describe: Callable[[int], str] = fit.describe_dependence
        if fit.screen is None:
            self._describe = {term: fit.describe_dependence(term) for term in redundant}.__getitem__
        self.span: Span | None = None
        if redundant and fit.screen is not None:
            self.span = Screened(fit.scatter, self.index, fit.screen)
        elif redundant and fit.has_moments:
            self.span = Relations(fit.scatter, self.index)
        elif redundant:
            self.span = EmptyColumns(redundant, self.index)
        self._coef = np.append(parameters.high[1:], 0.0)
        # Timestamps and the like are shifted first, or the intercept would cancel them.
        self._origin = np.zeros(len(fit.terms.names))
        if fit.has_moments:
            self._origin = fit.scatter.origin[:-1]
        level = (
            parameters[0] + parameters[1:] @ self._origin if self._origin.any() else parameters[0]
        )
        self._level = float(level.high)
        self.effects = None
        if fit.design.absorbed:
            from plumbfit.engine.fitted_effects import FittedEffects

            self.span = self.effects = FittedEffects(fit, self.span)
            self._origin = self.effects.origin[:-1]
            self._level = self.effects.origin[-1]
        self._last: tuple[Any, ...] = (None,)

    def values(self, block: Block, out: Array) -> bool:
        """Fill `out`. False if a value is not finite."""
        last = self._last
        if last[0] != block.labels:
            positions = block.positions(self.index)
            shifts, left = block.share_origin(self._origin, positions)
            level = self._level - left @ self._coef[:-1]
            last = self._last = block.labels, shifts, self._coef[positions], level
        is_finite = combine(block, last[1], last[2], last[3], out)
        if self.effects:
            out += self.effects.on_rows(block)
        if OFFSET in block.extras:
            out += block.extras[OFFSET]
            return bool(np.isfinite(out).all())
        return is_finite

    def _unknown(self, name: str, labels: Iterable[str]) -> list[str]:
        known = self._known[name]
        others = [label for label in labels if label not in known]
        truths = {label.lower() for label in known} & TRUTH.keys() if others else ()
        return [label for label in others if label.lower() not in truths]

    def has_unseen_level(self, batch: Batch) -> Array:
        """For each row."""
        unseen = np.zeros(batch.rows, bool)
        for category in self.design.categories:
            column = read_category(batch, category)
            unknown = set(self._unknown(category.name, column.labels))
            unseen |= np.array([*map(unknown.__contains__, column.labels), False])[column.codes]
        return unseen

    def check_predictable(self, batch: Batch, encoded: Encoded, other_remedies: str) -> None:
        block, kept, counts, *_ = encoded
        for name, levels in counts.levels.items():
            for label in self._unknown(name, levels.rows)[:1]:
                column = read_category(batch, self._categories[name])
                row = int(np.argmax(column.codes == column.labels.index(label)))
                problem = (
                    "a category that this model never saw. Known categories: "
                    f"{listed(sorted(self._known[name]))}. Refit with that category, "
                    f"{other_remedies}."
                )
                raise batch.error(name, row, label, problem)
        if self.span and len(outside := self.span.outside(block)[:1]):
            row = int(outside[0] if kept is None else kept[outside[0]])
            if objection := self.effects and self.effects.objection(block.take(outside)):
                raise InputError(
                    f"Cannot predict {batch.place(row)}: {objection}. Refit with rows like it, "
                    f"{other_remedies}."
                )
            term = self.span.broken_term(block.take(outside))
            raise InputError(
                f"Cannot predict {batch.place(row)}: the model never saw such a combination of "
                f"values. In the fitted rows {self._describe(term)}, and this row breaks that "
                f"dependence. Refit with rows like it or with fewer terms, {other_remedies}."
            )
