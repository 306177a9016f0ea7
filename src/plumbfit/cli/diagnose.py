"""plumbfit diagnose, check and score: a saved model on rows that have its target."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from plumbfit.cli import common
from plumbfit.cli.flags import given, with_flags
from plumbfit.cli.progress import progress_bar
from plumbfit.engine.spec import UPDATE_KEYWORDS
from plumbfit.errors import InputError

if TYPE_CHECKING:
    from plumbfit.native.compiled import Array
    from plumbfit.sources.batch import Batch


@with_flags(UPDATE_KEYWORDS)
def diagnose(
    model: common.ModelPath,
    data: common.Data,
    output: common.RowsOutput = None,
    top: Annotated[
        int | None,
        common.text_option(
            "N", "Only the N rows of greatest Cook's distance or, without it, residual."
        ),
    ] = None,
    keep: common.Keep = None,
    query: common.QueryText = None,
    **flags: Any,
) -> None:
    """Write each row's residuals, leverage and Cook's distance, as CSV."""
    from plumbfit.checks import checked_count
    from plumbfit.engine.diagnosis import Diagnosis, column_names
    from plumbfit.report.writers import result_table

    fit = common.read_model(model)
    write = common.rows_writer(output, [model, *data])
    names = column_names(fit)
    kept = common.kept_columns(keep, ["row", *names])
    if top is not None and not fit.has_leverage and not fit.spec.method.resists_outliers:
        raise InputError(
            "--top goes by Cook's distance, which only plain least squares has, with one absorbed "
            "factor at most."
        )
    rows = common.rows_in(data, query)
    results = Diagnosis(fit, rows, None, given(flags, UPDATE_KEYWORDS)).stream(kept)
    if top is None:
        write(
            result_table(batch, kept, dict(zip(names, own, strict=True))) for batch, own in results
        )
    else:
        distances_of = _cooks_distances if fit.has_leverage else _sizes_of_residuals
        write(_worst(results, names, kept, checked_count(top, "--top"), distances_of))


def _cooks_distances(columns: dict[str, Array]) -> Array:
    """A row of leverage 1 has none, and comes first."""
    import numpy as np

    from plumbfit.inference.scores import FULL_LEVERAGE

    return np.where(columns["leverage"] > FULL_LEVERAGE, np.inf, columns["cooks_distance"])


def _sizes_of_residuals(columns: dict[str, Array]) -> Array:
    return abs(columns["residual"])


def _worst(
    results: Iterator[tuple[Batch, Array]],
    names: tuple[str, ...],
    kept: list[str],
    count: int,
    distances_of: Callable[[dict[str, Array]], Array],
) -> Iterator[Any]:
    """One table, whose rows are numbered from 1."""
    import numpy as np
    import pyarrow as pa

    from plumbfit.report.writers import result_table

    best = None
    best_distances = np.zeros(0)
    rows_before = 0
    for batch, values in results:
        columns = dict(zip(names, values, strict=True))
        distances = distances_of(columns)
        rows = np.flatnonzero(
            distances >= (best_distances[-1] if len(best_distances) == count else 0)
        )
        own = {"row": rows + rows_before + 1} | {name: each[rows] for name, each in columns.items()}
        table = result_table(batch.take(rows), kept, own)
        table = (
            table if best is None else pa.concat_tables([best, table], promote_options="permissive")
        )
        best_distances = np.append(best_distances, distances[rows])
        order = np.argsort(-best_distances, kind="stable")[:count]
        best, best_distances = table.take(order), best_distances[order]
        rows_before += batch.rows
    yield best


@with_flags(UPDATE_KEYWORDS)
def check(
    model: common.ModelPath,
    data: common.Data,
    as_json: common.AsJson = False,
    query: common.QueryText = None,
    **flags: Any,
) -> None:
    """Test a saved model's assumptions on the rows that it was fitted on."""
    from plumbfit.model.model import Model

    with progress_bar():
        table = Model(common.read_model(model)).check(
            common.rows_in(data, query), **given(flags, UPDATE_KEYWORDS)
        )
    print(json.dumps(table.to_dict(), indent=2) if as_json else table)


@with_flags(UPDATE_KEYWORDS)
def score(
    model: common.ModelPath,
    data: common.Data,
    as_json: common.AsJson = False,
    unseen: common.Unseen = "error",
    query: common.QueryText = None,
    **flags: Any,
) -> None:
    """Print a saved model's error on other rows."""
    from plumbfit.model.model import Model

    with progress_bar():
        result = Model(common.read_model(model)).score(
            common.rows_in(data, query), unseen=unseen, **given(flags, UPDATE_KEYWORDS)
        )
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
