"""SQLite files.

Each of their cells has a type of its own, but ADBC's driver gives a column that of its first rows.
It stops at a later cell of another type, and rounds to 7 digits a number that stands among text.
From such a row on, Python's own driver reads the cells, which is exact but slower.
"""

import os
import re
import sqlite3
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute

from plumbfit.errors import InputError, MissingFileError
from plumbfit.sources.columns import cell_text
from plumbfit.sources.databases.base import DatabaseStream, driver
from plumbfit.sources.reading import Reading
from plumbfit.sources.streams import Tables
from plumbfit.words import printable, quoted

_ROWS_AT_ONCE = 2**15
_ROUNDED = r"^-?\d\.\d{6}e[+-]\d+$"


def _has_rounded_numbers(batch: Any) -> bool:
    texts = (column for column in batch.columns if pa.types.is_string(column.type))
    return any(compute.any(compute.match_substring_regex(own, _ROUNDED)).as_py() for own in texts)


def _array(cells: tuple[Any, ...]) -> Any:
    try:
        return pa.array(cells)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # text or bytes among numbers
        return pa.array([*map(cell_text, cells)], pa.string())


def _is_same(cell: Any, typed: Any) -> bool:
    """The second is as ADBC's driver gave it."""
    return bool(
        cell == typed or str(cell) == typed or (isinstance(cell, int) and float(cell) == typed)
    )


class SqliteStream(DatabaseStream):
    def __init__(self, path: str, sql: str, reading: Reading) -> None:
        path = os.path.expanduser(path)
        if not os.path.isfile(path):
            raise MissingFileError(
                f"No such SQLite file: {quoted(path)}. A database is such a file, or a "
                "postgresql:// address."
            )
        super().__init__(printable(path))
        self._address = f"{Path(path).resolve().as_uri()}?mode=ro"
        self._sql = sql
        with self.opening():
            self._check_selects()
            statement = self.connect(driver("sqlite").connect(self._address))
            statement.set_options(**{"adbc.sqlite.query.batch_rows": str(_ROWS_AT_ONCE)})
            self._reader = self.execute(statement, sql, reading)

    def explained(self, error: Exception) -> str:
        """Without the query, which can hold secrets."""
        return re.split(r"\s+query: ", str(error))[0].rpartition("[SQLite] ")[2]

    def _check_selects(self) -> None:
        """ADBC would ignore a second statement, and VACUUM INTO writes even so."""
        with closing(sqlite3.connect(self._address, uri=True)) as connection:
            steps = {step[1] for step in connection.execute(f"EXPLAIN {self._sql}")}
        if "ResultRow" not in steps:
            raise InputError("The query selects no rows. Give one SELECT statement.")

    def run(self, positions: list[int]) -> Tables:
        given = 0
        last: list[Any] = []
        with self.releasing():
            try:
                for batch in self._reader:
                    if _has_rounded_numbers(batch):
                        break
                    given += len(batch)
                    last = [column[-1].as_py() for column in batch.columns] if len(batch) else last
                    yield batch
                else:
                    return
            except OSError as error:
                if "Type mismatch" not in str(error):
                    raise
        yield from self._cell_by_cell(given, last)

    def _cell_by_cell(self, given: int, last: list[Any]) -> Tables:
        """After the rows that were `given`, of which the `last` shows that nothing has moved."""
        with closing(
            sqlite3.connect(self._address, uri=True, check_same_thread=False)
        ) as connection:
            rows = connection.execute(self._sql)
            row = next(islice(rows, given - 1, None), None) if given else ()
            if row is None or not all(map(_is_same, row, last)):
                raise InputError(
                    f"A column of {self.name} changes its type after row {given:,}, and a second "
                    "run gave other rows. Give each column one type, as in CAST(x AS REAL)."
                )
            while part := rows.fetchmany(_ROWS_AT_ONCE):
                yield pa.table([*map(_array, zip(*part, strict=True))], self._schema.names)
