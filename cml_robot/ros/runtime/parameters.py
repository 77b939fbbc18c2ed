"""A node's parameters, and the robot that they name."""

from __future__ import annotations

import sys
import time
from typing import TypeVar

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_msgs.msg import String

from cml_robot.errors import CmlError
from cml_robot.robot.robot import Robot
from cml_robot.ros.runtime import lifetime, robot_description
from cml_robot.ros.runtime.qos import latched
from cml_robot.util.assets import data_home

T = TypeVar("T")


def declare(node: Node, name: str, default: T, description: str, changeable: bool = False) -> T:
    """Declare a parameter and return its value. Only a ``changeable`` one can be set while the node runs."""
    descriptor = ParameterDescriptor(description=description, read_only=not changeable)
    return node.declare_parameter(name, default, descriptor).value  # type: ignore[type-var,unused-ignore]


def load_robot(node: Node) -> tuple[Robot, str]:
    """The robot of the ``robot`` parameter, and its source for ``Robot.load``. Call before the node spins."""
    meaning = "A shipped profile, a profile file or a URDF; empty for the URDF on robot_description"
    source = declare(node, "robot", "panda", meaning)
    if robot_description.overlay_of(source) is None:
        return Robot.load(source), source
    topic = node.resolve_topic_name(robot_description.TOPIC)
    urdf = _wait_for_urdf(node, topic)
    return robot_description.described_robot(urdf, source, topic, data_home() / "robots")


def _wait_for_urdf(node: Node, topic: str) -> str:
    timeout = declare(node, "description_timeout", 60.0, "Seconds to wait for the robot's description")
    node.get_logger().info(f"waiting for the robot's URDF on {topic}")
    messages: list[String] = []
    subscription = node.create_subscription(String, robot_description.TOPIC, messages.append, latched())
    deadline = time.monotonic() + timeout
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not messages:
            if lifetime.exit_requested():
                sys.exit(0)
            if time.monotonic() > deadline:
                raise CmlError(
                    f"no URDF arrived on {topic} in {timeout:g} s. Start the arm's driver, or name a "
                    "robot profile; `cml-robot doctor` looks for the cause."
                )
            executor.spin_once(timeout_sec=0.1)
    finally:
        executor.remove_node(node)
        node.destroy_subscription(subscription)
    return str(messages[0].data)
