"""Testing least squares' assumptions. Each test is a small regression, summed in one pass."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from plumbfit.engine.encoding import Encoder
from plumbfit.engine.extremes import Extremes, Suspect, extremes_of, merge_extremes, suspects
from plumbfit.engine.fit import Fit
from plumbfit.engine.influence import (
    Candidate,
    Decisive,
    candidates_in,
    decisive_rows,
    merge_candidates,
)
from plumbfit.engine.revisiting import (
    ROLES_OF_A_FIT,
    Examiner,
    Totals,
    merge_totals,
    reopen,
    warn_of,
)
from plumbfit.engine.roles import precision_weights
from plumbfit.errors import InputError
from plumbfit.inference.groups import added
from plumbfit.inference.outcomes import Outcome, chi_squared_test, f_test
from plumbfit.moments.block import OFFSET, Block, Label
from plumbfit.moments.passes import PANEL, TIME, chained
from plumbfit.moments.state import Moments, merge
from plumbfit.moments.timetable import Places, Timetable
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch, Source
from plumbfit.sources.spool import spooled

TESTS = "heteroskedasticity", "autocorrelation", "curvature", "normality"
_RESIDUAL, _SQUARED_FIT, _CUBED_FIT, _PREVIOUS, _SQUARED_RESIDUAL = range(-2, -7, -1)  # labels
_PRECISION = 1e-13  # of those columns


class Findings(NamedTuple):
    outcomes: dict[str, Outcome]
    suspects: list[Suspect]
    decisive: Decisive | None


class _Sums(NamedTuple):
    """A run of rows. Its first waits for the residual before it, which an earlier run holds."""

    first: Block | None
    before_first: float | None  # unless the periods have given it already
    last_residual: float
    weighted: list[Moments]  # of the rows after the first
    unweighted: Moments
    powers: Array  # Σ r, r², r³ and r⁴
    extremes: Extremes
    candidates: list[Candidate]
    totals: Totals


def _after(block: Block, previous: Array) -> Moments:
    """`previous` are Pearson's residuals, so they are put in the units of each row's own."""
    weights = precision_weights(block.extras)
    lagged = previous if weights is None else previous / np.sqrt(weights)
    return Moments.of(block.with_columns({_PREVIOUS: lagged}, _PRECISION))


def _places(block: Block) -> Places:
    return Places.of(block.extras[TIME], block.extras.get(PANEL))


def _timed_residuals(examiner: Examiner, batch: Batch) -> list[tuple[Places, Array]]:
    rows = examiner.examine(batch)
    return [(_places(rows.encoded.block), rows.weighted / examiner.norm)]


class _ByPeriod:
    """Every row's residual, from a pass of its own."""

    def __init__(self, examiner: Examiner, source: Source) -> None:
        parts = source.fold(examiner.encoder.wanted(), partial(_timed_residuals, examiner), chained)
        self.timetable = Timetable([places for places, _ in parts])
        self._residuals = np.concatenate([*(own for _, own in parts), [0.0]])

    def previous(self, block: Block) -> Array:
        """0 where the unit has no row in the period before."""
        previous: Array = self._residuals[self.timetable.earlier(_places(block), 1)]
        return previous


def _sums(
    examiner: Examiner, centre: float, spread: float, by_period: _ByPeriod | None, batch: Batch
) -> _Sums:
    rows = examiner.examine(batch)
    block = rows.encoded.block
    fitted = (rows.fitted - block.extras.get(OFFSET, 0.0) - centre) / spread
    pearson = rows.weighted / examiner.norm
    squares = pearson * pearson
    frequencies = block.extras.get("frequencies")
    unweighted = replace(
        block.with_columns({_SQUARED_RESIDUAL: squares}, _PRECISION), weights=frequencies
    )
    counted = pearson if frequencies is None else pearson * frequencies
    powers = [counted, counted * pearson, counted * squares, counted * pearson * squares]
    columns: dict[Label, Array] = {_RESIDUAL: rows.residuals, _SQUARED_FIT: fitted * fitted}
    block = block.with_columns(columns | {_CUBED_FIT: fitted * fitted * fitted}, _PRECISION)
    previous = by_period.previous(block) if by_period else np.append(0.0, pearson)[:-1]
    return _Sums(
        block.take(np.arange(1)) if block.rows else None,
        float(previous[0]) if by_period and block.rows else None,
        float(pearson[-1]) if block.rows else 0.0,
        [_after(block.take(np.arange(1, block.rows)), previous[1:])],
        Moments.of(unweighted),
        np.array([power.sum() for power in powers]),
        extremes_of(rows.encoded.values),
        candidates_in(rows, batch),
        rows.totals(),
    )


