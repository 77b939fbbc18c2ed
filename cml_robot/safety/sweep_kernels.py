"""The proof that a check holds at all times, by bisection.

Over an interval, no point of a hull is farther from where it is at the midpoint than ``motion``: the sum over
joints of motion bound times travel. So distance(t) >= distance(midpoint) - motion on the whole interval. An
interval on which that bound is too weak is halved.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.collision.contact_kernels import (
    DISTANCE,
    FINDING_COLUMNS,
    OBSTACLES,
    OTHER,
    CollisionModel,
    scan,
)
from cml_robot.geometry.distance_kernels import SIMPLEX_SHAPE
from cml_robot.robot.kinematics_kernels import place_links
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import compiled

PROVED = 0
VIOLATED = 1
UNDECIDED = 2
RESOLUTION = 1e-5  # m; a distance this close to the required one is given up as undecided
DEPTH = 60  # halvings


class SweptMotion(NamedTuple):
    """A piecewise quintic of K knots, with what bounds the motion of each of C checks along it."""

    times: Array  # (K,), s
    coefficients: Array  # (K - 1, 6, D), as Trajectory.coefficients
    travel: Array  # (K, D), the integral of a speed bound that is constant on each piece
    motion_bounds: Array  # (C, D), m of relative motion per unit of joint travel


@compiled
def _locate(times: Array, t: float) -> tuple[int, float]:
    """The piece that holds time t, and the share of it that has gone by."""
    piece = min(max(int(np.searchsorted(times, t)) - 1, 0), len(times) - 2)
    return piece, (t - times[piece]) / (times[piece + 1] - times[piece])


@compiled
def _travelled(times: Array, travel: Array, t: float, joint: int) -> float:
    piece, u = _locate(times, t)
    return travel[piece, joint] + u * (travel[piece + 1, joint] - travel[piece, joint])


@compiled
def state_between(swept: SweptMotion, begin: float, end: float, q: Array, reach: Array) -> None:
    """Write the positions (D,) at an interval's middle to ``q``, and how far they stray within it to ``reach``."""
    times, coefficients, travel, _ = swept
    middle = (begin + end) / 2
    piece, u = _locate(times, middle)
    for joint in range(len(q)):
        q[joint] = 0.0
        for power in range(5, -1, -1):
            q[joint] = q[joint] * u + coefficients[piece, power, joint]
        at_middle = _travelled(times, travel, middle, joint)
        before = at_middle - _travelled(times, travel, begin, joint)
        after = _travelled(times, travel, end, joint) - at_middle
        reach[joint] = max(before, after)


@compiled
def motion_within(motion_bounds: Array, check: int, reach: Array) -> float:
    """By how much, in m, a check's distance can change while the joints stray by ``reach`` (D,)."""
    motion = 1e-9  # covers rounding
    for joint in range(len(reach)):
        motion += motion_bounds[check, joint] * reach[joint]
    return motion


@compiled
def halve(intervals: Array, top: int) -> None:
    """Replace the interval on top of a stack (DEPTH + 1, 2) by its halves, with the earlier one above."""
    begin = intervals[top, 0]
    middle = (begin + intervals[top, 1]) / 2
    intervals[top, 0] = middle
    intervals[top + 1, 0] = begin
    intervals[top + 1, 1] = middle


@compiled
def sweep(
    model: CollisionModel, swept: SweptMotion, required: Array, seen: float, too_late: Array
) -> tuple[int, float, float, int, int]:
    """Prove every check over a piecewise quintic.

    Args:
        required: (3,), the distance that each kind of check must exceed, m.
        seen: An obstacle distance known to occur, or a cap, m. The bound is tightened to near the least.
        too_late: (1,); once it is true, the proof is given up as undecided.

    Returns:
        The status; the proved obstacle clearance, or else the distance at fault; and the time, check and
        other solid of the tightest or the faulty spot (check -1 if nothing was closer than ``seen``).
    """
    q = np.empty(swept.travel.shape[1])
    reach = np.empty(len(q))
    poses = np.empty((len(model.tree.parent), 4, 4))
    findings = np.empty((1, FINDING_COLUMNS))
    simplex = np.zeros(SIMPLEX_SHAPE)

    # A stack of intervals, each with the checks that are still to be proved on it.
    intervals = np.empty((DEPTH + 1, 2))
    unproved = np.ones((DEPTH + 1, len(model.checks)), np.bool_)
    intervals[0, 0] = swept.times[0]
    intervals[0, 1] = swept.times[-1]
    top = 0

    proved = seen
    tightest = (0.0, -1, -1)
    while top >= 0:
        middle = (intervals[top, 0] + intervals[top, 1]) / 2
        state_between(swept, intervals[top, 0], intervals[top, 1], q, reach)
        place_links(model.tree, q, poses)
        must_halve = False
        for check in range(len(model.checks)):
            if not unproved[top, check]:
                continue
            kind = model.checks[check, 0]
            motion = motion_within(swept.motion_bounds, check, reach)
            goal = max(required[kind], 0.98 * seen - 5e-4) if kind == OBSTACLES else required[kind]
            is_near = scan(model, check, poses, goal + motion, 1, findings, simplex, too_late)
            if too_late[0]:
                return UNDECIDED, 0.0, middle, check, 0
            if not is_near:
                unproved[top, check] = False
                if kind == OBSTACLES:
                    proved = min(proved, goal)
                continue
            distance = findings[0, DISTANCE]
            other = int(findings[0, OTHER])
            if not distance > required[kind]:
                return VIOLATED, distance, middle, check, other
            if distance < required[kind] + RESOLUTION or top == DEPTH:
                return UNDECIDED, distance, middle, check, other
            if kind == OBSTACLES and distance < seen:
                seen = distance
                tightest = (middle, check, other)
            must_halve = True
        if must_halve:
            halve(intervals, top)
            for check in range(len(model.checks)):
                unproved[top + 1, check] = unproved[top, check]
            top += 1
        else:
            top -= 1
    return PROVED, proved, tightest[0], tightest[1], tightest[2]
