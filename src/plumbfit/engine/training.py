"""The route that every fit takes: a pass for the tally, then the method, then the covariance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from plumbfit import limits
from plumbfit.design.base import Design, TermList
from plumbfit.design.table import TableDesign
from plumbfit.engine.effects import check_spellings
from plumbfit.engine.encoding import Encoded, Encoder
from plumbfit.engine.fit import Fit
from plumbfit.engine.job import Job
from plumbfit.engine.lagging import Lagged, describe_lags
from plumbfit.engine.learning import learned_design
from plumbfit.engine.plan import Plan, make_plan
from plumbfit.engine.reduction import reduction_of
from plumbfit.engine.roles import log_weights
from plumbfit.engine.rows import SourceRows
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import ALL_ROWS, RowCounts, Tally, merge_tallies
from plumbfit.errors import ConvergenceError
from plumbfit.inference.errors import CLASSICAL, Errors, from_known_noise
from plumbfit.inference.scores import Scores
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.moments.level_sums import add_level_sums, level_sums
from plumbfit.moments.operator import ScatterOperator
from plumbfit.moments.passes import Rows
from plumbfit.moments.piles import Pile
from plumbfit.moments.refinement import refined_moments
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.sparse_scatter import SparseScatter
from plumbfit.moments.state import Moments, moments_by_key
from plumbfit.native.extended import Extended
from plumbfit.native.threads import do_all
from plumbfit.solvers.base import Problem, Solution, unfinished
from plumbfit.solvers.folds import deal
from plumbfit.sources.batch import Batch
from plumbfit.sources.spool import rereadable

_NUMBERS_WITH_LEVELS = 2**24  # in one batch


def train(job: Job, spec_by_target: Sequence[Spec] = ()) -> list[Fit]:
    """One fit for each target. Their specs may differ from the job's in the penalty's strength."""
    plan = make_plan(job)
    if not plan.rereads:
        return _train(job, plan, spec_by_target)
    with rereadable(job.source) as source:
        job = replace(job, source=source)
        if job.design.lags:
            _add_lags(job, cast(TableDesign, job.design))
        if plan.learns:
            job.design = learned_design(cast(TableDesign, job.design), job.source, job.encoder())
        return _train(job, plan, spec_by_target)


def _add_lags(job: Job, design: TableDesign) -> None:
    job.source = Lagged(job.source, design, job.spec.roles)
    blueprint = replace(design.blueprint, step=job.source.history(job.encoder().wanted()).step)
    job.design = TableDesign(blueprint, blueprint.formula())


def _train(job: Job, plan: Plan, spec_by_target: Sequence[Spec]) -> list[Fit]:
    encoder = job.encoder()
    tally, optimum = _first_pass(job, plan, encoder)
    rows = SourceRows(job, encoder, tally.counts)
    design = job.earlier_design or job.design
    if job.source.files:
        tally.counts.add_files(job.source.files)
    if job.notes:
        tally.counts.notes = job.notes + tally.counts.notes
    if job.earlier:
        tally = merge_tallies([job.earlier, tally])
    remedy = describe_lags(job.spec, design.blueprint.step) if design.lags else ""
    tally.counts.check_has_rows(job.source.name, remedy)
    design.check_levels(tally.counts.levels)
    if tally.level_sums:
        check_spellings(design, tally.level_sums.summed())
    fits = []
    for number, target in enumerate(design.targets):
        spec = spec_by_target[number] if spec_by_target else job.spec
        terms = design.terms(tally.counts.levels, target)
        fits.append(fit_of_tally(spec, design, terms, tally, rows, plan.matrix_free, optimum))
    return fits


def fit_of_tally(
    spec: Spec,
    design: Design,
    terms: TermList,
    tally: Tally,
    rows: Rows,
    matrix_free: bool = False,
    optimum: Extended | None = None,
) -> Fit:
    """Solve for one target. A descent that fails raises an error that holds its `Fit` so far."""
    labels = terms.labels[-1:] if matrix_free else terms.labels
    reduction = reduction_of(design, terms, tally)
    scatter = Scatter(
        reduction.moments if reduction else tally.merged(), labels, design.intercept, optimum
    )
    operator = SparseScatter(next(rows.blocks()), scatter) if matrix_free else scatter
    first_stage: tuple[float, ...] = ()
    if reduction:
        rows = reduction.within(rows)
        if reduction.projection:
            first_stage = reduction.projection.first_stage_f(
                partial(_first_stage_errors, spec, rows)
            )
        rows = reduction.projected(rows)

    def fit_of(solution: Solution) -> Fit:
        rmse = operator.rmse(operator.rss(solution.parameters)) if matrix_free else None
        return Fit(spec, design, terms, tally, scatter, solution, rmse, reduction, first_stage)

    try:
        return fit_of(_solve(spec, operator, terms, rows, tally, design))
    except ConvergenceError as error:
        if error.history is not None and not matrix_free:
            error.run = fit_of(unfinished(error.history))
        raise


def _first_stage_errors(spec: Spec, rows: Rows, stage: Scatter) -> Errors:
    if not spec.covariance or stage.df_resid <= 0:
        return CLASSICAL
    return spec.covariance.errors(Scores(stage, stage.optimum()), stage, rows)


def _solve(
    spec: Spec, operator: ScatterOperator, terms: TermList, rows: Rows, tally: Tally, design: Design
) -> Solution:
    folds = tally.folds(spec.search_version) if spec.cross_validates else None
    problem = Problem(operator, terms.names, rows, spec.penalty, spec.positive, folds)
    solution = spec.method.solve(problem)
    if spec.covariance and solution.errors and problem.scatter.df_resid > 0:
        scores = spec.method.scores(problem, solution)
        solution.errors = spec.covariance.errors(scores, problem.scatter, rows, design.basis(terms))
    if spec.sd is not None:
        solution.chi2 = operator.data_rss(solution.parameters)
        solution.errors = solution.errors and from_known_noise(problem.scatter)
    return solution


def _first_pass(job: Job, plan: Plan, encoder: Encoder) -> tuple[Tally, Extended | None]:
    """The tally and, if finding that has found it too, the optimum."""
    if not plan.matrix_free:
        limits.check_terms(job.design.width + len(job.design.targets) - 1)
    if not job.spec.cross_validates and (block := encoder.in_place(job.source)):
        refined = refined_moments(block, job.design.intercept) if plan.may_refine else None
        try:
            moments, optimum = refined or (Moments.of(block, threaded=True), None)
            return Tally({ALL_ROWS: moments}, RowCounts(block.rows)), optimum
        except NotFiniteError:
            pass  # batch by batch, then, to drop or report those rows
    if plan.matrix_free:
        [batch] = job.source.whole(encoder.wanted())
        block, _, counts, _ = encoder.encode(batch, trusting=False)
        return Tally({ALL_ROWS: Moments.of(block.dense_part())}, counts), None
    work = partial(_tally_batch, encoder, job.spec)
    # Each batch costs a merge of its levels, so few and large ones are quicker.
    source = job.source.coarser(_NUMBERS_WITH_LEVELS) if job.design.absorbed else job.source
    return source.fold(encoder.wanted(), work, merge_tallies), None


def _tally_batch(encoder: Encoder, spec: Spec, batch: Batch) -> Tally:
    return encoder.attempt(batch, partial(_tally_block, spec))


def _tally_block(spec: Spec, encoded: Encoded, checked: bool) -> Tally:
    block, _, counts, _ = encoded
    counts.log_weights = log_weights(block.extras)
    if block.factors:
        moments, *coded = do_all(
            [partial(Moments.of, block), *(keys.distinct for keys in block.factors)]
        )
        return Tally({ALL_ROWS: moments}, counts, Pile([level_sums(block, coded)], add_level_sums))
    if not spec.cross_validates:
        return Tally({ALL_ROWS: Moments.of(block)}, counts)
    folds, counts.target_buckets = deal(block, spec.search_version)
    return Tally(moments_by_key(block, folds), counts)
