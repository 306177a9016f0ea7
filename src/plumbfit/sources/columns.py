"""The two forms that every column takes, and how NumPy and Arrow arrays become them."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, cast

import numpy as np

from plumbfit.moments.precision import FLOAT32_PRECISION, FLOAT64_PRECISION
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended

DURATION = "lengths of time"  # the unit of times that have no date
_KERNEL_TYPES = np.dtype(np.float64), np.dtype(np.float32)
_PRECISION_BY_SIZE = {2: 2.0**-10, 4: FLOAT32_PRECISION}
_TICKS_PER_DAY = {"D": 1, "s": 86_400, "ms": 86_400_000, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


@dataclass(slots=True)
class Numbers:
    """Float64 or float32 values, with NaN for missing. Times count days from 1970-01-01."""

    values: Array
    low: Array | None = None  # the digits that one float64 cannot hold
    precision: float = FLOAT64_PRECISION
    is_time: bool = False
    unit: str = ""
    zone: Array | None = None  # for times: how many days each row's own clock is ahead of UTC

    @classmethod
    def exactly(cls, values: Extended) -> Numbers:
        low = np.nan_to_num(values.parts[1], copy=False)
        return cls(values.high, low if low.any() else None, 0.0)

    @property
    def parts(self) -> list[Array]:
        """One or two arrays, which sum to the values."""
        return [self.values] if self.low is None else [self.values, self.low]

    def missing(self) -> Array:
        missing: Array = np.isnan(self.values)
        return missing

    def without(self, missing: Array) -> Numbers:
        return (
            replace(self, values=np.where(missing, np.nan, self.values)) if missing.any() else self
        )

    def take(self, rows: Array) -> Numbers:
        low, zone = (None if array is None else array[rows] for array in (self.low, self.zone))
        return replace(self, values=self.values[rows], low=low, zone=zone)


@dataclass(slots=True)
class Text:
    """Each row's position in `labels`, or -1 for missing."""

    codes: Array
    labels: list[str]
    categorical: bool = False  # its type says so, whatever the labels look like
    declared: bool = False  # the labels' order is meant

    @classmethod
    def of(cls, cells: Iterable[str | None]) -> Text:
        index: dict[str, int] = {}
        codes = [-1 if cell is None else index.setdefault(cell, len(index)) for cell in cells]
        return cls(np.array(codes, np.int64), list(index))

    def missing(self) -> Array:
        return self.codes < 0

    def take(self, rows: Array) -> Text:
        return replace(self, codes=self.codes[rows])

    def counts(self) -> Array:
        return np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]

    def relabelled(self, labels: list[str | None]) -> Text:
        """With each label replaced; equal ones merge, and None means missing."""
        if labels == self.labels:
            return self
        merged = Text.of(labels)
        return replace(self, codes=np.append(merged.codes, -1)[self.codes], labels=merged.labels)


@dataclass(slots=True)
class Coded(Text):
    """Labels that stand for numbers, which arithmetic and conditions use."""

    numbers: Array = field(default_factory=lambda: np.zeros(0))  # for each row
    named: int = 0  # how many of the labels were given, and are not just their numbers

    def take(self, rows: Array) -> Coded:
        return replace(self, codes=self.codes[rows], numbers=self.numbers[rows])


Column = Numbers | Text


class Unread:
    """A raw column that holds its `text`, and may have worked out more."""

    text: Any


def is_arrow_text(raw: Any) -> bool:
    return str(getattr(raw, "type", "")) in {"string", "large_string", "string_view"}


def to_column(raw: Any, as_labels: bool = False) -> Column:
    """From a NumPy or Arrow array. Raises TypeError for a type that is none of a model's."""
    raw = raw.text if isinstance(raw, Unread) else raw
    if isinstance(raw, Numbers | Text):
        return raw
    if isinstance(raw, np.ndarray):
        return _from_numpy(raw)
    if as_labels and hasattr(raw.type, "scale"):  # long decimals would merge as floats
        return to_categories(raw)
    column = _from_arrow(raw)
    if as_labels and getattr(raw.type, "tz", None) and isinstance(column, Numbers):
        from pyarrow.compute import local_timestamp

        local = cast(Numbers, _from_arrow(local_timestamp(raw)))
        column.zone = np.round((local.values - column.values) * 86_400) / 86_400
    return column


def take_rows(raw: Any, rows: Array) -> Any:
    """From a raw column of any kind."""
    raw = raw.text if isinstance(raw, Unread) else raw
    if isinstance(raw, Numbers | Text):
        return raw.take(rows)
    if not hasattr(raw, "type"):
        return raw[rows]
    import pyarrow as pa

    raw = raw.cast(pa.large_string()) if pa.types.is_string_view(raw.type) else raw
    return raw.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]))


