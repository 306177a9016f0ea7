"""A fit as JSON values, and back. Kernels trust shapes, so reading checks every one."""

from __future__ import annotations

import base64
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np

from plumbfit import limits
from plumbfit.design.base import Design
from plumbfit.design.levels import Levels
from plumbfit.design.matrix import MatrixDesign
from plumbfit.design.table import Blueprint, TableDesign
from plumbfit.moments.block import TARGET, Label
from plumbfit.moments.compiled import Array
from plumbfit.moments.extended import Extended
from plumbfit.moments.kernel import EXPONENT
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.pipeline.census import Census, Tally
from plumbfit.pipeline.fitted import Fitted
from plumbfit.pipeline.options import Options
from plumbfit.solvers.base import Solution
from plumbfit.solvers.folds import BUCKETS, FOLDS, SEARCH_VERSION
from plumbfit.solvers.history import History
from plumbfit.solvers.penalties import PENALTIES
from plumbfit.solvers.registry import METHODS
from plumbfit.solvers.robust import COVARIANCES

Value = TypeVar("Value")
Record = dict[str, Any]
_ROLES = {"weights", "frequencies", "cluster", "x_sd", "y_sd"}
_FLOAT_KEYS = {
    *("parameters", "frame", "precision"),
    *("learning_rate", "start", "x_sd", "y_sd", "alpha", "l1_ratio"),
}


def _packed(array: Array | None) -> str | None:
    return None if array is None else base64.b64encode(np.asarray(array, "<f8").tobytes()).decode()


def _listed(array: Array) -> Any:
    """Adding 0 drops the sign of a zero, as some JSON formatters would."""
    return (array + 0.0).tolist()


def _upper(size: int) -> Array:
    return ~np.tri(size, k=-1, dtype=bool)


def to_record(fitted: Fitted) -> Record:
    design, options, solution, census = (
        fitted.design,
        fitted.options,
        fitted.solution,
        fitted.tally.census,
    )
    history = solution.history
    if isinstance(design, TableDesign):
        layout = design.blueprint._asdict() | {"centres": list(design.blueprint.centres.items())}
    else:
        layout = {"width": design.width, "intercept": design.intercept}
    return {
        "design": layout,
        "terms": fitted.terms.names,
        "parameters": _listed(solution.parameters.parts),
        "options": options._asdict()
        | {
            "method": {"name": options.method.name, **options.method.settings()},
            "penalty": options.penalty
            and {"name": options.penalty.name, **asdict(options.penalty)},
        },
        "solution": {
            "dependent": solution.dependent,
            "errors": solution.errors,
            "figures": {name: repr(float(value)) for name, value in solution.figures.items()},
            "notes": solution.notes,
            "covariance": _packed(solution.covariance),
            "blind": _packed(solution.blind),
            "curve": _packed(solution.curve),
            "history": history
            and _packed(np.column_stack([history.steps, history.cost, history.parameters])),
        },
        "census": census._asdict()
        | {
            "levels": {
                name: own._asdict() | {"declared": sorted(own.declared)}
                for name, own in census.levels.items()
            }
        },
        "moments": [
            fold._asdict()
            | {
                "frame": _listed(fold.frame),
                "sums": _packed(np.stack([part[_upper(len(part))] for part in fold.sums])),
            }
            for fold in fitted.tally.folds
        ],
    }


def _as_floats(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_floats(item) for item in value]
    return float(value) if type(value) is int else value


def restore_floats(record: Record) -> None:
    """Undo the work of a JSON formatter that writes 2.0 as 2."""
    options = record["options"]
    for part in record, options["method"], options["penalty"] or {}, *record["moments"]:
        for key in _FLOAT_KEYS.intersection(part):
            part[key] = _as_floats(part[key])
    for piece_and_centre in record["design"].get("centres", ()):
        piece_and_centre[1] = _as_floats(piece_and_centre[1])


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _typed(value: Any, kind: type[Value]) -> Value:
    _require(type(value) is kind, f"found a {type(value).__name__} in place of a {kind.__name__}")
    return value  # type: ignore[no-any-return]


def _each(values: Any, kind: type[Value]) -> tuple[Value, ...]:
    return tuple(_typed(value, kind) for value in _typed(values, list))


def _count(value: Any) -> int:
    _require(0 <= _typed(value, int) < 2**100, "a count is out of range")
    return int(value)


def _named(values: Any, read: Any) -> dict[str, Any]:
    return {name: read(value) for name, value in _typed(values, dict).items()}


def _text(value: Any) -> str:
    return _typed(value, str)


def _numbers(rows: Any, shape: tuple[int, ...]) -> Array:
    array = np.array([_each(row, float) for row in _typed(rows, list)])
    _require(
        array.shape == shape and np.isfinite(array).all(), "an array has the wrong shape or values"
    )
    return array


def _unpacked(text: Any, *shape: int) -> Any:
    if text is None:
        return None
    return (
        np.frombuffer(base64.b64decode(_text(text), validate=True), "<f8")
        .astype(np.float64)
        .reshape(shape)
    )


def _design(record: Record, terms: int) -> Design:
    intercept = _typed(record["intercept"], bool)
    if "width" in record:
        _require(_count(record["width"]) == terms, "its terms do not match its design")
        return MatrixDesign(terms, intercept)
    kinds = _named(record["kinds"], _text)
    _require(set(kinds.values()) <= {"number", "time", "category"}, "a column's kind is unknown")
    centres = {
        _count(piece): float(_numbers([[centre]], (1, 1))[0, 0])
        for piece, centre in record["centres"]
    }
    target = None if record["target"] is None else _text(record["target"])
    blueprint = Blueprint(
        _text(record["text"]),
        target,
        _each(record["dot"], str),
        intercept,
        kinds,
        _named(record["units"], _text),
        centres,
        _typed(record["every_level"], bool),
    )
    design = TableDesign(blueprint, blueprint.formula())
    _require(design.wanted(with_target=True).keys() <= kinds.keys(), "a column has no kind")
    return design


