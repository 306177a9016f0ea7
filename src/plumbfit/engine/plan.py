"""Planning the passes over the rows, from what the source, method and covariance declare."""

from dataclasses import dataclass

from plumbfit.engine.job import Job
from plumbfit.errors import InputError
from plumbfit.moments.passes import Needs
from plumbfit.solvers.penalties import Ridge

SPARSE_MOMENT_TERMS = 2_000  # wider sparse input does without moments, if the method can


@dataclass(slots=True)
class Plan:
    rereads: bool  # the rows are needed after the first pass
    learns: bool  # knots or scales need passes before the moments
    matrix_free: bool  # the rows stand in for the terms' moments
    may_refine: bool  # only the optimum needs every digit, so wide data may take a shortcut


def make_plan(job: Job) -> Plan:
    spec = job.spec
    needs = spec.needs
    if job.source.distributed and needs == Needs.ORDERED_PASSES:
        raise InputError(
            f"{spec.method.title} steps through the rows in turn, so it cannot run on Dask. Use "
            'method="gd".'
        )
    learns = bool(job.design.learners) and job.earlier is None
    stands_alone = job.earlier is None and not job.updatable
    return Plan(
        bool(needs) or learns,
        learns,
        job.source.is_sparse and stands_alone and _can_be_matrix_free(job),
        not needs and spec.is_ordinary and stands_alone and len(job.design.targets) == 1,
    )


def _can_be_matrix_free(job: Job) -> bool:
    spec = job.spec
    is_quadratic = isinstance(spec.penalty, Ridge | None) and not spec.positive
    needs_matrix = spec.cross_validates or spec.covariance or not spec.method.matrix_free
    return job.design.width > SPARSE_MOMENT_TERMS and is_quadratic and not needs_matrix
