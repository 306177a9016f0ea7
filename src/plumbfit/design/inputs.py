"""Reading what expressions and categories need from a batch: numbers, labels and the calendar."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from plumbfit.design.base import Values
from plumbfit.design.formula.evaluation import Learned, Scope
from plumbfit.design.formula.expressions import COMPARISONS, DATE_PARTS, Category, Expression
from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.calendar import LEVELS_OF_PART
from plumbfit.sources.cells.meaning import canonical_label, read_labels, read_numbers
from plumbfit.sources.cells.spellings import TRUTH
from plumbfit.sources.columns import DURATION, Numbers, Text
from plumbfit.words import quoted

_MICROSECONDS_PER_HOUR = 3600 * 10**6
_THURSDAY = 3  # 1970-01-01, with Monday as 0


def scope_of(values: Values, learned: Learned) -> Scope:
    numbers: dict[str, Any] = {
        name: column.values if column.low is None else Extended(np.stack(column.parts))
        for name, column in values.numbers.items()
    }
    return Scope(numbers, values.derived, learned)


def derived_parts(expressions: Iterable[Expression]) -> list[Expression]:
    computed = (expression for expression in expressions if expression.depth)
    return list(dict.fromkeys(p for each in computed for p in each.walk() if p.is_derived))


def _date_part(batch: Batch, name: str, part: str) -> Array:
    """By the clock of the time zone that each value was written in."""
    times = batch.column(name, as_labels=True) if batch.is_typed(name) else None
    if not isinstance(times, Numbers) or not times.is_time:
        times = read_numbers(batch, name, "time")
    missing = times.missing()
    if times.unit == DURATION and part != "hour":
        raise InputError(f"Column {quoted(name)} holds times with no date, so it has no {part}.")
    # Rounding must not turn three o'clock into a moment before it.
    days = np.floor(np.where(missing, 0, times.values))
    rest = np.where(missing, 0, times.values - days + sum(times.parts[1:]))
    rest = rest if times.zone is None else rest + times.zone
    hours = (
        24 * days.astype(np.int64)
        + np.rint(rest * 864e8).astype(np.int64) // _MICROSECONDS_PER_HOUR
    )
    if part == "hour":
        numbers = hours % 24
    elif part == "weekday":
        numbers = (hours // 24 + _THURSDAY) % 7 + 1
    else:
        months = (hours // 24).astype("M8[D]").astype("M8[M]").astype(np.int64)
        numbers = months % 12 + 1 if part == "month" else months // 12 + 1970
    return np.where(missing, np.nan, numbers)


def read_derived(batch: Batch, part: Expression) -> Array:
    [name] = part.columns()
    if part.operation in DATE_PARTS:
        return _date_part(batch, name, part.operation)
    labels = read_labels(batch, name)
    text = canonical_label(part.operands[1].operands[0], []) or ""
    spellings = {text.lower(), text.upper(), text.title()} if text.lower() in TRUTH else {text}
    holds = [(label in spellings) == (part.operation == "==") for label in labels.labels]
    answers: Array = np.array([*holds, np.nan])[labels.codes]
    return answers


def read_category(batch: Batch, category: Category) -> Text:
    if not category.date_part:
        return read_labels(batch, category.column)
    numbers = _date_part(batch, category.column, category.date_part)
    if category.date_part not in LEVELS_OF_PART:
        years, codes = np.unique(
            np.nan_to_num(numbers, nan=-1).astype(np.int64), return_inverse=True
        )
        labels = [None if year < 0 else str(year) for year in years]
        return Text(codes, [], categorical=True).relabelled(labels)
    first, levels = LEVELS_OF_PART[category.date_part]
    codes = np.nan_to_num(numbers - first, nan=-1).astype(np.int64)
    return Text(codes, list(levels), categorical=True, declared=True)


def check_comparisons(expression: Expression, is_date: Callable[[str], bool]) -> None:
    """A date is a number of days, so comparing it with a year would be wrong in silence."""
    for part in expression.walk():
        if part.operation not in COMPARISONS or part.is_derived:
            continue
        for column, other in part.operands, part.operands[::-1]:
            if column.name is None or other.operation not in ("number", "date"):
                continue
            if is_date(column.name) and other.operation == "number":
                raise InputError(
                    f"Column {quoted(column.name)} holds dates. Compare it with one, as in "
                    f"'2024-01-31', or write year({column.source()})."
                )
            if not is_date(column.name) and other.operation == "date":
                raise InputError(
                    f"Column {quoted(column.name)} does not hold dates, so it cannot be compared "
                    f"with {other.spelled()}."
                )


def gaps_in(derived: Mapping[Expression, Array]) -> dict[str, Array]:
    """Which rows are missing, by column."""
    return {part.columns()[0]: np.isnan(values) for part, values in derived.items()}
