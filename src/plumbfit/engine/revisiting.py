"""A fit on rows that have the target: their fitted values, residuals and influence."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from plumbfit.design.matching import matching_rows
from plumbfit.engine.encoding import Encoded, Encoder
from plumbfit.engine.fit import Fit, warn_of_notes
from plumbfit.engine.job import Job
from plumbfit.engine.lagging import with_lags
from plumbfit.engine.predictor import Predictor
from plumbfit.engine.roles import bind_roles, precision_weights, wanted_by
from plumbfit.engine.spec import UPDATE_KEYWORDS, array_column, sorted_keywords
from plumbfit.errors import InputError, warn
from plumbfit.inference.scores import FULL_LEVERAGE, Scores
from plumbfit.moments.block import OFFSET, TARGET
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.native.compiled import Array
from plumbfit.notes import Note
from plumbfit.solvers.resistant.coordinates import Plane
from plumbfit.sources.batch import Batch, Source
from plumbfit.sources.names import loose
from plumbfit.words import counted, quoted

ROLES_OF_A_FIT = "weights", "frequencies", "sd", "where"


def reopen(
    fit: Fit,
    data: Any,
    y: Any,
    keywords: Mapping[str, Any],
    needed: Collection[str] = (),
    unused: Collection[str] = (),
) -> tuple[Source, Encoder]:
    """The model's own roles apply where the rows have their columns, and must if `needed`."""
    given, reading, arrays = sorted_keywords(keywords)
    for name in given.keys() - UPDATE_KEYWORDS.keys():
        raise InputError(f"The model keeps its own options, so leave out {name}.")
    reading = fit.spec.reading.followed_by(reading)
    source, design = matching_rows(
        fit.design.structural, data, y, arrays, reading, with_target=True
    )
    # Even those of instruments, whose gaps left rows out.
    source = with_lags(source, design if "where" in unused else fit.design, fit.spec.roles)
    if {"weights", "sd"} <= given.keys():
        raise InputError("Give weights or sd, not both.")
    overruled = {*unused, *given, *(["weights", "sd"] if given.keys() & {"weights", "sd"} else [])}
    roles = dict(bind_roles(given, source.names))
    names = set(map(loose, source.names))
    for role, text in fit.spec.roles.items():
        own = {} if role in overruled else bind_roles({role: text}, source.names)
        absent = [name for name in wanted_by(own) if loose(name) not in names]
        if absent and role in needed:
            column = "" if text == array_column(role) else f"the column {quoted(absent[0])} or "
            raise InputError(
                f"This model was fitted with {role}, so these rows need {column}{role}=."
            )
        roles |= {} if absent else own
    encoder = Encoder(design, roles)
    if "where" not in unused:  # a refit keeps the rows of the larger model
        gapped = [name for name in fit.tally.counts.dropped_by if loose(name) in names]
        encoder.must_be_complete = tuple(name for name in gapped if name not in encoder.wanted())
    return source, encoder


def own_rows(job: Job, fit: Fit) -> tuple[Source, Encoder]:
    """The same for the job that made the fit."""
    encoder = job.encoder()
    if encoder.design.learners:  # whose knots the job did not know yet
        encoder.design = fit.design
    return with_lags(job.source, fit.design, fit.spec.roles), encoder


class Totals(NamedTuple):
    """What shows whether some rows are the fitted ones."""

    rows: int
    squares: float  # weighted, as a share of the model's own
    notes: tuple[Note, ...]


def merge_totals(parts: Iterable[Totals]) -> Totals:
    rows, squares, notes = zip(*parts, strict=True)
    return Totals(sum(rows), sum(squares), tuple(dict.fromkeys(n for own in notes for n in own)))


def warn_of(totals: Totals, fit: Fit, caution: str = "") -> None:
    """Of what reading set aside and, with a `caution`, of rows other than the fitted ones."""
    warn_of_notes(totals.notes)
    differ = totals.rows != fit.scatter.rows or abs(totals.squares - 1) > 1e-6
    if caution and differ:
        warn(
            f"These {counted(totals.rows, 'row')} are not the {fit.scatter.rows:,} that the model "
            f"was fitted on. {caution}"
        )


