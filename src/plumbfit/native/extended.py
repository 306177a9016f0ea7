"""Arrays of double-double numbers, for the small sums in which float64 would cancel."""

from __future__ import annotations

from typing import Any

import numpy as np

from plumbfit.native.compiled import WORK_PER_CALL, Array, kernel
from plumbfit.native.pairs import add, divide, multiply

_ADD, _MULTIPLY, _DIVIDE = range(3)


@kernel
def _elementwise(operation: int, a: Array, b: Array, out: Array) -> None:
    """Operands are (2, n), or (2, 1) to repeat one number."""
    a_step = int(a.shape[1] > 1)
    b_step = int(b.shape[1] > 1)
    for i in range(out.shape[1]):
        left, right = (a[0, i * a_step], a[1, i * a_step]), (b[0, i * b_step], b[1, i * b_step])
        if operation == _ADD:
            out[0, i], out[1, i] = add(left, right)
        elif operation == _MULTIPLY:
            out[0, i], out[1, i] = add(multiply(left, right), (0.0, 0.0))
        else:
            out[0, i], out[1, i] = divide(left, right)


@kernel
def _product(a: Array, b: Array, out: Array, first: int, last: int) -> None:
    for i in range(first, min(last, a.shape[1])):
        highs, lows = out[0, i], out[1, i]
        for k in range(a.shape[2]):
            left = a[0, i, k], a[1, i, k]
            if left[0] != 0.0:
                b_highs, b_lows = b[0, k], b[1, k]
                for j in range(len(highs)):
                    term = multiply(left, (b_highs[j], b_lows[j]))
                    highs[j], lows[j] = add((highs[j], lows[j]), term)


def _writable(parts: Array) -> Array:
    """One layout for every call, so that each kernel compiles once."""
    flags = parts.flags
    return parts if flags.c_contiguous and flags.writeable else parts.copy()


def mirrored(upper: Array) -> Array:
    """The symmetric matrix with this upper triangle, or one for each part."""
    whole: Array = np.triu(upper) + np.triu(upper, 1).swapaxes(-1, -2)
    return whole


class Extended:
    """An array whose entries carry about 32 digits. `parts` stacks the highs on the lows."""

    __slots__ = ("parts",)
    __array_ufunc__ = None  # so that `array * extended` comes here

    def __init__(self, parts: Array) -> None:
        self.parts = parts

    @classmethod
    def of(cls, values: Any) -> Extended:
        """Floats, or 64-bit integers and long doubles without rounding them."""
        if isinstance(values, Extended):
            return values
        values = np.asarray(values)
        parts = np.zeros((2, *values.shape))
        if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
            tail = values & 2047
            upper, lower = (values - tail).astype(float), tail.astype(float)
            parts[0] = upper + lower
            parts[1] = (upper - parts[0]) + lower
        else:
            parts[0] = values
            if values.dtype.kind == "f" and values.dtype.itemsize > 8:
                parts[1] = values - parts[0]
        return cls(parts)

    @property
    def high(self) -> Any:
        """The nearest float64 values."""
        return self.parts[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.parts.shape[1:])

    @property
    def T(self) -> Extended:
        return Extended(self.parts.transpose(0, 2, 1))

    def copy(self) -> Extended:
        return Extended(self.parts.copy())

    def plus_diagonal(self, extra: Any) -> Extended:
        """A copy of a matrix, with `extra` added to the first entries of its diagonal."""
        result = self.copy()
        at = np.arange(extra.shape[0])
        result[at, at] = self[at, at] + extra
        return result

    def ldexp(self, exponents: Any) -> Extended:
        with np.errstate(over="ignore"):
            return Extended(np.ldexp(self.parts, exponents))

    def __getitem__(self, key: Any) -> Extended:
        return Extended(self.parts[:, *key] if isinstance(key, tuple) else self.parts[:, key])

    def __setitem__(self, key: Any, values: Any) -> None:
        self.parts[0][key], self.parts[1][key] = Extended.of(values).parts

    def _apply(self, operation: int, other: Any) -> Extended:
        other = Extended.of(other)
        shape = self.shape
        if other.shape not in (shape, ()):
            shape = np.broadcast_shapes(shape, other.shape)
        operands = []
        for parts in (self.parts, other.parts):
            if parts.size > 2 and parts.shape[1:] != shape:
                parts = np.stack([np.broadcast_to(part, shape) for part in parts])
            operands.append(_writable(parts).reshape(2, -1))
        out = np.empty((2, *shape))
        _elementwise(operation, operands[0], operands[1], out.reshape(2, -1))
        return Extended(out)

    def __neg__(self) -> Extended:
        return Extended(-self.parts)

    def __add__(self, other: Any) -> Extended:
        return self._apply(_ADD, other)

    def __sub__(self, other: Any) -> Extended:
        return self._apply(_ADD, -Extended.of(other))

    def __rsub__(self, other: Any) -> Extended:
        return (-self)._apply(_ADD, other)

    def __mul__(self, other: Any) -> Extended:
        return self._apply(_MULTIPLY, other)

    def __truediv__(self, other: Any) -> Extended:
        return self._apply(_DIVIDE, other)

    def __rtruediv__(self, other: Any) -> Extended:
        return Extended.of(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def __pow__(self, exponent: int) -> Extended:
        """A whole power of at least 1, by repeated squaring."""
        if exponent == 1:
            return self
        half: Extended = (self * self) ** (exponent // 2)
        return half * self if exponent % 2 else half

    def __matmul__(self, other: Any) -> Extended:
        other = Extended.of(other)
        if self.parts.ndim > other.parts.ndim:  # the kernel is quick along a long last axis
            return Extended.of(other) @ self.T
        a = self.parts if self.parts.ndim == 3 else self.parts[:, None, :]
        b = other.parts if other.parts.ndim == 3 else other.parts[:, :, None]
        out = np.zeros((2, a.shape[1], b.shape[2]))
        a, b = _writable(a), _writable(b)
        step = 1 + WORK_PER_CALL // (b.size + 1)
        for first in range(0, a.shape[1], step):
            _product(a, b, out, first, first + step)
        return Extended(out.reshape(2, *self.shape[:-1], *other.shape[1:]))

    def __rmatmul__(self, other: Any) -> Extended:
        return Extended.of(other) @ self
