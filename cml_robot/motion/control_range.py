"""Where a spline's control points may lie, so that its path can be timed within the limits."""

from __future__ import annotations

import numpy as np

from cml_robot.motion import spline
from cml_robot.motion.envelope import SAME_PLACE
from cml_robot.motion.limits import Limits
from cml_robot.util.arrays import Array

_INSET = 1e-4  # rad; retiming may stray from the path by far less than this


def control_range(count: int, limits: Limits, first: Array, last: Array) -> Array:
    """Lower and upper bounds (2, M, D) that hold the spline within the working range, and fix its ends.

    Args:
        first, last: The three control points (3, D) at each end, or the position (D,) at which it rests.
    """
    lower, upper = limits.working_range
    inset = np.minimum(_INSET, (upper - lower) / 2)
    bounds = np.empty((2, count, len(inset)))
    bounds[0] = lower + inset
    bounds[1] = upper - inset
    bounds[:, : spline.REST] = first
    bounds[:, -spline.REST :] = last
    if (envelope := limits.envelope) is not None:
        # A joint that begins and ends in a dead zone could not come back if it left, so it goes straight.
        between = slice(spline.REST - 1, count - spline.REST + 1)
        start, goal = bounds[0, between][[0, -1]]
        stays = (envelope.allowed(envelope.distances(goal)) == 0) & (
            envelope.approach(goal - start) <= SAME_PLACE
        )
        for joint in envelope.joint[stays]:
            bounds[:, between, joint] = np.linspace(start[joint], goal[joint], between.stop - between.start)
    return bounds


def out_of_dead_zones(control: Array, limits: Limits) -> Array:
    """Control points (M, D) of a wanted path, moved to where a planned one would have them."""
    if limits.envelope is None:
        return control
    return np.clip(
        control, *control_range(len(control), limits, control[: spline.REST], control[-spline.REST :])
    )
