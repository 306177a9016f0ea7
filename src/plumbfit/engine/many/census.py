"""What `RowCounts` says of a table, for each of its groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from plumbfit.engine.encoding import Encoded
from plumbfit.engine.roles import crossed_roles, row_log_weights
from plumbfit.engine.tally import RowCounts, merge_counts
from plumbfit.moments.keys import Keys
from plumbfit.moments.passes import GROUPS
from plumbfit.moments.state import grouped, sizes
from plumbfit.native.compiled import Array


class Count(NamedTuple):
    """A field of `RowCounts`, or one entry of it."""

    field: Literal["kept", "weightless", "dropped", "log_weights", "dropped_by", "levels"]
    column: str = ""
    level: str = ""


KEPT, DROPPED = Count("kept"), Count("dropped")


@dataclass(eq=False)
class Census:
    keys: Keys  # distinct. A group is here even if none of its rows counts
    counts: dict[Count, Array]  # for each group; left out if all are 0
    overall: RowCounts

    def __getitem__(self, count: Count) -> Array:
        return self.counts[count] if count in self.counts else np.zeros(len(self.keys))

    @property
    def nbytes(self) -> int:
        return self.keys.values.nbytes + sum(own.nbytes for own in self.counts.values())

    def level_rows(self) -> dict[str, dict[str, Array]]:
        return {
            name: {level: self[Count("levels", name, level)] for level in levels.rows}
            for name, levels in self.overall.levels.items()
        }

    def of_group(self, group: int) -> RowCounts:
        """Its levels keep the order that they have among all the rows."""
        own = {count: values.item(group) for count, values in self.counts.items() if values[group]}
        rows: dict[str, dict[str, int]] = {name: {} for name in self.overall.levels}
        for count in (count for count in own if count.field == "levels"):
            rows[count.column][count.level] = int(own[count])
        return replace(
            self.overall,
            kept=int(own.get(KEPT, 0)),
            weightless=int(own.get(Count("weightless"), 0)),
            dropped=int(own.get(DROPPED, 0)),
            dropped_by={c.column: int(n) for c, n in own.items() if c.field == "dropped_by"},
            log_weights=own.get(Count("log_weights"), 0.0),
            levels={name: levels.among(rows[name]) for name, levels in self.overall.levels.items()},
        )


def census_of(encoded: Encoded) -> tuple[Census, Array]:
    """With the number of each of the block's rows' groups."""
    block, _, overall, values, selected = encoded
    keys = crossed_roles(selected.roles, GROUPS)
    assert keys is not None
    counts: dict[Count, Array] = {}
    if selected.kept is None:
        groups, codes = keys.distinct()
    else:
        has_key = ~keys.missing()
        groups, all_codes = keys[has_key].distinct()

        def among(rows: Array) -> Array:
            return np.bincount(all_codes[rows[has_key]], minlength=len(groups))

        is_kept = np.zeros(selected.rows, bool)
        is_kept[selected.kept] = True
        is_dropped = np.logical_or.reduce([np.zeros_like(is_kept), *selected.losses.values()])
        counts = {DROPPED: among(is_dropped), Count("weightless"): among(~(is_kept | is_dropped))}
        counts |= {Count("dropped_by", name): among(lost) for name, lost in selected.losses.items()}
        codes = all_codes[is_kept[has_key]]
    counts[KEPT] = sizes(codes, len(groups))
    if (logs := row_log_weights(block.extras)) is not None:
        counts[Count("log_weights")] = np.bincount(codes, logs, len(groups))
    for name, column in values.labels.items():
        order, starts = grouped(column.codes.astype(np.int32), len(column.labels))
        for level, start, stop in zip(column.labels, starts, starts[1:], strict=False):
            if start < stop:
                counts[Count("levels", name, level)] = sizes(codes[order[start:stop]], len(groups))
    return Census(groups, counts, overall), codes


def merge_censuses(parts: Sequence[Census], keys: Keys, homes: Sequence[Array]) -> Census:
    """`homes` say where the groups of each part are among all the `keys`."""
    counts: dict[Count, Array] = {}
    for part, home in zip(parts, homes, strict=True):
        for count, values in part.counts.items():
            if count not in counts:
                counts[count] = np.zeros(len(keys))
            counts[count][home] += values
    return Census(keys, counts, merge_counts([part.overall for part in parts]))
