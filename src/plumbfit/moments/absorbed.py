"""What absorbed effects take from a fit's degrees of freedom."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product


@dataclass(frozen=True)
class Absorbed:
    # groups[f][g] counts the groups of levels of two factors that no row links. groups[f][f]
    # counts one factor's levels.
    groups: tuple[tuple[int, ...], ...] = ()

    @property
    def levels(self) -> list[int]:
        return [own[factor] for factor, own in enumerate(self.groups)]

    def references(self, among: Collection[int]) -> Iterator[tuple[int, int]]:
        """Each factor but the first, with the one that determines a level in each of their groups.

        They form the spanning tree that has the most groups, so their order changes no count.
        """
        joined, others = sorted(among)[:1], sorted(among)[1:]
        while others:
            factor, partner = max(product(others, joined), key=lambda p: self.groups[p[0]][p[1]])
            others.remove(factor)
            joined.append(factor)
            yield factor, partner

    def _df(self, among: Collection[int]) -> int:
        determined = sum(self.groups[f][g] for f, g in self.references(among))
        return sum(self.groups[factor][factor] for factor in among) - determined

    @cached_property
    def df(self) -> int:
        """Exact for up to two factors. With more, it can count a few too many."""
        return self._df(range(len(self.groups)))

    def df_within_clusters(self, nested: Collection[int]) -> int:
        """What clustered errors need not count: the nested factors, but for a constant."""
        return min(self._df(nested), self.df) - 1 if nested else 0


NO_EFFECTS = Absorbed()
