"""Many fits as JSON values, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plumbfit.design.base import Design
from plumbfit.engine.fit import Fit
from plumbfit.engine.many.census import Census, Count
from plumbfit.engine.many.estimates import OVERALL, Estimates
from plumbfit.engine.many.family import Family
from plumbfit.engine.many.fits import Fits, Outcome, Solved
from plumbfit.engine.many.groups import Groups
from plumbfit.engine.many.stacked import Stacked
from plumbfit.engine.many.tallied import Tallied
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import RowCounts
from plumbfit.errors import FitError
from plumbfit.moments.block import target_labels
from plumbfit.native.compiled import Array
from plumbfit.store import records
from plumbfit.store.codec import Record, from_json_values, require, to_json_values
from plumbfit.store.moments import (
    StoredColumn,
    StoredStack,
    keys_from,
    stack_from,
    stored_column,
    stored_stack,
)
from plumbfit.store.records import StoredRequest, StoredTally


@dataclass
class _StoredPart:
    """It has a `census` and a `stack`, or `bundles`, or `outcomes`."""

    counts: RowCounts
    census: list[tuple[Count, Array]] | None = None
    stack: StoredStack | None = None
    bundles: list[tuple[tuple[int, ...], StoredTally]] | None = None
    outcomes: list[dict[str, Any] | str] | None = None  # a model, or why there is none
    estimates: Estimates | None = None  # unless they are quick to find again


@dataclass(kw_only=True)
class _StoredFamily(StoredRequest):
    key_titles: tuple[str, ...]
    keys: list[StoredColumn]
    parts: list[_StoredPart]


def _stored_part(part: Fits) -> _StoredPart:
    stored = _StoredPart(part.counts)
    if isinstance(part, Solved):
        stored.outcomes = [
            records.to_record(own) if isinstance(own, Fit) else str(own) for own in part.outcomes
        ]
        return stored
    stored.estimates = None if part.are_plain else part.estimates
    if isinstance(part, Stacked):
        stored.census = list(part.census.counts.items())
        stored.stack = stored_stack(part.stack)
    elif isinstance(part, Tallied):
        stored.bundles = [(own, records.stored_tally(tally)) for own, tally in part.bundles.items()]
    return stored


def to_record(family: Family) -> Record:
    groups = family.groups
    stored = _StoredFamily(
        **vars(records.stored_request(family.spec, family.design)),
        key_titles=groups.titles if groups else (),
        keys=list(map(stored_column, groups.keys.spellings if groups else ())),
        parts=list(map(_stored_part, family.parts)),
    )
    record: Record = to_json_values(stored)
    return record


def _outcome(stored: Record | str) -> Outcome:
    return FitError(stored) if isinstance(stored, str) else records.from_record(stored)


def _check_census(census: Census) -> None:
    levels = census.overall.levels
    for count, values in census.counts.items():
        require(values.shape == (len(census.keys),), "an array is misshapen")
        require(np.isfinite(values).all(), "a count is out of range")
        is_known = count.column in levels and count.level in levels[count.column].rows
        require(is_known or count.field != "levels", "its levels do not fit its counts")


def _unchecked_part(stored: _StoredPart, spec: Spec, design: Design, groups: Groups | None) -> Fits:
    if stored.outcomes is not None:
        return Solved(spec, design, stored.counts, list(map(_outcome, stored.outcomes)))
    require(not spec.needs, "its fits are missing")
    if groups and stored.stack and stored.census is not None:
        require(not spec.folds and not design.absorbed, "its moments are missing")
        census = Census(groups.keys, dict(stored.census), stored.counts)
        _check_census(census)
        return Stacked(spec, design, stored.counts, census, stack_from(stored.stack, len(groups)))
    bundles = {own: records.tally_from(tally, spec, design) for own, tally in stored.bundles or ()}
    numbers = sorted(number for bundle in bundles for number in bundle)
    require(numbers == list(range(len(numbers))), "its bundles are misnumbered")
    for bundle, tally in bundles.items():
        labels = set(tally.merged().labels)
        require(labels.issuperset(target_labels(len(bundle))), "its moments are mislabelled")
        require(bool(tally.level_sums) == bool(design.absorbed), "its effects are missing")
    return Tallied(spec, design, stored.counts, bundles)


def _part(stored: _StoredPart, spec: Spec, design: Design, groups: Groups | None) -> Fits:
    records.check_counts(stored.counts, design)
    part = _unchecked_part(stored, spec, design, groups)
    require(
        len(part) == len(groups or spec.method.variants or design.targets),
        "its fits do not match its keys",
    )
    if isinstance(part, Solved):
        names = (name for own in part.outcomes if isinstance(own, Fit) for name in own.terms.names)
        require(set(names) <= set(part.terms.names), "its terms do not fit its design")
    if estimates := stored.estimates:
        shapes = estimates.names, estimates.overall.shape, estimates.by_parameter.shape
        terms = part.terms.names
        expected = terms, (OVERALL, len(part)), (4, len(terms) + 1, len(part))
        require(
            shapes == expected and estimates.by_parameter.dtype == np.float64,
            "an array is misshapen",
        )
        part.estimates = estimates
    return part


def from_record(record: Record) -> Family:
    stored = from_json_values(record, _StoredFamily)
    design = records.design_from(stored)
    spec = records.spec_from(stored)
    has_keys = len(stored.keys) == len(stored.key_titles) and bool(stored.keys) == bool(spec.by)
    require(has_keys and not spec.window, "its keys do not fit its keywords")
    groups = Groups(keys_from(stored.keys), stored.key_titles) if stored.keys else None
    variants = len(spec.method.variants)
    require(not variants or len(design.targets) == 1, "its keys do not fit its keywords")
    designs = [design] * (variants if groups and variants else 1)
    if groups and len(design.targets) > 1:
        designs = [design.of_targets([number]).apart for number in range(len(design.targets))]
    require(groups or variants or len(design.targets) > 1, "it has only one model")
    parts = zip(stored.parts, designs, strict=True)
    return Family(
        spec, design, groups, [_part(part, spec.lone, own, groups) for part, own in parts]
    )
