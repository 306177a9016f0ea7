"""Cutting a stream of text into chunks of whole records, so that threads can parse them."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from plumbfit import limits
from plumbfit.errors import InputError

CHUNK_BYTES = 2**21
_ROWS_PER_CHUNK = 2000
_LINE_END = re.compile(rb"\r\n|\r|\n")
_FILLER = b" \t\r\n,;|"
_LAST_LINES = 20
_LONGEST_QUOTED = 2**17


def _last_line_end(data: bytes, before: int) -> int:
    """The position just after the last line end that starts before `before`; 0 if none."""
    newline = data.rfind(b"\n", 0, before)
    at = max(newline, data.rfind(b"\r", newline + 1, before))
    return at + 2 if data[at : at + 2] == b"\r\n" and at >= 0 else at + 1


def _outside_quotes(data: bytes, cut: int) -> int:
    """Move a cut back to the start of its record, if it falls between quotes."""
    if b'"' not in data or data.count(b'"', 0, cut) % 2 == 0:
        return cut
    end = cut
    while end > max(cut - _LONGEST_QUOTED, 0):
        start = _last_line_end(data, end - 1 - (data[end - 2 : end] == b"\r\n"))
        if data.count(b'"', start, end) % 2:
            return start or cut
        end = start
    return cut  # an inch mark, not a quote


def read_chunks(stream: BinaryIO, table: str) -> Iterator[bytes]:
    """Chunks that end where records do. There is at least one."""
    rest = b""
    size = CHUNK_BYTES
    while block := stream.read(size):
        data = rest + block
        if len(block) < size and not (more := stream.read(1)):
            rest = data
            break
        if len(block) < size:
            data += more
        cut = _outside_quotes(data, _last_line_end(data, len(data) - 1))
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


def skip_lines(data: bytes, count: int) -> bytes:
    position = 0
    for _ in range(count):
        match = _LINE_END.search(data, position)
        position = match.end() if match else len(data)
    return data[position:]


def is_filler(data: bytes) -> bool:
    return not data[:64].strip(_FILLER) and not data.strip(_FILLER)


def split_tail(data: bytes) -> tuple[bytes, bytes]:
    """Set apart the last few filled lines, where totals and notes would be."""
    cut = len(data.rstrip(_FILLER))
    for _ in range(_LAST_LINES):
        cut = _last_line_end(data, max(cut - 2, 0))
    cut = _outside_quotes(data, cut)
    return data[:cut], data[cut:]


def count_lines(data: bytes) -> int:
    lines = data.count(b"\n")
    return lines + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else lines
