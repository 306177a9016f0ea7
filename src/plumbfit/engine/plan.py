"""Planning the passes over the rows, from what the source, method and covariance declare."""

from dataclasses import dataclass

from plumbfit import limits
from plumbfit.design.base import Design
from plumbfit.engine.job import Job
from plumbfit.engine.spec import Spec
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
    if job.source.distributed and needs == Needs.ORDERED_PASSES and not spec.splits_rows:
        raise InputError(
            f"{spec.method.title} steps through the rows in turn, so it cannot run on Dask. Use "
            'method="gd".'
        )
    design = job.design
    if spec.window and len(design.targets) > 1:
        raise InputError("A table of windows has one target. Fit each on its own.")
    if spec.method.variants and len(design.targets) > 1:
        raise InputError("Several quantiles go with one target. Fit each target on its own.")
    if design.is_reduced or design.lags or spec.time is not None:
        _check_combination(spec, design)
    learns = bool(design.learners) and not job.adds_rows
    only_optimum = not needs and spec.is_ordinary and not design.is_reduced
    stands_alone = not job.adds_rows and not job.updatable
    matrix_free = job.source.is_sparse and stands_alone and _can_be_matrix_free(job)
    if not matrix_free:
        limits.check_terms(design.width)
    # Groups and windows keep their own rows, but a table of windows must know its levels first.
    rereads = bool(spec.window and design.categories) if spec.splits_rows else bool(needs)
    rereads = rereads or (spec.by is not None and len(design.targets) > 1)
    return Plan(
        rereads or learns or bool(design.lags), learns, matrix_free, only_optimum and stands_alone
    )


def _check_combination(spec: Spec, design: Design) -> None:
    cov = spec.cov
    pairs_rows = design.lags or (cov and cov.uses_time)
    if spec.window and spec.panel is not None and not pairs_rows:
        raise InputError("For a window within each unit, name the units with by=, not panel=.")
    if spec.time is not None and not pairs_rows and not spec.window:
        raise InputError(
            'time and panel serve window, lag, diff, cov="HAC" and cov="DK", and this fit has none '
            "of them. To absorb a unit's effects, write y ~ x | unit."
        )
    if design.lags and spec.time is None and spec.by is not None:
        raise InputError(
            "With by, the row before may be another group's. Name each row's period with time=, "
            "for the lags."
        )
    if design.lags and spec.time is None and (spec.where or spec.frequencies):
        raise InputError(
            "With where or frequencies, the row before may not be the period before. Name each "
            "row's period with time=, for the lags."
        )
    has_units = any(not each.date_part for factor in design.absorbed for each in factor)
    if design.lags and spec.time is None and has_units:
        raise InputError(
            "With absorbed factors, the row before may be another unit's. Name each row's period "
            "with time=, and its unit with panel=, for the lags."
        )
    if design.is_instrumented and not spec.is_ordinary:
        raise InputError(
            'Two-stage least squares is defined for method="exact", with no penalty and without '
            "positive=True."
        )
    if design.is_instrumented and spec.validate:
        raise InputError(
            "Two-stage least squares does not aim to predict, so it has no held-out error. Leave "
            "out validate."
        )
    if design.absorbed and spec.method.resists_outliers:
        raise InputError(
            f"{spec.method.title} cannot absorb effects, since those are means. Write the factors "
            "as C(...), or fit each level on its own with by=."
        )
    if design.absorbed and spec.method.per_row(one_feature=False):
        raise InputError(
            "With noise for each row, the weights change as the fit does, so effects cannot be "
            "absorbed. Give one x_sd and one y_sd."
        )
    if len(design.absorbed) > 1 and cov and cov.uses_leverage:
        raise InputError(
            f"{cov.name} needs each row's leverage, which is known with one absorbed factor only. "
            'Use cov="HC1" or cluster=, or write the smaller factors as C(...).'
        )


def _can_be_matrix_free(job: Job) -> bool:
    spec = job.spec
    is_quadratic = isinstance(spec.penalty, Ridge | None) and not spec.positive
    needs_matrix = spec.folds or spec.splits_rows or spec.covariance or not spec.method.matrix_free
    return job.design.width > SPARSE_MOMENT_TERMS and is_quadratic and not needs_matrix
