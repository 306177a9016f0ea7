"""Hashes, and the numbering of distinct values."""

import math

import numpy as np

from plumbfit.native.compiled import Array, helper, kernel
from plumbfit.native.panel import address, prefetch_ahead
from plumbfit.native.vectors import prefetch

_SALT = np.uint64(0x9E3779B97F4A7C15)
_OTHER_SALT = np.uint64(0xD1B54A32D192ED03)
_ROWS_AT_ONCE = 64
_SLOTS_PER_VALUE = 8  # up to which whole numbers are their own slots


@helper
def scrambled(bits: np.uint64, salt: np.uint64) -> np.uint64:
    """SplitMix64's finaliser. A zero adds nothing, so sparse and dense storage hash alike."""
    mixed = bits + salt
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31)) if bits << np.uint64(1) else np.uint64(0)


@helper
def digest(text: Array, start: int, stop: int) -> complex:
    """104 bits that depend on every byte, as two whole numbers. The second is not zero."""
    first = second = np.uint64(stop - start)
    for piece in range(start, stop, 7):
        word = np.uint64(1)
        for at in range(np.uint64(piece), np.uint64(min(piece + 7, stop))):
            word = word << np.uint64(8) | np.uint64(text[at])
        first = scrambled(word, first + _SALT)
        second = scrambled(word, second * _OTHER_SALT + _OTHER_SALT)
    return complex(float(first >> np.uint64(12)), float(second >> np.uint64(12)) + 1.0)


@kernel
def digests(text: Array, bounds: Array) -> Array:
    """Of the bytes from each bound to the next."""
    out = np.empty(len(bounds) - 1, np.complex128)
    for r in range(len(out)):
        out[r] = digest(text, bounds[r], bounds[r + 1])
    return out


@kernel
def _by_offset(values: Array, least: int, slots: Array, firsts: Array, codes: Array) -> int:
    """Gives how many values are distinct; -1 if one is not whole. A slot holds its code plus 1."""
    count = 0
    for r in range(len(values)):
        prefetch_ahead(address(slots) - 4 * least, 4, values, r)
        slot = np.uint64(int(values[r]) - least)
        if int(values[r]) != values[r]:
            return -1
        code = slots[slot]
        if not code:
            firsts[np.uint64(count)] = r
            count += 1
            slots[slot] = code = count
        codes[r] = code - 1
    return count


@kernel
def _find_by_offset(values: Array, least: int, slots: Array, codes: Array) -> None:
    most = least + len(slots) - 1
    for r in range(len(values)):
        is_inside = least <= values[r] <= most and int(values[r]) == values[r]
        codes[r] = slots[np.uint64(int(values[r]) - least)] - 1 if is_inside else -1


@kernel
def _by_hash(words: Array, known: Array, slots: Array, firsts: Array, codes: Array) -> int:
    """For values of one or two words each, which `known` gets in the order of their codes.

    With no room in `firsts`, a new value gets the code -1.
    """
    count = 0
    mask = np.uint64(len(slots) - 1)
    last = words.shape[1] - 1
    homes = np.empty(_ROWS_AT_ONCE, np.uint64)
    for r in range(len(words)):
        at = r & (_ROWS_AT_ONCE - 1)
        if not at:  # so that the slots, and then what they name, are on their way from memory
            ahead = min(_ROWS_AT_ONCE, len(words) - r)
            for k in range(ahead):
                homes[k] = scrambled(words[r + k, 0], words[r + k, last] * _OTHER_SALT) & mask
                prefetch(address(slots) + 4 * int(homes[k]))
            for k in range(ahead):
                prefetch(address(known) + (slots[homes[k]] - 1) * known.strides[0])
        one, other = words[r, 0], words[r, last]
        slot = homes[at]
        code = slots[slot]
        while code and (known[code - 1, 0] != one or known[code - 1, last] != other):
            slot = (slot + np.uint64(1)) & mask
            code = slots[slot]
        if not code and len(firsts):
            known[count, 0], known[count, last] = one, other
            firsts[count] = r
            count += 1
            slots[slot] = code = count
        codes[r] = code - 1
    return count


def _plain(values: Array) -> Array:
    """One layout, so that each kernel compiles once. It only reads them."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


class Index:
    """Numbers int64, float64 or complex values from 0, in the order of their first rows."""

    def __init__(self, values: Array) -> None:
        self.codes = np.empty(len(values), np.int32)
        self._type = values.dtype
        self._known: Array | None = None
        firsts = np.empty(len(values) + 1, np.int64)
        count = -1
        if len(values) and values.dtype.kind != "c":
            least, most = values.min().item(), values.max().item()
            if most - least < _SLOTS_PER_VALUE * len(values) and abs(least) < 2**53:
                self._least = math.floor(least)
                self._slots = np.zeros(int(most) - self._least + 1, np.int32)
                count = _by_offset(_plain(values), self._least, self._slots, firsts, self.codes)
        if count < 0:
            words = self._words(values)
            self._known = np.empty_like(words)
            self._slots = np.zeros(1 << (2 * len(values)).bit_length(), np.int32)
            count = _by_hash(words, self._known, self._slots, firsts, self.codes)
        self.firsts = firsts[:count]

    def _words(self, values: Array) -> Array:
        same = np.add(values, 0, dtype=self._type, casting="unsafe")  # -0.0 is 0.0
        return same.view(np.uint64).reshape(len(same), same.itemsize // 8)

    def find(self, values: Array) -> Array:
        """The code of each; -1 if it is not among those that were numbered."""
        if values.dtype.kind == "c" and self._type.kind != "c":
            values = np.where(values.imag == 0, values.real, np.nan)
        codes = np.empty(len(values), np.int32)
        if self._known is None:
            _find_by_offset(_plain(values), self._least, self._slots, codes)
            return codes
        if self._type.kind == "i" and values.dtype.kind == "f":
            values = np.where((values == np.floor(values)) & (abs(values) < 2**53), values, 2.0**62)
        _by_hash(self._words(values), self._known, self._slots, self.firsts[:0], codes)
        return codes
