"""Timing a path: at the demonstrated pace, slower only where a limit demands it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cml_robot.errors import PlanningError
from cml_robot.motion import spline
from cml_robot.motion.control_range import out_of_dead_zones
from cml_robot.motion.envelope_bounds import dead_zone_error, envelope_shares
from cml_robot.motion.limits import Limits
from cml_robot.motion.trajectory import Trajectory
from cml_robot.motion.trajectory_kernels import paced_slowness, slowed, timed_knots
from cml_robot.util.arrays import Array

_KNOTS_PER_SPAN = 4
_HEADROOM = 1.02  # on each slowing, so that the loop ends
_SLOWINGS = 30
_HURRIES = 1.12 ** np.arange(20)  # factors on the pace, which make up for where limits slow a motion
_JOINING_KNOTS = 16  # over which the slowness goes from that of a moving end to the pace


def _gaussian(sigma: float) -> Array:
    """Weights that sum to 1, over four standard deviations of ``sigma`` knots on each side."""
    offsets = np.arange(-4 * sigma, 4 * sigma + 1)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return weights / weights.sum()


_PACE_SMOOTHING = _gaussian(1.5)
_SLOWING_SMOOTHING = _gaussian(2.0)


class EndSlowness(NamedTuple):
    """The dt/dphase, in s, that an end must have to keep its velocity and acceleration; None at rest."""

    start: float | None = None
    goal: float | None = None


AT_REST = EndSlowness()


def knot_phases(count: int) -> Array:
    """The evenly spaced phases at which a trajectory along ``count`` control points has its knots."""
    return spline.even_phases(_KNOTS_PER_SPAN * (count - spline.DEGREE) + 1)


def overload(trajectory: Trajectory, limits: Limits) -> Array:
    """(K - 1,): how many times slower each piece would have to run to meet the limits; at most 1 if it does.

    It is infinite where a joint moves on into a dead zone of the velocity envelope.
    """
    excess = trajectory.overloads(limits.rates)
    if limits.envelope is None:
        return excess
    return np.maximum(excess, envelope_shares(trajectory, limits.envelope).max(axis=1))


def mendable_overload(trajectory: Trajectory, limits: Limits) -> Array:
    """``overload``, or a PlanningError if no pace is slow enough."""
    excess = overload(trajectory, limits)
    if limits.envelope is not None and np.isinf(excess).any():
        raise dead_zone_error(trajectory, limits.envelope)
    return excess


def retime(
    control: Array, pace: Array, joint_names: Sequence[str], limits: Limits, ends: EndSlowness = AT_REST
) -> Trajectory:
    """A trajectory along the spline ``control`` (M, D), whose knots lie at evenly spaced phases.

    Args:
        pace: Increasing times (N,) in s at which evenly spaced phases should be reached.

    Raises:
        PlanningError: If a moving end is too fast for the limits, or the path leads into a dead zone.
    """
    phases = knot_phases(len(control))
    path = spline.derivatives(control, phases)
    # The spline meets its ends only up to rounding.
    for end, end_slowness in zip((0, -1), ends):
        path[0, end] = control[end]
        if end_slowness is None:
            path[1:, end] = 0.0

    # The state is the slowness dt/dphase at each knot. Smoothing it keeps the total time.
    slowness = paced_slowness(np.array(pace, dtype=float), len(phases), _PACE_SMOOTHING)
    for _ in range(_SLOWINGS):
        stamps, velocities, accelerations = timed_knots(path, _joined_to_ends(slowness, ends))
        trajectory = Trajectory(joint_names, stamps, path[0], velocities, accelerations)
        excess = mendable_overload(trajectory, limits)
        if excess.max() <= 1:
            return trajectory
        slowness = slowed(slowness, excess, _HEADROOM, _SLOWING_SMOOTHING)
    if ends != AT_REST:
        raise PlanningError("the path cannot be joined at that speed within the robot's limits")
    return trajectory.scaled(1 / (excess.max() * _HEADROOM))


def _joined_to_ends(slowness: Array, ends: EndSlowness) -> Array:
    """The slowness (K,), but constant over the first piece from each moving end, and eased in from there."""
    if ends == AT_REST:
        return slowness
    joining = min(_JOINING_KNOTS, len(slowness) // 2 - 1)
    u = np.clip((np.arange(len(slowness)) - 1) / joining, 0, 1)
    share_of_start = 1 - u**2 * (3 - 2 * u)
    for end_slowness, share in zip(ends, (share_of_start, share_of_start[::-1])):
        if end_slowness is not None:
            slowness = slowness ** (1 - share) * end_slowness**share
    return slowness


def retime_to(
    duration: float, control: Array, pace: Array, joint_names: Sequence[str], limits: Limits
) -> Trajectory:
    """Like ``retime``, in exactly ``duration`` s. Where limits slow one part, the others run faster."""
    shortest = np.inf
    for hurry in _HURRIES:
        trajectory = retime(control, pace * duration / pace[-1] / hurry, joint_names, limits)
        exact = trajectory.scaled(trajectory.duration / duration)
        if overload(exact, limits).max() <= 1:
            return exact
        shortest = min(shortest, trajectory.duration)
    raise _too_short(duration, shortest)


def share_duration(
    duration: float, paths: Sequence[tuple[Array, Array]], joint_names: Sequence[str], limits: Limits
) -> list[float]:
    """Split ``duration`` s among paths, each control points and a pace: by their paces, as far as limits allow."""
    paths = [(out_of_dead_zones(control, limits), pace) for control, pace in paths]
    shown = sum(pace[-1] for _, pace in paths)
    shortest = np.inf
    for hurry in _HURRIES:
        scale = duration / shown / hurry
        needed = np.array(
            [retime(control, scale * pace, joint_names, limits).duration for control, pace in paths]
        )
        if needed.sum() <= duration:
            return (needed * duration / needed.sum()).tolist()
        shortest = min(shortest, needed.sum())
    raise _too_short(duration, shortest)


def _too_short(duration: float, shortest: float) -> PlanningError:
    return PlanningError(
        f"a duration of {duration:g} s is beyond the robot's limits; the motion needs about {shortest:.2f} s"
    )
