"""The methods, by the name that `method=`, `--method` and model files use."""

from pkgutil import resolve_name

from plumbfit.solvers.base import Method

_CLASSES = [
    "plumbfit.solvers.exact:Exact",
    "plumbfit.solvers.descent.batch:GradientDescent",
    "plumbfit.solvers.descent.stochastic:SGD",
    "plumbfit.solvers.total_least_squares:TotalLeastSquares",
    "plumbfit.solvers.resistant.huber:Huber",
    "plumbfit.solvers.resistant.quantile:Median",
    "plumbfit.solvers.resistant.quantile:Quantile",
]
METHODS: dict[str, type[Method]] = {kind.name: kind for kind in map(resolve_name, _CLASSES)}
