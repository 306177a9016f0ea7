"""plumbfit fit"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from plumbfit.cli import common, guards
from plumbfit.errors import InputError, MissingExtraError, PlumbfitWarning
from plumbfit.words import quoted

if TYPE_CHECKING:
    from plumbfit.model.model import Model


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


def fit(
    arguments: Annotated[
        list[str],
        Argument(
            metavar="DATA... TARGET_OR_FORMULA",
            help=(
                "Files, patterns or - for standard input; then a column, or a formula such as 'y "
                "~ a + b'."
            ),
        ),
    ],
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
    method: Annotated[str | None, _option("NAME", "exact (the default), gd, sgd or tls.")] = None,
    intercept: Annotated[
        bool | None, Option("--intercept/--no-intercept", help="Whether to fit b. On by default.")
    ] = None,
    weights: Annotated[str | None, _option("COLUMN", "Precision weights.")] = None,
    frequencies: Annotated[
        str | None, _option("COLUMN", "How many identical rows each row stands for.")
    ] = None,
    cov: Annotated[
        str | None, _option("KIND", "Standard errors: classical, HC0, HC1, HC2 or HC3.")
    ] = None,
    cluster: Annotated[str | None, _option("COLUMN", "Cluster-robust standard errors.")] = None,
    penalty: Annotated[str | None, _option("NAME", "ridge, lasso or elastic-net.")] = None,
    alpha: Annotated[
        float | None, _option("A", "The penalty's strength. Cross-validated if left out.")
    ] = None,
    l1_ratio: Annotated[
        float | None, _option("R", "The lasso's share of an elastic net. 0.5 if left out.")
    ] = None,
    standardize: Annotated[
        bool | None,
        Option(
            "--standardize/--no-standardize",
            help="Penalise as if each column had standard deviation 1. On if --alpha is left out.",
        ),
    ] = None,
    positive: Annotated[
        bool, Option("--positive", help="Keep the coefficients non-negative.")
    ] = False,
    learning_rate: Annotated[
        float | None, _option("R", "For gd and sgd: follow the textbook rule at this rate.")
    ] = None,
    steps: Annotated[
        int | None, _option("N", "For gd and sgd: stop after this many steps.")
    ] = None,
    batch_size: Annotated[int | None, _option("N", "For sgd: rows in each batch.")] = None,
    seed: Annotated[int | None, _option("N", "For sgd: the random seed.")] = None,
    x_sd: Annotated[
        str | None,
        _option("SD", "For tls: the noise in x, as a number, one for each term, or a column."),
    ] = None,
    y_sd: Annotated[
        str | None, _option("SD", "For tls: the noise in y, as a number or a column.")
    ] = None,
    missing: common.Missing = None,
    encoding: common.Encoding = None,
    columns: common.Columns = None,
    sheet: common.Sheet = None,
    decimal: common.Decimal = None,
    dayfirst: common.Dayfirst = None,
    scheduler: Annotated[
        str | None, _option("ADDRESS", "Read and fit on this Dask cluster.")
    ] = None,
) -> None:
    """Fit a model to one or more files, and print its table."""
    import plumbfit as pf
    from plumbfit.sources.opening import OnCluster

    reading: dict[str, Any] = _given(
        missing=common.comma_separated(missing),
        encoding=encoding,
        columns=columns,
        sheet=sheet,
        decimal=decimal,
        dayfirst=dayfirst,
    )
    tuning = _given(
        learning_rate=learning_rate,
        steps=steps,
        batch_size=batch_size,
        seed=seed,
        x_sd=_noise(x_sd),
        y_sd=_noise(y_sd),
    )
    strength = _given(alpha=alpha, l1_ratio=l1_ratio, standardize=standardize)
    choices = _given(
        method=method,
        penalty=penalty,
        intercept=intercept,
        cov=cov,
        cluster=cluster,
        positive=positive or None,
    )
    if update and (changed := choices | tuning | strength):
        raise InputError(
            f"--update keeps the saved model's options, so leave out {_flag(min(changed))}."
        )
    if cov and cluster:
        raise InputError("--cluster gives its own standard errors (CR1), so leave out --cov.")
    destination = save or update
    with ExitStack() as stack:
        checks, earlier = [], None
        in_place = bool(update and destination and _is_same_file(update, destination))
        if update and in_place:
            stack.enter_context(guards.locked(update))
            checks.append(guards.watch([update]))  # for writers that take no lock
        if update:
            earlier = pf.load(update)
        paths, request = _split(arguments, earlier)
        if intercept and request and _drops_intercept(request):
            raise InputError(
                "--intercept asks for an intercept, but the formula for none. Keep one."
            )
        common.check_outputs([destination, plot, report], paths)
        common.check_outputs([plot, report], [update] if update else [])
        _check_pictures(paths, plot, report)
        if plot or report or scheduler:  # these open the files more than once
            checks.append(guards.watch(paths))
        data = OnCluster(paths) if scheduler else paths

        with _cluster(scheduler), common.progress_bar(), warnings.catch_warnings():
            if sys.stdout.isatty() and not as_json:  # the reader is about to see them as notes
                warnings.simplefilter("ignore", PlumbfitWarning)
            roles = _given(weights=weights, frequencies=frequencies)
            if earlier:
                model = earlier.update(data, **roles, **reading)
            else:
                choices["method"] = _method(method, tuning)
                choices["penalty"] = _penalty(penalty, strength)
                model = pf.fit(data, request, **roles, **choices, **reading)
            warnings.simplefilter("default", PlumbfitWarning)
            pictures = _pictures(model, data, reading, plot, report)
        for check_unchanged in checks:
            check_unchanged()
        for path, contents in pictures.items():
            common.write_file(path, contents)
        if save and not in_place:
            model.save(save)
        common.print_model(model, as_json)
        if update and in_place:
            # Last of all, so that a run that fails can be repeated without adding its rows twice.
            sys.stdout.flush()
            model.save(update)


def _is_same_file(one: str, other: str) -> bool:
    paths = [os.path.realpath(os.path.expanduser(path)) for path in (one, other)]
    return paths[0] == paths[1] and os.path.exists(paths[0])


def _drops_intercept(request: str) -> bool:
    from plumbfit.design.formula import is_formula, parse_formula

    return is_formula(request) and parse_formula(request).intercept is False


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _noise(text: str | None) -> Any:
    try:
        return text and [float(part) for part in text.split(",")]
    except ValueError:
        return text  # a column's name


def _split(arguments: list[str], earlier: Model | None) -> tuple[list[str], str | None]:
    """(paths, target or formula)."""
    if any(
        argument.strip() == "~" or argument == os.path.expanduser("~") for argument in arguments
    ):
        raise InputError('Put the formula between quotes, as in: plumbfit fit data.csv "y ~ a + b"')
    if earlier is None:
        if len(arguments) < 2 or (
            os.path.isfile(arguments[-1]) and "." in arguments[-1][-8:] and "~" not in arguments[-1]
        ):
            raise InputError(
                "After the files, name the target column or a formula, as in: plumbfit fit "
                "data.csv price"
            )
        return arguments[:-1], arguments[-1]
    from plumbfit.pipeline.inputs import names_own_target

    if len(arguments) > 1 and names_own_target(earlier._fitted.design, arguments[-1]):
        return arguments[:-1], None
    if "~" in arguments[-1][1:] and not os.path.exists(arguments[-1]):
        raise InputError("--update keeps the saved model's formula, so give only the files.")
    return arguments, None


def _configured(flag: str, kinds: dict[str, Any], name: str, settings: dict[str, Any]) -> Any:
    if name not in kinds:
        raise InputError(f"{flag} must be one of {', '.join(kinds)}, not {quoted(name)}.")
    for setting in settings.keys() - kinds[name].__dataclass_fields__.keys():
        takers = (other for other, kind in kinds.items() if setting in kind.__dataclass_fields__)
        raise InputError(f"{_flag(setting)} goes with {flag} {' or '.join(takers)}.")
    return kinds[name](**settings)


def _method(name: str | None, settings: dict[str, Any]) -> Any:
    from plumbfit.solvers.registry import METHODS

    return _configured("--method", METHODS, name or "exact", settings)


def _penalty(name: str | None, settings: dict[str, Any]) -> Any:
    from plumbfit.solvers.penalties import PENALTIES

    if name is None and settings:
        raise InputError(f"{_flag(min(settings))} goes with --penalty.")
    return name and _configured("--penalty", PENALTIES, name, settings)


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


def _check_pictures(paths: list[str], plot: str | None, report: str | None) -> None:
    from plumbfit.sources.opening import is_one_shot

    if (plot or report) and is_one_shot(paths):
        raise InputError(
            "--plot and --report read the rows a second time, so they need a file rather than a "
            "pipe."
        )
    if plot:
        from plumbfit.plots.style import picture_format

        picture_format(plot)


def _pictures(
    model: Model, data: Any, reading: dict[str, Any], plot: str | None, report: str | None
) -> dict[str, bytes]:
    """The contents of each picture file. Nothing is written until all of them are ready."""
    if not plot and not report:
        return {}
    from plumbfit.pipeline.options import checked_reading
    from plumbfit.plots import figures, rows, style
    from plumbfit.plots.report import report as report_page

    views, files = rows.gather_views(model, data, None, checked_reading(**reading)), {}
    if plot:
        figure = figures.panels(list(figures.diagnostics(model, views).values()))
        files[plot] = style.rendered(figure, style.picture_format(plot))
    if report:
        files[report] = report_page(model, views)
    return files
