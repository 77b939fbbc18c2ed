"""Gripper events, as a GripperCommand goal or a one-point trajectory."""

from __future__ import annotations

import math
import time

from action_msgs.msg import GoalStatus
from rclpy.duration import Duration
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from cml_robot.errors import ExecutionError
from cml_robot.robot.gripper import Gripper
from cml_robot.robot.robot import Robot
from cml_robot.ros.drivers.commanding import Channel, Goal
from cml_robot.ros.runtime.node import CmlNode

_STROKE = 0.8  # share of the arm's rest, and of a second at most
_RESULT = 5.0  # s for a goal to end; no more than the supervisor waits after the arm has arrived
_OPEN_ENOUGH = 0.1  # share of the travel by which an end stop may come early


class GripperChannel(Channel):
    """A gripper's action or topic, as the supervisor's ``GripperController``.

    Attributes:
        wait: For how long the arm rests at an event, s. A stroke by topic fits into that.
    """

    def __init__(self, node: CmlNode, robot: Robot, controller: str, simulated: bool) -> None:
        action = node.setting("gripper_action", "gripper_cmd", "The gripper controller's GripperCommand")
        super().__init__(node, controller, action, "GripperCommand", simulated)
        self._joint = node.setting("gripper_joint", next(iter(robot.held_joints), ""), "The joint to command")
        held = float(robot.held_joints.get(self._joint, 0.0))
        opened, closed = _ends(robot.gripper, self._joint) or (held, 0.0)
        self._open = node.setting("gripper_open", opened, "Position of the open gripper, m or rad")
        self._closed = node.setting("gripper_closed", closed, "Position of the closed gripper, m or rad")
        self._effort = node.setting("gripper_effort", 20.0, "max_effort of a GripperCommand, N")
        self._closing = False
        self.wait = 1.0

    async def connect(self, interface: str) -> None:
        if self._open == self._closed or not math.isfinite(self._open - self._closed):
            raise ExecutionError("set gripper_open and gripper_closed to the gripper's two positions")
        await super().connect(interface)
        if self.interface == "topic" and not self._joint:
            raise ExecutionError("set gripper_joint to the joint that the gripper's controller moves")

    def send(self, closes: bool) -> None:
        self.check_receivers()
        self._closing = closes
        position = self._closed if closes else self._open
        if self.interface == "action":
            goal = self._kind.Goal()
            goal.command.position = position
            goal.command.max_effort = self._effort
            self.goal = Goal(self._client, goal)
        else:
            stroke = Duration(seconds=_STROKE * min(self.wait, 1.0)).to_msg()
            point = JointTrajectoryPoint(positions=[position], time_from_start=stroke)
            self._publisher.publish(JointTrajectory(joint_names=[self._joint], points=[point]))

    def finished(self) -> bool:
        """Whether the last command has ended. Raises ``ExecutionError`` if it failed."""
        if self.goal is None:
            return True
        self.goal.check_alive("the gripper")
        answer = self.goal.result
        if answer is None:
            if time.monotonic() - self.goal.sent > _RESULT:
                raise ExecutionError(f"the gripper gave no result in {_RESULT:g} s")
            return False
        result = answer.result
        done = answer.status == GoalStatus.STATUS_SUCCEEDED
        # A controller's allow_stalling decides whether it calls a stall a success or an abort.
        if self._closing:
            done = done or result.stalled  # the fingers hold something
        elif result.stalled and not result.reached_goal:
            done = done and abs(result.position - self._open) <= _OPEN_ENOUGH * abs(self._open - self._closed)
        if not done:
            verb = "close" if self._closing else "open"
            raise ExecutionError(f"the gripper failed to {verb}; it is at {result.position:.3f}")
        return True


def _ends(gripper: Gripper, joint: str) -> tuple[float, float] | None:
    """The open and the closed position of a joint, rad or m, if it moves the model's fingers."""
    if not gripper.fingers or joint not in gripper.joint_names:
        return None
    index = gripper.joint_names.index(joint)
    return float(gripper.opened[index]), float(gripper.closed[index])
