"""A deadline that ends work wherever it is, in compiled loops too."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np

from cml_robot.util.arrays import Array

_LONGEST_WAIT = 3600.0  # s
_NEVER = np.zeros(1, dtype=np.bool_)
_passed: ContextVar[Array] = ContextVar("passed", default=_NEVER)


class OutOfTime(Exception):
    """The deadline has passed. It is no ``CmlError``, so that no search takes it for one failed attempt."""


class _Watch:
    """One thread that raises every flag at its time. A timer for each would cost a twentieth of a plan."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._due: dict[int, tuple[float, Array]] = {}
        self._waking = math.inf
        self._thread: threading.Thread | None = None

    def add(self, passed: Array, due: float) -> None:
        with self._changed:
            self._due[id(passed)] = (due, passed)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="deadlines", daemon=True)
                self._thread.start()
            if due < self._waking:
                self._changed.notify()

    def remove(self, passed: Array) -> None:
        with self._changed:
            self._due.pop(id(passed), None)

    def _run(self) -> None:
        with self._changed:
            while True:
                now = time.monotonic()
                for due, passed in self._due.values():
                    if due <= now:
                        passed[0] = True
                self._waking = min((due for due, _ in self._due.values() if due > now), default=math.inf)
                self._changed.wait(min(self._waking - now, _LONGEST_WAIT))


_watch = cache(_Watch)
os.register_at_fork(after_in_child=_watch.cache_clear)  # a child process inherits no thread


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Make ``check`` raise inside this block, on this thread, once ``seconds`` have gone by."""
    passed = np.zeros(1, dtype=np.bool_)
    watch = _watch()
    watch.add(passed, time.monotonic() + seconds)
    token = _passed.set(passed)
    try:
        yield
    finally:
        _passed.reset(token)
        watch.remove(passed)


def flag() -> Array:
    """(1,): turns true at the deadline. A kernel that polls it may return nonsense, so ``check`` must follow it."""
    return _passed.get()


def check() -> None:
    """Raise ``OutOfTime`` if the deadline has passed."""
    if flag()[0]:
        raise OutOfTime
