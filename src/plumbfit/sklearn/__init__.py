"""scikit-learn estimators over plumbfit's core. docs/migrating.md lists how they differ."""

from plumbfit.errors import MissingExtraError

try:
    import sklearn  # noqa: F401
except ImportError:
    raise MissingExtraError.naming("sklearn", "plumbfit.sklearn") from None

from plumbfit.sklearn.descent import GradientDescentRegressor, SGDRegressor
from plumbfit.sklearn.direct import ElasticNet, Lasso, LinearRegression, Ridge, TotalLeastSquares

__all__ = [
    "ElasticNet",
    "GradientDescentRegressor",
    "Lasso",
    "LinearRegression",
    "Ridge",
    "SGDRegressor",
    "TotalLeastSquares",
]
