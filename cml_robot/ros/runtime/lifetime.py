"""When a node's process is to end: on a signal, or with its launcher. Needs no ROS."""

from __future__ import annotations

import os
import signal

LAUNCHER_VARIABLE = "CML_ROBOT_LAUNCHER"  # the id of the process whose end also ends the nodes
EXIT_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_received_signals: list[int] = []


def catch_signals() -> None:
    """From now on, a signal only makes ``exit_requested`` true."""
    for number in EXIT_SIGNALS:
        signal.signal(number, lambda received, _: _received_signals.append(received))


def ignore_signals() -> None:
    """For the last moments: a repeated signal can come after Python has dropped its handlers."""
    for number in EXIT_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def exit_requested() -> bool:
    return bool(_received_signals) or _launcher_is_gone()


def _launcher_is_gone() -> bool:
    """A launcher that was killed could not end its nodes, so they end themselves."""
    try:
        if LAUNCHER_VARIABLE in os.environ:
            os.kill(int(os.environ[LAUNCHER_VARIABLE]), 0)
    except (ProcessLookupError, PermissionError):
        return True
    return False
