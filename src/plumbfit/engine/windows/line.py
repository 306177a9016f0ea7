"""The rows that have a place in the windows, and putting them in order."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from plumbfit.engine.encoding import Encoded, Encoder
from plumbfit.engine.roles import crossed_roles
from plumbfit.engine.tally import RowCounts
from plumbfit.engine.window import Window
from plumbfit.errors import InputError
from plumbfit.moments.block import Block
from plumbfit.moments.concatenation import concatenate, concatenate_role
from plumbfit.moments.keys import Keys
from plumbfit.moments.passes import GROUPS, TIME
from plumbfit.moments.periods import Times
from plumbfit.moments.state import grouped
from plumbfit.native.compiled import Array, kernel
from plumbfit.sources.batch import Batch

CARRIED = -1  # the position of a row whose own window is done
INCOMPLETE = -1


def level_role(category: str) -> str:
    """In `Block.extras`: the number of each row's level."""
    return f"level of {category}"


@dataclass
class Line:
    """An incomplete row keeps its place, unless it lacks its time or its group."""

    positions: Array  # among the input's rows
    rows: Array  # of the block, or INCOMPLETE
    groups: Keys | None
    times: Times | None
    block: Block

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Array) -> Line:
        groups = None if self.groups is None else self.groups[places]
        times = self.times and self.times[places]
        return Line(self.positions[places], self.rows[places], groups, times, self.block)

    def carried(self, with_rows: bool) -> Line:
        """For later rows to follow. Its block holds only its own rows, or none."""
        is_complete = (self.rows != INCOMPLETE) & with_rows
        rows = np.where(is_complete, np.cumsum(is_complete) - 1, INCOMPLETE)
        block = self.block.take(self.rows[is_complete]).compact()
        groups = None if self.groups is None else self.groups.compact()
        return Line(np.full(len(self), CARRIED), rows, groups, self.times, block)


class Stretch(NamedTuple):
    batch: Batch  # with only the columns that are to be copied
    line: Line
    counts: RowCounts


def _line_of(encoded: Encoded, levels: Mapping[str, Sequence[str]]) -> Line:
    block, _, _, values, selected = encoded
    extras = {role: own for role, own in block.extras.items() if role not in GROUPS}
    for name, column in values.labels.items():
        numbers = {level: number for number, level in enumerate(levels[name])}
        places = np.array([numbers.get(label, -1) for label in column.labels], np.int64)
        extras[level_role(name)] = places[column.codes]
    rows = positions = np.arange(selected.rows)
    if selected.positions is not None:
        positions = selected.positions
    groups = crossed_roles(selected.roles, GROUPS)
    line = Line(positions, rows, groups, selected.roles.get(TIME), replace(block, extras=extras))
    if selected.kept is None:
        return line
    line.rows = np.full(selected.rows, INCOMPLETE)
    line.rows[selected.kept] = np.arange(block.rows)
    gaps = [own.missing() for own in (line.groups, line.times) if own is not None]
    return line[np.flatnonzero(~np.logical_or.reduce(gaps))] if gaps else line


def stretch_of(
    encoder: Encoder, levels: Mapping[str, Sequence[str]], copied: Sequence[str], batch: Batch
) -> Stretch:
    encoded = encoder.encode_checked(batch)
    conventions = replace(batch.conventions, reread=None)  # which would hold the table
    light = replace(batch, raw={name: batch.raw[name] for name in copied}, conventions=conventions)
    return Stretch(light, _line_of(encoded, levels), encoded.counts)


def joined_line(carried: Line | None, stretches: Sequence[Stretch]) -> Line:
    """Positions then count from the first stretch's first row."""
    lines = [stretch.line for stretch in stretches]
    if carried is None and len(lines) == 1:
        return lines[0]
    firsts = np.cumsum([0, *(stretch.batch.rows for stretch in stretches)])
    lines = [
        replace(own, positions=own.positions + at) for own, at in zip(lines, firsts, strict=False)
    ]
    lines = [own for own in [carried, *lines] if own is not None and len(own)] or lines[:1]
    starts = np.cumsum([0, *(own.block.rows for own in lines)])
    rows = [
        np.where(own.rows < 0, INCOMPLETE, own.rows + at)
        for own, at in zip(lines, starts, strict=False)
    ]
    return Line(
        np.concatenate([own.positions for own in lines]),
        np.concatenate(rows),
        None if lines[0].groups is None else concatenate_role([own.groups for own in lines]),
        lines[0].times and concatenate_role([own.times for own in lines]),
        concatenate([own.block for own in lines]),
    )


def _first_out_of_order(times: Times, groups: Array) -> int | None:
    steps = np.diff(times.values)
    if times.nanoseconds is not None:
        steps += np.diff(times.nanoseconds) / 1000
    falls = np.flatnonzero(steps < 0)
    falls = falls[groups[falls] == groups[falls + 1]]
    return int(falls[0]) + 1 if len(falls) else None


def in_order(line: Line, refusal: Callable[[Line, int], InputError] | None) -> tuple[Line, Array]:
    """Group by group, and by time unless there is a `refusal`; with each row's group's number.

    Groups are numbered in the order of their first rows, so those that were carried keep theirs.
    """
    groups = np.zeros(len(line), np.int32)
    count = 1
    if line.groups is not None:
        keys, groups = line.groups.distinct()
        count = len(keys)
        order = grouped(groups, count)[0]
        line = replace(line, groups=Keys(keys.values, keys.spellings, groups))[order]
        groups = groups[order]
    if line.times is None or (fall := _first_out_of_order(line.times, groups)) is None:
        return line, groups
    if refusal:
        raise refusal(line, fall)
    times = line.times
    finest_first = [own for own in (times.nanoseconds, times.values) if own is not None]
    order = np.lexsort(finest_first)
    return line[order[grouped(groups[order], count)[0]]], groups


@kernel
def _reach(groups: Array, rows: int, times: Array, fractions: Array, length: Array) -> Array:
    firsts = np.empty(len(groups), np.int64)
    first = 0
    for last in range(len(groups)):
        if groups[last] != groups[first]:
            first = last
        first = max(first, last + 1 - rows)
        while len(times) and first < last:
            beyond = times[last] - times[first] - length[0]
            fraction = fractions[last] - fractions[first] if len(fractions) else 0.0
            if beyond + (fraction - length[1]) / 1000 < 0:
                break
            first += 1
        firsts[last] = first
    return firsts


def window_starts(line: Line, groups: Array, window: Window) -> Array:
    """The first place in the window of each, which are in order."""
    times = fractions = np.zeros(0)
    length: tuple[float, float] = divmod(window.nanoseconds, 1000)
    if window.is_timed and len(line):
        assert line.times
        times = np.require(line.times.values, np.float64, ["C", "W"])
        if (line.times.clock is None) != bool(window.units):
            kind, example = ("dates", "30d") if window.units else ("numbers", "5 units")
            raise InputError(
                f"The time column holds {kind}, which a window of {window.text} cannot measure. "
                f'Give its length as in "{example}".'
            )
        if line.times.nanoseconds is not None:
            fractions = line.times.nanoseconds
    if window.units:  # so that 0.3 - 0.1 is 0.2
        slack = (
            0
            if window.units % 1 == 0 and not (times % 1).any()
            else 4 * np.spacing(np.abs(times).max(initial=1))
        )
        length = window.units - slack, 0
    return _reach(groups, window.rows or len(line), times, fractions, np.array(length, float))
