"""The words of a formula, and the grammar of the arithmetic inside it."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import NamedTuple

from plumbfit import limits
from plumbfit.design.formula.expressions import FUNCTIONS, Expression
from plumbfit.errors import InputError
from plumbfit.sources.names import tidy
from plumbfit.words import quoted

# Anything beyond ASCII may be part of a name: some scripts' vowel signs are not letters to `re`.
_LETTER = r"[A-Za-z_]|[^\x00-\x7f\s]"
_TOKEN = re.compile(
    r"\s*(?:`(?P<ticked>[^`]+)`"
    r"|(?P<text>'[^']*'|\"[^\"]*\")"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    rf"|(?P<name>(?:{_LETTER})(?:{_LETTER}|[0-9.])*)"
    r"|(?P<symbol>\*\*|[-+*/^:~(),=.])"
    r"|(?P<end>\Z)|(?P<other>.))",
    re.S,
)


def ticked(name: str) -> str:
    """A column's name as a formula must spell it."""
    match = _TOKEN.fullmatch(name)
    return name if match and match["name"] else f"`{name}`"


class Token(NamedTuple):
    kind: str
    text: str
    position: int


class Tokens:
    """A cursor over a formula."""

    def __init__(self, formula: str) -> None:
        if len(formula) > limits.FORMULA_CHARACTERS:
            raise InputError(
                f"The formula has {len(formula):,} characters; the limit is "
                f"{limits.FORMULA_CHARACTERS:,}. A dot stands for all other columns."
            )
        self._formula = formula
        self._depth = 0
        self._matches = _TOKEN.finditer(formula)
        self.mentioned: dict[str, None] = {}  # column names, in order
        self.next = self._read()
        self.after = self._read()

    def _read(self) -> Token:
        match = next(self._matches, None)
        if match is None:
            return Token("end", "", len(self._formula))
        kind = match.lastgroup or "end"
        return Token(
            kind,
            "^" if match[kind] == "**" and kind == "symbol" else match[kind],
            match.start(kind),
        )

    def advance(self) -> Token:
        token = self.next
        self.next = self.after
        self.after = self._read()
        return token

    def accept(self, *symbols: str) -> str | None:
        return (
            self.advance().text
            if self.next.kind == "symbol" and self.next.text in symbols
            else None
        )

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.unexpected(f"Expected {quoted(symbol)}.")

    def error(self, problem: str) -> InputError:
        return InputError(f"In the formula {quoted(self._formula)}: {problem}")

    def unexpected(self, advice: str) -> InputError:
        token = self.next
        found = (
            "it ends too soon"
            if token.kind == "end"
            else (f"{quoted(token.text)} at character {token.position + 1:,} is unexpected")
        )
        return self.error(f"{found}. {advice} Names with spaces or symbols go between `backticks`.")

    def _check_depth(self, depth: int) -> None:
        if depth > limits.FORMULA_NESTING:
            raise self.error(f"it nests deeper than the limit of {limits.FORMULA_NESTING} levels.")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        self._check_depth(self._depth)
        yield
        self._depth -= 1

    def combined(self, operation: str, *operands: Expression) -> Expression:
        expression = Expression.of(operation, *operands)
        self._check_depth(expression.depth)
        return expression

    def call(self, *names: str) -> str | None:
        """Step past `name(`, for one of these names."""
        if (
            self.next.kind == "name"
            and self.after[:2] == ("symbol", "(")
            and self.next.text in names
        ):
            name = self.advance().text
            self.advance()
            return name
        return None

    def column(self) -> str:
        if self.next.kind not in {"name", "ticked"}:
            raise self.unexpected("Expected a column's name.")
        name = tidy(self.advance().text)
        self.mentioned[name] = None
        return name

    def number(self) -> float:
        if self.next.kind != "number":
            raise self.unexpected("Expected a number.")
        text = self.advance().text
        value = (
            int(text) if text.isdigit() and len(text) < 20 and int(text) < 2**63 else float(text)
        )
        if math.isinf(value):
            raise self.error(f"the number {quoted(text)} is too large.")
        return value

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
        """A number, a column, a function's result, or arithmetic in brackets."""
        if self.next.kind == "number":
            return Expression.number(self.number())
        called = self.call("I", *FUNCTIONS, *(f"np.{name}" for name in FUNCTIONS))
        if called or self.accept("("):
            inner = self.arithmetic()
            self.expect(")")
            return (
                inner
                if called in {None, "I"}
                else self.combined(str(called).removeprefix("np."), inner)
            )
        if self.next.kind == "name" and self.after[:2] == ("symbol", "("):
            nearest = get_close_matches(self.next.text[:40], ["poly", *FUNCTIONS], n=1)
            hint = f" Did you mean {nearest[0]}?" if nearest and nearest != [self.next.text] else ""
            raise self.error(
                f"{quoted(self.next.text)} is not a function that can be used there.{hint} The "
                f"functions are {', '.join(FUNCTIONS)}. Names with brackets go between "
                "`backticks`."
            )
        return Expression.column(self.column())
