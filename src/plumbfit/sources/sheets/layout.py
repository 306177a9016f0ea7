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
_CREDIT = re.compile(r"\W*((data )?sources?|(foot)?notes?) ?\d?:|©", re.I)
_RULE = re.compile(r"[-=_+|: ]*(---|===|___)[-=_+|: ]*")
_HEADING = re.compile(r"(19|20)\d\d|\(\d\d?\)")
_NEARLY_A_NUMBER = re.compile(r"[<>≤≥~≈]=? ?-?[\d.]|-?\d*\.\d+[Dd][+-]?\d")
_SEPARATORS = re.compile(r"[\s,;|]+")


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

    def is_comment(self, row: Row) -> bool:
        mark = row.mark
        if not mark or row.cells[0] in self._not_comments:
            return False
        if self.reading.comments is False and row.has_width(len(self.names)):
            return not self.is_damaged_observation(row)
        return mark != self.label_mark or not row.has_width(len(self.names))

    def may_be_a_label(self, comment: Row) -> bool:
        """As in "#2 diesel,5,10". A label that is known without its mark was commented out."""
        label = comment.cells[0][1:]
        is_new = label[:1].strip() and all(row.cells[0] != label for row in self.sample)
        is_row = comment.has_width(len(self.names)) and self.is_damaged_observation(comment)
        return bool(self.reading.comments is None and self.looks[0] == "word" and is_row and is_new)

    def heads_by_number(self, row: Row) -> bool:
        """Whether its values run 2022, 2023, ... or (1), (2), ..., as headings can."""
        cells = [row.cells[at] for at in self.value_columns if at < len(row.cells)]
        if len(cells) < 2 or not all(map(_HEADING.fullmatch, cells)):
            return False
        numbers = [int(cell.strip("()")) for cell in cells]
        own = (self.spellings[at] for at in self.value_columns)
        is_usual = all(
            shape_of(cell) in shapes and shapes.total() < 2 * shapes[shape_of(cell)]
            for cell, shapes in zip(cells, own, strict=False)
        )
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
        if header and cells[0] == header.cells[0] and _filled(row) == _filled(header):
            return Part.HEADER
        is_comment = self.is_comment(row)
        if not is_comment and self._is_observation(row):
            return Part.OBSERVATION
        if _filled(row) in self.around_header:
            return Part.REPEAT
        is_rule = _RULE.fullmatch("".join(cells)) and not self._absent.issuperset(cells)
        return Part.COMMENT if is_comment or is_rule else Part.DOUBTFUL

    def _is_observation(self, row: Row) -> bool:
        cells = row.cells
        if row.fault or not (row.has_width(len(self.names)) or self.flag_of(row)):
            return False
        if (
            self.value_columns
            and _HEADING.fullmatch(cells[self.value_columns[-1]])
            and self.heads_by_number(row)
        ):
            return False
        if self.looks[0] in VALUES and (look := look_of(cells[0], self._absent)) != "nothing":
            return look in VALUES
        if ":" in cells[0] and _CREDIT.match(cells[0]):
            return False
        if not self.value_columns:
            return len(self.names) == 1 or row.filled > 1
        return any(is_value(cells[at]) for at in self.value_columns)

    def is_plain_observation(self, row: Row) -> bool:
        is_whole = row.has_width(len(self.names)) and self.part_of(row) is Part.OBSERVATION
        return is_whole and "word" not in self.looks_under_values(row.cells)

    def is_damaged_observation(self, row: Row) -> bool:
        """Whether its values stand where the table's do, if need be under another separator."""
        words = _SEPARATORS.split(" ".join(row.cells).strip())
        is_whole = len(words) == len(self.names) and not words[0].endswith(":")
        if self._is_censored(row):
            return True
        readings = [row.cells, *[words] * is_whole]
        if row.extent > len(self.names) and self.looks[0] == "word":  # a label with the separator
            readings.append(row.cells[row.extent - len(self.names) : row.extent])
        for cells in readings:
            looks = self.looks_under_values(cells)
            if "word" not in looks and has_value(looks):
                return True
        return all(map(is_value, words))

    def _is_censored(self, row: Row) -> bool:
        """Whether it has a known label, or near numbers such as <0.5, but no values to read."""
        if not row.has_width(len(self.names)) or row.mark:
            return False
        labels = (at for at, look in enumerate(self.looks) if look == "word" and row.cells[at])
        is_known = any(
            other.cells[at] == row.cells[at]
            for at in labels
            for other in self.sample
            if other is not row
        )
        is_near = any(_NEARLY_A_NUMBER.match(row.cells[at]) for at in self.value_columns)
        return is_near or (is_known and any(row.cells[at] for at in self.value_columns))

    def is_short_of_labels(self, row: Row) -> bool:
        """Whether it just leaves out optional last cells. A line that was cut short has no end."""
        reaches_values = bool(self.value_columns) and self.value_columns[-1] < len(row.cells)
        is_complete = row.text.endswith("\n") and len(row.cells) < len(self.names)
        is_labelled = all(look == "word" for look in self.looks[len(row.cells) :])
        is_in_place = all(
            self.looks[at] != "word" or not is_value(cell)
            for at, cell in enumerate(row.cells[: len(self.names)])
        )
        return (
            reaches_values
            and is_complete
            and is_labelled
            and is_in_place
            and "word" not in self.looks_under_values(row.cells)
        )

    def is_remark(self, row: Row, set_apart: bool) -> bool:
        """Whether a doubtful row reads as a title or a footer."""
        first = next(filter(None, row.cells))
        if _CREDIT.match(first):
            return True
        looks = self.looks_under_values(row.cells)
        is_whole = row.has_width(len(self.names))
        is_wordy = re.search(r"[ :`]", first) is not None and not is_value(first)
        if row.fault or self.is_damaged_observation(row):
            return set_apart and is_wordy and not is_whole and not row.fault and row.filled > 1
        if not is_whole:
            return set_apart or is_wordy or "word" in looks
        if row.filled == 1 and not row.cells[0] and "word" not in looks:
            return False  # a label with every value missing
        if looks.count("word") > max(len(looks) / 2, 1):
            return True
        if not has_value(looks):
            return set_apart or (is_wordy and (row.filled == 1 or "word" in looks))
        return set_apart or ":" in first


def _filled(row: Row) -> tuple[str, ...]:
    return tuple(row.cells[: row.extent])
