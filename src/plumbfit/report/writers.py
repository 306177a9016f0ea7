"""Writing rows as CSV or Parquet, a batch at a time."""

import csv
import gzip
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.native.threads import ordered_map
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.numerals import PLAIN
from plumbfit.sources.columns import Text, Unread, in_one_piece, is_arrow_text
from plumbfit.sources.file_sets import PARQUET_EXTENSIONS
from plumbfit.words import printable, quoted

Writer = Callable[[Iterator[Any], BinaryIO], None]
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_HARMLESS = r"^([0-9A-Za-z]|-[0-9]+(\.[0-9]+)?$)"


def _floats(values: Array) -> Any:
    # Not pyarrow.array, which would import pandas.
    return pa.Array.from_buffers(
        pa.float64(), len(values), [None, pa.py_buffer(np.ascontiguousarray(values))]
    )


def _strings(labels: Sequence[str | None]) -> Any:
    return pa.array(
        [label and label.encode(errors="backslashreplace").decode() for label in labels],
        pa.string(),
    )


def arrow_table(columns: Mapping[str, Any]) -> Any:
    """From NumPy's arrays or Arrow's own."""

    def converted(column: Any) -> Any:
        if not isinstance(column, np.ndarray):
            return column
        if column.dtype == np.float64:
            return _floats(column)
        return _strings(column.tolist()) if column.dtype.kind == "O" else pa.array(column)

    arrays = list(map(converted, columns.values()))
    return pa.Table.from_arrays(
        arrays, schema=pa.schema(zip(columns, (a.type for a in arrays), strict=True))
    )


def _copied(batch: Batch, name: str) -> Any:
    from pyarrow import compute

    raw = batch.raw[name]
    if isinstance(raw, Unread) and is_arrow_text(raw.text):
        cells = compute.utf8_trim_whitespace(raw.text.cast(pa.string()))
        return compute.if_else(compute.equal(cells, ""), None, cells)
    raw = batch.column(name) if isinstance(raw, Unread) else raw
    if not isinstance(raw, Text):
        return raw
    labels = _strings([label.strip() or None for label in raw.labels])
    return labels.take(pa.array(raw.codes, mask=raw.codes < 0))


def result_table(batch: Batch, kept: list[str], results: Mapping[str, Array]) -> Any:
    return arrow_table({name: _copied(batch, name) for name in kept} | dict(results))


def _inert(text: str | None, terminal: bool) -> str | None:
    """Text that a spreadsheet will not run as a formula, nor a terminal obey."""
    if text and _FORMULA.match(text) and not PLAIN.fullmatch(text.replace(",", ".")):
        text = "'" + text
    return printable(text) if text and terminal else text


def _all_inert(cells: Any, terminal: bool) -> Any:
    """Python looks only at those that are not plainly harmless, and at each of them once."""
    from pyarrow import compute

    is_harmless = compute.match_substring_regex(cells, "^$" if terminal else _HARMLESS)
    is_suspect = compute.invert(is_harmless).fill_null(False)
    suspects = cells.filter(is_suspect).dictionary_encode()
    if not len(suspects):
        return cells
    inert = _strings([_inert(cell, terminal) for cell in suspects.dictionary.to_pylist()])
    return compute.replace_with_mask(cells, is_suspect, inert.take(suspects.indices))


def _csv_rows(delimiter: str, terminal: bool, table: Any) -> Any:
    from pyarrow import csv as arrow_csv

    for position, column in enumerate(table.columns):
        kind = column.type
        if not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)):
            try:
                cells = in_one_piece(column.cast(pa.string()))
            except pa.ArrowException:
                raise InputError(
                    f"Column {quoted(table.column_names[position])} has the type {kind}, which "
                    "CSV cannot hold."
                ) from None
            table = table.set_column(position, "", _all_inert(cells, terminal))
    out = pa.BufferOutputStream()
    arrow_csv.write_csv(
        table, out, arrow_csv.WriteOptions(include_header=False, delimiter=delimiter)
    )
    return out.getvalue()


def _write_csv(delimiter: str, tables: Iterator[Any], stream: Any) -> None:
    first = next(tables)
    header = io.StringIO()
    terminal = stream.isatty()
    csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(
        _inert(name, terminal) for name in first.column_names
    )
    stream.write(header.getvalue().encode())
    for rows in ordered_map(partial(_csv_rows, delimiter, terminal), chain([first], tables)):
        stream.write(rows)


def _write_gzip(write: Writer, tables: Iterator[Any], stream: BinaryIO) -> None:
    with gzip.GzipFile("", "wb", 6, stream) as packed:
        write(tables, packed)  # type: ignore[arg-type]


def _write_parquet(tables: Iterator[Any], stream: BinaryIO) -> None:
    from pyarrow import parquet

    first = next(tables)
    with parquet.ParquetWriter(stream, first.schema, use_dictionary=False) as writer:
        for table in chain([first], tables):
            try:
                writer.write_table(
                    table if table.schema == first.schema else table.cast(first.schema)
                )
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise InputError(
                    f"A kept column has different types in different files: {error}"
                ) from None


def table_writer(path: str | None) -> Writer:
    stem, extension = os.path.splitext((path or "").lower())
    if extension == ".gz":
        return partial(_write_gzip, table_writer(stem))
    if extension in PARQUET_EXTENSIONS:
        return _write_parquet
    if extension in {
        ".xlsx",
        ".xls",
        ".ods",
        ".json",
        ".bz2",
        ".xz",
        ".zip",
        ".md",
        ".tex",
        ".html",
    }:
        raise InputError(
            f"Rows cannot be written as {extension}. Use .csv, .tsv, .csv.gz or .parquet."
        )
    return partial(_write_csv, "\t" if extension == ".tsv" else ",")
