"""All the fits that one call made: what `Models` holds, and its file stores."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plumbfit.design.base import Design
from plumbfit.engine.fit import Fit, check_adds_rows, warn_of_notes
from plumbfit.engine.many.estimates import (
    DROPPED,
    FLAGGED,
    NARROW_POLYNOMIAL,
    REBASED,
    Estimates,
    interleaved,
)
from plumbfit.engine.many.fits import Fits, Outcome
from plumbfit.engine.many.groups import Groups
from plumbfit.engine.many.tallied import Tallied
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import RowCounts
from plumbfit.native.compiled import Array
from plumbfit.notes import Note
from plumbfit.words import counted, printable, quoted

_MOST_NAMED = 5


def _spelled(key: Any) -> str:
    """So that 0.1 + 0.2 finds the quantile 0.3."""
    return f"{key:.14g}" if isinstance(key, float) else str(key)


@dataclass(eq=False)
class Family:
    """Fits are numbered group by group, and within a group by target or quantile."""

    spec: Spec
    design: Design
    groups: Groups | None
    parts: list[Fits]  # with groups, one for each of the `last_keys`; otherwise one for all

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def outcome(self, number: int) -> Outcome:
        place, part = divmod(number, len(self.parts))
        return self.parts[part].outcome(place)

    @cached_property
    def estimates(self) -> Estimates:
        return interleaved([part.estimates for part in self.parts])

    @cached_property
    def outline(self) -> Estimates:
        return self.estimates if self.groups else self.parts[0].outline

    @property
    def counts(self) -> RowCounts:
        return self.parts[0].counts

    @cached_property
    def last_keys(self) -> list[Any]:
        """What tells the fits of one group apart: targets' names, or the method's variants."""
        design = self.design
        return list(design.target_names if len(design.targets) > 1 else self.spec.method.variants)

    @property
    def key_titles(self) -> list[str]:
        last = "quantile" if self.spec.method.variants else "target"
        return [*(self.groups.titles if self.groups else ()), *[last] * bool(self.last_keys)]

    @property
    def output_names(self) -> list[str]:
        """Of a table of predictions."""
        if self.spec.method.variants:
            return [f"quantile_{own}" for own in self.last_keys]
        return self.last_keys or ["prediction"]

    def key_columns(self) -> list[Array]:
        last = np.array(self.last_keys, float if self.spec.method.variants else object)
        if not self.groups:
            return [last]
        columns = [np.repeat(column, len(self.parts)) for column in self.groups.columns]
        return [*columns, np.tile(last, len(self.groups))] if self.last_keys else columns

    def keys(self) -> Iterator[tuple[Any, ...]]:
        ends: list[tuple[Any, ...]] = [(own,) for own in self.last_keys]
        if not self.groups:
            return iter(ends)
        return (group + end for group in self.groups for end in ends or [()])

    def key(self, number: int) -> tuple[Any, ...]:
        group, last = divmod(number, len(self.last_keys) or 1)
        return (*(self.groups.key(group) if self.groups else ()), *self.last_keys[last:][:1])

    @cached_property
    def _last_numbers(self) -> dict[str, int]:
        return {_spelled(own): number for number, own in enumerate(self.last_keys)}

    def find(self, key: tuple[Any, ...]) -> int:
        """-1 if no fit has that key."""
        if len(key) != len(self.key_titles):
            return -1
        last = 0
        if self.last_keys:
            last = self._last_numbers.get(_spelled(key[-1]), -1)
            key = key[:-1]
        group = self.groups.find(key) if self.groups else 0
        return -1 if min(group, last) < 0 else group * len(self.parts) + last

    def label(self, number: int) -> str:
        return printable(", ".join(map(str, self.key(number))))

    def check_adds_rows(self, action: str) -> None:
        check_adds_rows(self.spec.reader_of_rows, self.design, action)

    def _share(self, marks: Array) -> tuple[str, int]:
        """(words for how many are marked, the first of them)."""
        count = int(np.count_nonzero(marks))
        share = f"{count:,} of the {counted(len(self), 'model')} {'has' if count == 1 else 'have'}"
        return share, int(np.argmax(marks != 0))

    def _notes_on_rows(self) -> Iterator[Note]:
        has_targets = len(self.design.targets) > 1
        if self.groups:
            for part, target in zip(self.parts, self.output_names, strict=True):
                for note in part.counts.all_notes():
                    is_own = has_targets and note.text == part.counts.describe_dropped()
                    yield Note(f"For {quoted(target)}: {note.text}", True) if is_own else note
            yield from self.groups.doubts()
            return
        counts = self.counts
        yield from counts.all_notes()[has_targets and bool(counts.dropped) :]
        dropped = self.outline.overall[DROPPED]
        if has_targets and dropped.any():
            worst = [at for at in np.argsort(-dropped, kind="stable") if dropped[at]]
            each = ", ".join(
                f"{quoted(self.label(at))} ({dropped[at]:,.0f})" for at in worst[:_MOST_NAMED]
            )
            others = len(worst) - _MOST_NAMED
            more = f" and {counted(others, 'more target')}" if others > 0 else ""
            yield Note(f"Left out the rows with a missing value, for {each}{more}.", warns=True)

    def _notes_on_fits(self) -> Iterator[Note]:
        outline = self.outline
        if outline.failed.any():
            share, first = self._share(outline.failed)
            reason = f"For {quoted(self.label(first))}: {self.outcome(first)}"
            yield Note(f"{share} no fit, and NaN for every estimate. {reason}", warns=True)
        if outline.overall[FLAGGED].any():
            share, first = self._share(outline.overall[FLAGGED])
            fit = self.outcome(first)
            notes = fit.own_notes() if isinstance(fit, Fit) else []
            texts = " ".join(note.text for note in notes if note.warns)
            if isinstance(fit, Fit) and fit.solution.dependent and self.design.centres:
                texts += f" {NARROW_POLYNOMIAL}"
            yield Note(f"{share} a warning. For {quoted(self.label(first))}: {texts}", warns=True)
        if outline.overall[REBASED].any():
            share, first = self._share(outline.overall[REBASED])
            yield Note(
                f"{share} no row of a category's base level, as {quoted(self.label(first))} has "
                "none. Their intercepts and that category's terms are measured from their own "
                "first level. To compare them, name one that all have, with C(..., base=...).",
                warns=True,
            )

    def _notes_on_folds(self) -> Iterator[Note]:
        version = self.spec.search_version
        tallied = (part for part in self.parts if isinstance(part, Tallied))
        tallies = (own for part in tallied for own in part.bundles.values())
        if self.spec.folds and (count := sum(own.folds(version).tied for own in tallies)):
            yield Note(
                f"For {count:,} of the {counted(len(self), 'model')}, generalised cross-validation "
                "took the place of folds, as it does for tied targets and absorbed effects."
            )

    @cached_property
    def notes(self) -> list[Note]:
        return list(
            dict.fromkeys([*self._notes_on_rows(), *self._notes_on_fits(), *self._notes_on_folds()])
        )

    def warn(self) -> None:
        warn_of_notes(self.notes)
