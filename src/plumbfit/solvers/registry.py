"""The methods, by the name that `method=`, `--method` and model files use."""

from plumbfit.solvers.base import Method
from plumbfit.solvers.descent.batch import GradientDescent
from plumbfit.solvers.descent.stochastic import SGD
from plumbfit.solvers.exact import Exact
from plumbfit.solvers.total_least_squares import TotalLeastSquares

METHODS: dict[str, type[Method]] = {
    method.name: method for method in (Exact, GradientDescent, SGD, TotalLeastSquares)
}
