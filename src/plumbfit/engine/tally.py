"""What a pass learns of the rows. Threads, batches, partitions and updates all merge tallies."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from plumbfit.design.levels import Levels, merge_levels
from plumbfit.errors import InputError
from plumbfit.moments.piles import Pile, merge_piles
from plumbfit.moments.state import Moments, merge, merge_by_key
from plumbfit.notes import Note
from plumbfit.solvers.folds import Folds
from plumbfit.words import counted, quoted

if TYPE_CHECKING:  # most fits never load these
    from plumbfit.moments.level_sums import LevelSums


ALL_ROWS = 0  # the only key of a tally that is not split
_MOST_NOTES = 20
_FILES_NAMED = 3
_MORE_NOTES = Note("There are more notes like these, which are not shown.")


@dataclass(slots=True)
class RowCounts:
    kept: int  # rows as stored, whatever their frequencies
    weightless: int = 0
    dropped: int = 0
    dropped_by: dict[str, int] = field(default_factory=dict)  # column
    levels: dict[str, Levels] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    target_buckets: tuple[int, ...] = ()  # for cross-validation: see `Folds`
    first_files: tuple[str, ...] = ()  # that the rows came from
    files: int = 0
    excluded: int = 0  # by `where`
    log_weights: float = 0.0  # Σ ln w over the kept rows; NaN if an older model file lacked it
    unmatched: tuple[str, ...] = ()  # comparisons in `where` with a label that no row has

    def add_files(self, names: Sequence[str]) -> None:
        self.first_files = (*self.first_files, *names[:_FILES_NAMED])[:_FILES_NAMED]
        self.files += len(names)

    def check_has_rows(self, table: str, remedy: str = "") -> None:
        if self.kept:
            return
        if self.dropped:
            remedy = remedy or "Leave out such columns, or fill them."
            raise InputError(f"No rows are left to fit. {self.describe_dropped()} {remedy}")
        if self.weightless:
            raise InputError("All the weights are zero, so there are no rows to fit.")
        if self.excluded:
            raise InputError(f"None of the {self.excluded:,} rows read meets the where condition.")
        raise InputError(f"There are no rows to fit in {table}.")

    def all_notes(self) -> list[Note]:
        dropped = [Note(self.describe_dropped(), warns=True)] if self.dropped else []
        typos = (
            f"In the where condition, no row has {each}. Is it spelled so?"
            for each in self.unmatched
        )
        return [*dropped, *(Note(text, warns=True) for text in typos), *self.notes]

    def describe_dropped(self) -> str:
        worst = sorted(self.dropped_by.items(), key=lambda item: (-item[1], item[0]))
        columns = ", ".join(f"{quoted(name)} ({rows:,})" for name, rows in worst[:10])
        more = f" and {counted(len(worst) - 10, 'more column')}" if len(worst) > 10 else ""
        return f"Left out {counted(self.dropped, 'row')} with a missing value in {columns}{more}."


def _fewer(notes: Collection[Note]) -> tuple[Note, ...]:
    """Those that warn are the last to go."""
    if len(notes) <= _MOST_NOTES:
        return tuple(notes)
    ranked = sorted(notes, key=lambda note: (not note.warns, note == _MORE_NOTES))
    return *ranked[:_MOST_NOTES], _MORE_NOTES


def merge_counts(parts: Sequence[RowCounts]) -> RowCounts:
    dropped_by: Counter[str] = Counter()
    for part in parts:
        dropped_by.update(part.dropped_by)
    levels = {
        name: merge_levels(name, [part.levels[name] for part in parts]) for name in parts[0].levels
    }
    return RowCounts(
        sum(part.kept for part in parts),
        sum(part.weightless for part in parts),
        sum(part.dropped for part in parts),
        dict(dropped_by),
        levels,
        _fewer(dict.fromkeys(note for part in parts for note in part.notes)),
        tuple(map(sum, zip(*(part.target_buckets for part in parts), strict=True))),
        tuple(name for part in parts for name in part.first_files)[:_FILES_NAMED],
        sum(part.files for part in parts),
        sum(part.excluded for part in parts),
        math.fsum(part.log_weights for part in parts),
        tuple(each for each in parts[0].unmatched if all(each in p.unmatched for p in parts)),
    )


@dataclass(slots=True)
class Tally:
    moments: dict[int, Moments]  # by key, such as a fold; each holds all the targets
    counts: RowCounts
    level_sums: Pile[LevelSums] | None = None  # of absorbed factors

    def merged(self) -> Moments:
        """The moments of all the rows, whatever their keys."""
        parts = list(self.moments.values())
        return parts[0] if len(parts) == 1 else merge(parts)

    def folds(self, search_version: int) -> Folds:
        return Folds(list(self.moments.values()), self.counts.target_buckets, search_version)


def merge_tallies(parts: Sequence[Tally]) -> Tally:
    moments = merge_by_key([part.moments for part in parts])
    piles = [part.level_sums for part in parts if part.level_sums]
    counts = merge_counts([part.counts for part in parts])
    return Tally(moments, counts, merge_piles(piles) if piles else None)
