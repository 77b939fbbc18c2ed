"""How joint_trajectory_controller, with its default parameters, decides that a goal has ended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from cml_robot.util.arrays import Array

SUCCESSFUL, INVALID_GOAL, PATH_TOLERANCE_VIOLATED, GOAL_TOLERANCE_VIOLATED = 0, -1, -4, -5

_STOPPED_VELOCITY = 0.01  # the default of constraints.stopped_velocity_tolerance
_ERASED = -1.0

Given = Mapping[str, tuple[float, float]]  # joint: tolerance of position and of velocity


class Tolerances:
    """A goal's tolerances: 0 keeps the default, -1 lifts it, and one illegal entry voids them all."""

    def __init__(self, joint_names: Sequence[str], path: Given, goal: Given, goal_time: float) -> None:
        values = [goal_time, *(value for pair in [*path.values(), *goal.values()] for value in pair)]
        if {*path, *goal} - set(joint_names) or any(value < 0 and value != _ERASED for value in values):
            path, goal, goal_time = {}, {}, 0.0
        self._path = _bounds(joint_names, path, np.inf)
        self._goal = _bounds(joint_names, goal, _STOPPED_VELOCITY)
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


def _bounds(joint_names: Sequence[str], given: Given, velocity: float) -> Array:
    values = np.array([given.get(name, (0.0, 0.0)) for name in joint_names]).T
    return np.where(values > 0, values, np.where(values == _ERASED, np.inf, [[np.inf], [velocity]]))
