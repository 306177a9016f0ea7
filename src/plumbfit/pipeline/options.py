"""The keywords of `fit`, checked before any data is read."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from plumbfit.errors import InputError
from plumbfit.solvers.base import Method, checked_flag
from plumbfit.solvers.exact import Exact
from plumbfit.solvers.folds import SEARCH_VERSION
from plumbfit.solvers.penalties import PENALTIES, Penalty
from plumbfit.solvers.registry import METHODS
from plumbfit.solvers.robust import COVARIANCES
from plumbfit.sources.batch import Reading
from plumbfit.words import listed


class Options(NamedTuple):
    """How to fit. It holds nothing that is as long as the data, so a model can keep it."""

    method: Method = Exact()
    penalty: Penalty | None = None
    positive: bool = False
    cov: str = "classical"  # or "cluster"
    roles: Mapping[str, str] = {}  # weights, frequencies, cluster, x_sd, y_sd -> column name
    missing: tuple[str, ...] | None = None
    decimal_commas: bool = False
    search_version: int = SEARCH_VERSION  # of the rules by which cross-validation picks alpha

    def reading(self, given: Reading) -> Reading:
        """How to read further tables, given what the first one taught."""
        missing = self.missing if given.missing is None else given.missing
        return given._replace(missing=missing, wary_of_points=self.decimal_commas)

    @property
    def cross_validates(self) -> bool:
        return self.penalty is not None and self.penalty.alpha is None

    @property
    def shrinks(self) -> bool:
        return self.penalty is not None and self.penalty.alpha != 0

    @property
    def is_plain(self) -> bool:
        """Whether this is ordinary least squares by the exact solver."""
        return isinstance(self.method, Exact) and self.penalty is None and not self.positive

    def second_pass(self) -> str | None:
        """What needs the rows again once the moments are known, if anything."""
        if self.method.steps_through_rows:
            return "SGD"
        if self.method.per_row(one_feature=False):
            return "Noise per point"
        return None if self.cov == "classical" else "A robust covariance"


def checked_options(method: Any, penalty: Any, positive: Any, cov: Any, clustered: bool) -> Options:
    if isinstance(method, str) and method in METHODS:
        method = METHODS[method]()
    if not isinstance(method, Method):
        raise InputError(
            f"method must be one of {listed(METHODS)}, or an object such as pf.SGD(), not "
            f"{method!r}."
        )
    if isinstance(penalty, str) and penalty in PENALTIES:
        penalty = PENALTIES[penalty]()
    if not isinstance(penalty, Penalty | None):
        raise InputError(
            f"penalty must be pf.Ridge(), pf.Lasso() or pf.ElasticNet(), not {penalty!r}."
        )
    spelled = next((name for name in COVARIANCES if name.lower() == str(cov).lower()), None)
    if spelled is None:
        raise InputError(f"cov must be one of {listed(COVARIANCES)}, not {cov!r}.")
    if clustered and spelled != "classical":
        raise InputError(
            f"cluster gives its own standard errors (CR1), so leave out cov={spelled!r}."
        )
    if penalty and penalty.name not in method.penalties:
        raise InputError(
            f'{method.title} cannot take the {penalty.name} penalty. Use method="exact".'
        )
    if checked_flag(positive, "positive") and not method.takes_positive:
        raise InputError(f'{method.title} cannot keep coefficients positive. Use method="exact".')
    if (clustered or spelled != "classical") and (
        penalty or positive or not method.takes_robust_errors
    ):
        other = (
            f"the {penalty.name} penalty"
            if penalty
            else "positive=True"
            if positive
            else method.title.lower()
        )
        raise InputError(
            f"Robust and clustered standard errors do not hold with {other}. Leave out one of the "
            "two."
        )
    return Options(method, penalty, bool(positive), "cluster" if clustered else spelled)


def checked_reading(
    missing: Any = None,
    encoding: str | None = None,
    columns: Any = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
) -> Reading:
    if missing is not None:
        single = isinstance(missing, str | numbers.Number) or not isinstance(missing, Iterable)
        missing = tuple(map(str, [missing] if single else missing))
    if columns is not None:
        columns = tuple(map(str, columns.split(",") if isinstance(columns, str) else columns))
    if decimal not in {None, ".", ","}:
        raise InputError(f'decimal must be "." or ",", not {decimal!r}.')
    dayfirst = None if dayfirst is None else checked_flag(dayfirst, "dayfirst")
    return Reading(missing, encoding, columns, sheet, decimal, dayfirst)
