"""Where the table is among a sheet's rows: its header, and the rows that are not observations."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from plumbfit.errors import InputError
from plumbfit.notes import Note
from plumbfit.sources.cells.calendar import parse_instant
from plumbfit.sources.cells.meaning import markers
from plumbfit.sources.cells.numerals import UNIT, parse_numeral
from plumbfit.sources.names import loose, tidy
from plumbfit.sources.reading import Reading
from plumbfit.words import counted, quoted

SAMPLE_ROWS = 200


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count


def is_value(cell: str) -> bool:
    return bool(parse_numeral(cell) or parse_instant(cell))


@dataclass
class Layout:
    names: list[str]
    lines_above: int  # the data starts on the line after this one
    sample: list[Row]  # the first rows of data
    notes: tuple[Note, ...]

    def decimal_marks(self) -> frozenset[str]:
        """The marks that the sample's numeric columns prove."""
        marks: set[str | None] = set()
        for position in range(len(self.names)):
            numerals = [parse_numeral(cell) for cell in self.sampled(position)]
            if 2 * numerals.count(None) <= len(numerals):
                marks |= {numeral.proves for numeral in numerals if numeral}
        return frozenset(filter(None, marks))

    def sampled(self, position: int) -> list[str]:
        return [cell for row in self.sample for cell in row.cells[position : position + 1] if cell]


def usual_width(rows: Iterable[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if any(row.cells))
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _bare(cell: str, expected: frozenset[str]) -> str:
    """A header cell without the comment mark or the single quotes that some programs add."""
    inner = cell[1:-1] if len(cell) > 2 and cell[0] == cell[-1] == "'" else cell
    uncommented = inner.removeprefix("#").strip()
    return (
        cell
        if loose(cell) in expected
        else uncommented
        if loose(uncommented) in expected
        else inner
    )


def names_found(row: Row, expected: frozenset[str]) -> int:
    return (
        len(expected.intersection(loose(_bare(cell, expected)) for cell in row.cells))
        if expected
        else 0
    )


def find_layout(rows: Sequence[Row], reading: Reading, table: str) -> Layout:
    """The header is the first row that best holds the names in use, or else the first full one."""
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise InputError(f"{table} is empty: it has no header and no rows.")
    given = [tidy(name) for name in reading.columns or ()]
    if given:
        rows = [
            row for row in rows if not row.cells[0].startswith("#") or row.filled == len(given)
        ] or rows
        if list(map(loose, rows[0].cells[: rows[0].extent])) != list(map(loose, given)):
            return Layout(given, rows[0].line - 1, rows, ())
    extent = Counter(row.extent for row in rows).most_common(1)[0][0]
    expected = frozenset(map(loose, reading.expected))

    def likeness(position: int) -> tuple[int, bool, bool]:
        row = rows[position]
        found = names_found(row, expected)
        return found, 2 * row.filled > extent, bool(found) and row.extent >= extent

    at = 0 if given else max(range(min(len(rows), SAMPLE_ROWS // 2)), key=likeness)
    header = rows[at]
    sample = rows[at + 1 :]
    names = [tidy(_bare(cell, expected)) for cell in header.cells[: header.extent]]
    first = int(bool(sample) and sample[0].cells[0] == "1")
    numbered = [(len(names) + 1, str(first + number)) for number in range(len(sample))]
    if (
        len(sample) > 2
        and [(row.extent, row.cells[0]) for row in sample] == numbered
        and len(header.cells) == len(names)
    ):
        names.insert(0, "")  # R and pandas can leave the row numbers out of the header
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    notes = [f"Skipped {counted(at, 'line')} above the header of {table}."] if at else []
    last = header
    if sample and _holds_units(sample[0], sample[1:], reading):
        last = sample.pop(0)
        notes.append(f"Skipped the row of units on line {last.line} of {table}.")
    return Layout(
        names,
        last.line + sum(cell.count("\n") for cell in last.cells),
        sample,
        tuple(map(Note, notes)),
    )


def _holds_units(row: Row, below: Sequence[Row], reading: Reading) -> bool:
    """Whether a row has only units, at least one of them above a column of numbers."""
    cells = {i: cell for i, cell in enumerate(row.cells) if cell not in markers(reading.missing)}
    if not below or not all(UNIT.fullmatch(cell) and not is_value(cell) for cell in cells.values()):
        return False
    return any(i < len(below[0].cells) and is_value(below[0].cells[i]) for i in cells)


def without_footer(rows: list[Row], width: int, table: str) -> tuple[list[Row], tuple[Note, ...]]:
    """Leave out empty rows at the end, and remarks there that fill only the first cell."""
    rows = list(rows)
    remarks = []
    while rows:
        last = rows[-1]
        if last.extent:
            apart = len(rows) > 1 and not rows[-2].extent
            wordy = re.search(r"[ :#`]", last.cells[0]) is not None
            words = re.split(
                r"[\s,;|]+", last.cells[0]
            )  # a row with the wrong separator is no note
            numeric = (
                is_value(last.cells[0])
                or (len(words) == width and is_value(words[-1]) and ":" not in words[0])
                or all(map(is_value, words))
            )
            if width == 1 or last.extent > 1 or numeric or not (apart or wordy):
                break
            remarks.append(last)
        rows.pop()
    return rows, tuple(
        Note(f"Skipped the note {quoted(r.cells[0])} on line {r.line:,} of {table}.")
        for r in remarks
    )


def observations(rows: Iterable[Row], width: int, reading: Reading, table: str) -> list[Row]:
    """The rows that are not empty, each checked to have the header's width."""
    kept = []
    for row in rows:
        count = len(row.cells)
        if not any(row.cells) and not (reading.for_prediction and count >= width):
            continue
        if count < width or (count > width and row.extent > width):
            hint = (
                "Is a value missing, or the file cut short?"
                if count < width
                else ("Put quotes around values that contain the separator, decimal commas too.")
            )
            raise InputError(
                f"Line {row.line:,} of {table} has "
                f"{counted(count if count < width else row.extent, 'field')}, but the table has "
                f"{counted(width, 'named column')}. {hint}"
            )
        kept.append(row)
    return kept
