"""Guards against other processes, which may write the same files while a command runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from plumbfit.errors import InputError
from plumbfit.words import printable, quoted


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Wait for other holders of this file. Does nothing where the system has no such locks."""
    descriptor = None
    with suppress(ImportError, OSError):
        descriptor = _lock(os.path.expanduser(path))
    try:
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _lock(path: str) -> int:
    import fcntl

    while True:
        descriptor = os.open(path, os.O_RDWR)  # NFS locks only files that are open for writing
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"plumbfit: waiting for another update of {printable(path)}...", file=sys.stderr)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            return descriptor
        os.close(descriptor)  # the last holder put a new file in its place


def watch(patterns: Sequence[str]) -> Callable[[], None]:
    """A check that these still name the same files, with the same contents, as they do now."""
    from plumbfit.sources.files import find_files, signature

    def signatures() -> set[tuple[str, object]]:
        return {(path, signature(path)) for path in find_files(patterns)}

    before = signatures()

    def check_unchanged() -> None:
        if changed := before ^ signatures():
            path, _ = changed.pop()
            raise InputError(
                f"{quoted(path)} changed while this command ran, so nothing was saved. Run it "
                "again."
            )

    return check_unchanged
