"""plumbfit predict"""

from typing import Annotated, Any

from typer import Option

from plumbfit.cli import common
from plumbfit.cli.flags import given, number_or_name, with_flags
from plumbfit.errors import InputError
from plumbfit.keywords import keywords_of
from plumbfit.sources.reading import Reading


@with_flags(keywords_of(Reading))
def predict(
    model: common.ModelPath,
    data: common.Data,
    output: common.RowsOutput = None,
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
    unseen: common.Unseen = "error",
    keep: common.Keep = None,
    **flags: Any,
) -> None:
    """Write one prediction for each row, as CSV."""
    from plumbfit.engine.intervals import Intervals, split_weights
    from plumbfit.engine.prediction import Prediction
    from plumbfit.engine.predictor import Predictor
    from plumbfit.report.writers import result_table

    fit = common.read_model(model)
    write = common.rows_writer(output, [model, *data])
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
    kept = common.kept_columns(keep, names)
    results = prediction.stream(data, kept)
    write(result_table(batch, kept, dict(zip(names, own, strict=True))) for batch, own in results)
