"""plumbfit fit"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from plumbfit.cli import common, guards
from plumbfit.cli.flags import METHOD_SETTINGS, PENALTY_SETTINGS, flag_of, given, with_flags
from plumbfit.engine.spec import KEYWORDS, UPDATE_KEYWORDS
from plumbfit.errors import InputError, MissingExtraError
from plumbfit.words import quoted

if TYPE_CHECKING:
    from plumbfit.engine.fit import Fit
    from plumbfit.engine.job import Job

_FLAGS = KEYWORDS | METHOD_SETTINGS | PENALTY_SETTINGS
_ARGUMENTS = Argument(
    metavar="DATA... TARGET_OR_FORMULA",
    help="Files, patterns or - for standard input; then a column, or a formula like 'y ~ a + b'.",
)


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


@with_flags(_FLAGS)
def fit(
    arguments: Annotated[list[str], _ARGUMENTS],
    as_json: common.AsJson = False,
    save: Annotated[str | None, _option("MODEL", "Write the model to this JSON file.")] = None,
    plot: common.Plot = None,
    report: Annotated[
        str | None, _option("FILE.html", "Write a page with the table and pictures.")
    ] = None,
    update: Annotated[
        str | None,
        _option("MODEL", "Add these rows to a saved model, in place unless --save is given."),
    ] = None,
    scheduler: Annotated[
        str | None, _option("ADDRESS", "Read and fit on this Dask cluster.")
    ] = None,
    **flags: Any,
) -> None:
    """Fit a model to one or more files, and print its table."""
    from plumbfit.engine.job import new_job, update_job
    from plumbfit.sources.opening import OnCluster

    if update and (changed := given(flags, _FLAGS).keys() - UPDATE_KEYWORDS.keys()):
        raise InputError(
            f"--update keeps the saved model's options, so leave out {flag_of(min(changed))}."
        )
    destination = save or update
    in_place = bool(update and destination and _is_same_file(update, destination))
    with ExitStack() as stack:
        checks = []
        if update and in_place:
            stack.enter_context(guards.locked(update))
            checks.append(guards.watch([update]))  # for writers that take no lock
        earlier = common.read_model(update) if update else None
        paths, request = _split(arguments, earlier)
        keywords = given(flags, KEYWORDS) if earlier else _keywords(flags, str(request))
        common.check_outputs([destination, plot, report], paths)
        common.check_outputs([plot, report], [update] if update else [])
        if plot:
            from plumbfit.report.plots.style import picture_format

            picture_format(plot)
        if scheduler:  # a worker can tell less of whether a file has changed
            checks.append(guards.watch(paths))
        data = OnCluster(paths) if scheduler else paths
        with _cluster(scheduler), common.progress_bar():
            job = (
                update_job(earlier, data, None, keywords)
                if earlier
                else new_job(data, request, keywords)
            )
            result, pictures = _train(job, plot, report)
        if as_json or not sys.stdout.isatty():  # or else the reader is about to see them as notes
            result.warn()
        for check_unchanged in checks:
            check_unchanged()
        for path, contents in pictures.items():
            common.write_file(path, contents)
        if save and not in_place:
            common.save_model(result, save)
        common.print_fit(result, as_json)
        if update and in_place:
            # Last of all, so that a run that fails can be repeated without adding its rows twice.
            sys.stdout.flush()
            common.save_model(result, update)


def _is_same_file(one: str, other: str) -> bool:
    paths = [os.path.realpath(os.path.expanduser(path)) for path in (one, other)]
    return paths[0] == paths[1] and os.path.exists(paths[0])


def _split(arguments: list[str], earlier: Fit | None) -> tuple[list[str], str | None]:
    """(paths, target or formula)."""
    from plumbfit.design.matching import is_own_request

    if any(word.strip() == "~" or word == os.path.expanduser("~") for word in arguments):
        raise InputError('Put the formula between quotes, as in: plumbfit fit data.csv "y ~ a + b"')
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
    if flags["intercept"] and is_formula(request) and parse_formula(request).intercept is False:
        raise InputError("--intercept asks for an intercept, but the formula for none. Keep one.")
    keywords = given(flags, KEYWORDS)
    method = flags["method"] or KEYWORDS["method"].default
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
        takers = (other for other, kind in kinds.items() if setting in kind.__dataclass_fields__)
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


def _train(job: Job, plot: str | None, report: str | None) -> tuple[Fit, dict[str, bytes]]:
    """The fit, and the contents of each picture file. Nothing is written until all are ready."""
    from plumbfit.engine.encoding import Encoder
    from plumbfit.engine.training import train
    from plumbfit.sources.spool import rereadable

    if not plot and not report:
        return train(job)[0], {}
    from plumbfit.report.page import page
    from plumbfit.report.plots import figures, rows, style

    with rereadable(job.source) as source:
        [result] = train(replace(job, source=source))
        views = rows.gather_views(result, source, Encoder(job.design, job.spec.roles))
    files = {}
    if plot:
        figure = figures.panels(list(figures.diagnostics(result, views).values()))
        files[plot] = style.rendered(figure, style.picture_format(plot))
    if report:
        files[report] = page(result, views)
    return result, files
