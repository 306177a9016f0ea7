"""Reading hypotheses such as "a = b" or "c + 2*d = 1" as linear equations in the estimates."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise

import numpy as np

from plumbfit import limits
from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.words import listed, quoted

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_ONE_PERIOD = re.compile(r"(\b(?:lag|diff)\((?:[^(),]|\([^()]*\))+),1\)")
_INTERCEPTS = "(Intercept)", "_cons", "const"  # as R, Stata and statsmodels call it


def squeezed(name: str) -> str:
    """Without spaces, or the 1 that lag(x, 1) need not have."""
    return _ONE_PERIOD.sub(r"\1)", "".join(name.split()))


def in_any_order(name: str) -> tuple[str, ...]:
    """What a:b and b:a share."""
    return tuple(sorted(squeezed(name).split(":")))


class _Equations:
    """A side is an array: the share of each estimate, and last a constant."""

    def __init__(self, text: str, places: Mapping[str, int], size: int) -> None:
        self._text = text
        self._rest = squeezed(text)
        self._size = size
        self._names = list(places)
        self._places = dict.fromkeys(_INTERCEPTS, 0) if 0 in places.values() else {}
        for name, place in places.items():
            for spelling in squeezed(name), f"`{squeezed(name)}`":
                # Two names that differ only by spaces cannot be told apart here.
                clashes = self._places.get(spelling, 0) > 0 and name[0] != "`"
                self._places[spelling] = -1 if clashes else place
        self._depth = 0

    def _error(self, problem: str) -> InputError:
        return InputError(f"In the test {quoted(self._text)}: {problem}")

    def _accept(self, *symbols: str) -> str:
        symbol = next((each for each in symbols if self._rest.startswith(each)), "")
        self._rest = self._rest.removeprefix(symbol)
        return symbol

    def all(self) -> list[Array]:
        """Each is a left side less a right one."""
        equations: list[Array] = []
        while True:
            sides = [self._sum()]
            while self._accept("==", "="):
                sides.append(self._sum())
            equations += [left - right for left, right in pairwise(sides)] or sides
            if not self._accept(",", ";"):
                break
        if self._rest:
            raise self._error(f"{quoted(self._rest)} is unexpected. Write it as in a + 2*b = 1.")
        if not all(each[:-1].any() and np.isfinite(each).all() for each in equations):
            raise self._error("it must say something of a term, in finite numbers.")
        return equations

    def _sum(self) -> Array:
        total = self._product()
        while sign := self._accept("+", "-"):
            total = total + self._product() * (1 if sign == "+" else -1)
        return total

    def _product(self) -> Array:
        left = self._factor()
        while operation := self._accept("*", "/"):
            right = self._factor()
            if operation == "*" and right[:-1].any():
                left, right = right, left
            if right[:-1].any() or (operation == "/" and not right[-1]):
                raise self._error("a term can only be multiplied or divided by a number.")
            left = left * right[-1] if operation == "*" else left / right[-1]
        return left

    def _name(self) -> str:
        """The longest that comes next. Names can hold any symbol."""
        ends = (end for end in range(min(len(self._rest), 2000), 0, -1))
        whole = (end for end in ends if self._rest[end : end + 1] in "+-*/=),;")
        return next((self._rest[:end] for end in whole if self._rest[:end] in self._places), "")

    def _factor(self) -> Array:
        self._depth += 1
        if self._depth > limits.FORMULA_NESTING:
            raise self._error(f"it nests deeper than the limit of {limits.FORMULA_NESTING} levels.")
        side = np.zeros(self._size + 1)
        if name := self._name():
            if self._places[name] < 0:
                raise self._error(f"{quoted(name)} could be either of two terms. Rename one.")
            side[self._places[self._accept(name)]] = 1.0
        elif number := _NUMBER.match(self._rest):
            side[-1] = float(self._accept(number[0]))
            side = side[-1] * self._factor() if self._name() else side  # as in 2 x
        elif sign := self._accept("+", "-"):
            side = self._factor() * (1 if sign == "+" else -1)
        elif self._accept("("):
            side = self._sum()
            if not self._accept(")"):
                raise self._error("a bracket is not closed.")
        else:
            word = re.split(r"[-+*/=,;]", self._rest)[0]
            nearest = get_close_matches(word[:100], self._names, n=1)
            hint = f" Did you mean {quoted(nearest[0])}?" if nearest else ""
            raise self._error(
                f"{quoted(word)} is not a term.{hint} They are {listed(self._names, 15)}."
            )
        self._depth -= 1
        return side


def parse_restrictions(text: str, names: Sequence[str], intercept: bool) -> list[Array]:
    """Rows of shares on [intercept, terms, 1], each of which should sum to zero."""
    places = dict(zip(["Intercept", *names], range(len(names) + 1), strict=True))
    if not intercept and places["Intercept"] == 0:
        del places["Intercept"]
    return _Equations(text, places, len(names) + 1).all()


def independent(restrictions: Array) -> Array:
    """Without those that follow from earlier ones."""
    scales = np.abs(restrictions).max(axis=0)
    scaled = restrictions / np.where(scales > 0, scales, 1.0)
    if np.linalg.matrix_rank(scaled[:, :-1]) == len(scaled):
        return restrictions
    kept: list[int] = []
    for row in range(len(scaled)):
        if np.linalg.matrix_rank(scaled[[*kept, row], :-1]) > len(kept):
            kept.append(row)
        elif np.linalg.matrix_rank(scaled[[*kept, row]]) > len(kept):
            raise InputError("These restrictions contradict one another, so they cannot all hold.")
    return restrictions[kept]
