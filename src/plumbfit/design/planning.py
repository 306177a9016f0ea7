"""Making a table's design from a formula and a look at the first rows."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from plumbfit import limits
from plumbfit.design.blueprint import Blueprint
from plumbfit.design.formula.evaluation import rounded
from plumbfit.design.formula.grammar import (
    Formula,
    columns_of,
    constants_beside,
    is_formula,
    parse_formula,
)
from plumbfit.design.formula.hints import stata_hint
from plumbfit.design.polynomials import choose_centre
from plumbfit.design.table import TableDesign
from plumbfit.errors import InputError
from plumbfit.notes import Note
from plumbfit.sources.batch import HEAD_ROWS, Batch, Source, Wanted
from plumbfit.sources.cells.meaning import (
    Kind,
    distinct_cells,
    kind_of,
    present_cells,
    read_numbers,
)
from plumbfit.sources.cells.numerals import parse_numeral
from plumbfit.sources.cells.spellings import unit_name
from plumbfit.sources.columns import (
    DURATION,
    Coded,
    Column,
    Numbers,
    Text,
    Unread,
    is_arrow_text,
    is_usable_in_place,
    to_column,
)
from plumbfit.sources.names import find_columns, loose, tidy
from plumbfit.words import quoted

ALL_OTHERS = "~ ."
_CELLS_FOR_A_UNIT = 200
_UNNAMED = re.compile(r"(Unnamed: \d+|__index_level_\d+__|__null_dask_index__)?")


class Profile(NamedTuple):
    """What the first rows show of a column."""

    kind: Kind | None  # None if every cell is missing
    unit: str = ""
    useless: str = ""  # why a dot should leave it out
    note: str = ""


_PLAIN_NUMBERS = Profile("number")


def names_in(request: str) -> tuple[str, ...]:
    """The column names that a formula or a bare target spells out."""
    with suppress(InputError):
        return parse_formula(request if is_formula(request) else request + ALL_OTHERS).mentioned
    return ()


def _split(request: str, names: Sequence[str]) -> tuple[str, str | None]:
    """(formula text, target), where a bare target stands on every other column."""
    known = set(map(loose, names))
    if loose(request) not in known:
        if is_formula(request):
            return request, None
        if (inner := names_in(request)) and known.issuperset(map(loose, inner)):  # as in log(y)
            return f"{request} {ALL_OTHERS}", None
        if len(words := request.split()) > 1 and known.issuperset(map(loose, words)):
            raise InputError(f"Write that as a formula: {words[0]} ~ {' + '.join(words[1:])}")
    return ALL_OTHERS, tidy(request)


def plan_design(
    table: Source,
    request: str,
    intercept: bool,
    reserved: Collection[str],
    select: Callable[[Batch], Batch],
    selected_by: Wanted,
    centre: bool,
    every_level: bool,
) -> tuple[TableDesign, list[Note]]:
    """The design for a formula or a bare target, with notes.

    A dot skips `reserved` columns. `select` picks the rows to fit, by the columns `selected_by`.
    """
    text, target = _split(request, table.names)
    constants = constants_beside(text, table.names)
    formula = parse_formula(text, (), target, constants)
    _check_spelling(text, formula, table.names)
    if formula.intercept and not intercept and not formula.absorbed:
        raise InputError(
            "The formula's 1 asks for an intercept, but the options for none. Keep one."
        )
    positions = find_columns(table.names, [*formula.mentioned, *reserved], table.name)
    dot: list[str] = []
    if formula.has_dot:
        others = *formula.absorbed, *formula.instrumented, *formula.instruments
        apart = columns_of([(*formula.targets, *formula.offsets), *others])
        taken = {positions[name] for name in [*apart, *reserved] if name not in formula.lags}
        spelled = {position: name for name, position in positions.items()}
        dot = [
            spelled.get(at, name)
            for at, name in enumerate(table.names)
            if at not in taken and name not in table.index_names
        ]
        limits.check_terms(len(dot))
        formula = parse_formula(text, tuple(dot), target, constants)
    wanted = dict.fromkeys(_sources(formula).values(), False)
    table.expect([*positions, *wanted, *selected_by])
    profiles = table.inspect(
        wanted, _profile_columns, types_suffice=not any(map(_UNNAMED.fullmatch, wanted))
    )
    unseen = {name: False for name, profile in profiles.items() if profile.kind is None}
    if unseen and table.rereadable:
        profiles |= table.fold(unseen, _profile_batch, _first_seen)

    if formula.has_dot and not any(profile.kind for profile in profiles.values()):
        raise InputError(f"There are no rows to fit in {table.name}.")
    left_out = {
        name: profiles[name].useless
        for name in dot
        if name not in formula.mentioned and name in profiles
    }
    notes = [
        Note(f"Left out the column {quoted(name)}: {why}.", warns=True)
        for name, why in left_out.items()
        if why
    ]
    if notes:
        dot = [name for name in dot if not left_out.get(name)]
        formula = parse_formula(text, tuple(dot), target, constants)
    if formula.has_dot and not formula.terms and not formula.instrumented:
        problem = f"{table.name} has no other column to fit the target on."
        raise InputError(" ".join([problem, *(note.text for note in notes)]))
    profiles = {name: profiles[own] for name, own in _sources(formula).items()}
    factors: dict[str, Kind] = dict.fromkeys(columns_of(formula.absorbed), "category")
    has_intercept = intercept and formula.intercept is not False and not formula.absorbed
    blueprint = Blueprint(
        text, target, tuple(dot), has_intercept,
        factors | {name: profile.kind or "number" for name, profile in profiles.items()},
        {name: profile.unit for name, profile in profiles.items() if profile.unit},
        {}, every_level, constants,
        lags={name: lag for name, lag in formula.lags.items() if name in profiles},
    )  # fmt: skip
    design = TableDesign(blueprint, formula)
    design.check_has_parameters()
    design.check_comparisons()
    explicit = {category.column for category in design.categories if category.explicit}
    notes += [
        Note(f"Column {quoted(name)} {profile.note}.")
        for name, profile in profiles.items()
        if profile.note and name not in explicit and name not in formula.lags
    ]
    plain = {term[0].title() for term in formula.terms if len(term) == 1}
    if both := [own[0].name for own in formula.absorbed if len(own) == 1 and own[0].name in plain]:
        text = f"{quoted(both[0])} is a term, and is absorbed too. If the bar was meant to start"
        notes.append(Note(f"{text} a list of instruments, write y ~ x | d ~ z.", warns=True))
    if centre and design.families:
        own = {
            n: text for n, text in design.wanted(with_target=True).items() if n not in design.lags
        }
        wanted = {**selected_by, **own}
        centres = table.inspect(wanted, partial(_centres, design, select), types_suffice=False)
        design = TableDesign(replace(blueprint, centres=centres), formula)
    return design, notes


def _check_spelling(text: str, formula: Formula, names: Sequence[str]) -> None:
    for name in formula.mentioned:
        if "." in name and (hint := stata_hint(name)) and name not in names and hint[0] in names:
            raise InputError(f"{quoted(name)} is Stata's spelling. {hint[1]}")
    unticked = re.sub(r"`[^`]*`", "", text)
    for name in (name for name in names if re.fullmatch(r"\w+(-\w+)+", name)):
        if re.search(rf"(?<![\w(]){re.escape(name)}(?!\w)", unticked):
            raise InputError(
                f"{quoted(name)} is a column, but a formula reads its hyphen as a minus. Write "
                f"`{name}`."
            )


def _sources(formula: Formula) -> dict[str, str]:
    """For each column whose kind matters, and each that a lag is of: the table's own column."""
    lags = formula.lags
    own = {name: lags[name].column if name in lags else name for name in formula.read_as_values()}
    return own | {name: name for name in own.values()}


