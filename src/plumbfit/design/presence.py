"""Which of a design's terms each of many models has, from the levels that its rows have."""

from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np

from plumbfit.design.base import Design, TermList
from plumbfit.design.levels import Levels
from plumbfit.design.table import TableDesign
from plumbfit.native.compiled import Array


class Presence(NamedTuple):
    """Without categories, each has one row that stands for all the models."""

    terms: Array  # (models, terms)
    has_other_base: Array  # so its terms are measured from another level
    lacks_named_base: Array  # so it has no fit
    has_lone_level: Array


def presence(
    design: Design,
    terms: TermList,
    levels: Mapping[str, Levels],
    level_rows: Mapping[str, Mapping[str, Array]],
) -> Presence:
    """`level_rows` counts the rows of each category's levels, in each model."""
    models = max((len(rows) for own in level_rows.values() for rows in own.values()), default=1)
    found = Presence(np.ones((models, len(terms.names)), bool), *np.zeros((3, models), bool))
    pieces = cast(TableDesign, design).pieces if design.categories else ()
    is_not_first = {}
    for category in design.categories:
        seen = np.zeros(models, int)
        ordered = levels[category.name].ordered(category)
        for level in ordered:
            is_there = level_rows[category.name][level] > 0
            is_not_first[category, level] = is_there & (seen > 0)
            seen += is_there
        lacks_base = (level_rows[category.name][ordered[0]] == 0) & (seen > 0)
        found.has_lone_level[seen == 1] = True
        if category.base is not None:
            found.lacks_named_base[lacks_base] = True
        elif any(category in own.categories and category not in own.complete for own in pieces):
            found.has_other_base[lacks_base] = True
    for term, label in enumerate(terms.labels[:-1]):
        if isinstance(label, tuple):
            piece = pieces[label[0]]
            for category, level in zip(piece.categories, label[1:], strict=True):
                is_complete = category in piece.complete
                is_there = level_rows[category.name][level] > 0
                found.terms[:, term] &= is_there if is_complete else is_not_first[category, level]
    return found