def to_categories(array: Any) -> Text:
    """From an Arrow array of any type."""
    return _from_dictionary(in_one_piece(array).dictionary_encode())


def is_usable_in_place(raw: Any) -> bool:
    """Whether kernels can read a raw column as it stands."""
    return isinstance(raw, np.ndarray) and raw.dtype in _KERNEL_TYPES


def unwrapped(array: Any) -> Any:
    """An Arrow array of floats as a NumPy view, if it is in one piece and has no nulls."""
    dtype = {"double": np.float64, "float": np.float32}.get(str(array.type))
    chunks = getattr(array, "chunks", [array])
    return (
        arrow_values(chunks[0], dtype)
        if dtype and len(chunks) == 1 and not array.null_count
        else array
    )


def arrow_integers(raw: Any) -> Any:
    """An Arrow array of whole numbers with no nulls as NumPy's. Any other column stays as it is."""
    kind = str(getattr(raw, "type", ""))
    is_whole = kind.removeprefix("u").removeprefix("int").isdigit()
    return arrow_values(in_one_piece(raw), kind) if is_whole and not raw.null_count else raw


def precision_of(floats: Array) -> float:
    return _PRECISION_BY_SIZE.get(floats.itemsize, FLOAT64_PRECISION)


def to_numbers(array: Array) -> Numbers:
    """From numbers or booleans of any shape. Float64 and float32 are not copied."""
    kind = array.dtype.kind
    size = array.itemsize
    if kind == "f" and size <= 8:
        usable = size >= 4 and array.dtype.isnative
        values = array if usable else array.astype(np.float64)
        return Numbers(values, None, precision_of(array))
    values = array.astype(np.float64)
    if kind == "f" or (size == 8 and max(values.max(initial=0), -values.min(initial=0)) >= 2**53):
        with np.errstate(invalid="ignore"):
            return Numbers.exactly(Extended.of(array))
    return Numbers(values, None, 0.0)


def _booleans(values: Array) -> Text:
    return Text(values.astype(np.int64), ["False", "True"], categorical=True)