def _profile_columns(head: list[Batch]) -> dict[str, Profile]:
    return {name: _profile(name, head) for name in head[0].raw}


def _profile_batch(batch: Batch) -> dict[str, Profile]:
    profiles = _profile_columns([batch])
    return {
        name: profile if profile.kind else Profile(None, useless="it has no values")
        for name, profile in profiles.items()
    }


def _first_seen(parts: list[dict[str, Profile]]) -> dict[str, Profile]:
    return {
        name: next((p[name] for p in parts if p[name].kind), parts[0][name]) for name in parts[0]
    }


def _profile(name: str, head: list[Batch]) -> Profile:
    raw = head[0].raw[name]
    if is_usable_in_place(raw) and len(raw) and raw[0] == raw[0] and not _UNNAMED.fullmatch(name):
        return _PLAIN_NUMBERS
    if isinstance(raw, Coded):  # an age whose one label is "89 or older" is a number
        columns = (batch.raw[name] for batch in head)
        labels = {label for own in columns if isinstance(own, Coded) for label in own.labels}
        return _PLAIN_NUMBERS if len(labels) > 2 * raw.named else Profile("category")
    counts: Counter[str] = Counter()
    batches = [batch for batch in head if batch.rows] or head[:1]
    for batch in batches:
        column = _first_cells(batch, name)
        if isinstance(column, Numbers):
            if not batch.rows or not np.isnan(column.values[0]) or not column.missing().all():
                return Profile(
                    "time" if column.is_time else "number", column.unit, _row_numbers(name, batch)
                )
        elif column.categorical:
            return Profile("category")
        else:
            counts.update(dict(zip(column.labels, column.counts().tolist(), strict=True)))
    counts = +counts
    return _profile_text(name, counts, batches[0]) if counts else Profile(None)


