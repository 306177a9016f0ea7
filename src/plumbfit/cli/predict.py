"""plumbfit predict"""

import sys
from typing import Annotated, Any

from typer import Argument, Option

from plumbfit.cli import common
from plumbfit.cli.flags import comma_separated, given, number_or_name, with_flags
from plumbfit.errors import InputError
from plumbfit.keywords import keywords_of
from plumbfit.sources.reading import Reading
from plumbfit.words import quoted


@with_flags(keywords_of(Reading))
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
    **flags: Any,
) -> None:
    """Write one prediction for each row, as CSV."""
    from plumbfit.cli.tables import result_table, table_writer
    from plumbfit.engine.intervals import Intervals, split_weights
    from plumbfit.engine.prediction import Prediction
    from plumbfit.engine.predictor import Predictor
    from plumbfit.output import replacing

    output = None if output == "-" else output
    fit = common.read_model(model)
    common.check_outputs([output], [model, *data])
    write = table_writer(output)
    predictor = Predictor(fit)
    intervals = None
    if interval is not None:
        new_weights, arrays = split_weights(weights and number_or_name(weights))
        if arrays:
            raise InputError("--weights takes one number, or a column's name.")
        kind = "mean" if mean else "prediction"
        intervals = Intervals(fit, predictor.index, interval, kind, new_weights)
        if intervals.refusal:
            raise InputError(intervals.refusal)
    elif mean or weights:
        raise InputError(f"{'--mean' if mean else '--weights'} goes with --interval.")
    prediction = Prediction(predictor, given(flags, keywords_of(Reading)), unseen, intervals)
    names = prediction.names
    kept = list(dict.fromkeys(comma_separated(keep)))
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
