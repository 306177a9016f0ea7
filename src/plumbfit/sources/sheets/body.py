"""Following a table's rows below its header: what is set aside, and where the table ends."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from plumbfit import limits
from plumbfit.errors import InputError
from plumbfit.notes import Note
from plumbfit.sources.reading import skipping
from plumbfit.sources.sheets.doubts import is_remark, is_short_of_labels, may_be_a_label
from plumbfit.sources.sheets.layout import Layout, Part
from plumbfit.sources.sheets.rows import Row, has_value, is_value, reads_as_prose
from plumbfit.words import counted, quoted


@dataclass
class _Lines:
    """Those set aside for one reason."""

    first: Row
    count: int = 0
    hold_values: bool = False


class Body:
    """A row that may be a note waits, until what follows shows whether the table goes on."""

    def __init__(self, layout: Layout, table: str) -> None:
        self.has_ended = False
        self._layout = layout
        self._table = table
        self._width = len(layout.names)
        self._waiting: list[tuple[Row, Part]] = []
        self._aside: dict[str, _Lines] = {}
        self._flags: dict[str, None] = {}
        self._notes: list[Note] = []

    def observations(self, rows: Iterable[Row]) -> list[Row]:
        kept: list[Row] = []
        for row in rows:
            part = self._layout.part_of(row)
            if part is not Part.OBSERVATION:
                self._wait(row, part)
            if self._waiting and (
                part is Part.OBSERVATION or len(self._waiting) > limits.NOTE_LINES
            ):
                kept += self.resume()
            if self.has_ended:
                break
            if part is Part.OBSERVATION:
                kept.append(row)
                if len(row.cells) > self._width and len(self._flags) < 3:
                    self._flags[self._layout.flag_of(row)] = None
        return kept

    def _wait(self, row: Row, part: Part) -> None:
        last = self._waiting[-1][0] if self._waiting else None
        if part is Part.BLANK and last and last.cells == row.cells:
            self._waiting[-1] = replace(last, lines=last.lines + row.lines), part
        else:
            self._waiting.append((row, part))

    def resume(self) -> list[Row]:
        """Rows follow, so those that waited are observations, unless they head another table."""
        at = self._next_header()
        if at is None:
            return self._released(len(self._waiting))
        header = self._waiting[at][0]
        del self._waiting[at:]
        kept = self.finish()
        text = (
            f"Read only the first table of {self._table}. Another starts on line {header.line:,}; "
            f"skip={header.line - 1} reads that one."
        )
        self._notes.append(Note(text, warns=True))
        return kept

    def _next_header(self) -> int | None:
        """The same header starts another table only below a title. A new one needs just a gap."""
        set_apart = False
        titled = False
        widths = {row.extent for row, part in self._waiting if row.has_values()} - {self._width}
        for at, (row, part) in enumerate(self._waiting):
            if part is Part.HEADER and titled:
                return at
            if part is Part.COMMENT and set_apart and self._is_commented_header(row):
                return at
            if part is Part.DOUBTFUL:
                is_parted = (set_apart or titled) and row.has_width(self._width)
                if (is_parted or row.extent in widths) and self._could_be_header(row):
                    return at - (at > 0 and self._waiting[at - 1][1] is Part.HEADER)  # other units
                titled = titled or is_remark(self._layout, row, set_apart)
            titled = titled or (part is Part.COMMENT and set_apart and bool(row.mark))
            set_apart = set_apart or part is Part.BLANK
        return None

    def _is_commented_header(self, row: Row) -> bool:
        header = self._layout.header
        is_alike = header is not None and (header.mark, header.extent) == (row.mark, row.extent)
        return (
            is_alike
            and bool(row.mark)
            and not row.has_values()
            and not reads_as_prose(row.cells[1:])
        )

    def _could_be_header(self, row: Row) -> bool:
        if self._layout.heads_by_number(row):
            return True
        names = [cell for cell in row.cells if cell]
        has_words = "word" in self._layout.looks_under_values(row.cells)
        is_distinct = len(set(names)) == len(names) > 1
        return has_words and is_distinct and not row.has_values() and not reads_as_prose(names)

    def finish(self) -> list[Row]:
        """The table ends. The first remark among the rows that waited starts its footer."""
        self.has_ended = True
        set_apart = False
        rows = 0
        for at, (row, part) in enumerate(self._waiting):
            if part is Part.DOUBTFUL and is_remark(self._layout, row, set_apart):
                break
            set_apart = set_apart or part is Part.BLANK
            rows = at + 1 if part is Part.DOUBTFUL else rows
        kept = self._released(rows)
        for row, part in self._waiting:
            self._set_aside(row, part)
        self._waiting.clear()
        return kept

    def _released(self, count: int) -> list[Row]:
        kept: list[Row] = []
        for row, part in self._waiting[:count]:
            if part is Part.DOUBTFUL:
                kept.append(self._checked(row))
            elif part is not Part.BLANK:
                self._set_aside(row, part)
            elif self._layout.reading.for_prediction and len(row.cells) >= self._width:
                kept += (replace(row, line=row.line + later) for later in range(row.lines))
        del self._waiting[:count]
        return kept

    def _checked(self, row: Row) -> Row:
        place = f"Line {row.line:,} of {self._table}"
        if row.fault:
            raise InputError(
                f"{place} cannot be split into cells ({row.fault}). Check that each quote is "
                f"closed, and that the file is not cut short. {skipping(row.line)}"
            )
        if row.has_width(self._width) or self._layout.flag_of(row):
            return row
        count = len(row.cells)
        if is_short_of_labels(self._layout, row):
            return replace(row, cells=row.cells + [""] * (self._width - count))
        hint = "Is a value missing, or the file cut short?"
        if count > self._width:
            count = row.extent
            hint = (
                "A value that holds the separator needs quotes, and a mark after the row can be "
                "listed with the footnotes option."
            )
        raise InputError(
            f"{place} has {counted(count, 'field')}, but the table has "
            f"{counted(self._width, 'named column')}. {hint} {skipping(row.line)}"
        )

    def _set_aside(self, row: Row, part: Part) -> None:
        if part is Part.BLANK:
            return
        if part is Part.COMMENT and may_be_a_label(self._layout, row):
            raise InputError(
                f"Line {row.line:,} of {self._table} starts with {quoted(row.cells[0])}, which "
                "could be a label or a comment. Say comments=False (--no-comments) if such rows "
                "are data, or comments=True (--comments) if they are not."
            )
        what = {Part.DOUBTFUL: "footer line", Part.COMMENT: "comment"}.get(part, "repeated heading")
        lines = self._aside.setdefault(what, _Lines(row))
        lines.count += 1
        if part is Part.COMMENT and row.has_width(self._width):
            lines.hold_values |= has_value(self._layout.looks_under_values(row.cells))
        elif part is Part.DOUBTFUL:
            values = sum(map(is_value, row.cells))
            lines.hold_values |= values > 1 and 2 * values > row.filled
            # Predictions are matched to rows by position, so a full line must not go unremarked.
            lines.hold_values |= self._layout.reading.for_prediction and row.filled == self._width

    def notes(self) -> Iterator[Note]:
        """They warn if what was set aside looks like data."""
        yield from self._notes
        for what, lines in self._aside.items():
            where = f"{'on' if lines.count == 1 else 'from'} line {lines.first.line:,}"
            text = f"Skipped {counted(lines.count, what)} {where} of {self._table}"
            yield Note(f"{text}: {quoted(lines.first.shown())}.", lines.hold_values)
        for flag in filter(None, self._flags):
            yield Note(f"Set aside the mark {quoted(flag)} after rows of {self._table}.")
