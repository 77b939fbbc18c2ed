"""The latest cloud of each camera, as an obstacle."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from sensor_msgs.msg import PointCloud2

from cml_robot.collision.cloud_filter import ARM, outside, without_arm, without_known
from cml_robot.errors import InputError
from cml_robot.execution.joint_history import JointHistory
from cml_robot.geometry.cells import INVALID, OUT_OF_REACH, STRAY, TOO_NEAR, Cells
from cml_robot.geometry.point_cloud import DEFAULT_MARGIN, DEFAULT_RESOLUTION, PointCloud
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions.clouds import points_from_message
from cml_robot.ros.conversions.messages import seconds
from cml_robot.ros.runtime import names
from cml_robot.scene.frames import Frames
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array

_SPARE_REACH = 0.1  # m that are kept beyond what is needed, so that a new object seldom outdates a picture
_MOST_STRAYS = 0.5  # share of the points in reach
_FEW_STRAYS = 50  # points, which are never too many
_FARTHEST_VIEW = 50.0  # m; a camera that sees nothing nearer does not measure in metres


@dataclass(frozen=True)
class CloudRules:
    """How a live cloud is thinned and filtered; the first three are as in ``PointCloud``.

    Attributes:
        min_range: Nearer to the camera, a point is taken for a pixel without a depth, m.
    """

    resolution: float = DEFAULT_RESOLUTION
    margin: float = DEFAULT_MARGIN
    min_neighbours: int = 3
    min_range: float = 0.05


@dataclass
class _View:
    """One camera's latest picture, with the tool's pose (4, 4) in it, and what it was last filtered by."""

    cells: Cells
    tool_pose: Array
    points_in_reach: int
    beyond_reach: float
    known: object = None
    cloud: PointCloud | None = None


class CloudInput:
    """What is not understood is kept, as a problem, until that camera's next cloud."""

    def __init__(self, robot: Robot, frames: Frames, rules: CloudRules) -> None:
        self._robot = robot
        self._frames = frames
        self._rules = rules
        self._views: dict[str, _View | InputError] = {}
        self._beyond_reach = 2 * _SPARE_REACH  # m, for the clearance and what the arm may hold

    def apply(self, frame: str, message: PointCloud2, joints: JointHistory) -> None:
        """Replace the camera's picture."""
        try:
            self._views[frame] = self._view(frame, message, joints)
        except InputError as error:
            self.lose(frame, str(error))

    def lose(self, frame: str, cause: str) -> None:
        self._views[frame] = InputError(f"/{names.POINT_CLOUD}, from '{frame}': {cause}")

    def keep_only(self, frames: Collection[str]) -> None:
        """Forget the other cameras."""
        self._views = {frame: view for frame, view in self._views.items() if frame in frames}

    def clouds(self, scene: Scene, standing: Sequence[Shape], in_hand: Sequence[Shape]) -> list[PointCloud]:
        """Without the scene's obstacles, the ``standing`` objects, and those ``in_hand`` in the tool's frame.

        Raises:
            InputError: While any camera's cloud is not understood.
        """
        clouds = []
        known = (scene.fixed_obstacles, scene.clearance, tuple(standing), tuple(in_hand))
        needed = scene.clearance + _longest_load(standing, in_hand) if self._views else 0.0
        if needed > self._beyond_reach:
            self._beyond_reach = needed + _SPARE_REACH
        for frame, view in self._views.items():
            if isinstance(view, _View) and view.beyond_reach < needed:
                view = InputError(
                    f"the last cloud from '{frame}' was cropped for a shorter reach; wait for the next"
                )
            if isinstance(view, InputError):
                raise InputError(f"the scene is not understood: {view}")
            if view.cloud is None or view.known != known:
                view.cloud = self._filtered(frame, view, scene, standing, in_hand)
                view.known = known
            clouds.append(view.cloud)
        return clouds

    def _view(self, frame: str, message: PointCloud2, joints: JointHistory) -> _View:
        robot = self._robot
        rules = self._rules
        points = points_from_message(message)
        position = self._position(frame, seconds(message.header.stamp), joints)
        pose = self._frames.base_from(frame, dict(zip(robot.link_names, robot.link_poses(position))))
        # A cloud that was merged into the base's frame has no camera at its origin.
        nearest = rules.min_range if pose[:3, 3].any() else 0.0
        centre, reach = robot.reach
        cells = Cells.gather(
            points, pose, rules.resolution, nearest, centre.tolist(), reach + self._beyond_reach
        )
        if cells.dropped.get(INVALID, 0) + cells.dropped.get(TOO_NEAR, 0) == len(points):
            raise InputError("it has no valid point, and a blind camera is no empty scene")
        if cells.dropped.get(OUT_OF_REACH, 0) and not len(cells.counts):
            distances = np.linalg.norm(points, axis=1)
            if distances[distances > nearest].min() > _FARTHEST_VIEW:
                raise InputError(f"all of its points are more than {_FARTHEST_VIEW:g} m away; send metres")
        return _View(
            without_arm(cells, robot, position, rules.margin),
            robot.tool_pose(position),
            int(cells.counts.sum()),
            self._beyond_reach,
        )

    def _position(self, frame: str, stamp: float, joints: JointHistory) -> Array:
        try:
            return joints.at(stamp)
        except InputError:
            # The stamp does not matter if neither the arm nor the camera can have been elsewhere.
            if joints.is_still and self._frames.is_fixed(frame):
                return joints.positions[-1]
            raise

    def _filtered(
        self, frame: str, view: _View, scene: Scene, standing: Sequence[Shape], in_hand: Sequence[Shape]
    ) -> PointCloud:
        """What was dropped stays so: an object that is reported elsewhere now was still there in this picture."""
        rules = self._rules
        held = [shape.at(view.tool_pose @ shape.pose) for shape in in_hand]
        cells = outside(view.cells, held, rules.margin, ARM)
        cells = without_known(cells, scene, self._robot, standing, rules.margin)
        if view.cloud is not None and cells is view.cells:
            return view.cloud
        view.cells = cells
        kept = cells.without_strays(rules.min_neighbours)
        if kept.dropped.get(STRAY, 0) > max(_MOST_STRAYS * view.points_in_reach, _FEW_STRAYS):
            view.cloud = None
            raise InputError(
                f"most points from '{frame}' stand alone, so they cannot be told from strays; "
                "lower cloud_min_neighbours, or coarsen cloud_resolution"
            )
        return PointCloud.of_cells(kept, name=f"the cloud from {frame or 'the base'}", margin=rules.margin)


def _longest_load(standing: Sequence[Shape], in_hand: Sequence[Shape]) -> float:
    """How far beyond the tool anything may reach that it holds or may take, m."""

    def radius(shape: Shape) -> float:
        return max(solid.reach for solid in shape.solids)

    taken = [2 * radius(shape) for shape in standing]
    return max([0.0, *taken, *(math.hypot(*shape.position) + radius(shape) for shape in in_hand)])
