"""Stopping without leaving the path."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cml_robot.motion.limits import Limits
from cml_robot.motion.retiming import overload
from cml_robot.motion.trajectory import NANOSECONDS, Trajectory
from cml_robot.util.arrays import Array

_SHORTEST = 0.04  # s
_KNOT_SPACING = 0.02  # s
_STEP = 0.01  # s between the knots of a hard stop
_SLIVER = 1_000_000  # ns; a shorter piece would turn rounding errors into jerk
_EFFORTS = (0.95, 0.8, 0.6)  # shares of the limits; between knots a stop may need a little more than at them


def brake(trajectory: Trajectory, time: float, limits: Limits, lead: float = 0.0) -> Trajectory:
    """The quickest stop along ``trajectory`` from ``time`` (s) that was found within the limits.

    The result starts at time 0 in the state at ``time``, follows the trajectory for ``lead`` s, and then slows the
    trajectory's own clock from rate 1 to 0. If no stop fits before the end, the rest of the trajectory is the stop.
    """
    lead_in = _excerpt(trajectory, time, time + lead) if lead else None
    # A dropped knot can tip a tight piece over its limit.
    if lead_in is not None and overload(lead_in, limits).max() > 1:
        return brake(trajectory, time, limits)
    for elapsed, clock, rate, change in _clocks(trajectory, time + lead, limits):
        if clock[-1] < trajectory.duration:
            stop = warped(trajectory, np.round(elapsed * NANOSECONDS), clock, rate, change)
            if overload(stop, limits).max() <= 1:
                return stop if lead_in is None else lead_in.then(stop)
    return remainder(trajectory, time)


def _excerpt(trajectory: Trajectory, start: float, end: float) -> Trajectory:
    """The same motion from ``start`` to ``end`` (s), with its clock restarted."""
    knots = trajectory.times
    sliver = _SLIVER / NANOSECONDS
    inner = knots[(knots > start + sliver) & (knots < end - sliver)]
    nanoseconds = np.round((np.r_[start, inner, end] - start) * NANOSECONDS)
    clock = start + nanoseconds / NANOSECONDS
    return warped(trajectory, nanoseconds, clock, np.ones_like(clock), np.zeros_like(clock))


def _clocks(trajectory: Trajectory, time: float, limits: Limits) -> Iterator[Array]:
    """Ever gentler stops, as ``slowing`` gives them."""
    for effort in _EFFORTS:
        yield _hardest(trajectory, time, effort * limits.acceleration, effort**2 * limits.jerk / 2)
    duration = _SHORTEST
    while time + duration / 2 < trajectory.duration:
        elapsed, clock, rate, change = slowing(duration)
        yield np.array([elapsed, time + clock, rate, change])
        duration *= 1.25


def _hardest(trajectory: Trajectory, time: float, acceleration: Array, jerk: Array) -> Array:
    """The clock s that slows as hard as limits (D,) allow: a joint accelerates at q′s̈ + q″ṡ², and jerks at about q′s⃛.

    s̈ is linear between knots, and zero at both ends.
    """
    rows = [(0.0, time, 1.0, 0.0)]
    while True:
        elapsed, clock, rate, change = rows[-1]
        ahead = clock + rate * _STEP
        slope = trajectory.sample(ahead, 1)
        bend = trajectory.sample(ahead, 2)
        speed = np.abs(slope) + 1e-9
        least = ((-acceleration - np.sign(slope) * bend * rate**2) / speed).max()
        steepest = (jerk / speed).min()
        hardest = max(least, change - steepest * _STEP, -1 / _SHORTEST)
        following = min(hardest, change + steepest * _STEP, -1e-3)
        slower = rate + _STEP * (change + following) / 2
        if change and slower < -following * max(_STEP, -following / steepest) / 2:  # time to let go
            last = -2 * rate / change
            return np.array([*rows, (elapsed + last, clock + rate * last / 3, 0.0, 0.0)]).T
        advance = _STEP * rate + _STEP**2 * (2 * change + following) / 6
        rows.append((elapsed + _STEP, clock + advance, slower, following))
        if clock + advance >= trajectory.duration:
            return np.array(rows).T


def slowing(duration: float) -> Array:
    """Rows (4, K) for a clock that stops gently in ``duration`` s: time, the clock, its rate, and the rate's change."""
    u = np.linspace(0, 1, max(8, int(duration / _KNOT_SPACING)) + 1)
    clock = duration * (u - u**3 + u**4 / 2)
    rate = 1 - 3 * u**2 + 2 * u**3
    change = 6 * (u**2 - u) / duration
    return np.array([duration * u, clock, rate, change])


def warped(
    trajectory: Trajectory, nanoseconds: Array, clock: Array, rate: Array, change: Array
) -> Trajectory:
    """Knots of q(clock(t)), given the clock (K,) and its two derivatives at the new times."""
    position = trajectory.sample(clock)
    velocity = trajectory.sample(clock, 1)
    acceleration = trajectory.sample(clock, 2)
    # The polynomial is at rest at its ends only up to rounding.
    for derivative, knots in ((velocity, trajectory.velocities), (acceleration, trajectory.accelerations)):
        derivative[clock >= trajectory.duration] = knots[-1]
    rate = rate[:, None]
    change = change[:, None]
    return Trajectory(
        trajectory.joint_names,
        nanoseconds,
        position,
        velocity * rate,
        acceleration * rate**2 + velocity * change,
    )


def remainder(trajectory: Trajectory, time: float) -> Trajectory:
    """The same polynomial from ``time`` (s) on, with its clock restarted."""
    cut = int(np.clip(time * NANOSECONDS, trajectory.nanoseconds[0], trajectory.nanoseconds[-1]))
    # Rather than leave a sliver, the cut moves back into its piece.
    following = min(
        int(np.searchsorted(trajectory.nanoseconds, cut, side="right")), len(trajectory.nanoseconds) - 1
    )
    cut = max(min(cut, trajectory.nanoseconds[following] - _SLIVER), trajectory.nanoseconds[following - 1])
    states = (trajectory.positions, trajectory.velocities, trajectory.accelerations)
    knots = (
        np.vstack([trajectory.sample(cut / NANOSECONDS, order), state[following:]])
        for order, state in enumerate(states)
    )
    return Trajectory(trajectory.joint_names, np.r_[cut, trajectory.nanoseconds[following:]] - cut, *knots)
