"""Text files: CSV, TSV and space-aligned, plain or compressed.

Arrow parses each regular chunk on the thread pool. A chunk that it cannot take exactly as the
first rows promised, and the end of the file, go through the slower rules for hand-made sheets.
"""

import bz2
import codecs
import gzip
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.native.threads import ordered_map
from plumbfit.sources.batch import Batch, Wanted
from plumbfit.sources.cells.calendar import ISO_DATE
from plumbfit.sources.cells.meaning import markers
from plumbfit.sources.cells.numerals import PLAIN, WHOLE, parse_numeral
from plumbfit.sources.cells.spellings import points_may_group
from plumbfit.sources.columns import Column, Text, to_column
from plumbfit.sources.reading import Reading
from plumbfit.sources.sheets.chunks import (
    count_lines,
    is_filler,
    read_chunks,
    skip_lines,
    split_tail,
)
from plumbfit.sources.sheets.dialect import SPACES, choose_delimiter, split_rows
from plumbfit.sources.sheets.layout import SAMPLE_ROWS, Row, find_layout
from plumbfit.sources.sheets.sheet import Sheet
from plumbfit.sources.sheets.totals import has_totals_word
from plumbfit.words import quoted

_COMPRESSION = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_SMALL_BYTES = 2**15  # parsed sooner than Arrow is imported
_SAMPLE_BYTES = 2**18
_EMPTY_ROW = re.compile(rb'(?:\A|\n|\r(?!\n))[ \t,;|"]*[\r\n]')