def _days(ticks: Array, per_day: int, dated: bool) -> Numbers:
    if (ticks % per_day).any():
        days = Numbers.exactly(Extended.of(ticks) / float(per_day))
    else:
        days = Numbers((ticks // per_day).astype(np.float64), None, 0.0)
    return replace(days, is_time=True, unit="" if dated else DURATION)


def _from_numpy(array: Array) -> Column:
    kind = array.dtype.kind
    if kind in "fiu":
        return to_numbers(array)
    if kind == "b":
        return _booleans(array)
    if kind in "Mm":
        unit, multiple = np.datetime_data(array.dtype)
        if unit not in _TICKS_PER_DAY or multiple != 1:
            unit = "ns" if unit in {"ns", "ps", "fs", "as"} else "us"
        missing = np.isnat(array)
        ticks = array.astype(f"{kind}8[{unit}]").view(np.int64)
        return _days(np.where(missing, 0, ticks), _TICKS_PER_DAY[unit], kind == "M").without(
            missing
        )
    if kind in "UT":
        return Text.of(array.tolist())
    if kind == "O":
        if (durations := _durations(array)) is not None:
            return _from_numpy(durations)
        return Text.of(map(cell_text, array))
    raise TypeError(str(array.dtype))


def _durations(cells: Array) -> Array | None:
    """Python's timedelta objects as NumPy's; None if a cell is anything else."""
    present = (cell for cell in cells if cell_text(cell) is not None)
    kinds = datetime.timedelta, np.timedelta64
    if not isinstance(next(present, None), kinds) or not all(isinstance(c, kinds) for c in present):
        return None
    return np.array([cell if isinstance(cell, kinds) else None for cell in cells], "m8[us]")


def _decimal_text(cell: Decimal) -> str | None:
    """Spelled as the same float would be, if there is one."""
    if cell.is_nan() or (abs(cell) < 2**53 and Decimal(repr(float(cell))) == cell):
        return cell_text(float(cell))
    whole, _, fraction = f"{cell:f}".partition(".")
    return f"{whole}.{fraction}".rstrip("0").rstrip(".")


def cell_text(cell: Any) -> str | None:
    """A Python value as a file would spell it; None if it is missing."""
    if isinstance(cell, str):
        return cell
    if cell is None or type(cell).__name__ in {"NAType", "NaTType"}:
        return None
    if isinstance(cell, float | np.floating):
        if cell != cell:
            return None
        # In exponent form, so that nobody takes the point for a thousands separator.
        return str(int(cell)) if float(cell).is_integer() else f"{float(cell):.17e}"
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    if isinstance(cell, Decimal):
        return _decimal_text(cell)
    if isinstance(cell, datetime.timedelta):  # a workbook's [h]:mm:ss
        if cell.days < 0:
            return f"-{cell_text(-cell)}"
        return f"{24 * cell.days + cell.seconds // 3600}:{str(cell).partition(':')[2]}"
    return str(cell)


def arrow_values(array: Any, dtype: Any) -> Array:
    """An Arrow array's values, in place. Arrow's own conversions would import pandas."""
    if not len(array):
        return np.zeros(0, dtype)
    return np.frombuffer(
        array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize
    )


def _bits(array: Any, buffer: int) -> Array:
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)
    first, skipped = divmod(array.offset, 8)
    bits = np.unpackbits(packed[first:], count=skipped + len(array), bitorder="little")
    return bits[skipped:].view(bool)


def in_one_piece(array: Any) -> Any:
    if not hasattr(array, "chunks"):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _from_arrow(array: Any) -> Column:
    import pyarrow as pa

    array = in_one_piece(array)
    kind = array.type
    types = pa.types
    if types.is_null(kind):
        return Numbers(np.full(len(array), np.nan))
    if getattr(kind, "extension_name", "") == "arrow.uuid":
        return replace(Text.of(map(cell_text, array.to_pylist())), categorical=True)
    if types.is_interval(kind):
        return _from_intervals(array)
    if is_arrow_text(array):
        return replace(to_categories(array), categorical=False)
    if types.is_dictionary(kind):
        return _from_dictionary(array)
    if types.is_decimal(kind):
        with suppress(pa.ArrowInvalid):  # unless it has fractions, or is too long
            return _from_arrow(array.cast(pa.int64()))
        # Through text, which rounds correctly.
        return _from_arrow(array.cast(pa.string()).cast(pa.float64()))
    missing = ~_bits(array, 0) if array.null_count else np.zeros(0, bool)
    if types.is_boolean(kind):
        flags = _booleans(_bits(array, 1))
        flags.codes[np.flatnonzero(missing)] = -1
        return flags
    if types.is_floating(kind) or types.is_integer(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return to_numbers(arrow_values(array, f"{letter}{kind.byte_width}")).without(missing)
    if types.is_temporal(kind):
        unit = "D" if types.is_date32(kind) else getattr(kind, "unit", "ms")
        ticks = arrow_values(array, f"i{kind.byte_width}").astype(np.int64)
        dated = types.is_date(kind) or types.is_timestamp(kind)
        return _days(ticks, _TICKS_PER_DAY[unit], dated).without(missing)
    raise TypeError(str(kind))


def _from_intervals(array: Any) -> Numbers:
    parts = arrow_values(array, [("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
    missing = ~_bits(array, 0) if array.null_count else np.zeros(len(array), bool)
    if parts["months"][~missing].any():
        raise TypeError("interval in months, which differ in length")
    days = Extended.of(parts["nanoseconds"]) / float(_TICKS_PER_DAY["ns"]) + parts["days"]
    return replace(Numbers.exactly(days), is_time=True, unit=DURATION).without(missing)


def _from_dictionary(array: Any) -> Text:
    indices = array.indices
    codes = arrow_values(indices, str(indices.type)).astype(np.int64)
    if indices.null_count:
        codes[~_bits(indices, 0)] = -1
    values = array.dictionary.to_pylist()
    column = Text(codes, values, categorical=True, declared=array.type.ordered)
    if is_arrow_text(array.dictionary) and not array.dictionary.null_count:
        return column
    return column.relabelled(list(map(cell_text, values)))


def stacked(parts: Sequence[Column]) -> Column:
    """Columns of one form, one after another."""
    if isinstance(first := parts[0], Text):
        texts = cast(Sequence[Text], parts)
        merged = Text.of(label for part in texts for label in part.labels)
        places = np.split(merged.codes, np.cumsum([len(part.labels) for part in texts]))
        codes = [np.append(own, -1)[part.codes] for own, part in zip(places, texts, strict=False)]
        is_declared = first.declared and merged.labels == first.labels
        return Text(np.concatenate(codes), merged.labels, first.categorical, is_declared)
    numbers = cast(Sequence[Numbers], parts)
    filled = [part for part in numbers if not part.missing().all()] or [first]

    def optional(name: str) -> Array | None:
        arrays = [getattr(part, name) for part in numbers]
        if all(array is None for array in arrays):
            return None
        each = zip(arrays, numbers, strict=True)
        return np.concatenate([np.zeros(len(p.values)) if a is None else a for a, p in each])

    return replace(
        filled[0],
        values=np.concatenate([part.values for part in numbers]),
        low=optional("low"),
        zone=optional("zone"),
        precision=max(part.precision for part in filled),
    )
