"""Declaring a keyword once, as a field of a dataclass.

The signature of `fit`, the command line's flags and the checks all come from these declarations.
This module and those that declare keywords import nothing heavy, so that --help is quick.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Keyword:
    help: str
    metavar: str = ""  # for its flag; none makes a switch
    default: Any = None
    check: Callable[[Any, str], Any] | None = None  # (value, name) -> the value as it is kept
    parse: Callable[[str], Any] | None = None  # its flag's text, unless that is the value
    flag: str = ""  # unless it is --name
    repeats: bool = (
        False  # its flag can be given again; unless it `is_column`, it also takes commas
    )
    is_column: bool = False  # it is a column's name, or an array with one value for each row
    per_table: bool = False  # `update` takes it too
    only_for: str = ""  # the tables that can honour it, unless all can

    def field(self) -> Any:
        return field(default=self.default, metadata={Keyword: self})


@cache
def keywords_of(kind: Any) -> dict[str, Keyword]:
    return {each.name: each.metadata[Keyword] for each in fields(kind) if each.metadata}


def check_keywords(instance: Any) -> None:
    """Replace the fields of a frozen dataclass by their checked values."""
    for name, keyword in keywords_of(instance.__class__).items():
        value = getattr(instance, name)
        if keyword.check and (value is not None or keyword.default is not None):
            object.__setattr__(instance, name, keyword.check(value, name))


def with_parameters(function: Function, extra: Iterable[inspect.Parameter]) -> Function:
    """Show `extra` in a function's signature, in place of its **keywords."""
    signature = inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    function.__signature__ = signature.replace(parameters=[*own, *extra])  # type: ignore[attr-defined]
    return function


def taking(keywords: Mapping[str, Keyword]) -> Callable[[Function], Function]:
    """Name these in the signature and the docstring of a function that has **keywords."""

    def describe(function: Function) -> Function:
        lines = [
            f"    {name}: {keyword.help}" + " An array or a column's name." * keyword.is_column
            for name, keyword in keywords.items()
        ]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keywords:", *lines])
        only = inspect.Parameter.KEYWORD_ONLY
        extra = (inspect.Parameter(name, only, default=k.default) for name, k in keywords.items())
        return with_parameters(function, extra)

    return describe
