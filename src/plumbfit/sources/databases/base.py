"""What the databases share."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any

from plumbfit.errors import InputError, MissingExtraError
from plumbfit.sources.reading import Reading
from plumbfit.sources.streams import Stream


def driver(name: str) -> Any:
    try:
        return import_module(f"adbc_driver_{name}")
    except ImportError:
        raise MissingExtraError.naming("sql", "A query") from None


class DatabaseStream(Stream):
    first_row_number = 1

    def __init__(self, database: str) -> None:
        """`database` names it, and holds no secret."""
        super().__init__(f"the query on {database}")
        self.files = (f"a query on {database}",)
        self._resources = ExitStack()

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Holds on to the connection only if all goes well."""
        with self.reading(), ExitStack() as on_failure:
            on_failure.callback(self.release)
            yield
            on_failure.pop_all()

    def connect(self, database: Any) -> Any:
        """To one of ADBC's. Gives a statement."""
        manager = driver("manager")
        self._resources.enter_context(database)
        connection = self._resources.enter_context(manager.AdbcConnection(database))
        return self._resources.enter_context(manager.AdbcStatement(connection))

    def execute(self, statement: Any, sql: str, reading: Reading) -> Any:
        """Gives a reader of record batches."""
        import pyarrow as pa

        statement.set_sql_query(sql)
        reader = self._resources.enter_context(
            pa.RecordBatchReader.from_stream(statement.execute_query()[0])
        )
        if not reader.schema.names:
            raise InputError("The query selects no columns. Give one SELECT statement.")
        self.describe(reader.schema, reading)
        return reader

    def positions(self, wanted: Iterable[str]) -> list[int]:
        """The query sends every column anyway, and a command may ask later for any."""
        return list(range(len(self.names)))

    def release(self) -> None:
        with suppress(Exception):  # a connection that is lost already
            self._resources.close()

    @contextmanager
    def releasing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.release()

    def close(self) -> None:
        super().close()
        self.release()
