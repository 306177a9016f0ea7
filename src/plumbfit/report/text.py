"""Numbers and columns as plain text."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

_NUMBER = re.compile(r"(?P<whole>[(<]?-?[\d,]+|-)(?P<rest>[.e].*|[)*]*)")
_NOTE_WRAPPER = textwrap.TextWrapper(
    96, "Note: ", subsequent_indent=" " * 6, break_long_words=False, break_on_hyphens=False
)


def number(value: float | None, style: str) -> str:
    if value is None or math.isnan(value):
        return "-"
    if style.endswith("f") and abs(value) >= 1e6 and not style.startswith(","):
        style = ".2e"
    elif style.endswith("g") and 1e3 <= abs(value) < 1e9 and "e" in format(value, style):
        style = ".0f"
    return format(value + 0.0, style).removesuffix(".")


def p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else number(value, ".4f")


def wrapped_notes(notes: Iterable[str]) -> str:
    return "\n".join(map(_NOTE_WRAPPER.fill, notes))


def _width(text: str) -> int:
    """In terminal cells."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text
    )


def _point_aligned(cells: list[str]) -> list[str]:
    numbers = list(map(_NUMBER.fullmatch, cells))
    after = max((len(match["rest"]) for match in numbers if match), default=0)
    pairs = zip(cells, numbers, strict=True)
    return [match["whole"] + match["rest"].ljust(after) if match else cell for cell, match in pairs]


def text_table(
    headings: Sequence[str], rows: list[list[str]], on_left: Sequence[int] = (0,), rule: int = 0
) -> str:
    """Numbers line up on their decimal points. A second rule can go above one row."""
    columns = []
    for at, (heading, *cells) in enumerate(zip(headings, *rows, strict=True)):
        column = [heading, *(cells if at in on_left else _point_aligned(cells))]
        width = max(map(_width, column))
        gaps = [" " * (width - _width(cell)) for cell in column]
        pairs = zip(column, gaps, strict=True)
        columns.append([cell + gap if at in on_left else gap + cell for cell, gap in pairs])
    lines = ["  ".join(line) for line in zip(*columns, strict=True)]
    for above in [rule + 1, 1] if rule else [1]:
        lines.insert(above, "-" * _width(lines[0]))
    return "\n".join(line.rstrip() for line in lines)
