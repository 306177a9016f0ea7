"""A fit as JSON values, and back. Kernels trust shapes, so reading checks every one."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plumbfit import limits
from plumbfit.design.base import Design
from plumbfit.design.blueprint import Blueprint
from plumbfit.design.formula.expressions import SCALINGS, Expression
from plumbfit.design.formula.splines import knot_shares
from plumbfit.design.matrix import MatrixBlueprint, MatrixDesign
from plumbfit.design.table import TableDesign
from plumbfit.engine.fit import Fit
from plumbfit.engine.reduction import Reduction
from plumbfit.engine.spec import SEARCH_VERSION, Spec
from plumbfit.engine.tally import ALL_ROWS, RowCounts, Tally
from plumbfit.keywords import keywords_of
from plumbfit.moments.absorbed import Absorbed
from plumbfit.moments.block import TARGET
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.span import Relations
from plumbfit.native.compiled import Array
from plumbfit.solvers.base import Solution
from plumbfit.solvers.effects.absorption import Absorption
from plumbfit.solvers.folds import BUCKETS
from plumbfit.solvers.penalties import PENALTIES
from plumbfit.solvers.registry import METHODS
from plumbfit.sources.reading import Reading
from plumbfit.store.codec import Record, from_json_values, require, to_json_values
from plumbfit.store.moments import (
    StoredLevelSums,
    StoredMoments,
    level_sums_from,
    moments_from,
    stored_level_sums,
    stored_moments,
)


@dataclass
class _StoredAbsorption:
    observed: StoredMoments
    within: StoredMoments
    rounding: tuple[float, ...]
    groups: tuple[tuple[int, ...], ...]
    singletons: int
    log_weights: float


@dataclass(kw_only=True)
class StoredRequest:
    """What was asked for."""

    design: dict[str, Any]
    keywords: dict[str, Any]
    missing: tuple[str, ...] | None
    decimal_commas: bool
    search_version: int
    percent: str | None = None
    footnotes: tuple[str, ...] | None = None


@dataclass(kw_only=True)
class StoredTally:
    counts: RowCounts
    moments: list[StoredMoments]
    level_sums: StoredLevelSums | None = None


@dataclass(kw_only=True)
class _StoredFit(StoredRequest, StoredTally):
    terms: tuple[str, ...]
    solution: Solution
    known_rmse: float | None
    first_stage: tuple[float, ...] = ()
    absorption: _StoredAbsorption | None = None
    screen: Array | None = None


def stored_request(spec: Spec, design: Design) -> StoredRequest:
    keywords = {name: getattr(spec, name) for name in keywords_of(Spec)}
    keywords["method"] = {"name": spec.method.name, **spec.method.settings()}
    keywords["penalty"] = spec.penalty and {"name": spec.penalty.name, **vars(spec.penalty)}
    keywords["cov"] = spec.cov and spec.cov.name
    reading = spec.reading.followed_by(Reading())
    return StoredRequest(
        design=design.blueprint,
        keywords=keywords,
        missing=reading.missing,
        decimal_commas=reading.expects_decimal_commas,
        search_version=spec.search_version,
        percent=reading.percent,
        footnotes=reading.footnotes,
    )


def stored_tally(tally: Tally) -> StoredTally:
    return StoredTally(
        counts=tally.counts,
        moments=[stored_moments(*item) for item in tally.moments.items()],
        level_sums=stored_level_sums(tally.level_sums.summed()) if tally.level_sums else None,
    )


def _stored_absorption(absorption: Absorption) -> _StoredAbsorption:
    within = absorption.within
    assert within.rounding is not None
    return _StoredAbsorption(
        stored_moments(ALL_ROWS, absorption.observed),
        stored_moments(ALL_ROWS, within),
        tuple(within.rounding.tolist()),
        within.absorbed.groups,
        absorption.singletons,
        absorption.log_weights,
    )


def _screen(fit: Fit) -> Array | None:
    is_slow = fit.scatter.terms >= limits.QUICK_TO_FACTOR and fit.spec.is_ordinary
    if fit.screen is not None or not is_slow or not fit.solution.dependent:
        return fit.screen
    return Relations(fit.scatter, {}).screen


def to_record(fit: Fit, with_effects: bool = True) -> Record:
    tally = fit.tally
    absorption = fit.absorption
    if absorption and not with_effects:  # nor the singletons, which the moments would give away
        counts = replace(tally.counts, log_weights=fit.statistics.log_weights)
        tally = Tally({ALL_ROWS: absorption.observed}, counts)
        absorption = replace(absorption, log_weights=0.0)
    stored = _StoredFit(
        **vars(stored_request(fit.spec, fit.design)),
        **vars(stored_tally(tally)),
        terms=fit.terms.names,
        solution=fit.solution,
        known_rmse=fit.known_rmse,
        first_stage=fit.first_stage,
        absorption=_stored_absorption(absorption) if absorption else None,
        screen=_screen(fit),
    )
    record: Record = to_json_values(stored)
    return record


def _check_learned(learner: Expression, numbers: tuple[float, ...]) -> None:
    require(np.isfinite(numbers).all(), "a knot or a scale is out of range")
    if learner.operation in SCALINGS:
        require(len(numbers) == 2 and numbers[1] > 0, "a scale is out of range")
        return
    settings = learner.operands[1].operands[0]
    count = len(knot_shares(learner.operation, settings)) + len(settings.knots or ())
    in_order = (
        list(numbers) == sorted(numbers) and numbers[0] < numbers[1] and numbers[-2] < numbers[-1]
    )
    require(len(numbers) == count and in_order, "its knots do not fit its spline")


def design_from(stored: StoredRequest) -> Design:
    if "width" in stored.design:
        matrix = from_json_values(stored.design, MatrixBlueprint)
        require(matrix.width >= 0 and len(set(matrix.targets)) != 1, "its design is misshapen")
        return MatrixDesign(matrix.width, matrix.intercept, matrix.targets, bool(matrix.targets))
    blueprint = from_json_values(stored.design, Blueprint)
    design = TableDesign(blueprint, blueprint.formula())
    require(
        design.wanted(with_target=True).keys() <= blueprint.kinds.keys(), "a column has no kind"
    )
    for learner in design.learners:
        _check_learned(learner, blueprint.learned[learner.spelled()])
    step = blueprint.step
    require(not step or (0 < step.size < 2**62 and step.tick > 0), "its step is out of range")
    is_timed = bool(design.lags) and stored.keywords.get("time") is not None
    require(is_timed == bool(step), "its step does not fit its lags")
    return design


def check_counts(counts: RowCounts, design: Design) -> None:
    numbers = [counts.kept, counts.weightless, counts.dropped, counts.files, counts.excluded]
    are_counts = all(0 <= number < 2**100 for number in (*numbers, *counts.target_buckets))
    require(are_counts, "a count is out of range")
    categories = {category.name for category in design.categories}
    require(counts.levels.keys() == categories, "its levels do not fit its design")
    sizes = [len(own.rows) for own in counts.levels.values()]
    require(
        all(bool(counts.kept) <= size <= limits.CATEGORY_LEVELS for size in sizes),
        "a category has no levels, or too many",
    )


def spec_from(stored: StoredRequest) -> Spec:
    keywords = dict(stored.keywords)
    for name, kinds in ("method", METHODS), ("penalty", PENALTIES):
        if keywords[name] is not None:
            settings = dict(keywords[name])
            keywords[name] = kinds[settings.pop("name")](**settings)
    for name, keyword in keywords_of(Spec).items():
        if keyword.repeats and isinstance(keywords.get(name), list):
            keywords[name] = from_json_values(keywords[name], tuple[str, ...])
        elif keyword.is_column:
            require(isinstance(keywords.get(name), str | None), f"its {name} is not a name")
    require(1 <= stored.search_version <= SEARCH_VERSION, "its search version is unknown")
    reading = Reading(
        stored.missing,
        percent=stored.percent,
        footnotes=stored.footnotes,
        expects_decimal_commas=stored.decimal_commas,
    )
    return Spec(**keywords, reading=reading, search_version=stored.search_version)


def _absorption(stored: _StoredAbsorption, factors: int) -> Absorption:
    within = moments_from(stored.within)
    within.absorbed = Absorbed(stored.groups)
    within.rounding = np.array(stored.rounding)
    shapes = np.shape(stored.groups), within.rounding.shape
    require(shapes == ((factors, factors), (len(within.labels),)), "an array is misshapen")
    is_counted = np.min(stored.groups) > 0 and stored.singletons >= 0 and within.absorbed.df > 0
    require(is_counted and within.rows and within.sums[0, 0, 0] > 0, "a count is out of range")
    return Absorption(moments_from(stored.observed), within, stored.singletons, stored.log_weights)


def tally_from(stored: StoredTally, spec: Spec, design: Design) -> Tally:
    counts = stored.counts
    check_counts(counts, design)
    has_buckets = bool(spec.folds) and spec.search_version > 1 and not design.absorbed
    require(len(counts.target_buckets) == BUCKETS * has_buckets, "its buckets are missing")
    require(stored.moments, "its moments are missing")
    tally = Tally({each.key: moments_from(each) for each in stored.moments}, counts)
    if stored.level_sums:
        widths = [list(map(len, own)) for own in (stored.level_sums.factors, design.absorbed)]
        require(widths[0] == widths[1], "its levels do not fit its design")
        tally.level_sums = level_sums_from(stored.level_sums).piled()
    return tally


def _check_solution(solution: Solution, terms: int, scatter: Scatter) -> None:
    parameters = solution.parameters.parts
    require(parameters.shape == (2, terms + 1), "its parameters do not fit its terms")
    require(np.isfinite(parameters).all(), "a parameter is out of range")
    require(all(0 <= term < terms for term in solution.dependent), "a dependent term is unknown")
    if errors := solution.errors:
        require(scatter.terms == terms, "its moments are missing")
        require(errors.clusters is None or 1 < errors.clusters < 2**63, "a count is out of range")
        require(0 <= (errors.lags or 0) < 2**63, "a count is out of range")
        if errors.matrix is not None:
            rank = (
                scatter.factor.rank
                if terms < limits.QUICK_TO_FACTOR
                else terms - len(solution.dependent)
            )
            size = rank + scatter.intercept
            blind_shape = (size,) if errors.blind is None else errors.blind.shape[:-1]
            require(
                (errors.matrix.shape, blind_shape) == ((size, size), (size,)),
                "an array is misshapen",
            )
            require(
                errors.unraised is None or errors.unraised.shape == (size, size),
                "an array is misshapen",
            )
    if solution.shrinkage and solution.shrinkage.curve is not None:
        require(solution.shrinkage.curve.shape[1:] == (2,), "its curve is misshapen")
    if own := solution.downweighting:
        require(0 <= own.rows < 2**100 and own.threshold > 0, "its scale is out of range")
    if solution.progress:
        history = solution.progress.history
        records = len(history)
        shapes = history.steps.shape, history.cost.shape, history.parameters.shape
        require(
            records and shapes == ((records,), (records,), (records, terms + 1)),
            "its history is misshapen",
        )


def from_record(record: Record) -> Fit:
    stored = from_json_values(record, _StoredFit)
    width = stored.design.get("width", len(stored.terms))
    require(width == len(stored.terms), "its terms do not fit its design")
    design = design_from(stored)
    spec = spec_from(stored)
    is_one = len(design.targets) == 1 and not spec.splits_rows and not spec.method.variants
    require(is_one, "its keywords are not one model's")
    if spec.weights is not None and "log_weights" not in record["counts"]:
        stored.counts.log_weights = math.nan
    tally = tally_from(stored, spec, design)
    terms = design.terms(stored.counts.levels)
    # Version 1 put no backticks round a column that is called like another term.
    names = [[name.strip("`") for name in each] for each in (terms.names, stored.terms)]
    require(names[0] == names[1], "its terms do not fit its design")
    moments = tally.merged()
    require(moments.rows and moments.sums[0, 0, 0] > 0, "it has no rows")
    labels = terms.labels if stored.known_rmse is None else (TARGET,)
    limits.check_terms(len(labels) - 1)
    require(bool(stored.absorption) == bool(design.absorbed), "its effects do not fit its design")
    require(
        len(stored.first_stage) == terms.instrumented, "its first stage does not fit its design"
    )
    absorption = _absorption(stored.absorption, len(design.absorbed)) if stored.absorption else None
    reduction = Reduction(design, terms, tally, absorption) if design.is_reduced else None
    scatter = Scatter(reduction.moments if reduction else moments, labels, design.intercept)
    _check_solution(stored.solution, len(terms.names), scatter)
    require(stored.screen is None or stored.screen.shape == (len(labels),), "an array is misshapen")
    parts = stored.solution, stored.known_rmse, reduction, stored.first_stage, stored.screen
    return Fit(spec, design, terms, tally, scatter, *parts)
