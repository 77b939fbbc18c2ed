"""A move between two joint positions that nobody has shown."""

from __future__ import annotations

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.planning.task import Task
from cml_robot.reference.fitting import fit_reference
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_SPEED = 0.3  # share of the velocity limits
_SHORTEST = 0.5  # s
_SAMPLES = 40


def straight_move(robot: Robot, start: Array, goal: Array) -> Task:
    """The task of going from ``start`` to ``goal`` (D,), unhurried and as straight in the joints as the scene lets."""
    travel = goal - start
    seconds = max(1.5 * float((np.abs(travel) / (_SPEED * robot.limits.velocity)).max()), _SHORTEST)
    phases = np.linspace(0, 1, _SAMPLES)
    eased = phases**2 * (3 - 2 * phases)
    take = Demonstration(robot.joint_names, seconds * phases, start + np.outer(eased, travel))
    return Task(robot, fit_reference([take]), start=start, goal=goal)
