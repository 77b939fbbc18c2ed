"""Where the arm stands while the gripper works. A new start or goal does not move the object, so these stay put."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.collision.checker import CollisionChecker
from cml_robot.motion.warping import arc_length
from cml_robot.planning.ends import Ends
from cml_robot.planning.reach import levelled, reach, require_upright
from cml_robot.planning.task import Task, ToolGoal
from cml_robot.reference.reference import Reference
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_AT_END = 0.01  # m of tool travel within which an event belongs to an end; an arm at rest creeps that far
_SAME_PLACE = 0.001  # m
_RADIUS = 0.2  # m of tool travel that count as much as a radian of joint travel


@dataclass(frozen=True, eq=False)
class GripperStop:
    """A gripper event, with its phase in the motion and the arm's joint positions (D,).

    Attributes:
        end: The end of the motion at which it lies, and with which it moves; None if it splits the motion.
    """

    phase: float
    closes: bool
    position: Array
    end: Literal["start", "goal"] | None = None


def find_gripper_stops(
    task: Task, reference: Reference, ends: Ends, checker: CollisionChecker, seed: int
) -> list[GripperStop]:
    """Settle each event of ``reference``, and refuse at once one that is blocked or out of reach."""
    robot = task.robot
    is_start_moved = task.start is not None and not ends.needs_approach
    at_start = _AT_END if is_start_moved else _SAME_PLACE
    at_goal = _AT_END if task.goal is not None else _SAME_PLACE
    stops: list[GripperStop] = []
    for index, event in enumerate(reference.gripper):
        shown = _mean_place(robot, reference.positions_at_event(index))
        before = reference.positions[reference.phases < event.at]
        after = reference.positions[reference.phases > event.at]
        from_start = _travel(robot, np.vstack([reference.positions[0], before, shown]))
        to_goal = _travel(robot, np.vstack([shown, after, reference.positions[-1]]))
        last_end = stops[-1].end if stops else "start"
        if last_end == "start" and from_start <= at_start:
            stops.append(GripperStop(0.0, event.closes, ends.entry, "start"))
        elif last_end == "goal" or to_goal <= at_goal:
            stops.append(GripperStop(1.0, event.closes, ends.goal, "goal"))
        else:
            what = event_name(index, event.closes)
            position = _clear_posture(checker, levelled(task, ends.start, shown), seed, what)
            require_upright(task, ends.start, position, what)
            stops.append(GripperStop(event.at, event.closes, position))
    return stops


def event_name(index: int, closes: bool) -> str:
    """How a refusal refers to an event."""
    return f"place of gripper event {index + 1} ({'closing' if closes else 'opening'})"


def _mean_place(robot: Robot, positions: Array) -> Array:
    """Joint positions (D,) that put the tool at its mean pose over ``positions`` (H, D)."""
    mean = positions.mean(axis=0)
    poses = robot.tool_pose(positions)
    place = poses[:, :3, 3].mean(axis=0)
    # An arm with fewer than six joints may not have the mean orientation there.
    for rotation in (Rotation.from_matrix(poses[:, :3, :3]).mean().as_matrix(), None):
        found, reached = inverse_kinematics(robot, place, rotation, mean[None])
        if reached[0]:
            return found[0]
    return mean


def _clear_posture(checker: CollisionChecker, shown: Array, seed: int, what: str) -> Array:
    """Clear joint positions (D,) with the tool's pose of ``shown``. The elbow may give way; the hand may not."""
    pose = checker.robot.tool_pose(shown)
    goal = ToolGoal(pose[:3, 3].tolist(), Rotation.from_matrix(pose[:3, :3]).as_quat())
    position = reach(checker, goal, shown, seed, what)
    return position - checker.robot.limits.whole_turns(position - shown)


def _travel(robot: Robot, path: Array) -> float:
    """The length of a joint path (N, D) in m: that of the tool, or what the joints' own travel is worth."""
    tool_path = robot.tool_pose(path)[:, :3, 3]
    return max(arc_length(tool_path)[-1], _RADIUS * arc_length(path)[-1])
