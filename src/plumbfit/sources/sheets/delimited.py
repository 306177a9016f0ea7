"""Text files: CSV, TSV and space-aligned, plain or compressed."""

from __future__ import annotations

import codecs
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice

from plumbfit.errors import InputError
from plumbfit.native.threads import ordered_map
from plumbfit.sources.batch import Wanted
from plumbfit.sources.compression import FAULTS, unpacked
from plumbfit.sources.files import File, report
from plumbfit.sources.reading import Reading
from plumbfit.sources.sheets.chunks import (
    after_lines,
    count_lines,
    read_chunks,
    record_start,
    with_lines_emptied,
)
from plumbfit.sources.sheets.columnar import ColumnParser
from plumbfit.sources.sheets.dialect import choose_delimiter, split_rows
from plumbfit.sources.sheets.header import find_layout
from plumbfit.sources.sheets.layout import Part
from plumbfit.sources.sheets.rows import Row, moved_down
from plumbfit.sources.sheets.sheet import Observations, Piece, Sheet
from plumbfit.sources.sheets.stretches import Splitter, Stretch
from plumbfit.sources.sheets.totals import has_totals_label
from plumbfit.words import quoted

_SMALL_BYTES = 2**15  # parsed sooner than Arrow is imported
_SAMPLE_BYTES = 2**18
_NEVER_IN_TEXT = re.compile(rb"[\x01-\x08\x0e-\x19]")


