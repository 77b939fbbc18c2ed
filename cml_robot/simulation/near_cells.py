"""The part of a plan's clouds that is worth simulating. PyBullet would take minutes to measure against all of it."""

from __future__ import annotations

import numpy as np

from cml_robot.collision.checker import CollisionChecker, by_kind
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.robot import Robot
from cml_robot.safety.plan import Plan
from cml_robot.scene.scene import Scene

_BEYOND_CLEARANCE = 0.015  # m; for the arm's tracking error
_BENEATH_OBJECTS = 0.05  # m round an object, on which it stands


def obstacles_to_simulate(robot: Robot, plan: Plan) -> list[Shape]:
    """The plan's fixed obstacles. Of a cloud, only the cells that the motion passes most closely or objects are at."""
    return [
        _near_part(robot, plan, shape) if isinstance(shape, PointCloud) else shape
        for shape in plan.scene.fixed_obstacles
    ]


def _near_part(robot: Robot, plan: Plan, cloud: PointCloud) -> PointCloud:
    cells = cloud.cells
    is_near = np.zeros(len(cells.boxes), dtype=bool)
    within = by_kind(obstacles=plan.certificate.clearance + _BEYOND_CLEARANCE)
    for stage in plan.stages(robot):
        positions = plan.trajectory.positions[stage.first : stage.last + 1]
        halfway = (positions[1:] + positions[:-1]) / 2
        checker = CollisionChecker(stage.checker.robot, Scene([cloud]))
        is_near[checker.contacts(np.vstack([positions, halfway]), within, complete=True).other] = True
    for thing in plan.scene.objects:
        is_near |= thing.distances(cells.centres) < _BENEATH_OBJECTS
    near = cells.without(~is_near, "far from the motion")
    return PointCloud.of_cells(near, name=cloud.name, touchable_by=cloud.touchable_by)
