"""Opening more rows for a fitted design: by name if both sides have names, else by position."""

from typing import Any

import numpy as np

from plumbfit.design.base import Design
from plumbfit.design.planning import design_of_numbers
from plumbfit.design.table import TableDesign
from plumbfit.errors import InputError
from plumbfit.sources.alignment import aligned, has_index
from plumbfit.sources.batch import Source
from plumbfit.sources.file_sets import Picker
from plumbfit.sources.files import is_path
from plumbfit.sources.libraries import library_of
from plumbfit.sources.memory import as_array, memory_table
from plumbfit.sources.names import loose
from plumbfit.sources.opening import open_arrays, open_table, with_columns
from plumbfit.sources.reading import Reading
from plumbfit.words import counted, listed, quoted


def matching_rows(
    design: Design,
    data: Any,
    y: Any,
    arrays: dict[str, Any],
    reading: Reading,
    with_target: bool,
    picker: Picker | None = None,
) -> tuple[Source, Design]:
    """The source, and the design that reads it: the given one, or its like for a table."""
    if isinstance(y, str):
        if not is_own_request(design, y):
            raise InputError(
                f"A model keeps its own formula, whose target is {quoted(design.target_name)}, so "
                f"leave out {quoted(y)}."
            )
        y = None
    data, y, arrays = aligned(
        np.array([data]) if np.isscalar(data) and not is_path(data) else data, y, arrays
    )
    if isinstance(design, TableDesign):
        expected = [*(design.target.columns() if with_target else ()), *design.wanted(with_target)]
        expected = [design.lags[name].column if name in design.lags else name for name in expected]
        table = _open_by_name(design, data, reading.expecting(expected), picker)
    elif opened := open_table(data, reading):
        if with_target and len(design.targets) > 1:
            raise InputError("These models were fitted on arrays, so they need the arrays X and y.")
        table = opened
        design = _numbered_columns(design, table, needs_target=y is None and with_target)
    else:
        if with_target and y is None:
            raise InputError("This model was fitted on arrays, so it needs both X and y.")
        reading.refuse_for_arrays()
        return open_arrays(data, y, arrays), design
    if y is not None:
        if len(design.targets) > 1:
            raise InputError(f"Pass one table that has the targets, {listed(design.target_names)}.")
        if len(targets := design.target.columns()) != 1:
            raise InputError(
                f"The target is computed from {listed(targets)}, so pass one table that has them."
            )
        arrays = {**arrays, targets[0]: y}
    return with_columns(table, arrays), design


def is_own_request(design: Design, request: str) -> bool:
    """Whether `request` is a design's formula or its target, spaces and letter case aside."""
    own = design.target_name, design.formula, f"{design.target_name} {design.formula}"
    return loose(request).replace(" ", "") in [loose(text).replace(" ", "") for text in own]


def _open_by_name(
    design: TableDesign, data: Any, reading: Reading, picker: Picker | None
) -> Source:
    if _is_one_row(data, design):
        data = {name: [cell] for name, cell in data.items()}
    unnamed = library_of(data) in {"pandas", "polars"} and getattr(data, "name", "") is None
    table = None if unnamed else open_table(data, reading, picker)
    return table or _named_by_position(design, data, reading)


def _is_one_row(data: Any, design: TableDesign) -> bool:
    """Whether this is a pandas series whose index holds the columns' names, as `iloc[0]` gives."""
    if not has_index(data) or data.ndim != 1:
        return False
    inputs = set(map(loose, design.inputs))
    if not inputs or data.index.dtype.kind != "O" or {loose(str(data.name))} == inputs:
        return False
    return inputs <= {loose(str(label)) for label in data.index}


def _named_by_position(design: TableDesign, data: Any, reading: Reading) -> Source:
    reading.refuse_unless(())
    if design.lags:
        raise InputError("This model has lags, so its rows must be a table with named columns.")
    is_sparse = library_of(data) == "scipy"
    array: Any = data if is_sparse else as_array(data, "X")
    if array.shape[1:] == (design.blueprint.array_width,):  # all the columns of the larger model
        places = [int(name.removeprefix("x")) for name in design.inputs]
        array = (array.tocsc() if is_sparse else array)[:, places]
    if is_sparse and array.shape[1:] == (len(design.inputs),):
        array = array.toarray()
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or array.shape[1] != len(design.inputs):
        raise InputError(
            f"The model takes {counted(len(design.inputs), 'column')}, {listed(design.inputs)}, "
            f"but these rows have the shape {array.shape}. Pass a table, or one column for "
            "each in that order."
        )
    return memory_table(
        dict(zip(design.inputs, array.T, strict=True)) or {"": np.zeros(len(array))}, reading
    )


def _numbered_columns(design: Design, table: Source, needs_target: bool) -> TableDesign:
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
    return design_of_numbers(names, target, design.intercept)
