"""The grammar of formulas: which terms `y ~ a * b - a` stands for."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from plumbfit import limits
from plumbfit.design.formula.expressions import Category, Expression, Factor, Term
from plumbfit.design.formula.tokens import Tokens
from plumbfit.sources.cells.numerals import number_label
from plumbfit.sources.names import tidy

Terms = dict[frozenset[Factor], Term]  # in order; a:b and b:a are one term
_MOST_STEPS = 100 * limits.TERMS


class Formula(NamedTuple):
    target: Expression
    terms: tuple[Term, ...]
    intercept: bool | None  # None if the formula does not say
    mentioned: tuple[str, ...]  # the names that it spells out
    has_dot: bool


def is_formula(text: str) -> bool:
    return "~" in re.sub(r"`[^`]*`", "", text)


@lru_cache(maxsize=16)
def parse_formula(text: str, dot: tuple[str, ...] = (), target: str | None = None) -> Formula:
    """`dot` lists the columns that a dot stands for. With a `target`, the text has no left side."""
    return _Parser(text, dot).formula(target)


def _keyed(terms: Iterable[Term]) -> Terms:
    keyed: Terms = {}
    for term in terms:
        keyed.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        limits.check_terms(len(keyed))
    return keyed


class _Parser:
    def __init__(self, text: str, dot: Sequence[str]) -> None:
        self._tokens = Tokens(text)
        self._dot = dot
        self._intercept: bool | None = None
        self._has_dot = False
        self._steps = 0

    def formula(self, target_name: str | None) -> Formula:
        tokens = self._tokens
        target = tokens.signed() if target_name is None else Expression.column(target_name)
        if not tokens.accept("~"):
            raise tokens.unexpected(
                'Write one target, then "~", then the terms; arithmetic goes in I(...).'
            )
        if not target.columns():
            raise tokens.error("the target uses no column.")
        terms = self._sum(outermost=True)
        if tokens.next.kind != "end":
            raise tokens.unexpected("Join terms with +, -, : or *; arithmetic goes in I(...).")
        if frozenset([target]) in terms:
            raise tokens.error("the target is also one of the terms.")
        mentioned = tuple(dict.fromkeys([*target.columns(), *tokens.mentioned]))
        return Formula(target, tuple(terms.values()), self._intercept, mentioned, self._has_dot)

    def _spend(self, steps: int) -> None:
        """Bound the work, which a short formula could otherwise make enormous."""
        self._steps += steps
        if self._steps > _MOST_STEPS:
            limits.check_terms(self._steps)

    def _sum(self, outermost: bool) -> Terms:
        tokens = self._tokens
        terms: Terms = {}
        sign = tokens.accept("+", "-") or "+"
        while sign:
            if sign == "+" and tokens.accept("-"):
                sign = "-"
            if outermost and tokens.next[:2] in {("number", "0"), ("number", "1")}:
                self._intercept = (tokens.advance().text == "1") == (sign == "+")
            else:
                more = self._crossing()
                self._spend(len(more))
                for key, term in more.items():
                    if sign == "+":
                        terms.setdefault(key, term)
                    else:
                        terms.pop(key, None)
                limits.check_terms(len(terms))
            sign = tokens.accept("+", "-") or ""
        return terms

    def _pairs(self, left: Terms, right: Terms) -> list[Term]:
        longest = max(map(len, left), default=0) + max(map(len, right), default=0)
        self._spend(len(left) * len(right) * (1 + longest // 8))
        return [a + b for a in left.values() for b in right.values()]

    def _crossing(self) -> Terms:
        terms = self._interaction()
        while self._tokens.accept("*"):
            more = self._interaction()
            terms = _keyed([*terms.values(), *more.values(), *self._pairs(terms, more)])
        return terms

    def _interaction(self) -> Terms:
        terms = self._power()
        while self._tokens.accept(":"):
            terms = _keyed(self._pairs(terms, self._power()))
        return terms

    def _power(self) -> Terms:
        tokens = self._tokens
        is_dot = tokens.next[:2] == ("symbol", ".")
        terms = self._atom()
        if not tokens.accept("^"):
            return terms
        factors = [factor for term in terms.values() for factor in term]
        if len(factors) == 1 and isinstance(factors[0], Expression) and not is_dot:
            exponent = tokens.signed()
            if exponent.columns():
                raise tokens.error("an exponent that is a column belongs inside I(...).")
            return _keyed([(tokens.combined("^", factors[0], exponent),)])
        crossed = terms
        for _ in range(self._degree() - 1):
            crossed = _keyed([*crossed.values(), *self._pairs(crossed, terms)])
        return crossed

    def _degree(self) -> int:
        degree = self._tokens.number()
        if degree not in range(1, limits.POLYNOMIAL_DEGREE + 1):
            raise self._tokens.error(
                f"a degree is a whole number from 1 to the limit of {limits.POLYNOMIAL_DEGREE}."
            )
        return int(degree)

    def _atom(self) -> Terms:
        tokens = self._tokens
        if tokens.accept("."):
            self._has_dot = True
            self._spend(len(self._dot))
            return _keyed((Expression.column(name),) for name in self._dot)
        if tokens.accept("("):
            with tokens.nested():
                terms = self._sum(outermost=False)
        elif tokens.call("C"):
            terms = _keyed(
                [(Category(tokens.column(), self._base() if tokens.accept(",") else None),)]
            )
        elif tokens.call("poly"):
            base = self._using_columns(tokens.arithmetic())
            tokens.expect(",")
            self._keyword("degree")
            powers = map(Expression.number, range(1, self._degree() + 1))
            terms = _keyed((tokens.combined("^", base, power),) for power in powers)
        elif tokens.next.kind == "number":
            raise tokens.unexpected(
                "A number can only be 0 or 1, for the intercept; arithmetic goes in I(...)."
            )
        else:
            return _keyed([(self._using_columns(tokens.value()),)])
        tokens.expect(")")
        return terms

    def _using_columns(self, expression: Expression) -> Expression:
        if not expression.columns():
            raise self._tokens.error(f"the term {expression.title()} uses no column.")
        return expression

    def _keyword(self, *names: str) -> None:
        if self._tokens.next.text in names and self._tokens.after[:2] == ("symbol", "="):
            self._tokens.advance()
            self._tokens.advance()

    def _base(self) -> str:
        """A base level, as `base="north"` or as formulaic and patsy spell it."""
        tokens = self._tokens
        wrapped = tokens.call("Treatment", "contr.treatment")
        self._keyword("base", "reference", "ref")
        if tokens.next.kind == "text":
            base = tidy(tokens.advance().text[1:-1])
        elif tokens.next.kind in {"name", "ticked"} and tokens.after.text not in {"=", "("}:
            base = tidy(tokens.advance().text)
        elif tokens.next.kind == "number" or tokens.next.text == "-":
            base = number_label(-tokens.number() if tokens.accept("-") else tokens.number())
        else:
            raise tokens.unexpected('Choose a base level as in C(region, base="north").')
        if wrapped:
            tokens.expect(")")
        return base
