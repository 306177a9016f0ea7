"""The errors and the warning that plumbfit raises."""

from __future__ import annotations

import inspect
import os
import warnings
from typing import Any


class PlumbfitError(Exception):
    """Base class of every error that plumbfit raises on purpose."""


class InputError(PlumbfitError, ValueError):
    """The data, formula, options or model file cannot be used as given."""


class MissingFileError(InputError, FileNotFoundError):
    """A path or a pattern names no file."""


class OutputError(PlumbfitError, OSError):
    """A result could not be written. Any earlier file at that path is untouched."""


class MissingExtraError(PlumbfitError, ImportError):
    """A feature needs an optional dependency."""

    @classmethod
    def naming(cls, extra: str, feature: str) -> MissingExtraError:
        return cls(
            f"{feature} needs plumbfit's '{extra}' extra. "
            f'In a checkout of plumbfit, run: pip install ".[{extra}]"'
        )


class FitError(PlumbfitError, ValueError):
    """The data is readable, but the chosen method has no answer for it."""


class ConvergenceError(FitError):
    """A descent, or absorbed effects, did not converge. `history` holds a descent's steps."""

    def __init__(self, message: str, history: Any = None) -> None:
        super().__init__(message)
        self.history = history
        self.run: Any = None  # the model as far as it got

    def plot(self, rows: Any = None, y: Any = None, **options: Any) -> Any:
        """Draw the run, as `Model.plot` would: its "cost", its "path" or an "animation"."""
        if not hasattr(self.run, "plot"):
            raise InputError("This run cannot be drawn. Its steps are in the error's history.")
        return self.run.plot(rows, y, **options)


class DivergenceError(ConvergenceError):
    """The learning rate is too large. `stable_rate` is the largest that would settle."""

    def __init__(self, message: str, history: Any = None, stable_rate: float = 0.0) -> None:
        super().__init__(message, history)
        self.stable_rate = stable_rate


class PlumbfitWarning(UserWarning):
    """Something about a fit that its reader should know, such as dropped rows."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    package = os.path.dirname(__file__)
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_back and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level += 1
    warnings.warn(message, PlumbfitWarning, stacklevel=level)
