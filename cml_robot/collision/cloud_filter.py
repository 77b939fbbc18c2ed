"""Taking out of a cloud what is known already: the arm, what it holds, the objects and the obstacles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cml_robot.geometry.cells import Cells
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.robot import Robot
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array, finite_array

ARM = "on the arm"
OBJECTS = "on objects"
OBSTACLES = "on known obstacles"


def without_arm(cells: Cells, robot: Robot, position: Array, margin: float) -> Cells:
    """Without the cells within ``margin`` m of the arm at ``position`` (D,), its fingers' travel or what it holds."""
    body = robot.with_moving_gripper()
    poses = body.link_poses(position)[body.hull_links]
    return cells.outside([hull.solid for hull in body.hulls], poses, margin, ARM)


def without_known(cells: Cells, scene: Scene, robot: Robot, objects: Sequence[Shape], margin: float) -> Cells:
    """Without the cells within ``margin`` m of ``objects``, or within the clearance of the scene's fixed obstacles.

    The arm keeps the clearance from those, so it cannot meet what was dropped there. That does not hold of one that
    moves, is uncertain or may be touched by a moving link, so those hide nothing.
    """
    standing = set(robot.fixed_link_poses())
    obstacles = [
        shape
        for shape in scene.fixed_obstacles
        if not (isinstance(shape, PointCloud) or shape.is_moving or shape.is_uncertain)
        and set(shape.touchable_by) <= standing
    ]
    cells = outside(cells, objects, margin, OBJECTS)
    return outside(cells, obstacles, min(margin, scene.clearance), OBSTACLES)


def filtered_scene(scene: Scene, robot: Robot) -> Scene:
    """With each cloud filtered as its own keys say."""
    if not scene.clouds:
        return scene
    obstacles = [
        _filtered(shape, scene, robot) if isinstance(shape, PointCloud) else shape
        for shape in scene.fixed_obstacles
    ]
    return replace(scene, obstacles=obstacles)


def _filtered(cloud: PointCloud, scene: Scene, robot: Robot) -> PointCloud:
    cells = cloud.cells
    if cloud.arm_joints is not None:
        position = finite_array(cloud.arm_joints, (len(robot.joint_names),), f"{cloud.name}: arm_joints")
        cells = without_arm(cells, robot, position, cloud.margin)
    objects = [thing.shape for thing in scene.objects if thing.shape is not None]
    cells = without_known(cells, scene, robot, objects, cloud.margin)
    if cloud.min_neighbours is not None:
        cells = cells.without_strays(cloud.min_neighbours)
    if cells is cloud.cells:
        return cloud
    return PointCloud.of_cells(cells, name=cloud.name, touchable_by=cloud.touchable_by, margin=cloud.margin)


def outside(cells: Cells, shapes: Sequence[Shape], margin: float, cause: str) -> Cells:
    """Without the cells within ``margin`` m of the shapes."""
    poses = np.array([shape.pose for shape in shapes for _ in shape.solids])
    return cells.outside([solid for shape in shapes for solid in shape.solids], poses, margin, cause)
