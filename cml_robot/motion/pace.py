"""Timing a path at another pace than the one shown: without the teacher's hesitation, or as fast as can be."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.interpolate import BSpline

from cml_robot.errors import InputError
from cml_robot.motion import spline
from cml_robot.motion.control_range import out_of_dead_zones
from cml_robot.motion.envelope import STILL, VelocityEnvelope
from cml_robot.motion.limits import Limits
from cml_robot.motion.retiming import AT_REST, EndSlowness, knot_phases, mendable_overload, retime
from cml_robot.motion.time_optimal import SAMPLES, PathLimits, quickest_squared_rate, sample_phases
from cml_robot.motion.trajectory import NANOSECONDS, Trajectory
from cml_robot.util.arrays import Array

PACES = ("shown", "steady", "fastest")

_SHORTEST_PIECE = 0.001  # s, a controller's cycle
_SOLVES = 4
# A motion that uses all of the acceleration in a bend has none left with which to stop on its path.
USABLE_ACCELERATION = 0.9
_TOLERATED = 1.01  # a smaller overload is mended by slowing the whole motion
_HEADROOM = 1.001
_SPEEDING_UP = 0.25  # s in which a steady motion may reach its cruising speed
_EASING = 0.1  # s in which it may reach that acceleration
_CREEP = 1e-3  # rad/s or m/s; the speed that is taken for a motion that stands still


def checked_pace(pace: object) -> str:
    """One of ``PACES``, or else an InputError."""
    if not isinstance(pace, str) or pace not in PACES:
        raise InputError(f"pace must be 'shown', 'steady' or 'fastest', not {pace!r:.60}")
    return pace


def fastest(
    control: Array,
    joint_names: Sequence[str],
    limits: Limits,
    speed: float = 1.0,
    ends: EndSlowness = AT_REST,
) -> Trajectory:
    """The quickest trajectory along the spline ``control`` (M, D), with knots at evenly spaced phases.

    Args:
        speed: The share of that pace to run at, at most 1.
        ends: A moving end is eased into the quickest pace, which is then no longer optimal.

    Raises:
        PlanningError: If a moving end is too fast for the limits, or the path leads into a dead zone.
    """
    allowed = _robot_limits(control, limits)
    allowed = replace(allowed, acceleration=USABLE_ACCELERATION * allowed.acceleration)
    squared_rate = _quickest(control, allowed, joint_names, limits)
    trajectory = _timed(control, _scaled(squared_rate, speed), joint_names)
    if ends != AT_REST:
        return retime(control, trajectory.times, joint_names, limits, ends)
    return trajectory


def steady_times(
    control: Array,
    shown: Array,
    joint_names: Sequence[str],
    limits: Limits,
    tool_pose: Callable[[Array], Array],
) -> Array:
    """When, in s, the spline ``control`` (M, D) reaches evenly spaced phases without hesitation, (K,).

    Args:
        shown: Increasing times (N,) in s at which evenly spaced phases were reached.
        tool_pose: Gives poses (K, 4, 4) at joint positions (K, D). The tool keeps to about its top speed as shown.
    """
    control = out_of_dead_zones(control, limits)
    as_shown = retime(control, shown, joint_names, limits)
    allowed = _steady_limits(control, as_shown, _robot_limits(control, limits))
    allowed = _with_tool_limit(allowed, tool_pose(as_shown.positions)[:, :3, 3], as_shown.times)
    return _times(quickest_squared_rate(spline.curve(control), allowed), knot_phases(len(control)))


def _robot_limits(control: Array, limits: Limits) -> PathLimits:
    pieces = len(knot_phases(len(control))) - 1
    phase_rate = np.full((pieces, len(SAMPLES)), 1 / (pieces * _SHORTEST_PIECE))
    if limits.envelope is not None:
        phase_rate = np.minimum(phase_rate, _envelope_rate(control, sample_phases(pieces), limits.envelope))
    return PathLimits(phase_rate, *(np.tile(limit, (pieces, 1)) for limit in limits.rates))


def _envelope_rate(control: Array, phases: Array, envelope: VelocityEnvelope) -> Array:
    """The highest ṡ (P, S) at ``phases`` (P, S), 1/s. Dead zones are left out, as no pace mends a step into one."""
    curve = spline.curve(control)
    approach = envelope.approach(curve(phases, 1))
    allowed = envelope.allowed(envelope.distances(curve(phases)))
    binds = (approach > STILL) & (allowed > 0)
    return np.divide(allowed, approach, out=np.full(allowed.shape, np.inf), where=binds).min(axis=2)


def _steady_limits(control: Array, shown: Trajectory, robot: PathLimits) -> PathLimits:
    """Allow what was shown at each place, and anywhere the cruising speed, with gentle changes of speed."""
    durations = np.diff(shown.times)
    lengths = np.linalg.norm(np.diff(shown.positions, axis=0), axis=1)
    cruise = _cruising_speed(lengths, durations)
    phases = sample_phases(len(durations))
    tangents = np.linalg.norm(spline.curve(control)(phases, 1), axis=2)
    shown_rate = np.interp(phases, phases.mean(axis=1), 1 / (len(durations) * durations))
    phase_rate = np.maximum(shown_rate, cruise / np.maximum(tangents, 1e-12))

    def as_shown_or(gentle: float, order: int) -> Array:
        peaks = shown.peaks(order).max(axis=1)
        return np.maximum(peaks, gentle)[:, None]

    acceleration = cruise / _SPEEDING_UP
    return PathLimits(
        np.minimum(robot.phase_rate, phase_rate),
        robot.velocity,
        np.minimum(robot.acceleration, as_shown_or(acceleration, 2)),
        np.minimum(robot.jerk, as_shown_or(acceleration / _EASING, 3)),
    )


def _with_tool_limit(allowed: PathLimits, places: Array, times: Array) -> PathLimits:
    """Keep the tool below the top speed with which it passed ``places`` (P + 1, 3) at ``times`` (P + 1,)."""
    lengths = np.maximum(np.linalg.norm(np.diff(places, axis=0), axis=1), 1e-12)
    top_speed = max((lengths / np.diff(times)).max(), _CREEP)
    phase_rate = top_speed / (lengths * len(lengths))
    return replace(allowed, phase_rate=np.minimum(allowed.phase_rate, phase_rate[:, None]))


def _cruising_speed(lengths: Array, durations: Array) -> float:
    """The mean speed over distance, from pieces (P,). A pause covers no distance, so it does not count."""
    speeds = lengths / durations
    return max(float(speeds @ lengths) / max(lengths.sum(), 1e-12), _CREEP)


def _quickest(control: Array, allowed: PathLimits, joint_names: Sequence[str], limits: Limits) -> BSpline:
    """The solver sees only samples, so pieces that exceed the robot's ``limits`` are solved again with less room."""
    for _ in range(_SOLVES):
        squared_rate = quickest_squared_rate(spline.curve(control), allowed)
        excess = mendable_overload(_timed(control, squared_rate, joint_names), limits)
        if excess.max() <= _TOLERATED:
            break
        slowing = np.maximum(excess, 1.0)[:, None]
        allowed = replace(
            allowed,
            velocity=allowed.velocity / slowing,
            acceleration=allowed.acceleration / slowing**2,
            jerk=allowed.jerk / slowing**3,
        )
        if limits.envelope is not None:
            allowed = replace(allowed, phase_rate=allowed.phase_rate / slowing)
    return _scaled(squared_rate, 1 / (max(excess.max(), 1.0) * _HEADROOM))


