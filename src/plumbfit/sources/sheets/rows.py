"""A row of a sheet, and what its cells look like."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from plumbfit.sources.cells.calendar import form_of
from plumbfit.sources.cells.numerals import UNIT, parse_numeral
from plumbfit.sources.cells.shapes import DIGIT, shape_of

SPACES = " "  # as a separator: any run of them
COMMENT_MARKS = "#", "%"
Look = Literal["nothing", "number", "quantity", "time", "word"]
VALUES: tuple[Look, ...] = "number", "time", "quantity"

_LEADING_ZERO = "\x01"
_SPELLING = str.maketrans("0123456789" + _LEADING_ZERO, DIGIT * 10 + "0")
_PROSE_WORDS = {"a", "against", "and", "are", "by", "for", "from", "in", "is", "of", "on", "per"}
_PROSE_WORDS |= {"the", "to", "versus", "vs", "vs.", "with"}


@dataclass(slots=True)
class Row:
    line: int
    cells: list[str]
    text: str = ""  # its first line, as written
    lines: int = 1  # that it spans. Blank rows that follow one another can be one `Row`
    fault: str = ""  # why its cells could not be split

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count

    @property
    def trimmed(self) -> tuple[str, ...]:
        """The cells, without the empty ones at the end."""
        return tuple(self.cells[: self.extent])

    @property
    def mark(self) -> str:
        """The comment mark that it starts with, if any. Between quotes, that is just text."""
        first = self.text.lstrip(" ")[:1]
        return first if first in COMMENT_MARKS else ""

    def has_width(self, width: int) -> bool:
        return len(self.cells) == width or len(self.cells) > width >= self.extent

    def has_values(self) -> bool:
        return any(map(is_value, self.cells))

    def shown(self) -> str:
        return self.text.strip().rstrip(",;\t") or " ".join(filter(None, self.cells))


def moved_down(rows: list[Row], lines: int) -> list[Row]:
    """Renumber them in place."""
    for row in rows:
        row.line += lines
    return rows


@lru_cache(maxsize=2**14)
def _look_of(shape: str) -> Look:
    if numeral := parse_numeral(shape):
        return (
            "number" if not numeral.unit else "quantity" if UNIT.fullmatch(numeral.unit) else "word"
        )
    if DIGIT in shape and form_of(shape):
        return "time"
    return "word" if re.search(r"\w", shape) else "nothing"


def look_of(cell: str, absent: Collection[str] = ()) -> Look:
    """Missing markers look like nothing, and so do dots and dashes."""
    look = _look_of(shape_of(cell))
    return "nothing" if look == "word" and cell in absent else look


def has_value(looks: Iterable[Look]) -> bool:
    return any(look in VALUES for look in looks)


def is_value(cell: str) -> bool:
    return _look_of(shape_of(cell)) in VALUES


def spellings_of(cells: Iterable[str]) -> Counter[str]:
    """The cells' shapes, but with the leading zero that shows 0,123 to be a fraction."""
    text = "\0" + "\0".join(cells)
    for before in "\0", "\0-":
        text = text.replace(before + "0", before + _LEADING_ZERO)
    spellings = Counter(text.translate(_SPELLING).split("\0"))
    del spellings[""]
    return spellings


def reads_as_prose(words: list[str]) -> bool:
    """Whether cells that were split at spaces are a sentence rather than names."""
    linked = len(words) > 2 and not _PROSE_WORDS.isdisjoint(w for w in words[1:-1] if len(w) > 1)
    return linked or any(word.endswith((":", ",")) for word in words)
