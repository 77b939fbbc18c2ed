"""The arm as the nodes see it."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState

from cml_robot.errors import InputError
from cml_robot.execution.arm_state import ArmState
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions.messages import seconds
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import arrival
from cml_robot.ros.runtime.node import CmlNode

_BURST = 3  # messages
_PAUSE = 0.02  # s
_LARGEST_STATE = 64 << 10  # bytes; about a thousand joints
_SAME_CLOCK = 2.0  # s; no transport delay explains more


class _Throttle(ReentrantCallbackGroup):
    """Lets through a burst of messages in each period. Following 1 kHz would take a whole core."""

    def __init__(self, node: CmlNode) -> None:
        super().__init__()
        self._left = _BURST
        self._timer = node.every(_PAUSE, self._refill)

    def can_execute(self, entity: Any) -> Any:
        return self._left > 0

    def spend(self) -> None:
        self._left -= 1

    def _refill(self) -> None:
        self._left = _BURST


def watch_arm(node: CmlNode, robot: Robot, fingers: ArmState | None = None) -> ArmState:
    """Return a state that follows the joint states, stamped with ``time.monotonic()`` on arrival.

    Args:
        fingers: The state of the gripper's joints, to keep up to date too.
    """
    timeout = node.setting("state_timeout", 0.5, "Seconds after which a joint's state is stale")
    state = ArmState(robot.joint_names, timeout)

    throttle = _Throttle(node)

    def receive(data: bytes, info: Mapping[str, Any]) -> None:
        throttle.spend()
        message = _joint_state(data)
        arrived = arrival(info)
        now = time.monotonic()
        state.queued = max(0.0, now - arrived)
        state.update(message.name, message.position, message.velocity, now)
        if fingers is not None:
            fingers.update(message.name, message.position, message.velocity, now)
        stamp = seconds(message.header.stamp)
        state.remember(stamp or node.get_clock().now().nanoseconds * 1e-9)
        if stamp:
            state.note_stamp(stamp, arrived)
            state.clock_offset = stamp - node.get_clock().now().nanoseconds * 1e-9

    # Best effort matches every publisher.
    qos = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
    node.subscribe_raw(JointState, names.JOINT_STATES, receive, qos, callback_group=throttle)
    if fingers is not None and (topic := gripper_topic(node)):
        _watch_fingers(node, fingers, topic, qos)
    return state


def gripper_topic(node: CmlNode) -> str:
    """Declare the parameter that names a further topic of joint states, and return it."""
    return node.setting("gripper_states", "", "Topic of the fingers' joint states, if it is not the arm's")


def _watch_fingers(node: CmlNode, fingers: ArmState, topic: str, qos: QoSProfile) -> None:
    throttle = _Throttle(node)

    def receive(data: bytes, _: Mapping[str, Any]) -> None:
        throttle.spend()
        message = _joint_state(data)
        fingers.update(message.name, message.position, message.velocity, time.monotonic())

    node.subscribe_raw(JointState, topic, receive, qos, callback_group=throttle)


def _joint_state(data: bytes) -> Any:
    if len(data) > _LARGEST_STATE:
        raise InputError(f"it is larger than {_LARGEST_STATE >> 10} KiB")
    return deserialize_message(data, JointState)


def clock_mismatch(node: CmlNode, state: ArmState) -> str:
    """How the driver's clock and this node's disagree, and the fix; empty if they do not."""
    simulated_time = node.get_parameter("use_sim_time").value
    if simulated_time and not node.get_clock().now().nanoseconds:
        return "clock mismatch: use_sim_time is true, but nothing has arrived on /clock"
    offset = state.clock_offset
    if offset is None or abs(offset) < _SAME_CLOCK:
        return ""
    return (
        f"clock mismatch: joint states are stamped {abs(offset):.1f} s "
        f"{'ahead of' if offset > 0 else 'behind'} this node's {'simulated' if simulated_time else 'wall'} "
        "clock; give the driver and cml_robot the same use_sim_time, and synchronise their machines"
    )


def explain_silence(node: CmlNode, state: ArmState) -> str:
    """The likely causes of stale joint states."""
    topic = node.resolve_topic_name(names.JOINT_STATES)
    publishers = sorted({info.node_name for info in node.get_publishers_info_by_topic(topic)})
    if not publishers:
        cause = f"nothing publishes {topic}"
    else:
        cause = f"{topic} is offered by {', '.join(publishers)}: check that it runs and names these joints"
    return "; ".join(filter(None, [cause, clock_mismatch(node, state)]))


def is_simulated(node: CmlNode) -> bool:
    return node.setting("simulated", False, "The arm is the simulator, which starts in an empty scene")
