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
_OTHER_WAY, _OTHER_WAY_OF_TWO = 0.45, 0.6


def review(
    takes: Sequence[Demonstration], aligned: Array, labels: Sequence[str]
) -> tuple[list[int], list[str]]:
    """Which takes, as recorded, to keep, and a note on each that is odd. ``aligned`` is (H, N, D)."""
    extent = float(np.median(np.linalg.norm(np.ptp(aligned, axis=1), axis=1)))
    ends = aligned[:, [0, -1]]
    moving = np.array([_moving_ends(take) for take in takes])
    remarks: list[list[str]] = [[] for _ in takes]
    kept = []
    for index, reasons in enumerate(remarks):
        usable = True
        for end, verb in enumerate(("begins", "ends")):
            at_rest = np.flatnonzero(~moving[:, end])
            gap = np.linalg.norm(
                ends[index, end] - np.median(ends[at_rest if len(at_rest) else slice(None), end], axis=0)
            )
            if moving[index, end]:
                reasons.append(f"{verb} while still moving, so it seems cut off")
                usable &= not (len(at_rest) and gap > _ELSEWHERE * extent / 2)
            elif gap > _ELSEWHERE * extent:
                reasons.append(f"{verb} far from the others ({gap:.2f} rad)")
        kept += [index] * usable
    kept = kept or list(range(len(takes)))
    group = _largest_group(aligned[kept], extent)
    for index in np.array(kept)[~group]:
        apart = np.linalg.norm(aligned[index] - aligned[kept][group].mean(axis=0), axis=1)
        cause = "is far from the others"
        if apart[[0, -1]].max() < apart.max() / 3:
            cause = "takes another way than the others, perhaps round the other side of something"
        where = f"by {apart.max():.2f} rad at {100 * apart.argmax() // (len(apart) - 1)}% of the motion"
        remarks[index].append(f"{cause}: {where}")
    kept = np.array(kept)[group].tolist()
    return kept, [
        f"{labels[index]} {', and '.join(reasons)}. It is {'used' if index in kept else 'left out'}."
        for index, reasons in enumerate(remarks)
        if reasons
    ]


def review_repeats(takes: Sequence[Demonstration], labels: Sequence[str]) -> tuple[list[int], list[str]]:
    """Which trimmed takes repeat their cycle the usual number of times, and a note on each that does not."""
    kept, swings = same_repeats([take.positions for take in takes])
    usual = int(np.median(swings[kept])) // 2
    return kept, [
        f"{label} goes to and fro {swings[index] // 2} time(s), and the reference {usual}. It is left out, "
        "since their mean would lose the cycle's shape."
        for index, label in enumerate(labels)
        if index not in kept
    ]


def common_events(each: Sequence[Sequence[GripperEvent]]) -> tuple[tuple[GripperEvent, ...], list[int]]:
    """The most common sequence of closings and openings at its median phases, and who does otherwise."""
    patterns = [tuple(event.closes for event in events) for events in each]
    counts = Counter(patterns)
    # A press that was not recorded is likelier than one too many.
    usual = max(counts, key=lambda pattern: (counts[pattern], len(pattern)))
    phases = [[event.at for event in events] for events, pattern in zip(each, patterns) if pattern == usual]
    events = tuple(map(GripperEvent, np.median(phases, axis=0).tolist(), usual)) if usual else ()
    return events, [index for index, pattern in enumerate(patterns) if pattern != usual]


def take_name(takes: Sequence[Demonstration], index: int) -> str:
    """How a note refers to a take."""
    return f"Take {index + 1}" + (f" ({takes[index].name})" if takes[index].name else "")


def _moving_ends(take: Demonstration) -> Array:
    """Whether the arm is moving at the first and at the last sample."""
    times = np.linspace(take.times[0], take.times[-1], int(np.clip(10 * take.duration, 40, 10_000)))
    speed = np.diff(arc_length(interpolate(times, take.times, take.positions)))
    return speed[[0, -1]] > _MOVING * np.quantile(speed, 0.95) + 1e-9


def _largest_group(paths: Array, extent: float) -> Array:
    """A mask (H,) of the largest chain of takes with like shapes, whatever their ends; the earliest of equals."""
    blend = np.linspace(0, 1, paths.shape[1])[:, None]
    shapes = paths - (1 - blend) * paths[:, :1] - blend * paths[:, -1:]
    samples = shapes[:, :: max(1, shapes.shape[1] // 100)].transpose(1, 0, 2)
    apart = squareform(np.max([pdist(points) for points in samples], axis=0))
    reach = (_OTHER_WAY_OF_TWO if len(paths) == 2 else _OTHER_WAY) * extent
    if len(paths) > 2:
        # Takes that agree closely make a smaller gap telling.
        neighbour = np.median(np.sort(apart, axis=1)[:, 1])
        reach = float(np.clip(5 * neighbour, 0.9 * reach, max(reach, 2 * neighbour)))
    labels = connected_components(apart <= reach, directed=False)[1]
    return labels == np.bincount(labels).argmax()