class DelimitedFile(Sheet):
    options = frozenset({"columns", "comments", "encoding", "skip", "totals"})

    def __init__(
        self,
        path: str,
        first_seen: tuple[int, ...] | None,
        reading: Reading,
        precedent: DelimitedFile | None = None,
    ) -> None:
        super().__init__(path, first_seen)
        self._reading = reading
        self._start = b""
        self._blank_lines = 0  # above the first chunk
        chunks = self._chunks()
        self._first = list(islice(chunks, 2))  # the second shows whether there is more
        self._unread = None if self.rereadable else chunks
        # One small file is parsed sooner than Arrow is imported.
        self._by_arrow = (
            len(self._first) > 1 or len(self._first[0]) > _SMALL_BYTES or bool(precedent)
        )
        if precedent and self._is_laid_out_like(precedent):
            self.settle(precedent.layout, reading, precedent.conventions.delimiter)
            return
        opening = _opening(self._first[0])
        if b"\0" in opening[:1024]:
            raise self._unreadable("(it has zero bytes)")
        delimiter, rows = choose_delimiter(opening.decode(errors="replace"), reading)
        sampled = after_lines(opening, rows[-1].line if rows else 0)
        self._check_encoding(opening[:sampled], self._blank_lines)
        rows = moved_down(rows, self._blank_lines)
        self.settle(find_layout(rows, reading, self.name, delimiter), reading, delimiter)

    def open_another(self, path: str, first_seen: tuple[int, ...] | None, reading: Reading) -> File:
        return DelimitedFile(path, first_seen, reading, precedent=self)

    def _is_laid_out_like(self, other: DelimitedFile) -> bool:
        """Such files share a layout, which takes longer to find than a small file to read."""
        if len(self._first) > 1 or len(self._first[0]) > _SAMPLE_BYTES or not other.layout.header:
            return False
        own, theirs = self._first[0], other._first[0]
        top = after_lines(theirs, other.layout.lines_above - other._blank_lines)
        if (self._blank_lines, own[:top]) != (other._blank_lines, theirs[:top]):
            return False
        body = own[top:].decode(errors="replace")
        first = next(split_rows(body[: body.find("\n") + 1], other.conventions.delimiter), None)
        if not first or not other.layout.is_plain_observation(first):
            return False
        marks_agree = all(
            (mark in body) == (theirs.find(mark.encode(), top) > 0) for mark in ".,#%"
        )
        return marks_agree and not has_totals_label(body)

    def _chunks(self) -> Iterator[bytes]:
        """From the first line that is not blank."""
        chunks = self._all_chunks()
        if self._reading.skip:
            chunks = with_lines_emptied(chunks, self._reading.skip)
        blank_lines = 0
        for chunk in chunks:
            text = chunk.lstrip(b"\r\n")
            blank_lines += count_lines(chunk[: len(chunk) - len(text)])
            if text:
                break
        self._blank_lines = blank_lines
        yield text
        yield from chunks

    def _all_chunks(self) -> Iterator[bytes]:
        encoding = self._reading.encoding
        with self.reading(*FAULTS), ExitStack() as stack:
            raw = (
                sys.stdin.buffer if self.path == "-" else stack.enter_context(open(self.path, "rb"))
            )
            stream = unpacked(raw, self.name, stack)
            self._start = stream.peek(1) if hasattr(stream, "peek") else b""
            try:
                if encoding:
                    stream = codecs.EncodedFile(stream, "utf-8", encoding)
                size = os.fstat(raw.fileno()).st_size if self.rereadable else 0
                done = 0
                for number, chunk in enumerate(read_chunks(stream, self.name)):
                    done += len(chunk)
                    if size:
                        self.report(raw.tell() / size)
                    else:
                        report(f"{self.name}, {done >> 20:,} MiB", None)
                    yield chunk if number else chunk.removeprefix(codecs.BOM_UTF8)
            except UnicodeError as error:
                raise self._unreadable(f"({error})") from None
            except LookupError:
                raise InputError(
                    f"{quoted(encoding)} is not the name of a text encoding."
                ) from None

    def _unreadable(self, detail: str) -> InputError:
        if self._start.startswith(b"SQLite format 3"):
            return InputError(
                f"{self.name} is an SQLite database, so give a query too: pf.Query(path, sql), or "
                "--query SQL."
            )
        is_wide_text = self._start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if _NEVER_IN_TEXT.search(self._start) and not is_wide_text:
            return InputError(
                f"{self.name} is a binary file, not a table of text. plumbfit knows other files by "
                "their extensions, such as .parquet, .feather, .xlsx, .dta, .sav and .sas7bdat. "
                "Give it its own extension, or save it as one of those."
            )
        return InputError(
            f"{self.name} is not {self._reading.encoding or 'UTF-8'} text {detail}. Name its "
            "encoding with the encoding option, such as --encoding cp1252 or --encoding utf-16."
        )

    def _check_encoding(self, data: bytes, lines_above: int) -> None:
        try:
            data.decode()
        except UnicodeDecodeError as error:
            line = lines_above + count_lines(data[: error.start + 1])
            raise self._unreadable(f"(byte 0x{data[error.start]:02x} on line {line:,})") from None

    def _bodies(self, head: bool) -> Iterator[bytes]:
        self.check_unchanged()
        chunks: Iterator[bytes] = iter(self._first[:1])
        if not head and len(self._first) > 1:
            chunks = self._chunks() if self._unread is None else chain(self._first, self._unread)
        first = next(chunks)
        yield first[after_lines(first, self.layout.lines_above - self._blank_lines) :]
        yield from chunks

    def pieces(self, positions: dict[str, int], wanted: Wanted, head: bool) -> Iterator[Piece]:
        parser = None
        if self._by_arrow:
            parser = ColumnParser(self.layout, self.conventions, self.decimal, positions, wanted)
        splitter = Splitter(self.layout, self.conventions.delimiter, parser)
        line = max(self.layout.lines_above, self._blank_lines)
        unfinished = b""
        for chunk, split in ordered_map(
            lambda each: (each, splitter.split(each)), self._bodies(head)
        ):
            # A chunk that starts between quotes was parsed in vain.
            stretches, unfinished = splitter.split(unfinished + chunk) if unfinished else split
            for stretch in stretches:
                yield self._piece(stretch, line, splitter)
                line += stretch.lines
        if head and len(self._first) > 1:
            yield None
        elif unfinished:
            yield self._piece(Stretch(unfinished, 0, splitter.rows(unfinished)), line, splitter)

    def _piece(self, stretch: Stretch, lines_above: int, splitter: Splitter) -> Piece:
        rows = moved_down(stretch.rows, lines_above)
        batch = stretch.batch
        if batch is None:
            self._check_encoding(stretch.data, lines_above)
            return rows
        if batch.lines:
            batch.lines = range(lines_above + 1, lines_above + 1 + batch.rows)
        return Observations(batch, rows, partial(self._split, stretch, lines_above, splitter))

    def _split(self, stretch: Stretch, lines_above: int, splitter: Splitter) -> list[Row]:
        rows = moved_down(splitter.rows(stretch.data), lines_above)
        return [row for row in rows if self.layout.part_of(row) is not Part.BLANK]


def _opening(data: bytes) -> bytes:
    """The whole lines at the start, enough to find the header and see what the columns hold."""
    size = max(_SAMPLE_BYTES, 4 * data.find(b"\n"))
    return data if len(data) <= size else data[: record_start(data, size) or size]
