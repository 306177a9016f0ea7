"""Penalties on the coefficients. The intercept is never penalised."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from plumbfit.checks import checked_flag, checked_number
from plumbfit.moments.operator import ScatterOperator
from plumbfit.native.compiled import Array

PINNING_STRENGTH = 1e250  # holds a slope at zero, and leaves room to compute with


@dataclass(frozen=True)
class Penalty:
    """`standardize` applies the penalty as if each term and the target had standard deviation 1.

    By default it does so when `alpha` is cross-validated, and not when `alpha` is given.
    """

    name: ClassVar[str]
    alpha: float | None = None
    standardize: bool | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.alpha is not None:
            object.__setattr__(self, "alpha", checked_number(self.alpha, "alpha"))
        standardize = self.alpha is None if self.standardize is None else self.standardize
        object.__setattr__(self, "standardize", checked_flag(standardize, "standardize"))

    def _mixture(self, scatter: ScatterOperator) -> tuple[float, float]:
        """(a, b), such that the objective is ½·rss + alpha·(a·‖w‖₁ + ½·b·‖w‖²)."""
        raise NotImplementedError

    def strengths(self, alpha: float, scatter: ScatterOperator) -> tuple[Array, Array]:
        """(l1, l2) per term, such that the objective is ½·rss + l1·|slopes| + ½·l2·slopes²."""
        absolute, squared = self._mixture(scatter)
        if self.standardize:
            spread = np.where(scatter.varies, scatter.spread, 1.0)
            l1 = alpha * absolute * spread[:-1] * spread[-1]
            l2 = alpha * squared * spread[:-1] ** 2
        else:
            l1, l2 = scatter.units.working_strengths(alpha * absolute, alpha * squared)
        return np.minimum(l1, PINNING_STRENGTH), np.minimum(l2, PINNING_STRENGTH)


@dataclass(frozen=True)
class Ridge(Penalty):
    """Minimise Σ(y − ŷ)² + alpha·‖w‖². With no `alpha`, cross-validation picks it."""

    name = "ridge"

    def _mixture(self, scatter: ScatterOperator) -> tuple[float, float]:
        return 0.0, float(scatter.units.working_weights(1.0))


@dataclass(frozen=True)
class Lasso(Penalty):
    """Minimise Σ(y − ŷ)²/2N + alpha·‖w‖₁. With no `alpha`, cross-validation picks it."""

    name = "lasso"

    def _mixture(self, scatter: ScatterOperator) -> tuple[float, float]:
        return scatter.weight, 0.0


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """Minimise Σ(y − ŷ)²/2N + alpha·(l1_ratio·‖w‖₁ + ½·(1 − l1_ratio)·‖w‖²).

    With no `alpha`, cross-validation picks it.
    """

    name = "elastic-net"
    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "l1_ratio", checked_number(self.l1_ratio, "l1_ratio", most=1.0))

    def _mixture(self, scatter: ScatterOperator) -> tuple[float, float]:
        return scatter.weight * self.l1_ratio, scatter.weight * (1 - self.l1_ratio)


PENALTIES: dict[str, type[Penalty]] = {kind.name: kind for kind in (Ridge, Lasso, ElasticNet)}
