"""The fits of a method with several variants, which share their passes."""

from dataclasses import replace

from plumbfit.design.base import Design
from plumbfit.engine.fit import Fit
from plumbfit.engine.many.fits import Outcome
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import Tally
from plumbfit.errors import FitError, InputError
from plumbfit.moments.passes import Rows
from plumbfit.moments.scatter import Scatter
from plumbfit.solvers.base import Problem


def outcomes_by_variant(spec: Spec, design: Design, tally: Tally, rows: Rows) -> list[Outcome]:
    methods = spec.method.variants.values()
    try:
        tally.counts.check_has_rows("this group")
        terms = design.terms(tally.counts.levels)
        scatter = Scatter(tally.merged(), terms.labels, design.intercept)
        problem = Problem(scatter, terms.names, rows, is_weighted=spec.is_weighted)
        solutions = spec.method.solve_variants(problem)
    except (FitError, InputError) as error:
        return [error.with_traceback(None)] * len(methods)
    return [
        Fit(replace(spec, method=method), design, terms, tally, scatter, solution)
        for method, solution in zip(methods, solutions, strict=True)
    ]
