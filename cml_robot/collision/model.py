"""A robot and a scene, laid out as the flat arrays that the kernels take."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cml_robot.collision.contact_kernels import OBSTACLES, REGION, SELF, CollisionModel
from cml_robot.collision.zones import ContactZone, pack_zones
from cml_robot.errors import InputError
from cml_robot.geometry.bound_kernels import posed_boxes
from cml_robot.geometry.box_tree import joined_trees, quick_tree
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.shapes import Box, Cylinder, Shape, Sphere
from cml_robot.geometry.solids import PackedSolids, joined_solids, pack_solids
from cml_robot.geometry.tree_kernels import BoxTree
from cml_robot.robot.robot import Robot
from cml_robot.robot.self_collision import rigid_groups
from cml_robot.scene.scene import Region, Scene
from cml_robot.util.arrays import Array
from cml_robot.util.fields import suggest


def build_model(
    robot: Robot, scene: Scene, padding: Array | None = None, zones: Sequence[ContactZone] = ()
) -> CollisionModel:
    """Lay out the hulls, the obstacles' solids and the regions, and list the checks between them.

    Args:
        padding: By how much each obstacle is grown, (obstacles,), m.
        zones: Where links may come closer to an obstacle than the clearance.
    """
    shapes = scene.obstacles
    shape_pose = _poses(shapes)
    solids, solid_shape, boxes = _lay_out(shapes, shape_pose, padding)
    touchable = np.zeros((len(shapes), len(robot.link_names)), dtype=bool)
    for index, shape in enumerate(shapes):
        for link in _touching_links(robot, scene, shape):
            touchable[index, link] = True
        if isinstance(shape, PointCloud):  # a camera sees what the base stands on
            touchable[index] |= rigid_groups(robot.tree) == 0

    return CollisionModel(
        tree=robot.tree,
        hulls=robot.solids,
        hull_link=robot.hull_links,
        solids=solids,
        solid_shape=solid_shape,
        shape_pose=shape_pose,
        touchable=touchable,
        boxes=boxes,
        region_pose=_poses([region.shape for region in scene.regions]),
        region_size=np.array([_region_size(region.shape) for region in scene.regions]).reshape(-1, 5),
        checks=_checks(robot, scene, has_solids=len(solid_shape) > 0),
        zones=pack_zones(zones, robot, scene),
    )


def _poses(shapes: Sequence[Shape]) -> Array:
    """Of their solids, (shapes, 4, 4). A cloud's cells are in the base frame already."""
    poses = [np.eye(4) if isinstance(shape, PointCloud) else shape.pose for shape in shapes]
    return np.array(poses).reshape(-1, 4, 4)


def _checks(robot: Robot, scene: Scene, has_solids: bool) -> Array:
    """The rows (C, 3) of ``CollisionModel.checks``."""
    hull_count = len(robot.hulls) if has_solids else 0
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


def _lay_out(
    shapes: Sequence[Shape], poses: Array, padding: Array | None
) -> tuple[PackedSolids, Array, BoxTree]:
    """All solids, the obstacle (P,) that each is part of, and the tree of their boxes in the base frame."""
    own_solids = [[] if isinstance(shape, PointCloud) else shape.solids for shape in shapes]
    packed = pack_solids([solid for solids in own_solids for solid in solids])
    owners = np.repeat(np.arange(len(shapes)), list(map(len, own_solids)))
    if padding is not None:
        packed = _grown(packed, padding[owners])
    parts = [
        (
            packed,
            owners,
            quick_tree(posed_boxes(packed.vertices, packed.offsets, packed.rounding, poses[owners])),
        )
    ]

    for index, shape in enumerate(shapes):
        if isinstance(shape, PointCloud):
            packed = shape.cells.solids
            tree = shape.cells.tree
            if padding is not None and padding[index]:
                packed = _grown(packed, padding[index])
                tree = tree._replace(boxes=tree.boxes + np.repeat([-1, 1], 3) * padding[index])
            parts.append((packed, np.full(len(packed.balls), index), tree))
    all_packed, all_owners, trees = zip(*parts)
    return joined_solids(all_packed), np.concatenate(all_owners), joined_trees(trees)


def _grown(solids: PackedSolids, padding: Array | float) -> PackedSolids:
    grown = solids._replace(rounding=solids.rounding.copy(), balls=solids.balls.copy())
    grown.rounding[:, 1] += padding
    grown.balls[:, 3] += padding
    return grown
