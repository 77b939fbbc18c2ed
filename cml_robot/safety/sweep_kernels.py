"""The proof that a check holds at all times, by bisection.

Over an interval, no point of a hull is farther from where it is at the midpoint than ``motion``: the sum over
joints of motion bound times travel. So distance(t) >= distance(midpoint) - motion on the whole interval. An
interval on which that bound is too weak gets the sharper one of ``sliding_kernels``, and is halved if that fails too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cml_robot.collision.contact_kernels import (
    DISTANCE,
    FINDING_COLUMNS,
    NORMAL,
    OBSTACLES,
    OTHER,
    REGION,
    CollisionModel,
    is_far,
    place_arm,
    scan,
    workspace,
)
from cml_robot.geometry.solid_kernels import placed
from cml_robot.safety.sliding_kernels import common_ancestor, least_gap, total_turn, twist
from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, compiled

PROVED = 0
VIOLATED = 1
UNDECIDED = 2
RESOLUTION = 1e-5  # m; a distance this close to the required one is given up as undecided
DEPTH = 60  # halvings
_MOST_SLIDING = 12  # solids near a hull; with more, only the plain bound is tried
_MOST_PIECES = 6  # of an interval, likewise
_LONGEST_SLIDE = 0.08  # m of motion, likewise
_FIRST_SPARE = 0.3  # m; a guess


class SweptMotion(NamedTuple):
    """A piecewise quintic of K knots, with what bounds the motion of each of C checks along it."""

    times: Array  # (K,), s
    coefficients: Array  # (K - 1, 6, D), as Trajectory.coefficients
    travel: Array  # (K, D), the integral of a speed bound that is constant on each piece
    motion_bounds: Array  # (C, D), m of relative motion per unit of joint travel
    accelerations: Array  # (K - 1, D), a bound on each piece


@borrowing
def _locate(times: Array, t: float) -> tuple[int, float]:
    """The piece that holds time t, and the share of it that has gone by."""
    piece = 0
    beyond = len(times) - 1
    while beyond - piece > 1:
        middle = (piece + beyond) // 2
        if times[middle] < t:
            piece = middle
        else:
            beyond = middle
    return piece, (t - times[piece]) / (times[piece + 1] - times[piece])


@borrowing
def _travelled(travel: Array, piece: int, u: float, joint: int) -> float:
    return travel[piece, joint] + u * (travel[piece + 1, joint] - travel[piece, joint])


@borrowing
def state_between(swept: SweptMotion, begin: float, end: float, q: Array, reach: Array) -> None:
    """Write the positions (D,) at an interval's middle to ``q``, and how far they stray within it to ``reach``."""
    first_piece, first_u = _locate(swept.times, begin)
    piece, u = _locate(swept.times, (begin + end) / 2)
    last_piece, last_u = _locate(swept.times, end)
    for joint in range(len(q)):
        position = 0.0
        for power in range(5, -1, -1):
            position = position * u + swept.coefficients[piece, power, joint]
        q[joint] = position
        at_middle = _travelled(swept.travel, piece, u, joint)
        before = at_middle - _travelled(swept.travel, first_piece, first_u, joint)
        after = _travelled(swept.travel, last_piece, last_u, joint) - at_middle
        reach[joint] = max(before, after)


@borrowing
def _line_between(swept: SweptMotion, begin: float, end: float, step: Array, stray: Array) -> bool:
    """Write the joints' first-order move over half an interval to ``step`` (D,), and their error to ``stray`` (D,).

    Returns:
        Whether it was done, as it is for an interval of few pieces.
    """
    first_piece, _ = _locate(swept.times, begin)
    piece, u = _locate(swept.times, (begin + end) / 2)
    last_piece, _ = _locate(swept.times, end)
    if last_piece - first_piece >= _MOST_PIECES:
        return False
    half = (end - begin) / 2
    for joint in range(len(step)):
        slope = 0.0
        for power in range(5, 0, -1):
            slope = slope * u + power * swept.coefficients[piece, power, joint]
        step[joint] = slope * half / (swept.times[piece + 1] - swept.times[piece])
        acceleration = 0.0
        for each in range(first_piece, last_piece + 1):
            acceleration = max(acceleration, swept.accelerations[each, joint])
        stray[joint] = acceleration * half**2 / 2
    return True


@borrowing
def _slides_past(
    model: CollisionModel, check: int, poses: Array, findings: Array, count: int, step: Array, least: float
) -> bool:
    """Whether each of a check's findings keeps a gap of ``least`` m while the joints move by ±``step`` (D,)."""
    index = model.checks[check, 1]
    link = model.hull_link[index]
    hull = placed(model.hulls, index, poses[link])
    is_obstacle = model.checks[check, 0] == OBSTACLES
    other_link = 0 if is_obstacle else model.hull_link[model.checks[check, 2]]
    ancestor = common_ancestor(model.tree, link, other_link)
    own_motion = twist(model.tree, poses, link, ancestor, step)
    other_motion = twist(model.tree, poses, other_link, ancestor, step)
    for slot in range(count):
        other = int(findings[slot, OTHER])
        if is_obstacle:
            solid = placed(model.solids, other, model.shape_pose[model.solid_shape[other]])
        else:
            solid = placed(model.hulls, other, poses[other_link])
        normal = (findings[slot, NORMAL], findings[slot, NORMAL + 1], findings[slot, NORMAL + 2])
        if not least_gap(hull, solid, normal, own_motion, other_motion) > least:
            return False
    return True


