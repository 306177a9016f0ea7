"""Pairing a spec with rows and a design: a new design to fit, or a model's own."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from plumbfit import limits
from plumbfit.design.base import Design
from plumbfit.design.formula.arithmetic import may_have_lags
from plumbfit.design.formula.grammar import is_formula
from plumbfit.design.formula.tokens import ticked
from plumbfit.design.matching import matching_rows
from plumbfit.design.matrix import matrix_design
from plumbfit.design.planning import names_in, plan_design
from plumbfit.engine.encoding import Encoder, select_rows
from plumbfit.engine.fit import Fit
from plumbfit.engine.pruning import Pruning
from plumbfit.engine.roles import OF_LEVELS, bind_roles, wanted_by
from plumbfit.engine.spec import Spec, name_columns
from plumbfit.engine.tally import Tally
from plumbfit.errors import InputError
from plumbfit.moments.passes import TIME
from plumbfit.notes import Note
from plumbfit.sources.alignment import aligned, check_alignment
from plumbfit.sources.batch import Source
from plumbfit.sources.cells.numerals import PLAIN, parse_numeral
from plumbfit.sources.files import is_address
from plumbfit.sources.libraries import library_of
from plumbfit.sources.memory import as_array
from plumbfit.sources.names import find_columns, loose, tidy
from plumbfit.sources.opening import open_arrays, open_table, with_columns
from plumbfit.words import listed, quoted


@dataclass(slots=True)
class Job:
    spec: Spec
    source: Source
    design: Design
    notes: tuple[Note, ...] = ()
    adds_rows: bool = False  # to earlier ones, whose design has been learned
    earlier: Tally | None = None  # of those rows, if they made one model
    kept_design: Design | None = None  # which the result keeps, if another reads these rows
    updatable: bool = False  # more rows will come, so the moments must be whole
    pruning: Pruning | None = None  # which may have skipped some files

    @property
    def makes_many(self) -> bool:
        has_several = len(self.design.targets) > 1 or bool(self.spec.method.variants)
        return has_several or self.spec.splits_rows

    def encoder(self) -> Encoder:
        roles = self.spec.roles
        return Encoder(self.design, bind_roles(roles, self.source.names) if roles else {})


default_spec = cache(Spec)


def new_job(data: Any, y: Any, keywords: Mapping[str, Any]) -> Job:
    spec, arrays = Spec.of(keywords) if keywords else (default_spec(), {})
    if isinstance(y, list | tuple) and y and _are_names(y, data):
        y = " + ".join(map(ticked, y))
    if isinstance(data, str) and _is_formula_first(data, y):
        data, y = y, data
    if y is None:
        raise InputError("Say what to fit: an array y, the name of a target column, or a formula.")
    given = data, y, arrays
    data, y, arrays = aligned(*given)
    reading = spec.reading
    if isinstance(y, str):
        reading = reading.expecting([*names_in(y), y])
    pruning = _pruning(spec, y, arrays)
    table = open_table(data, reading, pruning)
    if table is None:
        job = array_job(spec, data, y, arrays)
    else:
        job = _table_job(spec, table, data, y, arrays)
        job.pruning = pruning
    per_row = spec.method.per_row(one_feature=job.design.width == 1)
    return _with_settings_per_row(job, per_row, *given) if per_row else job


def _pruning(spec: Spec, y: Any, arrays: dict[str, Any]) -> Pruning | None:
    """Lags, windows and arrays beside a table need the rows that `where` leaves out, too."""
    if spec.where is None or spec.window or arrays or not isinstance(y, str | None):
        return None
    has_arrays = not all(isinstance(own, str) for own in spec.method.per_row(True).values())
    if has_arrays or may_have_lags(y or ""):
        return None
    return Pruning(spec.where, spec.reading)


def _are_names(y: Sequence[Any], data: Any) -> bool:
    """Rather than the values of one target, as text."""
    are_words = all(isinstance(each, str) and not parse_numeral(each) for each in y)
    return are_words and not isinstance(data, np.ndarray)


def _is_formula_first(first: str, second: Any) -> bool:
    """As R and statsmodels have it. A path can hold a tilde too, so one that exists wins."""
    if second is None or is_address(first) or not is_formula(first[1:]) or _names_files(first):
        return False
    return not isinstance(second, str) or second == "-" or _names_files(second)


def _names_files(pattern: str) -> bool:
    path = os.path.expanduser(pattern)
    return os.path.exists(path) or bool(glob.glob(path, recursive=True))


def array_job(
    spec: Spec, X: Any, y: Any, arrays: dict[str, Any], drops_targets: bool = True
) -> Job:
    """Each column of y is a target. Of several, each may drop the rows where it is NaN."""
    named = [y] if isinstance(y, str) else []
    if len(spec.roles) > len(arrays):
        is_constant = PLAIN.fullmatch(spec.sd or "")
        given = {*arrays, spec.sd} if is_constant else arrays
        named += [text for text in spec.roles.values() if text not in given]
    if named:
        raise InputError(
            f"Plain arrays have no column names, so {listed(named)} means nothing. Pass arrays, "
            "or a table."
        )
    spec.reading.refuse_for_arrays()
    source = open_arrays(X, y, arrays)
    if not source.is_sparse:
        limits.check_terms(source.width)
    if not source.width and not spec.intercept:
        raise InputError("X has no columns and there is no intercept, so there is nothing to fit.")
    if source.targets == 1:
        return Job(spec, source, matrix_design(source.width, spec.intercept))
    names = _names_of_targets(y, source.targets)
    return Job(spec, source, matrix_design(source.width, spec.intercept, names, drops_targets))


def _names_of_targets(y: Any, count: int) -> tuple[str, ...]:
    given = getattr(y, "column_names", getattr(y, "columns", ()))
    names = tuple(tidy(name) for name in given if isinstance(name, str))
    if not count or len(set(names)) < len(names):
        raise InputError("y must have at least one column, and each its own name.")
    return names if len(names) == count else _numbered_targets(count)


@lru_cache(maxsize=4)
def _numbered_targets(count: int) -> tuple[str, ...]:
    return tuple(f"y{number}" for number in range(count))


def _columns_of(y: Any) -> dict[str, Any]:
    """By the name that each has if it does not name itself."""
    if isinstance(y, list | tuple):
        y = as_array(y, "y") if y and hasattr(y[0], "__len__") and not isinstance(y[0], str) else y
    shape: Any = getattr(y, "shape", ())
    if len(shape) != 2 or shape[1] == 1:
        return {"y": y}
    names = _names_of_targets(y, shape[1])
    labels = getattr(y, "column_names", getattr(y, "columns", None))
    columns = y.T if labels is None else (y[label] for label in labels)
    return dict(zip(names, columns, strict=True))


def _table_job(spec: Spec, table: Source, data: Any, y: Any, arrays: dict[str, Any]) -> Job:
    request = y
    if not isinstance(y, str):
        targets = {
            _target_name(own, name, data, table): own for name, own in _columns_of(y).items()
        }
        request = " + ".join(map(ticked, targets)) if len(targets) > 1 else next(iter(targets))
        arrays = {**arrays, **targets}
    source = with_columns(table, arrays)
    roles = dict(bind_roles(spec.roles, source.names))
    where = {"where": roles.pop("where")} if "where" in roles else {}
    find_columns(source.names, wanted_by(where), source.name)
    design, notes = plan_design(
        source,
        request,
        spec.intercept,
        reserved=list(wanted_by(roles)),
        select=partial(select_rows, where.get("where")),
        selected_by=wanted_by(where),
        centre=spec.is_equivariant,
        every_level=spec.shrinks,
    )
    weighing = (own for role, own in roles.items() if own.depth and role not in (*OF_LEVELS, TIME))
    computing = {name for role in weighing for name in role.columns()}
    left_out = sorted(computing - {*design.inputs, *design.target_names})
    if design.blueprint.dot and left_out:
        text = f"The dot leaves out {listed(left_out)}, which the weights use. To fit it, name it."
        notes.append(Note(text, warns=True))
    has_dates = "time" in design.blueprint.kinds.values() or bool(where or spec.time or spec.by)
    has_dates = has_dates or any(each.date_part for factor in design.absorbed for each in factor)
    if spec.reading.date_format and not has_dates:
        raise InputError(
            f"No column in use has dates that are written as {quoted(spec.reading.date_format)}. "
            "Correct date_format, or leave it out."
        )
    if source.decimal == ",":
        spec = replace(spec, reading=replace(spec.reading, expects_decimal_commas=True))
    return Job(spec, source, design, tuple(notes))


def _target_name(y: Any, otherwise: str, data: Any, table: Source) -> str:
    """A series keeps its name. One of the frame's own columns takes that column's place."""
    library = library_of(y)
    if library in {"pandas", "polars"} and y.shape[1:] == (1,):
        y = y[y.columns[0]]
    name = None if hasattr(y, "numblocks") else getattr(y, "name", None)
    if isinstance(name, str) and name.strip():
        if loose(name) not in map(loose, table.names):
            return tidy(name)
        # 2 * frame.x is called x too, and must not hide that column.
        columns = list(getattr(data, "columns", ())) if library_of(data) == library else []
        if columns.count(name) == 1 and _is_same_series(data[name], y):
            return tidy(name)
    name = otherwise
    while name in map(loose, table.names):
        name += "_"
    return name


def _is_same_series(one: Any, other: Any) -> bool:
    if library_of(one) == "dask":  # which names each computation by its recipe
        return bool(one.simplify()._name == other.simplify()._name)  # noqa: SLF001
    return bool(one.equals(other))


def _with_settings_per_row(
    job: Job, per_row: dict[str, Any], data: Any, y: Any, others: dict[str, Any]
) -> Job:
    """Move a method's arrays into the source. Only the design shows which are one per row."""
    names, arrays = name_columns(per_row)
    check_alignment([data, y, *others.values(), *arrays.values()])
    spec = replace(job.spec, method=replace(job.spec.method, **names))
    return replace(job, spec=spec, source=with_columns(job.source, arrays))


def job_of_more_rows(
    spec: Spec, design: Design, data: Any, y: Any, keywords: Mapping[str, Any]
) -> Job:
    spec, reading, arrays = spec.for_update(keywords)
    pruning = _pruning(replace(spec, reading=reading), y, arrays)
    source, reader = matching_rows(design, data, y, arrays, reading, True, pruning)
    notes: tuple[Note, ...] = ()
    if learners := [learner.title() for learner in design.learners]:
        text = (
            f"An update keeps the knots, centres and scales of the first rows: {listed(learners)}."
        )
        notes = (Note(text),)
    return Job(spec, source, reader, notes, adds_rows=True, kept_design=design, pruning=pruning)


def update_job(earlier: Fit, data: Any, y: Any, keywords: Mapping[str, Any]) -> Job:
    earlier.check_adds_rows("updated")
    job = job_of_more_rows(earlier.spec, earlier.design, data, y, keywords)
    return replace(job, earlier=earlier.tally)
