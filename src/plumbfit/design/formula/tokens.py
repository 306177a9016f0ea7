"""The words of a formula."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from plumbfit import limits
from plumbfit.design.formula.hints import syntax_hint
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
    r"|(?P<symbol>\*\*|[<>=!]=|&&|\|\||[-+*/^:~(),=.<>!&|\[\]])"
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

    def __init__(self, formula: str, what: str) -> None:
        if len(formula) > limits.FORMULA_CHARACTERS:
            raise InputError(
                f"The formula has {len(formula):,} characters; the limit is "
                f"{limits.FORMULA_CHARACTERS:,}. A dot stands for all other columns."
            )
        self._formula = formula
        self._what = what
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
        return InputError(f"In {self._what} {quoted(self._formula)}: {problem}")

    def unexpected(self, advice: str) -> InputError:
        token = self.next
        found = (
            "it ends too soon"
            if token.kind == "end"
            else (f"{quoted(token.text)} at character {token.position + 1:,} is unexpected")
        )
        advice = f"{advice} Names with spaces or symbols go between `backticks`."
        return self.error(f"{found}. {syntax_hint(self._formula)} {advice}".replace(".  ", ". "))

    def check_depth(self, depth: int) -> None:
        if depth > limits.FORMULA_NESTING:
            raise self.error(f"it nests deeper than the limit of {limits.FORMULA_NESTING} levels.")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        self.check_depth(self._depth)
        yield
        self._depth -= 1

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

    def signed_number(self) -> float:
        return -self.number() if self.accept("-") else self.number()

    def reaches(self, symbol: str, before: str) -> bool:
        """Whether one symbol comes ahead of another, outside brackets."""
        depth = 0
        for match in _TOKEN.finditer(
            self._formula, self.next.position - (self.next.kind == "ticked")
        ):
            depth += (match["symbol"] == "(") - (match["symbol"] == ")")
            if not depth and match["symbol"] in (symbol, before):
                return match["symbol"] == symbol
        return False
