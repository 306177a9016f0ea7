"""Looking for the names in use among a row's cells."""

import re
from collections.abc import Sequence

from plumbfit.sources.names import loose
from plumbfit.sources.sheets.rows import COMMENT_MARKS, Row


def bare(cell: str, expected: frozenset[str]) -> str:
    """A header cell without the comment mark or the single quotes that some programs add."""
    if not cell.startswith(("'", *COMMENT_MARKS)) or loose(cell) in expected:
        return cell
    inner = cell[1:-1] if len(cell) > 2 and cell[0] == cell[-1] == "'" else cell
    uncommented = inner.lstrip("#%").strip()
    is_mark = loose(uncommented) in expected or re.fullmatch(r"# \S+", inner)
    return uncommented if is_mark else inner


def names_found(rows: Sequence[Row], expected: frozenset[str]) -> list[int]:
    """How many of these loose names each row holds."""
    # One call to `loose` for all the cells is many times quicker than one for each.
    text = loose("\x01".join("\0".join(row.cells) for row in rows))
    lines = text.split("\x01") if text.count("\x01") == len(rows) - 1 else [""] * len(rows)
    found = []
    for line in lines:
        cells = line.split("\0")
        if "'" in line or line.startswith(COMMENT_MARKS):
            cells = [bare(cell, expected) for cell in cells]
        found.append(len(expected.intersection(cells)))
    return found
