"""A fit's absorbed effects: their levels' names, and their table."""

from __future__ import annotations

import numpy as np

from plumbfit import limits
from plumbfit.design.base import Design
from plumbfit.design.formula.expressions import factor_name
from plumbfit.design.levels import Levels
from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError
from plumbfit.moments.keys import padded_twins
from plumbfit.moments.level_sums import LevelSums
from plumbfit.native.compiled import Array
from plumbfit.solvers.effects.comparable import normalised
from plumbfit.sources.cells.keys import level_names, sorting_order, spelled
from plumbfit.words import quoted


def check_spellings(design: Design, level_sums: LevelSums) -> None:
    """As for categories, among as many labels as people type."""
    for factor, keys in zip(design.absorbed, level_sums.keys, strict=True):
        if not any(each.explicit for each in factor) and (twins := padded_twins(keys)):
            remedy = "To keep them apart, write C(...) in the formula."
            raise InputError(f"The factor {quoted(factor_name(factor))} {twins} {remedy}")
        for column, spellings in zip(factor, keys.spellings, strict=True):
            is_typed = spellings.dtype == object and len(spellings) <= limits.CATEGORY_LEVELS
            if is_typed and not column.explicit:
                Levels(dict.fromkeys(spelled(spellings), 1), (), True).check_plausible(column.name)


def effect_columns(fit: Fit) -> dict[str, Array]:
    """A row for each level that kept a row."""
    assert fit.reduction
    effects = fit.reduction.effects
    labels, coef = fit.terms.labels, fit.solution.parameters[1:]
    values = effects.on_residual(labels, coef)
    origin = effects.origin_of(labels)
    values[effects.spans[0]] = values[effects.spans[0]] + origin[-1] - coef @ origin[:-1]
    each = zip(effects.keys, effects.spans, strict=True)
    present = ((keys, np.flatnonzero(effects.weights[span])) for keys, span in each)
    orders = [levels[sorting_order(keys[levels])] for keys, levels in present]
    factors = np.array(list(map(factor_name, fit.design.absorbed)), object)
    names = [level_names(keys[order]) for keys, order in zip(effects.keys, orders, strict=True)]
    return {
        "factor": np.repeat(factors, list(map(len, orders))),
        "level": np.array([name for own in names for name in own], object),
        "estimate": np.concatenate(normalised(effects, values, orders)),
    }
