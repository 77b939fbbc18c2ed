"""Reducing a recording to the samples at which it moves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cml_robot.demos.demonstration import Demonstration
from cml_robot.errors import InputError
from cml_robot.util.arrays import Array

LEAST_MOTION = 0.01  # rad or m
_RATE = 50  # Hz; hands do not move faster, and averaging down to it removes sensor noise
_IDLE = 0.01  # share of the motion's extent within which the arm has not left an end


def trimmed(demonstration: Demonstration) -> Demonstration:
    """Without idle time at the ends, and without the jitter of an arm at rest. A pause remains as a gap in time."""
    times, positions = _averaged(demonstration.times, demonstration.positions)
    extent = float(np.linalg.norm(np.ptp(positions, axis=0)))
    noise = _noise(positions)
    if np.ptp(positions, axis=0).max() < LEAST_MOTION or (len(times) > 50 and extent < 10 * noise):
        raise InputError(
            f"{demonstration.label}: motionless; no joint moves more than {np.ptp(positions, axis=0).max():.2g} rad"
        )
    noise = min(noise, extent / 100)
    idle = max(_IDLE * extent, 4 * noise)
    first = int(np.argmax(np.linalg.norm(positions - positions[0], axis=1) > idle)) - 1
    last = len(times) - int(np.argmax(np.linalg.norm(positions[::-1] - positions[-1], axis=1) > idle))
    first = min(first, last - 1)
    kept, band = [first], max(0.002 * extent, 4 * noise)
    for index in range(first + 1, last):
        if np.linalg.norm(positions[index] - positions[kept[-1]]) > band:
            kept.append(index)
    path = np.vstack([positions[0], positions[kept[1:]], positions[-1]])
    # The ends stand for the creep that was cut off, which gets the time to start and stop in.
    stamps = times[[*kept, last]] - times[first]
    stamps[1:] += 0.1
    stamps[-1] += 0.1
    shift = 0.1 - times[first] - demonstration.times[0]
    events = [event._replace(at=event.at + shift) for event in demonstration.gripper]
    return replace(demonstration, times=stamps, positions=path, gripper=events)


def _averaged(times: Array, positions: Array) -> tuple[Array, Array]:
    """Means over bins of time, short enough to leave a brief motion 200 samples."""
    times = times - times[0]
    width = min(1 / _RATE, times[-1] / 200)
    starts = np.flatnonzero(np.diff(np.floor(times / width), prepend=-1))
    counts = np.diff(starts, append=len(times))
    return np.add.reduceat(times, starts) / counts, np.add.reduceat(positions, starts) / counts[:, None]


def _noise(positions: Array) -> float:
    """The length of a sample's error, from third differences, which smooth motion hardly has."""
    if len(positions) < 8:
        return 0.0
    return float(np.quantile(np.linalg.norm(np.diff(positions, 3, axis=0), axis=1), 0.3) / np.sqrt(20))
