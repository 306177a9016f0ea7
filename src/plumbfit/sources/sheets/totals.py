"""Telling a row of totals from an observation."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np

from plumbfit.errors import InputError
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.meaning import present_cells
from plumbfit.sources.cells.numerals import parse_numeral
from plumbfit.sources.columns import Text
from plumbfit.sources.sheets.layout import Layout, Row, is_value
from plumbfit.words import quoted

_LABEL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sums?|summe|somme|suma|gesamt|overall|all"
    r"|average|avg|mean|median|std|stdev|итого|合計|合计|总计|합계)([:.]| .*)?",
    re.I,
)
_FEWEST_ROWS = 4  # below that, 1, 2, 3 is more likely to be data than a sum


def has_totals_word(data: bytes) -> bool:
    """A quick search of raw text. A single letter is quicker still, so it goes first."""
    return any(word[-1:] in data and word in data for word in (b"otal", b"OTAL"))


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
    """Running sums of the columns in use."""

    def __init__(self, layout: Layout, positions: dict[str, int], decimal: str) -> None:
        self._layout = layout
        self._positions = positions
        self._decimal = decimal
        self._sums = dict.fromkeys(positions, 0.0)
        self._rows = 0

    def _number(self, cell: str) -> str | None:
        numeral = parse_numeral(cell)
        if not numeral:
            return None
        readings = numeral.with_point, numeral.with_comma
        return next(filter(None, readings[::-1] if self._decimal == "," else readings))

    def add(self, batch: Batch) -> None:
        self._rows += batch.rows
        for name in self._positions:
            column = batch.column(name)
            if isinstance(column, Text):
                if not any(map(parse_numeral, self._layout.sampled(self._positions[name])[:20])):
                    continue
                column = present_cells(column, batch)
                values = np.array(
                    [float(self._number(label) or 0) for label in column.labels] + [0]
                )
                values = values[column.codes]
            elif column.is_time:
                continue
            else:
                values = column.values
            with np.errstate(all="ignore"):
                total = float(values.sum())
                self._sums[name] += total if total == total else float(np.nansum(values))

    def refuse_subtotals(self, rows: Sequence[Row], table: str) -> None:
        """Raise for a labelled row, other than the last, that sums a run of its neighbours."""
        rows = [row for row in rows if row.filled > 1 and len(row.cells) >= len(self._layout.names)]
        labelled = (i for i, row in enumerate(rows[:-1]) if any(map(_LABEL.fullmatch, row.cells)))
        for at in islice(labelled, 20):
            repeatable = has_totals_word(
                " ".join(filter(_LABEL.fullmatch, rows[at].cells)).encode()
            )
            if not repeatable and not _totals_label(rows[at], [*self._layout.sample, *rows]):
                continue
            sums_a_run = []
            for position in self._positions.values():
                values = np.array([float(self._number(row.cells[position]) or 0) for row in rows])
                runs = np.append(np.cumsum(values[:at][::-1])[1:], np.cumsum(values[at + 1 :])[1:])
                if values[at]:
                    # The rows that it sums may reach beyond these, but then it dwarfs them.
                    dwarfs = len(rows) > 10 and abs(values[at]) > np.abs(values).sum() / 2
                    averages = at > 2 and np.isclose(
                        values[:at].mean(), values[at], rtol=2e-3, atol=0
                    )
                    sums_a_run.append(
                        dwarfs or averages or np.isclose(runs, values[at], rtol=1e-6, atol=0).any()
                    )
            if 2 * sum(sums_a_run) > len(sums_a_run):
                raise InputError(
                    f"Line {rows[at].line:,} of {table} is a totals row among the observations: "
                    "it is labelled so, and sums or averages the rows next to it. Delete the "
                    "rows of totals."
                )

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
            total = self._sums[name]
            if not number:
                continue
            value = float(number)
            # A sheet shows a sum to a fixed number of decimals.
            rounding = 0.5 * 10.0 ** -len(number.partition(".")[2]) * (self._rows + 1) ** 0.5
            equal = abs(value - total) <= max(1e-9 * abs(total), min(rounding, 1e-3 * abs(total)))
            others = (
                [abs(float(self._number(cell) or 0)) for cell in self._above(row, position)]
                if equal
                else []
            )
            precise = len(number.replace(".", "").strip("+-0")) > 3 and abs(value) not in others
            if not equal or precise or abs(value) > max(others, default=0):
                matches.append(equal)
        return matches

    def is_totals_row(self, rows: Sequence[Row], batch: Batch) -> bool:
        """Whether the last of `rows` sums up those added so far. Raises if that is in doubt."""
        row = rows[-1]
        matches = self._matches(row)
        label = _totals_label(row, [*self._layout.sample, *rows])
        if label and any(matches):
            return True
        if batch.conventions.reading.for_prediction:
            return False
        clue = f"is labelled {quoted(label)}" if label else ""
        if sum(matches) >= 2 or matches == [True]:
            words = {i: cell for i, cell in enumerate(row.cells) if not is_value(cell)}
            new = [i for i, cell in words.items() if cell not in self._above(row, i)]
            # A gap, or a word where the other rows have numbers, is what a totals row looks like.
            out_of_place = any(not words[i] or any(map(is_value, self._above(row, i))) for i in new)
            ordinary = bool(words) and not new  # its labels are those of other rows
            if out_of_place or (len(matches) > 1 and self._rows >= _FEWEST_ROWS):
                return True
            if not ordinary and self._rows >= (2 if new else _FEWEST_ROWS):
                clue = "equals the sums of the rows above"
        if clue:
            raise InputError(
                f"The last row of {batch.conventions.name}, on line {row.line:,}, {clue}, so it "
                "may be a totals row. Delete it if so; if it is an observation, move it above "
                "another row."
            )
        return False
