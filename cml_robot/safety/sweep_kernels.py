"""The proof that a check holds at all times, by bisection.

Over an interval, no point of a hull is farther from where it is at the midpoint than ``motion``: the sum over
joints of lever times travel. So distance(t) >= distance(midpoint) - motion on the whole interval. An interval
on which that bound is too weak is halved.
"""

from __future__ import annotations

import numpy as np

from cml_robot.collision.contact_kernels import FOUND, OBSTACLES, CollisionModel, scan
from cml_robot.robot.kinematics_kernels import place_links
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import compiled

PROVED, VIOLATED, UNDECIDED = 0, 1, 2
RESOLUTION = 1e-5  # m; a distance this close to the required one is given up as undecided
DEPTH = 60


@compiled
def _locate(times: Array, t: float) -> tuple[int, float]:
    piece = min(max(int(np.searchsorted(times, t)) - 1, 0), len(times) - 2)
    return piece, (t - times[piece]) / (times[piece + 1] - times[piece])


@compiled
def _travelled(times: Array, travel: Array, t: float, joint: int) -> float:
    piece, u = _locate(times, t)
    return travel[piece, joint] + u * (travel[piece + 1, joint] - travel[piece, joint])


@compiled
def state_between(
    times: Array, coefficients: Array, travel: Array, begin: float, end: float, q: Array, reach: Array
) -> None:
    """Write the positions (D,) at an interval's middle to ``q``, and how far they stray within it to ``reach``."""
    middle = (begin + end) / 2
    piece, u = _locate(times, middle)
    for j in range(len(q)):
        q[j] = 0.0
        for power in range(5, -1, -1):
            q[j] = q[j] * u + coefficients[piece, power, j]
        here = _travelled(times, travel, middle, j)
        reach[j] = max(here - _travelled(times, travel, begin, j), _travelled(times, travel, end, j) - here)


@compiled
def sweep(
    model: CollisionModel,
    times: Array,
    coefficients: Array,
    travel: Array,
    motion_bounds: Array,
    required: Array,
    seen: float,
    too_late: Array,
) -> tuple[int, float, float, int, int]:
    """Prove every check over a piecewise quintic.

    Args:
        times: Knots, (K,), s.
        coefficients: (K - 1, 6, D), as ``Trajectory.coefficients``.
        travel: (K, D), the integral of a speed bound that is constant on each piece.
        motion_bounds: (C, D), m of relative motion per unit of joint travel, for each check.
        required: (3,), the distance that each kind of check must exceed, m.
        seen: An obstacle distance known to occur, or a cap. The bound is tightened to near the least.
        too_late: (1,); once it is true, the proof is given up as undecided.

    Returns:
        The status; the proved obstacle clearance, or else the distance at fault; and the time, check and
        other solid of the tightest or the faulty spot (check -1 if nothing was closer than ``seen``).
    """
    joints = coefficients.shape[2]
    poses, found, simplex = np.empty((len(model.tree.parent), 4, 4)), np.empty((1, FOUND)), np.zeros((4, 7))
    q, reach = np.empty(joints), np.empty(joints)
    intervals, unproved = np.empty((DEPTH + 1, 2)), np.ones((DEPTH + 1, len(model.checks)), np.bool_)
    intervals[0, 0], intervals[0, 1] = times[0], times[-1]
    top, proved, spot = 0, seen, (0.0, -1, -1)
    while top >= 0:
        begin, end = intervals[top, 0], intervals[top, 1]
        middle = (begin + end) / 2
        state_between(times, coefficients, travel, begin, end, q, reach)
        place_links(model.tree, q, poses)
        split = False
        for check in range(len(model.checks)):
            if not unproved[top, check]:
                continue
            kind, motion = model.checks[check, 0], 1e-9  # covers rounding
            for j in range(joints):
                motion += motion_bounds[check, j] * reach[j]
            goal = max(required[kind], 0.98 * seen - 5e-4) if kind == OBSTACLES else required[kind]
            is_near = scan(model, check, poses, goal + motion, 1, found, simplex, too_late)
            if too_late[0]:
                return UNDECIDED, 0.0, middle, check, 0
            if is_near:
                distance, other = found[0, 1], int(found[0, 0])
                if not distance > required[kind]:
                    return VIOLATED, distance, middle, check, other
                if distance < required[kind] + RESOLUTION or top == DEPTH:
                    return UNDECIDED, distance, middle, check, other
                if kind == OBSTACLES and distance < seen:
                    seen, spot = distance, (middle, check, other)
                split = True
                continue
            unproved[top, check] = False
            if kind == OBSTACLES:
                proved = min(proved, goal)
        if split:  # the earlier half goes on top
            intervals[top, 0], intervals[top + 1, 0], intervals[top + 1, 1] = middle, begin, middle
            for check in range(len(model.checks)):
                unproved[top + 1, check] = unproved[top, check]
            top += 1
        else:
            top -= 1
    return PROVED, proved, spot[0], spot[1], spot[2]
