"""Telling the teacher which takes do not belong."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform

from cml_robot.demos.demonstration import Demonstration
from cml_robot.demos.repeats import same_repeats
from cml_robot.motion.gripper import GripperEvent
from cml_robot.motion.warping import arc_length, interpolate
from cml_robot.util.arrays import Array

_MOVING = 0.4  # share of a take's top speed above which an end is not at rest
# Shares of the motion's extent. Real takes of one motion differ by up to about a third of it.
_ELSEWHERE = 0.3
_OTHER_WAY = 0.45
_OTHER_WAY_OF_TWO = 0.6


def review(
    takes: Sequence[Demonstration], aligned: Array, labels: Sequence[str]
) -> tuple[list[int], list[str]]:
    """The indices of the takes to keep, and a note on each take that is odd.

    Args:
        takes: H takes, as recorded.
        aligned: Their positions at common phases, (H, N, D), rad.
        labels: What the notes call each take.
    """
    extents = np.linalg.norm(np.ptp(aligned, axis=1), axis=1)
    extent = float(np.median(extents))
    usable, remarks = _review_ends(takes, aligned, extent)
    candidates = np.array(usable or range(len(takes)))
    in_group = _largest_group(aligned[candidates], extent)
    kept = candidates[in_group].tolist()
    group_mean = aligned[kept].mean(axis=0)
    for index in candidates[~in_group]:
        remarks[index].append(_describe_outlier(aligned[index], group_mean))
    notes = []
    for index, reasons in enumerate(remarks):
        if reasons:
            verdict = "used" if index in kept else "left out"
            notes.append(f"{labels[index]} {', and '.join(reasons)}. It is {verdict}.")
    return kept, notes


def review_repeats(takes: Sequence[Demonstration], labels: Sequence[str]) -> tuple[list[int], list[str]]:
    """Which trimmed takes repeat their cycle the usual number of times, and a note on each that does not."""
    kept, swings = same_repeats([take.positions for take in takes])
    usual = int(np.median(swings[kept])) // 2
    notes = [
        f"{label} goes to and fro {swings[index] // 2} time(s), and the reference {usual}. It is left out, "
        "since their mean would lose the cycle's shape."
        for index, label in enumerate(labels)
        if index not in kept
    ]
    return kept, notes


def common_events(each: Sequence[Sequence[GripperEvent]]) -> tuple[tuple[GripperEvent, ...], list[int]]:
    """The most common sequence of closings and openings at its median phases, and who does otherwise."""
    patterns = [tuple(event.closes for event in events) for events in each]
    counts = Counter(patterns)
    # A press that was not recorded is likelier than one too many.
    usual = max(counts, key=lambda pattern: (counts[pattern], len(pattern)))
    phases = [[event.at for event in events] for events, pattern in zip(each, patterns) if pattern == usual]
    median_phases = np.median(phases, axis=0).tolist() if usual else []
    common = tuple(GripperEvent(at, closes) for at, closes in zip(median_phases, usual))
    dissenters = [index for index, pattern in enumerate(patterns) if pattern != usual]
    return common, dissenters


def take_name(takes: Sequence[Demonstration], index: int) -> str:
    """How a note refers to a take."""
    name = takes[index].name
    return f"Take {index + 1} ({name})" if name else f"Take {index + 1}"


def _review_ends(
    takes: Sequence[Demonstration], aligned: Array, extent: float
) -> tuple[list[int], list[list[str]]]:
    """The indices of the takes that are not badly cut off, and the remarks on each take's two ends."""
    moving = np.array([_moving_ends(take) for take in takes])
    remarks: list[list[str]] = [[] for _ in takes]
    usable = np.ones(len(takes), dtype=bool)
    for end, verb in ((0, "begins"), (-1, "ends")):
        positions = aligned[:, end]
        at_rest = ~moving[:, end]
        usual = np.median(positions[at_rest] if at_rest.any() else positions, axis=0)
        for index, position in enumerate(positions):
            gap = np.linalg.norm(position - usual)
            if moving[index, end]:
                remarks[index].append(f"{verb} while still moving, so it seems cut off")
                if at_rest.any() and gap > _ELSEWHERE * extent / 2:
                    usable[index] = False
            elif gap > _ELSEWHERE * extent:
                remarks[index].append(f"{verb} far from the others ({gap:.2f} rad)")
    return np.flatnonzero(usable).tolist(), remarks


def _describe_outlier(path: Array, group_mean: Array) -> str:
    """How and where a path (N, D) leaves the mean (N, D) of the others."""
    gaps = np.linalg.norm(path - group_mean, axis=1)
    gap_at_ends = gaps[[0, -1]].max()
    if gap_at_ends < gaps.max() / 3:
        cause = "takes another way than the others, perhaps round the other side of something"
    else:
        cause = "is far from the others"
    percent = 100 * gaps.argmax() // (len(gaps) - 1)
    return f"{cause}: by {gaps.max():.2f} rad at {percent}% of the motion"


def _moving_ends(take: Demonstration) -> Array:
    """Whether the arm is moving at the first and at the last sample, (2,)."""
    count = int(np.clip(10 * take.duration, 40, 10_000))
    times = np.linspace(take.times[0], take.times[-1], count)
    positions = interpolate(times, take.times, take.positions)
    speed = np.diff(arc_length(positions))
    top_speed = np.quantile(speed, 0.95)
    return speed[[0, -1]] > _MOVING * top_speed + 1e-9


def _largest_group(paths: Array, extent: float) -> Array:
    """A mask (H,) of the largest chain of takes with like shapes, whatever their ends; the earliest of equals."""
    blend = np.linspace(0, 1, paths.shape[1])[:, None]
    shapes = paths - (1 - blend) * paths[:, :1] - blend * paths[:, -1:]
    stride = max(1, shapes.shape[1] // 100)
    by_phase = shapes[:, ::stride].transpose(1, 0, 2)
    distances = squareform(np.max([pdist(points) for points in by_phase], axis=0))
    share = _OTHER_WAY_OF_TWO if len(paths) == 2 else _OTHER_WAY
    reach = share * extent
    if len(paths) > 2:
        # Takes that agree closely make a smaller gap telling.
        to_nearest = np.median(np.sort(distances, axis=1)[:, 1])
        reach = float(np.clip(5 * to_nearest, 0.9 * reach, max(reach, 2 * to_nearest)))
    _, groups = connected_components(distances <= reach, directed=False)
    return groups == np.bincount(groups).argmax()
