"""The files of a folder, and the columns that its key=value folders stand for."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn
from urllib.parse import unquote

import numpy as np

from plumbfit.errors import InputError
from plumbfit.sources.batch import Batch, Source, Wanted
from plumbfit.sources.columns import Text
from plumbfit.sources.names import find_columns, loose, tidy
from plumbfit.words import quoted

_NO_VALUE = "", "NULL", "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_NUMBER = re.compile(rf"(?:{_WHOLE.pattern})(\.[0-9]*[1-9]|\.0)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_LOG_OF_VERSIONS = re.compile(r"_delta_log|\.hoodie|.*\.metadata\.json")


def is_hidden(name: str) -> bool:
    """As Spark has it."""
    return name.startswith(("_", "."))


def _refuse(error: OSError) -> NoReturn:
    raise InputError(f"Cannot read the folder {quoted(error.filename)}: {error.strerror}.")


def _natural_order(path: str) -> tuple[list[Any], str]:
    """So that month=2 comes before month=10."""
    parts = re.split("([0-9]+)", path.replace(os.sep, "\0"))
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], path


def files_below(folder: str) -> list[str]:
    paths = []
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        if any(map(_LOG_OF_VERSIONS.fullmatch, folders + names)):
            raise InputError(
                f"{quoted(folder)} holds a Delta, Hudi or Iceberg table, whose files include rows "
                "that were replaced. Open it with its own library, as an Arrow dataset."
            )
        folders[:] = [name for name in folders if not is_hidden(name)]
        paths += [os.path.join(parent, name) for name in names if not is_hidden(name)]
    return sorted(paths, key=_natural_order)


def keys_of(path: str, folder: str) -> dict[str, str | None]:
    """Of the folders between the two."""
    names = os.path.relpath(os.path.dirname(path), folder).split(os.sep)
    pairs = (map(unquote, name.split("=", 1)) for name in names if "=" in name[1:])
    return {tidy(key): None if value in _NO_VALUE else value for key, value in pairs}


def key_columns(keys: Sequence[dict[str, str | None]]) -> dict[str, Any]:
    """With a row for each file. A key holds numbers if all its values do; 007 is a label."""
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for own in keys for name in own):
        values = [own.get(name) for own in keys]
        present = set(filter(None, values))
        if all(map(_NUMBER.fullmatch, present)):
            columns[name] = np.array(values, float)
        else:
            are_dates = all(map(_DATE.match, present))
            columns[name] = replace(Text.of(values), categorical=not are_dates)
    return columns


def _repeated(column: Any, file: int, rows: int) -> Any:
    if isinstance(column, Text):
        code = column.codes[file]
        labels = [column.labels[code]] * bool(code >= 0)
        return Text(np.full(rows, min(code, 0)), labels, column.categorical)
    return np.full(rows, column[file])


class InFolders(Source):
    """One file, with its row of the folder's `key_columns`, other than those that it has itself."""

    def __init__(self, file: Source, columns: dict[str, Any], number: int) -> None:
        self._file = file
        self._number = number
        own = set(map(loose, file.names))
        self._columns = {name: column for name, column in columns.items() if loose(name) not in own}
        self.names = [*file.names, *self._columns]
        self.name, self.files, self.rereadable = file.name, file.files, file.rereadable
        self.index_names, self.decimal, self.units = file.index_names, file.decimal, file.units

    def is_small(self, wanted: Wanted) -> bool:
        return self._file.is_small(wanted)

    def _joined(self, read: Callable[[Wanted], Iterable[Batch]], wanted: Wanted) -> Iterator[Batch]:
        found = find_columns(self.names, wanted, self.name)
        keys = {name: self.names[at] for name, at in found.items() if at >= len(self._file.names)}
        for batch in read({name: as_text for name, as_text in wanted.items() if name not in keys}):
            columns = {
                name: _repeated(self._columns[key], self._number, batch.rows)
                for name, key in keys.items()
            }
            yield replace(batch, raw=batch.raw | columns)

    def head(self, wanted: Wanted) -> list[Batch]:
        return list(self._joined(self._file.head, wanted))

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return self._joined(self._file.batches, wanted)