def _scaled(squared_rate: BSpline, speed: float) -> BSpline:
    return BSpline(squared_rate.t, squared_rate.c * speed**2, squared_rate.k)


def _times(squared_rate: BSpline, phases: Array) -> Array:
    """t = ∫ ds/√x, in s, at evenly spaced ``phases`` (K,) from 0."""
    nodes, weights = np.polynomial.legendre.leggauss(12)
    within_pieces = phases[:-1, None] + phases[1] * (nodes + 1) / 2
    durations = squared_rate(within_pieces) ** -0.5 @ weights * phases[1] / 2
    return np.r_[0, np.cumsum(durations)]


def _timed(control: Array, squared_rate: BSpline, joint_names: Sequence[str]) -> Trajectory:
    """Knots from x = ṡ²: q̇ = q'√x and q̈ = q''x + q'x'/2."""
    phases = knot_phases(len(control))
    times = _times(squared_rate, phases)
    stamps = np.round(times * NANOSECONDS)
    # On a short piece even half a nanosecond shows as jerk, so each knot is moved to where its stamp puts it.
    phases = phases + (stamps / NANOSECONDS - times) * np.sqrt(squared_rate(phases))

    curve = spline.curve(control)
    x = squared_rate(phases)[:, None]
    slope = squared_rate(phases, 1)[:, None]
    positions = curve(phases)
    velocities = curve(phases, 1) * np.sqrt(x)
    accelerations = curve(phases, 2) * x + curve(phases, 1) * slope / 2
    # The spline meets its ends only up to rounding.
    for end in (0, -1):
        positions[end] = control[end]
        velocities[end] = 0.0
        accelerations[end] = 0.0
    return Trajectory(joint_names, stamps, positions, velocities, accelerations)
