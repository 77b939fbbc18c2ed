"""Gripper events for a tool that is on or off, such as a suction cup or a magnet."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from rclpy.node import NodeNameNonExistentError
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import SetBool

from cml_robot.errors import ExecutionError
from cml_robot.ros.drivers.commanding import DISCOVERY, SIMULATOR
from cml_robot.ros.drivers.gripper_channel import RESULT_TIMEOUT
from cml_robot.ros.drivers.gripper_settings import GripperSettings
from cml_robot.ros.runtime.node import CmlNode, NotReady


class SwitchChannel:
    """A ``SetBool`` service or a forward_command_controller's topic, as the supervisor's ``GripperController``."""

    def __init__(self, node: CmlNode, settings: GripperSettings, simulated: bool) -> None:
        self._node = node
        self._simulated = simulated
        self._service_name = node.resolve_service_name(f"{settings.controller}/{settings.action}")
        self._service = node.client(self._service_name, SetBool)
        self._commands = node.create_publisher(Float64MultiArray, f"{settings.controller}/commands", 10)
        has_values = settings.opened != settings.closed
        self._off, self._on = (settings.opened, settings.closed) if has_values else (0.0, 1.0)
        self._has_service = False
        self._answer: Any = None  # the future of the last call
        self._sent = 0.0
        self._closing = False
        self.wait = 1.0
        self.must_grasp = True

    def check_blind_closing(self) -> None:
        """A switch needs to know nothing of the object."""

    async def connect(self) -> None:
        """A service is preferred, since it can say that the tool took nothing."""
        self._answer = None

        def has_topic() -> bool:
            return not self._simulated and bool(self._commands.get_subscription_count())

        if not await self._node.until(lambda: self._service.service_is_ready() or has_topic(), DISCOVERY):
            raise NotReady(
                f"nothing offers the SetBool service {self._service_name} or listens on "
                f"{self._commands.topic_name}; for fingers, set gripper_open and gripper_closed"
            )
        self._has_service = self._service.service_is_ready()

    def check_receivers(self) -> None:
        """Raise ``ExecutionError`` if a command meant for the simulator could reach another tool."""
        if not self._simulated:
            return
        for name, namespace in self._node.get_node_names_and_namespaces():
            with contextlib.suppress(NodeNameNonExistentError):  # it has just left
                offered = dict(self._node.get_service_names_and_types_by_node(name, namespace))
                if name != SIMULATOR and self._service_name in offered:
                    raise ExecutionError(
                        f"this executor is simulated, but {name} offers {self._service_name} too; "
                        "use another ROS_DOMAIN_ID"
                    )

    def send(self, closes: bool, closure: float | None = None) -> None:
        self.check_receivers()
        self._closing = closes
        self._sent = time.monotonic()
        if self._has_service:
            self._answer = self._service.call_async(SetBool.Request(data=closes))
        else:
            self._commands.publish(Float64MultiArray(data=[self._on if closes else self._off]))

    def finished(self) -> bool:
        """Whether the last command has ended. Raises ``ExecutionError`` if it failed."""
        if self._answer is None:
            return True
        if not self._answer.done():
            if time.monotonic() - self._sent > RESULT_TIMEOUT:
                raise ExecutionError(f"the tool gave no answer in {RESULT_TIMEOUT:g} s")
            return False
        answer = self._answer.result()
        if not answer.success and (self.must_grasp or not self._closing):
            verb = "take hold" if self._closing else "let go"
            raise ExecutionError(f"the tool failed to {verb}: {answer.message or 'it gave no reason'}")
        return True
