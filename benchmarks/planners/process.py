"""Our end of the pipe to a server."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.results import MissingInput

Message = dict[str, Any]

CHECKOUT = Path(__file__).resolve().parents[2]
SERVERS = Path(__file__).with_name("servers")
_QUOTED_LINES = 4  # of what a server printed before it ended
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class ServerFailed(MissingInput):
    """A planner's process could not start, or it ended."""


def environment(checkout: Path | None = None) -> dict[str, str]:
    """For a process with one BLAS thread, which takes cml_robot from ``checkout``, or sees none of our packages."""
    variables = os.environ | dict.fromkeys(_THREAD_LIMITS, "1")
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    inherited = variables.pop("PYTHONPATH", "")
    if checkout is not None:
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(checkout), inherited]))
    return variables


class PlannerProcess:
    """A running script of ``servers/``. Use it in a ``with`` statement.

    Args:
        script: Its path.
        setup: The first message.
        python: The interpreter.
        checkout: Where it takes cml_robot from.
    """

    def __init__(
        self, script: Path, setup: Message, python: Path | str = sys.executable, checkout: Path | None = None
    ) -> None:
        self._name = f"{script.name} in {python}"
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        our_end, their_end = os.pipe()
        self._answers = os.fdopen(our_end)
        try:
            self._process = subprocess.Popen(
                [python, script, str(their_end)],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                env=environment(checkout),
                pass_fds=[their_end],
                text=True,
            )
        except OSError as error:
            self._answers.close()
            self._log.close()
            raise ServerFailed(f"{self._name} did not start: {error.strerror}") from None
        finally:
            os.close(their_end)
        try:
            self.ask(setup)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> PlannerProcess:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def ask(self, message: Message) -> Message:
        """Send a message, and wait for its answer."""
        with suppress(BrokenPipeError):
            print(json.dumps(message), file=self._process.stdin, flush=True)
        answer = self._answers.readline()
        if not answer:
            status = self._process.wait()
            self._log.seek(0)
            last_lines = " ".join(self._log.read().strip().splitlines()[-_QUOTED_LINES:])
            raise ServerFailed(f"{self._name} ended with status {status}: {last_lines}")
        return json.loads(answer)

    def close(self) -> None:
        """End the process."""
        self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        self._answers.close()
        self._log.close()


def start_cml(checkout: Path, robot: str | Path) -> PlannerProcess:
    """The planner of a checkout, in this interpreter. ``robot`` is what ``Robot.load`` takes."""
    checkout = checkout.resolve()
    setup = {"checkout": str(checkout), "robot": str(robot)}
    return PlannerProcess(SERVERS / "serve_cml.py", setup, checkout=checkout)
