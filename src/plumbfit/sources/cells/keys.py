"""A column of any type as `Keys`. Levels are those of `read_labels`, and then `respelled`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plumbfit.moments.keys import Keys, joined
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.hashing import Index, digest, digests
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.calendar import LEVELS_OF_PART
from plumbfit.sources.cells.markers import marked_numbers, markers
from plumbfit.sources.cells.meaning import as_levels, read_labels
from plumbfit.sources.cells.numerals import PLAIN, is_number_label, number_label
from plumbfit.sources.cells.respelling import respelled
from plumbfit.sources.columns import (
    DURATION,
    Numbers,
    Text,
    Unread,
    arrow_integers,
    in_one_piece,
    is_arrow_text,
    take_rows,
)

_TRUTHS = frozenset(["true", "TRUE", "false", "FALSE"])  # which are the levels True and False
_ZERO, _NINE, _MINUS, _SPACE = map(ord, "09- ")
_IN_DATES = tuple(map(ord, "-/.,"))  # and in numbers with a decimal comma
_IN_NUMBERS = tuple(map(ord, "+-.eE"))
_SAFE_DIGITS = 15


@kernel
def _scan(text: Array, bounds: Array, keys: Array, is_odd: Array) -> None:
    """The key of each label in some UTF-8, and whether it may be another spelling of a level."""
    for label in range(len(keys)):
        start, stop = bounds[label], bounds[label + 1]
        own = text[start:stop]
        digits = marks = wide = 0
        value = 0.0
        for byte in own:
            if _ZERO <= byte <= _NINE:
                digits += 1
                value = 10 * value + (byte - _ZERO)
            elif byte in _IN_NUMBERS:
                marks += 1
            wide += byte >> 7
        leading = int(len(own) > 1 and own[0] == _MINUS)
        while leading < len(own) and _ZERO <= own[leading] <= _NINE:
            leading += 1
        if not len(own) or wide or min(own[0], own[-1]) <= _SPACE:
            is_odd[label] = True
        elif digits and digits + marks == len(own):
            is_negative = int(own[0] == _MINUS)
            is_padded = own[is_negative] == _ZERO and len(own) > 1
            if marks == is_negative and digits <= _SAFE_DIGITS and not is_padded:
                keys[label] = -value if is_negative else value
                continue
            is_odd[label] = marks > 0 or digits == _SAFE_DIGITS + 1
        elif leading and leading < len(own) and own[leading] in _IN_DATES:
            is_odd[label] = leading <= 4 or digits == len(own) - 1
        keys[label] = digest(text, start, stop)


def _utf8(labels: Any) -> tuple[Array, Array]:
    """Of a list or of Arrow's strings: (their bytes, where each starts and the last one ends)."""
    if isinstance(labels, list):
        text = "".join(labels).encode(errors="surrogatepass")
        bounds = np.append(0, np.fromiter(map(len, labels), np.int64, len(labels)).cumsum())
        if not text.isascii():  # so characters are not bytes
            bounds = np.flatnonzero(np.frombuffer(text + b" ", np.uint8) >> 6 != 2)[bounds]
    else:
        _, offsets, text = labels.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(labels) + 1, 8 * labels.offset).copy()
    return np.frombuffer(memoryview(text or b"").toreadonly(), np.uint8), bounds


def _scanned(labels: Any) -> tuple[Array, Array]:
    keys = np.zeros(len(labels), complex)
    is_odd = np.zeros(len(labels), bool)
    _scan(*_utf8(labels), keys, is_odd)
    return keys, np.flatnonzero(is_odd)


def _keys(values: Array, labels: Sequence[str] | Array) -> Keys:
    if values.imag.any():
        return Keys(values, (np.array(labels, object),))
    return Keys(numbers := values.real.copy(), (numbers,))


def keys_of_levels(labels: list[str]) -> Keys:
    """Of labels as `read_labels` gives them."""
    values, odd = _scanned(labels)
    for at in odd:
        if is_number_label(labels[at]):
            values[at] = float(labels[at])
    return _keys(values, labels)


def spelled(spellings: Array) -> list[str]:
    return [own if isinstance(own, str) else number_label(own) for own in spellings.tolist()]


def level_names(keys: Keys) -> list[str]:
    keys = keys.distinct()[0]
    return list(map(":".join, zip(*map(spelled, keys.spellings), strict=True)))


def _sortable(spellings: Array) -> Array:
    if spellings.dtype != object:
        return spellings
    labels = spelled(spellings)
    if all(map(PLAIN.fullmatch, labels)):
        return np.array(labels, float)
    for _, calendar in LEVELS_OF_PART.values():
        if all(label in calendar for label in labels):
            return np.array(list(map(calendar.index, labels)))
    return np.unique(np.array(labels, np.dtypes.StringDType()), return_inverse=True)[1]