def _options(record: Record) -> Options:
    method, penalty = dict(record["method"]), record["penalty"] and dict(record["penalty"])
    roles = _named(record["roles"], _text)
    _require(
        roles.keys() <= _ROLES and record["cov"] in (*COVARIANCES, "cluster"),
        "an option is unknown",
    )
    _require(1 <= record["search_version"] <= SEARCH_VERSION, "its search version is unknown")
    return Options(
        METHODS[method.pop("name")](**method),
        None if penalty is None else PENALTIES[penalty.pop("name")](**penalty),
        _typed(record["positive"], bool),
        record["cov"],
        roles,
        None if record["missing"] is None else _each(record["missing"], str),
        _typed(record["decimal_commas"], bool),
        _count(record["search_version"]),
    )


def _levels(record: Record) -> Levels:
    rows = _named(record["rows"], _count)
    _require(0 < len(rows) <= limits.CATEGORY_LEVELS, "a category has no levels, or too many")
    return Levels(
        rows,
        frozenset(_each(order, str) for order in record["declared"]),
        _typed(record["typed"], bool),
    )


def _census(record: Record) -> Census:
    return Census(
        _count(record["kept"]),
        _count(record["weightless"]),
        _count(record["dropped"]),
        _named(record["dropped_by"], _count),
        _named(record["levels"], _levels),
        _each(record["notes"], str),
        tuple(map(_count, record["target_buckets"])),
    )


def _label(value: Any) -> Label:
    return (
        (_typed(value[0], int), *_each(value[1:], str))
        if isinstance(value, list)
        else _typed(value, int)
    )


def _moments(record: Record) -> Moments:
    labels = tuple(map(_label, _typed(record["labels"], list)))
    size = len(labels) + 1
    frame, upper = (
        _numbers(record["frame"], (3, size)),
        _unpacked(_text(record["sums"]), 2, size * (size + 1) // 2),
    )
    _require(len(set(labels)) == len(labels) and TARGET in labels, "its moments are mislabelled")
    _require(
        (np.abs(frame[EXPONENT]) <= 1100).all() and (np.abs(upper) < 1e60).all(),
        "its moments are out of range",
    )
    sums, mask = np.zeros((2, size, size)), _upper(size)
    for part, values in zip(sums, upper, strict=True):
        part[mask] = part.T[mask] = values
    precision = tuple(_numbers([record["precision"]], (1, size - 1))[0].tolist())
    return Moments(sums, frame, labels, precision, _count(record["rows"]))


def _solution(record: Record, parameters: Array, scatter: Scatter) -> Solution:
    terms, dependent, errors = (
        parameters.shape[1] - 1,
        _each(record["dependent"], int),
        _text(record["errors"]),
    )
    figures = _named(record["figures"], lambda value: float(_text(value)))
    _require(all(0 <= term < terms for term in dependent), "a dependent term is unknown")
    _require(
        scatter.terms == terms or (not errors and "scaled_rss" in figures),
        "its moments are missing",
    )
    covariance = blind = None
    if record["covariance"] is not None:
        size = scatter.factor.rank + scatter.intercept
        covariance = _unpacked(record["covariance"], size, size)
        blind = _unpacked(record["blind"], size, -1)
    steps = _unpacked(record["history"], -1, terms + 3)
    history = None
    if steps is not None:
        _require(len(steps) and (np.abs(steps[:, 0]) < 2**62).all(), "its history is out of range")
        history = History(steps[:, 0].astype(np.int64), steps[:, 1], steps[:, 2:])
    curve, notes = _unpacked(record["curve"], -1, 2), _each(record["notes"], str)
    return Solution(
        Extended(parameters), dependent, errors, covariance, figures, history, curve, notes, blind
    )


def from_record(record: Record) -> Fitted:
    names = _each(record["terms"], str)
    design, options, census = (
        _design(record["design"], len(names)),
        _options(record["options"]),
        _census(record["census"]),
    )
    categories = {category.name for category in getattr(design, "categories", ())}
    _require(census.levels.keys() == categories, "its levels do not match its design")
    terms = design.terms(census.levels)
    unticked = [[name.strip("`") for name in each] for each in (terms.names, names)]
    _require(unticked[0] == unticked[1], "its terms do not match its design")
    _require(
        len(record["moments"]) == (FOLDS if options.cross_validates else 1),
        "its moments are missing",
    )
    has_buckets = options.cross_validates and options.search_version > 1
    _require(len(census.target_buckets) == BUCKETS * has_buckets, "its buckets are missing")
    tally = Tally(tuple(map(_moments, record["moments"])), census)
    moments = merge(tally.folds)
    _require(moments.rows and moments.sums[0, 0, 0] > 0, "it has no rows")
    labels = (TARGET,) if "scaled_rss" in record["solution"]["figures"] else terms.labels
    limits.check_terms(len(labels) - 1)
    scatter = Scatter(moments, labels, design.intercept)
    solution = _solution(
        record["solution"], _numbers(record["parameters"], (2, len(names) + 1)), scatter
    )
    return Fitted(design, options, tally, terms, scatter, solution)
