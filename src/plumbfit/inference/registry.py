"""The covariances, by the name that `cov=`, `--cov` and model files use."""

from pkgutil import resolve_name

from plumbfit.inference.clustered import Clustered
from plumbfit.inference.sandwich import Covariance

_INSTANCES = [
    "plumbfit.inference.heteroskedastic:HC0",
    "plumbfit.inference.heteroskedastic:HC1",
    "plumbfit.inference.heteroskedastic:HC2",
    "plumbfit.inference.heteroskedastic:HC3",
    "plumbfit.inference.serial:HAC",
    "plumbfit.inference.serial:DK",
]
COVARIANCES: dict[str, Covariance] = {kind.name: kind for kind in map(resolve_name, _INSTANCES)}
BY_CLUSTER = Clustered("CR1")  # which `cluster=` implies
