"""Columns that describe rows rather than enter the model: weights, clusters, noise, `where`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from plumbfit.design.base import Values
from plumbfit.design.formula.arithmetic import parse_expression
from plumbfit.design.formula.evaluation import rounded
from plumbfit.design.formula.expressions import DATE_PARTS, Category, Expression
from plumbfit.design.formula.grammar import constants_beside
from plumbfit.design.inputs import (
    check_comparisons,
    derived_parts,
    read_derived,
    read_factor,
    read_times,
    scope_of,
)
from plumbfit.errors import InputError
from plumbfit.moments.keys import Keys, crossed
from plumbfit.moments.passes import CLUSTERS, GROUPS, PANEL, TIME
from plumbfit.moments.periods import Times
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch, Wanted
from plumbfit.sources.cells.meaning import read_numbers, read_numbers_or_times
from plumbfit.sources.columns import DURATION
from plumbfit.sources.names import loose, tidy
from plumbfit.words import quoted

Roles = Mapping[str, Expression]
_COMPUTABLE = "weights", "frequencies", "sd", "where", TIME
OF_LEVELS = *CLUSTERS, *GROUPS, PANEL
_ARRAY = re.compile(r"<\w+>")
_NAME = re.compile(r"<\w+>|[^\W\d][\w ]*")


def bind_roles(given: Mapping[str, str], names: Sequence[str]) -> Roles:
    """Each is a column if the table has one of that name, and otherwise an expression."""
    roles = {}
    for role, text in given.items():
        roles[role] = Expression.column(text)
        is_name = (_ARRAY if role == "where" else _NAME).fullmatch(text)
        if is_name or loose(text) in map(loose, names):
            continue
        if role in _COMPUTABLE:
            roles[role] = parse_expression(text, constants_beside(text, names), role)
        elif role in OF_LEVELS:
            roles[role] = reduce(partial(Expression.of, "^"), _crossing(role, text))
    return roles


def _crossing(role: str, text: str) -> Iterator[Expression]:
    """As in state:year(date)."""
    if re.search("[+,~]", text):
        aim, name = ("group by two", "by") if role in GROUPS else ("cluster in two ways", "cluster")
        raise InputError(
            f"There is no column {quoted(text)}. To {aim}, write {name}=['a', 'b'] or give "
            f"--{name} twice. For one level per combination, write a:b."
        )
    for part in map(tidy, re.split("[:^]", text)):
        is_date_part = part.partition("(")[0] in DATE_PARTS and "(" in part
        yield parse_expression(part, (), role) if is_date_part else Expression.column(part)


def wanted_by(roles: Roles) -> Wanted:
    wanted: dict[str, bool] = {}
    for role, expression in roles.items():
        for part in expression.walk():
            if part.name is not None or part.is_derived:
                [name] = part.columns()
                wanted[name] = wanted.get(name) or part.is_derived or role in (*OF_LEVELS, TIME)
    return wanted


def _computed(expression: Expression, batch: Batch) -> tuple[Array, Array]:
    """(its value on each row, whether any of the row's columns is missing)."""
    numbers = {name: read_numbers_or_times(batch, name) for name in expression.numeric_columns()}
    derived = {part: read_derived(batch, part) for part in derived_parts([expression])}
    gaps = [*(column.missing() for column in numbers.values()), *map(np.isnan, derived.values())]
    if not any(gap.all() for gap in gaps):  # an empty column shows no type
        check_comparisons(expression, lambda n: numbers[n].is_time and numbers[n].unit != DURATION)
    with np.errstate(all="ignore"):
        values = scope_of(Values(batch.rows, numbers, {}, None, derived), {}).evaluate(expression)
    missing = np.logical_or.reduce([np.zeros(batch.rows, bool), *gaps])
    return np.broadcast_to(rounded(values), batch.rows), missing


def _faults(role: str, values: Array) -> tuple[Array, str]:
    """(the rows that break the role's rule, that rule)."""
    if role == "where":
        return (values != 0) & (values != 1) & (values == values), "where must be true or false"
    if role == "sd":
        return (values < 1e-150) | (values > 1e150), "sd must be above 0, and finite"
    faulty = (values < 0) | (values == np.inf)
    if role != "frequencies":
        return faulty, f"{role} must be finite and not negative"
    faulty |= (values > np.floor(values)) | (values > 2**53)
    return (
        faulty,
        "frequencies must be whole numbers and not negative; for other weights use weights",
    )


def missing_in(values: Any) -> Array:
    """Of what `read_role` gives."""
    missing: Array = np.isnan(values) if isinstance(values, np.ndarray) else values.missing()
    return missing


def read_role(role: str, expression: Expression, batch: Batch, allows_missing: bool) -> Any:
    """`Keys` for clusters and units, `Times`, or else numbers with NaN for missing."""
    if role != TIME and role not in OF_LEVELS:
        return _read_numbers(role, expression, batch, allows_missing)
    values: Any
    if role != TIME:
        values = crossed([read_factor(batch, each) for each in crossed_columns(expression)])
    elif expression.name is None:
        values = Times(np.array(_computed(expression, batch)[0], np.float64))
    else:
        values = read_times(batch, expression.name)
    for row in () if allows_missing else np.flatnonzero(values.missing())[:1]:
        raise InputError(
            f"{quoted(title_of(expression))} holds nan at {batch.place(int(row))}, but every row "
            f"needs a {'unit' if role == PANEL else 'group' if role in GROUPS else role}."
        )
    return values


def crossed_columns(role: Expression) -> list[Category]:
    """Of a role whose values are levels."""
    if role.operation == "^":
        return [column for operand in role.operands for column in crossed_columns(operand)]
    return [Category(role.columns()[0], date_part=role.operation * role.is_derived)]


def crossed_roles(values: Mapping[str, Any], roles: Sequence[str]) -> Keys | None:
    """A level for each combination, in those of the roles that are there."""
    own = [values[role] for role in roles if role in values]
    return crossed(own) if own else None


def _read_numbers(role: str, expression: Expression, batch: Batch, allows_missing: bool) -> Array:
    gaps = None
    if expression.name is None:
        values, gaps = _computed(expression, batch)
    else:
        values = read_numbers(batch, expression.name, "number").values
    values = np.require(values, np.float64, ["C", "W"])
    faulty, rule = _faults(role, values)
    if not allows_missing:
        faulty |= np.isnan(values)
    elif gaps is not None:  # undefined, though nothing is missing
        faulty |= np.isnan(values) & ~gaps
    if faulty.any():
        row = int(np.argmax(faulty))
        raise InputError(
            f"{quoted(title_of(expression))} holds {values[row].real:g} at {batch.place(row)}, "
            f"but {rule}."
        )
    return values


def unmatched_labels(where: Expression, batch: Batch) -> tuple[str, ...]:
    """Each label in a condition that no row has, as its comparison."""
    compared = (p for p in derived_parts([where]) if p.operands[-1].operation == "text")
    equalities = dict.fromkeys(Expression.of("==", *part.operands) for part in compared)
    return tuple(
        each.spelled() for each in equalities if not (read_derived(batch, each) == 1).any()
    )


def title_of(role: Expression) -> str:
    return role.spelled() if role.name is None else role.name.strip("<>")


def precision_weights(extras: Mapping[str, Array]) -> Array | None:
    return 1 / extras["sd"] ** 2 if "sd" in extras else extras.get("weights")


def row_weights(extras: Mapping[str, Array]) -> Array | None:
    """Precision weights times frequencies."""
    weights = precision_weights(extras)
    frequencies = extras.get("frequencies")
    if weights is None or frequencies is None:
        return frequencies if weights is None else weights
    product: Array = weights * frequencies
    return product


def row_log_weights(extras: Mapping[str, Array]) -> Array | None:
    """ln w, whose sum the likelihood needs and the moments lack."""
    weights = precision_weights(extras)
    if weights is None:
        return None
    logs: Array = np.log(weights)
    return logs * extras["frequencies"] if "frequencies" in extras else logs


def log_weights(extras: Mapping[str, Array]) -> float:
    logs = row_log_weights(extras)
    return 0.0 if logs is None else float(logs.sum())
