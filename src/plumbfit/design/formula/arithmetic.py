"""The grammar of arithmetic and conditions: inside I(...), and in `where` and `weights`."""

import datetime
import re
from collections.abc import Collection
from difflib import get_close_matches
from functools import lru_cache

from plumbfit.design.formula.expressions import (
    COMPARISONS,
    DATE_PARTS,
    FUNCTIONS,
    SCALINGS,
    SPLINES,
    Expression,
    Lag,
)
from plumbfit.design.formula.hints import function_hint
from plumbfit.design.formula.tokens import Tokens, ticked
from plumbfit.sources.cells.calendar import ISO_DATE, LEVELS_OF_PART
from plumbfit.sources.names import tidy
from plumbfit.words import listed, quoted

_CALLS = "I", *FUNCTIONS, *SCALINGS, *(f"{m}.{name}" for m in ("np", "numpy") for name in FUNCTIONS)
_OF_TERMS = "poly", "offset", "factor", *SPLINES
_SHIFTS = "lag", "diff"
_MOST_PERIODS = 10**6
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Arithmetic(Tokens):
    def __init__(self, text: str, constants: Collection[str], what: str = "the formula") -> None:
        """`constants` are those, such as pi, that no column is called."""
        super().__init__(text, what)
        self._constants = constants
        self.lags: dict[str, Lag] = {}  # by the name of the column that holds each

    def combined(self, operation: str, *operands: Expression) -> Expression:
        expression = Expression.of(operation, *operands)
        self.check_depth(expression.depth)
        return expression

    def _accept_either(self, symbol: str, word: str) -> bool:
        if self.next[:2] == ("name", word):
            return bool(self.advance())
        return bool(self.accept(symbol, 2 * symbol))

    def condition(self) -> Expression:
        """Or just arithmetic. As in R, & and | bind less tightly than comparisons."""
        left = self._conjunction()
        while self._accept_either("|", "or"):
            left = self.combined("|", left, self._conjunction())
        return left

    def _conjunction(self) -> Expression:
        left = self._negation()
        while self._accept_either("&", "and"):
            left = self.combined("&", left, self._negation())
        return left

    def _negation(self) -> Expression:
        starts_operand = self.after.kind not in ("symbol", "end") or self.after.text == "("
        if self.accept("!", "~") or (starts_operand and self._accept_either("!", "not")):
            with self.nested():
                return self.combined("!", self._negation())
        left = self._side()
        if not (operation := self.accept(*COMPARISONS)):
            if left.operation in ("text", "date"):
                raise self.error("text can only be compared with a column, as in g == 'a'.")
            return left
        right = self._side()
        comparison = self._comparison(operation, left, right)
        if operation := self.accept(*COMPARISONS):  # as in 1 < x < 5
            return self.combined("&", comparison, self._comparison(operation, right, self._side()))
        return comparison

    def _side(self) -> Expression:
        if self.next.kind != "text":
            return self.arithmetic()
        text = tidy(self.advance().text[1:-1])
        if not ISO_DATE.fullmatch(text):
            return Expression("text", (text,))
        try:
            datetime.datetime.fromisoformat(text)
        except ValueError:
            raise self.error(f"{quoted(text)} is not a date.") from None
        return Expression("date", (text,))

    def _comparison(self, operation: str, left: Expression, right: Expression) -> Expression:
        if left.operation in ("text", "date"):
            left, right = right, left
            operation = _MIRRORED.get(operation, operation)
        if right.operation == "date" and left.name is None:
            raise self.error("a date can only be compared with a column.")
        if right.operation != "text":
            return self.combined(operation, left, right)
        text = right.operands[0]
        if left.operation in LEVELS_OF_PART:
            first, levels = LEVELS_OF_PART[left.operation]
            if (level := text[:3].title()) not in levels:
                raise self.error(
                    f"{left.title()} is one of {listed(levels, 12)}, not {quoted(text)}."
                )
            return self.combined(operation, left, Expression.number(first + levels.index(level)))
        if left.name is None or operation not in ("==", "!="):
            raise self.error(
                f"{quoted(text)} can only be compared with a column, by == or !=. Write a date as "
                "'2024-01-31', and a number without quotes."
            )
        return self.combined(operation, left, right)

    def arithmetic(self) -> Expression:
        left = self._product()
        while operation := self.accept("+", "-"):
            left = self.combined(operation, left, self._product())
        return left

    def _product(self) -> Expression:
        left = self.signed()
        while operation := self.accept("*", "/"):
            left = self.combined(operation, left, self.signed())
        return left

    def signed(self) -> Expression:
        with self.nested():
            if sign := self.accept("+", "-"):
                return self.combined("negative", self.signed()) if sign == "-" else self.signed()
            base = self.value()
            return self.combined("^", base, self.signed()) if self.accept("^") else base

    def value(self) -> Expression:
        """A number, a column, a function's result, or a condition in brackets."""
        if self.next.kind == "number":
            return Expression.number(self.number())
        if part := self.call(*DATE_PARTS):
            dates = Expression.column(self.column())
            self.expect(")")
            return self.combined(part, dates)
        if kind := self.call(*_SHIFTS):
            return self._shift(kind)
        called = self.call(*_CALLS)
        if called or self.accept("("):
            inner = self.condition()
            self.expect(")")
            if called in SCALINGS and not inner.columns():
                raise self.error(f"{called}(...) needs a column.")
            function = (called or "I").rpartition(".")[2]
            return inner if function == "I" else self.combined(function, inner)
        if self.next.kind == "name" and self.after[:2] == ("symbol", "("):
            raise self.error(_unknown_function(self.next.text))
        constant = self.next.text.removeprefix("np.")
        if self.next.kind == "name" and (constant in self._constants or self.next.text == "np.pi"):
            self.advance()
            return Expression("constant", (constant,))
        return Expression.column(self.column())

    def _shift(self, kind: str) -> Expression:
        """A lag of a column is another column, and a lag of arithmetic is arithmetic on those."""
        inner = self.condition()
        periods: float = 1
        rest = ""
        if self.accept(","):
            periods = self.signed_number()
            rest = f", {periods}"
        if not inner.columns() or not isinstance(periods, int) or abs(periods) > _MOST_PERIODS:
            raise self.error(f"{kind} takes a column and a whole number, as in {kind}(x, 1).")
        if not self.accept(")"):
            raise self.unexpected("Write each lag by itself, as in lag(x, 1) + lag(x, 2).")
        for learner in inner.learners():
            raise self.error(f"put {learner.operation}(...) outside {kind}(...).")
        titles = tuple(f"{kind}({inner.spelled(name=name)}{rest})" for name in (str, ticked))
        if kind == "lag" and inner.name is not None:
            return self._lagged(inner, periods, titles[0])
        lagged = self._lagged(inner, periods)
        value = lagged if kind == "lag" else self.combined("-", inner, lagged)
        return self.combined("named", value, Expression("title", titles))

    def _lagged(self, part: Expression, periods: int, name: str = "") -> Expression:
        if part.name is None:
            operands = (self._lagged(each, periods) for each in part.operands)
            return part._replace(operands=tuple(operands)) if part.depth else part
        column, earlier = self.lags.get(part.name, Lag(part.name, 0))
        name = name or f"lag({column}, {earlier + periods})"
        self.lags[name] = Lag(column, earlier + periods)
        return Expression.column(name)


