"""What `fit` makes by reading the rows again: pictures, the report and the checks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from plumbfit.cli import common
from plumbfit.cli.questions import Answers
from plumbfit.errors import ConvergenceError, InputError
from plumbfit.words import quoted

if TYPE_CHECKING:
    from plumbfit.engine.fit import Fit
    from plumbfit.engine.job import Job


@dataclass
class Extras:
    plot: str | None
    report: str | None
    animate: str | None
    check: bool
    partial_terms: list[str]

    def __post_init__(self) -> None:
        if self.partial_terms and not (self.plot or self.report):
            raise InputError("--partial goes with --plot or --report.")
        if self.report == "-":
            raise InputError("--report writes a file, so give it a name, such as report.html.")
        if self.plot:
            from plumbfit.report.plots.style import picture_format

            picture_format(self.plot)
        if self.animate and not self.animate.lower().endswith(".gif"):
            raise InputError(
                f"--animate writes a GIF, so end the name {quoted(self.animate)} in .gif."
            )

    @property
    def paths(self) -> list[str | None]:
        return [self.plot, self.report, self.animate]

    def train(self, job: Job) -> tuple[Answers, dict[str, bytes]]:
        """With the contents of each file. A descent that fails has its pictures written here."""
        from plumbfit.engine.training import train
        from plumbfit.solvers.descent.base import Descent
        from plumbfit.sources.spool import rereadable

        if not any(self.paths) and not self.check:
            return Answers(train(job)), {}
        if self.animate and not isinstance(job.spec.method, Descent):
            raise InputError("--animate shows a descent, so it goes with --method gd or sgd.")
        if self.check and job.earlier:
            raise InputError("--check needs all the rows, and --update has only the new ones.")
        with rereadable(job.source) as source:
            job = replace(job, source=source)
            try:
                fit = train(job)
            except ConvergenceError as error:
                pictures = replace(self, report=None, check=False, partial_terms=[])
                for path, contents in (
                    pictures.made_from(error.run, job)[1].items() if error.run else ()
                ):
                    common.write_file(path, contents)
                raise
            return self.made_from(fit, job)

    def made_from(self, fit: Fit, job: Job) -> tuple[Answers, dict[str, bytes]]:
        from plumbfit.engine.checking import findings_in
        from plumbfit.engine.revisiting import own_rows
        from plumbfit.report.advice import check_table

        source, encoder = own_rows(job, fit)
        job = replace(job, source=source)
        answers = Answers(fit)
        checks = None
        if self.check or (self.report and not job.earlier):
            checks = check_table(fit, findings_in(fit, job.source, encoder))
        if self.check:
            answers.sections["check"] = checks
        if not any(self.paths):
            return answers, {}
        from matplotlib.figure import Figure

        from plumbfit.report.page import page
        from plumbfit.report.plots import animation, figures, style

        files = {}
        pictures = figures.diagnostics(fit, job.source, encoder) if self.plot or self.report else []
        for term in self.partial_terms:
            pictures.append(
                figures.drawing(fit, "partial", lambda: (job.source, encoder), term=term)
            )
        if self.plot:
            files[self.plot] = style.rendered(
                figures.panels(pictures), style.picture_format(self.plot)
            )
        if self.report:
            files[self.report] = page(fit, pictures, checks)
        if self.animate:
            draw = figures.drawing(fit, "animation", lambda: (job.source, encoder))
            files[self.animate] = animation.as_gif(
                draw(Figure(figures.WIDE_SIZE, layout="constrained"))
            )
        return answers, files
