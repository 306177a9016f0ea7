"""Gathering a design's pieces into the terms that the formula wrote."""

import math
from collections import defaultdict
from collections.abc import Mapping

from plumbfit.design.base import WrittenTerm
from plumbfit.design.formula.expressions import Factor, Term
from plumbfit.design.formula.grammar import Family


def _alone(factor: Factor) -> Family:
    return Family(factor.title(), factor.source(), 1)


def written_terms(
    pieces: Mapping[Term, list[int]], families: Mapping[Factor, Family]
) -> list[WrittenTerm]:
    """A polynomial that lost a power, or whose x is also used alone, is that many terms."""
    members: dict[tuple[Family, ...], list[Term]] = defaultdict(list)
    for term in pieces:
        members[tuple(families.get(factor) or _alone(factor) for factor in term)].append(term)
    written = []
    for parts, terms in members.items():
        is_whole = len(terms) == math.prod(part.size for part in parts)
        groups = {parts: terms} if is_whole else {tuple(map(_alone, t)): [t] for t in terms}
        for own, group in groups.items():
            written.append(
                WrittenTerm(
                    ":".join(part.title for part in own),
                    ":".join(part.source for part in own),
                    frozenset(factor.title() for term in group for factor in term),
                    len(own),
                    tuple(number for term in group for number in pieces[term]),
                )
            )
    return written
