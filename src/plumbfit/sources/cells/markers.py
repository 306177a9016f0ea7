"""The cells that mean missing."""

from functools import lru_cache

from plumbfit.sources.cells.numerals import PLAIN
from plumbfit.sources.names import tidy

_DEFAULT_MARKERS = (
    *("NA", "N/A", "NaN", "Null", "<NA>", "NaT", "?", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)


@lru_cache(maxsize=32)
def markers(missing: tuple[str, ...] | None) -> frozenset[str]:
    if missing is not None:
        return frozenset(("", *map(tidy, missing)))
    words = {
        word for marker in _DEFAULT_MARKERS for word in (marker, marker.lower(), marker.upper())
    }
    return frozenset(("", "N/a", "NAN", "Nan", *words - {"nat", "NAT", "\\n"}))


def marked_numbers(missing: tuple[str, ...] | None) -> list[float]:
    return (
        [float(marker) for marker in markers(missing) if PLAIN.fullmatch(marker)] if missing else []
    )
