"""Keeps PyBullet's C-level printing off the terminal."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_lock = threading.RLock()


@contextmanager
def quiet() -> Iterator[None]:
    """Discard what the whole process writes to descriptors 1 and 2. Keep the block short."""
    with _lock, open(os.devnull, "wb") as sink, ExitStack() as undo:
        _flush()
        for descriptor in (1, 2):
            saved = os.dup(descriptor)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, descriptor)
            os.dup2(sink.fileno(), descriptor)
        undo.callback(_flush)
        yield


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream is not None:
            stream.flush()
    if os.name == "posix":
        # C buffers its own output, which would otherwise appear once the descriptors are back.
        ctypes.CDLL(None).fflush(None)
