"""A fit as JSON values, and back. Kernels trust shapes, so reading checks every one."""

import math
from dataclasses import dataclass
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
from plumbfit.engine.spec import SEARCH_VERSION, Spec
from plumbfit.engine.tally import RowCounts, Tally
from plumbfit.keywords import keywords_of
from plumbfit.moments.block import TARGET, Label
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.native.compiled import Array
from plumbfit.solvers.base import Solution
from plumbfit.solvers.folds import BUCKETS
from plumbfit.solvers.penalties import PENALTIES
from plumbfit.solvers.registry import METHODS
from plumbfit.sources.reading import Reading
from plumbfit.store.codec import Record, from_json_values, to_json_values


@dataclass
class _StoredMoments:
    key: int
    rows: int
    labels: list[int | list[int | str]]
    precision: tuple[float, ...]
    frame: list[list[float]]
    sums: Array  # the upper triangles of the highs and the lows


@dataclass
class _StoredFit:
    design: dict[str, Any]
    terms: tuple[str, ...]
    keywords: dict[str, Any]
    missing: tuple[str, ...] | None
    decimal_commas: bool
    search_version: int
    solution: Solution
    known_rmse: float | None
    counts: RowCounts
    moments: list[_StoredMoments]
    percent: str | None = None
    footnotes: tuple[str, ...] | None = None


def _upper(size: int) -> Array:
    return ~np.tri(size, k=-1, dtype=bool)


def _stored_moments(key: int, moments: Moments) -> _StoredMoments:
    labels: list[Any] = list(moments.labels)
    upper = _upper(len(labels) + 1)
    sums = np.array([part[upper] for part in moments.sums])
    return _StoredMoments(
        key, moments.rows, labels, moments.precision, moments.frame.tolist(), sums
    )


def to_record(fit: Fit) -> Record:
    spec = fit.spec
    keywords = {name: getattr(spec, name) for name in keywords_of(Spec)}
    keywords["method"] = {"name": spec.method.name, **spec.method.settings()}
    keywords["penalty"] = spec.penalty and {"name": spec.penalty.name, **vars(spec.penalty)}
    keywords["cov"] = spec.cov and spec.cov.name
    reading = spec.reading.followed_by(Reading())
    stored = _StoredFit(
        fit.design.blueprint,
        fit.terms.names,
        keywords,
        reading.missing,
        reading.expects_decimal_commas,
        spec.search_version,
        fit.solution,
        fit.known_rmse,
        fit.tally.counts,
        [_stored_moments(*item) for item in fit.tally.moments.items()],
        reading.percent,
        reading.footnotes,
    )
    record: Record = to_json_values(stored)
    return record


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _check_learned(learner: Expression, numbers: tuple[float, ...]) -> None:
    _require(np.isfinite(numbers).all(), "a knot or a scale is out of range")
    if learner.operation in SCALINGS:
        _require(len(numbers) == 2 and numbers[1] > 0, "a scale is out of range")
        return
    settings = learner.operands[1].operands[0]
    count = len(knot_shares(learner.operation, settings)) + len(settings.knots or ())
    in_order = (
        list(numbers) == sorted(numbers) and numbers[0] < numbers[1] and numbers[-2] < numbers[-1]
    )
    _require(len(numbers) == count and in_order, "its knots do not fit its spline")


def _design(stored: _StoredFit) -> Design:
    levels = stored.counts.levels
    if "width" in stored.design:
        matrix = from_json_values(stored.design, MatrixBlueprint)
        _require(
            matrix.width == len(stored.terms) and not levels, "its terms do not fit its design"
        )
        return MatrixDesign(matrix.width, matrix.intercept)
    blueprint = from_json_values(stored.design, Blueprint)
    design = TableDesign(blueprint, blueprint.formula())
    _require(
        design.wanted(with_target=True).keys() <= blueprint.kinds.keys(), "a column has no kind"
    )
    for learner in design.learners:
        _check_learned(learner, blueprint.learned[learner.spelled()])
    categories = {category.name for category in design.categories}
    _require(levels.keys() == categories, "its levels do not fit its design")
    counts = [len(own.rows) for own in levels.values()]
    _require(
        all(0 < n <= limits.CATEGORY_LEVELS for n in counts),
        "a category has no levels, or too many",
    )
    return design


