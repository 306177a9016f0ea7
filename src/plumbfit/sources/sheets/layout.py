"""The shape of a table, and what part each row of its sheet plays."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise, zip_longest

from plumbfit.notes import Note
from plumbfit.sources.cells.markers import markers
from plumbfit.sources.cells.numerals import could_scale, footnote_of, parse_numeral
from plumbfit.sources.cells.shapes import shape_of
from plumbfit.sources.reading import Reading
from plumbfit.sources.sheets.rows import (
    VALUES,
    Look,
    Row,
    has_value,
    is_value,
    look_of,
    spellings_of,
)

SAMPLE_ROWS = 200
CREDIT = re.compile(r"\W*((data )?sources?|(foot)?notes?) ?\d?:|©", re.I)
_RULE = re.compile(r"[-=_+|: ]*(---|===|___)[-=_+|: ]*")
_HEADING = re.compile(r"(19|20)\d\d|\(\d\d?\)")


class Part(Enum):
    OBSERVATION = auto()
    DOUBTFUL = auto()  # an observation or a note, by where it stands
    BLANK = auto()
    COMMENT = auto()
    HEADER = auto()
    REPEAT = auto()  # of a line that stands with the header


@dataclass
class Layout:
    names: list[str]
    sample: list[Row]  # the first rows of data
    reading: Reading
    label_mark: str = ""  # a comment mark that starts the first column's labels instead
    header: Row | None = None
    lines_above: int = 0  # the data starts on the line after this one
    around_header: set[tuple[str, ...]] = field(default_factory=set)
    units: dict[int, str] = field(default_factory=dict)  # from a line below the header
    notes: tuple[Note, ...] = ()

    def __post_init__(self) -> None:
        self.arrow_types: dict[int, str] = {}  # of the columns that have been parsed
        self._absent = markers(self.reading.missing)
        self._not_comments = self._absent | markers(None)
        columns = zip_longest(*(row.cells for row in self.sample), fillvalue="")
        self.spellings = [spellings_of(next(columns, ())) for _ in self.names]
        self.looks = list(map(self._usual_look, self.spellings))
        self.value_columns = [at for at, look in enumerate(self.looks) if look in VALUES]

    def _usual_look(self, spellings: Counter[str]) -> Look:
        looks: Counter[Look] = Counter()
        for spelling, rows in spellings.items():
            looks[look_of(spelling, self._absent)] += rows
        values = max(VALUES, key=looks.__getitem__)
        if looks[values] and sum(looks[look] for look in VALUES) >= looks["word"]:
            return values
        return "word" if looks["word"] else "nothing"

    @cached_property
    def decimal_marks(self) -> frozenset[str]:
        """The marks that the sample's numeric columns prove."""
        numerals = (parse_numeral(s) for at in self.value_columns for s in self.spellings[at])
        return frozenset(filter(None, (numeral and numeral.proves for numeral in numerals)))

    @cached_property
    def sample_text(self) -> str:
        """Each spelling in the sample, once."""
        return "\n".join(spelling for column in self.spellings for spelling in column)

    @cached_property
    def twins(self) -> dict[int, int]:
        """For a column that comes again, name and cells alike: where it does."""
        firsts: dict[str, int] = {}
        pairs = ((firsts.setdefault(name, at), at) for at, name in enumerate(self.names))
        return {
            first: again
            for first, again in pairs
            if first != again and all(row.cells[first] == row.cells[again] for row in self.sample)
        }

    def looks_under_values(self, cells: Sequence[str]) -> list[Look]:
        """Of the cells that stand in columns of numbers or times."""
        return [look_of(cells[at], self._absent) for at in self.value_columns if at < len(cells)]

    def has_values_in_place(self, cells: Sequence[str]) -> bool:
        looks = self.looks_under_values(cells)
        return "word" not in looks and has_value(looks)

    def is_comment(self, row: Row) -> bool:
        mark = row.mark
        if not mark or row.cells[0] in self._not_comments:
            return False
        if self.reading.comments is False and row.has_width(len(self.names)):
            return not self.has_values_in_place(row.cells)
        return mark != self.label_mark or not row.has_width(len(self.names))

    def heads_by_number(self, row: Row) -> bool:
        """Whether its values run 2022, 2023, ... or (1), (2), ..., as headings can."""
        places = self.value_columns
        if (
            len(places) < 2
            or len(row.cells) <= places[-1]
            or not _HEADING.fullmatch(row.cells[places[-1]])
        ):
            return False
        cells = [row.cells[at] for at in places]
        if not all(map(_HEADING.fullmatch, cells)):
            return False
        numbers = [int(cell.strip("()")) for cell in cells]
        shares = (
            self.spellings[at][shape_of(row.cells[at])] / self.spellings[at].total()
            for at in places
        )
        is_usual = all(share > 0.5 for share in shares)
        return not is_usual and all(after == before + 1 for before, after in pairwise(numbers))

    def flag_of(self, row: Row) -> str:
        """The word or mark after a row's last value, such as Provisional."""
        width = len(self.names)
        flag = next(filter(None, row.cells[width:]), "")
        if flag in (self.reading.footnotes or ()):
            return flag
        if not flag or self.looks[-1] == "word":  # it may be the rest of a label
            return ""
        is_mark = flag == footnote_of(" " + flag)
        is_word = len(flag) > 2 and look_of(flag, self._not_comments) == "word"
        is_flag = is_mark or (is_word and not could_scale(flag))
        looks = [*self.looks_under_values(row.cells), look_of(row.cells[width - 1], self._absent)]
        return flag if is_flag and "word" not in looks else ""

    def part_of(self, row: Row) -> Part:
        cells = row.cells
        if not any(cells):
            return Part.BLANK
        header = self.header
        if header and cells[0] == header.cells[0] and row.trimmed == header.trimmed:
            return Part.HEADER
        is_comment = self.is_comment(row)
        if not is_comment and self._is_observation(row):
            return Part.OBSERVATION
        if row.trimmed in self.around_header:
            return Part.REPEAT
        is_rule = _RULE.fullmatch("".join(cells)) and not self._absent.issuperset(cells)
        return Part.COMMENT if is_comment or is_rule else Part.DOUBTFUL

    def _is_observation(self, row: Row) -> bool:
        cells = row.cells
        if row.fault or not (row.has_width(len(self.names)) or self.flag_of(row)):
            return False
        if self.heads_by_number(row):
            return False
        if self.looks[0] in VALUES and (look := look_of(cells[0], self._absent)) != "nothing":
            return look in VALUES
        if ":" in cells[0] and CREDIT.match(cells[0]):
            return False
        if not self.value_columns:
            return len(self.names) == 1 or row.filled > 1
        return any(is_value(cells[at]) for at in self.value_columns)

    def is_plain_observation(self, row: Row) -> bool:
        is_whole = row.has_width(len(self.names)) and self.part_of(row) is Part.OBSERVATION
        return is_whole and "word" not in self.looks_under_values(row.cells)
