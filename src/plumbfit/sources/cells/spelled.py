"""A column of text as numbers or times, under whichever convention is later settled."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

import numpy as np

from plumbfit.native.compiled import Array
from plumbfit.sources.cells.instants import Instants
from plumbfit.sources.cells.markers import markers
from plumbfit.sources.cells.numerals import WHOLE, Numeral, parse_numeral
from plumbfit.sources.cells.shapes import DIGIT, Shapes
from plumbfit.sources.columns import Numbers, Text, Unread, arrow_values, to_numbers
from plumbfit.sources.reading import Reading

_SPECIAL = {"inf": "1e999", "infinity": "1e999", "nan": "0"}
_UNIT_WITH_DIGIT = re.compile(rf"[^\W\deE]{DIGIT}")
_MOST_EXACT_DIGITS = 15


class Numerals:
    """One `Numeral` stands for each group of cells, or None where they are not numbers."""

    def __init__(self, shapes: Shapes, reading: Reading, by_arrow: bool) -> None:
        # Two digits are part of the spelling: 0,123 groups no thousands, and m2 is not m3.
        counts = [shape.count(DIGIT) for shape in shapes.shapes]
        leading = shapes.whole_numbers([range(min(count, 1)) for count in counts])
        shapes.split(leading == 0, 2)
        if any(map(_UNIT_WITH_DIGIT.search, shapes.shapes)):
            last = [range(shape.count(DIGIT))[-1:] for shape in shapes.shapes]
            shapes.split(shapes.whole_numbers(last), 10)
        self.shapes = shapes
        self.first_rows = shapes.first_rows()
        self.examples = list(map(shapes.cell, self.first_rows))
        self.parsed = [parse_numeral(cell, reading.footnotes or ()) for cell in self.examples]
        self._hundredths = reading.percent == "fraction"
        self._by_arrow = by_arrow
        self._values: dict[str, Numbers] = {}

    def values(self, mark: str) -> Numbers:
        """NaN for a cell that is missing, or no number."""
        if mark not in self._values:
            self._values[mark] = self._converted(mark)
        return self._values[mark]

    def _template(self, numeral: Numeral | None, mark: str) -> tuple[str, list[int | None]]:
        """A group's cells as Python spells numbers, and the digit that goes in each place."""
        spelled = numeral.spelled(mark).lower() if numeral else "nan"
        sign = "-" * spelled.startswith("-")
        body = spelled.lstrip("+-")
        if body in _SPECIAL:
            return sign + _SPECIAL[body], [None] * len(_SPECIAL[body])
        ordinals = iter(range(len(body)))
        places = [next(ordinals) if character.isdecimal() else None for character in body]
        body = re.sub(r"\d", "0", body)
        if self._hundredths and numeral and numeral.unit == "%":
            return f"{sign}{body}e-2", [*places, None, None, None]
        return sign + body, places

    def _converted(self, mark: str) -> Numbers:
        templates = [self._template(numeral, mark) for numeral in self.parsed]
        spellings = [text for text, _ in templates]
        digits = self.shapes.digits([[None, *places] for _, places in templates] or [[None]])
        width = digits.shape[1]
        padded = "".join(text.zfill(width) for text in [*spellings, "0"])
        digits += np.frombuffer(padded.encode(), np.uint8).reshape(-1, width)[self.shapes.codes]
        values = self._floats(digits)
        is_whole = width > _MOST_EXACT_DIGITS and all(map(WHOLE.fullmatch, spellings))
        column = Numbers(values)
        if is_whole and 2**53 <= np.abs(values).max() < 2**63:
            column = to_numbers(digits.view(f"S{width}").ravel().astype(np.int64))
        lacking = [not n or n.spelled(mark).lower().endswith("nan") for n in self.parsed]
        return column.without(self.shapes.per_row(lacking, True))

    def _floats(self, text: Array) -> Array:
        """From (rows, bytes). Arrow is quicker, but a small file is read before it is imported."""
        rows, width = text.shape
        if not self._by_arrow:
            return text.view(f"S{width}").ravel().astype(np.float64)
        import pyarrow as pa

        offsets = np.arange(0, text.size + 1, width)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
        strings = pa.Array.from_buffers(pa.large_string(), rows, buffers)
        return arrow_values(strings.cast(pa.float64()), np.float64)


class Spelled(Unread):
    """It keeps what it has worked out, so a reader's threads can do the work ahead."""

    def __init__(self, text: Any, reading: Reading) -> None:
        self.text = text
        self._reading = reading

    def _shapes(self) -> Shapes:
        return Shapes(self.text, markers(self._reading.missing))

    @cached_property
    def numerals(self) -> Numerals:
        return Numerals(self._shapes(), self._reading, by_arrow=not isinstance(self.text, Text))

    @cached_property
    def instants(self) -> Instants:
        return Instants(self._shapes(), self._reading.date_format)

    def missing(self) -> Array:
        worked_out = self.__dict__.get("instants") or self.numerals
        return worked_out.shapes.codes < 0
