"""Pairing what a caller passed with a design: a new one to fit, or a model's own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from plumbfit import limits
from plumbfit.design.base import Design
from plumbfit.design.matrix import MatrixDesign, matrix_design
from plumbfit.design.planning import ALL_OTHERS, names_in, plan_design
from plumbfit.design.table import Blueprint, TableDesign
from plumbfit.errors import InputError
from plumbfit.pipeline.options import Options
from plumbfit.sources.alignment import check_alignment, collected
from plumbfit.sources.batch import Reading, Source
from plumbfit.sources.libraries import library_of
from plumbfit.sources.memory import as_array, memory_table
from plumbfit.sources.names import loose, tidy
from plumbfit.sources.opening import open_arrays, open_table, with_columns
from plumbfit.words import counted, listed, quoted


class Inputs(NamedTuple):
    source: Source
    design: Design
    notes: tuple[str, ...] = ()


def new_inputs(
    data: Any,
    y: Any,
    intercept: bool,
    reserved: Iterable[str],
    arrays: dict[str, Any],
    reading: Reading,
    options: Options,
) -> Inputs:
    """`reserved` names the columns with a role, some of which may be among the `arrays`."""
    if y is None:
        raise InputError("Say what to fit: an array y, the name of a target column, or a formula.")
    reserved = list(reserved)
    y, arrays = _collected(data, y, arrays)
    expected = frozenset([y, *names_in(y)]) if isinstance(y, str) else frozenset()
    table = open_table(data, reading._replace(expected=expected) if expected else reading)
    if table is None:
        named = [y] if isinstance(y, str) else [name for name in reserved if name not in arrays]
        if named:
            raise InputError(
                f"Plain arrays have no column names, so {listed(named)} means nothing. Pass "
                "arrays, or a table."
            )
        reading.refuse_for_arrays()
        check_alignment([y, *arrays.values()])
        source = open_arrays(data, y, arrays)
        if library_of(data) != "scipy":
            limits.check_terms(source.width)
        if not source.width and not intercept:
            raise InputError(
                "X has no columns and there is no intercept, so there is nothing to fit."
            )
        return Inputs(source, matrix_design(source.width, intercept))
    if not isinstance(y, str):
        name = _target_name(y, data, table)
        y, arrays = name, {**arrays, name: y}
    check_alignment([data, *arrays.values()])
    table = with_columns(table, arrays)
    design, notes = plan_design(
        table, y, intercept, reserved, centre=options.is_plain, every_level=options.shrinks
    )
    return Inputs(table, design, tuple(notes))


def _collected(data: Any, y: Any, arrays: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return collected(y, data), {name: collected(array, data) for name, array in arrays.items()}


def _target_name(y: Any, data: Any, table: Source) -> str:
    """A series keeps its name. One of the frame's own columns takes that column's place."""
    if library_of(y) == "pandas" and y.shape[1:] == (1,):
        y = y.iloc[:, 0]
    elif library_of(y) == "polars" and y.shape[1:] == (1,):
        y = y.to_series()
    name = None if hasattr(y, "numblocks") else getattr(y, "name", None)
    if isinstance(name, str) and name.strip():
        if loose(name) not in map(loose, table.names):
            return tidy(name)
        # 2 * frame.x is called x too, and must not hide that column.
        if (
            library_of(data) == library_of(y)
            and list(getattr(data, "columns", ())).count(name) == 1
        ):
            own = data[name]
            if own.equals(y) if hasattr(own, "equals") else own._name == y._name:
                return tidy(name)
    name = "y"
    while name in map(loose, table.names):
        name += "_"
    return name


def matching_inputs(
    design: Design, data: Any, y: Any, arrays: dict[str, Any], reading: Reading, with_target: bool
) -> Inputs:
    """More rows for a fitted design: by name if both sides have names, else by position."""
    y, arrays = _collected(data, y, arrays)
    if isinstance(y, str):
        if not names_own_target(design, y):
            raise InputError(
                f"A model keeps its own formula, whose target is {quoted(design.target_name)}, so "
                f"leave out {quoted(y)}."
            )
        y = None
    if isinstance(design, TableDesign):
        reading = reading._replace(expected=frozenset(design.wanted(with_target)))
        if _is_one_row(data, design):
            data = {name: [cell] for name, cell in data.items()}
        unnamed = library_of(data) in {"pandas", "polars"} and getattr(data, "name", "") is None
        table = None if unnamed else open_table(data, reading)
        if table is None:
            reading.refuse(["encoding", "columns", "sheet"], "for files, not arrays")
            table = _named_by_position(design, data, reading)
    else:
        assert isinstance(design, MatrixDesign)
        table = open_table(data, reading)
        if table is None:
            if with_target and y is None:
                raise InputError("This model was fitted on arrays, so it needs both X and y.")
            reading.refuse_for_arrays()
            check_alignment([y, *arrays.values()])
            return Inputs(open_arrays(data, y, arrays), design)
        design = _numbered_columns(design, table, y is None and with_target)
    if y is not None:
        if len(targets := design.target.columns()) != 1:
            raise InputError(
                f"The target is computed from {listed(targets)}, so pass one table that has them."
            )
        arrays = {**arrays, targets[0]: y}
    check_alignment([data, *arrays.values()])
    return Inputs(with_columns(table, arrays), design)


def names_own_target(design: Design, request: str) -> bool:
    """Whether `request` is a design's formula or its target, spaces and letter case aside."""
    own = [design.target_name]
    if isinstance(design, TableDesign):
        own += [design.blueprint.text, f"{design.target_name} {design.blueprint.text}"]
    return loose(request).replace(" ", "") in [loose(text).replace(" ", "") for text in own]


