"""Fitting a sparse matrix that is too wide for the moments."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from plumbfit.moments.block import NO_SPARSE, TARGET
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments
from plumbfit.pipeline.census import Tally
from plumbfit.pipeline.encoding import Encoder, SourceRows
from plumbfit.pipeline.fitted import Fitted
from plumbfit.pipeline.options import Options
from plumbfit.pipeline.solving import solve
from plumbfit.solvers.iterative import SparseScatter
from plumbfit.sources.batch import Source
from plumbfit.sources.matrix import Matrices

SPARSE_MOMENT_TERMS = 2_000  # sparse input wider than this is solved iteratively


def suits_iteration(source: Source, options: Options) -> bool:
    if not isinstance(source, Matrices) or isinstance(source.features, np.ndarray):
        return False
    penalty, method = options.penalty, options.method.name
    fixed_ridge = penalty is None or (penalty.name == "ridge" and penalty.alpha is not None)
    simple = fixed_ridge and not options.positive and options.cov == "classical"
    return source.width > SPARSE_MOMENT_TERMS and simple and method in {"exact", "sgd"}


def train_sparse(source: Source, encoder: Encoder, options: Options) -> Fitted:
    """The result keeps the moments of the target alone, and its own residual sum of squares."""
    design = encoder.design
    block, _, census = encoder.encode(next(source.whole(encoder.wanted())), trusting=False)
    census.check_has_rows(source.name)
    labels, precision = block.labels[: block.dense_width], block.precision[: block.dense_width]
    moments = Moments.of(replace(block, labels=labels, precision=precision, sparse=NO_SPARSE))
    tally, terms = Tally((moments,), census), design.terms({})
    scatter = SparseScatter(block, moments, design.intercept)
    solution = solve(scatter, terms, SourceRows(source, encoder, census), options, tally)
    figures = {**solution.figures, "scaled_rss": scatter.rss(solution.parameters)}
    solution = solution._replace(figures=figures)
    if not options.shrinks and not getattr(options.method, "start", None):
        empty = (scatter.diagonal == 0) & (scatter.mean.high == 0)
        solution = solution._replace(dependent=tuple(np.flatnonzero(empty[:-1]).tolist()))
    target = Scatter(moments, (TARGET,), design.intercept)
    return Fitted(design, options, tally, terms, target, solution)
