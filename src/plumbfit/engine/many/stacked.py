"""The fits of groups whose moments lie in one stack, with no Python object for each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from plumbfit.design.presence import presence
from plumbfit.engine.many import census, estimates
from plumbfit.engine.many.census import Census
from plumbfit.engine.many.estimates import Estimates, lanes_for
from plumbfit.engine.many.fits import FromMoments
from plumbfit.engine.tally import ALL_ROWS, Tally
from plumbfit.moments import lanewise
from plumbfit.moments.stack import Stack
from plumbfit.moments.stack_solving import solve_stack

_WIDEST_IN_LANES = 200  # terms, past which the lanes' tables outgrow the cache
_OVERALL = lanewise.R_SQUARED, lanewise.DF, lanewise.DEPENDENT


@dataclass(eq=False)
class Stacked(FromMoments):
    census: Census
    stack: Stack

    def __len__(self) -> int:
        return len(self.stack)

    def tally(self, number: int) -> Tally:
        moments = self.stack[number]
        if self.design.categories:  # without the levels that only other groups have
            columns = zip(moments.labels, moments.sums[0].diagonal()[1:], strict=True)
            own = (label for label, squares in columns if squares or isinstance(label, int))
            moments = moments.select({label: label for label in own})
        return Tally({ALL_ROWS: moments}, self.census.of_group(number))

    def _estimates(self) -> Estimates:
        in_lanes = self.are_plain and len(self.terms.names) <= _WIDEST_IN_LANES
        found = self._solved_in_lanes() if in_lanes else super()._estimates()
        found.overall[estimates.DROPPED] = self.census[census.DROPPED]
        return found

    def _solved_in_lanes(self) -> Estimates:
        terms = self.terms
        count = len(terms.names)
        present = presence(self.design, terms, self.counts.levels, self.census.level_rows())
        wanted = np.concatenate([_OVERALL, *(lanewise.result_rows(k, count) for k in range(4))])
        new_lanes = partial(lanes_for, self.spec, self.design, terms)
        results = solve_stack(self.stack, terms.labels, present.terms, new_lanes, wanted)
        r_squared, df, dependent = results[: len(_OVERALL)]
        overall = np.empty((estimates.OVERALL, len(self)))
        overall[estimates.R_SQUARED] = r_squared
        overall[estimates.DF] = df
        overall[estimates.ROWS] = self.stack.rows
        overall[estimates.HELD_OUT] = np.nan
        overall[estimates.GUARDED] = dependent > 0
        overall[estimates.FLAGGED] = (dependent > 0) | present.has_lone_level
        overall[estimates.REBASED] = present.has_other_base
        found = Estimates(terms.names, overall, results[len(_OVERALL) :].reshape(4, count + 1, -1))
        has_no_fit = (self.stack.rows == 0) | present.lacks_named_base
        if has_no_fit.any():
            found.erase(has_no_fit)
        for number in np.flatnonzero(np.isnan(dependent) & ~has_no_fit).tolist():
            self._enter(number, found)
        return found
