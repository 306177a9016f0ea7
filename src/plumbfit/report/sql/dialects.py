"""How each database spells names, text, numbers and times."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from plumbfit.errors import InputError
from plumbfit.words import listed, quoted

_UNSPELLABLE = re.compile("[\0\ud800-\udfff]")
_LABEL = "trim(CAST({0} AS TEXT), ' ' || chr(9) || chr(10) || chr(13) || chr(160))"
# Each template takes its argument as {0}.
_FUNCTIONS = {
    "log": "ln({0})",
    "log1p": "CASE WHEN 1 + {0} = 1 THEN {0} ELSE {0} * ln(1 + {0}) / (1 + {0} - 1) END",
    "expm1": "CASE WHEN abs({0}) > 1 THEN exp({0}) - 1 ELSE 2 * exp({0} / 2) * sinh({0} / 2) END",
    "arctan": "atan({0})",
    "year": "CAST(EXTRACT(YEAR FROM {0}) AS DOUBLE PRECISION)",
    "month": "EXTRACT(MONTH FROM {0})",
    "weekday": "EXTRACT(ISODOW FROM {0})",
    "hour": "EXTRACT(HOUR FROM {0})",
    "number": "CAST({0} AS DOUBLE PRECISION)",
    "not_nan": "NULLIF({0}, CAST('NaN' AS DOUBLE PRECISION))",
    "label": _LABEL,
    "microseconds": "EXTRACT(EPOCH FROM {0}) * 1000000",
    "local_microseconds": "EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMP)) * 1000000",
}


@dataclass(frozen=True)
class Dialect:
    title: str
    functions: Mapping[str, str]
    quote: str = '"'
    has_durations: bool = True
    escapes_backslashes: bool = False  # on a server that is set to

    def call(self, function: str, argument: str) -> str:
        """The argument, and the result, bind as tightly as a name does."""
        template = self.functions.get(function, function + "({0})")
        text = template.format(argument)
        return text if template.endswith((")", "END")) else f"({text})"

    def _enclosed(self, text: str, mark: str) -> str:
        if _UNSPELLABLE.search(text):
            raise InputError(f"SQL cannot spell {quoted(text)}.")
        return mark + text.replace(mark, 2 * mark) + mark

    def name(self, column: str) -> str:
        return self._enclosed(column, self.quote)

    def text(self, label: str) -> str:
        if self.escapes_backslashes and "\\" in label:
            return "E" + self._enclosed(label.replace("\\", "\\\\"), "'")
        return self._enclosed(label, "'")


def literal(number: float) -> str:
    """With an exponent, or it could be taken for a decimal or a whole number."""
    text = repr(float(number) + 0.0).removesuffix(".0")
    text += "e0" * ("e" not in text)
    return f"({text})" if number < 0 else text


_CLOCK = "substr({0}, 1, 19)"
_FRACTION = "CASE substr({0}, 20, 1) WHEN '.' THEN round(1e6 * substr({0}, 20)) ELSE 0 END"
_WITH_ZONE = _CLOCK + " || ltrim(substr({0}, 20), '.0123456789')"
_NUMERIC = (
    "CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL) END"  # or else '' would be 0
)
_SQLITE = {
    "label": _LABEL.replace("chr", "char"),
    "cbrt": "(sign({0}) * power(abs({0}), 1e0 / 3))",
    "year": f"CAST(strftime('%Y', {_CLOCK}) AS REAL)",
    "month": f"CAST(strftime('%m', {_CLOCK}) AS INTEGER)",
    "weekday": f"(strftime('%w', {_CLOCK}) + 6) % 7 + 1",
    "hour": f"CAST(strftime('%H', {_CLOCK}) AS INTEGER)",
    "number": _NUMERIC,
    "label_number": _NUMERIC,
    "not_nan": "({0})",
    "microseconds": f"(strftime('%s', {_WITH_ZONE}) * 1000000 + {_FRACTION})",
    "local_microseconds": f"(strftime('%s', {_CLOCK}) * 1000000 + {_FRACTION})",
}
_POSTGRES = {
    "log2": "(ln({0}) / ln(2e0::float8))",
    "label_number": "CASE WHEN CAST({0} AS TEXT) "
    "~ '^ *-?[0-9]+([.][0-9]+)?(e[+-]?[0-9]{{1,2}})? *$' "
    "THEN CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION) END",
}
_DUCKDB = {
    "label_number": "TRY_CAST(CAST({0} AS TEXT) AS DOUBLE)",
    "microseconds": "epoch_us({0})",
    "local_microseconds": "epoch_us(CAST({0} AS TIMESTAMP))",
}
_DIALECTS = {
    "duckdb": Dialect("DuckDB", _FUNCTIONS | _DUCKDB),
    "postgres": Dialect("PostgreSQL", _FUNCTIONS | _POSTGRES, escapes_backslashes=True),
    # SQLite would take a name between double quotes for text, if no column had it.
    "sqlite": Dialect("SQLite", _FUNCTIONS | _SQLITE, quote="`", has_durations=False),
}


def dialect_named(name: object) -> Dialect:
    key = str(name).lower().replace("postgresql", "postgres")
    if key not in _DIALECTS:
        raise InputError(f"dialect must be one of {listed(_DIALECTS)}, not {name!r}.")
    return _DIALECTS[key]
