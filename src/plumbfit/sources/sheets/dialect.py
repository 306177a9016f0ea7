"""Splitting text into cells, and choosing the separator."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from plumbfit.errors import InputError
from plumbfit.sources.names import loose
from plumbfit.sources.reading import Reading
from plumbfit.sources.sheets.layout import SAMPLE_ROWS, Row, is_value, names_found, usual_width

SPACES = " "
NO_SEPARATOR = "\x1f"
_END = "\x1e"


def split_rows(text: str, delimiter: str, lines_above: int, table: str) -> Iterator[Row]:
    """Rows of trimmed cells."""
    lines = io.StringIO(text, newline=None).readlines()
    if delimiter == SPACES:
        lines = [" ".join(line.split()) + "\n" for line in lines]
    # A quote that is never closed swallows this last line, which gives it away.
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    done = 0
    try:
        for cells in reader:
            if done == len(lines):
                return
            if reader.line_num > done + 1:  # a line break between quotes, or a stray quote
                record = re.sub(r'" +(?=[,;\t|]|$)', '"', "".join(lines[done : reader.line_num]))
                next(csv.reader([record], delimiter=delimiter, skipinitialspace=True, strict=True))
            yield Row(lines_above + done + 1, [cell.strip() for cell in cells])
            done = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {lines_above + done + 1:,} of {table} cannot be split into cells ({error}). "
            "Check that each quote is closed, and that the file is not cut short."
        ) from None


def _sample(text: str, delimiter: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(InputError):  # the wrong separator, or a fault that reading will report
        rows.extend(islice(split_rows(text, delimiter, 0, ""), SAMPLE_ROWS))
    if delimiter == SPACES and rows and rows[0].cells[:1] == ["#"]:
        rows[0].cells.pop(0)  # a header as NumPy and gnuplot write it
    return rows


def choose_delimiter(text: str, reading: Reading) -> tuple[str, list[Row]]:
    """The separator that best reveals the expected names and a table, and the first rows."""
    expected = frozenset(map(loose, reading.expected))
    best = NO_SEPARATOR, _sample(text, NO_SEPARATOR)
    best_score: tuple[float, ...] = (
        max((names_found(row, expected) for row in best[1][:100]), default=0),
        0,
        0,
        0,
    )
    for delimiter in ("\t", ";", ",", "|", SPACES):
        if delimiter not in text:
            continue
        rows = _sample(text, delimiter)
        width, regular = usual_width(rows)
        cells = [cell for row in rows[-20:] for cell in row.cells if cell][-200:]
        values = sum(map(is_value, cells)) / max(len(cells), 1)
        found = max(
            (names_found(row, expected) for row in rows[:100] if len(row.cells) > 1), default=0
        )
        if delimiter == SPACES and (
            not values or any(cell[-1] in ",;" for cell in cells[-width:-1])
        ):
            continue
        if width < 2 and not found:
            continue
        score = found, width > 1 and width == len(reading.columns or ()), width > 1, regular, values
        if score > best_score:
            best = (delimiter, rows)
            best_score = score
    return best
