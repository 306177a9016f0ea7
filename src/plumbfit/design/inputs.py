"""Reading what expressions and categories need from a batch: numbers, labels and the calendar."""

import datetime
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from plumbfit.design.base import Values
from plumbfit.design.formula.evaluation import Learned, Scope
from plumbfit.design.formula.expressions import COMPARISONS, DATE_PARTS, Category, Expression
from plumbfit.errors import InputError
from plumbfit.moments.keys import Keys
from plumbfit.moments.periods import Times
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.calendar import LEVELS_OF_PART
from plumbfit.sources.cells.keys import keys_of_levels, read_keys
from plumbfit.sources.cells.meaning import (
    canonical_label,
    read_labels,
    read_numbers,
    read_numbers_or_times,
)
from plumbfit.sources.cells.numerals import PLAIN
from plumbfit.sources.cells.spellings import TRUTH
from plumbfit.sources.columns import DURATION, Numbers, Text
from plumbfit.words import quoted

_MICROSECONDS_PER_HOUR = 3600 * 10**6
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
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


def _read_dates(batch: Batch, name: str) -> Numbers:
    times = batch.column(name, as_labels=True) if batch.is_typed(name) else None
    if isinstance(times, Numbers) and not times.is_time and not times.missing().all():
        raise InputError(f"Column {quoted(name)} does not hold dates, but is used as if it did.")
    is_read = isinstance(times, Numbers) and times.is_time
    return cast(Numbers, times) if is_read else read_numbers(batch, name, "time")


def _ticks(times: Numbers, on_own_clock: bool) -> tuple[Array, Array]:
    """(the nearest microsecond from 1970, the nanoseconds from that), with 0 for missing.

    A value's own clock is that of the zone that it was written in.
    """
    days = np.floor(times.values)
    rest = times.values - days + sum(times.parts[1:])
    if on_own_clock and times.zone is not None:
        rest += times.zone
    if (missing := times.missing()).any():
        days[missing] = rest[missing] = 0.0
    # Rounding must not turn three o'clock into a moment before it.
    microseconds = np.rint(rest * 864e8)
    whole = days.astype(np.int64) * (24 * _MICROSECONDS_PER_HOUR) + microseconds.astype(np.int64)
    return whole, np.rint(rest * 864e11 - 1000 * microseconds)


def _microseconds(batch: Batch, name: str, on_own_clock: bool) -> tuple[Array, Numbers]:
    times = _read_dates(batch, name)
    return _ticks(times, on_own_clock)[0], times


def microseconds_of(moment: datetime.datetime) -> int:
    since = moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH
    return since // datetime.timedelta(microseconds=1)


def _compared_with_date(batch: Batch, name: str, operation: str, text: str) -> Array:
    moment = datetime.datetime.fromisoformat(text)
    microseconds, times = _microseconds(batch, name, on_own_clock=moment.tzinfo is None)
    if times.unit == DURATION:
        raise InputError(f"Column {quoted(name)} does not hold dates, but times with no date.")
    holds = COMPARISONS[operation](microseconds, microseconds_of(moment))
    return np.where(times.missing(), np.nan, holds)


def _date_part(batch: Batch, name: str, part: str) -> Array:
    microseconds, times = _microseconds(batch, name, on_own_clock=True)
    if times.unit == DURATION and part != "hour":
        raise InputError(f"Column {quoted(name)} holds times with no date, so it has no {part}.")
    hours = microseconds // _MICROSECONDS_PER_HOUR
    if part == "hour":
        numbers = hours % 24
    elif part == "weekday":
        numbers = (hours // 24 + _THURSDAY) % 7 + 1
    else:
        months = (hours // 24).astype("M8[D]").astype("M8[M]").astype(np.int64)
        numbers = months % 12 + 1 if part == "month" else months // 12 + 1970
    return np.where(times.missing(), np.nan, numbers)


def read_derived(batch: Batch, part: Expression) -> Array:
    [name] = part.columns()
    if part.operation in DATE_PARTS:
        return _date_part(batch, name, part.operation)
    if part.operands[1].operation == "date":
        return _compared_with_date(batch, name, part.operation, part.operands[1].operands[0])
    labels = read_labels(batch, name)
    text = canonical_label(part.operands[1].operands[0], []) or ""
    column = batch.column(name) if batch.is_typed(name) and labels.labels else None
    if isinstance(column, Numbers) and not column.is_time and not PLAIN.fullmatch(text):
        raise InputError(
            f"Column {quoted(name)} of {batch.conventions.name} holds numbers, but is compared "
            f"with the label {quoted(text)}. Give it labels, or compare it with a number."
        )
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


def read_factor(batch: Batch, category: Category) -> Keys:
    if not category.date_part:
        return read_keys(batch, category.column)
    column = read_category(batch, category)
    return replace(keys_of_levels(column.labels), codes=column.codes)


def read_times(batch: Batch, name: str) -> Times:
    """Of the column that orders the rows."""
    try:
        column = read_numbers_or_times(batch, name)
    except InputError as error:
        problem = str(error).partition(". If ")[0].removesuffix(".")
        raise InputError(
            f"{problem}. A time is a number or a date. Say how others are written, as in "
            'date_format="%Ym%m", or compute one, as in time="4 * year + quarter".'
        ) from None
    if not column.is_time:
        values = column.values.astype(np.float64, copy=False)
        for row in np.flatnonzero(np.abs(values) >= 2**53)[:1]:
            problem = "which is too large to count periods by. Give it as a date."
            raise batch.error(name, int(row), values[row], problem)
        return Times(values)
    if getattr(getattr(batch.raw[name], "type", None), "tz", None):  # its zone takes another look
        column = _read_dates(batch, name)
    microseconds, nanoseconds = _ticks(column, on_own_clock=False)
    values = clock = np.where(column.missing(), np.nan, microseconds)
    if column.zone is not None:
        clock = np.where(column.missing(), np.nan, _ticks(column, on_own_clock=True)[0])
    return Times(values, clock, nanoseconds if nanoseconds.any() else None)


def check_comparisons(expression: Expression, is_date: Callable[[str], bool]) -> None:
    """A date is a number of days, so comparing it with a year would be wrong in silence."""
    for part in expression.walk():
        if part.operation not in COMPARISONS or part.is_derived:
            continue
        for column, other in part.operands, part.operands[::-1]:
            is_dated = column.name is not None and is_date(column.name)
            if is_dated and not any(map(is_date, other.numeric_columns())):
                raise InputError(
                    f"Column {quoted(column.name)} holds dates. Compare it with one between "
                    f"quotes, as in '2024-01-31', or write year({column.source()})."
                )


def gaps_in(derived: Mapping[Expression, Array]) -> dict[str, Array]:
    """Which rows are missing, by column."""
    return {part.columns()[0]: np.isnan(values) for part, values in derived.items()}
