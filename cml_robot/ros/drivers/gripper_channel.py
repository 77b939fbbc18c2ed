"""Gripper events for fingers: a ParallelGripperCommand goal, a GripperCommand goal or a one-point trajectory."""

from __future__ import annotations

import math
import time
from typing import Any

from action_msgs.msg import GoalStatus
from rclpy.duration import Duration
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from cml_robot.errors import ExecutionError
from cml_robot.execution.arm_state import ArmState
from cml_robot.ros.drivers.commanding import DISCOVERY, Channel, Goal, control_actions
from cml_robot.ros.drivers.gripper_settings import GripperSettings
from cml_robot.ros.runtime.node import CmlNode

RESULT_TIMEOUT = 5.0  # s for a command to end; no more than the supervisor waits after the arm has arrived
_STROKE = 0.8  # share of the arm's rest, and of a second at most
_OPEN_ENOUGH = 0.1  # share of the travel by which an end stop may come early
_CREEP = 0.02  # share of the travel that counts as a movement
_STANDSTILL = 0.5  # s without one, after which fingers are blocked
# A Franka Hand refuses a width beyond the one that its homing measured, which may be just below the model's.
_SHORT_OF_THE_STOP = 0.025  # share of the travel
_PARALLEL = "ParallelGripperCommand"
_PLAIN = "GripperCommand"


