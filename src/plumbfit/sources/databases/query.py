"""`Query`."""

import os
from dataclasses import dataclass

from plumbfit.errors import InputError
from plumbfit.words import without_passwords


@dataclass(frozen=True, repr=False)
class Query:
    """The rows that `sql` selects from an SQLite file, or from a postgresql:// address.

    It is run for each call that takes it, as written and on a read-only connection.
    """

    database: str | os.PathLike[str]
    sql: str

    def __post_init__(self) -> None:
        if not isinstance(self.database, str | os.PathLike) or not isinstance(self.sql, str):
            raise InputError(
                "A Query takes an SQLite file or a postgresql:// address, and then SQL as text."
            )
        if not self.sql.strip() or "\0" in self.sql:
            raise InputError("The query is empty, or has a zero byte. Give one SELECT statement.")

    @property
    def is_postgres(self) -> bool:
        return os.fspath(self.database).startswith(("postgresql://", "postgres://"))

    def __repr__(self) -> str:
        return f"Query({without_passwords(os.fspath(self.database))!r}, ...)"