def _merged(parts: list[_Sums]) -> _Sums:
    filled = [part for part in parts if part.first] or parts[:1]
    weighted = [moments for part in parts for moments in part.weighted]
    for before, part in pairwise(filled):
        assert part.first
        previous = before.last_residual if part.before_first is None else part.before_first
        weighted.append(_after(part.first, np.array([previous])))
    return _Sums(
        filled[0].first,
        filled[0].before_first,
        filled[-1].last_residual,
        [merge(weighted)],
        merge([part.unweighted for part in parts]),
        np.sum([part.powers for part in parts], axis=0),
        merge_extremes([part.extremes for part in parts]),
        merge_candidates([part.candidates for part in parts]),
        merge_totals(part.totals for part in parts),
    )


def _chi_squared(statistic: float, df: int) -> Outcome:
    return chi_squared_test(statistic, df, "the terms, or the sizes of the residuals, do not vary")


def _jarque_bera(powers: Array, rows: int) -> Outcome:
    mean, second, third, fourth = powers / rows
    variance = second - mean**2
    if not variance > 1e-12 * second:
        return Outcome(reason="the residuals do not vary")
    skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    return _chi_squared(float(rows * (skew**2 / 6 + (kurtosis - 3) ** 2 / 24)), 2)


def _outcomes(fit: Fit, sums: _Sums, disorder: str) -> dict[str, Outcome]:
    assert sums.first
    terms = fit.terms.labels[:-1]
    rows = sums.totals.rows
    weighted = merge([*sums.weighted, _after(sums.first, np.array([sums.before_first or 0.0]))])
    df, _, share = added(sums.unweighted, (), terms, _SQUARED_RESIDUAL, True)
    koenker = _chi_squared(rows * share, df)
    df, _, share = added(weighted, terms, (_PREVIOUS,), _RESIDUAL, fit.design.intercept)
    godfrey = chi_squared_test(rows * share, df, "no row has another in the period before")
    if disorder:
        godfrey = Outcome(reason=disorder)
    bends = added(weighted, terms, (_SQUARED_FIT, _CUBED_FIT), _RESIDUAL, fit.design.intercept)
    reset = f_test(*bends, "the terms can already follow any bend in the fitted values")
    if fit.design.absorbed:
        godfrey = Outcome(
            reason="absorbing effects makes residuals correlate; cluster by unit anyway"
        )
        reset = Outcome(reason="the test would have to absorb the effects anew")
    return dict(zip(TESTS, (koenker, godfrey, reset, _jarque_bera(sums.powers, rows)), strict=True))


def obstacle_to_checks(fit: Fit) -> str:
    if not fit.statistics.has_likelihood:
        return "it holds for plain least squares alone"
    if fit.statistics.perfect or fit.statistics.df_resid < 3:
        return "the fit leaves too little noise to examine"
    return ""


def findings_in(fit: Fit, source: Source, encoder: Encoder) -> Findings:
    examiner = Examiner(fit, encoder)
    obstacle = obstacle_to_checks(fit)
    if obstacle:  # the rows are still searched for codes
        examiner.norm = math.inf
    scatter = fit.scatter
    centre = float(scatter.data_means()[-1])
    spread = scatter.rmse(scatter.diagonal[-1]) or 1.0
    by_period = None
    disorder = "rows with frequencies have no order" if "frequencies" in encoder.roles else ""
    if fit.spec.time is not None and not (obstacle or fit.design.absorbed):
        if {TIME, PANEL} & fit.spec.roles.keys() <= encoder.roles.keys():
            source = spooled(source)
            by_period = _ByPeriod(examiner, source)
        if not by_period or by_period.timetable.repeat:
            by_period = None
            disorder = "it needs each row's time and unit, with no time twice in a unit"
    work = partial(_sums, examiner, centre, spread, by_period)
    sums = source.fold(encoder.wanted(), work, _merged)
    if not sums.first:
        raise InputError(f"There are no complete rows to check in {source.name}.")
    warn_of(sums.totals, fit, "" if obstacle else "These tests are meant for those.")
    outcomes = dict.fromkeys(TESTS, Outcome(reason=obstacle))
    if not obstacle:
        outcomes = _outcomes(fit, sums, disorder)
    if projection := fit.reduction and fit.reduction.projection:
        outcomes |= {"wu_hausman": projection.wu_hausman(), "sargan": projection.sargan()}
    decisive = decisive_rows(sums.candidates, examiner.df_resid, examiner.parameters)
    return Findings(outcomes, list(suspects(sums.extremes)), decisive)


def findings(fit: Fit, data: Any, y: Any, keywords: Mapping[str, Any]) -> Findings:
    if not fit.has_moments:
        raise InputError("A wide sparse fit has too many terms for these tests.")
    return findings_in(fit, *reopen(fit, data, y, keywords, needed=ROLES_OF_A_FIT))
