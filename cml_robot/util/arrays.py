"""Array aliases, and conversion of users' numbers."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from cml_robot.errors import InputError

Array = np.ndarray


def finite_array(values: Any, shape: tuple[int | None, ...], what: str) -> Array:
    """Return a read-only float copy of ``values``; ``None`` in ``shape`` allows any length."""
    try:
        array = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be {_in_words(shape)}, not {values!r:.80}") from None
    if array.shape != shape and not _fits(array.shape, shape):
        got = " x ".join(map(str, array.shape)) or repr(values)
        raise InputError(f"{what} must be {_in_words(shape)}, not {got}")
    if not np.isfinite(array).all():
        raise InputError(f"{what} holds a value that is missing or not finite")
    array.setflags(write=False)
    return array


def positive(value: Any, what: str, allow_zero: bool = False) -> float:
    """Return ``value`` as a finite float above zero."""
    number = float(finite_array(value, (), what))
    if isinstance(value, bool) or number < 0 or (number == 0 and not allow_zero):
        raise InputError(f"{what} must be {'zero or more' if allow_zero else 'above zero'}, not {value!r}")
    return number


def fingerprint(*parts: Array | str) -> str:
    """Digest of texts and arrays, for telling whether two values are the same."""
    encoded = (
        part.encode() if isinstance(part, str) else np.asarray(part, dtype="<f8").tobytes() for part in parts
    )
    framed = b"".join([len(data).to_bytes(8, "little") + data for data in encoded])
    return hashlib.sha256(framed).hexdigest()[:32]


def _fits(got: tuple[int, ...], shape: tuple[int | None, ...]) -> bool:
    return len(got) == len(shape) and all(size in (None, length) for size, length in zip(shape, got))


def _in_words(shape: tuple[int | None, ...]) -> str:
    sizes = " x ".join("N" if size is None else str(size) for size in shape)
    return f"{sizes} numbers" if shape else "a number"
