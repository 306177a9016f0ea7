"""Splitting text into cells with Python's `csv`, and choosing the separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from plumbfit.sources.names import loose
from plumbfit.sources.reading import Reading
from plumbfit.sources.sheets.headings import names_found
from plumbfit.sources.sheets.layout import SAMPLE_ROWS
from plumbfit.sources.sheets.rows import SPACES, Row, is_value

NO_SEPARATOR = "\x1f"
OPEN_QUOTE = "a quote is never closed"
_DITTO = "a quote stands alone, like a ditto mark; write the value in its place"
_END = "\x1e"


def _cells(lines: Iterator[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == SPACES:
        lines = (" ".join(line.split()) + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _quoted_row(lines: list[str], at: int, delimiter: str) -> Row:
    """The record that starts on a line with a quote. A comment's quotes need not be closed."""
    row = _record(lines, at, delimiter)
    is_prose = row.text.lstrip()[1:2] == " "
    if row.mark and (row.fault or (row.lines > 1 and is_prose)):
        return Row(row.line, list(map(str.strip, row.text.split(delimiter))), row.text)
    return row


def _record(lines: list[str], at: int, delimiter: str) -> Row:
    """If it is faulty, just its first line."""
    text = lines[at]
    following = (lines[later] for later in range(at, len(lines)))
    # A quote that is never closed swallows this last line, which gives it away.
    reader = _cells(chain(following, ["x" + _END]), delimiter)
    try:
        cells = next(reader)
        spanned = reader.line_num  # type: ignore[attr-defined]
        if at + spanned > len(lines):
            return Row(at + 1, [text.strip()], text, fault=OPEN_QUOTE)
        if spanned > 1:  # a line break between quotes, or a stray quote
            if _have_ditto_marks(text, lines[at + spanned - 1], delimiter):
                return Row(at + 1, [text.strip()], text, fault=_DITTO)
            record = re.sub(r'" +(?=[,;\t|]|$)', '"', "".join(lines[at : at + spanned]))
            next(_cells(iter([record]), delimiter, strict=True))
    except csv.Error as error:
        return Row(at + 1, [text.strip()], text, fault=str(error))
    return Row(at + 1, [cell.strip() for cell in cells], text, spanned)


def _have_ditto_marks(first: str, last: str, delimiter: str) -> bool:
    """Whether two lines are rows with a lone quote in one column, rather than a cell's ends."""
    separator = None if delimiter == SPACES else delimiter
    above, below = ([cell.strip() for cell in line.split(separator)] for line in (first, last))
    return len(above) == len(below) > 1 and ('"', '"') in zip(above, below, strict=True)


def split_rows(text: str, delimiter: str) -> Iterator[Row]:
    """Rows of trimmed cells, with their lines numbered from 1."""
    # Files that were joined end to end keep their byte-order marks.
    lines = io.StringIO(text.replace("\ufeff", ""), newline=None).readlines()
    separator = None if delimiter == SPACES else delimiter
    at = 0
    while at < len(lines):
        line = lines[at]
        if '"' in line:
            row = _quoted_row(lines, at, delimiter)
        else:
            cells = line.split(separator) if line != "\n" else ()
            row = Row(at + 1, list(map(str.strip, cells)), line)
        yield row
        at += row.lines


def _sample(text: str, delimiter: str) -> list[Row]:
    """The first rows, with the comments and one of each run of blank lines among them."""
    rows: list[Row] = []
    counted = 0
    for row in islice(split_rows(text, delimiter), 100 * SAMPLE_ROWS):
        if row.fault == OPEN_QUOTE and counted > 1:
            break  # the text may just stop short
        is_filled = any(row.cells)
        if is_filled or (rows and any(rows[-1].cells)):
            rows.append(row)
        counted += is_filled and not row.mark
        if counted == SAMPLE_ROWS:
            break
    return rows


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if any(row.cells))
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _merit(rows: list[Row], delimiter: str, reading: Reading) -> tuple[float, ...] | None:
    """How well a separator reveals the expected names, and a table. None if it shows neither."""
    filled = [row for row in rows if any(row.cells)]
    plain = [row for row in filled if not row.mark]
    plain = plain if len(plain) > 1 else filled
    width, regular = _usual_width(plain)
    last = [row for row in plain if len(row.cells) == width][-10:]
    cells = [cell for row in last for cell in row.cells if cell][-100:]
    values = sum(map(is_value, cells)) / max(len(cells), 1)
    if delimiter == SPACES and (not values or any(cell[-1] in ",;" for cell in cells[-width:-1])):
        return None
    is_split = delimiter != NO_SEPARATOR
    headers = [row for row in filled if (len(row.cells) > 1) == is_split]
    headers = [row for row in headers if not row.mark or len(row.cells) - width in (0, 1)]
    expected = frozenset(() if reading.columns else map(loose, reading.expected))
    found = max(names_found(headers, expected), default=0)
    if not is_split:
        return found, 0, 0, 0
    if width < 2 and not found:
        return None
    return found, width > 1 and width == len(reading.columns or ()), width > 1, regular, values


def choose_delimiter(text: str, reading: Reading) -> tuple[str, list[Row]]:
    """The best separator, and the first rows."""
    choices = [NO_SEPARATOR, *(each for each in ("\t", ";", ",", "|", SPACES) if each in text)]
    samples = {delimiter: _sample(text, delimiter) for delimiter in choices}
    if {"\t", SPACES} <= samples.keys():
        by_tabs, by_spaces = (_usual_width(samples[each])[0] for each in ("\t", SPACES))
        if by_tabs == by_spaces:
            del samples[SPACES]  # which would split the notes too
    merits = {delimiter: _merit(rows, delimiter, reading) for delimiter, rows in samples.items()}
    best = max(merits, key=lambda delimiter: merits[delimiter] or ())
    return best, samples[best]
