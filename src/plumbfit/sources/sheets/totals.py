"""Telling a row of totals from an observation."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice, takewhile

import numpy as np

from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.numerals import parse_numeral
from plumbfit.sources.cells.spelled import Spelled
from plumbfit.sources.reading import skipping
from plumbfit.sources.sheets.layout import Layout
from plumbfit.sources.sheets.rows import Row, is_value
from plumbfit.words import quoted

_WORDS = (
    *("total", "totals", "totale", "totaal", "sum", "sums", "summe", "somme", "suma", "gesamt"),
    *("overall", "all", "average", "avg", "mean", "median", "std", "stdev"),
    *("итого", "合計", "合计", "总计", "합계"),
)
_LABEL = re.compile(rf"((grand|sub|overall)[ -]?)?({'|'.join(_WORDS)})([:.]| .*)?", re.I)
_STATISTIC = re.compile(rf"{_LABEL.pattern}|min(imum)?|max(imum)?|count|n|sd|range", re.I)
_WHOLE_WORD = re.compile(rb"[sSeE]?(?![A-Za-z])")
_FEWEST_ROWS = 4  # below that, 1, 2, 3 is more likely to be data than a sum
_BATCHES_RECALLED = 12
_IF_DATA = "If it is an observation, say totals=False (--no-totals)."


def has_totals_word(data: bytes) -> bool:
    """A quick search of raw text. A single letter is quicker still, so it goes first."""
    for word in b"otal", b"OTAL":
        at = data.find(word) if word[:1] in data and word[-1:] in data else -1
        while at >= 0:
            if _WHOLE_WORD.match(data, at + len(word)):
                return True
            at = data.find(word, at + 1)
    return False


def has_totals_label(text: str) -> bool:
    """Whether any word in a short text could label a row of totals."""
    lowered = text.lower()
    present = [word for word in _WORDS if word in lowered]
    return any(re.search(rf"(?:\b|sub|grand){word}\b", lowered) for word in present)


def _totals_label(row: Row, others: Sequence[Row]) -> str | None:
    """A cell such as "Total", unless it is an ordinary value of its column, as "average" can be."""
    for position, cell in enumerate(row.cells):
        if _LABEL.fullmatch(cell) and not any(
            other.cells[position : position + 1] == [cell] and other.line != row.line
            for other in others
        ):
            return cell
    return None


class Totals:
    """Running sums of the numeric columns in use."""

    def __init__(self, layout: Layout, positions: dict[str, int], decimal: str, table: str) -> None:
        self._layout = layout
        self._positions = positions
        self._decimal = decimal
        self._table = table
        self._is_wanted = layout.reading.totals is not False
        self._sums = dict.fromkeys(positions, 0.0)
        self._count = 0
        self._first: dict[str, float] = {}  # the first row
        self._recent: deque[dict[str, Array]] = deque(maxlen=_BATCHES_RECALLED)
        self._subtotal: Row | None = None  # which is an error unless it is the last row

    def _number(self, cell: str) -> str:
        numeral = parse_numeral(cell, self._layout.reading.footnotes or ())
        return numeral.spelled(self._decimal) if numeral and numeral.unit != "%" else ""

    def _values(self, batch: Batch, name: str) -> Array:
        raw = batch.raw[name]
        return (raw.numerals.values(self._decimal) if isinstance(raw, Spelled) else raw).values

    def add(self, batch: Batch, rows: Sequence[Row]) -> None:
        """Raise for a labelled row, other than the last, that sums a run of its neighbours."""
        if not self._is_wanted:
            return
        if (
            not self._count
            and len(self._layout.sample) > len(rows)
            and has_totals_label(self._layout.sample_text)
        ):
            self._find_subtotals(self._layout.sample)
            self._subtotal = None
        self._refuse(self._subtotal)
        self._find_subtotals(rows)
        if not self._count:
            self._first = {name: float(self._values(batch, name)[0]) for name in self._positions}
        self._count += batch.rows
        self._recent.append({name: self._values(batch, name) for name in self._positions})
        for name, values in self._recent[-1].items():
            with np.errstate(all="ignore"):
                total = float(values.sum())
                self._sums[name] += total if total == total else float(np.nansum(values))

    def _refuse(self, subtotal: Row | None) -> None:
        if subtotal:
            raise InputError(
                f"Line {subtotal.line:,} of {self._table} is a totals row among the observations: "
                f"it is labelled so, and sums or averages the rows next to it. "
                f"{skipping(subtotal.line)} {_IF_DATA}"
            )

    def _find_subtotals(self, rows: Sequence[Row]) -> None:
        if self._layout.reading.for_prediction:
            return
        cells = {cell for row in rows for cell in row.cells if cell[:1].isalpha()}
        if not (labels := set(filter(_LABEL.fullmatch, cells))):
            return
        labelled = (at for at, row in enumerate(rows) if not labels.isdisjoint(row.cells))
        for at in islice(labelled, 20):
            repeatable = has_totals_word(" ".join(labels.intersection(rows[at].cells)).encode())
            if repeatable or _totals_label(rows[at], [*self._layout.sample, *rows]):
                votes = [self._sums_a_run(name, rows, at) for name in self._positions]
                if votes.count(True) > votes.count(False):
                    self._subtotal = rows[at]
                    self._refuse(rows[at] if at < len(rows) - 1 else None)

    def _sums_a_run(self, name: str, rows: Sequence[Row], at: int) -> bool | None:
        """None if the row has no number there."""
        own = np.array([float(self._number(row.cells[self._positions[name]]) or 0) for row in rows])
        value = own[at]
        if not value:
            return None
        above = np.nan_to_num(np.concatenate([*(each[name] for each in self._recent), own[:at]]))
        runs = np.append(np.cumsum(above[::-1])[1:], np.cumsum(own[at + 1 :])[1:])
        # The rows that it sums may reach beyond these, but then it dwarfs them.
        dwarfs = len(rows) > 10 and abs(value) > np.abs(own).sum() / 2
        averages = len(above) > 2 and np.isclose(above.mean(), value, rtol=2e-3, atol=0)
        return bool(dwarfs or averages or np.isclose(runs, value, rtol=1e-6, atol=0).any())

    def _above(self, row: Row, position: int) -> list[str]:
        return [
            cell
            for other in self._layout.sample
            if other.line < row.line
            for cell in other.cells[position : position + 1]
        ]

    def _matches(self, row: Row) -> list[bool]:
        """For each number, whether it is its column's sum; not if it could well be so by chance."""
        matches = []
        for name, position in self._positions.items():
            number = self._number(row.cells[position])
            value = float(self._recent[-1][name][-1])
            if not number or value != value:
                continue
            total = self._sums[name] - value
            # A sheet shows a sum to a fixed number of decimals.
            rounding = 0.5 * 10.0 ** -len(number.partition(".")[2]) * self._count**0.5
            equal = abs(value - total) <= max(1e-9 * abs(total), min(rounding, 1e-3 * abs(total)))
            cells = self._above(row, position) if equal else []
            others = [abs(float(self._number(cell) or 0)) for cell in cells]
            precise = len(number.replace(".", "").strip("+-0")) > 3 and abs(value) not in others
            if not equal or precise or abs(value) > max(others, default=0):
                matches.append(equal)
        return matches

    def _check_first_row(self) -> None:
        """Statistics offices put the whole above its parts, under any name."""
        sums = [
            value != 0 and abs(self._sums[name] - 2 * value) <= 1e-9 * abs(value)
            for name, value in self._first.items()
        ]
        is_fitted = not self._layout.reading.for_prediction and self._count > _FEWEST_ROWS + 1
        if is_fitted and len(sums) > 1 and all(sums) and self._layout.sample:
            raise InputError(
                f"The first row of {self._table} equals the sums of the rows below, so it may be a "
                f"totals row. {skipping(self._layout.sample[0].line)} {_IF_DATA}"
            )

    def ends_in_totals(self, tail: list[Row], neighbours: Callable[[], list[Row]]) -> bool:
        """Whether the last row that was added sums up the others. Raises if that is in doubt."""
        if not self._is_wanted:
            return False
        *others, row = tail
        self._check_first_row()
        if has_totals_label("".join(other.text for other in others)):
            last_values = self._recent.pop()
            self._find_subtotals(neighbours())
            self._recent.append(last_values)
        matches = self._matches(row)
        label = _totals_label(row, self._layout.sample) and _totals_label(row, neighbours())
        if label and any(matches):
            return True
        if self._layout.reading.for_prediction:
            return False
        clue = f"is labelled {quoted(label)}" if label else ""
        if sum(matches) >= 2 or matches == [True]:
            words = {i: cell for i, cell in enumerate(row.cells) if not is_value(cell)}
            new = [i for i, cell in words.items() if cell not in self._above(row, i)]
            # A gap, or a word where the other rows have numbers, is what a totals row looks like.
            out_of_place = any(not words[i] or any(map(is_value, self._above(row, i))) for i in new)
            ordinary = bool(words) and not new  # its labels are those of other rows
            if out_of_place or (len(matches) > 1 and self._count > _FEWEST_ROWS):
                return True
            if not ordinary and self._count > (2 if new else _FEWEST_ROWS):
                clue = "equals the sums of the rows above"
        if clue:
            # Other statistics may stand above it.
            rows = reversed(neighbours()[:-1])
            block = takewhile(lambda other: any(map(_STATISTIC.fullmatch, other.cells)), rows)
            first = min((other.line for other in block), default=row.line)
            raise InputError(
                f"The last row of {self._table}, on line {row.line:,}, {clue}, so it may be a "
                f"totals row. {skipping(first, row.line)} {_IF_DATA}"
            )
        return False
