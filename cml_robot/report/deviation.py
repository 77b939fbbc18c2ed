"""How far a motion is from what was shown."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from cml_robot.motion.warping import resample_evenly, warp

if TYPE_CHECKING:
    from cml_robot.reference.reference import Reference
    from cml_robot.robot.robot import Robot
    from cml_robot.safety.plan import Plan

_JOINT_SAMPLES = 200
_TOOL_SAMPLES = 80


def deviation(robot: Robot, path: np.ndarray, takes: Iterable[np.ndarray]) -> float:
    """Return the mean distance (m) from the tool's path to that of the nearest take, after time warping.

    ``path`` and each take are joint positions (N, D) in the robot's order, of any length. Paths are resampled
    by arc length, so pace and pauses do not count.
    """
    planned = _tool_path(robot, path)
    distances = []
    for take in takes:
        distance, _ = warp(planned, _tool_path(robot, take))
        distances.append(float(distance))
    return min(distances)


def plan_deviation(robot: Robot, plan: Plan, reference: Reference) -> float:
    """Return the `deviation` (m) of a plan, after any approach, from the takes of a reference."""
    times = np.linspace(plan.approach_seconds, plan.trajectory.duration, 5 * _JOINT_SAMPLES)
    takes = reference.takes[..., joint_order(robot, reference)]
    return deviation(robot, plan.trajectory.sample(times), takes)


def joint_order(robot: Robot, reference: Reference) -> list[int]:
    """Return the reference's columns in the robot's order."""
    return [reference.joint_names.index(name) for name in robot.joint_names]


def _tool_path(robot: Robot, joints: np.ndarray) -> np.ndarray:
    tool_poses = robot.tool_pose(resample_evenly(joints, _JOINT_SAMPLES))
    return resample_evenly(tool_poses[:, :3, 3], _TOOL_SAMPLES)