@borrowing
def _nearest(findings: Array, count: int) -> int:
    nearest = 0
    for slot in range(count):
        if findings[slot, DISTANCE] < findings[nearest, DISTANCE]:
            nearest = slot
    return nearest


@borrowing
def motion_within(motion_bounds: Array, check: int, reach: Array) -> float:
    """By how much, in m, a check's distance can change while the joints stray by ``reach`` (D,)."""
    motion = 1e-9  # covers rounding
    for joint in range(len(reach)):
        motion += motion_bounds[check, joint] * reach[joint]
    return motion


@borrowing
def halve(intervals: Array, top: int) -> None:
    """Replace the interval on top of a stack (DEPTH + 1, 2) by its halves, with the earlier one above."""
    begin = intervals[top, 0]
    middle = (begin + intervals[top, 1]) / 2
    intervals[top, 0] = middle
    intervals[top + 1, 0] = begin
    intervals[top + 1, 1] = middle


@compiled
def sweep(
    model: CollisionModel, swept: SweptMotion, required: Array, seen: float, slack: float, too_late: Array
) -> tuple[int, float, float, int, int]:
    """Prove every check over a piecewise quintic.

    Args:
        required: (3,), the distance that each kind of check must exceed, m.
        seen: An obstacle distance known to occur, or a cap, m. The bound is tightened to near the least.
        slack: By how much, beside 2%, the bound may fall short of that, m.
        too_late: (1,); once it is true, the proof is given up as undecided.

    Returns:
        The status; the proved obstacle clearance, or else the distance at fault; and the time, check and
        other solid of the tightest or the faulty spot (check -1 if nothing was closer than ``seen``).
    """
    q = np.empty(swept.travel.shape[1])
    reach = np.empty(len(q))
    step = np.empty(len(q))
    stray = np.empty(len(q))
    arm = workspace(model, too_late)
    findings = np.empty((_MOST_SLIDING, FINDING_COLUMNS))

    # A stack of intervals, each with the checks that are still to be proved on it.
    intervals = np.empty((DEPTH + 1, 2))
    unproved = np.ones((DEPTH + 1, len(model.checks)), np.bool_)
    spare = np.full((DEPTH + 1, len(model.checks)), _FIRST_SPARE)  # m, when each check was last looked at
    intervals[0, 0] = swept.times[0]
    intervals[0, 1] = swept.times[-1]
    top = 0

    proved = seen
    tightest = (0.0, -1, -1)
    while top >= 0:
        middle = (intervals[top, 0] + intervals[top, 1]) / 2
        state_between(swept, intervals[top, 0], intervals[top, 1], q, reach)
        place_arm(model, q, arm)
        is_short = _line_between(swept, intervals[top, 0], intervals[top, 1], step, stray)
        turn = total_turn(model.tree, reach)
        must_halve = False
        for check in range(len(model.checks)):
            if not unproved[top, check]:
                continue
            kind = model.checks[check, 0]
            motion = motion_within(swept.motion_bounds, check, reach)
            goal = max(required[kind], 0.98 * seen - slack) if kind == OBSTACLES else required[kind]
            may_slide = is_short and kind != REGION and motion < _LONGEST_SLIDE
            is_hopeless = motion > _LONGEST_SLIDE + 1.3 * spare[top, check]
            if is_hopeless and 0 < top < DEPTH:  # the first look finds most plain collisions
                must_halve = True
                continue
            most = _MOST_SLIDING if may_slide else 1
            count = 0
            if not is_far(model, check, arm, goal + motion):
                count = scan(model, check, arm, goal + motion, most, findings)
            if too_late[0]:
                return UNDECIDED, 0.0, middle, check, 0
            is_proved = count == 0
            if count:
                nearest = _nearest(findings, count)
                distance = findings[nearest, DISTANCE]
                other = int(findings[nearest, OTHER])
                if not distance > required[kind]:
                    return VIOLATED, distance, middle, check, other
                if distance < required[kind] + RESOLUTION or top == DEPTH:
                    return UNDECIDED, distance, middle, check, other
                spare[top, check] = max(distance - goal, 0.0)
                if kind == OBSTACLES and distance < seen:
                    seen = distance
                    tightest = (middle, check, other)
                if may_slide and count < most:
                    remainder = motion_within(swept.motion_bounds, check, stray) + turn * motion
                    is_proved = _slides_past(model, check, arm.poses, findings, count, step, goal + remainder)
            if not is_proved:
                must_halve = True
                continue
            unproved[top, check] = False
            if kind == OBSTACLES:
                proved = min(proved, goal)
        if must_halve:
            halve(intervals, top)
            for check in range(len(model.checks)):
                unproved[top + 1, check] = unproved[top, check]
                spare[top + 1, check] = spare[top, check]
            top += 1
        else:
            top -= 1
    return PROVED, proved, tightest[0], tightest[1], tightest[2]
