"""Stretches of a take in which nothing is known: missing numbers, and gaps in time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter

from cml_robot.errors import InputError
from cml_robot.util.arrays import Array

WAYPOINTS = 20  # so few samples may lie anywhere and at any time
_BRIEF = 0.25  # s in which a hand does nothing of note
_LONGEST = 1.0  # s that a straight line may stand in for
_ERROR = 0.03  # rad or m by which that line may be thought to miss
_MOST_MISSING = 0.3  # share of the samples


class Damage(InputError):
    """A recording has a fault that cannot be repaired without guessing."""


def runs(mask: Array) -> Array:
    """(K, 2): the first index of each run of True in ``mask`` (N,), and the index after its last."""
    return np.flatnonzero(np.diff(np.r_[False, mask, False])).reshape(-1, 2)


def listed(names: Sequence[str], chosen: ArrayLike) -> str:
    """The names that a mask (D,) picks, for a message."""
    return ", ".join(name for name, flag in zip(names, np.asarray(chosen), strict=True) if flag)


def line_error(times: Array, positions: Array, before: int, after: int) -> Array:
    """(D,): how far a straight line between two samples may miss the motion.

    A parabola that leaves at velocity v strays |v − v̄| T / 4 from its chord, of velocity v̄ and duration T.
    """
    duration = times[after] - times[before]
    chord = (positions[after] - positions[before]) / duration
    earlier = min(int(np.searchsorted(times, times[before] - 0.1)), before - 1)
    later = max(int(np.searchsorted(times, times[after] + 0.1)) - 1, after + 1)
    error = np.zeros_like(chord)
    for first, last in ((earlier, before), (after, later)):
        if first >= 0 and last < len(times):
            velocity = (positions[last] - positions[first]) / (times[last] - times[first])
            error = np.maximum(error, np.abs(velocity - chord) * duration / 4)
    return error


def can_bridge(times: Array, positions: Array, before: int, after: int) -> bool:
    """Whether a straight line may stand in for what happened between two samples."""
    duration = times[after] - times[before]
    if duration <= _BRIEF:
        return True
    return bool(duration <= _LONGEST and line_error(times, positions, before, after).max() <= _ERROR)


def gaps(times: Array) -> Array:
    """The indices of the samples after which the recording falls silent for far longer than is usual there."""
    intervals = np.diff(times)
    if len(times) <= WAYPOINTS or intervals.max() <= _BRIEF:
        return np.zeros(0, dtype=int)
    usual = median_filter(intervals, 11, mode="mirror")
    return np.flatnonzero((intervals > _BRIEF) & (intervals > 3.5 * usual))


def filled(
    label: str, names: Sequence[str], times: Array, values: Array, turning: Array
) -> tuple[Array, slice, list[str]]:
    """Bridge short stretches of missing numbers in ``values`` (N, D), at increasing ``times`` (N,).

    Args:
        turning: (D,), which columns are angles that may wrap round.

    Returns:
        The values; the samples to keep, since nothing can be bridged at an end; and a note if any was missing.

    Raises:
        Damage: If too much is missing.
    """
    missing = ~np.isfinite(values)
    if not missing.any():
        return values, slice(None), []
    values = values.copy()
    clock = times - times[0]
    for column in np.flatnonzero(missing.any(axis=0)).tolist():
        known = ~missing[:, column]
        known_clock = clock[known]
        track = np.unwrap(values[known, column]) if turning[column] else values[known, column]
        ranks = np.cumsum(known)
        scarce = known.mean() < 1 - _MOST_MISSING
        stretches = runs(~known)
        for start, stop in stretches[np.argsort(stretches[:, 0] - stretches[:, 1], kind="stable")]:
            if scarce:
                short = False
            elif start == 0 or stop == len(clock):
                short = clock[min(stop, len(clock) - 1)] - clock[max(start - 1, 0)] <= _BRIEF
            else:
                short = can_bridge(known_clock, track[:, None], ranks[start] - 1, ranks[start])
            if not short:
                raise Damage(
                    f"{label}: sample {start + 1} lacks a number for {names[column]}, which is unknown from "
                    f"{clock[start]:.2f} s to {clock[stop - 1]:.2f} s; that is too much to fill in"
                )
        values[~known, column] = np.interp(clock[~known], known_clock, track)
    first = int(np.argmax(~missing, axis=0).max())
    last = len(clock) - int(np.argmax(~missing[::-1], axis=0).max())
    samples = np.flatnonzero(missing.any(axis=1))
    note = (
        f"{len(samples)} sample(s) lack a number for {listed(names, missing.any(axis=0))}, the first at "
        f"{clock[samples[0]]:.2f} s; they are filled in from their neighbours, or dropped at an end"
    )
    return values, slice(first, last), [note]