class DelimitedFile(Sheet):
    options = frozenset({"columns", "encoding"})

    def __init__(self, path: str, first_seen: tuple[int, ...] | None, reading: Reading) -> None:
        super().__init__(path, first_seen)
        self._encoding = reading.encoding
        chunks = self._chunks()
        self._first = list(islice(chunks, 2))  # the second shows whether there is more
        self._unread = None if self.rereadable else chunks
        delimiter, rows = choose_delimiter(self._decoded(_opening(self._first[0]), 0), reading)
        self.settle(find_layout(rows, reading, self.name), reading, delimiter)
        # Where the first rows already use that word, and sum nothing, it is an ordinary label.
        cells = "\n".join(cell for row in self.layout.sample for cell in row.cells)
        self._seeks_totals = not has_totals_word(cells.encode())

    def _chunks(self) -> Iterator[bytes]:
        with self.reading(EOFError, zlib.error, lzma.LZMAError), ExitStack() as stack:
            raw = (
                sys.stdin.buffer if self.path == "-" else stack.enter_context(open(self.path, "rb"))
            )
            stream: Any = raw
            if module := _COMPRESSION.get(os.path.splitext(self.path)[1].lower()):
                stream = stack.enter_context(module.open(raw))
            try:
                if self._encoding:
                    stream = codecs.EncodedFile(stream, "utf-8", self._encoding)
                size = os.fstat(raw.fileno()).st_size if self.rereadable else 0
                for number, chunk in enumerate(read_chunks(stream, self.name)):
                    if size:
                        self.report(raw.tell() / size)
                    yield chunk if number else chunk.removeprefix(codecs.BOM_UTF8)
            except UnicodeError as error:
                raise self._wrong_encoding(f"({error})") from None
            except LookupError:
                raise InputError(
                    f"{quoted(self._encoding)} is not the name of a text encoding."
                ) from None

    def _wrong_encoding(self, detail: str) -> InputError:
        return InputError(
            f"{self.name} is not {self._encoding or 'UTF-8'} text {detail}. Name its encoding "
            "with the encoding option, such as --encoding cp1252 or --encoding utf-16."
        )

    def _decoded(self, data: bytes, lines_above: int) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line = lines_above + count_lines(data[: error.start]) + 1
            raise self._wrong_encoding(
                f"(byte 0x{data[error.start]:02x} on line {line:,})"
            ) from None

    def _bodies(self, head: bool) -> Iterator[tuple[bytes, bool]]:
        """The data in chunks, each with whether Arrow may try it."""
        self.check_unchanged()
        chunks: Iterator[bytes] = iter(self._first)
        if not head and len(self._first) > 1:
            chunks = self._chunks() if self._unread is None else chain(chunks, self._unread)
        held = skip_lines(next(chunks), self.layout.lines_above)
        for chunk in chunks:
            if len(chunk) <= _SMALL_BYTES or is_filler(chunk):
                held += chunk
            else:
                yield held, True
                held = chunk
        if head and len(self._first) > 1:
            yield held, True
            held = b""  # the file may go on, so its end is not judged here
        elif len(held) > _SMALL_BYTES:
            body, held = split_tail(held)
            yield body, True
        yield held, False

    def pieces(
        self, positions: dict[str, int], wanted: Wanted, head: bool
    ) -> Iterator[Batch | list[Row]]:
        types = {name: "text" if wanted[name] else self._type(at) for name, at in positions.items()}
        line = self.layout.lines_above
        for data, batch in ordered_map(partial(self._parsed, positions, types), self._bodies(head)):
            if batch is None:
                yield list(
                    split_rows(
                        self._decoded(data, line), self.conventions.delimiter, line, self.name
                    )
                )
                line += count_lines(data)
            else:
                batch.lines = range(line + 1, line + 1 + batch.rows)
                line += batch.rows
                yield batch

    def _type(self, position: int) -> str:
        """The type that Arrow should parse a column as, going by the sample."""
        absent = markers(self.conventions.reading.missing)
        cells = [cell for cell in self.layout.sampled(position) if cell not in absent]
        if not cells:
            return "text"
        if all(map(WHOLE.fullmatch, cells)) and max(map(len, cells)) > 15:
            return "whole"
        dates = [ISO_DATE.fullmatch(cell) for cell in cells]
        if all(dates):
            return "zoned" if dates[0] and dates[0]["zone"] else "time"
        other_mark = {".": ",", ",": "."}[self.decimal]
        if any(other_mark in cell or not PLAIN.fullmatch(cell.replace(",", ".")) for cell in cells):
            return "text"
        numerals = list(filter(None, map(parse_numeral, cells)))
        unsettled = any(n.ambiguous for n in numerals) and not any(n.proves for n in numerals)
        in_doubt = self.conventions.decimal_marks != {self.decimal} and points_may_group(
            numerals, self.conventions
        )
        return "text" if unsettled and in_doubt else "number"

    def _parsed(
        self, positions: dict[str, int], types: dict[str, str], body: tuple[bytes, bool]
    ) -> tuple[bytes, Batch | None]:
        data, allowed = body
        delimiter = self.conventions.delimiter
        quotes = b'"' in data
        if not (allowed and data) or (quotes and delimiter.encode() + b' "' in data):
            return data, None
        if self._seeks_totals and has_totals_word(data):
            return data, None
        if delimiter == SPACES and not quotes:
            data = b"".join([b" ".join(line.split()) + b"\n" for line in data.splitlines()])
        table = self._arrow_table(data, positions, types)
        if table is None or (quotes and table.num_rows != count_lines(data)):
            return data, None
        raw = {name: to_column(table.column(str(at))) for name, at in positions.items()}
        if _may_have_empty_rows(raw.values(), table.num_rows) and _EMPTY_ROW.search(data):
            return data, None
        return b"", Batch(raw, table.num_rows, self.conventions, first_row_number=1)

    def _arrow_table(self, data: bytes, positions: dict[str, int], types: dict[str, str]) -> Any:
        import pyarrow as pa
        from pyarrow import csv

        arrow_types = {
            "text": pa.string(),
            "number": pa.float64(),
            "whole": pa.int64(),
            "time": pa.timestamp("ns"),
            "zoned": pa.timestamp("ns", "UTC"),
        }
        # Cells beyond the named ones, from trailing separators, must be empty.
        width = max([len(self.names), *(len(row.cells) for row in self.layout.sample[:1])])
        chosen = {str(at): pa.null() for at in range(len(self.names), width)}
        for name, at in positions.items():
            chosen[str(at)] = arrow_types[types[name]]
        try:
            return csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1,
                    column_names=[str(at) for at in range(width)],
                ),
                csv.ParseOptions(delimiter=self.conventions.delimiter, ignore_empty_lines=False),
                csv.ConvertOptions(
                    column_types=chosen,
                    include_columns=list(chosen),
                    null_values=sorted(markers(self.conventions.reading.missing)),
                    decimal_point=self.decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None


def _may_have_empty_rows(columns: Iterable[Column], rows: int) -> bool:
    blank = np.ones(rows, bool)
    for column in columns:
        if isinstance(column, Text):
            blank &= np.array([not label.strip() for label in column.labels])[column.codes]
        else:
            blank &= column.missing()
        if not blank.any():
            return False
    return True


def _opening(data: bytes) -> bytes:
    """The whole lines at the start, enough to find the header and see what the columns hold."""
    lines = data[: max(_SAMPLE_BYTES, 4 * data.find(b"\n"))].splitlines(keepends=True)
    cut_short = len(lines) > 1 and sum(map(len, lines)) < len(data)
    return b"".join((lines[:-1] if cut_short else lines)[: 2 * SAMPLE_ROWS])
