"""plumbfit predict"""

from __future__ import annotations

import sys
from typing import Annotated

from typer import Argument, Option

from plumbfit.cli import common
from plumbfit.errors import InputError
from plumbfit.words import quoted


def predict(
    model: common.ModelPath,
    data: Annotated[
        list[str], Argument(metavar="DATA...", help="Files, patterns or - for standard input.")
    ],
    output: Annotated[
        str | None,
        Option(
            "--output", "-o", metavar="FILE", help="Write CSV or, for a .parquet name, Parquet."
        ),
    ] = None,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Add the bounds of a prediction interval, such as 0.95."),
    ] = None,
    mean: Annotated[
        bool, Option("--mean", help="Make --interval bound the fitted mean instead.")
    ] = False,
    weights: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="For --interval: the new rows' weights, as a column or a number. By default, the "
            "model's own column.",
        ),
    ] = None,
    unseen: Annotated[
        str,
        Option(metavar="error|nan", help="What to do with a row that the model cannot predict."),
    ] = "error",
    keep: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="Input columns to copy beside the predictions."),
    ] = None,
    missing: common.Missing = None,
    encoding: common.Encoding = None,
    columns: common.Columns = None,
    sheet: common.Sheet = None,
    decimal: common.Decimal = None,
    dayfirst: common.Dayfirst = None,
) -> None:
    """Write one prediction for each row, as CSV."""
    from plumbfit.cli.tables import result_table, table_writer
    from plumbfit.model.intervals import Intervals
    from plumbfit.model.model import load
    from plumbfit.model.prediction import Prediction
    from plumbfit.output import replacing
    from plumbfit.pipeline.options import checked_reading

    output = None if output == "-" else output
    fitted = load(model)
    common.check_outputs([output], [model, *data])
    write = table_writer(output)
    intervals = None
    if interval is not None:
        kind = "mean" if mean else "prediction"
        intervals = Intervals(
            fitted._fitted, fitted._inference, fitted._predictor, interval, kind, _weights(weights)
        )
        if intervals.refusal:
            raise InputError(intervals.refusal)
    elif mean or weights:
        raise InputError(f"{'--mean' if mean else '--weights'} goes with --interval.")
    markers = common.comma_separated(missing)
    reading = checked_reading(markers, encoding, columns, sheet, decimal, dayfirst)
    prediction = Prediction(fitted._predictor, reading, unseen, intervals)
    names = prediction.names
    kept = list(dict.fromkeys(common.comma_separated(keep) or []))
    for name in set(kept) & set(names):
        raise InputError(
            f"--keep cannot copy {quoted(name)}, since the output has its own column of that name."
        )

    with common.progress_bar(bool(output) or not sys.stdout.isatty()):
        results = prediction.stream(data, kept)
        tables = (
            result_table(batch, kept, dict(zip(names, values, strict=True)))
            for batch, values in results
        )
        if output is None:
            write(tables, sys.stdout.buffer)
        else:
            with replacing(output) as stream:
                write(tables, stream)


def _weights(text: str | None) -> float | str | None:
    try:
        return text and float(text)
    except ValueError:
        return text  # a column's name
