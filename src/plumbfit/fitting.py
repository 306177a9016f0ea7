"""`fit`."""

from typing import Any

from plumbfit.engine.fit import warn_of_notes
from plumbfit.engine.job import Job, new_job
from plumbfit.engine.spec import KEYWORDS
from plumbfit.keywords import taking
from plumbfit.model.model import trained
from plumbfit.sources.open_streams import closing_streams


@taking(KEYWORDS)
@closing_streams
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
