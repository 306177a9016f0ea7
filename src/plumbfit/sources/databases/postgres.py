"""PostgreSQL."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import compute

from plumbfit.errors import InputError
from plumbfit.sources.databases.base import DatabaseStream, driver
from plumbfit.sources.reading import Reading
from plumbfit.sources.streams import Tables
from plumbfit.words import printable, quoted

_PART = r"(?:[^/?@%\s]|%(?!00)[0-9A-Fa-f]{2})*"
_SETTING = rf"\w+=(?:{_PART.replace('/?@', '&=@')})"
_ADDRESS = re.compile(
    rf"postgres(?:ql)?://(?:(?P<login>{_PART})@)?(?P<place>{_PART}(?:/{_PART})?)"
    rf"(?:\?(?P<settings>{_SETTING}(?:&{_SETTING})*)?)?"
)
_MOST_DAYS = 10**8  # from 1970, beyond which the driver has made a date of infinity


def _public_and_secret(address: str) -> tuple[str, list[str]]:
    """The driver would quote an address that it cannot parse, or take a password for a host."""
    match = _ADDRESS.fullmatch(address)
    if not match:
        raise InputError(
            "Write the address as postgresql://user:password@host:5432/database, with any @, /, ?, "
            "% or space in a password or a setting percent-encoded, as %40 is for @."
        )
    settings = (own.partition("=") for own in (match["settings"] or "").split("&"))
    secrets = [value for name, _, value in settings if re.search("password|secret", name)]
    secrets.append((match["login"] or "").partition(":")[2])
    spellings = {spelling for own in secrets if own for spelling in (own, unquote(own))}
    return f"postgresql://{printable(match['place'])}", sorted(spellings, key=len, reverse=True)


def _numeric(digits: Any, as_text: bool) -> Any:
    """The driver gives NUMERIC as text. As a label, it is spelled as the same number would be."""
    if as_text:
        digits = compute.if_else(compute.equal(digits, "nan"), None, digits)
        return compute.replace_substring_regex(digits, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    with suppress(pa.ArrowInvalid):  # unless it has fractions, or is too long
        return digits.cast(pa.int64())
    return digits.cast(pa.float64())


class PostgresStream(DatabaseStream):
    def __init__(self, address: str, sql: str, reading: Reading) -> None:
        public, self._secrets = _public_and_secret(address)
        super().__init__(public)
        with self.opening():
            statement = self.connect(driver("postgresql").connect(address))
            statement.set_sql_query("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY")
            statement.execute_update()
            statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(2**22)})
            # The driver puts it in brackets, which a last comment would hide.
            self._reader = self.execute(statement, sql + "\n" * ("--" in sql), reading)

    def explained(self, error: Exception) -> str:
        """Without the lines that repeat the query, which can hold secrets too."""
        text = re.split(r"\nLINE \d+:|\s*Query was:", str(error))[0]
        text = re.sub(r"^[A-Z_]+: |\[libpq\] |ERROR: ", "", text)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def run(self, positions: list[int]) -> Tables:
        with self.releasing():
            yield from self._reader

    def column(self, stored: Any, position: int, as_text: bool) -> Any:
        field = self._schema.field(position)
        kind = (field.metadata or {}).get(b"POSTGRESQL:type", b"")
        if getattr(field.type, "type_name", "") == "numeric" or kind == b"numeric":
            digits = stored.combine_chunks()
            return _numeric(getattr(digits, "storage", digits), as_text)
        problem = None
        if kind == b"money":
            problem = "is money, whose unit depends on the server. Cast it to numeric"
        elif pa.types.is_date32(field.type) and _largest(stored.cast(pa.int32())) > _MOST_DAYS:
            problem = "holds an infinite date. Make it NULL"
        elif pa.types.is_timestamp(field.type) and _largest(stored.cast(pa.int64())) > 9e18:
            problem = "holds an infinite time. Make it NULL"
        if problem:
            raise InputError(f"Column {quoted(field.name)} of {self.name} {problem} in the query.")
        return stored


def _largest(numbers: Any) -> int:
    return max(abs(own or 0) for own in compute.min_max(numbers).as_py().values())
