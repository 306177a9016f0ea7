"""The grammar of formulas: which terms `y ~ a * b - a` stands for."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from plumbfit import limits
from plumbfit.design.formula.arithmetic import Arithmetic
from plumbfit.design.formula.expressions import (
    CONSTANTS,
    DATE_PARTS,
    SPLINES,
    Category,
    Crossing,
    Expression,
    Factor,
    Lag,
    SplineSettings,
    Term,
)
from plumbfit.sources.cells.calendar import LEVELS_OF_PART
from plumbfit.sources.cells.numerals import number_label
from plumbfit.sources.names import loose, tidy

Terms = dict[frozenset[Factor], Term]  # in order; a:b and b:a are one term
_PARTS = (
    "Absorbed factors are columns, which : crosses, and instruments come last: "
    "y ~ x | firm + state:year | d ~ z."
)
_MOST_STEPS = 100 * limits.TERMS


class Formula(NamedTuple):
    targets: tuple[Expression, ...]
    tilde: int  # where its right side starts in the text
    terms: tuple[Term, ...]
    intercept: bool | None  # None if the formula does not say
    mentioned: tuple[str, ...]  # the names that it spells out
    has_dot: bool
    offsets: tuple[Expression, ...]
    families: dict[Factor, "Family"]  # of the factors that were written as one
    absent: tuple[Term, ...]  # that it removes, though they were not there
    absorbed: tuple[Crossing, ...]
    instrumented: tuple[Term, ...]
    instruments: tuple[Term, ...]
    lags: dict[str, Lag]

    @property
    def target(self) -> Expression:
        return self.targets[0]

    def read_as_values(self) -> list[str]:
        """The columns of all but the absorbed factors."""
        terms = [*self.terms, *self.instrumented, *self.instruments, self.offsets, self.targets]
        return columns_of(terms)


def columns_of(terms: Iterable[Term]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for each in term for name in each.columns()))


class Family(NamedTuple):
    """A polynomial or a spline."""

    title: str
    source: str
    size: int


def constants_beside(text: str, names: Iterable[str]) -> tuple[str, ...]:
    """The constants in a text that no column is called, since a column's name wins."""
    present = [constant for constant in CONSTANTS if constant in text]
    taken = set(map(loose, names)) if present else set()
    return tuple(constant for constant in present if loose(constant) not in taken)


def is_formula(text: str) -> bool:
    return "~" in re.sub(r"`[^`]*`", "", text)


@lru_cache(maxsize=16)
def parse_formula(
    text: str, dot: tuple[str, ...] = (), target: str | None = None, constants: tuple[str, ...] = ()
) -> Formula:
    """`dot` lists the columns that a dot stands for. With a `target`, the text has no left side."""
    return _Parser(text, dot, constants).formula(target)


def _keyed(terms: Iterable[Term]) -> Terms:
    keyed: Terms = {}
    for term in terms:
        keyed.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        limits.check_terms(len(keyed))
    return keyed


