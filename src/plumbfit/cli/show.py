"""plumbfit show"""

from typing import Annotated

from typer import Option

from plumbfit.cli import common, questions
from plumbfit.cli.common import text_option
from plumbfit.cli.flags import comma_separated
from plumbfit.errors import InputError


def show(
    model: common.ModelPath,
    as_json: common.AsJson = False,
    formula: Annotated[str | None, text_option("SMALLER", "Refit on some of its terms.")] = None,
    select: Annotated[str | None, text_option("bic|aic", "Refit on the best of its terms.")] = None,
    cov: Annotated[
        str | None, text_option("classical", "For those two: give up robust errors.")
    ] = None,
    test: questions.Tests = None,
    anova: questions.Anova = False,
    anova_kind: questions.AnovaKind = None,
    vcov: Annotated[bool, Option("--vcov", help="Add the covariance of the estimates.")] = False,
    invert: Annotated[
        list[str] | None,
        Option(metavar="Y,Y", help="Find the x that gives each of these readings."),
    ] = None,
    weights: Annotated[
        float | None, text_option("W", "For --invert: the readings' weight.")
    ] = None,
    sd: Annotated[float | None, text_option("S", "For --invert: the readings' sd.")] = None,
    output: questions.Output = None,
    effects: questions.Effects = None,
    save: Annotated[str | None, text_option("MODEL", "Write the refitted model.")] = None,
    no_effects: questions.NoEffects = False,
) -> None:
    """Print a saved model's table, or ask more of it. No rows are read."""
    from plumbfit.engine import refitting
    from plumbfit.model.analysis import covariance_table
    from plumbfit.model.model import Model
    from plumbfit.report.table import Table

    if cov and not (formula or select):
        raise InputError("--cov goes with --formula or --select.")
    if not invert and (weights is not None or sd is not None):
        raise InputError("--weights and --sd go with --invert.")
    if no_effects and not save:
        raise InputError("--no-effects goes with --save.")
    fit = common.read_model(model)
    common.check_outputs([output, effects, save], [model])
    common.check_table_output(output)
    common.check_table_output(effects)
    if formula:
        fit = refitting.refit(fit, formula, cov)
    if select:
        fit = refitting.select(fit, select, cov)
    answers = questions.Answers(fit)
    answers.ask(test, anova, anova_kind)
    if vcov:
        answers.sections["vcov"] = covariance_table(fit)
    if invert:
        readings = _numbers(comma_separated(invert))
        x, lower, upper = Model(fit).invert(readings, weights=weights, sd=sd)
        answers.sections["invert"] = Table({"y": readings, "x": x, "lower": lower, "upper": upper})
    for path, table in answers.tables(output, effects).items():
        table.save(path)
    if save:
        common.save_model(fit, save, not no_effects)
    answers.print(as_json)


def _numbers(texts: list[str]) -> list[float]:
    try:
        return list(map(float, texts))
    except ValueError as error:
        raise InputError(f"--invert takes numbers: {error}.") from None
