"""Many fits by number, each of which is made when it is asked for."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plumbfit.design.base import Design, TermList
from plumbfit.design.presence import presence
from plumbfit.engine.fit import Fit
from plumbfit.engine.many.estimates import REBASED, Estimates, is_plain
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import RowCounts, Tally
from plumbfit.engine.training import check_factors, fit_of_tally
from plumbfit.errors import FitError, InputError
from plumbfit.moments.factor import Factor
from plumbfit.moments.passes import NO_ROWS, Rows

Failure = FitError | InputError
Outcome = Fit | Failure


def outcome_of(make: Callable[[], Fit]) -> Outcome:
    """One fit that fails stops no other."""
    try:
        return make()
    except (FitError, InputError) as error:
        error.__context__ = None
        return error.with_traceback(None)  # which would keep the rows


def checked_fit(
    spec: Spec, design: Design, tally: Tally, rows: Rows = NO_ROWS, factor: Factor | None = None
) -> Fit:
    tally.counts.check_has_rows("this group")
    check_factors(design, tally)
    return fit_of_tally(spec, design, tally, rows, factor=factor)


def counts_of_targets(parts: Iterable[RowCounts]) -> RowCounts:
    """What several targets share, with any level that one of them has."""
    most, *others = sorted(parts, key=lambda counts: -counts.kept)
    levels = {
        name: replace(
            own, rows={k: n for c in [*others, most] for k, n in c.levels[name].rows.items()}
        )
        for name, own in most.levels.items()
    }
    return replace(most, levels=levels)


@dataclass(eq=False)
class Fits(Sequence[Fit]):
    """One for each group, or else for each target or each variant of the method."""

    spec: Spec  # of a lone fit
    design: Design
    counts: RowCounts  # of all their rows

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def outcome(self, number: int) -> Outcome: ...

    def __getitem__(self, number: int) -> Fit:  # type: ignore[override]
        outcome = self.outcome(range(len(self))[number])
        if not isinstance(outcome, Fit):
            raise outcome
        return outcome

    def design_of(self, number: int) -> Design:
        design = self.design
        return design if len(design.targets) == 1 else design.of_targets([number]).apart

    @cached_property
    def terms(self) -> TermList:
        """Those of every fit."""
        return self.design.terms(self.counts.levels)

    @property
    def are_plain(self) -> bool:
        return is_plain(self.spec, self.design)

    @cached_property
    def estimates(self) -> Estimates:
        return self._estimates()

    @property
    def outline(self) -> Estimates:
        """At least the estimates themselves, and what `Estimates.outline` enters."""
        return self.estimates

    def _estimates(self) -> Estimates:
        estimates = Estimates.blank(self.terms.names, len(self))
        for number in range(len(self)):
            self._enter(number, estimates)
        return estimates

    def _enter(self, number: int, estimates: Estimates) -> None:
        estimates.erase(number)
        if isinstance(fit := self.outcome(number), Fit):
            estimates.enter(number, fit)
            estimates.overall[REBASED, number] = self._is_rebased(fit)

    def _is_rebased(self, fit: Fit) -> bool:
        own = fit.tally.counts.levels
        if all(len(own[name].rows) == len(each.rows) for name, each in self.counts.levels.items()):
            return False
        level_rows = {
            name: {level: np.array([level in own[name].rows]) for level in levels.rows}
            for name, levels in self.counts.levels.items()
        }
        return bool(
            presence(self.design, self.terms, self.counts.levels, level_rows).has_other_base[0]
        )


@dataclass(eq=False)
class Solved(Fits):
    """Fits that needed their rows, and so were made at once."""

    outcomes: list[Outcome]

    def __len__(self) -> int:
        return len(self.outcomes)

    def outcome(self, number: int) -> Outcome:
        return self.outcomes[number]


@dataclass(eq=False)
class FromMoments(Fits):
    """Fits that need only their tallies, and so can be updated and merged."""

    @abstractmethod
    def tally(self, number: int) -> Tally: ...

    def outcome(self, number: int) -> Outcome:
        design = self.design_of(number)
        return outcome_of(lambda: checked_fit(self.spec, design, self.tally(number)))
