"""Telling whose object a value is, without importing anyone's library."""

from functools import lru_cache
from typing import Any, cast


def library_of(value: object) -> str:
    """The package that defines a value's type, or the type that it extends."""
    return _library_of_type(cast(Any, type(value)))


@lru_cache(maxsize=256)
def _library_of_type(value_type: Any) -> str:
    packages = (kind.__module__.partition(".")[0] for kind in value_type.__mro__)
    return next((p for p in packages if p in {"pandas", "polars", "pyarrow", "dask", "scipy"}), "")