def _is_one_row(data: Any, design: TableDesign) -> bool:
    """Whether this is a pandas series whose index holds the columns' names, as `iloc[0]` gives."""
    if library_of(data) != "pandas" or data.ndim != 1 or not hasattr(data, "iloc"):
        return False
    inputs = set(map(loose, design.inputs))
    if not inputs or data.index.dtype.kind != "O" or {loose(str(data.name))} == inputs:
        return False
    return inputs <= {loose(str(label)) for label in data.index}


def _named_by_position(design: TableDesign, data: Any, reading: Reading) -> Source:
    array = (
        data.toarray()
        if library_of(data) == "scipy" and data.shape[1] == len(design.inputs)
        else as_array(data, "X")
    )
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or array.shape[1] != len(design.inputs):
        raise InputError(
            f"The model takes {counted(len(design.inputs), 'column')}, {listed(design.inputs)}, "
            f"but these rows have the shape {np.shape(array)}. Pass a table, or one column for "
            "each in that order."
        )
    return memory_table(
        dict(zip(design.inputs, array.T, strict=True)) or {"": np.zeros(len(array))}, reading
    )


def _numbered_columns(design: MatrixDesign, table: Source, needs_target: bool) -> TableDesign:
    """A table's columns as the features of a model that was fitted on arrays."""
    names = design.terms({}).names
    if not set(names) <= set(table.names):
        others = {*table.index_names, *(["y"] if needs_target else [])}
        names = tuple(name for name in table.names if name not in others)
    if len(names) != design.width:
        raise InputError(
            f"The model was fitted on an array of {counted(design.width, 'column')}, but "
            f"{table.name} has {len(names):,}. Pass just those, in the same order, or name them "
            "x0, x1 and so on."
        )
    if len(set(names)) < len(names):
        raise InputError(f"A column name is repeated in {table.name}. Give each its own name.")
    target = "y" if needs_target else "<y>"
    blueprint = Blueprint(
        ALL_OTHERS,
        target,
        names,
        design.intercept,
        dict.fromkeys((*names, target), "number"),
        {},
        {},
    )
    return TableDesign(blueprint, blueprint.formula())
