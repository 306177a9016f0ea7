"""Many fitted models."""

from __future__ import annotations

import math
import os
from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np

from plumbfit.engine.fit import Fit
from plumbfit.engine.many import estimates as rows
from plumbfit.engine.many.family import Family
from plumbfit.engine.many.prediction import FamilyPrediction
from plumbfit.engine.many.training import more_rows_for, train_many
from plumbfit.engine.revisiting import reopen
from plumbfit.engine.spec import KEYWORDS, UPDATE_KEYWORDS, sorted_keywords
from plumbfit.errors import FitError, InputError
from plumbfit.keywords import taking
from plumbfit.model.model import Model
from plumbfit.moments.lanewise import ESTIMATE, STDERR
from plumbfit.native.compiled import Array
from plumbfit.report import families
from plumbfit.report.table import Table
from plumbfit.sources.libraries import library_of
from plumbfit.sources.open_streams import closing_streams
from plumbfit.words import listed


class Unfitted(Model):
    """Stands for a model that has no fit. Its numbers are NaN, and all else gives the reason."""

    def __init__(self, names: Sequence[str], has_intercept: bool, reason: str) -> None:
        self.__dict__.update(_names=names, _has_intercept=has_intercept, reason=reason)

    def __reduce__(self) -> tuple[Any, ...]:
        return Unfitted, tuple(self.__dict__.values())

    @property
    def _fit(self) -> NoReturn:
        raise FitError(self.summary())

    def summary(self) -> str:
        return f"This model has no fit. {self.__dict__['reason']}"

    def _repr_html_(self) -> Any:
        return None

    names: Any = property(lambda self: list(self._names))
    params: Any = property(
        lambda self: dict.fromkeys(["Intercept"] * self._has_intercept + self.names, math.nan)
    )
    coef: Any = property(lambda self: np.full(len(self._names), np.nan))
    stderr = t_values = p_values = coef
    intercept: Any = math.nan
    intercept_stderr = r_squared = adj_r_squared = sigma = scale = intercept
    cost = rss = alpha = cv_rmse = intercept
    n_rows = 0


class _Values(ValuesView[Model]):
    _mapping: Models

    def __iter__(self) -> Iterator[Model]:
        return map(self._mapping.at, range(len(self._mapping)))


class _Items(ItemsView[Any, Model]):
    _mapping: Models

    def __iter__(self) -> Iterator[tuple[Any, Model]]:
        return zip(self._mapping, self._mapping.values(), strict=True)


