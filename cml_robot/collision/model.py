"""A robot and a scene, laid out as the flat arrays that the kernels take."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cml_robot.collision.contact_kernels import OBSTACLES, REGION, SELF, CollisionModel
from cml_robot.collision.zones import ContactZone, pack_zones
from cml_robot.errors import InputError
from cml_robot.geometry.bound_kernels import posed_boxes
from cml_robot.geometry.box_tree import BoxTree, box_tree, flat_tree
from cml_robot.geometry.shapes import Box, Cylinder, Shape, Sphere
from cml_robot.geometry.solids import PackedSolids, pack_solids
from cml_robot.robot.robot import Robot
from cml_robot.robot.self_collision import rigid_groups
from cml_robot.scene.scene import Region, Scene
from cml_robot.util.arrays import Array
from cml_robot.util.fields import suggest

_FEW_SOLIDS = 32


def build_model(
    robot: Robot, scene: Scene, padding: Array | None = None, zones: Sequence[ContactZone] = ()
) -> CollisionModel:
    """Lay out the hulls, the obstacles' solids and the regions, and list the checks between them.

    Args:
        padding: By how much each obstacle is grown, (obstacles,), m.
        zones: Where links may come closer to an obstacle than the clearance.
    """
    shapes = scene.obstacles
    solids = pack_solids([solid for shape in shapes for solid in shape.solids])
    solid_shape = np.repeat(np.arange(len(shapes)), [len(shape.solids) for shape in shapes])
    if padding is not None:
        solids.rounding[:, 1] += padding[solid_shape]
        solids.balls[:, 3] += padding[solid_shape]

    touchable = np.zeros((len(shapes), len(robot.link_names)), dtype=bool)
    for index, shape in enumerate(shapes):
        for link in _touching_links(robot, scene, shape):
            touchable[index, link] = True

    shape_pose = _poses(shapes)
    return CollisionModel(
        tree=robot.tree,
        hulls=robot.solids,
        hull_link=robot.hull_links,
        solids=solids,
        solid_shape=solid_shape,
        shape_pose=shape_pose,
        touchable=touchable,
        boxes=_bounding_boxes(solids, shape_pose[solid_shape]),
        region_pose=_poses([region.shape for region in scene.regions]),
        region_size=np.array([_region_size(region.shape) for region in scene.regions]).reshape(-1, 5),
        checks=_checks(robot, scene),
        zones=pack_zones(zones, robot, scene),
    )


def _poses(shapes: Sequence[Shape]) -> Array:
    return np.array([shape.pose for shape in shapes]).reshape(-1, 4, 4)


def _checks(robot: Robot, scene: Scene) -> Array:
    """The rows (C, 3) of ``CollisionModel.checks``."""
    hull_count = len(robot.hulls) if scene.obstacles else 0
    parts = [_of_kind(OBSTACLES, np.arange(hull_count), 0), _of_kind(SELF, *robot.self_pairs.T)]
    for index, region in enumerate(scene.regions):
        parts.append(_of_kind(REGION, np.array(_confined_hulls(robot, scene, region)), index))
    return np.concatenate(parts)


def _of_kind(kind: int, hulls: Array, others: Array | int) -> Array:
    checks = np.empty((len(hulls), 3), dtype=np.int64)
    checks[:, 0] = kind
    checks[:, 1] = hulls
    checks[:, 2] = others
    return checks


def _touching_links(robot: Robot, scene: Scene, shape: Shape) -> list[int]:
    for link in shape.touchable_by:
        # An object is a link only while it is carried.
        if link not in robot.link_names and all(thing.name != link for thing in scene.objects):
            raise InputError(
                f"{shape.name}: touchable_by: no link '{link}'; {suggest(link, robot.link_names)}"
            )
    return [robot.link_names.index(link) for link in shape.touchable_by if link in robot.link_names]


def _confined_hulls(robot: Robot, scene: Scene, region: Region) -> list[int]:
    groups = rigid_groups(robot.tree)
    tool_group = groups[robot.link_names.index(robot.tool_link)]
    is_confined = groups == tool_group if region.applies_to == "tool" else groups > 0
    is_confined[_touching_links(robot, scene, region.shape)] = False
    hulls = [index for index, hull in enumerate(robot.hulls) if is_confined[hull.link]]
    if not hulls:
        raise InputError(
            f"{region.shape.name} applies to no link of {robot.name} that has collision geometry"
        )
    return hulls


def _region_size(shape: Shape) -> list[float]:
    """A row of ``CollisionModel.region_size``."""
    half_edges = [np.inf, np.inf, np.inf]
    cylinder_radius = np.inf
    ball_radius = np.inf
    if isinstance(shape, Box):
        half_edges = [edge / 2 for edge in shape.size]
    elif isinstance(shape, Cylinder):
        half_edges[2] = shape.height / 2
        cylinder_radius = shape.radius
    else:
        assert isinstance(shape, Sphere)
        ball_radius = shape.radius
    return [*half_edges, cylinder_radius, ball_radius]


def _bounding_boxes(solids: PackedSolids, poses: Array) -> BoxTree:
    """The tree of base-frame boxes round solids at ``poses`` (P, 4, 4)."""
    if not len(poses):
        return box_tree(np.zeros((0, 3)), np.zeros((0, 3)))
    boxes = posed_boxes(solids.vertices, solids.offsets, solids.rounding, poses)
    lower = boxes[:, :3]
    upper = boxes[:, 3:]
    return box_tree(lower, upper) if len(poses) > _FEW_SOLIDS else flat_tree(lower, upper)