def _unknown_function(name: str) -> str:
    known = [*FUNCTIONS, *SCALINGS, *DATE_PARTS, *_SHIFTS]
    problem = f"{quoted(name)} is not a function that can be used there."
    if hint := function_hint(name):
        return f"{problem} {hint}"
    if name == "offset":
        return f"{problem} An offset is added to the terms, as in y ~ x + offset(z)."
    if name in ("C", *_OF_TERMS):
        return f"{problem} It makes terms of its own, so it cannot go inside another function."
    nearest = get_close_matches(name[:40], [*known, *_OF_TERMS], n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return (
        f"{problem}{hint} The functions are {', '.join([*known, *_OF_TERMS])}. Names with brackets "
        "go between `backticks`."
    )


@lru_cache(maxsize=16)
def parse_expression(text: str, constants: tuple[str, ...], keyword: str) -> Expression:
    """The value of a keyword such as `where`."""
    tokens = Arithmetic(text, constants, f"the {keyword} expression")
    expression = tokens.condition()
    if tokens.next.kind != "end":
        raise tokens.unexpected("Join conditions with & or |.")
    for learner in expression.learners():
        raise tokens.error(f"{learner.operation}(...) can only be used in the formula.")
    if tokens.lags:
        raise tokens.error("lag(...) and diff(...) can only be used in the formula.")
    return expression


def may_have_lags(text: str) -> bool:
    """Of a formula that cannot be parsed yet, since the table's columns are unknown."""
    return bool(re.search(rf"\b({'|'.join(_SHIFTS)})\s*\(", text))
