"""Penalties on the coefficients. The intercept is never penalised."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from plumbfit.moments.compiled import Array
from plumbfit.solvers.base import checked_flag, checked_number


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

    def _mixture(self, weight: float, weight_exponent: int) -> tuple[float, float, int]:
        """(a, b, e): the objective is ½·rss + alpha·2^e·(a·‖w‖₁ + ½·b·‖w‖²), in scaled weights."""
        raise NotImplementedError

    def strengths(self, alpha: float, scatter: Any) -> tuple[Array, Array]:
        """(l1, l2) per term, such that the objective is ½·rss + l1·|slopes| + ½·l2·slopes²."""
        absolute, squared, exponent = self._mixture(scatter.weight, scatter.weight_exponent)
        # What the penalty counts as each column's unit is spread·2^-power, in scaled units.
        spread = np.ones(scatter.terms + 1)
        power = scatter.exponent
        if self.standardize:
            varying = scatter.diagonal > scatter.noise**2
            spread[varying] = np.sqrt(scatter.diagonal[varying] / scatter.weight)
            power = np.zeros_like(power)
        with np.errstate(over="ignore"):
            l1 = alpha * absolute * spread[:-1] * spread[-1]
            l2 = alpha * squared * spread[:-1] ** 2
            l1 = np.ldexp(l1, exponent - power[:-1] - power[-1])
            l2 = np.ldexp(l2, exponent - 2 * power[:-1])
        return np.minimum(l1, 1e250), np.minimum(l2, 1e250)


@dataclass(frozen=True)
class Ridge(Penalty):
    """Minimise Σ(y − ŷ)² + alpha·‖w‖². With no `alpha`, cross-validation picks it."""

    name = "ridge"

    def _mixture(self, weight: float, weight_exponent: int) -> tuple[float, float, int]:
        return 0.0, 1.0, -weight_exponent


@dataclass(frozen=True)
class Lasso(Penalty):
    """Minimise Σ(y − ŷ)²/2N + alpha·‖w‖₁. With no `alpha`, cross-validation picks it."""

    name = "lasso"

    def _mixture(self, weight: float, weight_exponent: int) -> tuple[float, float, int]:
        return weight, 0.0, 0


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

    def _mixture(self, weight: float, weight_exponent: int) -> tuple[float, float, int]:
        return weight * self.l1_ratio, weight * (1 - self.l1_ratio), 0


PENALTIES: dict[str, type[Penalty]] = {kind.name: kind for kind in (Ridge, Lasso, ElasticNet)}