class GripperChannel(Channel):
    """A gripper's action or topic, as the supervisor's ``GripperController``.

    Attributes:
        wait: For how long the arm rests at an event, s. A stroke by topic fits into that.
    """

    def __init__(self, node: CmlNode, settings: GripperSettings, simulated: bool, fingers: ArmState) -> None:
        super().__init__(node, settings.controller, settings.action, simulated)
        self._settings = settings
        self._fingers = fingers
        self._closing = False
        self._last_movement: tuple[float, float] | None = (
            None  # since a reported stall: when, s, and to where
        )
        self.wait = 1.0
        self.must_grasp = True

    def check_blind_closing(self) -> None:
        """Raise ``ExecutionError`` unless it can close on an object whose shape is unknown."""
        settings = self._settings
        if settings.kind == "width" and settings.ends is not None and settings.closed == settings.ends[1]:
            raise ExecutionError(
                "this gripper must be told the width of what it grasps, and the plan closes on no known shape; "
                "give the object a shape, or set gripper_closed to where each finger meets it"
            )

    async def connect(self, interface: str = "auto") -> None:
        """A gripper's driver has one way to it, whichever the arm is commanded by."""
        settings = self._settings
        if settings.opened == settings.closed or not math.isfinite(settings.opened - settings.closed):
            raise ExecutionError("set gripper_open and gripper_closed to the gripper's two positions")
        if interface != "topic" and control_actions is not None:
            await self._node.until(lambda: self._served_type() or self._has_only_a_topic(), DISCOVERY)
            self._choose_action()
        await super().connect("topic" if self._client is None else interface)
        if self.interface == "topic" and not settings.joint:
            raise ExecutionError("set gripper_joint to the joint that the gripper's controller moves")

    def send(self, closes: bool, closure: float | None = None) -> None:
        self.check_receivers()
        self._closing = closes
        self._last_movement = None
        position = self._target(closes, closure)
        if not closes and self._would_grasp(position):
            self.goal = None
        elif self.interface == "action":
            self.goal = Goal(self._client, self._goal(position))
        else:
            stroke = Duration(seconds=_STROKE * min(self.wait, 1.0)).to_msg()
            point = JointTrajectoryPoint(positions=[position], time_from_start=stroke)
            self._publisher.publish(JointTrajectory(joint_names=[self._settings.joint], points=[point]))

    def finished(self) -> bool:
        """Whether the last command has ended. Raises ``ExecutionError`` if it failed."""
        if self.goal is None:
            return True
        self.goal.check_alive("the gripper")
        answer = self.goal.result
        if answer is None:
            if time.monotonic() - self.goal.sent > RESULT_TIMEOUT:
                raise ExecutionError(f"the gripper gave no result in {RESULT_TIMEOUT:g} s")
            return False
        if not self._judge(answer.result, has_succeeded=answer.status == GoalStatus.STATUS_SUCCEEDED):
            return False
        self.goal = None
        return True

    def _served_type(self) -> str:
        """Both types go by one name, and only a server publishes the feedback."""
        for server in self._node.get_publishers_info_by_topic(f"{self._action}/_action/feedback"):
            return str(server.topic_type).rpartition("/")[2].removesuffix("_FeedbackMessage")
        return ""

    def _has_only_a_topic(self) -> bool:
        has_server = self._node.count_publishers(f"{self._action}/_action/status")
        return bool(self._publisher.get_subscription_count() and not has_server)

    def _choose_action(self) -> None:
        served = self._served_type()
        if served and (served not in (_PLAIN, _PARALLEL) or not hasattr(control_actions, served)):
            raise ExecutionError(
                f"{self._action} is a {served}, and a gripper needs a {_PLAIN}, "
                f"or a {_PARALLEL} with a control_msgs that has one"
            )
        self._use_action(served)

    def _target(self, closes: bool, closure: float | None) -> float:
        settings = self._settings
        if settings.kind != "width" or settings.ends is None:
            return settings.closed if closes else settings.opened
        opened, closed = settings.ends
        if closes:
            return settings.closed if closure is None else opened + closure * (closed - opened)
        is_at_the_stop = settings.opened == opened
        return opened + _SHORT_OF_THE_STOP * (closed - opened) if is_at_the_stop else settings.opened

    def _would_grasp(self, position: float) -> bool:
        """A Franka Hand takes any width below its present one for a grasp, and closes until it meets something."""
        settings = self._settings
        measured = self._measured()
        is_idle = self.goal is None or self.goal.ended
        if settings.kind != "width" or measured is None or not is_idle:
            return False
        travel = settings.closed - settings.opened
        return (measured - position) / travel < _CREEP

    def _measured(self) -> float | None:
        """The position of the commanded joint, if it is fresh."""
        fingers = self._fingers
        joint = self._settings.joint
        if joint not in fingers.joint_names or fingers.stale(time.monotonic()):
            return None
        return float(fingers.positions[fingers.joint_names.index(joint)])

    def _goal(self, position: float) -> Any:
        goal = self._kind.Goal()
        if self._kind.__name__ == _PARALLEL:
            goal.command.name = [self._settings.joint]
            goal.command.position = [position]
            goal.command.effort = [self._settings.effort]
        else:
            goal.command.position = position
            goal.command.max_effort = self._settings.effort
        return goal

    def _judge(self, result: Any, has_succeeded: bool) -> bool:
        """Whether the command has done its work. Raises ``ExecutionError`` if it will not."""
        positions = result.state.position if self._kind.__name__ == _PARALLEL else [result.position]
        position = next(iter(positions), math.nan)
        # A controller's allow_stalling decides whether it calls a stall a success or an abort.
        if result.stalled and not result.reached_goal:
            return self._closing or self._has_opened(position)  # closing fingers hold something
        if has_succeeded:
            return True
        if self._closing and self._settings.kind == "width":
            raise ExecutionError(
                f"the gripper grasped nothing of the expected width; it reports {position:.3f}"
            )
        verb = "close" if self._closing else "open"
        raise ExecutionError(f"the gripper failed to {verb}; it is at {position:.3f}")

    def _has_opened(self, stalled_at: float) -> bool:
        """Robotiq's driver gives no velocity, so its controller reports a stall at once, while the fingers go on."""
        assert self.goal is not None
        settings = self._settings
        travel = abs(settings.opened - settings.closed)
        now = time.monotonic()
        moved_at, position = self._last_movement or (now, stalled_at)
        measured = self._measured()
        if (
            measured is not None
            and self._fingers.heard > moved_at
            and not abs(measured - position) < _CREEP * travel
        ):
            moved_at = self._fingers.heard
            position = measured
        self._last_movement = moved_at, position
        if abs(position - settings.opened) <= _OPEN_ENOUGH * travel:
            return True
        is_blocked = measured is None or self._fingers.heard - moved_at > _STANDSTILL
        if is_blocked or now - self.goal.sent > RESULT_TIMEOUT:
            raise ExecutionError(f"the gripper failed to open; it is at {position:.3f}")
        return False
