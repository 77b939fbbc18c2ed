"""Timing a path: at the demonstrated pace, slower only where a limit demands it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from cml_robot.errors import PlanningError
from cml_robot.motion import spline
from cml_robot.motion.limits import Limits
from cml_robot.motion.trajectory import NANOSECONDS, Trajectory
from cml_robot.util.arrays import Array

_KNOTS_PER_SPAN = 4
_HEADROOM = 1.02  # on each slowing, so that the loop ends
_SLOWINGS = 30
_HURRIES = 1.12 ** np.arange(20)  # factors on the pace, which make up for where limits slow a motion
_JOINING_KNOTS = 16  # over which the slowness goes from that of a moving end to the pace


class EndSlowness(NamedTuple):
    """The dt/dphase, in s, that an end must have to keep its velocity and acceleration; None at rest."""

    start: float | None = None
    goal: float | None = None


AT_REST = EndSlowness()


def knot_phases(count: int) -> Array:
    """The evenly spaced phases at which a trajectory along ``count`` control points has its knots."""
    return np.linspace(0, 1, _KNOTS_PER_SPAN * (count - spline.DEGREE) + 1)


def overload(trajectory: Trajectory, limits: Limits) -> Array:
    """(K - 1,): how many times slower each piece would have to run to meet the limits; at most 1 if it does."""
    ratios = []
    for order, limit in enumerate(limits.rates, start=1):
        peaks = trajectory.peaks(order)
        share_of_limit = (peaks / limit).max(axis=1)
        ratios.append(share_of_limit ** (1 / order))
    return np.max(ratios, axis=0)


def retime(
    control: Array, pace: Array, joint_names: Sequence[str], limits: Limits, ends: EndSlowness = AT_REST
) -> Trajectory:
    """A trajectory along the spline ``control`` (M, D), whose knots lie at evenly spaced phases.

    Args:
        pace: Increasing times (N,) in s at which evenly spaced phases should be reached.

    Raises:
        PlanningError: If a moving end is too fast for the limits.
    """
    phases = knot_phases(len(control))
    curve = spline.curve(control)
    path = np.stack([curve(phases, order) for order in range(3)])
    # The spline meets its ends only up to rounding.
    for end, end_slowness in zip((0, -1), ends):
        path[0, end] = control[end]
        if end_slowness is None:
            path[1:, end] = 0.0

    # The state is the slowness dt/dphase at each knot. Smoothing it keeps the total time.
    edges = np.clip(np.r_[phases - phases[1] / 2, 1], 0, 1)
    times_at_edges = np.interp(edges, np.linspace(0, 1, len(pace)), pace)
    slowness = np.diff(times_at_edges) / np.diff(edges)
    slowness = gaussian_filter1d(np.maximum(slowness, 1e-3), sigma=1.5, mode="mirror")
    for _ in range(_SLOWINGS):
        trajectory = _timed(path, _joined_to_ends(slowness, ends), joint_names)
        excess = overload(trajectory, limits)
        if excess.max() <= 1:
            return trajectory
        slowing = np.where(excess > 1, np.minimum(excess, 4) * _HEADROOM, 1.0)
        widened = maximum_filter1d(np.r_[np.log(slowing), 0], size=7)
        slowness = slowness * np.exp(gaussian_filter1d(widened, sigma=2.0, mode="nearest"))
    if ends != AT_REST:
        raise PlanningError("the path cannot be joined at that speed within the robot's limits")
    return trajectory.scaled(1 / (excess.max() * _HEADROOM))


def _joined_to_ends(slowness: Array, ends: EndSlowness) -> Array:
    """The slowness (K,), but constant over the first piece from each moving end, and eased in from there."""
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


def _timed(path: Array, slowness: Array, joint_names: Sequence[str]) -> Trajectory:
    """Knots from q, q', q'' (3, K, D) and τ = dt/dphase (K,): q̇ = q'/τ and q̈ = (q'' - q' τ'/τ)/τ²."""
    step = 1 / (len(slowness) - 1)
    growth = np.gradient(np.log(slowness), step)
    slope = growth * slowness
    # The exact integral of the cubic through τ and τ', so that times and velocities agree.
    trapezoids = step * (slowness[:-1] + slowness[1:]) / 2
    durations = np.maximum(trapezoids - step**2 * np.diff(slope) / 12, trapezoids / 2)
    stamps = np.r_[0, np.cumsum(np.round(durations * NANOSECONDS))]

    positions, tangents, curvatures = path
    tau = slowness[:, None]
    velocities = tangents / tau
    accelerations = (curvatures - tangents * growth[:, None]) / tau**2 + 0.0  # the sum turns -0.0 into 0.0
    return Trajectory(joint_names, stamps, positions, velocities, accelerations)
