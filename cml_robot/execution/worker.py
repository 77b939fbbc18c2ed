"""A function that runs in a process of its own. On a thread it would hold the GIL, and so delay a stop."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from typing import Any, Generic, TypeVar

from cml_robot.errors import ExecutionError

Request = TypeVar("Request")
Answer = TypeVar("Answer")


class Worker(Generic[Request, Answer]):
    """A copy of ``function``, which keeps its state between calls. The process ends when this one does."""

    def __init__(self, function: Callable[[Request], Answer], environment: Mapping[str, str]) -> None:
        self._unsent: list[object] = [function]
        self._connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                env=environment,
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent
            )

    def call(self, request: Request) -> Answer:
        """Wait, without the GIL, for the answer. Raises ``ExecutionError`` if the process has ended."""
        try:
            while self._unsent:
                _send(self._connection, self._unsent.pop())
            _send(self._connection, request)
            answer: Answer = self._connection.recv()
        except (EOFError, OSError):
            raise ExecutionError(f"its process ended with status {self.close()}") from None
        return answer

    def close(self) -> int:
        """End the process, and return its status."""
        self.process.kill()
        assert self.process.stdin is not None
        self.process.stdin.close()
        return self.process.wait()


def _send(connection: Connection, value: Any) -> None:
    # Protocol 5 keeps read-only arrays so. Numba would compile anew for writable ones.
    connection.send_bytes(pickle.dumps(value, protocol=5))


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _serve(connection: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        function = connection.recv()
        while True:
            _send(connection, function(connection.recv()))
    except (EOFError, ConnectionError):
        return


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
