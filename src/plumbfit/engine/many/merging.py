"""Adding up families whose rows were tallied apart."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from plumbfit.design.base import Design
from plumbfit.engine.many.census import merge_censuses
from plumbfit.engine.many.family import Family
from plumbfit.engine.many.fits import Fits, FromMoments, counts_of_targets
from plumbfit.engine.many.groups import Groups
from plumbfit.engine.many.stacked import Stacked
from plumbfit.engine.many.tallied import Bundles, Tallied, merge_bundles
from plumbfit.engine.merging import (
    check_same_model,
    has_same_columns,
    merged_spec,
    note_conditions,
    restated_for,
)
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import merge_counts
from plumbfit.moments.stack import merge_stacks
from plumbfit.native.compiled import Array
from plumbfit.sources.cells.keys import joined_in_order


def _bundles(part: FromMoments, home: Array, like: Fits) -> Bundles:
    """Under the numbers that they have in the whole, and with the columns of its design."""
    if isinstance(part, Tallied) and has_same_columns(part.design, like.design):
        return {tuple(home[list(bundle)].tolist()): own for bundle, own in part.bundles.items()}
    return {
        (number,): restated_for(like.design_of(at), part.design_of(at), part.tally(at))
        for at, number in enumerate(home.tolist())
    }


def merge_parts(
    parts: Sequence[Fits], spec: Spec, groups: Groups | None = None, homes: Sequence[Array] = ()
) -> Fits:
    """`homes` say where the fits of each part are among the `groups`, if there are any."""
    first = parts[0]
    design: Design = first.design
    stacked = [part for part in parts if isinstance(part, Stacked)]
    are_alike = all(has_same_columns(part.design, design) for part in parts)
    if groups and are_alike and len(stacked) == len(parts):
        census = merge_censuses([part.census for part in stacked], groups.keys, homes)
        stack = merge_stacks([part.stack for part in stacked], homes, len(groups))
        return Stacked(spec, design, census.overall, census, stack)
    homes = homes or [np.arange(len(first))] * len(parts)
    placed = zip(cast(Sequence[FromMoments], parts), homes, strict=True)
    bundles = merge_bundles([_bundles(part, home, first) for part, home in placed])
    if groups:
        return Tallied(spec, design, merge_counts([part.counts for part in parts]), bundles)
    return Tallied(spec, design, counts_of_targets(t.counts for t in bundles.values()), bundles)


def merge_families(families: Sequence[Family], spec: Spec) -> Family:
    """They have the same targets and terms, and the first one's design is kept."""
    first = families[0]
    groups = None
    homes: list[Array] = []
    if first.groups is not None:
        each = [cast(Groups, family.groups).keys for family in families]
        for own in each:
            first.groups.check_columns(own)
        keys, homes = joined_in_order(each)
        groups = Groups(keys, first.groups.titles)
    by_target = zip(*(family.parts for family in families), strict=True)
    parts = [merge_parts(own, spec.lone, groups, homes) for own in by_target]
    return Family(spec, first.design, groups, parts)


def merge_checked(families: Sequence[Family]) -> Family:
    for family in families:
        family.check_adds_rows("merged")
        check_same_model(families[0].design, family.design)
    specs = [family.spec for family in families]
    whole = merge_families(families, merged_spec(specs))
    for part in whole.parts:
        note_conditions(specs, part.counts)
    return whole
