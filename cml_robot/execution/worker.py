"""A function that runs in a process of its own. On a thread it would hold the GIL, and so delay a stop."""

from __future__ import annotations

import contextlib
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, Generic, TypeVar, cast

from cml_robot.errors import ExecutionError

Request = TypeVar("Request")
Answer = TypeVar("Answer")

_CUT_OFF = (EOFError, OSError, pickle.UnpicklingError)


class Worker(Generic[Request, Answer]):
    """A copy of ``function``, which keeps its state between calls. The process ends when this one does.

    Args:
        may_be_nice: Keep it in this session, since with Linux's autogrouping a nice value counts only within one.
    """

    def __init__(
        self, function: Callable[[Request], Answer], environment: Mapping[str, str], may_be_nice: bool = False
    ) -> None:
        self._unsent: list[object] = [function]
        ours, theirs = socket.socketpair()
        with ours:
            self._stream = _stream(ours)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                env=environment,
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                # Ctrl-C is for the parent.
                start_new_session=not may_be_nice,
                preexec_fn=os.setpgrp if may_be_nice else None,
            )

    def call(self, request: Request) -> Answer:
        """Wait, without the GIL, for the answer. Raises ``ExecutionError`` if the process has ended."""
        try:
            while self._unsent:
                _send(self._stream, self._unsent.pop())
            _send(self._stream, request)
            answer: Answer = pickle.load(self._stream)
        except _CUT_OFF:
            raise ExecutionError(f"its process ended with status {self.close()}") from None
        return answer

    def close(self) -> int:
        """End the process, and return its status."""
        self.process.kill()
        assert self.process.stdin is not None
        self.process.stdin.close()
        with contextlib.suppress(OSError):  # it may have something left to send
            self._stream.close()
        return self.process.wait()


def _stream(end: socket.socket) -> BinaryIO:
    """Pickle reads and writes a cloud's bytes through this without the copies that a ``Connection`` makes."""
    return cast(BinaryIO, end.makefile("rwb"))


def _send(stream: BinaryIO, value: Any) -> None:
    # Protocol 5 keeps read-only arrays so. Numba would compile anew for writable ones.
    pickle.dump(value, stream, protocol=5)
    stream.flush()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _serve(stream: BinaryIO) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError, pickle.UnpicklingError):
        function = pickle.load(stream)
        while True:
            _send(stream, function(pickle.load(stream)))


if __name__ == "__main__":
    _serve(_stream(socket.socket(fileno=int(sys.argv[1]))))
