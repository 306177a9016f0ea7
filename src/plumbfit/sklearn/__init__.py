"""scikit-learn estimators over plumbfit's core. docs/migrating.md lists how they differ."""

from plumbfit.errors import MissingExtraError

try:
    import sklearn  # noqa: F401
except ImportError:
    raise MissingExtraError.naming("sklearn", "plumbfit.sklearn") from None

from plumbfit.sklearn.descent import GradientDescentRegressor, SGDRegressor
from plumbfit.sklearn.direct import ElasticNet, Lasso, LinearRegression, Ridge, TotalLeastSquares
from plumbfit.sklearn.resistant import HuberRegressor, QuantileRegressor
from plumbfit.sklearn.validated import ElasticNetCV, LassoCV, RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GradientDescentRegressor",
    "HuberRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "QuantileRegressor",
    "Ridge",
    "RidgeCV",
    "SGDRegressor",
    "TotalLeastSquares",
]
