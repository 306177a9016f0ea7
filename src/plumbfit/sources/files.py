"""What all files share: finding them, reporting progress, and noticing that they changed."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from plumbfit.errors import InputError, MissingFileError
from plumbfit.sources.batch import Source
from plumbfit.sources.reading import Reading
from plumbfit.words import printable, quoted

# Told (file name, fraction read) as a pass goes on.
progress: ContextVar[Callable[[str, float], None] | None] = ContextVar("progress", default=None)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def find_files(patterns: Sequence[Any]) -> list[str]:
    """A name that exists is that file. Otherwise * and ? make it a pattern."""
    paths: list[str] = []
    for pattern in (os.path.expanduser(os.fspath(given)) for given in patterns):
        if pattern == "-" or os.path.exists(pattern):
            paths.append(pattern)
            continue
        # Brackets stay literal: a[1].csv must never read a1.csv in its place.
        matches = sorted(glob.glob(pattern.replace("[", "[[]"), recursive=True))
        matches = [match for match in matches if not os.path.isdir(match)]
        if not matches:
            raise MissingFileError(
                f"No such file: {quoted(pattern)}. Check the name and the folder."
            )
        paths += matches
    seen: set[str] = set()
    for path in paths:
        if os.path.isdir(path):
            raise InputError(
                f"{quoted(path)} is a folder. Name its files, as in {printable(path)}/* or, for "
                "its subfolders too, /**."
            )
        if os.path.realpath(path) in seen:
            raise InputError(f"{quoted(path)} is named twice, which would count its rows twice.")
        seen.add(os.path.realpath(path))
    return paths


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

    def report(self, fraction: float) -> None:
        if listener := progress.get():
            listener(self.name, fraction)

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
