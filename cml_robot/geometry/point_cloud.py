"""Measured points as an obstacle."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.cells import FARTHEST, FINEST, INVALID, Cells
from cml_robot.geometry.shapes import Shape
from cml_robot.geometry.solids import Solid
from cml_robot.util.arrays import Array, finite_array, positive

DEFAULT_RESOLUTION = 0.01  # m
DEFAULT_MARGIN = 0.015  # m
_COARSEST = 0.5  # m


@dataclass(frozen=True, eq=False)
class PointCloud(Shape):
    """Points in the frame that ``position`` and ``orientation`` place. Space without points counts as free.

    Attributes:
        points: (N, 3) or an image (H, W, 3), m. Those that are not finite are dropped.
        resolution: Points are thinned to one box in each cell of this size, which encloses them, m.
        margin: A task drops the points this near to its objects, and to the arm at ``arm_joints``, m.
        arm_joints: Where the arm stood in the picture, (D,). Without them, no point is taken for the arm.
        min_neighbours: A task drops cells that hold fewer points together with their neighbours.
        dropped: How many points were left out, by cause. It is filled in for you.
    """

    position: Sequence[float] = (0.0, 0.0, 0.0)
    points: Array = field(default=None, repr=False)  # type: ignore[arg-type]
    _: KW_ONLY
    resolution: float = DEFAULT_RESOLUTION
    margin: float = DEFAULT_MARGIN
    arm_joints: Sequence[float] | None = None
    min_neighbours: int | None = None
    dropped: Mapping[str, int] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.points is None:
            raise InputError("a point cloud needs 'points', or in a task file a 'file'")
        super().__post_init__()

    @classmethod
    def of_cells(cls, cells: Cells, **keys: Any) -> PointCloud:
        """In the base frame. Its points are two opposite corners of each box, which give the same cells again."""
        cloud = cls(
            points=cells.boxes.reshape(-1, 3), resolution=cells.resolution, dropped=cells.dropped, **keys
        )
        vars(cloud)["cells"] = cells
        return cloud

    @cached_property
    def cells(self) -> Cells:
        cells = Cells.gather(self.points, self.pose, self.resolution)
        return replace(cells, dropped=dict(Counter(self.dropped) + Counter(cells.dropped)))

    def require_solid(self, role: str) -> None:
        raise InputError(f"{role} cannot be a point cloud; only an obstacle can")

    def _check_size(self) -> None:
        self._set("resolution", positive(self.resolution, "resolution"))
        if not FINEST <= self.resolution <= _COARSEST:
            raise InputError(
                f"resolution must be from {FINEST:g} to {_COARSEST:g} m, not {self.resolution:g}"
            )
        self._set("margin", positive(self.margin, "margin", allow_zero=True))
        if self.margin > _COARSEST:
            raise InputError(f"margin must be at most {_COARSEST:g} m, not {self.margin:g}")
        if self.arm_joints is not None:
            self._set("arm_joints", tuple(finite_array(self.arm_joints, (None,), "arm_joints").tolist()))
        if self.min_neighbours is not None:
            self._set("min_neighbours", round(positive(self.min_neighbours, "min_neighbours")))
        if self.is_moving or any((self.position_std, self.pose_covariance, self.observed_poses)):
            raise InputError(
                "a point cloud can neither move nor have an uncertain pose; ask for more clearance"
            )
        self._check_points()

    def _check_points(self) -> None:
        try:
            points = np.array(self.points, dtype=float, order="C")
            dropped = Counter({str(cause): int(count) for cause, count in dict(self.dropped or {}).items()})
        except (TypeError, ValueError):
            raise InputError(f"points must be N x 3 numbers, not {self.points!r:.60}") from None
        if points.size and (points.ndim not in (2, 3) or points.shape[-1] != 3):
            raise InputError(f"points must be N x 3 numbers, not {' x '.join(map(str, points.shape))}")
        points = points.reshape(-1, 3)
        was_filtered = bool(dropped)
        if not np.isfinite(points).all():
            is_valid = np.isfinite(points).all(axis=1)
            dropped[INVALID] += int((~is_valid).sum())
            points = points[is_valid]
        if not len(points) and not was_filtered:
            raise InputError("it has no valid point, and a blind camera is no empty scene")
        if np.abs(points).max(initial=0.0) > FARTHEST / 2:
            raise InputError(
                f"it has points farther away than {FARTHEST / 2:g} m; if they are millimetres, scale them"
            )
        points.setflags(write=False)
        self._set("points", points)
        self._set("dropped", dict(dropped) or None)

    def _reach(self) -> float:
        return 0.0  # the points have a limit of their own

    def _decompose(self) -> list[Solid]:
        raise InputError(f"the point cloud '{self.name}' has no solids; it can only be an obstacle")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PointCloud) or self.points.shape != other.points.shape:
            return False
        return self is other or self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash((self.position, self.name))
