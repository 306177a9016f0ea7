"""A smaller design, and how its columns are made from those of a larger one."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from plumbfit.design.base import Design
from plumbfit.design.coding import Piece
from plumbfit.design.formula.expressions import Category
from plumbfit.design.formula.grammar import is_formula, parse_formula
from plumbfit.design.formula.tokens import Tokens
from plumbfit.design.planning import design_of_numbers
from plumbfit.design.table import TableDesign
from plumbfit.errors import InputError
from plumbfit.moments.block import TARGET, Label
from plumbfit.moments.mixing import ONE, Recipe
from plumbfit.native.extended import Extended
from plumbfit.sources.names import loose
from plumbfit.words import listed, quoted


def as_table_design(design: Design) -> TableDesign:
    """A design of arrays becomes one of the columns x0, x1 and so on."""
    if isinstance(design, TableDesign):
        return design
    names = design.terms({}).names
    return design_of_numbers(names, "y", design.intercept, array_width=len(names))


def formula_of(design: TableDesign, sources: Sequence[str]) -> str:
    """With these terms, and the design's own target, offsets and intercept."""
    offsets = [f"offset({offset.source()})" for offset in design.offsets]
    right = ["0"] * (not design.intercept and not design.absorbed) + [*sources, *offsets]
    return f"{design.target.source()} ~ {' + '.join(right) or '1'}{_absorbing(design)}"


def _absorbing(design: TableDesign) -> str:
    factors = (":".join(each.source() for each in own) for own in design.absorbed)
    return f" | {' + '.join(factors)}" if design.absorbed else ""


def _spelled_out(design: TableDesign, request: str) -> str:
    """With the design's own target and terms in place of dots, as in R's `update`."""
    if not isinstance(request, str):
        raise InputError(f'Give a formula such as "y ~ a + b", not {request!r}.')
    text = request.strip() if is_formula(request) else f"~ {request}"
    if text.lstrip(". ").startswith("~"):
        text = f"{design.target.source()} {text.lstrip('. ')}"
    tokens = Tokens(text, "the formula")
    dots = []
    has_bar = False
    while (token := tokens.advance()).kind != "end":
        dots += [token.position] * (token[:2] == ("symbol", "."))
        has_bar |= token[:2] == ("symbol", "|")
    if not dots:
        return text
    if design.is_instrumented:
        raise InputError("With instruments, write the smaller formula in full.")
    whole = formula_of(design, [term.source for term in design.written_terms()]).partition(" ~ ")[2]
    whole = whole.removesuffix(_absorbing(design))
    text += _absorbing(design) * (not has_bar)
    if len(dots) > 1 or not text[: dots[0]].rstrip().endswith("~"):
        raise InputError('Here a dot stands for the model\'s terms, and comes first: "~ . - b".')
    return text[: dots[0]] + whole + text[dots[0] + 1 :]


def smaller_design(design: TableDesign, request: str, intercept: bool) -> TableDesign:
    old = design.blueprint
    text = _spelled_out(design, request)
    formula = parse_formula(text, (), None, old.constants)
    for name in [*formula.mentioned, *formula.read_as_values()]:
        if name not in old.kinds:
            alike = [other for other in old.kinds if loose(other) == loose(name)]
            raise InputError(
                f"The model does not use {quoted(name)}, so it has no moments of it. "
                + (f"Write it as {quoted(alike[0])}." if alike else "Fit the rows again.")
            )
    for term in formula.absent:
        raise InputError(
            f"{quoted(':'.join(factor.source() for factor in term))} is not there to remove. The "
            f"model's terms are {listed((each.source for each in design.written_terms()), 20)}."
        )
    is_alike = formula.targets == (design.target,) and set(formula.offsets) == set(design.offsets)
    if not is_alike or list(map(_names, formula.absorbed)) != list(map(_names, design.absorbed)):
        raise InputError(
            "A smaller model keeps the target and any offset or absorbed factor, as in: "
            f"{formula_of(design, ['...'])}"
        )
    used = [*formula.mentioned, *formula.read_as_values()]
    lags = {name: lag for name, lag in (formula.lags | old.lags).items() if name in used}
    used += [lag.column for lag in lags.values()]
    if formula.intercept and not intercept and not design.absorbed:
        raise InputError("This model was fitted with intercept=False, so leave out the 1.")
    blueprint = replace(
        old,
        text=text,
        target=None,
        dot=(),
        intercept=intercept and formula.intercept is not False and not design.absorbed,
        kinds={name: old.kinds[name] for name in used},
        lags=lags,
        centres={},
    )
    small = TableDesign(blueprint, formula)
    small.check_has_parameters()
    old_centres = {design.pieces[first].numeric[0]: c for first, c in old.centres.items()}
    bases = {first: small.pieces[first].numeric[0] for first in small.families}
    centres = {first: old_centres[base] for first, base in bases.items() if base in old_centres}
    learned = {each.spelled(): old.learned.get(each.spelled(), ()) for each in small.learners}
    return TableDesign(replace(blueprint, centres=centres, learned=learned), formula)


def _names(categories: Sequence[Category]) -> list[str]:
    return [category.name for category in categories]


def _holder(large: TableDesign, piece: Piece) -> int:
    """The large design's piece whose columns sum to this one's."""
    holders = [
        number
        for number, other in enumerate(large.pieces)
        if set(other.numeric) == set(piece.numeric)
        and set(_names(other.categories)) >= set(_names(piece.categories))
    ]
    if not holders:
        title = ":".join(factor.title() for factor in piece.factors)
        raise InputError(
            f"{quoted(title)} is not among the model's terms, so it has no moments of it. They are "
            f"{listed((term.name for term in large.written_terms()), 20)}."
        )
    return min(holders, key=lambda number: len(large.pieces[number].categories))


def _power(large: TableDesign, number: int, new_centre: float) -> Recipe:
    """A numeric piece as it is or, by the binomial theorem, about another centre."""
    for first, family in large.families.items():
        shift = Extended.of(large.blueprint.centres.get(first, 0.0)) - new_centre
        if number in family and shift.high:
            power = family.index(number) + 1
            lower = enumerate([ONE, *family[: power - 1]])
            shares: dict[Label | None, Any] = {
                p: shift ** (power - k) * math.comb(power, k) for k, p in lower
            }
            return {**shares, number: 1.0}
    return {number: 1.0}


def recipes(large: TableDesign, small: TableDesign, labels: Sequence[Label]) -> dict[Label, Recipe]:
    """`labels` are those of the large design's moments, which include base levels."""
    cells = defaultdict(list)
    for label in labels:
        if isinstance(label, tuple):
            cells[label[0]].append(label)
    centres = {
        at: c for first, c in small.blueprint.centres.items() for at in small.families[first]
    }
    places = {piece.factors: number for number, piece in enumerate(large.pieces)}
    made: dict[Label, Any] = defaultdict(dict)
    for number, piece in enumerate(small.pieces):
        holder = places[piece.factors] if piece.factors in places else _holder(large, piece)
        own = _names(large.pieces[holder].categories)
        if not own:
            made[number] = _power(large, holder, centres.get(number, 0.0))
        for label in cells[holder]:
            levels = [label[1 + own.index(name)] for name in _names(piece.categories)]
            made[(number, *levels) if levels else number][label] = 1.0
    return {**made, TARGET: {TARGET: 1.0}}