def sorting_order(keys: Keys) -> Array:
    """Of distinct keys: numbers by their value, months by the calendar, labels by their letters."""
    order: Array = np.lexsort([_sortable(own) for own in keys.spellings[::-1]])
    return order


def joined_in_order(parts: Sequence[Keys]) -> tuple[Keys, list[Array]]:
    """As `joined`, but sorted."""
    keys, places = joined(parts)
    order = sorting_order(keys)
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return keys[order], [ranks[own] for own in places]


def _from_labels(labels: Any, codes: Array, batch: Batch) -> Keys:
    """From distinct ones, in a list or as Arrow's strings."""
    values, odd = _scanned(labels)
    missing = batch.conventions.reading.missing
    if batch.conventions.reading.date_format:
        odd = np.arange(len(values))
    if not (len(odd) or missing or values.imag.any()):  # whole numbers, which need no Python
        return replace(_keys(values, ()), codes=codes)
    column = Text(codes, labels if isinstance(labels, list) else labels.to_pylist())
    if special := (markers(missing) | _TRUTHS).intersection(column.labels):
        odd = np.union1d(odd, [column.labels.index(label) for label in special])
    if missing:
        odd = np.union1d(odd, np.flatnonzero(np.isin(values, marked_numbers(missing))))
    if not len(odd):
        return replace(_keys(values, column.labels), codes=codes)
    labels = np.array(column.labels, object)
    levels = as_levels(Text(np.arange(len(odd)), labels[odd].tolist()), batch)
    spellings = respelled(levels.labels, batch.conventions)
    if spellings != levels.labels:
        levels = as_levels(levels.relabelled([*spellings]), batch)
    levels = levels.relabelled([own.title() if own in _TRUTHS else own for own in levels.labels])
    values[odd] = np.append(keys_of_levels(levels.labels).values, np.nan)[levels.codes]
    labels[odd] = np.array([*levels.labels, ""], object)[levels.codes]
    present = np.flatnonzero(~np.isnan(values))
    places = np.full(len(values) + 1, -1)
    keys, places[present] = _keys(values[present], labels[present]).distinct()
    return replace(keys, codes=places[codes])


def _from_strings(strings: Any, batch: Batch) -> Keys:
    """Arrow's own encoding takes twice as long, once the labels outgrow the cache."""
    import pyarrow as pa

    strings = strings.cast(pa.large_string())
    strings = strings.fill_null("") if strings.null_count else strings  # which is missing too
    index = Index(digests(*_utf8(strings)))
    return _from_labels(take_rows(strings, index.firsts), index.codes, batch)


def _is_short(values: Array) -> bool:
    most = np.fmax.reduce(values, initial=0) if values.dtype.kind == "f" else values.max(initial=0)
    least = np.fmin.reduce(values, initial=0) if values.dtype.kind == "f" else values.min(initial=0)
    return bool(least > -(2**53) and most < 2**53)


def read_keys(batch: Batch, name: str) -> Keys:
    raw = arrow_integers(batch.raw[name])
    has_markers = bool(marked_numbers(batch.conventions.reading.missing))
    if isinstance(raw, np.ndarray) and raw.dtype.kind in "iu":
        values = raw.astype(np.int64, copy=False)
        if not has_markers and (raw.itemsize < 8 or _is_short(raw)):
            return Keys(values, (values,))
        index = Index(values)
        labels = list(map(str, raw[index.firsts].tolist()))
        return _from_labels(labels, index.codes, batch)
    strings = raw.text if isinstance(raw, Unread) else raw
    if batch.rows and is_arrow_text(strings):
        return _from_strings(in_one_piece(strings), batch)
    column = batch.column(name, as_labels=True)
    if not isinstance(column, Numbers):
        return _from_labels(column.labels, column.codes, batch)
    values = column.values.astype(np.float64, copy=False)
    # A float32's 0.1 is the level 0.1.
    is_rounded = column.values.itemsize < 8 and (np.abs(values - np.rint(values)) > 0).any()
    if column.unit == DURATION:  # in days
        return Keys(values, (values,))
    if not (column.is_time or has_markers or is_rounded) and _is_short(values):
        return Keys(values, (values,))
    index = Index(values if column.low is None else values + 1j * column.low)
    levels = read_labels(batch.take(index.firsts), name)
    keys = keys_of_levels(levels.labels)
    return replace(keys, codes=levels.codes[index.codes])
