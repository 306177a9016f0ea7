"""One pass for the moments, then the solver, then a second pass if the options need one."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from plumbfit import limits
from plumbfit.design.base import TermList
from plumbfit.design.table import TableDesign
from plumbfit.errors import FitError, InputError
from plumbfit.moments.block import TARGET, Block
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

SPARSE_MOMENT_TERMS = 2_000  # sparse input wider than this is solved iteratively


def _tally(in_folds: bool, encoded: Encoded, _: bool) -> Tally:
    return Tally(
        fold_moments(encoded.block) if in_folds else (Moments.of(encoded.block),), encoded.census
    )


def _tally_batch(encoder: Encoder, in_folds: bool, batch: Batch) -> Tally:
    return encoder.attempt(batch, partial(_tally, in_folds))


def first_pass(source: Source, encoder: Encoder, in_folds: bool = False) -> Tally:
    return source.fold(encoder.wanted(), partial(_tally_batch, encoder, in_folds), merge_tallies)


def train(inputs: Inputs, options: Options, earlier: Fitted | None = None) -> Fitted:
    """Fit the inputs, together with the rows that an `earlier` fit has seen."""
    source, design, notes = inputs
    encoder = Encoder(design, options.roles)
    width = design.width
    if earlier is None and source.in_memory:
        if width > SPARSE_MOMENT_TERMS and _is_sparse(source) and _suits_iteration(options):
            return _train_sparse(source, encoder, options)
        if (
            width >= wide.NARROWEST
            and options.is_plain
            and not options.roles
            and options.cov == "classical"
        ):
            limits.check_terms(width)
            if refined := wide.refined_fit(source, encoder):
                tally, scatter, parameters = refined
                tally = tally._replace(census=tally.census._replace(notes=notes))
                return Fitted(
                    design,
                    options,
                    tally,
                    design.terms({}),
                    scatter,
                    Solution(parameters, (), "classical"),
                )
    limits.check_terms(width)
    tally = first_pass(source, encoder, options.cross_validates)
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
