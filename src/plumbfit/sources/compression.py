"""Unpacking a text file. Its first bytes say how, since a pipe has no name to go by."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from typing import Any

from plumbfit.errors import InputError
from plumbfit.sources.folders import is_hidden
from plumbfit.sources.spool import explaining_faults
from plumbfit.words import listed

FAULTS = EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
EXTENSIONS = ".gz", ".bz2", ".xz", ".zst", ".zip"
_TEXT_TABLE = re.compile(r".*\.(csv|tsv|tab|psv)", re.I)


def _zstandard(raw: Any) -> Any:
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(raw, "zstd"))


def _only_table(raw: Any, name: str, stack: ExitStack) -> Any:
    if not raw.seekable():  # an archive lists its files at its end
        with explaining_faults():
            copy = stack.enter_context(tempfile.TemporaryFile(prefix="plumbfit-"))  # noqa: SIM115
            shutil.copyfileobj(raw, copy)
        raw = copy
    archive = stack.enter_context(zipfile.ZipFile(raw))
    files = [own.filename for own in archive.infolist() if not own.is_dir()]
    files = [own for own in files if not any(map(is_hidden, own.split("/")))]
    tables = list(filter(_TEXT_TABLE.fullmatch, files)) or files
    if len(tables) != 1:
        holds = listed(tables) or "no file"
        raise InputError(
            f"{name} must hold one table of text, but it holds {holds}. Unpack it first."
        )
    try:
        return archive.open(tables[0])
    except RuntimeError as error:  # it is encrypted, or packed in a way that Python lacks
        raise InputError(f"Cannot read {name}: {error}. Unpack it first.") from None


_OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _zstandard,
}


def unpacked(raw: Any, name: str, stack: ExitStack) -> Any:
    start = raw.peek(8) if hasattr(raw, "peek") else b""
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return stack.enter_context(_only_table(raw, name, stack))
    for signature, opener in _OPENERS.items():
        if re.match(signature, start):
            return stack.enter_context(opener(raw))
    if start and name.lower().endswith(EXTENSIONS):
        raise InputError(f"Cannot read {name}: it is damaged, or not compressed as its name says.")
    return raw