class Examiner:
    """It holds no scatter, so it can be sent to each Dask task."""

    def __init__(self, fit: Fit, encoder: Encoder) -> None:
        statistics = fit.statistics
        self.encoder = encoder
        self.predictor = Predictor(fit)
        self.scores = None
        if fit.has_moments:
            index = self.predictor.index | {TARGET: len(fit.terms.names)}
            self.scores = Scores(fit.scatter, fit.solution.parameters, index)
        self.downweighting = fit.solution.downweighting
        # Exact residuals, since an outlier drags the means that `scores` measures from.
        self.plane = None
        if fit.spec.method.resists_outliers:
            self.plane = Plane(fit.scatter, fit.solution.parameters, index)
        self.has_leverage = fit.has_leverage
        self.has_known_sd = statistics.has_known_sd
        self.sigma = statistics.noise_sd
        self.df_resid = statistics.df_resid
        self.parameters = fit.scatter.rows - statistics.df_resid
        self.norm = math.nan if statistics.perfect else statistics.residual_norm
        self.typical_residual = self.norm / math.sqrt(fit.scatter.rows)
        if self.downweighting and self.downweighting.scale:
            self.typical_residual = self.downweighting.scale

    def _without_singletons(self, encoded: Encoded) -> Encoded:
        effects = self.predictor.effects
        if not effects or not effects.levels.has_singletons:
            return encoded
        block, kept, counts, values, _ = encoded
        rows = np.flatnonzero(~effects.are_singletons(block))
        counts.kept = len(rows)
        kept = rows if kept is None else kept[rows]
        return encoded._replace(block=block.take(rows), kept=kept, values=values.take(rows))

    def examine(self, batch: Batch, skipped: Array | None = None) -> "Examined":
        def fitted(encoded: Encoded, checked: bool) -> Examined:
            rows = encoded.block.rows
            encoded = self._without_singletons(encoded)
            examined = Examined(
                self, encoded, np.empty(encoded.block.rows), rows - encoded.block.rows
            )
            is_finite = self.predictor.values(encoded.block, examined.fitted)
            if not checked and not (is_finite and np.isfinite(examined.residuals).all()):
                raise NotFiniteError
            return examined

        examined = self.encoder.attempt(batch, fitted, skipped)
        if skipped is None:
            self.predictor.check_predictable(batch, examined.encoded, "or leave those rows out")
        return examined


@dataclass
class Examined:
    """The rows of one batch that count."""

    examiner: Examiner
    encoded: Encoded
    fitted: Array
    singletons: int  # that were left out

    @cached_property
    def observed(self) -> Array:
        block = self.encoded.block
        observed: Array = block.matrix({TARGET: 0}, np.zeros(1))[0] + block.extras.get(OFFSET, 0.0)
        return observed

    @cached_property
    def residuals(self) -> Array:
        if self.examiner.plane:
            return self.examiner.plane.residuals(self.encoded.block)
        scores = self.examiner.scores
        if scores is None or self.examiner.predictor.effects:
            return self.observed - self.fitted
        return scores.residuals(self.encoded.block)

    @cached_property
    def weighted(self) -> Array:
        """Pearson's residuals, which share one variance."""
        weights = precision_weights(self.encoded.block.extras)
        return self.residuals if weights is None else self.residuals * np.sqrt(weights)

    @cached_property
    def leverage(self) -> Array:
        scores = self.examiner.scores
        if scores is None or not self.examiner.has_leverage:
            return np.full(len(self.fitted), np.nan)
        effects = self.examiner.predictor.effects
        block = self.encoded.block
        return scores.leverage(effects.levels.demeaned(block) if effects else block)

    @cached_property
    def standardized(self) -> Array:
        room = np.where(self.leverage < FULL_LEVERAGE, 1 - self.leverage, np.nan)
        standardized: Array = self.weighted / (self.examiner.sigma * np.sqrt(room))
        return standardized

    def studentized(self) -> Array:
        """As standardized, but by the noise of the other rows."""
        df = self.examiner.df_resid
        if self.examiner.has_known_sd:
            return self.standardized
        with np.errstate(all="ignore"):
            studentized: Array = self.standardized * np.sqrt((df - 1) / (df - self.standardized**2))
        return studentized if df > 1 else studentized * np.nan

    def cooks_distance(self) -> Array:
        with np.errstate(all="ignore"):
            odds = self.leverage / (1 - self.leverage)
            distance: Array = self.standardized**2 * odds / self.examiner.parameters
        return distance

    def totals(self) -> Totals:
        block = self.encoded.block
        with np.errstate(all="ignore"):
            shares = (self.weighted / self.examiner.norm) ** 2 * block.extras.get(
                "frequencies", 1.0
            )
        return Totals(block.count, float(shares.sum()), self.encoded.counts.notes)
