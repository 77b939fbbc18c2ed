"""Bringing takes of one motion onto a common phase.

Phase is mostly distance along the path, and partly time. Distance makes takes and tasks comparable whatever
their pace; time gives more of the phase to corners, where people slow down. The pace is kept apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cml_robot.demos.demonstration import Demonstration
from cml_robot.motion.warping import arc_length, interpolate, resample_evenly, warp
from cml_robot.util.arrays import Array

_TIME_SHARE = 0.3  # of the phase; the rest is distance
_FEWEST_PHASES = 160
_MOST_PHASES = 12_000
_FEWEST_ROWS = 4  # between two points at which takes are held together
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
    count = _phase_count(takes, arcs)
    paths = np.array([resample_evenly(take.positions, 2 * count) for take in takes])
    typical = _most_typical(paths)
    keys = _key_rows(takes, arcs, 2 * count)

    # How far each take has come, and when, at each point of the typical path.
    shares = [
        _progress_between_keys(path, rows, paths[typical], keys[typical]) for path, rows in zip(paths, keys)
    ]
    reached = np.array([arc[-1] * share for share, arc in zip(shares, arcs)])
    time_steps = _typical_time_steps(takes, _times_at(takes, arcs, reached))
    phases = _phases(np.diff(reached).mean(axis=0), time_steps)

    even_phases = np.linspace(0, phases[-1], count)
    distances = interpolate(even_phases, phases, reached.T).T
    positions = [interpolate(along, arc, take.positions) for along, arc, take in zip(distances, arcs, takes)]
    return Aligned(
        positions=np.array(positions),
        own_times=_times_at(takes, arcs, distances),
        times=np.interp(even_phases, phases, _running_sum(time_steps)),
    )


def _phase_count(takes: Sequence[Demonstration], arcs: Sequence[Array]) -> int:
    """More phases for a path that is long for its extent, as one that winds is."""
    windings = [arc[-1] / _extent(take.positions) for arc, take in zip(arcs, takes)]
    return int(np.clip(60 * np.median(windings), _FEWEST_PHASES, _MOST_PHASES))


def _most_typical(paths: Array) -> int:
    """Of paths (H, N, D), the index of the one that is nearest to their median."""
    deviations = np.linalg.norm(paths - np.median(paths, axis=0), axis=2)
    return int(deviations.sum(axis=1).argmin())


def _key_rows(takes: Sequence[Demonstration], arcs: Sequence[Array], count: int) -> Array:
    """(H, K): of ``count`` evenly spaced points, those that must meet. In a job these are the gripper's events too."""
    ends = np.tile([0, count - 1], (len(takes), 1))
    actions = {tuple(event.closes for event in take.gripper) for take in takes}
    if len(actions) > 1 or not all(take.objects for take in takes):
        return ends
    shares = [
        np.interp([event.at for event in take.gripper], take.times, arc / arc[-1])
        for take, arc in zip(takes, arcs)
    ]
    events = np.rint((count - 1) * np.array(shares)).astype(int)
    keys = ends[:, :1]
    for rows in events.T:
        if (rows - keys[:, -1]).min() >= _FEWEST_ROWS and (count - 1 - rows).min() >= _FEWEST_ROWS:
            keys = np.c_[keys, rows]
    return np.c_[keys, ends[:, 1]]


def _progress_between_keys(path: Array, keys: Array, typical: Array, typical_keys: Array) -> Array:
    """As ``_progress``, with the rows ``keys`` (K,) of the path held to ``typical_keys`` (K,)."""
    if len(keys) == 2:
        return _progress(path, typical)
    rows = np.zeros(len(typical))
    for (first, last), (typical_first, typical_last) in zip(pairwise(keys), pairwise(typical_keys)):
        stretch = slice(typical_first, typical_last + 1)
        own_rows = np.linspace(first, last, typical_last + 1 - typical_first)
        own = interpolate(own_rows, np.arange(len(path), dtype=float), path)
        rows[stretch] = first + (last - first) * _progress(own, typical[stretch])
    return rows / (len(path) - 1)


def _times_at(takes: Sequence[Demonstration], arcs: Sequence[Array], distances: Array) -> Array:
    """When each take had covered its row of distances (H, N), given its samples' arc lengths: (H, N), s."""
    return np.array([np.interp(along, arc, take.times) for along, arc, take in zip(distances, arcs, takes)])


def _typical_time_steps(takes: Sequence[Demonstration], times: Array) -> Array:
    """From the takes' times (H, N) at matched points, steps (N - 1,) in s that sum to the median duration."""
    smooth_steps = gaussian_filter1d(np.diff(times), 2.0, axis=1)
    # The median step ignores a pause that only some takes make.
    steps = np.median(smooth_steps, axis=0) + 1e-9
    duration = np.median([take.duration for take in takes])
    return steps * (duration / steps.sum())


def _phases(lengths: Array, time_steps: Array) -> Array:
    """The phase (N,), from 0 to 1, of points that are ``lengths`` (N - 1,) and ``time_steps`` (N - 1,) apart."""
    moving_time = np.minimum(time_steps, 4 * np.median(time_steps))
    from_distance = (1 - _TIME_SHARE) * lengths / lengths.sum()
    from_time = _TIME_SHARE * moving_time / moving_time.sum()
    return _running_sum(from_distance + from_time)


def _progress(path: Array, typical: Array) -> Array:
    """The share (N,) of ``path`` (N, D) covered at each point of ``typical`` (N, D), by dynamic time warping."""
    shares = np.linspace(0, 1, len(path))
    if np.array_equal(path, typical):
        return shares
    # Takes that begin or end elsewhere should still match by shape.
    start_shift = np.outer(1 - shares, typical[0] - path[0])
    end_shift = np.outer(shares, typical[-1] - path[-1])
    shifted = path + start_shift + end_shift
    # With headings among the features, corner meets corner.
    extent = _extent(typical)
    typical_features = np.c_[typical, 0.08 * extent * _headings(typical)]
    path_features = np.c_[shifted, 0.08 * extent * _headings(shifted)]
    _, pairs = warp(typical_features, path_features, stiffness=0.04 * extent, band=_BAND)

    on_typical, on_path = pairs.T
    mean_shares = np.bincount(on_typical, shares[on_path]) / np.bincount(on_typical)
    pinned_shares = np.r_[0, mean_shares[1:-1], 1]
    steps = gaussian_filter1d(np.diff(pinned_shares), 3.0)
    return _running_sum(steps) / steps.sum()


def _headings(path: Array) -> Array:
    """Smoothed unit tangents (N, D) of a path (N, D)."""
    steps = gaussian_filter1d(np.gradient(path, axis=0), 2.0, axis=0)
    lengths = np.linalg.norm(steps, axis=1, keepdims=True)
    return steps / (lengths + 1e-12)


def _extent(path: Array) -> float:
    """The diagonal of the bounding box of a path (N, D)."""
    return float(np.linalg.norm(np.ptp(path, axis=0)))


def _running_sum(steps: Array) -> Array:
    return np.r_[0, np.cumsum(steps)]
