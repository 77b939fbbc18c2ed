"""The polynomials between a trajectory's knots, and proved bounds on them."""

from __future__ import annotations

import numpy as np

from cml_robot.util.arrays import Array
from cml_robot.util.compiled import borrowing, compiled

_LEAST_SLOWNESS = 1e-3  # s
_MOST_SLOWING = 4.0  # in one go
_SLOWING_REACH = 3  # knots on each side of a piece that is too fast


@compiled
def quintics(spans: Array, positions: Array, velocities: Array, accelerations: Array) -> Array:
    """See ``Trajectory.coefficients``. ``spans`` (K - 1,) are the pieces' durations, s."""
    coefficients = np.empty((len(spans), 6, positions.shape[1]))
    for k in range(len(spans)):
        for joint in range(positions.shape[1]):
            # Derivatives in u at the beginning (0) and the end (1) of the piece.
            rise = positions[k + 1, joint] - positions[k, joint]
            v0 = velocities[k, joint] * spans[k]
            v1 = velocities[k + 1, joint] * spans[k]
            a0 = accelerations[k, joint] * spans[k] ** 2
            a1 = accelerations[k + 1, joint] * spans[k] ** 2
            coefficients[k, 0, joint] = positions[k, joint]
            coefficients[k, 1, joint] = v0
            coefficients[k, 2, joint] = a0 / 2
            coefficients[k, 3, joint] = 10 * rise - 6 * v0 - 4 * v1 - 1.5 * a0 + 0.5 * a1
            coefficients[k, 4, joint] = -15 * rise + 8 * v0 + 7 * v1 + 1.5 * a0 - a1
            coefficients[k, 5, joint] = 6 * rise - 3 * v0 - 3 * v1 - 0.5 * a0 + 0.5 * a1
    return coefficients


@compiled
def derivative_bounds(spans: Array, coefficients: Array, hulls: Array, starts: Array) -> Array:
    """Lower and upper bounds (derivatives, 2, K - 1, D) over each piece; NaN where a coefficient is.

    Args:
        hulls: Each row (6,) maps a piece's coefficients to a Bézier point of a derivative in u.
        starts: Where each derivative's rows begin, (derivatives + 1,).
    """
    pieces, _, joints = coefficients.shape
    by_power = np.empty((6, pieces * joints))
    for k in range(pieces):
        for power in range(6):
            for joint in range(joints):
                by_power[power, k * joints + joint] = coefficients[k, power, joint]

    bounds = np.empty((len(starts) - 1, 2, pieces, joints))
    lower = np.empty(pieces * joints)
    upper = np.empty(pieces * joints)
    for derivative in range(len(starts) - 1):
        for row in range(starts[derivative], starts[derivative + 1]):
            is_first = row == starts[derivative]
            weights = (
                hulls[row, 0],
                hulls[row, 1],
                hulls[row, 2],
                hulls[row, 3],
                hulls[row, 4],
                hulls[row, 5],
            )
            for i in range(pieces * joints):
                point = (
                    weights[0] * by_power[0, i] + weights[1] * by_power[1, i] + weights[2] * by_power[2, i]
                )
                point += (
                    weights[3] * by_power[3, i] + weights[4] * by_power[4, i] + weights[5] * by_power[5, i]
                )
                lower[i] = point if is_first or point < lower[i] else lower[i]
                upper[i] = point if is_first or point > upper[i] else upper[i]
        for k in range(pieces):
            scale = spans[k] ** derivative
            for joint in range(joints):
                bounds[derivative, 0, k, joint] = lower[k * joints + joint] / scale
                bounds[derivative, 1, k, joint] = upper[k * joints + joint] / scale
    return bounds


@compiled
def overloads(bounds: Array, rates: Array) -> Array:
    """See ``retiming.overload``. ``rates`` (3, D) limit the first three derivatives."""
    _, _, pieces, joints = bounds.shape
    excess = np.zeros(pieces)
    for k in range(pieces):
        for order in range(1, 4):
            share = 0.0
            for joint in range(joints):
                peak = max(-bounds[order, 0, k, joint], bounds[order, 1, k, joint])
                share = max(share, peak / rates[order - 1, joint])
            excess[k] = max(excess[k], share ** (1 / order))
    return excess


