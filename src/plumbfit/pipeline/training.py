"""One pass for the moments, then the solver, then a second pass if the options need one."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from plumbfit import limits
from plumbfit.design.base import TermList
from plumbfit.design.matrix import matrix_design
from plumbfit.design.table import TableDesign
from plumbfit.errors import FitError, InputError
from plumbfit.moments.block import TARGET, Block
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.moments.scatter import OutOfRangeError, Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.pipeline import wide
from plumbfit.pipeline.census import Census, Tally, merge_tallies
from plumbfit.pipeline.encoding import Encoded, Encoder, SourceRows
from plumbfit.pipeline.fitted import Fitted
from plumbfit.pipeline.inputs import Inputs
from plumbfit.pipeline.options import Options
from plumbfit.solvers.base import Problem, Solution
from plumbfit.solvers.cross_validation import fold_moments
from plumbfit.solvers.iterative import SparseScatter
from plumbfit.solvers.robust import with_robust_errors
from plumbfit.sources.batch import Batch, Source
from plumbfit.sources.columns import is_usable_in_place, precision_of

_DEFAULTS = Options()
SPARSE_MOMENT_TERMS = 2_000  # sparse input wider than this is solved iteratively


def _tally(in_folds: bool, encoded: Encoded, _: bool) -> Tally:
    return Tally(
        fold_moments(encoded.block) if in_folds else (Moments.of(encoded.block),), encoded.census
    )


def _tally_batch(encoder: Encoder, in_folds: bool, batch: Batch) -> Tally:
    return encoder.attempt(batch, partial(_tally, in_folds))


def first_pass(
    source: Source, encoder: Encoder, in_folds: bool = False, whole: Block | None = None
) -> Tally:
    """`whole` is all the rows in place, if they can be had so."""
    if whole is not None and not in_folds:
        try:
            return Tally((Moments.of(whole, threaded=True),), Census(whole.rows))
        except NotFiniteError:
            pass  # batch by batch, then, to drop or report those rows
    return source.fold(encoder.wanted(), partial(_tally_batch, encoder, in_folds), merge_tallies)


def train(inputs: Inputs, options: Options, earlier: Fitted | None = None) -> Fitted:
    """Fit the inputs, together with the rows that an `earlier` fit has seen."""
    source, design, notes = inputs
    encoder, fresh = Encoder(design, options.roles), earlier is None
    if (
        design.width > SPARSE_MOMENT_TERMS
        and fresh
        and _is_sparse(source)
        and _suits_iteration(options)
    ):
        return _train_sparse(source, encoder, options)
    limits.check_terms(design.width)
    whole = encoder.in_place(source)
    ordinary = fresh and options.is_plain and options.cov == "classical"
    if (
        design.width >= wide.NARROWEST
        and ordinary
        and whole
        and (refined := wide.refined_fit(whole, design.intercept))
    ):
        scatter, parameters = refined
        tally = Tally((scatter.moments,), Census(whole.rows, notes=notes))
        return Fitted(
            design, options, tally, design.terms({}), scatter, Solution(parameters, (), "classical")
        )
    tally = first_pass(source, encoder, options.cross_validates, whole)
    if notes:
        tally = tally._replace(census=tally.census._replace(notes=notes + tally.census.notes))
    rows = SourceRows(source, encoder, tally.census)
    if earlier is not None:
        tally, design = merge_tallies([earlier.tally, tally]), earlier.design
    check_has_rows(tally.census, source.name)
    for category in design.categories if isinstance(design, TableDesign) else ():
        if not category.explicit:
            tally.census.levels[category.name].check_plausible(category.name)
    terms = design.terms(tally.census.levels)
    scatter = Scatter(merge(tally.folds), terms.labels, design.intercept)
    return Fitted(
        design, options, tally, terms, scatter, solve(scatter, terms, rows, options, tally)
    )


def train_plain_arrays(X: Any, y: Any) -> Fitted | None:
    """The default fit of clean float arrays, skipping the layers that would outlast a small one.

    None for anything else, which `train` then fits or explains.
    """
    if not (type(X) is type(y) is np.ndarray and is_usable_in_place(X) and is_usable_in_place(y)):
        return None
    if (
        y.ndim != 1
        or not 1 <= X.ndim <= 2
        or not len(X) == len(y) > 0
        or X.size >= wide.NARROWEST * len(y)
    ):
        return None
    design = matrix_design(X.size // len(y), True)
    terms, precision = design.terms({}), (precision_of(X),) * design.width + (precision_of(y),)
    try:
        moments = Moments.of(Block(len(y), [X, y], terms.labels, precision), threaded=True)
        scatter = Scatter(moments, terms.labels, intercept=True)
        solution = Solution(scatter.optimum(), scatter.factor.dependent, "classical")
    except (NotFiniteError, OutOfRangeError):
        return None
    return Fitted(design, _DEFAULTS, Tally((moments,), Census(len(y))), terms, scatter, solution)


def solve(scatter: Scatter, terms: TermList, rows: Any, options: Options, tally: Tally) -> Solution:
    problem = Problem(scatter, terms.names, rows, options.penalty, options.positive, tally.folds)
    try:
        solution = options.method.solve(problem)
    except OutOfRangeError:
        raise FitError(
            "A coefficient is too large or too small for a float64. Rescale the columns."
        ) from None
    if options.cov != "classical" and solution.errors:
        return with_robust_errors(problem, solution, options.cov)
    return solution


def check_has_rows(census: Census, table: str) -> None:
    if census.kept:
        return
    if census.dropped:
        raise InputError(
            f"No rows are left to fit. {census.dropped_notice()} Leave out such columns, or fill "
            "them."
        )
    if census.weightless:
        raise InputError("All the weights are zero, so there are no rows to fit.")
    raise InputError(f"There are no rows to fit in {table}.")


def _is_sparse(source: Any) -> bool:
    return not isinstance(getattr(source, "features", np.zeros(0)), np.ndarray)


def _suits_iteration(options: Options) -> bool:
    penalty = options.penalty
    fixed_ridge = penalty is None or (penalty.name == "ridge" and penalty.alpha is not None)
    return (
        options.method.name in {"exact", "sgd"}
        and fixed_ridge
        and not options.positive
        and options.cov == "classical"
    )


def _train_sparse(source: Source, encoder: Encoder, options: Options) -> Fitted:
    design = encoder.design
    block, _, census = encoder.encode(next(source.whole(encoder.wanted())), trusting=False)
    check_has_rows(census, source.name)
    width = block.dense_width
    target = Block(
        block.rows,
        block.dense,
        block.labels[:width],
        block.precision[:width],
        weights=block.weights,
        extras=block.extras,
    )
    tally, terms = Tally((Moments.of(target),), census), design.terms({})
    scatter = SparseScatter(block, tally.folds[0], design.intercept)
    solution = solve(scatter, terms, SourceRows(source, encoder, census), options, tally)
    solution = solution._replace(
        figures={**solution.figures, "scaled_rss": scatter.rss(solution.parameters)}
    )
    return Fitted(
        design,
        options,
        tally,
        terms,
        Scatter(tally.folds[0], (TARGET,), design.intercept),
        solution,
    )
