"""Questions about several models at once."""

from collections.abc import Mapping
from typing import Any

from plumbfit.checks import checked_flag, checked_number
from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError
from plumbfit.model.analysis import nested_table
from plumbfit.model.model import Model
from plumbfit.report.comparison import side_by_side
from plumbfit.report.table import Table


def _named_fits(models: Any) -> dict[str, Fit]:
    if len(models) == 1 and isinstance(models[0], Mapping | list | tuple):
        [models] = models
    if not isinstance(models, Mapping):
        models = {f"({number})": model for number, model in enumerate(models, 1)}
    if not models or not all(isinstance(model, Model) for model in models.values()):
        raise InputError("Give models that pf.fit made, or a mapping from names to such models.")
    return {str(name): model._fit for name, model in models.items()}  # noqa: SLF001


def anova(*models: Model) -> Table:
    """Compare nested models that were fitted on the same rows, each with the one before it."""
    return nested_table(list(_named_fits(models).values()))


def compare(*models: Model | Mapping[str, Model], stars: bool = False, digits: int = 4) -> Table:
    """Estimates side by side, with their errors in brackets. A mapping names the columns.

    `stars` marks p below 0.1, 0.05 and 0.01. `digits` are significant ones.
    """
    digits = int(checked_number(digits, "digits", least=1, most=17))
    return side_by_side(_named_fits(models), checked_flag(stars, "stars"), digits)
