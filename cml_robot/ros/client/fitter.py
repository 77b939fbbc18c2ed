"""The calls that `cml-robot record` makes to the fitter."""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator
from typing import Any

import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from cml_robot.errors import CmlError, InputError
from cml_robot.ros.bringup.graph import NodeSpec
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.lifetime import LAUNCHER_VARIABLE

_DISCOVERY = 4.0  # s
_START_UP = 120.0  # s
_LONGEST_CALL = 300.0  # s
_TRIGGERS = (names.RECORD_START, names.RECORD_STOP, names.RECORD_DISCARD, names.RECORD_UNDO, names.NEW_TASK)


class FitterClient:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._settings: Any = node.create_client(SetParameters, "cml_fitter/set_parameters")
        self._triggers: dict[str, Any] = {name: node.create_client(Trigger, name) for name in _TRIGGERS}

    def found(self, timeout: float) -> bool:
        return bool(self._triggers[names.RECORD_START].wait_for_service(timeout))

    def choose(self, skill: str) -> None:
        request = SetParameters.Request(parameters=[Parameter("skill", value=skill).to_parameter_msg()])
        result = self._call(self._settings, request).results[0]
        if not result.successful:
            raise InputError(result.reason)

    def trigger(self, name: str) -> tuple[bool, str]:
        """Whether the service succeeded, and its answer."""
        answer = self._call(self._triggers[name], Trigger.Request())
        return answer.success, answer.message

    def _call(self, client: Any, request: Any) -> Any:
        if client.wait_for_service(_DISCOVERY):
            future = client.call_async(request)
            deadline = time.monotonic() + _LONGEST_CALL
            while not future.done() and client.service_is_ready() and time.monotonic() < deadline:
                rclpy.spin_once(self._node, timeout_sec=0.1)
            if future.done():
                return future.result()
        raise CmlError(
            f"The fitter does not answer {client.srv_name}. The takes that it confirmed are stored."
        )


@contextlib.contextmanager
def fitter_client(skill: str, robot: str) -> Iterator[FitterClient]:
    """Reach the fitter in the caller's domain or, if there is none, run one. It never commands the arm."""
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node(f"cml_record_{os.getpid()}")
    own_fitter = None
    try:
        client = FitterClient(node)
        if not client.found(_DISCOVERY):
            own_fitter = _start_fitter(skill, robot)
            deadline = time.monotonic() + _START_UP
            while not client.found(0.2):
                if own_fitter.poll() is not None or time.monotonic() > deadline:
                    raise CmlError("The fitter did not start.")
        client.choose(skill)
        yield client
    finally:
        if own_fitter is not None:
            own_fitter.terminate()
            own_fitter.wait()
        node.destroy_node()
        rclpy.try_shutdown()


def _start_fitter(skill: str, robot: str) -> subprocess.Popen[bytes]:
    spec = NodeSpec("fitter", {"robot": robot, "skill": skill}, log_level="error")
    environment = {"OMP_NUM_THREADS": "1", **os.environ, LAUNCHER_VARIABLE: str(os.getpid())}
    return subprocess.Popen(spec.command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True)
