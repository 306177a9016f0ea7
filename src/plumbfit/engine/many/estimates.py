"""The numbers of many fits, in arrays with a column for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from plumbfit.design.base import Design, TermList
from plumbfit.engine.fit import Fit
from plumbfit.engine.spec import Spec
from plumbfit.moments.lanewise import ESTIMATE, HIGH, STDERR, Lanes
from plumbfit.native.compiled import Array

# DF is that of the tests, and NaN if there are none. FLAGGED is 1 if the fit has a warning of its
# own; REBASED if it lacks a base level; GUARDED if only its own `Predictor` knows what it predicts.
R_SQUARED, DF, ROWS, DROPPED, HELD_OUT, FLAGGED, REBASED, GUARDED = range(8)
OVERALL = 8
NARROW_POLYNOMIAL = (
    "A power also counts as dependent where the rows span only a sliver of their column's range. "
    "Measure that column from a start of their own, or lower the degree."
)


def is_plain(spec: Spec, design: Design) -> bool:
    """Whether a fit is classical least squares on the moments as they stand."""
    return spec.is_ordinary and not (spec.needs or spec.folds or design.is_reduced)


def lanes_for(spec: Spec, design: Design, terms: TermList) -> Lanes:
    """For plain fits."""
    return Lanes.of(len(terms.names), design.intercept, design.basis(terms), spec.sd is not None)


@dataclass(eq=False)
class Estimates:
    """NaN for a fit that failed, and for a term that a fit does not have."""

    names: tuple[str, ...]
    overall: Array
    by_parameter: Array  # (the kinds in `lanewise`, the intercept and the terms, fits)

    @classmethod
    def blank(cls, names: Sequence[str], count: int) -> Estimates:
        overall = np.zeros((OVERALL, count))
        blank = cls(tuple(names), overall, np.empty((4, len(names) + 1, count)))
        blank.erase(slice(None))
        return blank

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names, 1)}

    def places(self, names: Sequence[str]) -> list[int]:
        """Of the intercept, and of these terms."""
        return [0, *map(self._places.__getitem__, names)]

    @property
    def failed(self) -> Array:
        failed: Array = np.isnan(self.by_parameter[ESTIMATE, 0])
        return failed

    def erase(self, numbers: Any) -> None:
        self.by_parameter[:, :, numbers] = np.nan
        for row in R_SQUARED, DF, HELD_OUT:
            self.overall[row, numbers] = np.nan
        self.overall[FLAGGED:, numbers] = 0.0

    def outline(self, numbers: Any, fit: Fit) -> None:
        """Enter what takes no statistics."""
        own = self.overall
        own[ROWS, numbers] = fit.scatter.rows
        own[DROPPED, numbers] = fit.tally.counts.dropped
        own[FLAGGED, numbers] = any(note.warns for note in fit.own_notes())

    def enter(self, number: int, fit: Fit) -> None:
        statistics = fit.statistics
        self.outline(number, fit)
        own = self.overall[:, number]
        own[R_SQUARED] = statistics.r_squared
        own[DF] = statistics.df_if_tested
        own[HELD_OUT] = fit.held_out.rmse
        is_shrunk = fit.solution.is_shrunk
        own[GUARDED] = bool(fit.design.absorbed or (not is_shrunk and fit.redundant_terms))
        places = self.places(fit.terms.names)
        self.by_parameter[ESTIMATE, places, number] = fit.estimates
        self.by_parameter[STDERR, places, number] = statistics.stderr
        self.by_parameter[HIGH:, places, number] = fit.solution.parameters.parts


def interleaved(parts: Sequence[Estimates]) -> Estimates:
    """The first fit of each part, then the second of each, and so on."""
    if len(parts) == 1:
        return parts[0]
    names = list(dict.fromkeys(name for part in parts for name in part.names))
    whole = Estimates.blank(names, sum(part.overall.shape[1] for part in parts))
    for first, part in enumerate(parts):
        whole.overall[:, first :: len(parts)] = part.overall
        whole.by_parameter[:, whole.places(part.names), first :: len(parts)] = part.by_parameter
    return whole
