"""Judging a line that is not plainly an observation: is it a faulty one, or a note?"""

import re

from plumbfit.sources.sheets.layout import CREDIT, Layout
from plumbfit.sources.sheets.rows import Row, has_value, is_value

_NEARLY_A_NUMBER = re.compile(r"[<>≤≥~≈]=? ?-?[\d.]|-?\d*\.\d+[Dd][+-]?\d")
_SEPARATORS = re.compile(r"[\s,;|]+")


def is_damaged_observation(layout: Layout, row: Row) -> bool:
    """Whether its values stand where the table's do, under some way of splitting it."""
    width = len(layout.names)
    words = _SEPARATORS.split(" ".join(row.cells).strip())
    splits = [row.cells]
    if len(words) == width and not words[0].endswith(":"):  # with another separator
        splits.append(words)
    if row.extent > width and layout.looks[0] == "word":  # with the separator in its label
        splits.append(row.cells[row.extent - width : row.extent])
    is_aligned = any(map(layout.has_values_in_place, splits))
    return is_aligned or all(map(is_value, words)) or _is_censored(layout, row)


def _is_censored(layout: Layout, row: Row) -> bool:
    """Whether it has near numbers such as <0.5, or a known label with words for its values."""
    if not row.has_width(len(layout.names)) or row.mark:
        return False
    values = [row.cells[at] for at in layout.value_columns]
    labels = [at for at, look in enumerate(layout.looks) if look == "word" and row.cells[at]]
    others = (other for other in layout.sample if other is not row)
    is_known = any(other.cells[at] == row.cells[at] for other in others for at in labels)
    return any(map(_NEARLY_A_NUMBER.match, values)) or (is_known and any(values))


def is_short_of_labels(layout: Layout, row: Row) -> bool:
    """Whether it just leaves off optional last cells. A line that was cut short has no end."""
    left_off = layout.looks[len(row.cells) :]
    if set(left_off) != {"word"} or not row.text.endswith("\n"):
        return False
    labels = (cell for cell, look in zip(row.cells, layout.looks, strict=False) if look == "word")
    return layout.has_values_in_place(row.cells) and not any(map(is_value, labels))


def may_be_a_label(layout: Layout, comment: Row) -> bool:
    """As in "#2 diesel,5,10". A label that is known without its mark was commented out."""
    label = comment.cells[0][1:]
    if layout.reading.comments is not None or layout.looks[0] != "word" or not label[:1].strip():
        return False
    is_row = comment.has_width(len(layout.names)) and layout.has_values_in_place(comment.cells)
    return is_row and all(row.cells[0] != label for row in layout.sample)


def is_remark(layout: Layout, row: Row, set_apart: bool) -> bool:
    """Whether it reads as a title or a footer."""
    first = next(filter(None, row.cells))
    if CREDIT.match(first):
        return True
    if row.fault:
        return False
    looks = layout.looks_under_values(row.cells)
    is_whole = row.has_width(len(layout.names))
    is_wordy = re.search(r"[ :`]", first) is not None and not is_value(first)
    if is_damaged_observation(layout, row):
        return set_apart and is_wordy and not is_whole and row.filled > 1
    if not is_whole:
        return set_apart or is_wordy or "word" in looks
    if row.filled == 1 and not row.cells[0] and "word" not in looks:
        return False  # a label with every value missing
    if looks.count("word") > max(len(looks) / 2, 1):
        return True
    if not has_value(looks):
        return set_apart or (is_wordy and (row.filled == 1 or "word" in looks))
    return set_apart or ":" in first
