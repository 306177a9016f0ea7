"""Columns that describe rows rather than enter the model: weights, clusters, noise, `where`."""

import re
from collections.abc import Mapping, Sequence
from hashlib import blake2b

import numpy as np

from plumbfit.design.base import Values
from plumbfit.design.formula.arithmetic import parse_expression
from plumbfit.design.formula.evaluation import rounded
from plumbfit.design.formula.expressions import Expression
from plumbfit.design.formula.grammar import constants_beside
from plumbfit.design.inputs import check_comparisons, derived_parts, read_derived, scope_of
from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch, Wanted
from plumbfit.sources.cells.meaning import read_labels, read_numbers, read_numbers_or_times
from plumbfit.sources.cells.numerals import PLAIN, number_label
from plumbfit.sources.columns import DURATION, Numbers
from plumbfit.sources.names import loose
from plumbfit.words import quoted

Roles = Mapping[str, Expression]
_COMPUTABLE = "weights", "frequencies", "sd", "where"
_ARRAY = re.compile(r"<\w+>")
_NAME = re.compile(r"<\w+>|[^\W\d][\w ]*")


def bind_roles(given: Mapping[str, str], names: Sequence[str]) -> Roles:
    """Each is a column if the table has one of that name, and otherwise an expression."""
    roles = {}
    for role, text in given.items():
        roles[role] = Expression.column(text)
        is_name = (_ARRAY if role == "where" else _NAME).fullmatch(text)
        if role in _COMPUTABLE and not is_name and loose(text) not in map(loose, names):
            roles[role] = parse_expression(text, constants_beside(text, names), role)
    return roles


def wanted_by(roles: Roles) -> Wanted:
    wanted: dict[str, bool] = {}
    for role, expression in roles.items():
        for part in expression.walk():
            if part.name is not None or part.is_derived:
                [name] = part.columns()
                wanted[name] = wanted.get(name) or part.is_derived or role == "cluster"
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


def read_role(role: str, expression: Expression, batch: Batch, allows_missing: bool) -> Array:
    """One value per row, with NaN for missing."""
    name = expression.name
    gaps = None
    if role == "cluster" and name is not None:
        values = _cluster_keys(batch, name)
        faulty, rule = np.zeros(batch.rows, bool), "every row needs a cluster"
    else:
        if name is None:
            values, gaps = _computed(expression, batch)
        else:
            values = read_numbers(batch, name, "number").values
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


def _cluster_keys(batch: Batch, name: str) -> Array:
    """A number for each row that is equal within a cluster, however a batch happens to type it."""
    column = batch.column(name, as_labels=True)
    plain = (
        isinstance(column, Numbers)
        and not column.is_time
        and batch.conventions.reading.missing is None
    )
    if plain and isinstance(column, Numbers) and not (np.abs(column.values) >= 2**53).any():
        return column.values.astype(np.float64, copy=False)
    labels = read_labels(batch, name)
    return np.array([*map(_key, labels.labels), np.nan])[labels.codes]


def _key(label: str) -> complex:
    """The label's own number if it is one; otherwise a 104-bit digest."""
    if PLAIN.fullmatch(label) and abs(float(label)) < 2**53 and label == number_label(float(label)):
        return float(label)
    digest = int.from_bytes(blake2b(label.encode(errors="surrogatepass"), digest_size=13).digest())
    return complex(digest >> 52, digest % 2**52 + 1)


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


def log_weights(extras: Mapping[str, Array]) -> float:
    """Σ ln w, which the likelihood needs and the moments lack."""
    weights = precision_weights(extras)
    if weights is None:
        return 0.0
    logs = np.log(weights)
    return float((logs * extras["frequencies"] if "frequencies" in extras else logs).sum())
