"""Tells the user why a first run is slow. This loads Numba, so `--help` must not import it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from numba.core import event

COMPILING = "Compiling the numerical kernels. This can take a minute, but only once: they are then cached."
_INTERVAL = 5.0  # s between lines, at least


class _Progress(event.Listener):
    """Numba sends its event only for code that is not in its cache, and again for each step of a kernel."""

    def __init__(self, say: Callable[[str], object]) -> None:
        self._say = say
        self._depth = 0
        self._done = 0
        self._last_line: float | None = None

    def on_start(self, _: event.Event) -> None:
        self._depth += 1
        if self._last_line is None:
            self._tell(COMPILING)

    def on_end(self, _: event.Event) -> None:
        assert self._last_line is not None
        self._depth -= 1
        if self._depth == 0:
            self._done += 1
            if time.monotonic() - self._last_line >= _INTERVAL:
                self._tell(f"Compiled {self._done} of at most {_kernel_count()} kernels.")

    def _tell(self, line: str) -> None:
        self._last_line = time.monotonic()
        self._say(line)


_listeners = [_Progress(logging.getLogger("cml_robot").warning)]


@contextmanager
def compilation_notice(say: Callable[[str], object]) -> Iterator[None]:
    """If any thread has to compile kernels inside the block, tell ``say`` instead of the log."""
    listener = _Progress(say)
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def reporting_progress() -> Iterator[None]:
    """Round the loading of one kernel, with Numba's compiler lock held."""
    with event.install_listener("numba:compile", _listeners[-1]):
        yield


def _kernel_count() -> int:
    sources = Path(__file__).parents[1].rglob("*_kernels.py")
    return sum(source.read_text(encoding="utf-8").count("\n@compiled\n") for source in sources)
