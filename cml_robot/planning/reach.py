"""Joint positions at which the arm can stand: within its limits, clear, and with the tool where it is wanted."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.collision.checker import CollisionChecker
from cml_robot.errors import PlanningError
from cml_robot.planning.task import Task, ToolGoal
from cml_robot.robot.inverse_kinematics import inverse_kinematics
from cml_robot.robot.robot import Robot
from cml_robot.trajopt.constraints.base import MARGIN
from cml_robot.trajopt.constraints.upright import Upright
from cml_robot.util.arrays import Array

SENSOR_NOISE = 1e-3  # rad past a limit that still counts as on it
BARELY_CLEAR = 1e-4  # m
# Seeds for inverse kinematics, ever farther from the wanted posture: their spread in rad, and how many.
_SEEDS = ((0.0, 1), (0.3, 48), (1.0, 48), (2.0, 192))
_SWING = 1.5  # rad in any joint; a demonstrated orientation is only a preference, and not worth more


def within_limits(robot: Robot, position: Array, what: str) -> Array:
    """``position`` (D,) moved onto any limit that it passes by sensor noise; refused if it is farther out."""
    inside = np.clip(position, robot.limits.lower, robot.limits.upper)
    joint = int(np.abs(inside - position).argmax())
    if abs(inside[joint] - position[joint]) > SENSOR_NOISE + 1e-12:
        raise PlanningError(
            f"the {what} has {robot.joint_names[joint]} at {position[joint]:.4f}, past its limit of {inside[joint]:.4f}"
        )
    return inside


def reach(checker: CollisionChecker, goal: ToolGoal, near: Array, seed: int, what: str = "goal") -> Array:
    """Clear joint positions (D,) that put the tool on ``goal``, as close to ``near`` (D,) as were found."""
    robot = checker.robot
    rng = np.random.default_rng(seed)
    if goal.orientation is None:
        rotations = [robot.tool_pose(near)[:3, :3], None]
    else:
        rotations = [Rotation.from_quat(goal.orientation).as_matrix()]

    blocked = None
    for spread, count in _SEEDS:
        for rotation in rotations:
            seeds = rng.normal(near, spread, (count, len(near)))
            postures, is_reached = inverse_kinematics(robot, np.array(goal.position), rotation, seeds)
            postures = postures[is_reached]
            if goal.orientation is None and rotation is not None:
                postures = postures[np.abs(postures - near).max(axis=1) < _SWING]
            if not len(postures):
                continue
            postures = postures[np.argsort(np.linalg.norm(postures - near, axis=1), kind="stable")]
            slack = checker.slack(postures, 2 * MARGIN)
            for least in (MARGIN, BARELY_CLEAR):
                if (slack > least).any():
                    return postures[np.argmax(slack > least)]
            if blocked is None:
                blocked = postures[0]
    if blocked is None:
        place = np.round(goal.position, 4).tolist()
        raise PlanningError(
            f"the {what} {place} is out of reach for {robot.tool_link} within the joint limits"
        )
    checker.require_clear(blocked, f"at the {what}")
    return blocked


def levelled(task: Task, start: Array, shown: Array, position: Sequence[float] | None = None) -> Array:
    """A demonstrated posture (D,), turned about the tool until it is as upright as the start, if the task asks that.

    Args:
        position: Where the tool should be, (3,), m; by default where it was.
    """
    if not task.upright:
        return shown
    pose = task.robot.tool_pose(shown)
    up_in_tool = task.robot.tool_pose(start)[2, :3]
    up = pose[:3, :3] @ up_in_tool
    axis = np.cross(up, [0, 0, 1])
    tilt = np.arccos(np.clip(up[2], -1, 1))
    correction = Rotation.from_rotvec(axis / (np.linalg.norm(axis) + 1e-12) * tilt)
    target = pose[:3, 3] if position is None else np.array(position)
    postures, is_reached = inverse_kinematics(
        task.robot, target, correction.as_matrix() @ pose[:3, :3], shown[None]
    )
    return postures[0] if is_reached[0] else shown


def require_upright(task: Task, start: Array, position: Array, what: str) -> None:
    """Refuse joint positions (D,) at which the tool tilts more than the task allows."""
    if not task.upright:
        return
    tilt = Upright(task.robot, start, task.upright).tilt(position)
    if tilt > task.upright:
        raise PlanningError(
            f"the {what} tilts the tool {tilt:.3f} rad from the start, and 'upright' allows {task.upright:g}",
            task.robot.tool_link,
        )
