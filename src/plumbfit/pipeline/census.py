"""What a pass learns of the rows besides their moments."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from plumbfit.design.levels import Levels, merge_levels
from plumbfit.errors import InputError
from plumbfit.moments.state import Moments, merge
from plumbfit.solvers.folds import Folds
from plumbfit.words import counted, quoted

_MOST_NOTES = 20


class Census(NamedTuple):
    kept: int  # rows as stored, whatever their frequencies
    weightless: int = 0
    dropped: int = 0
    dropped_by: Mapping[str, int] = {}
    levels: Mapping[str, Levels] = {}
    notes: tuple[str, ...] = ()
    target_buckets: tuple[int, ...] = ()  # for cross-validation: see `Folds`

    def check_has_rows(self, table: str) -> None:
        if self.kept:
            return
        if self.dropped:
            remedy = "Leave out such columns, or fill them."
            raise InputError(f"No rows are left to fit. {self.dropped_notice()} {remedy}")
        if self.weightless:
            raise InputError("All the weights are zero, so there are no rows to fit.")
        raise InputError(f"There are no rows to fit in {table}.")

    def dropped_notice(self) -> str:
        worst = sorted(self.dropped_by.items(), key=lambda item: (-item[1], item[0]))
        columns = ", ".join(f"{quoted(name)} ({rows:,})" for name, rows in worst[:10])
        more = f" and {counted(len(worst) - 10, 'more column')}" if len(worst) > 10 else ""
        return f"Left out {counted(self.dropped, 'row')} with a missing value in {columns}{more}."


def merge_censuses(parts: Sequence[Census]) -> Census:
    dropped_by: Counter[str] = Counter()
    for part in parts:
        if part.dropped:
            dropped_by.update(part.dropped_by)
    return Census(
        sum(part.kept for part in parts),
        sum(part.weightless for part in parts),
        sum(part.dropped for part in parts),
        dict(dropped_by),
        {
            name: merge_levels(name, [part.levels[name] for part in parts])
            for name in parts[0].levels
        },
        tuple(dict.fromkeys(note for part in parts for note in part.notes))[:_MOST_NOTES],
        tuple(map(sum, zip(*(part.target_buckets for part in parts), strict=True))),
    )


class Tally(NamedTuple):
    """The state of a pass. Threads, batches, partitions and updates all merge these."""

    folds: tuple[Moments, ...]  # one, or five for cross-validation
    census: Census

    def as_folds(self, search_version: int) -> Folds:
        return Folds(self.folds, self.census.target_buckets, search_version)


def merge_tallies(parts: Sequence[Tally]) -> Tally:
    folds = tuple(merge(same) for same in zip(*(part.folds for part in parts), strict=True))
    return Tally(folds, merge_censuses([part.census for part in parts]))
