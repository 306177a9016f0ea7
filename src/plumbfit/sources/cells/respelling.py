"""One spelling for a key that is a date or a decimal, whichever way a file writes it."""

import re
from fractions import Fraction

import numpy as np

from plumbfit.sources.batch import Conventions
from plumbfit.sources.cells.calendar import NANOSECONDS_PER_DAY
from plumbfit.sources.cells.meaning import distinct_cells, time_label

LIKE_A_DATE = re.compile(r"(\d{4}|\d\d?)[-/.](\d\d?|[A-Za-z]{3})[-/.]\d\d?(\d\d)?([T ].*)?", re.A)
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+", re.A)


def _dates(labels: list[str], conventions: Conventions) -> dict[str, str]:
    """Each label stands alone, so 01/02/2024 is a date only if the caller said which."""
    reading = conventions.reading
    labels = labels if reading.date_format else list(filter(LIKE_A_DATE.fullmatch, labels))
    if not labels:
        return {}
    instants = distinct_cells(dict.fromkeys(labels, 1), reading).instants
    are_clear = [
        form is not None
        and not form.problem
        and (form.is_stated or len(form.places.get("year", ())) == 4 or "left" in form.places)
        and (reading.dayfirst is not None or "left" not in form.places)
        for form in instants.forms
    ]
    days = instants.days["month" if reading.dayfirst is False else "day"]
    clocks = np.broadcast_to(instants.nanoseconds, days.shape)
    rows = np.flatnonzero(instants.shapes.per_row(are_clear, False) & ~np.isnan(days))
    return {
        labels[at]: time_label(int(days[at]) + Fraction(int(clocks[at]), NANOSECONDS_PER_DAY))
        for at in rows.tolist()
    }


def respelled(labels: list[str], conventions: Conventions) -> list[str]:
    """As a data frame's typed values would be spelled."""
    reading = conventions.reading
    marks = set(
        reading.decimal or conventions.decimal_marks or "," * reading.expects_decimal_commas
    )
    if conventions.is_sheet and marks == {","}:
        labels = [own.replace(",", ".") if _DECIMAL_COMMA.fullmatch(own) else own for own in labels]
    dates = _dates(labels, conventions)
    return [dates.get(label, label) for label in labels]
