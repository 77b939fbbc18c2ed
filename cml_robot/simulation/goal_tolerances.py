"""How joint_trajectory_controller, with its default parameters, decides that a goal has ended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from cml_robot.util.arrays import Array

# The result codes of FollowJointTrajectory.
SUCCESSFUL = 0
INVALID_GOAL = -1
PATH_TOLERANCE_VIOLATED = -4
GOAL_TOLERANCE_VIOLATED = -5

_STOPPED_VELOCITY = 0.01  # the default of constraints.stopped_velocity_tolerance
_ERASED = -1.0

JointTolerances = Mapping[str, tuple[float, float]]  # joint: tolerance of position and of velocity


class GoalTolerances:
    """A goal's tolerances: 0 keeps the default, -1 lifts it, and one illegal entry voids them all.

    Args:
        path: Allowed errors on the way, in rad or m and seconds.
        goal: Allowed errors at the last point.
        goal_time: How long after the last point they may be reached, s.
    """

    def __init__(
        self, joint_names: Sequence[str], path: JointTolerances, goal: JointTolerances, goal_time: float
    ) -> None:
        pairs = [*path.values(), *goal.values()]
        values = [goal_time, *(value for pair in pairs for value in pair)]
        unknown_joints = {*path, *goal} - set(joint_names)
        if unknown_joints or any(value < 0 and value != _ERASED for value in values):
            path = {}
            goal = {}
            goal_time = 0.0
        self._path = _bounds(joint_names, path, default_velocity=np.inf)
        self._goal = _bounds(joint_names, goal, default_velocity=_STOPPED_VELOCITY)
        self._goal_time = goal_time if goal_time > 0 else np.inf

    def verdict(self, error: Array, overdue: float, first: bool = False) -> int | None:
        """The result code, or None while the goal goes on.

        Args:
            error: Of positions and velocities, (2, D).
            overdue: Seconds of trajectory time since the last point; negative before it.
            first: The first sample is held to the path tolerance even if it is the last point.
        """
        if (overdue < 0 or first) and (np.abs(error) > self._path).any():
            return PATH_TOLERANCE_VIOLATED
        if overdue >= 0 and (np.abs(error) <= self._goal).all():
            return SUCCESSFUL
        return GOAL_TOLERANCE_VIOLATED if overdue > self._goal_time else None


def _bounds(joint_names: Sequence[str], given: JointTolerances, default_velocity: float) -> Array:
    """The largest errors (2, D) of position and velocity that are allowed."""
    values = np.array([given.get(name, (0.0, 0.0)) for name in joint_names]).T
    defaults = [[np.inf], [default_velocity]]
    unless_stated = np.where(values == _ERASED, np.inf, defaults)
    return np.where(values > 0, values, unless_stated)
