"""Moving the tool's path with its key frames.

Between two key frames, each moved by a rigid displacement Δ, a pose T at path lengths d₀ and d₁ from them gets the
weight w = d₀² / (d₀² + d₁²) of the second. Its position goes to (1 - w) Δ₀ p + w Δ₁ p, and its orientation is turned
by the rotation that lies w of the way from Δ₀ to Δ₁. So near a key frame the path moves as one with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.geometry.poses import transform
from cml_robot.motion.warping import arc_length
from cml_robot.util.arrays import Array

_RADIUS = 0.1  # m of path that count as much as a radian of turning
_AT_OBJECT = 0.15  # m of path from a key frame within which an end of the motion goes along with it
_CORRECTIONS = 3  # few, since near half a turn between two frames no path blends back exactly


class MovedFrame(NamedTuple):
    """The samples ``first`` to ``last`` of a path, and the displacement (4, 4) in the base frame that moves them."""

    first: int
    last: int
    displacement: Array


def travel(poses: Array) -> Array:
    """The path length (N,) along tool poses (N, 4, 4) in m, of which turning is a part."""
    turns = Rotation.from_matrix(poses[1:, :3, :3] @ poses[:-1, :3, :3].transpose(0, 2, 1)).magnitude()
    return arc_length(poses[:, :3, 3]) + np.r_[0, np.cumsum(_RADIUS * turns + 1e-9)]


def with_ends(frames: Sequence[MovedFrame], poses: Array) -> list[MovedFrame]:
    """The frames, and one for each end of the path: it stays put, unless it lies at the frame next to it."""
    arc = arc_length(poses[:, :3, 3])
    last = len(poses) - 1
    follows_first = bool(frames) and arc[frames[0].first] <= _AT_OBJECT
    follows_last = bool(frames) and arc[-1] - arc[frames[-1].last] <= _AT_OBJECT
    start = MovedFrame(0, 0, frames[0].displacement if follows_first else np.eye(4))
    end = MovedFrame(last, last, frames[-1].displacement if follows_last else np.eye(4))
    return [start, *frames, end]


def blend_weights(arc: Array) -> Array:
    """The weight (N,) of the later of two key frames, which lie at the ends of the path lengths ``arc`` (N,)."""
    from_first = (arc - arc[0]) ** 2
    to_second = (arc[-1] - arc) ** 2
    return from_first / np.maximum(from_first + to_second, 1e-30)


def blended(poses: Array, frames: Sequence[MovedFrame]) -> Array:
    """Tool poses (N, 4, 4), moved with frames that are in order and include both ends."""
    arc = travel(poses)
    moved = poses.copy()
    for before, after in zip(frames, frames[1:]):
        rows = slice(before.last, after.first + 1)
        weights = blend_weights(arc[rows])[:, None]
        points = poses[rows, :3, 3]
        moved[rows, :3, 3] = (1 - weights) * transform(before.displacement, points)
        moved[rows, :3, 3] += weights * transform(after.displacement, points)
        first_turn = before.displacement[:3, :3]
        further_turn = Rotation.from_matrix(after.displacement[:3, :3] @ first_turn.T).as_rotvec()
        moved[rows, :3, :3] = (
            Rotation.from_rotvec(weights * further_turn).as_matrix() @ first_turn @ poses[rows, :3, :3]
        )
    for frame in frames:
        rows = slice(frame.first, frame.last + 1)
        moved[rows] = frame.displacement @ poses[rows]
    return moved


def unblended(poses: Array, frames: Sequence[MovedFrame]) -> Array:
    """Tool poses (N, 4, 4), moved with the frames such that blending with their inverses brings them back.

    ``blended`` alone does not: its weights follow the path's length, and a blend of two turns shrinks a path.
    """
    back = [frame._replace(displacement=np.linalg.inv(frame.displacement)) for frame in frames]
    moved = blended(poses, frames)
    for _ in range(_CORRECTIONS):
        moved = moved @ np.linalg.solve(blended(moved, back), poses)
    return moved
