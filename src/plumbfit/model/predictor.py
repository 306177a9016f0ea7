"""A fit as a function of rows: its value on each, and which rows it has no value for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.model.estimability import span_of
from plumbfit.moments.block import Block
from plumbfit.moments.compiled import Array
from plumbfit.moments.rowwise import combine
from plumbfit.pipeline.encoding import Encoded
from plumbfit.pipeline.fitted import Fitted
from plumbfit.pipeline.inputs import Inputs, matching_inputs
from plumbfit.sources.batch import Batch, Reading
from plumbfit.sources.cells import read_labels
from plumbfit.sources.spellings import TRUTH
from plumbfit.words import listed

_ASK_FOR_NAN = 'or get NaN for them with unseen="nan" (--unseen nan)'


class Predictor:
    """All that prediction needs, and small enough to send to each Dask task."""

    def __init__(self, fitted: Fitted) -> None:
        parameters = fitted.solution.parameters
        self.design = fitted.design
        self._options = fitted.options
        self._known = {
            name: frozenset(levels.rows) for name, levels in fitted.tally.census.levels.items()
        }
        self.index = {label: position for position, label in enumerate(fitted.terms.labels[:-1])}
        for label, position in list(self.index.items()):
            if isinstance(label, tuple):  # true, True and TRUE depend on who wrote the file
                for case in str.lower, str.upper, str.title:
                    spelled = (
                        case(level) if level.lower() in TRUTH else level for level in label[1:]
                    )
                    self.index.setdefault((label[0], *spelled), position)
        self.span = span_of(fitted, self.index)
        self._dependences = {
            term: fitted.dependence(term) for term in (fitted.redundant_terms if self.span else ())
        }
        self._coef = np.append(parameters.high[1:], 0.0)
        # Timestamps and the like are shifted first, or the intercept would cancel them.
        self._origin = np.zeros(len(fitted.terms.names))
        if fitted.has_moments:
            self._origin = fitted.scatter.origin[:-1]
        level = (
            parameters[0] + parameters[1:] @ self._origin if self._origin.any() else parameters[0]
        )
        self._level = float(level.high)
        self._last: tuple[Any, ...] = (None,)

    def values(self, block: Block, out: Array) -> bool:
        """Fill `out`. False if a value is not finite."""
        last = self._last
        if last[0] != block.labels:
            positions = block.positions(self.index)
            shifts, left = block.spread(self._origin, positions)
            level = self._level - left @ self._coef[:-1]
            last = self._last = block.labels, shifts, self._coef[positions], level
        return combine(block, last[1], last[2], last[3], out)

    def open(
        self,
        rows: Any,
        reading: Reading,
        y: Any = None,
        with_target: bool = False,
        arrays: dict[str, Any] | None = None,
    ) -> Inputs:
        reading = self._options.reading(reading)._replace(for_prediction=not with_target)
        return matching_inputs(self.design, rows, y, arrays or {}, reading, with_target)

    def _unknown(self, name: str, labels: Iterable[str]) -> list[str]:
        known = self._known[name]
        others = [label for label in labels if label not in known]
        truths = {label.lower() for label in known} & TRUTH.keys() if others else ()
        return [label for label in others if label.lower() not in truths]

    def has_unseen_level(self, batch: Batch) -> Array:
        """For each row."""
        unseen = np.zeros(batch.rows, bool)
        for name in self._known:
            column = read_labels(batch, name)
            unknown = set(self._unknown(name, column.labels))
            unseen |= np.array([*map(unknown.__contains__, column.labels), False])[column.codes]
        return unseen

    def check_predictable(self, batch: Batch, encoded: Encoded) -> None:
        block, kept, census = encoded
        for name, levels in census.levels.items():
            for label in self._unknown(name, levels.rows)[:1]:
                column = read_labels(batch, name)
                row = int(np.argmax(column.codes == column.labels.index(label)))
                problem = (
                    "a category that this model never saw. Known categories: "
                    f"{listed(sorted(self._known[name]))}. Refit with that category, leave those "
                    f"rows out, {_ASK_FOR_NAN}."
                )
                raise batch.error(name, row, label, problem)
        if self.span and len(outside := self.span.outside(block)[:1]):
            term = self.span.broken_term(block.take(outside))
            row = int(outside[0] if kept is None else kept[outside[0]])
            raise InputError(
                f"Cannot predict {batch.place(row)}: the model never saw such a combination of "
                f"values. In the fitted rows {self._dependences[term]}, and this row breaks that "
                f"dependence. Refit with rows like it or with fewer terms, leave those rows out, "
                f"{_ASK_FOR_NAN}."
            )
