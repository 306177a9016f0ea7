"""Linear least squares with every digit that the data allows."""

from importlib import import_module
from typing import TYPE_CHECKING

from plumbfit.errors import (
    ConvergenceError,
    DivergenceError,
    FitError,
    InputError,
    PlumbfitError,
    PlumbfitWarning,
)

if TYPE_CHECKING:
    from plumbfit.fitting import fit
    from plumbfit.model.loading import load, merge
    from plumbfit.model.model import Model
    from plumbfit.model.models import Models
    from plumbfit.model.several import anova, compare
    from plumbfit.report.table import Table
    from plumbfit.solvers.descent.batch import GradientDescent
    from plumbfit.solvers.descent.stochastic import SGD
    from plumbfit.solvers.history import History
    from plumbfit.solvers.penalties import ElasticNet, Lasso, Ridge
    from plumbfit.solvers.resistant.huber import Huber
    from plumbfit.solvers.resistant.quantile import Quantile
    from plumbfit.solvers.total_least_squares import TotalLeastSquares
    from plumbfit.sources.databases.query import Query
    from plumbfit.textbook import cost, gradient

__version__ = "0.2.0"
__all__ = [
    "SGD",
    "ConvergenceError",
    "DivergenceError",
    "ElasticNet",
    "FitError",
    "GradientDescent",
    "History",
    "Huber",
    "InputError",
    "Lasso",
    "Model",
    "Models",
    "PlumbfitError",
    "PlumbfitWarning",
    "Quantile",
    "Query",
    "Ridge",
    "Table",
    "TotalLeastSquares",
    "anova",
    "compare",
    "cost",
    "fit",
    "gradient",
    "load",
    "merge",
]

# Imported on first use, so that `plumbfit --help` loads neither NumPy nor Numba.
_HOMES = {
    "fitting": ["fit"],
    "model.loading": ["load", "merge"],
    "model.model": ["Model"],
    "model.models": ["Models"],
    "model.several": ["anova", "compare"],
    "report.table": ["Table"],
    "solvers.descent.batch": ["GradientDescent"],
    "solvers.history": ["History"],
    "solvers.penalties": ["ElasticNet", "Lasso", "Ridge"],
    "solvers.descent.stochastic": ["SGD"],
    "solvers.resistant.huber": ["Huber"],
    "solvers.resistant.quantile": ["Quantile"],
    "solvers.total_least_squares": ["TotalLeastSquares"],
    "sources.databases.query": ["Query"],
    "textbook": ["cost", "gradient"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = value = getattr(import_module(f"plumbfit.{module}"), name)
                return value
        raise AttributeError(f"module 'plumbfit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