class Models(Mapping[Any, Model]):
    """An immutable mapping from a group's key, a target's name or a quantile to its `Model`.

    Each model is made when it is asked for. Arrays have a row for each, in the order of the keys.
    They are NaN for a model that has no fit, and for a level that its rows lack.
    """

    __slots__ = ("_family",)

    def __init__(self, family: Family) -> None:
        self._family = family

    def __reduce__(self) -> tuple[Any, ...]:
        from plumbfit.store.file import dumps

        return _from_text, (dumps(self._family),)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __len__(self) -> int:
        return len(self._family)

    def _plain(self, key: tuple[Any, ...]) -> Any:
        return key if len(key) > 1 else key[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self._plain, self._family.keys())

    def _find(self, key: Any) -> int:
        return self._family.find(key if isinstance(key, tuple) else (key,))

    def __contains__(self, key: object) -> bool:
        return self._find(key) >= 0

    def __getitem__(self, key: Any) -> Model:
        if (number := self._find(key)) < 0:
            first = map(self._family.label, range(min(len(self), 3)))
            raise KeyError(f"No model has the key {key!r}. The first keys are {listed(first)}.")
        return self.at(number)

    def at(self, position: int) -> Model:
        """The model at this position among the keys."""
        fit = self._family.outcome(range(len(self))[position])
        if isinstance(fit, Fit):
            return Model(fit)
        return Unfitted(self.names, self._family.design.intercept, str(fit))

    def values(self) -> ValuesView[Model]:
        return _Values(self)

    def items(self) -> ItemsView[Any, Model]:
        return _Items(self)

    @property
    def names(self) -> list[str]:
        """The terms of all the models."""
        return list(self._family.outline.names)

    @property
    def coef(self) -> Array:
        """(models, terms)."""
        return _read_only(self._family.outline.by_parameter[ESTIMATE, 1:].T)

    @property
    def intercept(self) -> Array:
        return _read_only(self._family.outline.by_parameter[ESTIMATE, 0])

    @property
    def stderr(self) -> Array:
        return _read_only(self._family.estimates.by_parameter[STDERR, 1:].T)

    @property
    def intercept_stderr(self) -> Array:
        return _read_only(self._family.estimates.by_parameter[STDERR, 0])

    @property
    def r_squared(self) -> Array:
        return _read_only(self._family.estimates.overall[rows.R_SQUARED])

    @property
    def cv_rmse(self) -> Array:
        return _read_only(self._family.estimates.overall[rows.HELD_OUT])

    @property
    def n_rows(self) -> Array:
        return np.array(self._family.outline.overall[rows.ROWS], np.int64)

    @property
    def n_dropped(self) -> Array:
        """Each model's rows that were left out for a missing value."""
        return np.array(self._family.outline.overall[rows.DROPPED], np.int64)

    @property
    def failed(self) -> list[Any]:
        """The keys of the models that have no fit. Printing such a model gives the reason."""
        numbers = np.flatnonzero(self._family.outline.failed).tolist()
        return [self._plain(self._family.key(number)) for number in numbers]

    def tidy(self, level: float = 0.95) -> Table:
        """A row for each model and term: keys, term, estimate, stderr, t, p, lower and upper."""
        return families.tidy(self._family, level)

    @closing_streams
    def predict(self, rows: Any, unseen: str = "error", *, by: Any = None, **reading: Any) -> Any:
        """Each row's value by its own group's model; a column for each target or quantile.

        The rows hold the columns of the keys, unless `by` gives others, or arrays. A row whose key
        no model has is an error; with `unseen="nan"` it gets NaN.
        """
        spec = self._family.spec
        if by is not None and spec.by is None:
            raise InputError("These models have no groups, so leave out by.")
        given, _, arrays = sorted_keywords({"by": by})
        spec = replace(spec, by=spec.by_for_more_rows(given.get("by")))
        outputs = FamilyPrediction(self._family, spec, reading, unseen).of(rows, arrays)
        if not self._family.last_keys:
            return outputs[0]
        if library_of(rows) != "dask":
            return outputs.T
        from plumbfit.sources.partitioned import side_by_side

        return side_by_side(outputs, self._family.output_names)

    @taking(UPDATE_KEYWORDS | {"by": KEYWORDS["by"]})
    @closing_streams
    def update(self, more: Any, y: Any = None, **keywords: Any) -> Models:
        """New models, equal to those fitted on the earlier rows and these. Groups can be new."""
        return announced(train_many(more_rows_for(self._family, more, y, keywords), self._family))

    @taking(UPDATE_KEYWORDS)
    @closing_streams
    def plot(
        self,
        rows: Any = None,
        y: Any = None,
        *,
        terms: str | Sequence[str] | None = None,
        level: float = 0.95,
        ax: Any = None,
        **keywords: Any,
    ) -> Any:
        """Draw how each coefficient, or each in `terms`, differs among the models. Gives the axes.

        With `rows`, several quantiles of one feature are drawn through them instead, as a fan.
        """
        from plumbfit.report.plots.fan import fan_picture
        from plumbfit.report.plots.many import on_own_axes, spread_pictures

        if rows is None and y is None and not keywords:
            return on_own_axes(spread_pictures(self._family, terms, level), ax)
        if rows is None or terms is not None or level != 0.95:
            raise InputError("A fan takes rows, and coefficients take terms and level. Choose one.")
        opened = partial(reopen, data=rows, y=y, keywords=keywords)
        return on_own_axes([fan_picture(self._family, opened)], ax)

    def summary(self) -> str:
        return families.summary(self._family).text()

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values, with None for NaN and infinity."""
        return families.result_values(self._family)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one JSON model file. It holds each group's key and sums, which can reveal a row."""
        from plumbfit.store.file import save

        save(self._family, path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return families.summary(self._family).html()


def _read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


def announced(family: Family) -> Models:
    family.warn()
    return Models(family)


def _from_text(text: bytes) -> Models:
    from plumbfit.store.file import loads

    return Models(cast(Family, loads(text, "the pickled models")))
