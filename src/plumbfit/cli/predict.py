"""plumbfit predict"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from plumbfit.cli import common
from plumbfit.cli.flags import given, number_or_name, with_flags
from plumbfit.cli.questions import OF_ONE_MODEL
from plumbfit.errors import InputError
from plumbfit.keywords import keywords_of
from plumbfit.sources.reading import Reading

if TYPE_CHECKING:
    from plumbfit.engine.fit import Fit
    from plumbfit.engine.prediction import Evaluation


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
    query: common.QueryText = None,
    **flags: Any,
) -> None:
    """Write one prediction for each row, as CSV."""
    from plumbfit.engine.fit import Fit
    from plumbfit.report.writers import result_table

    saved = common.read_saved(model)
    write = common.rows_writer(output, [model, *data])
    reading = given(flags, keywords_of(Reading))
    if interval is None:
        common.refuse_flags({"--mean": mean, "--weights": weights}, "goes with --interval.")
    prediction: Evaluation
    if isinstance(saved, Fit):
        prediction = _of_one_model(saved, reading, unseen, interval, mean, weights)
    else:
        from plumbfit.engine.many.prediction import FamilyPrediction

        common.refuse_flags({"--interval": interval is not None}, OF_ONE_MODEL)
        saved.spec.by_for_more_rows(None)
        prediction = FamilyPrediction(saved, saved.spec, reading, unseen)
    names = prediction.names
    kept = common.kept_columns(keep, names)
    results = prediction.stream(common.rows_in(data, query), kept)
    write(result_table(batch, kept, dict(zip(names, own, strict=True))) for batch, own in results)


def _of_one_model(
    fit: Fit, reading: dict[str, Any], unseen: str, level: float | None, mean: bool, weights: Any
) -> Evaluation:
    from plumbfit.engine.intervals import Intervals, split_weights
    from plumbfit.engine.prediction import Prediction
    from plumbfit.engine.predictor import Predictor

    predictor = Predictor(fit)
    if level is None:
        return Prediction(predictor, reading, unseen)
    new_weights, arrays = split_weights(weights and number_or_name(weights))
    if arrays:
        raise InputError("--weights takes one number, or a column's name.")
    intervals = Intervals(
        fit, predictor.index, level, "mean" if mean else "prediction", new_weights
    )
    if intervals.refusal:
        raise InputError(intervals.refusal)
    return Prediction(predictor, reading, unseen, intervals)
