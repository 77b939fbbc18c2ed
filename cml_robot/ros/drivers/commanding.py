"""The two ways to a controller: its action, where ``control_msgs`` is installed, and its topic."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient
from rclpy.time import Time
from trajectory_msgs.msg import JointTrajectory

from cml_robot.errors import ExecutionError, InputError
from cml_robot.execution.controller import Command
from cml_robot.motion.trajectory import Trajectory
from cml_robot.ros.conversions.messages import seconds, trajectory_to_message
from cml_robot.ros.runtime import names
from cml_robot.ros.runtime.node import CmlNode, NotReady

try:
    from control_msgs import action as control_actions
except ImportError:
    control_actions = None  # type: ignore[assignment,unused-ignore]

SIMULATOR = "cml_simulator"
DISCOVERY = 3.0  # s
_ANSWER = 5.0  # s for a controller to accept or reject a goal
_PROMPT_ANSWER = 0.5  # s after which a braking goal counts as lost
_GUID_PREFIX = 12  # bytes of a DDS endpoint's id that name its participant, of which ROS has one a process
_RESULT_CODES = {
    -1: "INVALID_GOAL: the goal is invalid, or another one replaced it",
    -2: "INVALID_JOINTS: the controller has other joints",
    -3: "OLD_HEADER_TIMESTAMP: the controller's clock disagrees; check use_sim_time",
    -4: "PATH_TOLERANCE_VIOLATED: the arm fell too far from the commanded motion",
    -5: "GOAL_TOLERANCE_VIOLATED: the arm did not settle at the end in time",
}


def checked_interface(interface: object) -> str:
    if interface not in ("auto", "action", "topic"):
        raise InputError(f"interface is auto, action or topic, not {interface!r}")
    if interface == "action" and control_actions is None:
        raise InputError("interface 'action' needs the control_msgs package; install it, or use 'topic'")
    return str(interface)


class Goal:
    """One goal, from sending to result. ``result`` has a ``status`` and a ``result``."""

    def __init__(self, client: Any, goal: Any, feedback: Callable[[Any], None] | None = None) -> None:
        self.result: Any = None
        self.rejected = False
        self.sent = time.monotonic()
        self._client = client
        self._handle: Any = None
        self._cancelled = False
        client.send_goal_async(goal, feedback_callback=feedback).add_done_callback(self._answered)

    @property
    def ended(self) -> bool:
        return self.rejected or self.result is not None

    @property
    def was_refused(self) -> bool:
        """Whether it was rejected, or has had no answer for longer than a stop may wait."""
        return self.rejected or (self._handle is None and time.monotonic() - self.sent > _PROMPT_ANSWER)

    def cancel(self) -> None:
        """Now, or as soon as the goal is accepted."""
        self._cancelled = True
        if self._handle is not None and not self.ended:
            self._handle.cancel_goal_async()

    def check_alive(self, who: str) -> None:
        """Raise ``ExecutionError`` if there will be no result."""
        if self.rejected:
            raise ExecutionError(f"{who} rejected the goal; is it active, and are these its joints?")
        if self._handle is None and time.monotonic() - self.sent > _ANSWER:
            raise ExecutionError(f"{who} did not answer the goal in {_ANSWER:g} s")
        if self.result is None and not self._client.server_is_ready():
            raise ExecutionError(f"{who} has gone away")

    def _answered(self, answer: Any) -> None:
        handle = answer.result()
        self.rejected = not handle.accepted
        if handle.accepted:
            self._handle = handle
            if self._cancelled:
                self.cancel()
            handle.get_result_async().add_done_callback(lambda done: setattr(self, "result", done.result()))


class Channel:
    """A controller's action and topic. ``connect`` picks one, which then serves for the whole run."""

    def __init__(self, node: CmlNode, controller: str, action: str, simulated: bool) -> None:
        self.interface = "topic"
        self.goal: Goal | None = None
        self._node = node
        self._simulated = simulated
        self._publisher = node.create_publisher(JointTrajectory, f"{controller}/joint_trajectory", 10)
        self._action = node.resolve_topic_name(f"{controller}/{action}")
        self._kind: Any = None
        self._client: Any = None

    def _use_action(self, kind: str) -> None:
        """Speak the action as this type of ``control_msgs``, if that is installed."""
        wanted = getattr(control_actions, kind, None)
        if wanted is not self._kind:
            if self._client is not None:
                self._client.destroy()
            self._kind = wanted
            self._client = ActionClient(self._node, wanted, self._action) if wanted else None

    async def connect(self, interface: str) -> None:
        self.goal = None
        ways: dict[str, tuple[str, Callable[[], object]]] = {}
        if self._client is not None and interface != "topic":
            ways["action"] = self._action, self._client.server_is_ready
        if interface != "action":
            ways["topic"] = self._publisher.topic_name, self._publisher.get_subscription_count
        for way, (_, ready) in ways.items():
            self.interface = way
            if await self._node.until(ready, DISCOVERY):
                # An endpoint is discovered before the name of its node.
                await self._node.until(lambda: not any("UNKNOWN" in n for n in self._strangers()), DISCOVERY)
                return
        raise NotReady(f"no controller listens on {' or '.join(name for name, _ in ways.values())}")

    def check_receivers(self) -> None:
        """Raise ``ExecutionError`` if a command meant for the simulator could reach another controller."""
        if strangers := self._strangers():
            name = self._action if self.interface == "action" else self._publisher.topic_name
            raise ExecutionError(
                f"this executor is simulated, but {', '.join(strangers)} would receive its commands on "
                f"{name}; use another ROS_DOMAIN_ID, or to watch them subscribe to /{names.COMMANDED}"
            )

    def _strangers(self) -> list[str]:
        if not self._simulated:
            return []
        if self.interface == "action":  # every action server publishes its status
            return sorted(self._publishers_of(f"{self._action}/_action/status") - {SIMULATOR})
        topic = self._publisher.topic_name
        subscriptions = self._node.get_subscriptions_info_by_topic(topic)
        listeners = {each.node_name for each in subscriptions} - {SIMULATOR}
        if not listeners:
            return []
        # A recorder or a script may watch. A controller is named as its topics are, and a driver or a bridge
        # to one reports the arm's state.
        controller = topic.rpartition("/")[0]
        states = self._node.resolve_topic_name(names.JOINT_STATES), f"{controller}/controller_state"
        drivers = {controller.rpartition("/")[2]}.union(*map(self._publishers_of, states))
        return sorted(
            name for name in listeners if name in drivers or re.search("UNKNOWN|controller|driver", name)
        )

    def _publishers_of(self, topic: str) -> set[str]:
        return {each.node_name for each in self._node.get_publishers_info_by_topic(topic)}


