"""Takes that repeat a cycle, such as a stir or a wipe, a different number of times.

No warping matches four turns with five, and their mean is a smaller circle or none. So they are not averaged.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cml_robot.util.arrays import Array

_LEAST_SWING, _LEAST_SHARE = 0.02, 0.03  # rad or m; and as a share of the motion's extent
_LIKE = 0.7  # the least ratio of two swings of one cycle
_FEWEST_SWINGS = 3
_DRIFT = 0.5  # share of a swing by which the arm may miss where it was a cycle before
_CYCLIC_TRAVEL = 0.2  # share of a joint's travel that its cycle makes up, at least


def same_repeats(paths: Sequence[Array]) -> tuple[list[int], Array]:
    """Which of H paths (N, D) repeat their cycle the usual number of times, and each one's swings (H,).

    A swing is a move of the cycle's main joint in one direction. All are kept if there is no cycle.
    """
    everyone = list(range(len(paths)))
    cycle = _cycle(paths) if len(paths) > 1 else None
    if cycle is None:
        return everyone, np.zeros(len(paths), dtype=int)
    joint, amplitude = cycle
    # A swing near a threshold may count in one take and not in the next, so each count is a range.
    fewest, counts, most = (
        np.array([len(_reversals(path[:, joint], share * amplitude)[1:]) for path in paths])
        for share in (0.6, 0.45, 0.3)
    )
    agree = (fewest[:, None] - most < 2) & (fewest - most[:, None] < 2)
    usual = max(everyone, key=lambda i: (agree[i].sum(), -abs(counts[i] - np.median(counts)), counts[i]))
    return np.flatnonzero(agree[usual]).tolist(), counts


def _cycle(paths: Sequence[Array]) -> tuple[int, float] | None:
    """The joint that travels furthest in like swings, one after another, and their size."""
    extent = np.median([np.linalg.norm(np.ptp(path, axis=0)) for path in paths])
    least = max(_LEAST_SWING, _LEAST_SHARE * float(extent))
    best = None
    furthest = 0.0
    for joint in range(paths[0].shape[1]):
        cycles = [swings for path in paths if len(swings := _cyclic_swings(path, joint, least))]
        travel = sum(swings.sum() for swings in cycles)
        if 2 * len(cycles) >= len(paths) and travel > furthest:
            furthest = travel
            best = joint, float(np.median([np.median(swings) for swings in cycles]))
    return best


def _cyclic_swings(path: Array, joint: int, least: float) -> Array:
    """The sizes of a joint's longest run of like swings, if the whole arm comes back with it; else none."""
    points = path[_reversals(path[:, joint], least)]
    swings = np.abs(np.diff(points[:, joint]))
    ratios = swings[1:] / swings[:-1]
    unlike = (ratios < _LIKE) | (ratios > 1 / _LIKE)
    run = max(np.split(np.arange(len(swings)), np.flatnonzero(unlike) + 1), key=len)
    if len(run) < _FEWEST_SWINGS or swings[run].sum() < _CYCLIC_TRAVEL * swings.sum():
        return swings[:0]
    starts = run[:-1]
    across = np.linalg.norm(points[starts + 1] - points[starts], axis=1)
    drift = np.linalg.norm(points[starts + 2] - points[starts], axis=1)
    return swings[run] if np.median(drift / across) < _DRIFT else swings[:0]


def _reversals(track: Array, least: float) -> list[int]:
    """The samples between which a joint (N,) swings one way, ignoring reversals of less than ``least``."""
    steps = np.diff(track)
    turning = np.r_[True, steps[1:] * steps[:-1] <= 0, True]
    reversals = []
    direction = 0
    lowest = highest = 0
    for sample in np.flatnonzero(turning).tolist():
        lowest = sample if track[sample] < track[lowest] else lowest
        highest = sample if track[sample] > track[highest] else highest
        if direction <= 0 and track[sample] - track[lowest] > least:
            reversals.append(lowest)
            direction = 1
            highest = sample
        elif direction >= 0 and track[highest] - track[sample] > least:
            reversals.append(highest)
            direction = -1
            lowest = sample
    return [*reversals, highest if direction > 0 else lowest]