class _Parser:
    def __init__(self, text: str, dot: Sequence[str], constants: Sequence[str]) -> None:
        self._tokens = Arithmetic(text, constants)
        self._absent: list[Term] = []
        self._offsets: list[Expression] = []
        self._families: dict[Factor, Family] = {}
        self._dot = dot
        self._intercept: bool | None = None
        self._has_dot = False
        self._takes_dot = True
        self._steps = 0

    def formula(self, target_name: str | None) -> Formula:
        tokens = self._tokens
        targets = self._targets() if target_name is None else [Expression.column(target_name)]
        tilde = tokens.next.position
        if not tokens.accept("~"):
            raise tokens.unexpected(
                'Write the target, then "~", then the terms; arithmetic goes in I(...).'
            )
        if not all(target.columns() for target in targets):
            raise tokens.error("the target uses no column.")
        terms = self._sum(outermost=True)
        absorbed: list[Crossing] = []
        instrumented: Terms = {}
        instruments: Terms = {}
        has_more = tokens.accept("|")
        if has_more and not tokens.reaches("~", before="|"):
            absorbed = self._absorbed()
            has_more = tokens.accept("|")
        if has_more:
            instrumented, instruments = self._instrumented(terms)
        if tokens.next.kind != "end":
            raise tokens.unexpected("Join terms with +, -, : or *; arithmetic goes in I(...).")
        if {frozenset([each]) for each in targets} & (terms | instrumented | instruments).keys():
            raise tokens.error("the target is also one of the terms.")
        own = (name for name in columns_of([tuple(targets)]) if name not in tokens.lags)
        mentioned = tuple(dict.fromkeys([*own, *tokens.mentioned]))
        return Formula(
            tuple(targets),
            tilde,
            tuple(terms.values()),
            self._intercept,
            mentioned,
            self._has_dot,
            tuple(self._offsets),
            self._families,
            tuple(self._absent),
            tuple(absorbed),
            tuple(instrumented.values()),
            tuple(instruments.values()),
            tokens.lags,
        )

    def _targets(self) -> list[Expression]:
        """Joined by a plus or, as in R and fixest, listed in cbind(...) or c(...)."""
        tokens = self._tokens
        is_listed = tokens.call("cbind", "c")
        targets = [tokens.signed()]
        while tokens.accept("," if is_listed else "+"):
            targets.append(tokens.signed())
        if is_listed:
            tokens.expect(")")
        if len({target.title() for target in targets}) < len(targets):
            raise tokens.error("a target is given twice.")
        return targets

    def _absorbed(self) -> list[Crossing]:
        tokens = self._tokens
        factors: dict[frozenset[str], Crossing] = {}
        if tokens.next[:2] == ("number", "0"):  # as lfe has it
            tokens.advance()
            return []
        while not factors or tokens.accept("+"):
            crossing = [self._absorbed_column()]
            while tokens.accept(":", "^"):
                crossing.append(self._absorbed_column())
            by_name = {each.name: each for each in crossing}
            factors.setdefault(frozenset(by_name), tuple(by_name.values()))
        if tokens.next.kind != "end" and tokens.next.text != "|":
            raise tokens.unexpected(_PARTS)
        if len(factors) > limits.ABSORBED_FACTORS:
            raise tokens.error(f"the limit is {limits.ABSORBED_FACTORS} absorbed factors.")
        return list(factors.values())

    def _absorbed_column(self) -> Category:
        tokens = self._tokens
        if kind := tokens.call("C", "factor", "as.factor", *DATE_PARTS):
            is_part = kind in DATE_PARTS
            category = Category(tokens.column(), None, False, kind) if is_part else self._category()
            if category.base is not None:
                raise tokens.error("an absorbed factor has no base level to choose.")
            tokens.expect(")")
            return category
        if tokens.next.kind not in ("name", "ticked") or tokens.after.text == "(":
            raise tokens.unexpected(_PARTS)
        return Category(tokens.column(), explicit=False)

    def _instrumented(self, exogenous: Terms) -> tuple[Terms, Terms]:
        tokens = self._tokens
        self._takes_dot = False
        instrumented = self._sum(outermost=False)
        if not tokens.accept("~"):
            raise tokens.unexpected(_PARTS)
        instruments = self._sum(outermost=False)
        for key in instrumented.keys() & (exogenous | instruments).keys():
            name = ":".join(factor.title() for factor in instrumented[key])
            raise tokens.error(f'{name} is instrumented, so write it only between "|" and "~".')
        if tokens.next.text == "|":
            raise tokens.unexpected(_PARTS)
        if not instrumented:
            raise tokens.error(f"no term is instrumented. {_PARTS}")
        return instrumented, instruments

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
            elif outermost and sign == "+" and tokens.call("offset"):
                self._offsets.append(self._using_columns(tokens.condition()))
                tokens.expect(")")
            else:
                more = self._crossing()
                self._spend(len(more))
                for key, term in more.items():
                    if sign == "+":
                        terms.setdefault(key, term)
                    else:
                        self._absent += [term] * (terms.pop(key, None) is None)
                limits.check_terms(len(terms))
            sign = tokens.accept("+", "-") or ""
        return terms

    def _pairs(self, left: Terms, right: Terms) -> list[Term]:
        longest = max(map(len, left), default=0) + max(map(len, right), default=0)
        self._spend(len(left) * len(right) * (1 + longest // 8))
        return [a + b for a in left.values() for b in right.values()]

    def _crossing(self) -> Terms:
        terms = self._interaction()
        while operation := self._tokens.accept("*", "/"):
            more = self._interaction()
            if operation == "*":
                terms = _keyed([*terms.values(), *more.values(), *self._pairs(terms, more)])
            else:  # each term on the right is nested within all that is on the left
                outer = _keyed([tuple(factor for term in terms.values() for factor in term)])
                terms = _keyed([*terms.values(), *self._pairs(outer, more)])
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
        if self._takes_dot and tokens.accept("."):
            self._has_dot = True
            self._spend(len(self._dot))
            return _keyed((Expression.column(name),) for name in self._dot)
        if tokens.accept("("):
            with tokens.nested():
                terms = self._sum(outermost=False)
        elif tokens.call("C", "factor", "as.factor"):
            terms = _keyed([(self._category(),)])
        elif part := tokens.call(*LEVELS_OF_PART):
            terms = _keyed([(Category(tokens.column(), None, False, part),)])
        elif kind := tokens.call("poly", *SPLINES):
            terms = self._family(kind)
        elif tokens.next.kind == "number":
            raise tokens.unexpected(
                "A number can only be 0 or 1, for the intercept; arithmetic goes in I(...)."
            )
        else:
            return _keyed([(self._using_columns(tokens.value()),)])
        tokens.expect(")")
        return terms

    def _category(self) -> Category:
        tokens = self._tokens
        part = tokens.call("year", *LEVELS_OF_PART) or ""
        is_lag = tokens.next.text == "lag" and tokens.after.text == "("
        column = tokens.value().name if is_lag else tokens.column()
        if column is None:
            raise tokens.error("a category is a column, or the lag of one.")
        if part:
            tokens.expect(")")
        return Category(column, self._base() if tokens.accept(",") else None, True, part)

    def _family(self, kind: str) -> Terms:
        tokens = self._tokens
        base = self._using_columns(tokens.arithmetic())
        if kind == "poly":
            tokens.expect(",")
            self._keyword("degree")
            whole = tokens.combined(kind, base, Expression.number(size := self._degree()))
            self._raw()
            members = [tokens.combined("^", base, Expression.number(k)) for k in range(1, size + 1)]
        else:
            settings = self._spline_settings(kind)
            whole = tokens.combined(kind, base, Expression("settings", (settings,)))
            size = settings.df or len(settings.knots or ()) + (
                settings.degree if kind == "bs" else 1
            )
            limits.check_terms(size)
            members = [
                tokens.combined("basis", whole, Expression.number(k)) for k in range(1, size + 1)
            ]
        self._families |= dict.fromkeys(members, Family(whole.title(), whole.source(), size))
        return _keyed((member,) for member in members)

    def _raw(self) -> None:
        """R's raw=TRUE, which asks for the powers that poly gives anyway."""
        tokens = self._tokens
        if tokens.accept(","):
            if not self._keyword("raw") or tokens.next.text not in ("TRUE", "True", "T"):
                raise tokens.unexpected(
                    "poly takes one column and a degree, and gives plain powers."
                )
            tokens.advance()

    def _spline_settings(self, kind: str) -> SplineSettings:
        tokens = self._tokens
        df = knots = None
        degree = 3
        while tokens.accept(","):
            if self._keyword("knots") and knots is None:
                knots = self._knots()
            elif kind == "bs" and self._keyword("degree"):
                degree = self._degree()
            elif df is None and (self._keyword("df") or tokens.next.kind == "number"):
                df = tokens.number()
            else:
                raise tokens.unexpected(f"Write {kind}(x, df=5) or {kind}(x, knots=[1, 2]).")
        least = degree if kind == "bs" else 1
        if knots is not None and df is not None:
            raise tokens.error(f"{kind} takes df or knots, not both.")
        if df is not None and (df < least or df != int(df)):
            raise tokens.error(f"the df of {kind} is a whole number of at least {least}.")
        return SplineSettings(None if knots is not None else int(df or least), knots, degree)

    def _knots(self) -> tuple[float, ...]:
        tokens = self._tokens
        closer = (
            ")" if tokens.call("c") or tokens.accept("(") else "]" if tokens.accept("[") else ""
        )
        knots = [tokens.signed_number()]
        while closer and tokens.accept(","):
            knots.append(tokens.signed_number())
        if closer:
            tokens.expect(closer)
        return tuple(sorted(knots))

    def _using_columns(self, expression: Expression) -> Expression:
        if not expression.columns():
            raise self._tokens.error(f"the term {expression.title()} uses no column.")
        return expression

    def _keyword(self, *names: str) -> bool:
        """Step past `name=`, for one of these names."""
        found = self._tokens.next.text in names and self._tokens.after[:2] == ("symbol", "=")
        if found:
            self._tokens.advance()
            self._tokens.advance()
        return found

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
            base = number_label(tokens.signed_number())
        else:
            raise tokens.unexpected('Choose a base level as in C(region, base="north").')
        if wrapped:
            tokens.expect(")")
        return base
