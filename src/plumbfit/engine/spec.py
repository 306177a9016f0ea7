"""All that a caller asked for, checked before any row is read.

The library, the command line and the estimators each build a `Spec`. A keyword of `fit` is declared
here or, if it says how to read a table, in `Reading`. The registries are imported late, since
--help reads these declarations and must not load NumPy.
"""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from plumbfit import limits
from plumbfit.checks import checked_count, checked_flag, checked_number
from plumbfit.engine.window import Window, checked_window
from plumbfit.errors import InputError
from plumbfit.keywords import Keyword, check_keywords, keywords_of
from plumbfit.moments.passes import CLUSTERS, GROUPS, Needs
from plumbfit.sources.reading import Reading
from plumbfit.words import in_a_sentence, listed

if TYPE_CHECKING:
    from plumbfit.inference.sandwich import Covariance
    from plumbfit.solvers.base import Method
    from plumbfit.solvers.penalties import Penalty

SEARCH_VERSION = 2
_ELSEWHERE = {  # keywords of other libraries
    **dict.fromkeys(["vcov", "cov_type", "robust"], "Use cov or cluster. "),
    **dict.fromkeys(["absorb", "fixef", "entity_effects"], "Write y ~ x | firm. "),
    "maxlags": "Use lags. ",
    **dict.fromkeys(["groupby", "group_by", "groups", "split"], "Use by. "),
    **dict.fromkeys(["min_periods", "min_nobs"], "Use min_rows. "),
    "cv": "Use validate. ",
}
_ROLES_OF_LISTS = {"cluster": CLUSTERS, "by": GROUPS}
_MOST_NAMES = 5  # in a list that is taken for the names of columns, unless it may have more
FOLDS = 5


def _method(given: Any, name: str) -> Method:
    from plumbfit.solvers.base import Method
    from plumbfit.solvers.registry import METHODS

    if isinstance(given, Method):
        return given
    if isinstance(given, str) and given in METHODS:
        return METHODS[given]()
    raise InputError(
        f"{name} must be one of {listed(METHODS)}, or an object such as pf.SGD(), not {given!r}."
    )


def _covariance(given: Any, name: str) -> Covariance | None:
    if given is None or str(given).lower() == "classical":
        return None
    from plumbfit.inference.registry import COVARIANCES
    from plumbfit.inference.sandwich import Covariance

    if isinstance(given, Covariance):
        return given
    for spelling, covariance in COVARIANCES.items():
        if spelling.lower() == str(given).lower():
            return covariance
    raise InputError(
        f"{name} must be one of {listed(['classical', *COVARIANCES], 99)}, not {given!r}. Stata's "
        "robust is HC1, Newey-West is HAC, and clusters go in the cluster option."
    )


def _penalty(given: Any, name: str) -> Penalty:
    from plumbfit.solvers.penalties import PENALTIES, Penalty

    if isinstance(given, Penalty):
        return given
    if isinstance(given, str) and given in PENALTIES:
        return PENALTIES[given]()
    raise InputError(f"{name} must be pf.Ridge(), pf.Lasso() or pf.ElasticNet(), not {given!r}.")


def _folds(given: Any, name: str) -> int:
    is_whole = isinstance(given, numbers.Integral) and not isinstance(given, bool)
    if not is_whole or not 2 <= given <= limits.FOLDS:
        raise InputError(f"{name} is a number of folds, from 2 to {limits.FOLDS}, not {given!r}.")
    return int(given)


def array_column(role: str) -> str:
    """The name under which an array joins a table."""
    return f"<{role}>"


def name_columns(given: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, Any]]:
    """From names or arrays by role: (a column's name for each role, the arrays by name)."""
    names = {}
    arrays = {}
    for role, column in given.items():
        names[role] = column if isinstance(column, str) else array_column(role)
        if not isinstance(column, str):
            arrays[names[role]] = column
    return names, arrays


