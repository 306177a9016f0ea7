"""The pass that every fit makes: from the rows to their tally."""

from functools import partial

from plumbfit import limits
from plumbfit.engine.encoding import Encoded, Encoder
from plumbfit.engine.job import Job
from plumbfit.engine.plan import Plan
from plumbfit.engine.roles import log_weights
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import ALL_ROWS, RowCounts, Tally, merge_tallies
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.moments.refinement import refined_moments
from plumbfit.moments.state import Moments, moments_by_key
from plumbfit.native.extended import Extended
from plumbfit.native.threads import do_all
from plumbfit.solvers.folds import deal
from plumbfit.sources.batch import Batch

_NUMBERS_WITH_LEVELS = 2**24  # in one batch


def first_pass(job: Job, plan: Plan, encoder: Encoder) -> tuple[Tally, Extended | None]:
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
        from plumbfit.moments.level_sums import level_sums

        numbering = (keys.distinct for keys in block.factors)
        moments, *coded = do_all([partial(Moments.of, block), *numbering])
        return Tally({ALL_ROWS: moments}, counts, level_sums(block, coded).piled())
    if not spec.cross_validates:
        return Tally({ALL_ROWS: Moments.of(block)}, counts)
    folds, counts.target_buckets = deal(block, spec.search_version)
    return Tally(moments_by_key(block, folds), counts)
