"""Cutting a stream of text into chunks of whole lines, so that threads can parse them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np

from plumbfit import limits
from plumbfit.errors import InputError

CHUNK_BYTES = 2**21
_ROWS_PER_CHUNK = 2000
_LINE_END = re.compile(rb"\r\n|\r|\n")
_BETWEEN_CELLS = b",;\t| \r\n"
_LONGEST_QUOTED = 2**17


def _line_start(data: bytes, before: int) -> int:
    """The position just after the last line end that starts before `before`; 0 if none."""
    newline = data.rfind(b"\n", 0, before)
    at = max(newline, data.rfind(b"\r", newline + 1, before))
    return at + 2 if data[at : at + 2] == b"\r\n" and at >= 0 else at + 1


def record_start(data: bytes, before: int) -> int:
    """The start of a line near `before` that probably starts a record; 0 if there is none.

    This only saves work. The parsers say where a record ends, and one that was cut is read again.
    """
    cut = _line_start(data, before)
    start = cut
    floor = max(cut - _LONGEST_QUOTED, cut // 2)
    quote = data.rfind(b'"', floor, start)
    while quote >= 0:
        if quote > floor and data[quote - 1 : quote] == b'"':
            quote = data.rfind(b'"', floor, quote - 1)
        elif data[quote - 1 : quote] in _BETWEEN_CELLS and data[quote + 1] not in b",;\t|\r\n":
            start = _line_start(data, quote)
            quote = data.rfind(b'"', floor, start)
        else:
            break
    return start


def read_chunks(stream: BinaryIO, table: str) -> Iterator[bytes]:
    """There is at least one."""
    rest = b""
    size = CHUNK_BYTES
    while block := stream.read(size):
        data = rest + block
        if len(block) < size and not (more := stream.read(1)):
            rest = data
            break
        if len(block) < size:
            data += more
        cut = record_start(data, len(data) - 2) or _line_start(data, len(data) - 2)
        if len(data) - cut > limits.LINE_BYTES:
            raise InputError(
                f"{table} has a line of more than {limits.LINE_BYTES // 2**20} MiB, which is the "
                "limit. Is it a table of text?"
            )
        rest = data[cut:]
        if cut:
            yield data[:cut]
            # Wide tables need longer chunks, to hold enough rows to be worth a merge.
            size = min(max(CHUNK_BYTES, _ROWS_PER_CHUNK * data.find(b"\n")), 16 * CHUNK_BYTES)
    yield rest


def with_lines_emptied(chunks: Iterable[bytes], spans: Sequence[range]) -> Iterator[bytes]:
    """The other lines keep their numbers."""
    first = 1
    for chunk in chunks:
        count = count_lines(chunk)
        own = [span for span in spans if span.start < first + count and span.stop > first]
        lines = chunk.splitlines(keepends=True) if own else [chunk]
        for span in own:
            emptied = slice(max(span.start - first, 0), span.stop - first)
            lines[emptied] = [b"\r\n"] * len(lines[emptied])
        yield b"".join(lines)
        first += count


def after_lines(data: bytes, count: int) -> int:
    """The position where so many lines end."""
    position = 0
    for _ in range(count):
        match = _LINE_END.search(data, position)
        position = match.end() if match else len(data)
    return position


def line_end(data: bytes, position: int) -> int:
    match = _LINE_END.search(data, position)
    return match.end() if match else len(data)


def count_lines(data: bytes) -> int:
    """With a last one that has no line end. NumPy lets other threads run meanwhile."""
    text = np.frombuffer(data, np.uint8)
    ends = text == ord("\n")
    if b"\r" in data:
        ends[:-1] |= (text[:-1] == ord("\r")) & ~ends[1:]
    return int(np.count_nonzero(ends[:-1])) + bool(data)


def has_empty_line(data: bytes) -> bool:
    """Below the first. NumPy lets other threads run meanwhile."""
    text = np.frombuffer(data, np.uint8)
    ends = text == ord("\n")
    if (ends[:-1] & ends[1:]).any():
        return True
    return b"\r" in data and bool((ends[:-2] & (text[1:-1] == ord("\r")) & ends[2:]).any())