def _spec(stored: _StoredFit) -> Spec:
    keywords = dict(stored.keywords)
    for name, kinds in ("method", METHODS), ("penalty", PENALTIES):
        if keywords[name] is not None:
            settings = dict(keywords[name])
            keywords[name] = kinds[settings.pop("name")](**settings)
    for name, keyword in keywords_of(Spec).items():
        if keyword.is_column:
            _require(isinstance(keywords.get(name), str | None), f"its {name} is not a name")
    _require(1 <= stored.search_version <= SEARCH_VERSION, "its search version is unknown")
    reading = Reading(
        stored.missing,
        percent=stored.percent,
        footnotes=stored.footnotes,
        expects_decimal_commas=stored.decimal_commas,
    )
    return Spec(**keywords, reading=reading, search_version=stored.search_version)


def _moments(stored: _StoredMoments) -> Moments:
    labels: tuple[Label, ...] = tuple(x if isinstance(x, int) else tuple(x) for x in stored.labels)
    _require(len(set(labels)) == len(labels) and TARGET in labels, "its moments are mislabelled")
    size = len(labels) + 1
    frame = np.array(stored.frame)
    shapes = frame.shape, stored.sums.shape, len(stored.precision)
    _require(shapes == ((3, size), (2, size * (size + 1) // 2), size - 1), "an array is misshapen")
    sums = np.zeros((2, size, size))
    upper = _upper(size)
    for part, values in zip(sums, stored.sums, strict=True):
        part[upper] = part.T[upper] = values
    moments = Moments(sums, frame, labels, stored.precision, stored.rows)
    _require(moments.is_in_range(), "its moments are out of range")
    return moments


def _tally(stored: _StoredFit, spec: Spec) -> Tally:
    counts = stored.counts
    numbers = [
        counts.kept,
        counts.weightless,
        counts.dropped,
        counts.files,
        counts.excluded,
        *counts.target_buckets,
    ]
    _require(all(0 <= number < 2**100 for number in numbers), "a count is out of range")
    has_buckets = spec.cross_validates and spec.search_version > 1
    _require(len(counts.target_buckets) == BUCKETS * has_buckets, "its buckets are missing")
    _require(stored.moments, "its moments are missing")
    return Tally({each.key: _moments(each) for each in stored.moments}, counts)


def _check_solution(solution: Solution, terms: int, scatter: Scatter) -> None:
    parameters = solution.parameters.parts
    _require(parameters.shape == (2, terms + 1), "its parameters do not fit its terms")
    _require(np.isfinite(parameters).all(), "a parameter is out of range")
    _require(all(0 <= term < terms for term in solution.dependent), "a dependent term is unknown")
    if errors := solution.errors:
        _require(scatter.terms == terms, "its moments are missing")
        _require(errors.clusters is None or 1 < errors.clusters < 2**63, "a count is out of range")
        if errors.matrix is not None:
            size = scatter.factor.rank + scatter.intercept
            blind_shape = (size,) if errors.blind is None else errors.blind.shape[:-1]
            _require(
                (errors.matrix.shape, blind_shape) == ((size, size), (size,)),
                "an array is misshapen",
            )
    if solution.shrinkage and solution.shrinkage.curve is not None:
        _require(solution.shrinkage.curve.shape[1:] == (2,), "its curve is misshapen")
    if solution.progress:
        history = solution.progress.history
        records = len(history)
        shapes = history.steps.shape, history.cost.shape, history.parameters.shape
        _require(
            records and shapes == ((records,), (records,), (records, terms + 1)),
            "its history is misshapen",
        )


def from_record(record: Record) -> Fit:
    stored = from_json_values(record, _StoredFit)
    design = _design(stored)
    spec = _spec(stored)
    if spec.weights is not None and "log_weights" not in record["counts"]:
        stored.counts.log_weights = math.nan
    terms = design.terms(stored.counts.levels)
    # Version 1 put no backticks round a column that is called like another term.
    names = [[name.strip("`") for name in each] for each in (terms.names, stored.terms)]
    _require(names[0] == names[1], "its terms do not fit its design")
    tally = _tally(stored, spec)
    moments = tally.merged()
    _require(moments.rows and moments.sums[0, 0, 0] > 0, "it has no rows")
    labels = terms.labels if stored.known_rmse is None else (TARGET,)
    limits.check_terms(len(labels) - 1)
    scatter = Scatter(moments, labels, design.intercept)
    _check_solution(stored.solution, len(terms.names), scatter)
    return Fit(spec, design, terms, tally, scatter, stored.solution, stored.known_rmse)
