"""Compilation of the inner loops, which all live in files named ``*_kernels.py``."""

from __future__ import annotations

import fcntl
import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from cml_robot.util.compilation_notice import reporting_progress

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (cml_robot[\w.]+(?:_kernels|_tables)) import", re.MULTILINE)


def compiled(function: Function) -> Function:
    """A kernel that Python calls. It is compiled on first use, kept on disk, and runs without the GIL.

    Kernels do not call each other. What they share is ``borrowing``, ``allocating`` or ``inlined``.
    """
    source = Path(function.__code__.co_filename)
    # Numba only notices changes to a function's own file, and would keep a stale copy of what it calls.
    function.__qualname__ += f"_{_digest(source)}"
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        kernel = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # nowhere to write the cache
        kernel = numba.njit(**options)(function)
    kernel.compile = _one_process_at_a_time(kernel.compile, source)
    return cast(Function, kernel)


def borrowing(function: Function) -> Function:
    """A step of kernels, without reference counts or call frames, which would cost more than the geometry does.

    Only for functions that neither allocate nor return an array. Called from Python, it runs as Python.
    """
    return _step(function, _nrt=False, forceinline=True)


def bulky(function: Function) -> Function:
    """``borrowing``, but called and not copied into each caller, which would take far longer to compile."""
    return _step(function, _nrt=False, forceinline=False)


def summing(function: Function) -> Function:
    """``borrowing``, and free to add in any order, so that its loops use vector instructions. Never for a proof."""
    return _step(function, _nrt=False, forceinline=True, fastmath={"reassoc", "contract"})


def allocating(function: Function) -> Function:
    """A step of kernels that makes arrays."""
    return _step(function, _nrt=True)


def inlined(function: Function) -> Function:
    """A step that is compiled as part of each caller, so that a ``borrowing`` one may get array views from it."""
    options: dict[str, Any] = {"inline": "always"}
    return cast(Function, numba.njit(**options)(function))


def _step(function: Function, **options: Any) -> Function:
    step: Function = register_jitable(error_model="numpy", **options)(function)
    return step


@cache
def _digest(source: Path) -> str:
    """Of a file of kernels, of those that it imports, and of this one."""
    text = source.read_text(encoding="utf-8")
    imported = [_ROOT / f"{module.replace('.', '/')}.py" for module in _IMPORT.findall(text)]
    parts = [text, *map(_digest, imported), Path(__file__).read_text(encoding="utf-8")]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:10]


def _one_process_at_a_time(load_or_compile: Callable[[Any], Any], source: Path) -> Callable[[Any], Any]:
    """Nodes start together. The first compiles a kernel, and the others wait and then find it in the cache."""

    def locked(signature: Any) -> Any:
        with global_compiler_lock, reporting_progress(), source.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            return load_or_compile(signature)

    return locked
