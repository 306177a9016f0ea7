"""Which levels of each category get a column, so that no two terms span the same thing."""

from collections.abc import Sequence
from itertools import combinations

from plumbfit import limits
from plumbfit.design.formula.expressions import Category, Expression, Term
from plumbfit.errors import InputError


class Piece:
    """A product of factors. Categories in `complete` keep their base level; others leave it out."""

    __slots__ = ("categories", "complete", "factors", "numeric")

    def __init__(self, factors: Term, complete: frozenset[Category] = frozenset()) -> None:
        self.factors = factors
        self.complete = complete
        self.categories = [factor for factor in factors if isinstance(factor, Category)]
        self.numeric = [factor for factor in factors if isinstance(factor, Expression)]


def code_terms(
    terms: Sequence[Term], intercept: bool, every_level: bool, given: Sequence[Term] = ()
) -> dict[Term, list[Piece]]:
    """For each term in order, its share of the pieces that span them all, beyond those `given`.

    A term with categories A and B spans four things: a constant, A, B and A:B, each without base
    levels. Simpler terms claim what they span first. What remains of each is then put back
    together, since a constant and A without its base are just A with its base. With
    `every_level`, a category that names no base keeps all its levels, and multiplies like a number.
    """
    spanned: set[frozenset[object]] = {frozenset()} if intercept else set()
    pieces: dict[Term, list[Piece]] = {}
    for term in [*sorted(given, key=len), *sorted(terms, key=len)]:
        whole = Piece(term)
        if not whole.categories:
            spanned.add(frozenset(term))
            pieces[term] = [whole]
            continue
        if len(whole.categories) > limits.CATEGORIES_IN_ONE_TERM:
            raise InputError(
                f"A term crosses more categories than the limit of {limits.CATEGORIES_IN_ONE_TERM}."
            )
        baseless = frozenset(c for c in whole.categories if every_level and c.base is None)
        categories = [category for category in whole.categories if category not in baseless]
        # From a part's categories to those of them that are complete.
        parts: dict[frozenset[Category], frozenset[Category]] = {}
        for size in range(len(categories) + 1):
            for subset in map(frozenset, combinations(categories, size)):
                if (key := subset.union(whole.numeric, baseless)) not in spanned:
                    spanned.add(key)
                    parts[subset] = frozenset()
        limits.check_terms(len(spanned) - 1)
        for category in categories:
            for subset in [subset for subset in parts if category not in subset]:
                if parts.get(subset | {category}) == parts[subset]:
                    parts[subset | {category}] = parts.pop(subset) | {category}
        pieces[term] = [
            Piece(tuple(f for f in term if f in subset or f not in categories), complete | baseless)
            for subset, complete in parts.items()
        ]
    return {term: pieces[term] for term in terms}
