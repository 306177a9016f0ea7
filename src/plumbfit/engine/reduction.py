"""What absorbed effects and instruments make of the moments and rows that a method is given."""

from functools import cached_property, partial

from plumbfit.design.base import Design, TermList
from plumbfit.engine.tally import Tally
from plumbfit.errors import InputError
from plumbfit.inference.errors import CLASSICAL, Errors
from plumbfit.inference.sandwich import Covariance
from plumbfit.inference.scores import Scores
from plumbfit.moments.block import Block
from plumbfit.moments.changed import ChangedRows
from plumbfit.moments.level_sums import LevelSums
from plumbfit.moments.passes import Rows
from plumbfit.moments.scatter import Scatter
from plumbfit.solvers.effects.absorption import Absorption, OnlySingletonsError, absorb
from plumbfit.solvers.effects.levels import LevelEffects
from plumbfit.solvers.instruments import Projection
from plumbfit.words import counted


def _less_effects(effects: LevelEffects, block: Block) -> Block:
    return effects.demeaned(effects.without_singletons(block))


class Reduction:
    def __init__(
        self, design: Design, terms: TermList, tally: Tally, absorption: Absorption | None = None
    ) -> None:
        """Given the `absorption`, the effects are solved for only if they are asked for."""
        self._tally = tally
        self.observed = self.moments = tally.merged()
        if design.absorbed and absorption is None:
            absorption, self.effects = self._absorb()
        self.absorption = absorption
        if absorption:
            self.observed = absorption.observed
            self.moments = absorption.within
        self.projection = None
        if terms.instrumented:
            self.projection = Projection(self.moments, *terms, design.intercept)
            self.moments = self.projection.moments

    def check_has_effects(self) -> None:
        if self._tally.level_sums is None:
            raise InputError(
                "This model was saved without its effects, so it has only its table of results. "
                "Fit it again, or load a file that has them."
            )

    @property
    def level_sums(self) -> LevelSums:
        self.check_has_effects()
        assert self._tally.level_sums
        return self._tally.level_sums.summed()

    def _absorb(self) -> tuple[Absorption, LevelEffects]:
        counts = self._tally.counts
        try:
            return absorb(self._tally.merged(), self.level_sums)
        except OnlySingletonsError:
            hint = 'Only factors go after "|". Instruments go as in y ~ x | d ~ z.'
            raise InputError(
                f"Each of the {counted(counts.kept, 'row')} is alone in a level of an absorbed "
                "factor, or is once the others are removed, so the effects leave nothing to fit. "
                + (f"{counts.describe_dropped()} {hint}" if counts.dropped else hint)
            ) from None

    @cached_property
    def effects(self) -> LevelEffects:
        return self._absorb()[1]

    def _within(self, rows: Rows) -> Rows:
        if not self.absorption:
            return rows
        change = partial(_less_effects, self.effects)
        length = rows.length - self.absorption.singletons
        return ChangedRows(rows, change, length, len(self.observed.labels))

    def changed(self, rows: Rows) -> Rows:
        """So that their moments are `moments`."""
        rows = self._within(rows)
        if not self.projection:
            return rows
        return ChangedRows(rows, self.projection.on_rows(), rows.length, self.projection.width)

    def first_stage(self, covariance: Covariance | None, rows: Rows) -> tuple[float, ...]:
        """The F of each instrumented term."""

        def errors_of(stage: Scatter) -> Errors:
            if not covariance or not stage.df_resid:
                return CLASSICAL
            return covariance.errors(Scores(stage, stage.optimum()), stage, self._within(rows))

        return self.projection.first_stage_f(errors_of) if self.projection else ()
