"""Flags for the keywords that the library declares, and for the settings of its objects."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import Option

from plumbfit.keywords import Function, Keyword, with_parameters


def number_or_name(text: str) -> Any:
    """One number, several with commas, or else a column's name."""
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        return text
    return numbers[0] if len(numbers) == 1 else numbers


# Each goes to the constructor of the method or the penalty, which checks it.
METHOD_SETTINGS = {
    "learning_rate": Keyword(
        "For gd and sgd: follow the textbook rule at this rate.", "R", parse=float
    ),
    "steps": Keyword("For gd and sgd: stop after this many steps.", "N", parse=int),
    "epochs": Keyword("For gd and sgd: stop after this many passes over the rows.", "N", parse=int),
    "batch_size": Keyword("For sgd: rows in each batch.", "N", parse=int),
    "seed": Keyword("For sgd: the random seed.", "N", parse=int),
    "c": Keyword(
        "For huber: the residual, in scales, beyond which rows count for less.", "C", parse=float
    ),
    "quantile": Keyword(
        "For quantile: a share such as 0.9, or several with commas.", "Q", parse=number_or_name
    ),
    "x_sd": Keyword(
        "For tls: the noise in x, as a number, one for each term, or a column.",
        "SD",
        parse=number_or_name,
    ),
    "y_sd": Keyword(
        "For tls: the noise in y, as a number or a column.", "SD", parse=number_or_name
    ),
}
PENALTY_SETTINGS = {
    "alpha": Keyword("The penalty's strength. Cross-validated if left out.", "A", parse=float),
    "l1_ratio": Keyword("The lasso's share of an elastic net. 0.5 if left out.", "R", parse=float),
    "standardize": Keyword(
        "Penalise as if each column had standard deviation 1. On if --alpha is left out."
    ),
}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def comma_separated(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",")]


def _parameter(name: str, keyword: Keyword) -> inspect.Parameter:
    text = (
        keyword.help
        + (" Give it again for more." if keyword.is_column else " Separate them with commas.")
        * keyword.repeats
    )
    flags = [keyword.flag] if keyword.flag else []
    kind: Any = bool if not keyword.metavar else list[str] if keyword.repeats else str
    option = Option(
        *flags, metavar=keyword.metavar or None, help=text, show_default=False, parser=keyword.parse
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def with_flags(keywords: Mapping[str, Keyword]) -> Callable[[Function], Function]:
    """Give a command a flag for each keyword. They arrive in its **flags, as None if not given."""

    def add_flags(command: Function) -> Function:
        command.__annotations__ = inspect.get_annotations(command, eval_str=True)  # for Typer
        return with_parameters(command, (_parameter(*item) for item in keywords.items()))

    return add_flags


def given(flags: Mapping[str, Any], keywords: Mapping[str, Keyword]) -> dict[str, Any]:
    """The values of those `keywords` whose flags were given."""
    return {
        name: comma_separated(flags[name])
        if keyword.repeats and not keyword.is_column
        else flags[name]
        for name, keyword in keywords.items()
        if flags[name] is not None
    }
