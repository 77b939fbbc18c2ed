"""A cloud as distance queries see it: a box round the points in each occupied cell of a grid."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry import cloud_kernels
from cml_robot.geometry.bound_kernels import posed_boxes
from cml_robot.geometry.box_tree import box_tree
from cml_robot.geometry.distance_kernels import UPRIGHT_BOX
from cml_robot.geometry.solids import PackedSolids, Solid, pack_solids
from cml_robot.geometry.tree_kernels import BoxTree
from cml_robot.util.arrays import Array

MAX_CELLS = 1 << 21
FARTHEST = 1000.0  # m from the base; with the finest resolution, a cell's key then still fits
FINEST = 0.001  # m
_FIRST_CAPACITY = 1 << 17
_FEW_POINTS = 1 << 15

# Why points are left out, as reports say it.
INVALID = "invalid"
TOO_NEAR = "too near the camera"
OUT_OF_REACH = "out of reach"
STRAY = "stray"


@dataclass(frozen=True, eq=False)
class Cells:
    """K occupied cells.

    Attributes:
        boxes: Lower and upper corners in the base frame, (K, 6), m. They enclose every point that was kept.
        counts: Of the points in each, (K,).
        dropped: How many points were left out, by cause.
    """

    boxes: Array
    counts: Array
    resolution: float
    dropped: Mapping[str, int]

    @classmethod
    def gather(
        cls,
        points: Array,
        pose: Array,
        resolution: float,
        nearest: float = 0.0,
        centre: Sequence[float] = (0.0, 0.0, 0.0),
        reach: float = FARTHEST,
    ) -> Cells:
        """From points (N, 3) in the frame at ``pose`` (4, 4).

        Args:
            nearest: Those closer to that frame's origin are left out, m.
            centre, reach: So are those outside this ball in the base frame, m.
        """
        points = np.ascontiguousarray(points, dtype=float).view()
        points.setflags(write=False)  # one form of the kernel serves all callers
        capacity = _FIRST_CAPACITY if len(points) > _FEW_POINTS else _FEW_POINTS
        while capacity <= MAX_CELLS:
            boxes = np.empty((capacity, 6))
            counts = np.empty(capacity, dtype=np.int64)
            limits = (resolution, nearest, np.array([*centre, min(reach, FARTHEST)]))
            size, tally = cloud_kernels.gather_cells(points, np.array(pose), *limits, boxes, counts)
            if size >= 0:
                dropped = dict(zip((INVALID, TOO_NEAR, OUT_OF_REACH), tally.tolist()))
                return cls(boxes[:size], counts[:size], resolution, {k: n for k, n in dropped.items() if n})
            capacity *= 4
        raise InputError(
            f"its points fill more than {MAX_CELLS:,} cells of {resolution:g} m; "
            "points are in metres, and a coarser 'resolution' gives fewer"
        )

    def without_strays(self, fewest: int) -> Cells:
        """Without those that hold fewer than ``fewest`` points together with all up to two cells away."""
        return self.without(
            cloud_kernels.stray_cells(self.boxes, self.counts, self.resolution, fewest), STRAY
        )

    def outside(self, solids: Sequence[Solid], poses: Array, margin: float, cause: str) -> Cells:
        """Without those that lie wholly within ``margin`` m of the solids at ``poses`` (P, 4, 4)."""
        if not solids or not len(self.counts):
            return self
        packed = pack_solids(solids)
        poses = np.array(poses, order="C")
        tree = box_tree(posed_boxes(packed.vertices, packed.offsets, packed.rounding, poses))
        is_box = np.array([solid.is_box for solid in solids])
        return self.without(
            cloud_kernels.covered_cells(self.boxes, packed, poses, is_box, tree, margin), cause
        )

    def meeting(self, box: Array) -> Cells:
        """Only those that meet a box, given by its lower and upper corner (6,)."""
        is_apart = np.zeros(len(self.counts), dtype=bool)
        for axis in range(3):
            is_apart |= (self.boxes[:, 3 + axis] < box[axis]) | (self.boxes[:, axis] > box[3 + axis])
        return self.without(is_apart, OUT_OF_REACH)

    def count_near(self, cell: int, within: float) -> int:
        """The points in the cells whose lower corner is ``within`` m of this one's."""
        return int(
            self.counts[np.linalg.norm(self.boxes[:, :3] - self.boxes[cell, :3], axis=1) <= within].sum()
        )

    @property
    def centres(self) -> Array:
        """(K, 3), m."""
        return (self.boxes[:, :3] + self.boxes[:, 3:]) / 2

    def some_centres(self, most: int) -> Array:
        """For a picture: at most so many, spread over the whole cloud."""
        return self.centres[np.random.default_rng(0).permutation(len(self.boxes))[:most]]

    @cached_property
    def tree(self) -> BoxTree:
        return box_tree(self.boxes)

    @cached_property
    def solids(self) -> PackedSolids:
        """In the base frame."""
        count = len(self.boxes)
        extents = (self.boxes[:, 3:] - self.boxes[:, :3]) / 2
        balls = np.empty((count, 4))
        balls[:, :3] = self.centres
        balls[:, 3] = np.sqrt(np.einsum("ij,ij->i", extents, extents)) + math.ulp(FARTHEST)
        rounding = np.zeros((count, 2))
        rounding[:, 0] = UPRIGHT_BOX
        no_tables = (np.zeros(0, dtype=np.uint32), np.zeros(count + 1, dtype=np.int64))
        return PackedSolids(
            self.boxes.reshape(-1, 3), 2 * np.arange(count + 1), rounding, balls, extents, *no_tables
        )

    def without(self, is_dropped: Array, cause: str) -> Cells:
        """Without those of a mask (K,), whose points are counted under ``cause``."""
        if not is_dropped.any():
            return self
        dropped = {**self.dropped, cause: self.dropped.get(cause, 0) + int(self.counts[is_dropped].sum())}
        kept = np.flatnonzero(~is_dropped)
        return Cells(self.boxes.take(kept, axis=0), self.counts.take(kept), self.resolution, dropped)
