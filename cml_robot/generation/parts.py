"""Shapes as convex parts, for asking what an object stands on and what it comes near."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cml_robot.geometry.bound_kernels import posed_boxes
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.shapes import Shape
from cml_robot.geometry.solid_kernels import any_pair_within
from cml_robot.geometry.solids import Solid, box_solid, pack_solids
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class Parts:
    """P convex parts of one shape.

    Attributes:
        boxes: The lower and upper corners of upright boxes round them in the base frame, (P, 6), m.
        solids: (P,), or None for a cloud, whose parts are the boxes themselves.
        pose: Base frame from the solids' frame, (4, 4).
    """

    boxes: Array
    solids: Array | None
    pose: Array

    @classmethod
    def of(cls, shape: Shape) -> Parts:
        if isinstance(shape, PointCloud):
            return cls(shape.cells.boxes, None, np.eye(4))
        return cls(bounds(shape.solids, shape.pose), np.array(shape.solids, dtype=object), shape.pose)

    def select(self, mask: Array) -> Parts:
        return replace(
            self, boxes=self.boxes[mask], solids=None if self.solids is None else self.solids[mask]
        )

    def is_near(self, solid: Solid, poses: Array, within: float) -> Array:
        """(N,): whether any part is closer than ``within`` m to the solid, at each of its poses (N, 4, 4)."""
        own = bounds([solid] * len(poses), poses)
        is_candidate = (self.boxes[:, :3] < own[:, 3:].max(axis=0) + within).all(axis=1)
        is_candidate &= (self.boxes[:, 3:] > own[:, :3].min(axis=0) - within).all(axis=1)
        if not is_candidate.any():
            return np.zeros(len(poses), dtype=bool)
        others = self.select(is_candidate)._solids()
        frames = np.r_[0, np.ones(len(others), dtype=np.int64)]
        pairs = np.column_stack([np.zeros(len(others), dtype=np.int64), 1 + np.arange(len(others))])
        both_poses = np.stack([poses, np.broadcast_to(self.pose, poses.shape)], axis=1)
        return any_pair_within(pack_solids([solid, *others]), frames, both_poses, pairs, within)

    def _solids(self) -> list[Solid]:
        if self.solids is not None:
            return list(self.solids)
        return [Solid(box_solid(box[3:] - box[:3]).vertices + (box[:3] + box[3:]) / 2) for box in self.boxes]


def bounds(solids: Sequence[Solid], poses: Array) -> Array:
    """Corners (P, 6) of upright boxes round solids at poses (P, 4, 4), or all at one pose (4, 4)."""
    packed = pack_solids(solids)
    poses = np.array(np.broadcast_to(poses, (len(solids), 4, 4)))
    boxes = posed_boxes(packed.vertices, packed.offsets, packed.rounding * [0, 1], poses)
    # A cylinder's disc reaches along an axis only as far as it leans towards it.
    leaning = np.linalg.norm(poses[:, :3, :2], axis=2)
    return boxes + packed.rounding[:, :1] * np.hstack([-leaning, leaning])
