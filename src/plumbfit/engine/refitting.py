"""A smaller model on the same rows, from the moments alone."""

from dataclasses import replace

from plumbfit.design.nesting import as_table_design, formula_of, recipes, smaller_design
from plumbfit.design.table import TableDesign
from plumbfit.engine.fit import Fit
from plumbfit.engine.tally import Tally
from plumbfit.engine.training import fit_of_tally
from plumbfit.errors import InputError
from plumbfit.inference.selection import CRITERIA, MOST_EXHAUSTIVE, best_subset
from plumbfit.moments.mixing import mixed
from plumbfit.notes import Note
from plumbfit.words import listed


def _from_moments_alone(fit: Fit, cov: str | None, action: str) -> Fit:
    if cov is not None and str(cov).lower() != "classical":
        raise InputError(
            f'{action} has no rows to make robust errors from, so cov can only be "classical".'
        )
    classical = fit
    if fit.spec.covariance:
        classical = replace(fit, spec=replace(fit.spec, cov=None, cluster=None, lags=None))
    fit = fit if cov is None else classical
    if reader := fit.reader_of_rows():
        remedy = ', or settle for cov="classical" (--cov classical)' * (
            not classical.reader_of_rows()
        )
        raise InputError(
            f"{reader} needs the rows, and {action} has only their moments. Fit the rows "
            f"again{remedy}."
        )
    return fit


def restated(tally: Tally, old: TableDesign, new: TableDesign) -> Tally:
    """For a design whose columns are sums of multiples of the old one's."""
    columns = recipes(old, new, tally.merged().labels)
    levels = {category.name: tally.counts.levels[category.name] for category in new.categories}
    return Tally(
        {key: mixed(moments, columns) for key, moments in tally.moments.items()},
        replace(tally.counts, levels=levels),
        tally.level_sums and tally.level_sums.summed().mixed(columns).piled(),
    )


def refit(fit: Fit, formula: str, cov: str | None, notes: tuple[Note, ...] = ()) -> Fit:
    fit = _from_moments_alone(fit, cov, "refit")
    large = as_table_design(fit.design)
    small = smaller_design(large, formula, fit.spec.intercept)
    if fit.reduction and fit.design.absorbed:
        fit.reduction.check_has_effects()
    tally = restated(fit.tally, large, small)
    tally.counts.notes += notes
    return fit_of_tally(fit.spec, small, tally)


def select(fit: Fit, criterion: str, cov: str | None) -> Fit:
    if str(criterion).lower() not in CRITERIA:
        raise InputError(f"criterion must be one of {listed(CRITERIA)}, not {criterion!r}.")
    fit = _from_moments_alone(fit, cov, "select")
    if not fit.statistics.has_likelihood:
        raise InputError(
            "select compares the likelihoods of plain least squares fits, so it cannot take a "
            "penalty, positive=True, instruments or total least squares."
        )
    terms = fit.design.written_terms()
    chosen = best_subset(fit.grouped(every_level=True), criterion.lower(), fit.spec.sd is not None)
    search = "among all subsets" if len(terms) <= MOST_EXHAUSTIVE else "stepwise"
    note = Note(
        f"These terms were chosen {search} by {criterion.upper()}, on the same rows. So their "
        "p-values and intervals are optimistic."
    )
    formula = formula_of(as_table_design(fit.design), [terms[at].source for at in sorted(chosen)])
    return refit(fit, formula, None, (note,))
