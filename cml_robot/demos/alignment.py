"""Bringing takes of one motion onto a common phase.

Phase is mostly distance along the path, and partly time. Distance makes takes and tasks comparable whatever
their pace; time gives more of the phase to corners, where people slow down. The pace is kept apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cml_robot.demos.demonstration import Demonstration
from cml_robot.motion.warping import arc_length, interpolate, resample_evenly, warp
from cml_robot.util.arrays import Array

_TIME_SHARE = 0.3
_MOST_PHASES = 12_000
_BAND = 240  # samples by which a take may run ahead of another: about twice the motion's extent


@dataclass(frozen=True, eq=False)
class Aligned:
    """H takes at N evenly spaced phases.

    Attributes:
        positions: (H, N, D).
        own_times: When each take reached each phase, (H, N), s.
        times: The typical pace, (N,), s.
    """

    positions: Array
    own_times: Array
    times: Array


def align(takes: Sequence[Demonstration]) -> Aligned:
    """Warp trimmed takes, all with the same joints, onto the most typical one."""
    arcs = [arc_length(take.positions) for take in takes]
    windings = np.median(
        [arc[-1] / np.linalg.norm(np.ptp(take.positions, axis=0)) for arc, take in zip(arcs, takes)]
    )
    count = int(np.clip(60 * windings, 160, _MOST_PHASES))
    paths = np.array([resample_evenly(take.positions, 2 * count) for take in takes])
    typical = paths[np.linalg.norm(paths - np.median(paths, axis=0), axis=2).sum(axis=1).argmin()]
    reached = np.array([arc[-1] * _progress(path, typical) for path, arc in zip(paths, arcs)])
    clocks = [np.interp(distance, arc, take.times) for distance, arc, take in zip(reached, arcs, takes)]

    # The median step ignores a pause that only some takes make.
    steps = np.median(gaussian_filter1d(np.diff(clocks), 2.0, axis=1), axis=0) + 1e-9
    steps *= np.median([take.duration for take in takes]) / steps.sum()
    lengths, moving = np.diff(reached).mean(axis=0), np.minimum(steps, 4 * np.median(steps))
    phase = np.r_[
        0, np.cumsum((1 - _TIME_SHARE) * lengths / lengths.sum() + _TIME_SHARE * moving / moving.sum())
    ]
    even = np.linspace(0, phase[-1], count)
    distances = interpolate(even, phase, reached.T).T
    return Aligned(
        np.array([interpolate(at, arc, take.positions) for at, arc, take in zip(distances, arcs, takes)]),
        np.array([np.interp(at, arc, take.times) for at, arc, take in zip(distances, arcs, takes)]),
        np.interp(even, phase, np.r_[0, np.cumsum(steps)]),
    )


def _progress(path: Array, typical: Array) -> Array:
    """The share (N,) of ``path`` (N, D) covered at each point of ``typical`` (N, D)."""
    even = np.linspace(0, 1, len(path))
    if np.array_equal(path, typical):
        return even
    # Takes that begin or end elsewhere should still match by shape, and corner should meet corner.
    shifted = path + np.outer(1 - even, typical[0] - path[0]) + np.outer(even, typical[-1] - path[-1])
    size = np.linalg.norm(np.ptp(typical, axis=0))
    ours, theirs = (np.c_[points, 0.08 * size * _headings(points)] for points in (typical, shifted))
    pairs = warp(ours, theirs, stiffness=0.04 * size, band=_BAND)[1]
    matched = np.bincount(pairs[:, 0], even[pairs[:, 1]]) / np.bincount(pairs[:, 0])
    steps = gaussian_filter1d(np.diff(np.r_[0, matched[1:-1], 1]), 3.0)
    return np.r_[0, np.cumsum(steps)] / steps.sum()


def _headings(path: Array) -> Array:
    steps = gaussian_filter1d(np.gradient(path, axis=0), 2.0, axis=0)
    return steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-12)
