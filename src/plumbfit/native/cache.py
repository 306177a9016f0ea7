"""Numba's cache of compiled code, made safe against upgrades, damage and full disks."""

import hashlib
import pickle
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps


@cache
def _package_digest() -> str:
    """Numba watches only a kernel's own file, but helpers from other files are compiled into it."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Each entry says what it was compiled for, and carries a checksum.

    Numba reuses file names and writes its index first, so an index can point at another entry.
    """

    def save(self, key: Any, data: Any) -> None:
        entry = dumps((self._source_stamp, key, data))
        super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: Any) -> Any:
        stored = super().load(key)
        if stored is None:
            return None
        checksum, entry = stored
        if checksum != zlib.crc32(entry):
            return None
        stamp, stored_key, data = pickle.loads(entry)
        return data if (stamp, stored_key) == (self._source_stamp, key) else None


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Whatever goes wrong with it costs a compilation, and nothing more."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp(), _package_digest()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that cannot be replaced
            super().save_overload(signature, compiled)
