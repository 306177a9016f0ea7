"""Choosing the reader of each file, and opening many as one table."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np

from plumbfit.native.compiled import Array
from plumbfit.notes import Note
from plumbfit.sources import compression
from plumbfit.sources.batch import Source
from plumbfit.sources.files import File, Found, files_by_folder, signature
from plumbfit.sources.folders import InFolders, key_columns, keys_of
from plumbfit.sources.joined import Concatenated
from plumbfit.sources.names import loose
from plumbfit.sources.reading import Reading
from plumbfit.words import counted, listed, printable

PARQUET_EXTENSIONS = ".parquet", ".pq", ".parq"
# Each is imported only when a file needs it. A file with any other extension is text.
FILE_READERS = {
    **dict.fromkeys(PARQUET_EXTENSIONS, "plumbfit.sources.parquet:ParquetFile"),
    **dict.fromkeys((".feather", ".arrow", ".ipc"), "plumbfit.sources.arrow:FeatherFile"),
    **dict.fromkeys(
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "plumbfit.sources.sheets.workbook:Workbook"
    ),
    **dict.fromkeys(
        (".dta", ".sav", ".zsav", ".sas7bdat"), "plumbfit.sources.statistical:StatisticalFile"
    ),
}
_TEXT_READER = "plumbfit.sources.sheets.delimited:DelimitedFile"
_TEXT_EXTENSIONS = ".csv", ".tsv", *compression.EXTENSIONS

# From the keys of some files, with a row for each: which may hold a row that is wanted.
Picker = Callable[[dict[str, Any]], Array | None]

_resolved = cache(resolve_name)


def _extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def is_named_as_table(path: str) -> bool:
    return _extension(path) in FILE_READERS or _extension(path) in _TEXT_EXTENSIONS


def _reader(path: str) -> Any:
    return _resolved(FILE_READERS.get(_extension(path), _TEXT_READER))


@dataclass
class _Opener:
    reading: Reading
    keys: dict[str, Any]
    first: File | None = None  # whose layout others may share

    def file(self, found: Found) -> File:
        first, reader = self.first, _reader(found.path)
        if first and first.path == found.path:
            return first
        opener = first.open_another if first and reader is type(first) else reader
        file: File = opener(found.path, found.seen, self.reading)
        return file

    def __call__(self, found: Found) -> Source:
        file = self.file(found)
        return InFolders(file, self.keys, found.number) if self.keys else file


def _tables(found: list[tuple[str, str | None]]) -> tuple[list[tuple[str, str | None]], list[Note]]:
    """In a folder that has files with the extensions of tables, any others are left out."""
    with_tables = {folder for path, folder in found if folder and is_named_as_table(path)}
    others = {
        path for path, folder in found if folder in with_tables and not is_named_as_table(path)
    }
    empty = {path for path, folder in found if folder and (signature(path) or (1,))[0] == 0}
    kept = [own for own in found if own[0] not in others and own[0] not in empty] or found
    if not others:
        return kept, []
    names = listed(map(os.path.basename, sorted(others)), 3)
    text = f"Skipped {counted(len(others), 'file')} without a table's extension: {names}."
    return kept, [Note(text, warns=True)]


def _picked(files: list[Found], opener: _Opener, picker: Picker) -> list[Found]:
    """A key that a file has as a column of its own says nothing of its rows."""
    keys = opener.keys
    while keys and (may_hold := picker(keys)) is not None:
        picked = [files[at] for at in np.flatnonzero(may_hold)] or files[:1]
        own = set(map(loose, opener.file(picked[0]).names))
        if own.isdisjoint(map(loose, keys)):
            return picked
        keys = {name: column for name, column in keys.items() if loose(name) not in own}
    return files


def open_files(
    patterns: Sequence[Any], reading: Reading, on_cluster: bool, picker: Picker | None
) -> Source:
    tables, notes = _tables(files_by_folder(patterns))
    reading.refuse_unless({option for path, _ in tables for option in _reader(path).options})
    keys = key_columns([keys_of(path, folder) if folder else {} for path, folder in tables])
    opener = _Opener(reading, keys)
    files = [Found(path, signature(path), number) for number, (path, _) in enumerate(tables)]
    if picker and all(own.seen for own in files):
        files = _picked(files, opener, picker)
    if skipped := len(tables) - len(files):
        text = f"The where condition rules out {skipped:,} of the {len(tables):,} files"
        notes.append(Note(f"{text}, whose rows were neither read nor counted."))
    source: Source
    if on_cluster:
        from plumbfit.sources.partitioned import RemoteFiles

        source = RemoteFiles(files, opener)
    else:
        opener.first = opener.file(files[0])
        names = [printable(own.path) for own in files]
        is_alone = len(files) == 1
        rereadable = all(own.seen for own in files)
        source = opener(files[0]) if is_alone else Concatenated(files, opener, rereadable, names)
    source.notes = tuple(notes)
    return source
