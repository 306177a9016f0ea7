"""The route that every fit takes: a pass for the tally, then the method, then the covariance."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import cast

from plumbfit.design.base import Design, TermList
from plumbfit.design.matrix import matrix_design
from plumbfit.design.table import TableDesign
from plumbfit.engine.fit import Fit
from plumbfit.engine.job import Job, default_spec
from plumbfit.engine.lagging import Lagged, describe_lags
from plumbfit.engine.learning import learned_design
from plumbfit.engine.plan import Plan, make_plan
from plumbfit.engine.rows import SourceRows
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import ALL_ROWS, RowCounts, Tally, merge_tallies
from plumbfit.engine.tallying import first_pass
from plumbfit.errors import ConvergenceError
from plumbfit.inference.errors import from_known_noise
from plumbfit.moments.factor import Factor
from plumbfit.moments.operator import ScatterOperator
from plumbfit.moments.passes import NO_ROWS, Rows
from plumbfit.moments.precision import FLOAT64_PRECISION
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.sparse_scatter import SparseScatter
from plumbfit.moments.state import Moments
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended
from plumbfit.solvers.base import Problem, Solution, unfinished
from plumbfit.sources.spool import rereadable


def train(job: Job) -> Fit:
    plan = make_plan(job)
    if not plan.rereads:
        return train_prepared(job, plan)
    with prepared(job, plan) as ready:
        return train_prepared(ready, plan)


@contextmanager
def prepared(job: Job, plan: Plan) -> Iterator[Job]:
    """With its lags, knots and scales, and with rows that can be read as often as it needs."""
    with rereadable(job.source) if plan.rereads else nullcontext(job.source) as source:
        job = replace(job, source=source)
        if job.design.lags:
            _add_lags(job, cast(TableDesign, job.design))
        if plan.learns:
            job.design = learned_design(cast(TableDesign, job.design), job.source, job.encoder())
        yield job


def _add_lags(job: Job, design: TableDesign) -> None:
    job.source = Lagged(job.source, design, job.spec.roles)
    blueprint = replace(design.blueprint, step=job.source.history(job.encoder().wanted()).step)
    job.design = TableDesign(blueprint, blueprint.formula())


def add_origin(job: Job, counts: RowCounts) -> None:
    """Note where the rows came from, and what planning made of them."""
    if job.source.files:
        counts.add_files(job.source.files)
    if job.notes or job.source.notes:
        counts.notes = job.source.notes + job.notes + counts.notes
    if job.pruning and job.pruning.unmatched is not None:
        counts.unmatched = tuple(filter(job.pruning.unmatched.__contains__, counts.unmatched))


def check_counts(job: Job, counts: RowCounts) -> None:
    design = job.kept_design or job.design
    remedy = describe_lags(job.spec, design.blueprint.step) if design.lags else ""
    counts.check_has_rows(job.source.name, remedy)
    design.check_levels(counts.levels)


def check_factors(design: Design, tally: Tally) -> None:
    if tally.level_sums:
        from plumbfit.engine.effects import check_spellings

        check_spellings(design, tally.level_sums.summed())


def tallied(job: Job, plan: Plan) -> tuple[Tally, Rows, Extended | None]:
    """With the rows, and any optimum that the pass has found."""
    encoder = job.encoder()
    tally, optimum = first_pass(job, plan, encoder)
    rows = SourceRows(job, encoder, tally.counts)
    design = job.kept_design or job.design
    add_origin(job, tally.counts)
    if job.earlier:
        tally = merge_tallies([job.earlier, tally])
    check_counts(job, tally.counts)
    check_factors(design, tally)
    return tally, rows, optimum


def train_prepared(job: Job, plan: Plan) -> Fit:
    tally, rows, optimum = tallied(job, plan)
    design = job.kept_design or job.design
    return fit_of_tally(job.spec, design, tally, rows, plan.matrix_free, optimum)


def fit_of_tally(
    spec: Spec,
    design: Design,
    tally: Tally,
    rows: Rows = NO_ROWS,
    matrix_free: bool = False,
    optimum: Extended | None = None,
    factor: Factor | None = None,
) -> Fit:
    """Solve for one target. A descent that fails raises an error that holds its `Fit` so far."""
    terms = design.terms(tally.counts.levels)
    labels = terms.labels[-1:] if matrix_free else terms.labels
    reduction = None
    if design.is_reduced:
        from plumbfit.engine.reduction import Reduction

        reduction = Reduction(design, terms, tally)
    moments = reduction.moments if reduction else tally.merged()
    scatter = Scatter(moments, labels, design.intercept, optimum, factor)
    operator = SparseScatter(next(rows.blocks()), scatter) if matrix_free else scatter
    first_stage: tuple[float, ...] = ()
    if reduction:
        first_stage = reduction.first_stage(spec.covariance, rows)
        rows = reduction.changed(rows)

    def fit_of(solution: Solution) -> Fit:
        rmse = operator.rmse(operator.rss(solution.parameters)) if matrix_free else None
        return Fit(spec, design, terms, tally, scatter, solution, rmse, reduction, first_stage)

    try:
        return fit_of(_solve(spec, operator, terms, rows, tally, design))
    except ConvergenceError as error:
        if error.history is not None and not matrix_free:
            error.run = fit_of(unfinished(error.history))
        raise


def plain_fit(sums: Array, frame: Array, rows: int) -> Fit:
    """That of float64 arrays with no options, from their moments."""
    design = matrix_design(len(frame[0]) - 2, True)
    labels = design.terms({}).labels
    moments = Moments(sums, frame, labels, (FLOAT64_PRECISION,) * len(labels), rows)
    return fit_of_tally(default_spec(), design, Tally({ALL_ROWS: moments}, RowCounts(rows)))


def _solve(
    spec: Spec, operator: ScatterOperator, terms: TermList, rows: Rows, tally: Tally, design: Design
) -> Solution:
    folds = tally.folds(spec.search_version) if spec.cross_validates else None
    problem = Problem(
        operator, terms.names, rows, spec.penalty, spec.positive, folds, spec.is_weighted
    )
    solution = spec.method.solve(problem)
    if spec.covariance and solution.errors and problem.scatter.df_resid > 0:
        scores = spec.method.scores(problem, solution)
        solution.errors = spec.covariance.errors(scores, problem.scatter, rows, design.basis(terms))
    if spec.sd is not None:
        solution.chi2 = operator.data_rss(solution.parameters)
        solution.errors = solution.errors and from_known_noise(problem.scatter)
    return solution
