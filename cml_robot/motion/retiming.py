"""Timing a path: at the demonstrated pace, slower only where a limit demands it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from cml_robot.errors import PlanningError
from cml_robot.motion import spline
from cml_robot.motion.trajectory import NANOSECONDS, Trajectory
from cml_robot.robot.limits import Limits
from cml_robot.util.arrays import Array

_KNOTS_PER_SPAN = 4
_HEADROOM = 1.02  # on each slowing, so that the loop ends
_SLOWINGS = 30
_HURRIES = 1.12 ** np.arange(20)  # factors on the pace, which make up for where limits slow a motion


def overload(trajectory: Trajectory, limits: Limits) -> Array:
    """(K - 1,): how many times slower each piece would have to run to meet the limits; at most 1 if it does."""
    ratios = [
        (np.abs(trajectory.bounds(order)).max(axis=0) / limit).max(axis=1) ** (1 / order)
        for order, limit in enumerate(limits.rates, start=1)
    ]
    return np.max(ratios, axis=0)


def retime(control: Array, pace: Array, joint_names: Sequence[str], limits: Limits) -> Trajectory:
    """A trajectory along the spline ``control`` (M, D), whose knots lie at evenly spaced phases.

    Args:
        pace: Increasing times (N,) in s at which evenly spaced phases should be reached.
    """
    phases = np.linspace(0, 1, _KNOTS_PER_SPAN * (len(control) - spline.DEGREE) + 1)
    curve = spline.curve(control)
    path = np.stack([curve(phases, order) for order in range(3)])
    path[0, [0, -1]], path[1:, [0, -1]] = control[[0, -1]], 0.0
    # The state is the slowness dt/dphase at each knot. Smoothing it keeps the total time.
    edges = np.clip(np.r_[phases - phases[1] / 2, 1], 0, 1)
    slowness = np.diff(np.interp(edges, np.linspace(0, 1, len(pace)), pace)) / np.diff(edges)
    slowness = gaussian_filter1d(np.maximum(slowness, 1e-3), 1.5, mode="mirror")
    for _ in range(_SLOWINGS):
        trajectory = _timed(path, slowness, joint_names)
        excess = overload(trajectory, limits)
        if excess.max() <= 1:
            return trajectory
        needed = np.log(np.where(excess > 1, np.minimum(excess, 4) * _HEADROOM, 1.0))
        slowness = slowness * np.exp(
            gaussian_filter1d(maximum_filter1d(np.r_[needed, 0], 7), 2.0, mode="nearest")
        )
    return trajectory.scaled(1 / (excess.max() * _HEADROOM))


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
    plain = step * (slowness[:-1] + slowness[1:]) / 2
    durations = np.maximum(plain - step**2 * np.diff(slope) / 12, plain / 2)
    stamps = np.r_[0, np.cumsum(np.round(durations * NANOSECONDS))]
    tau = slowness[:, None]
    return Trajectory(
        joint_names, stamps, path[0], path[1] / tau, (path[2] - path[1] * growth[:, None]) / tau**2 + 0.0
    )
