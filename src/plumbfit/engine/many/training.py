"""The route of many fits: a pass for their tallies, which may add to earlier ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from plumbfit.engine.job import Job, job_of_more_rows
from plumbfit.engine.many.by_group import fits_by_group
from plumbfit.engine.many.by_target import fits_by_target, jobs_by_target
from plumbfit.engine.many.by_variant import outcomes_by_variant
from plumbfit.engine.many.family import Family
from plumbfit.engine.many.fits import Solved
from plumbfit.engine.many.groups import Groups, key_titles
from plumbfit.engine.many.merging import merge_families
from plumbfit.engine.plan import make_plan
from plumbfit.engine.training import check_counts, prepared, tallied
from plumbfit.moments.passes import chained


def _family_of_rows(job: Job) -> Family:
    plan = make_plan(job)
    with prepared(job, plan) as job:
        design = job.kept_design or job.design
        if job.spec.by is None and job.spec.method.variants:
            tally, rows, _ = tallied(job, plan)
            outcomes = outcomes_by_variant(job.spec, design, tally, rows)
            return Family(
                job.spec, design, None, [Solved(job.spec, design, tally.counts, outcomes)]
            )
        if job.spec.by is None:
            return Family(job.spec, design, None, [fits_by_target(job, plan)])
        keys, parts = zip(*map(fits_by_group, jobs_by_target(job)), strict=True)
        groups = Groups(keys[0], key_titles(job.encoder().roles))
        return Family(job.spec, design, groups, chained(list(parts)))


def more_rows_for(earlier: Family, data: Any, y: Any, keywords: Mapping[str, Any]) -> Job:
    earlier.check_adds_rows("updated")
    return job_of_more_rows(earlier.spec, earlier.design, data, y, keywords)


def train_many(job: Job, earlier: Family | None = None) -> Family:
    family = _family_of_rows(job)
    if earlier:
        family = merge_families([earlier, family], replace(job.spec, by=earlier.spec.by))
    check_counts(job, max((part.counts for part in family.parts), key=lambda counts: counts.kept))
    if family.outline.failed.all():  # which is the fault of an option, or of all the rows
        raise cast(Exception, family.outcome(0))
    return family
