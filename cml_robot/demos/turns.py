"""Angles that cross ±π."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.repair import repaired, without_spikes
from cml_robot.errors import InputError
from cml_robot.robot.kinematics_kernels import REVOLUTE
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_TURN = 2 * np.pi


def angular(robot: Robot) -> Array:
    """(D,): which joints are measured in radians."""
    tree = robot.tree
    # A joint's own link follows it one to one; others are mimics.
    own = (tree.kind == REVOLUTE) & (tree.gain == 1) & (tree.offset == 0)
    return np.isin(np.arange(len(robot.joint_names)), tree.driver[own])


def unwrapped(takes: Sequence[Demonstration], robot: Robot) -> list[Demonstration]:
    """The takes of one task in the robot's joint order, with whole turns of continuous joints taken out.

    A continuous joint loses its jumps of 2π, and starts within π of where it starts in the first take.
    Each take is also checked and repaired, by ``repair.repaired``.
    Applying this again changes nothing.

    Raises:
        InputError: If a limited joint jumps by a turn, or is a turn from the first take. For such a joint
            those are different places, and nothing says which was meant.
    """
    turning = angular(robot)
    endless = turning & np.isinf(robot.limits.lower) & np.isinf(robot.limits.upper)
    limited = turning & ~endless
    result: list[Demonstration] = []
    for given in takes:
        take = without_spikes(given.ordered(robot.joint_names), endless)
        positions, steps = take.positions.copy(), np.diff(take.positions, axis=0)
        for sample, joint in np.argwhere(limited & (np.abs(steps) > 0.75 * _TURN)):
            raise InputError(
                f"{take.label}: {robot.joint_names[joint]} jumps by {steps[sample, joint]:.3g} rad at sample "
                f"{sample + 2}; it has limits, so its angle cannot wrap round. Record it without wrapping"
            )
        positions[1:] -= _TURN * endless * np.cumsum(np.round(steps / _TURN), axis=0)
        if result:
            apart = positions[[0, -1]] - result[0].positions[[0, -1]]
            for joint in np.flatnonzero(limited & (np.abs(apart) > 0.875 * _TURN).all(axis=0)):
                raise InputError(
                    f"{take.label}: {robot.joint_names[joint]} is a turn away from where it is in "
                    f"{result[0].label}; it has limits, so these are different motions"
                )
            positions -= _TURN * endless * np.round(apart[0] / _TURN)
        result.append(repaired(replace(take, positions=positions), endless))
    return result
