"""Fits that keep tallies of their own, or that share them in *bundles*.

A bundle holds targets that have the same rows, and so share the moments of the terms.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from plumbfit.engine.fit import Fit
from plumbfit.engine.many.estimates import REBASED, Estimates
from plumbfit.engine.many.fits import FromMoments, Outcome, checked_fit, outcome_of
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import ALL_ROWS, Tally, merge_tallies
from plumbfit.moments.block import target_labels
from plumbfit.moments.joint import JointScatter
from plumbfit.moments.lanewise import ESTIMATE

Bundle = tuple[int, ...]  # the numbers of its fits, in the order of its targets
Bundles = dict[Bundle, Tally]


def _narrowed(tally: Tally, bundle: Bundle, members: Sequence[int]) -> Tally:
    if len(members) == len(bundle):
        return tally
    moments = tally.merged().of_targets(list(map(bundle.index, members)))
    return Tally({ALL_ROWS: moments}, tally.counts)


def merge_bundles(parts: Sequence[Bundles]) -> Bundles:
    """Targets stay together if they are together in every part."""
    homes = defaultdict(list)
    tallies = [item for part in parts for item in part.items()]
    for place, (bundle, _) in enumerate(tallies):
        for number in bundle:
            homes[number].append(place)
    together = defaultdict(list)
    for number in sorted(homes):
        together[tuple(homes[number])].append(number)
    return {
        tuple(members): merge_tallies(
            [_narrowed(tallies[place][1], tallies[place][0], members) for place in places]
        )
        for places, members in together.items()
    }


@dataclass(eq=False)
class Tallied(FromMoments):
    bundles: Bundles
    specs: Sequence[Spec] = ()  # one for each, if they differ in a penalty's strength
    _joints: dict[Bundle, JointScatter] = field(default_factory=dict, init=False)
    _outcomes: dict[int, Outcome] = field(default_factory=dict, init=False)

    @cached_property
    def _bundle_of(self) -> dict[int, Bundle]:
        return {number: bundle for bundle in self.bundles for number in bundle}

    def __len__(self) -> int:
        return len(self._bundle_of)

    def tally(self, number: int) -> Tally:
        bundle = self._bundle_of[number]
        tally = _narrowed(self.bundles[bundle], bundle, [number])
        counts = tally.counts
        if counts.dropped and len(self.design.targets) > 1:  # which name its bundle's gaps too
            lone = self.design.of_targets([number])
            others = {*self.design.wanted(True), *self.design.target_names}
            others -= {*lone.wanted(True), *lone.target_names}
            own = {name: rows for name, rows in counts.dropped_by.items() if name not in others}
            counts = replace(counts, dropped_by=own)
        levels = {
            name: own.among(counts.levels[name].rows) for name, own in self.counts.levels.items()
        }
        return replace(tally, counts=replace(counts, levels=levels))

    def _joint(self, bundle: Bundle) -> JointScatter:
        if bundle not in self._joints:
            terms = self.design.terms(
                self.tally(bundle[0]).counts.levels if self.counts.levels else {}
            )
            moments = self.bundles[bundle].merged()
            labels = terms.labels[:-1], target_labels(len(bundle))
            self._joints[bundle] = JointScatter(moments, *labels, self.design.intercept)
        return self._joints[bundle]

    def _fit(self, number: int) -> Fit:
        bundle = self._bundle_of[number]
        tally = self.tally(number)
        factor = None
        if self.are_plain and len(bundle) > 1 and tally.counts.kept:
            factor = self._joint(bundle).factor(bundle.index(number))
        spec = self.specs[number] if self.specs else self.spec
        return checked_fit(spec, self.design_of(number), tally, factor=factor)

    def outcome(self, number: int) -> Outcome:
        """Plain fits are quick to make again, and so are not kept."""
        outcome = self._outcomes.get(number) or outcome_of(lambda: self._fit(number))
        if not self.are_plain:
            self._outcomes[number] = outcome
        return outcome

    @cached_property
    def outline(self) -> Estimates:
        """One fit of each bundle speaks for the others, whose estimates come all at once."""
        if not self.are_plain:
            return self.estimates
        found = Estimates.blank(self.terms.names, len(self))
        for bundle in self.bundles:
            first = self.outcome(bundle[0])
            if not isinstance(first, Fit):
                return self.estimates
            parameters = self._joint(bundle).parameters()
            estimates = (parameters if first.basis is None else parameters @ first.basis.T).high
            estimates[:, 1:][:, list(first.solution.dependent)] = 0.0
            if not (np.isfinite(estimates) & ((estimates == 0) | (abs(estimates) > 1e-300))).all():
                return self.estimates
            numbers = np.array(bundle)
            found.outline(numbers, first)
            found.overall[REBASED, numbers] = self._is_rebased(first)
            places = np.array(found.places(first.terms.names))
            found.by_parameter[ESTIMATE, places[:, None], numbers] = estimates.T
        return found
