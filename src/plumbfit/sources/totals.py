"""Telling a row of totals from an observation."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from plumbfit.errors import InputError
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells import markers, present_cells
from plumbfit.sources.columns import Text
from plumbfit.sources.layout import Layout, Row, is_value
from plumbfit.sources.numerals import parse_numeral
from plumbfit.words import quoted

_LABEL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sums?|summe|somme|suma|gesamt|average|mean"
    r"|итого|合計|合计|总计|합계)[:.]?",
    re.I,
)
_FEWEST_ROWS = 4  # below that, 1, 2, 3 is more likely to be data than a sum


def _totals_label(row: Row, layout: Layout) -> str | None:
    """A cell such as "Total", unless it is an ordinary value of its column."""
    for position, cell in enumerate(row.cells):
        if _LABEL.fullmatch(cell) and not any(
            other.line != row.line and other.cells[position : position + 1] == [cell]
            for other in layout.sample
        ):
            return cell
    return None


class Totals:
    """Running sums of the columns in use."""

    def __init__(self, layout: Layout, positions: dict[str, int], decimal: str) -> None:
        self._layout, self._positions, self._decimal = layout, positions, decimal
        self._sums = dict.fromkeys(positions, 0.0)
        self._nonzero: Counter[str] = Counter()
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
            if self._nonzero[name] < 2:
                self._nonzero[name] += int(np.count_nonzero(np.abs(values) > 0))

    def refuse_subtotals(self, rows: Sequence[Row], table: str) -> None:
        """Raise for a labelled row, other than the last, that sums a run of its neighbours."""
        rows = [row for row in rows if row.filled > 1 and len(row.cells) >= len(self._layout.names)]
        labelled = (i for i, row in enumerate(rows[:-1]) if any(map(_LABEL.fullmatch, row.cells)))
        for at in islice(labelled, 20):
            sums_a_run = []
            for position in self._positions.values():
                values = np.array([float(self._number(row.cells[position]) or 0) for row in rows])
                runs = np.append(np.cumsum(values[:at][::-1])[1:], np.cumsum(values[at + 1 :])[1:])
                if values[at]:
                    # The rows that it sums may reach beyond these, but then it dwarfs them.
                    dwarfs = len(rows) > 10 and abs(values[at]) > np.abs(values).sum() / 2
                    sums_a_run.append(
                        dwarfs or np.isclose(runs, values[at], rtol=1e-6, atol=0).any()
                    )
            if 2 * sum(sums_a_run) > len(sums_a_run):
                raise InputError(
                    f"Line {rows[at].line:,} of {table} is a totals row among the observations: "
                    "it is labelled so, and sums the rows next to it. Delete the rows of totals."
                )

    def _matches(self, row: Row) -> Sequence[bool]:
        """For each number in the row that could be a telling sum: whether it is the sum."""
        matches = []
        for name, position in self._positions.items():
            number, total = self._number(row.cells[position]), self._sums[name]
            if number and self._nonzero[name] >= 2 and float(number) != 0:
                decimals = len(number.partition(".")[2])
                # A sheet shows a sum to a fixed number of decimals.
                rounding = 0.5 * 10.0**-decimals * (self._rows + 1) ** 0.5
                allowed = max(1e-9 * abs(total), min(rounding, 1e-3 * abs(total)))
                matches.append(abs(float(number) - total) <= allowed)
        return matches

    def is_totals_row(self, row: Row, batch: Batch) -> bool:
        """Whether the last row sums up those added so far. Raises if that is in doubt."""
        matches, reading = self._matches(row), batch.habits.reading
        label = _totals_label(row, self._layout)
        if label and any(matches):
            return True
        if reading.for_prediction:
            return False
        summed = sum(matches) >= 2 or matches == [True]
        if summed and self._rows >= _FEWEST_ROWS and (sum(matches) >= 2 or self._rows >= 10):
            return True
        first = self._layout.sample[0].cells
        odd = any(
            not is_value(cell)
            and (is_value(above) or (not cell and above not in markers(reading.missing)))
            for cell, above in zip(row.cells, first, strict=False)
        )
        if summed and odd:
            return True
        worded = any(cell and not is_value(cell) for cell in row.cells)
        if label or (summed and (worded or self._rows >= _FEWEST_ROWS) and self._rows > 2):
            clue = f"is labelled {quoted(label)}" if label else "equals the sums of the rows above"
            raise InputError(
                f"The last row of {batch.habits.name}, on line {row.line:,}, {clue}, so it may be "
                "a totals row. Delete it if so; if it is an observation, move it above another "
                "row."
            )
        return False
