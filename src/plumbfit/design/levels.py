"""The levels of a category: counting them across batches, and putting them in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from plumbfit import limits
from plumbfit.design.formula.expressions import Category
from plumbfit.design.formula.tokens import ticked
from plumbfit.errors import InputError
from plumbfit.sources.cells.meaning import kind_of
from plumbfit.sources.cells.numerals import PLAIN, parse_numeral
from plumbfit.sources.cells.spellings import TRUTH
from plumbfit.sources.columns import Text
from plumbfit.sources.names import loose
from plumbfit.sources.reading import Reading
from plumbfit.words import listed, quoted

_PLAINLY = Reading()


@dataclass(frozen=True)
class Levels:
    rows: dict[str, int]  # by label
    declared: tuple[tuple[str, ...], ...]  # the orders that column types gave, sorted
    typed: bool  # the type said "category", so the labels' looks do not matter

    @classmethod
    def of(cls, column: Text) -> Levels:
        rows = {
            label: n for label, n in zip(column.labels, column.counts().tolist(), strict=True) if n
        }
        declared = [tuple(column.labels)] if column.declared else []
        return cls(rows, tuple(declared), column.categorical or not rows)

    @cached_property
    def _order(self) -> list[str]:
        order = max(self.declared, key=len, default=())
        agreed = all(
            list(other) == list(filter(set(other).__contains__, order)) for other in self.declared
        )
        if agreed and self.rows.keys() <= set(order):
            return [label for label in order if label in self.rows]
        labels = sorted(self.rows)
        return sorted(labels, key=float) if all(map(PLAIN.fullmatch, labels)) else labels

    def among(self, rows: dict[str, int]) -> Levels:
        """Of some of its rows. They keep their order."""
        return Levels(rows, self.declared or (tuple(self._order),), self.typed)

    def ordered(self, category: Category) -> list[str]:
        """The base level, and then the others in their declared order, or else sorted."""
        labels = self._order
        if category.base is None:
            return labels
        if category.base not in labels:
            raise InputError(
                f"The base level {quoted(category.base)} does not occur in column "
                f"{quoted(category.name)}. Its levels are {listed(labels)}."
            )
        return [category.base, *(label for label in labels if label != category.base)]

    def check_plausible(self, name: str) -> None:
        """Refuse labels that look like a mistake. C(name) skips this."""
        remedy = "To keep them as they are, write the column as C(...) in the formula."
        spellings: dict[str, str] = {}
        for label in sorted(self.rows):
            other = spellings.setdefault(loose(label).removesuffix(".").removesuffix("。"), label)
            if other != label:
                raise InputError(
                    f"Column {quoted(name)} has the labels {quoted(other)} and {quoted(label)}, "
                    "which differ only by case, width, spacing or a full stop. Spell them alike. "
                    f"{remedy}"
                )
        numbers = [label for label in self.rows if PLAIN.fullmatch(label)]
        if numbers and TRUTH.keys() & spellings.keys():
            raise InputError(
                f"Column {quoted(name)} mixes true and false with {listed(numbers, 3)}. Give it "
                f"one type everywhere. {remedy}"
            )
        if not self.typed and (kind := kind_of(self.rows, False, _PLAINLY)) != "category":
            words = [label for label in self.rows if not parse_numeral(label)]
            raise InputError(
                f"Column {quoted(name)} is mostly {kind}s, but its first rows hold "
                f"{listed(words, 3)}. Correct those, or list them with the missing option. "
                f"{remedy}"
            )


def check_level_count(name: str, count: int) -> None:
    if count > limits.CATEGORY_LEVELS:
        raise InputError(
            f"Column {quoted(name)} has {count:,} or more different labels; the limit for a "
            f"category is {limits.CATEGORY_LEVELS:,}. Absorb it, as in y ~ x | "
            f"{ticked(name)}, or leave it out."
        )


def merge_levels(name: str, parts: Sequence[Levels]) -> Levels:
    rows: Counter[str] = Counter()
    for part in parts:
        rows.update(part.rows)
    check_level_count(name, len(rows))
    declared = tuple(sorted({order for part in parts for order in part.declared}))
    return Levels(dict(rows), declared, all(part.typed for part in parts))
