"""Finding steps between samples that no arm can make.

Speed alone does not tell, since a take's rate or units may be nominal. Real motion keeps its direction for a
while, so a step is judged by how much faster it is than what the joint sustains around it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_opening, grey_opening, median_filter

from cml_robot.util.arrays import Array

TURN = 2 * np.pi
LEAST_JUMP = 0.02  # rad or m
_SUSTAINED = 0.05  # s for which real motion keeps its direction, at least
_STALL = 0.25  # s for which a driver may repeat a reading, and then catch up
# Speeds beyond twice the sustained one, rad/s or m/s. A jerk of the hand reaches 2.3 in real takes.
_SUSPECT, _IMPOSSIBLE = 1.5, 4.0
_FEWEST_SAMPLES = 8


@dataclass(frozen=True, eq=False)
class Jumps:
    """The N − 1 steps of D joints. Each attribute is (N − 1, D).

    Attributes:
        steps: Without whole turns where a joint may wrap round, rad or m.
        impossible: No arm makes this step.
        abrupt: Impossible, or too sudden to be undone again at once.
    """

    steps: Array
    impossible: Array
    abrupt: Array


def find_jumps(times: Array, positions: Array, wrapping: Array) -> Jumps:
    """Judge the steps of ``positions`` (N, D). ``wrapping`` (D,) says which joints may wrap round."""
    steps = np.diff(positions, axis=0)
    steps -= TURN * wrapping * whole_turns(steps)
    jumps = Jumps(steps, np.zeros(steps.shape, dtype=bool), np.zeros(steps.shape, dtype=bool))
    large = np.abs(steps).max(axis=0) > LEAST_JUMP
    if len(times) < _FEWEST_SAMPLES or not large.any():
        return jumps

    # A driver may publish faster than it measures, so only new readings count.
    fresh = np.flatnonzero(steps.any(axis=1))
    if len(fresh) < 2 * _FEWEST_SAMPLES:
        fresh = np.arange(len(steps))
    period = _period(times[fresh + 1])
    intervals = np.maximum(np.diff(times)[fresh], period)  # messages may be stamped in bursts
    since_reading = np.clip(np.diff(times[fresh + 1], prepend=times[0]), intervals, intervals + _STALL)
    window = int(np.clip(_SUSTAINED / period, 3, 50))
    for joint in np.flatnonzero(large):
        own = steps[fresh, joint]
        sizes = np.abs(own)
        if not ((sizes > LEAST_JUMP) & (sizes / intervals > _SUSPECT)).any():
            continue  # no step would be suspect even from rest
        sustained = _sustained_speed(own / since_reading, window)
        excess = (sizes - 2 * sustained * since_reading) / intervals
        suspect = (excess > _SUSPECT) & (sizes > LEAST_JUMP)
        if not suspect.any():
            continue
        suspect &= sizes > 9 * _noise(own)
        reversing = suspect & (own * np.roll(own, 1) < 0)
        alternating = binary_opening(reversing, np.ones(6))
        impossible = (suspect & (excess > _IMPOSSIBLE)) | alternating
        isolated = sizes > 4 * median_filter(sizes, 11, mode="mirror")
        jumps.impossible[fresh, joint] = impossible
        jumps.abrupt[fresh, joint] = impossible | (suspect & isolated)
    return jumps


def whole_turns(steps: Array) -> Array:
    """The turns by which each step may have wrapped round: one, or two for a range of ±2π. More is a wild value."""
    turns = np.round(steps / TURN)
    return turns * (np.abs(turns) <= 2)


def _period(times: Array) -> float:
    """The usual time between samples, s, whether they come evenly or in bursts."""
    lag = min(10, len(times) // 3)
    return float(np.median(times[lag:] - times[:-lag])) / lag


def _sustained_speed(velocities: Array, window: int) -> Array:
    """(K,): the highest speed that is kept, in each step's direction, for ``window`` steps that include it."""
    forwards = grey_opening(np.maximum(velocities, 0), window, mode="constant")
    backwards = grey_opening(np.maximum(-velocities, 0), window, mode="constant")
    return forwards + backwards


def _noise(steps: Array) -> float:
    """A reading's standard deviation, from the lower quartiles of its differences.

    The least of several estimates counts, so that neither motion nor two interleaved streams pass for noise.
    """
    double_steps = steps[1:] + steps[:-1]
    differences = ((steps, 2), (double_steps, 2), (np.diff(steps), 6))
    return min(float(np.quantile(np.abs(each), 0.25)) / (0.32 * gain**0.5) for each, gain in differences)
