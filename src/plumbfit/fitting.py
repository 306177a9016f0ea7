"""`fit`."""

from typing import Any

from plumbfit.engine.job import new_job
from plumbfit.engine.spec import KEYWORDS
from plumbfit.keywords import taking
from plumbfit.model.model import Model, trained


@taking(KEYWORDS)
def fit(data: Any, y: Any = None, **keywords: Any) -> Model:
    """Fit y = Xw + b by least squares.

    `data` is an array X with an array `y`, or a table with a formula, a target's name or a series.
    A table is a path, a glob or list of paths, a pandas, Polars, Arrow or Dask table, a dict of
    columns, or an iterator of in-memory tables. `method` and `penalty` also take configured
    objects, such as `SGD(seed=1)` and `Lasso(0.1)`. A formula can also come first.

    Raises:
        InputError: the data, formula or options cannot be used as given.
        FitError: the method has no answer for this data.
    """
    return trained(new_job(data, y, keywords))
