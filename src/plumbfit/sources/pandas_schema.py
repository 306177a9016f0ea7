"""What pandas records beside an Arrow schema, so that the table reads as its frame would."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from plumbfit.errors import InputError
from plumbfit.sources.columns import to_categories
from plumbfit.sources.names import tidy
from plumbfit.words import quoted


class PandasSchema:
    def __init__(self, schema: Any) -> None:
        self._categoricals: set[str] = set()
        self._periods: dict[str, str] = {}  # their pandas types
        self.index_names: frozenset[str] = frozenset()
        with suppress(ValueError, LookupError, TypeError):  # none, or not as pandas writes it
            self._read(json.loads(schema.metadata[b"pandas"]))

    def _read(self, record: dict[str, Any]) -> None:
        stored = (name for name in record["index_columns"] if isinstance(name, str))
        self.index_names = frozenset(map(tidy, stored))
        for column in record["columns"]:
            if column["pandas_type"] == "categorical":
                self._categoricals.add(column["field_name"])
            elif str(column["numpy_type"]).startswith("period["):
                self._periods[column["field_name"]] = column["numpy_type"]

    def restored(self, name: str, column: Any) -> Any:
        """A chunked Arrow array, with the meaning that its own type has lost."""
        if name in self._categoricals:
            keeps_order = hasattr(column.type, "index_type")  # Parquet does so only for text
            return replace(to_categories(column), declared=keeps_order)
        if name in self._periods:
            return _period_starts(name, column, self._periods[name])
        return column


def _period_starts(name: str, column: Any, pandas_type: str) -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise InputError(
            f"Column {quoted(name)} holds pandas periods. Install pandas to read it."
        ) from None
    periods = pd.api.types.pandas_dtype(pandas_type).__from_arrow__(column)
    return periods.to_timestamp().to_numpy()
