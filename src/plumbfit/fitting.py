"""`fit`: source, design, moments, solver, model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from plumbfit.errors import InputError
from plumbfit.model.model import Model, announced
from plumbfit.pipeline.inputs import Inputs, new_inputs
from plumbfit.pipeline.options import Options, checked_options, checked_reading
from plumbfit.pipeline.roles import split_roles
from plumbfit.pipeline.training import train, train_plain_arrays
from plumbfit.solvers.base import Method, checked_flag
from plumbfit.solvers.penalties import Penalty
from plumbfit.sources.alignment import check_alignment
from plumbfit.sources.opening import is_distributed, is_one_shot, with_columns


def fit(
    data: Any,
    y: Any = None,
    *,
    method: str | Method = "exact",
    intercept: bool = True,
    weights: Any = None,
    frequencies: Any = None,
    cov: str = "classical",
    cluster: Any = None,
    penalty: Penalty | str | None = None,
    positive: bool = False,
    missing: Any = None,
    encoding: str | None = None,
    columns: Any = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
) -> Model:
    """Fit y = Xw + b by least squares.

    `data` is an array X with an array `y`, or a table with a formula, a target's name or a series.
    A table is a path, a glob or list of paths, a pandas, Polars, Arrow or Dask table, a dict of
    columns, or an iterator of in-memory tables.

    Args:
        method: "exact", "gd", "sgd", "tls", or a configured `GradientDescent`, `SGD` or
            `TotalLeastSquares`.
        intercept: whether to fit b.
        weights: precision weights, as an array or a column's name. Weight 0 leaves a row out.
        frequencies: the same, but each row stands for that many identical rows.
        cov: "classical", or "HC0" to "HC3" for standard errors that allow unequal noise.
        cluster: an array or a column's name, for cluster-robust standard errors (CR1).
        penalty: `Ridge`, `Lasso` or `ElasticNet`.
        positive: keep the coefficients non-negative.
        missing: the cells that count as missing, in place of NA, ? and the like.
        encoding: of a text file, if it is not UTF-8.
        columns: names for a file that has no header.
        sheet: a worksheet's name or position.
        decimal, dayfirst: the decimal mark and the order of dates, where a file does not show them.

    Raises:
        InputError: the data, formula or options cannot be used as given.
        FitError: the method has no answer for this data.
    """
    unset = weights is frequencies is cluster is penalty is missing is columns is None
    unset = unset and encoding is sheet is decimal is None and dayfirst is None
    usual = intercept is True and positive is False and (method, cov) == ("exact", "classical")
    if unset and usual and (fitted := train_plain_arrays(data, y)):
        return announced(fitted)

    intercept = checked_flag(intercept, "intercept")
    options = checked_options(method, penalty, positive, cov, cluster is not None)
    reading = checked_reading(missing, encoding, columns, sheet, decimal, dayfirst)
    given = {"weights": weights, "frequencies": frequencies, "cluster": cluster}
    roles, arrays = split_roles(given | options.method.per_row(one_feature=False))
    options = options._replace(roles=roles, missing=reading.missing)
    _check_feasible(options, data)
    inputs = new_inputs(data, y, intercept, roles.values(), arrays, reading, options)
    inputs, options = _with_settings_per_row(inputs, options, [data, y, *arrays.values()])
    _check_feasible(options, data)
    options = options._replace(decimal_commas="," in (decimal, inputs.source.decimal))
    return announced(train(inputs, options))


def _with_settings_per_row(
    inputs: Inputs, options: Options, beside: list[Any]
) -> tuple[Inputs, Options]:
    """Move a method's arrays into the source. Only the design shows which are one per row."""
    names, arrays = split_roles(options.method.per_row(one_feature=inputs.design.width == 1))
    if not names:
        return inputs, options
    check_alignment([*beside, *arrays.values()])
    arrays = {name: array for name, array in arrays.items() if name not in inputs.source.names}
    method, roles = replace(options.method, **names), {**options.roles, **names}
    source = with_columns(inputs.source, arrays)
    return inputs._replace(source=source), options._replace(method=method, roles=roles)


def _check_feasible(options: Options, data: Any) -> None:
    need = options.second_pass()
    if need and is_one_shot(data):
        raise InputError(
            f"{need} needs a second pass over the rows, but an iterator or a pipe can be read "
            "only once. Pass a file, a table or a list of tables."
        )
    if options.method.steps_through_rows and is_distributed(data):
        raise InputError(
            f'{need} steps through the rows in turn, so it cannot run on Dask. Use method="gd".'
        )
