"""The files of Stata, SPSS and SAS."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from plumbfit import limits
from plumbfit.errors import MissingExtraError
from plumbfit.sources.arrow import TypedFile, batch_rows, resized
from plumbfit.sources.batch import HEAD_ROWS
from plumbfit.sources.cells.numerals import number_label
from plumbfit.sources.columns import Coded, Numbers, Text, to_column
from plumbfit.sources.reading import Reading

try:
    import pyreadstat
except ImportError:
    raise MissingExtraError.naming("readstat", "A Stata, SPSS or SAS file") from None

_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
}


def _spelled(code: Any) -> str:
    return code if isinstance(code, str) else number_label(float(code))


def _value_labels(metadata: Any, name: str) -> dict[Any, str]:
    """Without those of missing codes. Codes that share a label stay apart."""
    is_text = metadata.readstat_variable_types[name] == "string"
    missing = metadata.missing_ranges.get(name, ())
    labels = {
        code: label.strip() or _spelled(code)
        for code, label in metadata.variable_value_labels.get(name, {}).items()
        if isinstance(code, str) == is_text
        and not any(own["lo"] <= code <= own["hi"] for own in missing)
    }
    uses = Counter(labels.values())
    return {
        code: own if uses[own] == 1 else f"{own} ({_spelled(code)})" for code, own in labels.items()
    }


def _labelled(column: Numbers | Text, labels: dict[Any, str]) -> Text:
    """In the order of the codes. One that has no label is its own."""
    if isinstance(column, Text):
        codes = sorted({*labels, *column.labels})
        places = np.array([*map(codes.index, column.labels), -1])[column.codes]
        coded = Text(places, [], categorical=True, declared=True)
    else:
        codes = np.union1d(list(labels), column.values[~column.missing()]).tolist()
        places = np.where(column.missing(), -1, np.searchsorted(codes, column.values))
        coded = Coded(places, [], True, True, column.values, len(labels))
    return coded.relabelled([labels.get(code) or _spelled(code) for code in codes])


def _are_too_many(column: Numbers, labels: dict[Any, str]) -> bool:
    """To be levels, so that spelling each would be wasted."""
    return len(np.unique(column.values)) > max(limits.TERMS, 2 * len(labels))


class StatisticalFile(TypedFile):
    options = frozenset({"encoding"})
    faults = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError

    def __init__(self, path: str, first_seen: tuple[int, ...] | None, reading: Reading) -> None:
        super().__init__(path, first_seen)
        self._extension = os.path.splitext(path)[1].lower()
        self._encoding = reading.encoding
        with self.reading(*self.faults):
            _, metadata = self._read(metadataonly=True, user_missing=True)
        self.rows = metadata.number_rows
        names = metadata.column_names
        self._labels = [_value_labels(metadata, name) for name in names]
        self.describe(pa.schema([(name, pa.null()) for name in names]), reading)

    def _read(self, **options: Any) -> Any:
        read = getattr(pyreadstat, _READERS[self._extension])
        return read(self.path, output_format="dict", encoding=self._encoding, **options)

    def _table(self, names: list[str], start: int, count: int) -> Any:
        cells, _ = self._read(usecols=names, row_offset=start, row_limit=count)
        return pa.table([pa.array(cells.pop(name)) for name in names], names)

    def tables(self, positions: list[int], is_head: bool) -> Iterator[Any]:
        """Only in Stata's files can a later row be found without reading all those before it."""
        names = [self._schema.names[position] for position in positions]
        step = batch_rows(len(names))
        if is_head:
            yield self._table(names, 0, HEAD_ROWS)
        elif self._extension == ".dta":
            yield from (self._table(names, start, step) for start in range(0, self.rows or 0, step))
        else:
            yield from resized([self._table(names, 0, 0)], step)

    def column(self, stored: Any, position: int, as_text: bool) -> Any:
        labels = self._labels[position]
        column = to_column(stored) if labels else None
        if column is None or (isinstance(column, Numbers) and column.is_time):
            return stored
        if isinstance(column, Numbers) and not as_text and _are_too_many(column, labels):
            return column
        return _labelled(column, labels)
