"""Starts a graph where ``ros2 launch`` is not installed."""

from __future__ import annotations

import importlib.util
import os
import signal
import subprocess
import time

from cml_robot.errors import CmlError
from cml_robot.ros.bringup.graph import Graph
from cml_robot.ros.runtime.lifetime import EXIT_SIGNALS

_PATIENCE = 6.0  # s between asking a node to end and killing it


def require_ros() -> None:
    if importlib.util.find_spec("rclpy") is None:
        raise CmlError(
            "This needs ROS 2. Source your ROS installation, or, on a machine without one, "
            "install this package with its extra 'ros'."
        )


def launch(graph: Graph) -> int:
    """Run until a node ends or a signal arrives, end every process, and return the exit status."""
    require_ros()
    signals: list[int] = []
    handlers = {number: signal.signal(number, lambda got, _: signals.append(got)) for number in EXIT_SIGNALS}
    processes: dict[str, subprocess.Popen[bytes]] = {}
    try:
        for node in graph.nodes:
            # Out of the terminal's reach, so that Ctrl-C ends them in our order: the arm brakes first.
            # They stay in one session, since with Linux's autogrouping a nice value counts only within one.
            processes[node.name] = subprocess.Popen(
                node.command, env=graph.environment, stdin=subprocess.DEVNULL, preexec_fn=os.setpgrp
            )
        while not signals:
            for name, process in processes.items():
                if process.poll() is not None:
                    return _status(name, process.returncode)
            time.sleep(0.1)
        return 0
    finally:
        _end([process for name, process in processes.items() if name in ("demo", "executor")])
        _end(list(processes.values()))
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _status(name: str, status: int) -> int:
    if status < 0:
        raise CmlError(f"The {name} node was ended by {signal.Signals(-status).name}.")
    return status


def _end(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()  # unlike SIGINT, this is also quiet in a node that is still importing
    deadline = time.monotonic() + _PATIENCE
    for process in processes:
        try:
            process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
