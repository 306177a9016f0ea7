"""`fit`."""

from functools import partial
from typing import Any

import numpy as np

from plumbfit.engine.fit import warn_of_notes
from plumbfit.engine.job import Job, new_job
from plumbfit.engine.spec import KEYWORDS
from plumbfit.engine.training import plain_fit
from plumbfit.keywords import taking
from plumbfit.model.model import Model, deferred, trained
from plumbfit.moments import few_rows
from plumbfit.sources.open_streams import closing_streams

_FLOAT64 = np.dtype(np.float64)


@taking(KEYWORDS)
def fit(data: Any, y: Any = None, **keywords: Any) -> Any:
    """Fit y = Xw + b by least squares.

    `data` is an array X with an array `y`, or a table with a formula, a target's name or a series.
    A table is a file, a folder, a glob or list of those, a pandas, Polars, Arrow or Dask table, a
    dict of columns, an iterator of in-memory tables, an Arrow stream or dataset, a lazy frame, a
    DuckDB relation or a `Query`. `method` and `penalty` also take configured objects, such as
    `SGD(seed=1)` and `Lasso(0.1)`. A formula can also come first.

    It gives a `Model`; `Models` with `by` or with several targets; and a `Table` with `window`.

    Raises:
        InputError: the data, formula or options cannot be used as given.
        FitError: the method has no answer for this data.
    """
    model = None if keywords else _of_few_rows(data, y)
    return model or _by_job(data, y, keywords)


def _of_few_rows(X: Any, y: Any) -> Model | None:
    """Planning would take most of such a fit's time."""
    if type(X) is not np.ndarray or type(y) is not np.ndarray:
        return None
    if X.dtype is not _FLOAT64 or y.dtype is not _FLOAT64 or y.ndim != 1:
        return None
    matrix = X[:, None] if X.ndim == 1 else X
    if matrix.ndim != 2 or len(matrix) != len(y) or not 0 < matrix.shape[1] <= few_rows.MOST_TERMS:
        return None
    if not (found := few_rows.solved(matrix, y)):
        return None
    estimates, sums, frame = found
    return deferred(estimates, partial(plain_fit, sums, frame, len(y)))


@closing_streams
def _by_job(data: Any, y: Any, keywords: dict[str, Any]) -> Any:
    job = new_job(data, y, keywords)
    if not job.makes_many:
        return trained(job)
    return _windows(job) if job.spec.window else _models(job)


def _models(job: Job) -> Any:
    from plumbfit.engine.many.training import train_many
    from plumbfit.model.models import announced

    return announced(train_many(job))


def _windows(job: Job) -> Any:
    from plumbfit.engine.windows.rolling import rolling
    from plumbfit.report.windows import WindowTable

    with rolling(job) as windows:
        table = WindowTable(windows, windows.chunks())
    warn_of_notes(windows.notes)
    return table
