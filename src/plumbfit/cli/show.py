"""plumbfit show"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from plumbfit.cli import common, questions
from plumbfit.cli.common import text_option
from plumbfit.cli.flags import comma_separated
from plumbfit.errors import InputError
from plumbfit.words import listed

if TYPE_CHECKING:
    from plumbfit.engine.fit import Fit
    from plumbfit.store.file import Saved


def show(
    model: common.ModelPath,
    as_json: common.AsJson = False,
    key: Annotated[
        list[str] | None,
        Option(
            metavar="VALUE", help="Take one of many models. Give it for each column of its key."
        ),
    ] = None,
    plot: Annotated[
        str | None, text_option("FILE", "For many models: draw the spread of their coefficients.")
    ] = None,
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
    sql: Annotated[
        str | None,
        text_option("DIALECT", "Print just the prediction, as SQL for duckdb, postgres or sqlite."),
    ] = None,
    output: questions.Output = None,
    effects: questions.Effects = None,
    save: Annotated[str | None, text_option("MODEL", "Write the refitted model.")] = None,
    no_effects: questions.NoEffects = False,
) -> None:
    """Print a saved model's table, or ask more of it. No rows are read."""
    from plumbfit.engine import refitting
    from plumbfit.engine.fit import Fit
    from plumbfit.model.analysis import covariance_table
    from plumbfit.model.model import Model
    from plumbfit.report.table import Table

    if cov and not (formula or select):
        raise InputError("--cov goes with --formula or --select.")
    if not invert and (weights is not None or sd is not None):
        raise InputError("--weights and --sd go with --invert.")
    if no_effects and not save:
        raise InputError("--no-effects goes with --save.")
    fit = _member(common.read_saved(model), key) if key else common.read_saved(model)
    common.check_outputs([output, effects, save, plot], [model])
    common.check_table_output(output)
    common.check_table_output(effects)
    if not isinstance(fit, Fit):
        from plumbfit.cli.many import spread_picture

        of_one_model = {
            "--formula": formula, "--select": select, "--test": test, "--vcov": vcov,
            "--anova": anova or anova_kind, "--invert": invert, "--save": save, "--sql": sql,
        }  # fmt: skip
        common.refuse_flags(of_one_model, "is for one model, so pick one with --key.")
        for path, contents in spread_picture(fit, plot).items():
            common.write_file(path, contents)
        return questions.deliver(questions.ManyAnswers(fit), output, effects, None, as_json)
    common.refuse_flags({"--plot": plot}, "draws many models. To draw one, give it to fit.")
    if formula:
        fit = refitting.refit(fit, formula, cov)
    if select:
        fit = refitting.select(fit, select, cov)
    if sql:
        others = {
            "--json": as_json, "--test": test, "--anova": anova or anova_kind, "--vcov": vcov,
            "--invert": invert, "--output": output, "--effects": effects, "--save": save,
        }  # fmt: skip
        common.refuse_flags(others, "does not go with --sql, which prints nothing else.")
        sys.stdout.buffer.write(f"{Model(fit).to_sql(sql)}\n".encode())
        return None
    answers = questions.Answers(fit)
    answers.ask(test, anova, anova_kind)
    if vcov:
        answers.sections["vcov"] = covariance_table(fit)
    if invert:
        readings = _numbers(comma_separated(invert))
        x, lower, upper = Model(fit).invert(readings, weights=weights, sd=sd)
        answers.sections["invert"] = Table({"y": readings, "x": x, "lower": lower, "upper": upper})
    return questions.deliver(answers, output, effects, save, as_json, not no_effects)


def _member(saved: Saved, key: list[str]) -> Fit:
    from plumbfit.engine.fit import Fit

    if isinstance(saved, Fit):
        raise InputError("This file holds one model, so leave out --key.")
    if (number := saved.find(tuple(key))) < 0:
        raise InputError(
            f"No model has the key {listed(key)}. Give --key once for each of "
            f"{listed(saved.key_titles)}; the first model has {listed(saved.key(0))}."
        )
    if not isinstance(fit := saved.outcome(number), Fit):
        raise fit
    return fit


def _numbers(texts: list[str]) -> list[float]:
    try:
        return list(map(float, texts))
    except ValueError as error:
        raise InputError(f"--invert takes numbers: {error}.") from None
