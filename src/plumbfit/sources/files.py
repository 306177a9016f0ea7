"""What all files share: finding them, reporting progress, and noticing that they changed."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from plumbfit.errors import InputError, MissingFileError
from plumbfit.sources.batch import Source
from plumbfit.sources.folders import files_below, is_hidden
from plumbfit.sources.reading import Reading
from plumbfit.words import printable, quoted

# Told what is being read, and the share of it that is done if that is known, as a pass goes on.
progress: ContextVar[Callable[[str, float | None], None] | None] = ContextVar(
    "progress", default=None
)


def report(name: str, fraction: float | None) -> None:
    if listener := progress.get():
        listener(name, fraction)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_address(text: str) -> bool:
    return "://" in text


def _is_unfinished(match: str, pattern: str) -> bool:
    """Whether a wildcard found what Spark hides: a folder such as _temporary, or _SUCCESS."""
    *folders, name = match.split(os.sep)
    hidden = [own for own in folders if is_hidden(own)] + [name] * (
        is_hidden(name) and "." not in name
    )
    named = [own.replace("[", "[[]") for own in pattern.split(os.sep) if is_hidden(own)]
    return any(not any(fnmatchcase(own, each) for each in named) for own in hidden)


def _matches(pattern: str) -> list[str]:
    if is_address(pattern):
        raise MissingFileError(
            f"{quoted(pattern)} is an address, not a file. Download a file first. For a database, "
            "give a query too: pf.Query(address, sql), or --query SQL."
        )
    # Brackets stay literal: a[1].csv must never read a1.csv in its place.
    matches = sorted(glob.glob(pattern.replace("[", "[[]"), recursive=True))
    matches = [
        own for own in matches if not os.path.isdir(own) and not _is_unfinished(own, pattern)
    ]
    if not matches:
        raise MissingFileError(f"No such file: {quoted(pattern)}. Check the name and the folder.")
    return matches


def files_by_folder(patterns: Sequence[Any]) -> list[tuple[str, str | None]]:
    """Each with the folder that was given for it, if one was.

    A name that exists is that file or folder. Otherwise * and ? make it a pattern.
    """
    found: list[tuple[str, str | None]] = []
    for pattern in (os.path.expanduser(os.fspath(given)) for given in patterns):
        if pattern != "-" and os.path.isdir(pattern):
            if not (paths := files_below(pattern)):
                raise MissingFileError(f"The folder {quoted(pattern)} holds no files to read.")
            found += [(path, pattern) for path in paths]
        elif pattern == "-" or os.path.exists(pattern):
            found.append((pattern, None))
        else:
            found += [(path, None) for path in _matches(pattern)]
    seen: set[str] = set()
    for path, _ in found:
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{quoted(path)} is named twice, which would count its rows twice.")
        seen.add(real)
    return found


def find_files(patterns: Sequence[Any]) -> list[str]:
    return [path for path, _ in files_by_folder(patterns)]


def signature(path: str) -> tuple[int, ...] | None:
    """What changes when a file does. None for standard input and pipes, which are read once."""
    if path == "-":
        return None
    try:
        status = os.stat(path)
    except OSError:
        return (-1,)
    if not stat.S_ISREG(status.st_mode):
        return None
    # A copy can be given the same size and time, but not the same inode and time of change.
    return status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns


def portable_signature(path: str) -> tuple[int, ...] | None:
    """The part of a signature that another machine's copy of the file shares."""
    whole = signature(path)
    return whole and whole[:2]


class Found(NamedTuple):
    path: str
    seen: tuple[int, ...] | None  # its signature then
    number: int  # among all that were found


class File(Source):
    def __init__(self, path: str, first_seen: tuple[int, ...] | None) -> None:
        self.path = path
        self._first_seen = first_seen
        self.name = "standard input" if path == "-" else printable(path)
        self.files = (self.name,)
        self.rereadable = first_seen is not None

    def open_another(self, path: str, first_seen: tuple[int, ...] | None, reading: Reading) -> File:
        """A file of the same kind, which may profit from what this one has shown."""
        return type(self)(path, first_seen, reading)  # type: ignore[call-arg]

    def report(self, fraction: float | None) -> None:
        report(self.name, fraction)

    def check_unchanged(self) -> None:
        seen = self._first_seen
        if seen and (signature(self.path) or ())[: len(seen)] != seen:
            raise InputError(
                f"{self.name} changed while it was being read. Try again once it is complete."
            )

    @contextmanager
    def reading(self, *faults: type[Exception]) -> Iterator[None]:
        """Explain the reader library's `faults`, and the system's."""
        self.check_unchanged()
        caught: tuple[type[Exception], ...] = (OSError, *faults)
        try:
            yield
        except InputError:
            self.check_unchanged()
            raise
        except caught as error:
            self.check_unchanged()
            cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise InputError(f"Cannot read {self.name}: {printable(cause)}.") from None
        self.check_unchanged()
