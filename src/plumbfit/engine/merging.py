"""One fit from several that were made on different rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from plumbfit.design.base import Design
from plumbfit.design.nesting import as_table_design
from plumbfit.design.table import TableDesign
from plumbfit.engine.fit import Fit
from plumbfit.engine.refitting import restated
from plumbfit.engine.spec import Spec
from plumbfit.engine.tally import RowCounts, Tally, merge_tallies
from plumbfit.engine.training import check_factors, fit_of_tally
from plumbfit.errors import InputError
from plumbfit.keywords import keywords_of
from plumbfit.notes import Note
from plumbfit.words import listed, quoted


def _options(spec: Spec) -> dict[str, Any]:
    options = {name: getattr(spec, name) for name in keywords_of(Spec)}
    options["method"] = spec.method.name, spec.method.settings()
    del options["where"], options["intercept"]  # which only picked the rows; which the design has
    return options | {"rules of cross-validation": spec.search_version if spec.folds else None}


def merged_spec(specs: Sequence[Spec]) -> Spec:
    first = _options(specs[0])
    for spec in specs[1:]:
        for name in (name for name, value in _options(spec).items() if value != first[name]):
            raise InputError(
                f"These models differ in their {name}, so they cannot be merged. Fit each with the "
                "same options."
            )
    is_alike = all(spec.where == specs[0].where for spec in specs)
    return specs[0] if is_alike else replace(specs[0], where=None)


def note_conditions(specs: Sequence[Spec], counts: RowCounts) -> None:
    if len({spec.where for spec in specs}) > 1:
        counts.excluded = 0
        text = "The merged parts differ in their where, so this model has none"
        counts.notes += (Note(f"{text}: an update or a check takes every row.", warns=True),)


def _structure(design: TableDesign) -> Any:
    """What the order of a formula's terms, and its spelling, do not change."""
    formula = design.blueprint.formula()
    parts = formula.terms, formula.instrumented, formula.instruments
    terms = [frozenset(map(frozenset, part)) for part in parts]
    factors = [[column.name for column in factor] for factor in formula.absorbed]
    return formula.targets, terms, frozenset(formula.offsets), factors, design.intercept


def check_same_model(first: Design, other: Design) -> None:
    ours, theirs = map(as_table_design, (first, other))
    if _structure(ours) != _structure(theirs) or first.target_names != other.target_names:
        formulas = (design.whole_formula or "" for design in (ours, theirs))
        columns = set(ours.inputs) ^ set(theirs.inputs)
        cause = f" Only one uses {listed(sorted(columns))}." if columns else ""
        raise InputError(
            f"Only models of one formula can be merged, and these have {listed(formulas)}.{cause}"
        )
    for name, kind in ours.blueprint.kinds.items():
        kinds = kind, theirs.blueprint.kinds.get(name, kind)
        units = [design.blueprint.units.get(name, "no unit") for design in (ours, theirs)]
        if kinds[0] != kinds[1] or units[0] != units[1]:
            raise InputError(
                f"These models read the column {quoted(name)} in different ways, "
                f"{listed(kinds if kinds[0] != kinds[1] else units)}, so they cannot be merged. "
                "Give it one type and one unit."
            )
    if ours.blueprint.every_level != theirs.blueprint.every_level and ours.categories:
        raise InputError("These models code their categories in different ways. Fit each anew.")
    for learner in ours.learners:
        if ours.learned[learner.spelled()] != theirs.learned[learner.spelled()]:
            raise InputError(
                f"Each model took the knots or the scale of {quoted(learner.title())} from its own "
                "rows, so they cannot be merged. Add the other rows with update, which keeps the "
                "first model's, or fit all the rows at once."
            )


def has_same_columns(one: Design, other: Design) -> bool:
    """For designs of the same model, whose terms may be in another order or centred elsewhere."""
    if one is other:
        return True
    pieces = [[piece.factors for piece in as_table_design(own).pieces] for own in (one, other)]
    return pieces[0] == pieces[1] and dict(one.centres) == dict(other.centres)


def restated_for(new: Design, old: Design, tally: Tally) -> Tally:
    if has_same_columns(new, old):
        return tally
    return restated(tally, as_table_design(old), as_table_design(new))


def merge_fits(fits: Sequence[Fit]) -> Fit:
    design = fits[0].design
    for fit in fits:
        fit.check_adds_rows("merged")
        check_same_model(design, fit.design)
    spec = merged_spec([fit.spec for fit in fits])
    tally = merge_tallies([restated_for(design, fit.design, fit.tally) for fit in fits])
    note_conditions([fit.spec for fit in fits], tally.counts)
    design.check_levels(tally.counts.levels)
    check_factors(design, tally)
    return fit_of_tally(spec, design, tally)
