"""The subset of terms with the best AIC or BIC. A main effect stays under its interactions."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from plumbfit.errors import FitError
from plumbfit.inference.groups import Grouped, Sequential
from plumbfit.native.extended import mirrored

CRITERIA = "aic", "bic"
MOST_EXHAUSTIVE = 20
_MOVES_TRIED = 8  # of each kind, in a stepwise search


class _Search:
    def __init__(self, grouped: Grouped, criterion: str, known_noise: bool) -> None:
        scatter = grouped.scatter
        self._grouped = grouped
        self._rows = scatter.rows
        self._price = 2.0 if criterion == "aic" else math.log(scatter.rows)
        self._known_noise = known_noise
        self._rounding = max(scatter.rounding(scatter.terms) ** 2, 1e-300)
        self._all = sorted(range(len(grouped.groups)), key=lambda at: grouped.groups[at].degree)
        self._above = {at: set(grouped.containing(at)) for at in self._all}
        self._least = 0 if scatter.room < scatter.rows else 1  # groups
        self._best = math.inf
        self.chosen: list[int] = list(self._all)

    def _criterion(self, rss: Any, df: Any) -> Any:
        """Up to a constant. Among perfect fits, the smallest wins."""
        if self._known_noise:
            return self._grouped.scatter.units.data_squares(rss) + self._price * df
        return self._rows * np.log(np.maximum(rss, self._rounding)) + self._price * df

    def _try_beginnings(
        self, order: list[int], fixed: Sequence[int] = (), rest: Grouped | None = None
    ) -> Sequential:
        """One factorisation scores each beginning of `order`. `rest` is what `fixed` leave."""
        rest = rest or self._grouped
        sums = rest.sequential(order)
        rss = sums.rss + np.append(np.cumsum(sums.explained[::-1])[::-1], 0.0)
        scores = self._criterion(rss, rest.spent + np.append(0, np.cumsum(sums.df)))
        scores += 1e-9 * (len(fixed) + np.arange(len(scores)))  # what adds nothing is left out
        least = 0 if fixed else self._least
        length = least + int(np.argmin(scores[least:]))
        if scores[length] < self._best - 1e-10:
            self._best = float(scores[length])
            self.chosen = [*fixed, *order[:length]]
        return sums

    def _losses(self, order: Sequence[int]) -> dict[int, float]:
        """About how much the criterion would rise without each group."""
        sums = self._grouped.sequential(order)
        whitener = sums.factor.whitener()
        slopes = sums.factor.regression(sums.factor.terms).high
        kept = sums.factor.pivots > 0
        losses = {}
        start = 0
        for at, df in zip(order, sums.df, strict=True):
            own = np.arange(start, start := start + len(self._grouped.groups[at].columns))
            own = own[kept[own]]
            effects = np.linalg.lstsq(whitener[:, own].T, slopes[own])[0]
            losses[at] = self._criterion(sums.rss + effects @ effects, 0) - self._criterion(
                sums.rss, df
            )
        return losses

    def _ranked(self, order: Sequence[int]) -> list[int]:
        """The most needed first, and each before its interactions."""
        losses = self._losses(order)
        need = {
            at: max(losses.get(each, -math.inf) for each in [at, *self._above[at]]) for at in order
        }
        return sorted(order, key=lambda at: (-need[at], self._grouped.groups[at].degree))

    def _branch(self, fixed: list[int], order: list[int], rest: Grouped) -> None:
        """Try the `fixed` groups with every subset of the others, but for those that cannot win."""
        sums = self._try_beginnings(order, fixed, rest)
        df = rest.spent + np.append(0, np.cumsum(sums.df))
        for at in reversed(range(len(order) - 1)):
            later = [each for each in order[at + 1 :] if each not in self._above[order[at]]]
            # Leaving groups out cannot lower the rss, and at least one of the later ones stays.
            least_df = df[at] + sums.df[at + 1 :].min()
            if later and self._criterion(sums.rss, least_df) < self._best:
                self._branch(fixed + order[:at], later, rest.after(order[:at], later))

    def exhaustive(self) -> None:
        self._branch([], self._ranked(self._all), self._grouped)

    def _promising(self, order: list[int]) -> list[int]:
        """The groups that could be added, with the most useful first."""
        grouped = self._grouped
        absent = [at for at in self._all if at not in order]
        absent = [at for at in absent if not any(at in self._above[other] for other in absent)]
        table = grouped.sequential(order, absent).factor.table[0]
        start = len(grouped.columns(order))
        gains = {}
        for at in absent:
            own = slice(start, start := start + len(grouped.groups[at].columns))
            block = mirrored(table[own, own])
            gain = table[own, -1] @ np.linalg.lstsq(block, table[own, -1])[0]
            gains[at] = gain / max(len(block), 1)
        return sorted(absent, key=lambda at: -gains[at])

    def _moves(self, order: list[int]) -> Iterator[list[int]]:
        ranked = self._ranked(order)
        yield ranked  # whose beginnings drop many at once
        removable = [at for at in ranked if self._above[at].isdisjoint(order)]
        for gone in removable[-_MOVES_TRIED:] if len(order) > self._least else ():
            yield [*(at for at in ranked if at != gone), gone]
        for new in self._promising(order)[:_MOVES_TRIED]:
            yield [*ranked, new]

    def stepwise(self) -> None:
        """From all the terms, drop or add some for as long as that helps."""
        self._try_beginnings(self._ranked(self._all))
        before = math.inf
        while self._best < before:
            before = self._best
            for order in self._moves(self.chosen):
                self._try_beginnings(order)
                if self._best < before:
                    break


def best_subset(grouped: Grouped, criterion: str, known_noise: bool) -> list[int]:
    if not grouped.scatter.df_resid and not known_noise:
        raise FitError(
            "With as many independent terms as rows, a fit through every point would win. Leave "
            "out some terms with refit first, or use pf.Lasso()."
        )
    search = _Search(grouped, criterion, known_noise)
    if len(grouped.groups) <= MOST_EXHAUSTIVE:
        search.exhaustive()
    else:
        search.stepwise()
    return search.chosen
