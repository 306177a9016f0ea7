"""plumbfit fit"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from plumbfit.cli import common, guards, questions
from plumbfit.cli.common import text_option
from plumbfit.cli.extras import Extras
from plumbfit.cli.flags import METHOD_SETTINGS, PENALTY_SETTINGS, flag_of, given, with_flags
from plumbfit.cli.progress import progress_bar
from plumbfit.engine.spec import KEYWORDS, UPDATE_KEYWORDS
from plumbfit.errors import InputError, MissingExtraError
from plumbfit.moments.passes import CLUSTERS, GROUPS
from plumbfit.words import quoted

if TYPE_CHECKING:
    from plumbfit.engine.job import Job
    from plumbfit.store.file import Saved

_OF_MODELS = "needs a model, and --window gives a table. Write that with --output."
_FLAGS = KEYWORDS | METHOD_SETTINGS | PENALTY_SETTINGS
_ARGUMENTS = Argument(
    metavar="DATA... TARGET_OR_FORMULA",
    help="Files, folders, patterns or - for standard input; then a column, or 'y ~ a + b'.",
)


@with_flags(_FLAGS)
def fit(
    arguments: Annotated[list[str], _ARGUMENTS],
    query: common.QueryText = None,
    as_json: common.AsJson = False,
    save: Annotated[
        str | None,
        text_option(
            "MODEL",
            "Write the model to this JSON file, or - for standard output. It holds any "
            "absorbed levels' sums.",
        ),
    ] = None,
    plot: common.Plot = None,
    report: Annotated[
        str | None, text_option("FILE.html", "Write a page with the table and pictures.")
    ] = None,
    output: questions.Output = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="For --window: input columns to copy beside the results."),
    ] = None,
    effects: questions.Effects = None,
    no_effects: questions.NoEffects = False,
    test: questions.Tests = None,
    anova: questions.Anova = False,
    anova_kind: questions.AnovaKind = None,
    check: Annotated[
        bool, Option("--check", help="Test the assumptions, and give advice.")
    ] = False,
    partial: Annotated[
        list[str] | None, Option(metavar="TERM", help="Add this term's part to --plot or --report.")
    ] = None,
    animate: Annotated[str | None, text_option("FILE.gif", "Show a descent as it happens.")] = None,
    update: Annotated[
        str | None,
        text_option("MODEL", "Add these rows to a saved model, in place unless --save is given."),
    ] = None,
    scheduler: Annotated[
        str | None, text_option("ADDRESS", "Read and fit on this Dask cluster.")
    ] = None,
    **flags: Any,
) -> None:
    """Fit a model to one or more files, and print its table."""
    from plumbfit.sources.opening import OnCluster

    if update and (changed := given(flags, _FLAGS).keys() - UPDATE_KEYWORDS.keys()):
        raise InputError(
            f"--update keeps the saved model's options, so leave out {flag_of(min(changed))}."
        )
    if update == "-" and not save:
        raise InputError("A model from standard input has no file to update, so give --save too.")
    common.refuse_flags({"--scheduler": scheduler and query}, "reads files, so leave out --query.")
    printing = common.beside_model(save, as_json)
    destination = save or update
    in_place = bool(
        update and destination and destination != "-" and _is_same_file(update, destination)
    )
    if no_effects and (not save or in_place):
        raise InputError("--no-effects goes with --save, to a file that --update does not name.")
    with ExitStack() as stack:
        checks = []
        if update and in_place:
            stack.enter_context(guards.locked(update))
            checks.append(guards.watch([update]))  # for writers that take no lock
        earlier = common.read_saved(update) if update else None
        paths, request = _split(arguments, earlier)
        keywords = given(flags, KEYWORDS) if earlier else _keywords(flags, str(request))
        extras = Extras(plot, report, animate, check, partial or [])
        common.check_outputs([destination, output, effects, *extras.paths], paths)
        common.check_outputs([output, effects, *extras.paths], [update] if update else [])
        common.check_table_output(output)
        common.check_table_output(effects)
        if scheduler:  # a worker can tell less of whether a file has changed
            checks.append(guards.watch(paths))
        data = OnCluster(paths) if scheduler else common.rows_in(paths, query)
        of_one_model = {
            "--report": report, "--animate": animate, "--check": check, "--partial": partial,
            "--test": test, "--anova": anova or anova_kind, "--effects": effects,
            "--no-effects": no_effects,
        }  # fmt: skip
        answers: questions.Answers | questions.ManyAnswers
        # A bar would garble rows that are printed to the same terminal.
        prints_rows = bool(flags["window"]) and not output and sys.stdout.isatty()
        with _cluster(scheduler), progress_bar(not prints_rows):
            job = _job(earlier, data, request, keywords)
            if job.spec.window:
                from plumbfit.cli.many import fit_windows

                common.refuse_flags(of_one_model | {"--save": save}, _OF_MODELS)
                return fit_windows(job, output, keep, plot, as_json)
            common.refuse_flags({"--keep": keep}, "goes with --window.")
            if job.makes_many:
                from plumbfit.cli.many import fit_models

                common.refuse_flags(of_one_model, questions.OF_ONE_MODEL)
                answers, pictures = fit_models(job, earlier, plot)
            else:
                answers, pictures = extras.train(job)
                answers.ask(test, anova, anova_kind)
        result = answers.fit
        tables = answers.tables(output, effects)
        will_see_notes = not as_json and (save == "-" or sys.stdout.isatty())
        if not will_see_notes:
            result.warn()
        for check_unchanged in checks:
            check_unchanged()
        for path, contents in pictures.items():
            common.write_file(path, contents)
        for path, table in tables.items():
            table.save(path)
        if save and not in_place:
            common.save_model(result, save, not no_effects)
        with printing:
            answers.print(as_json)
        if update and in_place:
            # Last of all, so that a run that fails can be repeated without adding its rows twice.
            sys.stdout.flush()
            common.save_model(result, update)
    return None


def _job(earlier: Saved | None, data: Any, request: str | None, keywords: dict[str, Any]) -> Job:
    from plumbfit.engine.fit import Fit
    from plumbfit.engine.job import new_job, update_job

    if earlier is None:
        return new_job(data, request, keywords)
    if isinstance(earlier, Fit):
        return update_job(earlier, data, None, keywords)
    from plumbfit.engine.many.training import more_rows_for

    return more_rows_for(earlier, data, None, keywords)


def _is_same_file(one: str, other: str) -> bool:
    paths = [os.path.realpath(os.path.expanduser(path)) for path in (one, other)]
    return paths[0] == paths[1] and os.path.exists(paths[0])


def _split(arguments: list[str], earlier: Saved | None) -> tuple[list[str], str | None]:
    """(paths, target or formula)."""
    from plumbfit.design.matching import is_own_request
    from plumbfit.sources.files import is_address

    if any(word.strip() == "~" or word == os.path.expanduser("~") for word in arguments):
        raise InputError('Put the formula between quotes, as in: plumbfit fit data.csv "y ~ a + b"')
    first = arguments[0]
    if (
        not earlier
        and "~" in first[1:]
        and not is_address(first)
        and "~" not in arguments[-1][1:]
        and not os.path.exists(first)
    ):
        arguments = [*arguments[1:], first]  # the formula can come first too
    *paths, last = arguments
    if earlier is None:
        if not paths or (os.path.isfile(last) and "." in last[-8:] and "~" not in last):
            raise InputError(
                "After the files, name the target column or a formula, as in: plumbfit fit "
                "data.csv price"
            )
        return paths, last
    if paths and is_own_request(earlier.design, last):
        return paths, None
    if "~" in last[1:] and not os.path.exists(last):
        raise InputError("--update keeps the saved model's formula, so give only the files.")
    return arguments, None


def _keywords(flags: dict[str, Any], request: str) -> dict[str, Any]:
    """Those of a new fit, with each setting inside its method or penalty."""
    from plumbfit.design.formula.grammar import is_formula, parse_formula
    from plumbfit.solvers.penalties import PENALTIES
    from plumbfit.solvers.registry import METHODS

    # The library cannot tell these two from its defaults.
    if flags["cov"] and flags["cluster"]:
        raise InputError("--cluster gives its own standard errors (CR1), so leave out --cov.")
    formula = parse_formula(request) if flags["intercept"] and is_formula(request) else None
    if formula and (formula.intercept is False or formula.absorbed):
        raise InputError("--intercept asks for an intercept, but the formula for none. Keep one.")
    keywords = given(flags, KEYWORDS)
    for name, roles in ("cluster", CLUSTERS), ("by", GROUPS):
        if len(columns := flags[name] or ()) > min(len(set(columns)), len(roles)):
            raise InputError(f"--{name} takes up to {len(roles)} columns, each once.")
    implied = KEYWORDS["method"].default if flags["quantile"] is None else "quantile"
    method = flags["method"] or implied
    keywords["method"] = _configured("--method", METHODS, method, given(flags, METHOD_SETTINGS))
    settings = given(flags, PENALTY_SETTINGS)
    if flags["penalty"]:
        keywords["penalty"] = _configured("--penalty", PENALTIES, flags["penalty"], settings)
    elif settings:
        raise InputError(f"{flag_of(min(settings))} goes with --penalty.")
    return keywords


def _configured(flag: str, kinds: dict[str, Any], name: str, settings: dict[str, Any]) -> Any:
    if name not in kinds:
        raise InputError(f"{flag} must be one of {', '.join(kinds)}, not {quoted(name)}.")
    for setting in settings.keys() - kinds[name].__dataclass_fields__.keys():
        takers = [other for other, kind in kinds.items() if setting in kind.__dataclass_fields__]
        takers = [setting] if setting in takers else takers  # the median has no other quantile
        raise InputError(f"{flag_of(setting)} goes with {flag} {' or '.join(takers)}.")
    return kinds[name](**settings)


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise MissingExtraError.naming("dask", "--scheduler") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {quoted(address)}: {error}") from None
    with client:
        try:
            yield
        except KilledWorker as error:
            raise InputError(f"The cluster's workers died while fitting: {error}") from None
