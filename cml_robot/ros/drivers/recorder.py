"""Records the joint states, at their full rate, with a subscription that lasts only as long as the recording."""

from __future__ import annotations

import time
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState

from cml_robot.errors import InputError
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions.joint_log import JointLog
from cml_robot.ros.conversions.messages import seconds
from cml_robot.ros.drivers.arm import gripper_topic
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.arrivals import HEARTBEAT, is_best_effort, sender
from cml_robot.ros.runtime.node import CmlNode, NotReady

MOST_MESSAGES = 1_000_000
_QUEUE = 5000  # messages that the middleware holds while this process is kept from the CPU
_PERIOD = 0.02  # s
_IN_FLIGHT = 0.05  # s


class _Unserved(ReentrantCallbackGroup):
    """Keeps a subscription from the executor, whose round for each message costs far more than taking it."""

    def can_execute(self, entity: Any) -> Any:
        return False


class Recorder:
    def __init__(self, node: CmlNode, robot: Robot) -> None:
        self._node = node
        self._robot = robot
        self._most = node.setting("max_messages", MOST_MESSAGES, "Joint states in one recording, at most")
        self._topic = node.resolve_topic_name(names.JOINT_STATES)
        self._group = _Unserved()
        fingers_topic = gripper_topic(node)
        self._fingers_topic = node.resolve_topic_name(fingers_topic) if fingers_topic else self._topic
        self._fingers_subscription: Any = None  # if their topic is not the arm's
        self._subscription: Any = None
        self._reliable = False
        self._log = JointLog(robot)
        self._timer = node.every(_PERIOD, self._take_messages)
        self._timer.cancel()

    async def start(self) -> str:
        """Return once every joint of the arm is being recorded, with how; or raise why not."""
        if not await self._node.until(self._hears_arm, HEARTBEAT):
            cause = self._silence()
            self.discard()
            raise NotReady(cause)
        return f"{self._topic} ({'reliable' if self._reliable else 'best-effort'})"

    async def stop(self) -> tuple[JointLog, float]:
        """Return the messages, and the wall time of the end."""
        stopped = time.time()
        await self._node.until(lambda: False, _IN_FLIGHT)
        self._take_messages()
        log = self._log
        self.discard()
        if log.messages > self._most:
            raise InputError(self._too_long())
        return log, stopped

    def discard(self) -> None:
        self._unsubscribe()
        self._log = JointLog(self._robot)

    def unheard(self) -> list[str]:
        """Warnings about publishers that came too late to be matched."""
        late = filter(is_best_effort, self._publishers()) if self._reliable else ()
        return [
            f"{p.node_name} began to publish best-effort after the start, and was not recorded" for p in late
        ]

    def _publishers(self) -> list[Any]:
        return self._node.get_publishers_info_by_topic(self._topic)

    def _hears_arm(self) -> bool:
        publishers = self._publishers()
        # Reliable loses nothing, but matches only reliable publishers.
        reliable = not any(map(is_best_effort, publishers))
        if publishers and (self._subscription is None or reliable != self._reliable):
            self.discard()
            policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            qos = QoSProfile(depth=_QUEUE, reliability=policy)
            self._reliable = reliable
            self._subscription = self._node.create_subscription(
                JointState, names.JOINT_STATES, lambda _: None, qos, callback_group=self._group
            )
            if self._fingers_topic != self._topic:
                # Fingers change slowly, so a lost message does no harm.
                qos = QoSProfile(depth=_QUEUE, reliability=ReliabilityPolicy.BEST_EFFORT)
                self._fingers_subscription = self._node.create_subscription(
                    JointState, self._fingers_topic, lambda _: None, qos, callback_group=self._group
                )
            self._timer.reset()
        return set(self._robot.joint_names) <= set(self._log.heard()) and self._hears_fingers()

    def _hears_fingers(self) -> bool:
        if self._fingers_topic == self._topic:
            return True
        return not set(self._robot.gripper.joint_names or self._log.heard()).isdisjoint(self._log.heard())

    def _silence(self) -> str:
        publishers = self._publishers()
        heard = self._log.heard()
        if not publishers:
            return f"no node publishes {self._topic}; check the driver, the namespace and ROS_DOMAIN_ID"
        if not self._log.messages:
            who = ", ".join(sorted({f"{p.node_name} ({p.topic_type})" for p in publishers}))
            return f"{self._topic} is silent: {who} sent nothing for {HEARTBEAT} s; is a simulation paused?"
        missing = [name for name in self._robot.joint_names if name not in heard]
        if not missing:
            fingers = " or ".join(self._robot.gripper.joint_names)
            return f"{self._fingers_topic} (gripper_states) gives no position for {fingers}"
        return (
            f"{self._topic} gives no position for {', '.join(missing)}; it has {', '.join(heard) or 'none'}"
        )

    def _take_messages(self) -> None:
        if self._subscription is None:
            return
        self._take_from(self._subscription, counts_losses=True)
        if self._fingers_subscription is not None:
            self._take_from(self._fingers_subscription, counts_losses=False)
        if self._log.messages > self._most:
            self._unsubscribe()
            self._node.announce("recording_overflowed", reason=self._too_long())

    def _take_from(self, subscription: Any, counts_losses: bool) -> None:
        handle = subscription.handle
        log = self._log
        with handle:
            for _ in range(_QUEUE):
                if log.messages > self._most or (taken := handle.take_message(JointState, False)) is None:
                    break
                message, info = taken
                sent = info["source_timestamp"] / 1e9
                received = info["received_timestamp"] / 1e9 or time.time()
                log.add(message.name, message.position, seconds(message.header.stamp), sent, received)
                if counts_losses:
                    publisher = sender(info) or (b"" if len(self._publishers()) == 1 else None)
                    log.count(publisher, info.get("publication_sequence_number"))

    def _too_long(self) -> str:
        return f"the recording passed its limit of {self._most} messages (max_messages), and is not kept"

    def _unsubscribe(self) -> None:
        self._timer.cancel()
        for subscription in filter(None, (self._subscription, self._fingers_subscription)):
            self._node.destroy_subscription(subscription)
        self._subscription = self._fingers_subscription = None
