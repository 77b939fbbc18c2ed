"""A deadline that ends work wherever it is, in compiled loops too."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from cml_robot.util.arrays import Array

_NEVER = np.zeros(1, dtype=np.bool_)
_passed: ContextVar[Array] = ContextVar("passed", default=_NEVER)


class OutOfTime(Exception):
    """The deadline has passed. It is no ``CmlError``, so that no search takes it for one failed attempt."""


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Make ``check`` raise inside this block, on this thread, once ``seconds`` have gone by."""
    passed = np.zeros(1, dtype=np.bool_)
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), passed.fill, [True])
    timer.daemon = True
    timer.start()
    token = _passed.set(passed)
    try:
        yield
    finally:
        _passed.reset(token)
        timer.cancel()


def flag() -> Array:
    """(1,): turns true at the deadline. A kernel that polls it may return nonsense, so ``check`` must follow it."""
    return _passed.get()


def check() -> None:
    """Raise ``OutOfTime`` if the deadline has passed."""
    if flag()[0]:
        raise OutOfTime
