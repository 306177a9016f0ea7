"""What `fit` and `show` can print beside a model's table."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from plumbfit.cli.common import beside_model, refuse_flags, save_model, text_option

if TYPE_CHECKING:
    from plumbfit.engine.fit import Fit
    from plumbfit.engine.many.family import Family
    from plumbfit.report.table import Table
    from plumbfit.store.file import Saved

Tests = Annotated[
    list[str] | None,
    Option("--test", metavar="'A = B'", help="Test this. If given again, all are tested jointly."),
]
Anova = Annotated[bool, Option("--anova", help="Add the analysis of variance, of type II.")]
AnovaKind = Annotated[str | None, text_option("I|II", "Add the analysis of variance of this type.")]
Output = Annotated[
    str | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write the terms, or the windows, as .csv, .parquet, .md, .tex or .html.",
    ),
]
Effects = Annotated[
    str | None, text_option("FILE", "Write each absorbed level's effect, likewise.")
]
NoEffects = Annotated[
    bool,
    Option(
        "--no-effects",
        help="For --save: leave out the absorbed levels' labels and sums, which can reveal a row.",
    ),
]


def _strict(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


OF_ONE_MODEL = (
    "is for one model. To take one from a file of many: plumbfit show MODEL --key KEY --save FILE"
)


def print_json(values: dict[str, Any]) -> None:
    print(json.dumps(values, indent=2, allow_nan=False))


@dataclass
class Answers:
    """Worked out before anything is printed or written, so that an error leaves no half result."""

    fit: Fit
    sections: dict[str, Any] = field(default_factory=dict)  # a test, or a table

    def ask(self, tests: list[str] | None, anova: bool, anova_kind: str | None) -> None:
        from plumbfit.model import analysis

        if tests:
            self.sections["test"] = analysis.joint_test(self.fit, tests)
        if anova or anova_kind:
            self.sections["anova"] = analysis.anova_table(self.fit, anova_kind or "II")
        if "check" in self.sections:  # which was made while the rows were open, and goes last
            self.sections["check"] = self.sections.pop("check")

    def tables(self, terms: str | None, effects: str | None) -> dict[str, Table]:
        """By the path that each is to be written to."""
        from plumbfit.model.analysis import effects_table, tidy

        tables = {terms: tidy(self.fit, 0.95)} if terms else {}
        return tables | ({effects: effects_table(self.fit)} if effects else {})

    def print(self, as_json: bool) -> None:
        from plumbfit.report.results import result_values
        from plumbfit.report.summary import Summary

        if not as_json:
            print(Summary.of(self.fit).text(), *self.sections.values(), sep="\n\n")
            return
        values = result_values(self.fit)
        for name, section in self.sections.items():
            is_test = name == "test"
            values[name] = (
                {k: _strict(v) for k, v in asdict(section).items()}
                if is_test
                else section.to_dict()
            )
        print_json(values)


@dataclass
class ManyAnswers:
    """The same for many models, which have only their table."""

    fit: Family

    def tables(self, terms: str | None, effects: str | None) -> dict[str, Table]:
        from plumbfit.report.families import tidy

        refuse_flags({"--effects": effects}, OF_ONE_MODEL)
        return {terms: tidy(self.fit, 0.95)} if terms else {}

    def print(self, as_json: bool) -> None:
        from plumbfit.report.families import result_values, summary

        print_json(result_values(self.fit)) if as_json else print(summary(self.fit).text())


def answers_of(saved: Saved) -> Answers | ManyAnswers:
    from plumbfit.engine.fit import Fit

    return Answers(saved) if isinstance(saved, Fit) else ManyAnswers(saved)


def deliver(
    answers: Answers | ManyAnswers,
    output: str | None,
    effects: str | None,
    save: str | None,
    as_json: bool,
    with_effects: bool = True,
) -> None:
    """Write the tables and the model, and then print."""
    printing = beside_model(save, as_json)
    for path, table in answers.tables(output, effects).items():
        table.save(path)
    if save:
        save_model(answers.fit, save, with_effects)
    with printing:
        answers.print(as_json)
