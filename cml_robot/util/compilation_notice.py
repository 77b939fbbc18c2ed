"""Tells the user why a first run is slow. This loads Numba, so `--help` must not import it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

COMPILING = "Compiling the numerical kernels. This can take a minute, but only once: they are then cached."


class _FirstCompilation(event.Listener):
    """Numba sends this event only for code that is not in its cache."""

    def __init__(self, say: Callable[[str], object]) -> None:
        self._say = say
        self._said = False

    def on_start(self, _: event.Event) -> None:
        if not self._said:
            self._said = True
            self._say(COMPILING)

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def compilation_notice(say: Callable[[str], object]) -> Iterator[None]:
    """Pass ``COMPILING`` to ``say``, once, if any thread has to compile a kernel inside the block."""
    with event.install_listener("numba:compile", _FirstCompilation(say)):
        yield
