"""Compilation of the inner loops, which all live in files named ``*_kernels.py``."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = sorted(Path(__file__).parents[1].rglob("*_kernels.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:10]


def compiled(function: Function) -> Function:
    """Compile on first use and keep the machine code on disk. The result runs without the GIL."""
    return _compile(function)


def borrowing(function: Function) -> Function:
    """``compiled`` without reference counts or call frames, which would cost more than the geometry does.

    Only for functions that neither allocate nor return an array.
    """
    return _compile(function, _nrt=False, forceinline=True)


def inlined(function: Function) -> Function:
    """``compiled`` as part of each caller, so that a ``borrowing`` one may get array views from it."""
    return _compile(function, inline="always")


def _compile(function: Function, **options: Any) -> Function:
    # Numba only notices changes to a function's own file, and would keep a stale copy of what it calls.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))
    except RuntimeError:  # nowhere to write the cache
        return cast(Function, numba.njit(nogil=True, error_model="numpy", **options)(function))
