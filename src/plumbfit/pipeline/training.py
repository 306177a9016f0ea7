"""One pass for the moments, then the solver, then a second pass if the options need one."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from plumbfit import limits
from plumbfit.design.matrix import matrix_design
from plumbfit.design.table import TableDesign
from plumbfit.moments.block import Block
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.moments.scatter import OutOfRangeError, Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.pipeline import wide
from plumbfit.pipeline.census import Census, Tally, merge_tallies
from plumbfit.pipeline.encoding import Encoded, Encoder, SourceRows
from plumbfit.pipeline.fitted import Fitted
from plumbfit.pipeline.inputs import Inputs
from plumbfit.pipeline.options import Options
from plumbfit.pipeline.solving import solve
from plumbfit.pipeline.sparse import suits_iteration, train_sparse
from plumbfit.solvers.base import Solution
from plumbfit.solvers.folds import deal
from plumbfit.sources.batch import Batch, Source
from plumbfit.sources.columns import is_usable_in_place, precision_of

_DEFAULTS = Options()


def _tally(options: Options, encoded: Encoded, _: bool) -> Tally:
    if not options.cross_validates:
        return Tally((Moments.of(encoded.block),), encoded.census)
    folds, target_buckets = deal(encoded.block, options.search_version)
    return Tally(folds, encoded.census._replace(target_buckets=target_buckets))


def _tally_batch(encoder: Encoder, options: Options, batch: Batch) -> Tally:
    return encoder.attempt(batch, partial(_tally, options))


def first_pass(
    source: Source, encoder: Encoder, options: Options = _DEFAULTS, whole: Block | None = None
) -> Tally:
    """`whole` is all the rows in place, if they can be had so."""
    if whole is not None and not options.cross_validates:
        try:
            return Tally((Moments.of(whole, threaded=True),), Census(whole.rows))
        except NotFiniteError:
            pass  # batch by batch, then, to drop or report those rows
    return source.fold(encoder.wanted(), partial(_tally_batch, encoder, options), merge_tallies)


def train(inputs: Inputs, options: Options, earlier: Fitted | None = None) -> Fitted:
    """Fit the inputs, together with the rows that an `earlier` fit has seen."""
    source, design, notes = inputs
    encoder = Encoder(design, options.roles)
    if earlier is None and suits_iteration(source, options):
        return train_sparse(source, encoder, options)
    limits.check_terms(design.width)
    whole = encoder.in_place(source)
    ordinary = earlier is None and options.is_plain and options.cov == "classical"
    if ordinary and whole and (refined := wide.refined_fit(whole, design.intercept)):
        scatter, parameters = refined
        tally = Tally((scatter.moments,), Census(whole.rows, notes=notes))
        solution = Solution(parameters, (), "classical")
        return Fitted(design, options, tally, design.terms({}), scatter, solution)
    tally = first_pass(source, encoder, options, whole)
    if notes:
        tally = tally._replace(census=tally.census._replace(notes=notes + tally.census.notes))
    rows = SourceRows(source, encoder, tally.census)
    if earlier is not None:
        tally, design = merge_tallies([earlier.tally, tally]), earlier.design
    tally.census.check_has_rows(source.name)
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
    matching = y.ndim == 1 and 1 <= X.ndim <= 2 and len(X) == len(y)
    if not matching or X.size >= wide.NARROWEST * len(y):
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
