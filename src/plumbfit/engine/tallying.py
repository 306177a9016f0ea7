"""The pass that every fit makes: from the rows to their tally."""

from functools import partial

from plumbfit.engine.encoding import Encoder
from plumbfit.engine.job import Job
from plumbfit.engine.plan import Plan
from plumbfit.engine.roles import log_weights
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import ALL_ROWS, RowCounts, Tally, merge_tallies
from plumbfit.moments.block import Block
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.moments.refinement import refined_moments
from plumbfit.moments.state import Moments, moments_by_key
from plumbfit.native.extended import Extended
from plumbfit.native.threads import do_all
from plumbfit.solvers.folds import deal
from plumbfit.sources.batch import Batch, Source

_NUMBERS_WITH_LEVELS = 2**24  # in one batch


def tally_in_place(
    job: Job, encoder: Encoder, may_refine: bool = False
) -> tuple[Tally, Extended | None] | None:
    """The same as `first_pass`, if the rows are complete and need no copy."""
    block = None if job.spec.folds else encoder.in_place(job.source)
    if block is None:
        return None
    refined = refined_moments(block, job.design.intercept) if may_refine else None
    try:
        moments, optimum = refined or (Moments.of(block, threaded=True), None)
    except NotFiniteError:
        return None  # batch by batch, then, to drop or report those rows
    return Tally({ALL_ROWS: moments}, RowCounts(block.rows)), optimum


def source_to_tally(job: Job) -> Source:
    """Each batch costs a merge of its absorbed levels, so few and large ones are quicker."""
    return job.source.coarser(_NUMBERS_WITH_LEVELS) if job.design.absorbed else job.source


def first_pass(job: Job, plan: Plan, encoder: Encoder) -> tuple[Tally, Extended | None]:
    """The tally and, if finding that has found it too, the optimum."""
    if found := tally_in_place(job, encoder, plan.may_refine):
        return found
    if plan.matrix_free:
        [batch] = job.source.whole(encoder.wanted())
        block, _, counts, *_ = encoder.encode(batch, trusting=False)
        return Tally({ALL_ROWS: Moments.of(block.dense_part())}, counts), None
    work = partial(tally_of_batch, encoder, job.spec)
    return source_to_tally(job).fold(encoder.wanted(), work, merge_tallies), None


def tally_of_batch(encoder: Encoder, spec: Spec, batch: Batch) -> Tally:
    return encoder.attempt(batch, lambda rows, _: tally_of_block(spec, rows.block, rows.counts))


def tally_of_block(spec: Spec, block: Block, counts: RowCounts | None = None) -> Tally:
    counts = counts or RowCounts(block.rows)
    counts.log_weights = log_weights(block.extras)
    if block.factors:
        from plumbfit.moments.level_sums import level_sums

        numbering = (keys.distinct for keys in block.factors)
        moments, *coded = do_all([partial(Moments.of, block), *numbering])
        return Tally({ALL_ROWS: moments}, counts, level_sums(block, coded).piled())
    if not spec.folds:
        return Tally({ALL_ROWS: Moments.of(block)}, counts)
    folds, counts.target_buckets = deal(block, spec.folds, spec.search_version)
    return Tally(moments_by_key(block, folds) or {ALL_ROWS: Moments.of(block)}, counts)