def _first_cells(batch: Batch, name: str) -> Column:
    """The column with its markers made missing. Of Arrow's text, the first rows will do."""
    raw = batch.raw[name]
    text = raw.text if isinstance(raw, Unread) else raw
    if is_arrow_text(text) and len(text) > HEAD_ROWS:
        first = present_cells(cast(Text, to_column(text[:HEAD_ROWS])), batch)
        if first.labels:
            return first
    column = batch.column(name)
    return present_cells(column, batch) if isinstance(column, Text) else column


def _profile_text(name: str, counts: Counter[str], batch: Batch) -> Profile:
    in_sheet = batch.conventions.is_sheet
    reading = batch.conventions.reading
    kind = kind_of(counts, in_sheet, reading)
    if kind == "category":
        rows = counts.total()
        distinct = len(counts)
        named = distinct == rows > 3 or (2 * distinct > rows and distinct > 10)
        useless = "nearly every row has its own label, like an identifier" if named else ""
        note = ""
        least = min(counts)
        if not in_sheet and parse_numeral(least) and kind_of(counts, True, reading) == "number":
            note = (
                f"holds text such as {quoted(least)}, so it is a category; for a slope, "
                "convert it to numbers"
            )
        return Profile(kind, useless=useless, note=note)
    cells = distinct_cells(dict(islice(counts.items(), _CELLS_FOR_A_UNIT)), reading)
    if kind == "time":
        clocks = any(form.clock_fields for form in cells.instants.forms if form)
        return Profile(kind, DURATION if clocks else "")
    numerals = cells.numerals
    units = Counter(n.unit for code in numerals.shapes.codes if (n := numerals.parsed[code]))
    unit = unit_name(max(units, key=units.__getitem__, default=""), reading.percent)
    note = f"was read as numbers in {quoted(unit)}" if unit else ""
    if not note and not in_sheet:
        note = "holds text that was read as numbers; C(...) would make it a category"
    return Profile(kind, unit, _row_numbers(name, batch), note)


def _row_numbers(name: str, batch: Batch) -> str:
    if _UNNAMED.fullmatch(name):
        values = (
            read_numbers(batch, name, "number").values[:HEAD_ROWS] if batch.rows else np.zeros(0)
        )
        if (values == np.round(values)).all():
            return "it has no name and numbers the rows"
    return ""


def _centres(
    design: TableDesign, select: Callable[[Batch], Batch], head: list[Batch]
) -> dict[int, float]:
    bases = {first: design.pieces[first].numeric[0] for first in design.families}
    # A learner centres its values, or bounds them. Lags are not known yet.
    bases = {
        f: b for f, b in bases.items() if not b.learners() and not design.lags.keys() & b.columns()
    }
    scopes = [design.scope(design.read_for(list(bases.values()), select(batch))) for batch in head]
    centres = {}
    for first, base in bases.items():
        with np.errstate(all="ignore"):
            parts = [rounded(scope.evaluate(base)) for scope in scopes]
        if centre := choose_centre(np.concatenate(parts)):
            centres[first] = centre
    return centres


def design_of_numbers(
    names: tuple[str, ...], target: str, intercept: bool, array_width: int = 0
) -> TableDesign:
    """Each column is a term as it stands, as in an array."""
    kinds: dict[str, Kind] = dict.fromkeys((*names, target), "number")
    blueprint = Blueprint(
        ALL_OTHERS, target, names, intercept, kinds, units={}, centres={}, array_width=array_width
    )
    return TableDesign(blueprint, blueprint.formula())
