"""What `fit` does with groups, several targets and windows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from plumbfit.cli import common
from plumbfit.cli.questions import ManyAnswers, print_json
from plumbfit.engine.fit import warn_of_notes
from plumbfit.engine.job import Job
from plumbfit.engine.many.family import Family
from plumbfit.engine.many.training import train_many
from plumbfit.engine.revisiting import own_rows
from plumbfit.engine.windows.rolling import Chunk, rolling
from plumbfit.errors import InputError
from plumbfit.report.table import is_document
from plumbfit.report.windows import WindowTable, column_names, window_columns
from plumbfit.sources.spool import rereadable

if TYPE_CHECKING:
    from plumbfit.report.plots.style import Draw


def _picture(pictures: list[Draw], path: str, over_time: bool) -> bytes:
    from plumbfit.report.plots.many import laid_out
    from plumbfit.report.plots.style import picture_format, rendered

    return rendered(laid_out(pictures, over_time)[0].figure, picture_format(path))


def spread_picture(family: Family, path: str | None, job: Job | None = None) -> dict[str, bytes]:
    """With a `job`, whose rows can be read again, any fan of quantiles comes first."""
    if not path:
        return {}
    from plumbfit.report.plots.fan import fan_picture, has_fan
    from plumbfit.report.plots.many import spread_pictures

    pictures = spread_pictures(family)
    if job and has_fan(family):
        pictures.insert(0, fan_picture(family, partial(own_rows, job)))
    return {path: _picture(pictures, path, over_time=False)}


def fit_models(job: Job, earlier: Any, plot: str | None) -> tuple[ManyAnswers, dict[str, bytes]]:
    rereads = plot and job.spec.method.variants
    with rereadable(job.source) if rereads else nullcontext(job.source) as source:
        job = replace(job, source=source)
        family = train_many(job, earlier)
        return ManyAnswers(family), spread_picture(family, plot, job)


def _tables(names: Sequence[str], kept: list[str], chunks: Iterator[Chunk]) -> Iterator[Any]:
    from plumbfit.report.writers import result_table

    for batches, values, _ in chunks:
        bounds = pairwise(np.cumsum([0, *(batch.rows for batch in batches)]))
        for batch, (start, stop) in zip(batches, bounds, strict=True):
            yield result_table(batch, kept, window_columns(names, values[:, start:stop]))


def fit_windows(
    job: Job, output: str | None, keep: list[str] | None, plot: str | None, as_json: bool
) -> None:
    """Rows are written as they come, unless a document, JSON or a picture needs them all."""
    is_written_whole = as_json or bool(output and is_document(output))
    if keep and is_written_whole:
        raise InputError("--keep copies columns into CSV or Parquet, so leave it out here.")
    kept = common.kept_columns(keep, ())
    with rolling(job, kept) as windows:
        common.kept_columns(keep, column_names(windows.names))
        chunks = windows.chunks()
        if plot or is_written_whole:
            held = list(chunks)
            table = WindowTable(windows, held)
            chunks = iter(held)
        if plot:
            common.write_file(plot, _picture(table.pictures(), plot, over_time=True))
        if not is_written_whole:
            common.rows_writer(output, [])(_tables(windows.names, kept, chunks))
        elif output:
            table.save(output)
    warn_of_notes(windows.notes)
    if as_json:
        print_json(table.to_dict())
