"""Finding a table by its body, and its header above that."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from plumbfit.errors import InputError
from plumbfit.notes import Note
from plumbfit.sources.cells.markers import markers
from plumbfit.sources.cells.numerals import UNIT
from plumbfit.sources.names import loose, tidy
from plumbfit.sources.reading import Reading
from plumbfit.sources.sheets.doubts import is_damaged_observation
from plumbfit.sources.sheets.headings import bare, names_found
from plumbfit.sources.sheets.layout import Layout, Part
from plumbfit.sources.sheets.rows import (
    COMMENT_MARKS,
    SPACES,
    VALUES,
    Row,
    is_value,
    look_of,
    reads_as_prose,
)
from plumbfit.words import counted, listed, quoted

_MOST_LINES_BETWEEN = 5  # a header and its body
_MOST_CANDIDATES = 20


def _run(rows: Sequence[Row], label_mark: str) -> list[Row]:
    """The rows of the first table among these, without comments."""
    run: list[Row] = []
    has_values = False
    set_apart = False
    for row in rows:
        if not any(row.cells):
            set_apart = True
        elif row.mark in ("", label_mark) or row.cells[0] in markers(None):
            if has_values and set_apart and not row.has_values():
                break
            has_values = has_values or row.has_values()
            set_apart = False
            run.append(row)
    return [row for row in run if row.has_values()] if has_values else run


def _label_mark(rows: Sequence[Row], width: int) -> str:
    """The comment mark that the first column's labels usually start with, if they do."""
    if not any(row.mark for row in rows):
        return ""
    firsts = [row.cells[0] for row in rows if row.has_width(width) and row.cells]
    firsts = [cell for cell in firsts if cell not in markers(None)]
    for mark in COMMENT_MARKS:
        marked = sum(cell[0] == mark and cell[1:2].strip() != "" for cell in firsts)
        others = [cell for cell in firsts if cell[0] != mark]
        if 2 * marked > len(firsts) and 2 * sum(map(is_value, others)) <= len(others):
            return mark
    return ""


def _are_units(cells: Sequence[str]) -> bool:
    return all(UNIT.fullmatch(cell) for cell in cells if cell)


def _units_in(layout: Layout, lines: Sequence[Row]) -> dict[int, str]:
    """By column, without their brackets."""
    cells = (
        (at, row.cells[at])
        for row in lines
        if row.has_width(len(layout.names))
        for at in layout.value_columns
    )
    units = ((at, cell) for at, cell in cells if UNIT.fullmatch(cell) and not is_value(cell))
    return {at: name for at, unit in units if (name := unit.strip("()[]- "))}


def _rows_among(layout: Layout, lines: Sequence[Row]) -> int:
    """How many of these lines could be rows of the table."""
    return sum(row.has_values() and layout.is_plain_observation(row) for row in lines)


class _Candidate(NamedTuple):
    """A way to read the sheet."""

    layout: Layout
    body: list[Row]  # its first rows of any width
    above: list[Row]
    between: list[Row]  # the header and the body