@compiled
def timed_knots(path: Array, slowness: Array) -> tuple[Array, Array, Array]:
    """From q, q', q'' (3, K, D) and τ = dt/dphase (K,) at even phases: q̇ = q'/τ and q̈ = (q'' - q' τ'/τ)/τ².

    Returns:
        Whole nanoseconds (K,), velocities (K, D) and accelerations (K, D).
    """
    _, count, joints = path.shape
    step = 1 / (count - 1)
    stamps = np.zeros(count, np.int64)
    velocities = np.empty((count, joints))
    accelerations = np.empty((count, joints))
    last_slope = 0.0
    for k in range(count):
        before = max(k - 1, 0)
        after = min(k + 1, count - 1)
        growth = np.log(slowness[after] / slowness[before]) / ((after - before) * step)
        slope = growth * slowness[k]
        if k:
            # The exact integral of the cubic through τ and τ', so that times and velocities agree.
            trapezoid = step * (slowness[before] + slowness[k]) / 2
            seconds = max(trapezoid - step**2 * (slope - last_slope) / 12, trapezoid / 2)
            stamps[k] = stamps[before] + int(np.rint(seconds * 1e9))
        last_slope = slope
        for joint in range(joints):
            tangent = path[1, k, joint]
            velocities[k, joint] = tangent / slowness[k]
            # The sum turns -0.0 into 0.0.
            accelerations[k, joint] = (path[2, k, joint] - tangent * growth) / slowness[k] ** 2 + 0.0
    return stamps, velocities, accelerations


@borrowing
def _time_at(pace: Array, phase: float) -> float:
    place = min(max(phase, 0.0), 1.0) * (len(pace) - 1)
    before = min(int(place), len(pace) - 2)
    return pace[before] + (place - before) * (pace[before + 1] - pace[before])


@compiled
def paced_slowness(pace: Array, count: int, smoothing: Array) -> Array:
    """dt/dphase (count,) at even phases, from times (N,) at other even phases, averaged with ``smoothing``."""
    step = 1 / (count - 1)
    rough = np.empty(count)
    for k in range(count):
        width = step / 2 if k in (0, count - 1) else step
        seconds = _time_at(pace, (k + 0.5) * step) - _time_at(pace, (k - 0.5) * step)
        rough[k] = max(seconds / width, _LEAST_SLOWNESS)
    slowness = np.zeros(count)
    for k in range(count):
        for tap in range(len(smoothing)):
            # Mirrored at both ends, which keeps the total time.
            folded = (k + tap - len(smoothing) // 2) % (2 * count - 2)
            slowness[k] += smoothing[tap] * rough[min(folded, 2 * count - 2 - folded)]
    return slowness


@compiled
def slowed(slowness: Array, excess: Array, headroom: float, smoothing: Array) -> Array:
    """The slowness (K,), raised smoothly round the pieces whose ``excess`` (K - 1,) is above 1."""
    count = len(slowness)
    logarithms = np.zeros(count)
    for piece in range(count - 1):
        if excess[piece] > 1:
            logarithm = np.log(min(excess[piece], _MOST_SLOWING) * headroom)
            for k in range(max(piece - _SLOWING_REACH, 0), min(piece + _SLOWING_REACH + 1, count)):
                logarithms[k] = max(logarithms[k], logarithm)
    raised = np.empty(count)
    for k in range(count):
        smoothed = 0.0
        for tap in range(len(smoothing)):
            smoothed += smoothing[tap] * logarithms[min(max(k + tap - len(smoothing) // 2, 0), count - 1)]
        raised[k] = slowness[k] * np.exp(smoothed)
    return raised


@compiled
def first_excess(bounds: Array, lower: Array, upper: Array) -> tuple[int, int, int]:
    """The derivative, piece and joint whose ``bounds`` first pass limits (derivatives, D), or are NaN; else -1."""
    derivatives, _, pieces, joints = bounds.shape
    for order in range(derivatives):
        for k in range(pieces):
            for joint in range(joints):
                is_above = bounds[order, 0, k, joint] >= lower[order, joint]
                if not (is_above and bounds[order, 1, k, joint] <= upper[order, joint]):
                    return order, k, joint
    return -1, -1, -1
