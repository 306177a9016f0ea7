"""A column of any type as `Keys`. Levels are those of `read_labels`, but most skip its loops."""

from collections.abc import Sequence

import numpy as np

from plumbfit.moments.keys import Keys
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.hashing import Index, digest
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.markers import marked_numbers, markers
from plumbfit.sources.cells.meaning import as_levels, read_labels
from plumbfit.sources.cells.numerals import PLAIN, number_label
from plumbfit.sources.columns import Numbers, Text, arrow_integers

_TRUTHS = frozenset(["true", "TRUE", "false", "FALSE"])  # which are the levels True and False
_ZERO, _NINE, _MINUS, _SPACE = map(ord, "09- ")
_IN_NUMBERS = tuple(map(ord, "+-.eE"))
_SAFE_DIGITS = 15


@kernel
def _scan(text: Array, lengths: Array, keys: Array, is_odd: Array) -> None:
    """The key of each label in some UTF-8, and whether it may be another spelling of a level."""
    stop = 0
    for label in range(len(lengths)):
        start = stop
        for _ in range(lengths[label]):
            stop += 1
            while stop < len(text) and text[stop] >> 6 == 2:
                stop += 1
        own = text[start:stop]
        digits = marks = 0
        value = 0.0
        for byte in own:
            if _ZERO <= byte <= _NINE:
                digits += 1
                value = 10 * value + (byte - _ZERO)
            elif byte in _IN_NUMBERS:
                marks += 1
        if not len(own) or len(own) > lengths[label] or min(own[0], own[-1]) <= _SPACE:
            is_odd[label] = True
        elif digits and digits + marks == len(own):
            is_negative = int(own[0] == _MINUS)
            is_padded = own[is_negative] == _ZERO and len(own) > 1
            if marks == is_negative and digits <= _SAFE_DIGITS and not is_padded:
                keys[label] = -value if is_negative else value
                continue
            is_odd[label] = marks > 0 or digits == _SAFE_DIGITS + 1
        keys[label] = digest(own)


def _scanned(labels: Sequence[str]) -> tuple[Array, Array]:
    text = np.frombuffer("".join(labels).encode(errors="surrogatepass"), np.uint8)
    keys = np.zeros(len(labels), complex)
    is_odd = np.zeros(len(labels), bool)
    _scan(text, np.fromiter(map(len, labels), np.int64, len(labels)), keys, is_odd)
    return keys, np.flatnonzero(is_odd)


def _keys(values: Array, labels: Sequence[str] | Array) -> Keys:
    if values.imag.any():
        return Keys(values, (np.array(labels, object),))
    return Keys(numbers := values.real.copy(), (numbers,))


def keys_of_levels(labels: Sequence[str]) -> Keys:
    """Of labels as `read_labels` gives them."""
    values, odd = _scanned(labels)
    for at in odd:
        label = labels[at]
        if (
            PLAIN.fullmatch(label)
            and abs(float(label)) < 2**53
            and label == number_label(float(label))
        ):
            values[at] = float(label)
    return _keys(values, labels)


def spelled(spellings: Array) -> list[str]:
    return [own if isinstance(own, str) else number_label(own) for own in spellings.tolist()]


def _from_text(column: Text, batch: Batch) -> Keys:
    values, odd = _scanned(column.labels)
    missing = batch.conventions.reading.missing
    if special := (markers(missing) | _TRUTHS).intersection(column.labels):
        odd = np.union1d(odd, [column.labels.index(label) for label in special])
    if missing:
        odd = np.union1d(odd, np.flatnonzero(np.isin(values, marked_numbers(missing))))
    if not len(odd):
        keys = _keys(values, column.labels)
        return Keys(keys.values, keys.spellings, column.codes)
    labels = np.array(column.labels, object)
    levels = as_levels(Text(np.arange(len(odd)), labels[odd].tolist()), batch)
    levels = levels.relabelled([own.title() if own in _TRUTHS else own for own in levels.labels])
    values[odd] = np.append(keys_of_levels(levels.labels).values, np.nan)[levels.codes]
    labels[odd] = np.array([*levels.labels, ""], object)[levels.codes]
    present = np.flatnonzero(~np.isnan(values))
    keys, codes = _keys(values[present], labels[present]).distinct()
    places = np.full(len(values) + 1, -1)
    places[present] = codes
    return Keys(keys.values, keys.spellings, places[column.codes])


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
        return _from_text(Text(index.codes.astype(np.int64), labels), batch)
    column = batch.column(name, as_labels=True)
    if not isinstance(column, Numbers):
        return _from_text(column, batch)
    values = column.values.astype(np.float64, copy=False)
    # A float32's 0.1 is the level 0.1.
    is_rounded = column.values.itemsize < 8 and (np.abs(values - np.rint(values)) > 0).any()
    if not (column.is_time or has_markers or is_rounded) and _is_short(values):
        return Keys(values, (values,))
    index = Index(values if column.low is None else values + 1j * column.low)
    levels = read_labels(batch.take(index.firsts), name)
    keys = keys_of_levels(levels.labels)
    return Keys(keys.values, keys.spellings, levels.codes[index.codes])
