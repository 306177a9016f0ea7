"""The groups of levels that rows link. Effects can be compared only within a group."""

from itertools import combinations

import numpy as np

from plumbfit.moments.absorbed import Absorbed
from plumbfit.moments.level_sums import LevelSums
from plumbfit.moments.links import Links
from plumbfit.native.compiled import Array, helper, kernel


@helper
def _root(parents: Array, level: int) -> int:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


@kernel
def _join(links: Links, first: int, parents: Array, count: int, members: Array) -> int:
    """Union-find on the partners from `first` on, which start as `count` groups. Gives those left.

    SciPy's would need the whole graph, where this stops as soon as one group is left. Otherwise
    `parents` and `members` end with the group of each partner, and of each level that links them.
    """
    _, starts, partners, _ = links
    for i in range(len(starts) - 1):
        if count == 1:
            return count
        group = -1
        for k in range(starts[i], starts[i + 1]):
            if 0 <= partners[k] - first < len(parents):
                other = _root(parents, partners[k] - first)
                if group >= 0 and other != group:
                    parents[max(group, other)] = min(group, other)
                    count -= 1
                group = other if group < 0 else min(group, other)
        members[i] = max(group, 0)
    for level in range(len(parents)):
        parents[level] = _root(parents, level)
    for i in range(len(members)):
        members[i] = parents[members[i]]
    return count


class Connections:
    def __init__(self, state: LevelSums) -> None:
        spans = state.spans
        self._sizes = [span.stop - span.start for span in spans]
        self._groups: dict[tuple[int, int], Array] = {}
        counts = np.diag([np.count_nonzero(state.mass[-1, span]) for span in spans])
        ranked = sorted(range(len(spans)), key=lambda factor: spans[factor].start)
        for (_, small), (rank, large) in combinations(enumerate(ranked), 2):
            parents = np.arange(self._sizes[small])
            members = np.zeros(self._sizes[large], np.int64)
            count = _join(
                state.links[rank], spans[small].start, parents, counts[small, small], members
            )
            counts[small, large] = counts[large, small] = count
            if count > 1:
                self._groups[small, large] = parents
                self._groups[large, small] = members
        self.absorbed = Absorbed(tuple(map(tuple, counts.tolist())))

    @property
    def disconnected(self) -> list[tuple[int, int]]:
        """The pairs of factors that have several groups."""
        return [(one, other) for one, other in self._groups if one < other]

    def groups(self, factor: int, other: int) -> Array:
        """The group of each level of one factor, as its links with another have it."""
        return self._groups.get((factor, other), np.zeros(self._sizes[factor], np.int64))