class ArmChannel(Channel):
    """A joint_trajectory_controller, as the supervisor's ``Controller``."""

    def __init__(self, node: CmlNode, controller: str, simulated: bool) -> None:
        super().__init__(node, controller, "follow_joint_trajectory", simulated)
        self._use_action("FollowJointTrajectory")
        self.following_error: float | None = None  # the largest in the action's feedback, rad or m
        self.stamps_joint_states = False
        self.last_command: Command | None = None  # from the action's feedback
        self._joint_names: Sequence[str] = ()
        self._replaced: list[Goal] = []  # one goes on if its successor is rejected
        self._copy = node.create_publisher(JointTrajectory, names.COMMANDED, 10)

    @property
    def has_goal(self) -> bool:
        return self.goal is not None

    @property
    def goal_ended(self) -> bool:
        return self.goal is not None and all(goal.ended for goal in (*self._replaced, self.goal))

    @property
    def goal_was_refused(self) -> bool:
        return self.goal is not None and self.goal.was_refused

    async def connect(self, interface: str) -> None:
        await super().connect(interface)
        self._replaced = []
        # Joint states that a relay has stamped anew may be on another machine's clock.
        states = self._node.resolve_topic_name(names.JOINT_STATES)
        reporters = _processes(self._node.get_publishers_info_by_topic(states))
        listeners = _processes(self._node.get_subscriptions_info_by_topic(self._publisher.topic_name))
        self.stamps_joint_states = len(reporters) == 1 and reporters <= listeners

    def send(self, trajectory: Trajectory, stamp: float | None = None) -> float:
        message = trajectory_to_message(trajectory)
        if stamp is not None:
            message.header.stamp = Time(seconds=stamp).to_msg()
        self.check_receivers()
        self.following_error = None
        self.last_command = None
        self._joint_names = trajectory.joint_names
        sent_at = time.monotonic()
        if self.interface == "action":
            self._replaced = [
                goal for goal in (*self._replaced, self.goal) if goal is not None and not goal.ended
            ]
            self.goal = Goal(self._client, self._kind.Goal(trajectory=message), self._feedback)
        else:
            self._publisher.publish(message)
        self._copy.publish(message)
        return sent_at

    def cancel(self) -> None:
        if self.goal is not None:
            for goal in (self.goal, *self._replaced):
                goal.cancel()

    def finished(self) -> bool:
        """Whether the controller has nothing more to say. Raises ``ExecutionError`` if it gave up."""
        if self.goal is None:
            return True
        self.goal.check_alive("the controller")
        if self.goal.result is None:
            return False
        if failure := describe_result(self.goal.result.status, self.goal.result.result):
            raise ExecutionError(failure)
        return True

    def _feedback(self, message: Any) -> None:
        feedback = message.feedback
        commanded = dict(zip(feedback.joint_names, feedback.desired.positions))
        if all(name in commanded for name in self._joint_names):
            positions = np.array([commanded[name] for name in self._joint_names])
            self.last_command = Command(seconds(feedback.header.stamp), positions)
        errors = [abs(error) for error in feedback.error.positions if math.isfinite(error)]
        self.following_error = max([self.following_error or 0.0, *errors])


def _processes(endpoints: list[Any]) -> set[bytes]:
    """The ids of the processes behind ``TopicEndpointInfo``s."""
    return {bytes(endpoint.endpoint_gid[:_GUID_PREFIX]) for endpoint in endpoints}


def describe_result(status: int, result: Any) -> str:
    """Why a FollowJointTrajectory goal failed; empty if it did not. A cancelled one has error code 0."""
    said = f" ({result.error_string})" if result.error_string else ""
    if result.error_code:
        meaning = _RESULT_CODES.get(result.error_code, "which is unknown")
        return f"the controller gave up with code {result.error_code}, {meaning}{said}"
    if status == GoalStatus.STATUS_SUCCEEDED:
        return ""
    return f"the controller's goal was {'cancelled' if status == GoalStatus.STATUS_CANCELED else 'aborted'}{said}"