class _Search:
    def __init__(self, rows: Sequence[Row], reading: Reading, table: str, delimiter: str) -> None:
        self._rows = rows
        self._reading = reading
        self._table = table
        self._by_spaces = delimiter == SPACES
        self._expected = frozenset(map(loose, reading.expected))

    def names_in(self, row: Row) -> list[str]:
        cells = row.trimmed
        if self._by_spaces and not cells[0].strip("#%"):
            cells = cells[1:]  # as NumPy and gnuplot write a header
        return [tidy(bare(cell, self._expected)) for cell in cells]

    def candidate(self, names: list[str], at: int | None) -> _Candidate:
        """With the header in this place, or with none."""
        header = None if at is None else self._rows[at]
        below = self._rows[0 if at is None else at + 1 :]
        mark = _label_mark(below, len(names))
        # With no header to mark the place, numbers in a title must not pass for the table.
        fitting = (
            at for at, row in enumerate(below) if row.has_width(len(names)) and row.has_values()
        )
        body = _run(below if header else below[next(fitting, 0) :], mark)
        if header and self._has_row_names(header, names, body):
            names = ["", *names]
        names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
        sample = [row for row in body if row.has_width(len(names))]
        layout = Layout(names, sample, self._reading, mark, header)
        leading = list(takewhile(lambda row: not self._starts_body(layout, row), below))
        between = [row for row in leading if any(row.cells)]
        if header and sum(not row.mark for row in between) > _MOST_LINES_BETWEEN:
            between = []
        last = between[-1] if between else header
        lines_above = last.line + last.lines - 1 if last else 0
        if sample and sample[0].line <= lines_above:
            sample = [row for row in sample if row.line > lines_above]
            layout = Layout(names, sample, self._reading, mark, header)
        layout.lines_above = lines_above
        return _Candidate(layout, body, [r for r in self._rows[: at or 0] if any(r.cells)], between)

    def _starts_body(self, layout: Layout, row: Row) -> bool:
        """Anything that could be an observation does. Units and formats do not."""
        part = layout.part_of(row)
        if part is Part.COMMENT and row.has_width(len(layout.names)):
            return bool(layout.header) and is_damaged_observation(layout, row)
        if part not in (Part.OBSERVATION, Part.DOUBTFUL):
            return False
        if layout.heads_by_number(row) and row.cells[layout.value_columns[0]].startswith("("):
            return False
        if is_damaged_observation(layout, row):
            return True
        if not layout.value_columns or row.fault:
            return True
        if not row.has_width(len(layout.names)):
            return False
        looks = dict(zip(layout.value_columns, layout.looks_under_values(row.cells), strict=True))
        absent = markers(self._reading.missing)
        labels = [at for at in looks if looks[at] not in VALUES and row.cells[at] not in absent]
        # Such as the format 5s, or a date of release.
        formats = [
            at
            for at in looks
            if looks[at] in ("quantity", "time") and looks[at] != layout.looks[at]
        ]
        words = [*labels, *formats]
        values = sum(look in VALUES for look in looks.values()) - len(formats)
        if not labels or len(words) <= values:
            return True
        if values and not self._expected.intersection(loose(layout.names[at]) for at in words):
            return True  # it could be fitted
        cells = {row.cells[at] for at in words}
        return self._reading.for_prediction and len(cells) < 2 and not _are_units(list(cells))

    def _has_row_names(self, header: Row, names: list[str], body: list[Row]) -> bool:
        """R and pandas can leave row numbers unnamed, but a header can also be cut short."""
        first = int(bool(body) and body[0].cells[0] == "1")
        is_counted = len(body) > 2 and all(
            (row.extent, row.cells[0]) == (len(names) + 1, str(number))
            for number, row in enumerate(body, first)
        )
        if not is_counted or header.cells[-1] == "":
            return False
        if body[0].text.startswith('"') or (self._by_spaces and header.text[0] in " #"):
            return True
        targets = [] if self._reading.for_prediction else self._reading.expected[:1]
        places = [at for at, name in enumerate(names) if loose(name) in map(loose, targets)]
        return any(look_of(body[0].cells[at]) in ("word", "time") for at in places)

    def _lines_up(self, candidate: _Candidate) -> bool:
        """Whether a comment is beyond doubt the header."""
        layout = candidate.layout
        header = layout.header
        if not header or not layout.sample or 2 * len(layout.sample) < len(candidate.body):
            return False
        if _rows_among(layout, candidate.above):
            return False
        rivals = (row for row in candidate.between if not row.mark)
        if any(row.extent == len(layout.names) and not _are_units(row.cells) for row in rivals):
            return False
        if not self._by_spaces:
            return True
        if reads_as_prose(layout.names):
            return False
        if "  " not in header.text.strip("#% \n"):
            return True
        words, cells = (
            [range(*match.span()) for match in re.finditer(r"\S+", row.text)][-len(layout.names) :]
            for row in (header, layout.sample[0])
        )
        under = [[at for at, cell in enumerate(cells) if set(cell) & set(word)] for word in words]
        is_aligned = "  " in layout.sample[0].text
        return not is_aligned or all(not own or at in own for at, own in enumerate(under))

    def _merit(self, candidate: _Candidate) -> tuple[int, ...]:
        """A header that fits a body, for the first table, and nearest to it."""
        layout = candidate.layout
        header = layout.header
        assert header
        names_a_value = any(
            loose(layout.names[at]) in self._expected for at in layout.value_columns
        )
        return (
            2 * len(layout.sample) > len(candidate.body),
            bool(layout.sample),
            names_a_value,
            "number" not in layout.looks_under_values(header.cells),
            2 * header.filled > len(layout.names),
            not header.mark,
            -layout.lines_above,
            not _are_units(header.cells),
            header.line,
        )

    def _candidates(self, places: Sequence[int]) -> Iterator[_Candidate]:
        for at in places:
            if names := self.names_in(self._rows[at]):
                candidate = self.candidate(names, at)
                if names[0] in COMMENT_MARKS and names[1:] and not candidate.layout.sample:
                    candidate = self.candidate(names[1:], at)
                if not self._rows[at].mark or self._lines_up(candidate):
                    yield candidate

    def by_names(self) -> _Candidate | None:
        """Among the lines that hold the most of the names in use."""
        found = names_found(self._rows, self._expected)
        for most in sorted(set(found) - {0}, reverse=True):
            places = [at for at, count in enumerate(found) if count == most]
            candidates = islice(self._candidates(places[: 5 * _MOST_CANDIDATES]), _MOST_CANDIDATES)
            likely = [
                each
                for each in candidates
                if not each.body
                or 2 * len(each.layout.names) > each.body[-1].extent
                or each.layout.sample
            ]
            if likely:
                return max(likely, key=self._merit)
        return None

    def by_body(self) -> _Candidate:
        """Among the lines just above the commonest shape of row."""
        filled = [at for at, row in enumerate(self._rows) if any(row.cells)]
        plain = [at for at in filled if not self._rows[at].mark] or filled
        shapes = {at: tuple(map(is_value, self._rows[at].cells)) for at in plain}
        usual = Counter(reversed(shapes.values())).most_common(1)[0][0]
        first = next(at for at in plain if shapes[at] == usual)
        places = [at for at in filled if at < first][-_MOST_LINES_BETWEEN - 1 :]
        places += [at for at in plain if len(shapes[at]) == len(usual)][:1]
        fitting = [each for each in self._candidates(places) if each.layout.sample]
        if fitting:
            return max(fitting, key=self._merit)
        return self.candidate(self.names_in(self._rows[plain[0]]) or [""], plain[0])

    def given(self, names: list[str]) -> _Candidate:
        """With the user's names, in place of any header."""
        own = list(map(loose, names))
        rows = enumerate(self._rows)
        same = (
            at for at, row in rows if row.extent and list(map(loose, self.names_in(row))) == own
        )
        candidate = self.candidate(names, None)
        at = next(same, None)
        is_above = at is not None and self._rows[at].line <= candidate.layout.lines_above
        if at is not None and (is_above or not candidate.layout.value_columns or at == 0):
            return self.candidate(names, at)
        for row in candidate.between:
            theirs = list(map(loose, row.trimmed))
            pairs = zip(own, theirs, strict=False)
            moved = [name for name, other in pairs if name != other and name in theirs]
            if moved and len(theirs) == len(own) and not row.mark:
                raise InputError(
                    f"Line {row.line:,} of {self._table} is a header that has {listed(moved)} in "
                    "another place than the columns option does. Leave that option out or, to "
                    f"overrule the header, add skip={row.line}."
                )
        return candidate