@dataclass(frozen=True, eq=False)
class Spec:
    """It holds nothing that is as long as the data, so a model can keep it."""

    method: Method = Keyword(
        "exact (the default), gd, sgd, tls, huber, median or quantile.",
        "NAME",
        default="exact",
        check=_method,
    ).field()
    intercept: bool = Keyword(
        "Whether to fit b. On by default.", default=True, check=checked_flag
    ).field()
    weights: str | None = Keyword(
        "Precision weights, or an expression such as 1 / s^2. Weight 0 leaves a row out.",
        "COLUMN",
        is_column=True,
        per_table=True,
    ).field()
    frequencies: str | None = Keyword(
        "How many identical rows each row stands for.", "COLUMN", is_column=True, per_table=True
    ).field()
    cov: Covariance | None = Keyword(
        "Standard errors: classical, HC0 to HC3 for unequal noise, HAC (Newey-West) or DK "
        "(Driscoll-Kraay).",
        "KIND",
        default="classical",
        check=_covariance,
    ).field()
    cluster: str | tuple[str, ...] | None = Keyword(
        "Cluster-robust standard errors (CR1), in up to three ways.",
        "COLUMN",
        is_column=True,
        repeats=True,
    ).field()
    time: str | None = Keyword(
        "Each row's period, for window, lag, diff, HAC and DK. Without it, rows are in time order.",
        "COLUMN",
        is_column=True,
    ).field()
    panel: str | None = Keyword(
        "Each row's unit, within which lag, diff and HAC count periods.", "COLUMN", is_column=True
    ).field()
    lags: int | None = Keyword(
        "For HAC and DK: how many periods the noise lasts. Chosen from their number if left out.",
        "N",
        check=partial(checked_count, least=0),
        parse=int,
    ).field()
    penalty: Penalty | None = Keyword(
        "ridge, lasso or elastic-net.", "NAME", check=_penalty
    ).field()
    positive: bool = Keyword(
        "Keep the coefficients non-negative.", default=False, check=checked_flag
    ).field()
    where: str | None = Keyword(
        "Use only the rows that meet a condition, such as \"year >= 1990 & sex == 'F'\".",
        "CONDITION",
        is_column=True,
        per_table=True,
    ).field()
    sd: str | None = Keyword(
        "Known standard deviations of y: one number, or one for each row.",
        "COLUMN",
        is_column=True,
        per_table=True,
    ).field()
    by: str | tuple[str, ...] | None = Keyword(
        "Fit one model for each group of rows.", "COLUMN", is_column=True, repeats=True
    ).field()
    window: Window | None = Keyword(
        "Fit each row with those before it: a number of rows, a time such as 30d, or expanding.",
        "LENGTH",
        check=checked_window,
    ).field()
    min_rows: int | None = Keyword(
        "The fewest complete rows in a window. By default all, or one more than the parameters.",
        "N",
        check=checked_count,
        parse=int,
    ).field()
    validate: int | None = Keyword(
        "Find the error on held-out rows, with this many folds.", "K", check=_folds, parse=int
    ).field()

    reading: Reading = Reading()
    # Of cross-validation's rules. Version 1 hashes the whole row, and never extends its grid.
    search_version: int = SEARCH_VERSION

    def __post_init__(self) -> None:
        check_keywords(self)
        method = self.method
        if self.cluster is not None and self.cov:
            raise InputError(
                f"cluster gives its own standard errors (CR1), so leave out cov={self.cov.name!r}."
            )
        if self.penalty and not isinstance(self.penalty, method.penalties):
            raise InputError(
                f'{method.title} cannot take the {self.penalty.name} penalty. Use method="exact".'
            )
        if self.positive and not method.takes_positive:
            raise InputError(
                f'{method.title} cannot keep coefficients positive. Use method="exact".'
            )
        if self.sd is not None and self.weights is not None:
            raise InputError("sd gives each row the weight 1 / sd², so leave out weights.")
        if self.sd is not None and not method.is_least_squares:
            remedy = "Use weights." if method.resists_outliers else "Give the method its own y_sd."
            raise InputError(f"{method.title} cannot take sd. {remedy}")
        self._check_periods()
        self._check_window()
        if self.validate and (method.needs or method.per_row(one_feature=False)):
            raise InputError(
                f"validate refits from each fold's moments, but {in_a_sentence(method.title)} "
                "needs the rows here. Hold some rows out with where=, and use score on them."
            )
        if self.covariance and (obstacle := self._obstacle_to_robust_errors()):
            raise InputError(
                f"Robust and clustered standard errors are not offered with {obstacle}. Leave out "
                "one of the two."
            )

    def _check_periods(self) -> None:
        cov = self.cov if self.cov and self.cov.uses_time else None
        if self.lags is not None and not cov:
            raise InputError('lags goes with cov="HAC" or cov="DK". For a term, write lag(x, 1).')
        if self.time is None and (self.panel is not None or (cov and cov.pools_units)):
            raise InputError("In a panel, each row needs its period. Name that column with time=.")
        if cov and not cov.pools_units and self.frequencies is not None:
            raise InputError(
                "Newey-West errors need one row for each time, so leave out frequencies."
            )

    def _check_window(self) -> None:
        window = self.window
        if window is None:
            if self.min_rows is not None:
                raise InputError("min_rows goes with window.")
        elif window.is_timed and self.time is None:
            raise InputError(
                f"A window of {window.text} needs each row's time. Name it with time=."
            )
        elif window.rows and (self.min_rows or 0) > window.rows:
            raise InputError(f"A window of {window.text} never has min_rows, {self.min_rows:,}.")
        elif self.method.variants:
            raise InputError("A table of windows has one quantile. Fit each on its own.")
        elif self.validate:
            raise InputError("A table of windows has no held-out error, so leave out validate.")

    def _obstacle_to_robust_errors(self) -> str | None:
        if self.penalty:
            return f"the {self.penalty.name} penalty"
        if self.positive:
            return "positive=True"
        if self.sd is not None:
            return "known sd"
        return None if self.method.takes_robust_errors else in_a_sentence(self.method.title)

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> tuple[Spec, dict[str, Any]]:
        """The spec for the keywords of `fit`, and the arrays among them by column name."""
        own, reading, arrays = sorted_keywords(keywords)
        return cls(**own, reading=reading), arrays

    def for_update(self, keywords: Mapping[str, Any]) -> tuple[Spec, Reading, dict[str, Any]]:
        """The same for more rows of the model that this spec made, with how to read them."""
        own, reading, arrays = sorted_keywords(keywords)
        if self.by is not None:
            own["by"] = self.by_for_more_rows(own.get("by"))
        for name in own.keys() - UPDATE_KEYWORDS.keys() - {"by" * (self.by is not None)}:
            raise InputError(f"An update keeps the model's own options, so leave out {name}.")
        for role, name in self.roles.items():
            if role in UPDATE_KEYWORDS and role not in own and name == array_column(role):
                raise InputError(
                    f"This model was fitted with {role}, so give {role} for the new rows too."
                )
        if own.get("where", self.where) != self.where:
            raise InputError("An update keeps the model's own where. Filter the new rows first.")
        if "sd" in own and self.sd is None:
            raise InputError("This model was fitted without known sd, so leave out sd.")
        return replace(self, **own), self.reading.followed_by(reading), arrays

    def by_for_more_rows(self, given: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        if given is None and any(self.roles.get(role) == array_column(role) for role in GROUPS):
            raise InputError("These models were fitted with by as an array, so give by here too.")
        return self.by if given is None else given

    @cached_property
    def lone(self) -> Spec:
        """That of one group, or of one window."""
        return replace(self, by=None, window=None, min_rows=None)

    @cached_property
    def roles(self) -> dict[str, str]:
        """The columns that describe rows, rather than enter the model."""
        given = {name: getattr(self, name) for name in _COLUMN_KEYWORDS}
        for name, roles in _ROLES_OF_LISTS.items():
            if isinstance(given[name], tuple):
                given |= zip(roles, given[name], strict=False)
        given |= self.method.per_row(one_feature=False)
        return {role: name for role, name in given.items() if isinstance(name, str)}

    @cached_property
    def covariance(self) -> Covariance | None:
        """None for the method's own errors."""
        if self.cov and self.cov.uses_time:
            return self.cov.over(self.lags, self.time is not None, self.panel is not None)
        if self.cluster is None:
            return self.cov
        from plumbfit.inference.registry import BY_CLUSTER

        return BY_CLUSTER

    @cached_property
    def needs(self) -> Needs:
        needs = [self.method.needs]
        if self.method.per_row(one_feature=False):  # such settings are not in the moments
            needs.append(Needs.PASSES)
        if self.covariance:
            needs.append(self.covariance.needs)
        return max(needs)

    @property
    def reader_of_rows(self) -> str | None:
        """What makes a fit from more than the moments, if anything does."""
        method = self.method
        if method.per_row(one_feature=False):
            return f"{method.title} with a setting for each row"
        if method.needs:
            return method.title
        return "A robust covariance" if self.needs else None

    @cached_property
    def cross_validates(self) -> bool:
        return self.penalty is not None and self.penalty.alpha is None

    @cached_property
    def folds(self) -> int:
        """How many the rows are dealt into, if any."""
        return self.validate or FOLDS * self.cross_validates

    @property
    def splits_rows(self) -> bool:
        return self.by is not None or self.window is not None

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None or self.sd is not None

    @property
    def shrinks(self) -> bool:
        return self.penalty is not None and self.penalty.alpha != 0

    @cached_property
    def is_ordinary(self) -> bool:
        """Whether the coefficients are those that solve the normal equations."""
        return self.method.is_direct and self.penalty is None and not self.positive

    @property
    def is_equivariant(self) -> bool:
        """Whether mixing the terms changes no fitted value, so that dependent ones can get 0."""
        return self.is_ordinary or self.method.resists_outliers


KEYWORDS = keywords_of(Spec) | keywords_of(Reading)
UPDATE_KEYWORDS = {name: each for name, each in keywords_of(Spec).items() if each.per_table}
UPDATE_KEYWORDS |= keywords_of(Reading)
_COLUMN_KEYWORDS = [name for name, keyword in KEYWORDS.items() if keyword.is_column]


def _several_columns(given: Any, name: str) -> list[Any]:
    """A list is one label for each row, unless it is short and holds names or columns."""
    shape: Any = getattr(given, "shape", ())
    most = len(_ROLES_OF_LISTS[name])
    ways = [given]
    if len(shape) == 2 and shape[1] > 1:
        names = getattr(given, "column_names", getattr(given, "columns", None))
        ways = list(given.T) if names is None else [given[name] for name in names]
    elif (
        isinstance(given, list | tuple) and given and all(hasattr(x, "__len__") for x in given[:9])
    ):
        are_text = all(isinstance(each, str) for each in given[:9])
        is_long = len(given) > max(most, _MOST_NAMES)
        are_labels = are_text and (is_long or 1 < len(set(given)) < len(given))
        ways = [given] if are_labels else list(given)
    if len(ways) > most:
        raise InputError(f"{name} takes up to {most} columns, not {len(ways):,}.")
    return ways


def sorted_keywords(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], Reading, dict[str, Any]]:
    """(those of the spec, with a name in place of each array; the reading; the arrays)."""
    own = {}
    reading = {}
    columns: dict[str, Any] = {}
    for name, value in keywords.items():
        if name not in KEYWORDS:
            raise TypeError(
                f"Unexpected keyword {name!r}. {_ELSEWHERE.get(name, '')}"
                f"The keywords are {listed(KEYWORDS, 99)}."
            )
        if name in keywords_of(Reading):
            reading[name] = value
        elif not KEYWORDS[name].is_column:
            own[name] = value
        elif name == "sd" and isinstance(value, numbers.Real):
            own[name] = repr(checked_number(value, name, inclusive=False))
        elif name in _ROLES_OF_LISTS and value is not None:
            columns |= zip(_ROLES_OF_LISTS[name], _several_columns(value, name), strict=False)
        elif value is not None:
            columns[name] = value
    names, arrays = name_columns(columns)
    own |= names
    for name, roles in _ROLES_OF_LISTS.items():
        if roles[1] in own:
            own[name] = tuple(own.pop(role) for role in roles if role in own)
    return own, Reading(**reading) if reading else Spec.reading, arrays
