"""Writing a file so that it is either complete or unchanged."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from plumbfit.errors import OutputError
from plumbfit.words import quoted


def check_writable(path: str | os.PathLike[str]) -> None:
    """Renaming would replace a read-only file, and root may write to any, so ask first."""
    file = Path(path).expanduser()
    if file.is_file() and not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK)):
        raise OutputError(
            f"Cannot write {quoted(path)}: it is read-only. Choose another name, or make it "
            "writable."
        )


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a scratch file that takes the place of `path` once the block ends without error."""
    given = Path(path).expanduser()
    target = Path(os.path.realpath(given))
    scratch = target.parent / f".plumbfit-{secrets.token_hex(6)}.part"
    try:
        check_writable(path)
        if given.exists() and not given.is_file():  # a device or a pipe must not be replaced
            with given.open("wb") as stream:
                yield stream
            return
        try:
            with scratch.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, scratch)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        if isinstance(error, ValueError | OutputError):  # ours, and already explained
            raise
        raise OutputError(
            f"Cannot write {quoted(path)}: {error.strerror or error}. Nothing was overwritten."
        ) from error