def find_layout(rows: Sequence[Row], reading: Reading, table: str, delimiter: str) -> Layout:
    if not any(any(row.cells) for row in rows):
        raise InputError(f"{table} is empty: it has no header and no rows.")
    search = _Search(rows, reading, table, delimiter)
    if reading.columns:
        layout, body, above, between = search.given(list(map(tidy, reading.columns)))
    else:
        layout, body, above, between = search.by_names() or search.by_body()
    if body and not layout.sample and not body[0].fault:
        width = len(layout.names)
        cells = len(body[0].cells) if len(body[0].cells) < width else body[0].extent
        named = "the header names" if layout.header else "the columns option names"
        raise InputError(
            f"Line {body[0].line:,} of {table} has {counted(cells, 'field')}, but {named} "
            f"{counted(width, 'column')}, so it is unclear which is which. Name them all with the "
            "columns option (--columns), or pass over lines with skip (--skip)."
        )
    layout.around_header = {row.trimmed for row in [*above, *between]}
    layout.units = _units_in(layout, between)
    if layout.header is None:
        above, between = between, []
    notes = [f"Skipped line {r.line:,} of {table}: {quoted(r.shown())}." for r in between[:3]]
    if len(between) > 3:
        notes[-1] = f"Skipped {counted(len(between) - 2, 'more line')} above the rows of {table}."
    if above:
        below = "header" if layout.header else "rows"
        notes.insert(0, f"Skipped {counted(len(above), 'line')} above the {below} of {table}.")
    is_lost = _rows_among(layout, above) > 1
    layout.notes = tuple(Note(text, warns=is_lost) for text in notes)
    return layout
