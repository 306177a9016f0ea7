"""The model file: versioned JSON with no rows and no code. docs/model-file.md describes it."""

import json
import os
import re
import zlib
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from plumbfit import limits
from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError, MissingFileError
from plumbfit.output import replacing
from plumbfit.store import version_1
from plumbfit.store.codec import Record
from plumbfit.store.records import from_record, to_record
from plumbfit.words import printable, quoted

if TYPE_CHECKING:  # most files hold one model, and never load this
    from plumbfit.engine.many.family import Family

Saved: TypeAlias = "Fit | Family"
FORMAT = "plumbfit-model"
VERSION = 2
_STRICT = json.JSONEncoder(allow_nan=False, check_circular=False)
_COMPACT = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)
_TABLE_NAME = re.compile(
    r"\.(csv|tsv|data?|parquet|feather|xlsx?|gz|zip|zst|dta|sav|sas7bdat|db|sqlite3?)$", re.I
)


def checksum(record: Record) -> int:
    """Of the contents, so that reformatting the JSON does no harm."""
    return zlib.crc32(_COMPACT.encode(record).encode())


def _record_of(fit: Saved, with_effects: bool = True) -> Record:
    if isinstance(fit, Fit):
        return {"format": FORMAT, "version": VERSION, **to_record(fit, with_effects)}
    from plumbfit.store import families

    return {"format": FORMAT, "version": VERSION, **families.to_record(fit)}


def _from_record(record: Record) -> Saved:
    if "parts" not in record:
        return from_record(record)
    from plumbfit.store import families

    return families.from_record(record)


def dumps(fit: Saved, with_effects: bool = True) -> bytes:
    record = _record_of(fit, with_effects)
    entries = {**record, "checksum": checksum(record)}.items()
    lines = (f' "{key}": {_STRICT.encode(value)}' for key, value in entries)
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def save(fit: Saved, path: str | os.PathLike[str], with_effects: bool = True) -> None:
    if os.path.exists(os.path.expanduser(path)) and _TABLE_NAME.search(os.fspath(path)):
        raise InputError(
            f"{quoted(path)} looks like a table, so it was not overwritten. Use a .json name."
        )
    text = dumps(fit, with_effects)
    _check_size(len(text), quoted(path))
    with replacing(path) as stream:
        stream.write(text)


def _check_size(size: int, name: str) -> None:
    if size > limits.MODEL_FILE_BYTES:
        raise InputError(
            f"{name} is larger than the limit for a model file, "
            f"{limits.MODEL_FILE_BYTES // 2**20:,} MiB."
        )


def read_stream(stream: BinaryIO, name: str) -> Saved:
    _check_size(os.fstat(stream.fileno()).st_size, name)
    text = bytearray(stream.read(64))
    # A data file given by mistake is refused before the rest is read.
    while b"{" in text[:64] and (more := stream.read(2**24)):
        text += more
        _check_size(len(text), name)
    return loads(text, name)


def read(path: str | os.PathLike[str]) -> Saved:
    name = quoted(path)
    try:
        with open(os.path.expanduser(path), "rb") as stream:
            return read_stream(stream, name)
    except FileNotFoundError:
        raise MissingFileError(
            f"No such model file: {name}. Check the name and the folder."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None


def _whole_number(digits: str) -> float:
    return -0.0 if digits == "-0" else int(digits)


def _with_keys_of(stored: Any, rebuilt: Any) -> Any:
    """Without the optional keys that the file left out."""
    if isinstance(stored, dict) and isinstance(rebuilt, dict):
        return {key: _with_keys_of(stored[key], rebuilt[key]) for key in rebuilt if key in stored}
    if isinstance(stored, list) and isinstance(rebuilt, list) and len(stored) == len(rebuilt):
        return list(map(_with_keys_of, stored, rebuilt))
    return rebuilt


def _verified(record: Record) -> Saved:
    """A formatter may have written 2.0 as 2, so a wrong checksum is tried again with floats."""
    stated = record.pop("checksum")
    intact = stated == checksum(record)
    fit: Saved
    if record["version"] == 1:
        intact = intact or stated == checksum(version_1.with_floats(record))
        fit = from_record(version_1.migrated(record))
    elif record["version"] == VERSION:
        fit = _from_record(record)
        intact = intact or stated == checksum(_with_keys_of(record, _record_of(fit)))
    else:
        raise ValueError("its format version is unknown")
    if not intact:
        raise ValueError("its checksum does not match")
    return fit


def loads(text: bytes | bytearray, name: str) -> Saved:
    remedy = "Restore it from a copy, or fit and save the model again."
    try:
        record = json.loads(text, parse_int=_whole_number)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a model file, or is damaged: {error}. {remedy}") from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(
            f"{name} is not a plumbfit model file. Those are written by save() and --save."
        )
    if isinstance(record.get("version"), int) and record["version"] > VERSION:
        raise InputError(
            f"{name} has the format version {quoted(record.get('version'))}, but this plumbfit "
            f"reads up to version {VERSION}. Upgrade plumbfit to open it."
        )
    try:
        return _verified(record)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"The model file {name} is damaged: {printable(cause)[:300]}. {remedy}"
        ) from None
