"""The covariances, by the name that `cov=`, `--cov` and model files use."""

from plumbfit.inference.clustered import Clustered
from plumbfit.inference.heteroskedastic import Heteroskedastic
from plumbfit.inference.sandwich import Covariance

BY_CLUSTER = Clustered("CR1")  # which `cluster=` implies
COVARIANCES: dict[str, Covariance] = {
    covariance.name: covariance
    for covariance in (
        Heteroskedastic("HC0"),
        Heteroskedastic("HC1", corrects_for_df=True),
        Heteroskedastic("HC2", leverage_power=1),
        Heteroskedastic("HC3", leverage_power=2),
    )
}
