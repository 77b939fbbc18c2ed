"""Distance queries for one robot in one scene."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cml_robot.collision.contact_kernels import (
    FOUND,
    OBSTACLES,
    REGION,
    SELF,
    CollisionModel,
    all_contacts,
    nearest_contacts,
)
from cml_robot.errors import InputError, PlanningError
from cml_robot.geometry.box_tree import BoxTree, box_tree
from cml_robot.geometry.meshes import inside_mesh
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from cml_robot.geometry.solids import PackedSolids, pack_solids
from cml_robot.robot.robot import Robot
from cml_robot.robot.self_collision import rigid_groups
from cml_robot.scene.scene import Region, Scene
from cml_robot.util import deadline
from cml_robot.util.arrays import Array
from cml_robot.util.fields import suggest

FAR = 0.25  # m; larger distances are reported as this
_MOST_FOR_A_HULL = 128
_MOST_FINDINGS = 5_000_000  # in one query; they take about 1 GB


@dataclass(frozen=True, eq=False)
class Contacts:
    """K places where the arm is near something."""

    sample: Array  # (K,), index into the queried positions
    check: Array  # (K,), row of CollisionModel.checks
    other: Array  # (K,), the solid, hull or region that is near
    distance: Array  # (K,), m; negative in overlap
    normal: Array  # (K, 3), the way out
    point: Array  # (K, 3), on the arm
    gradient: Array  # (K, D), of the distance

    def select(self, rows: Array) -> Contacts:
        """Those picked by a mask or indices."""
        return Contacts(*(values[rows] for values in vars(self).values()))


class CollisionChecker:
    """Batched distances. ``required`` (3,) is what each kind of check must exceed, in m."""

    def __init__(self, robot: Robot, scene: Scene, padding: Array | None = None) -> None:
        """``padding`` grows each obstacle, in m."""
        if robot.missing_geometry:
            raise PlanningError(
                f"{', '.join(robot.missing_geometry)} of {robot.name} has no collision geometry, so nothing "
                "can be proved about it; add some, or list a mere frame under links_without_geometry in a "
                "robot profile",
                link=robot.missing_geometry[0],
            )
        self.robot, self.scene = robot, scene
        self.required = np.array([scene.clearance, 0.0, 0.0])
        self.model = _model(robot, scene, padding)

    @cached_property
    def motion_bounds(self) -> Array:
        """(C, D): a bound on how fast each check's distance changes, in m per unit of each joint."""
        kind, first, other = self.model.checks.T
        motion_bounds = self.robot.hull_motion_bounds[first]
        pairs = kind == SELF
        a, b = motion_bounds[pairs], self.robot.hull_motion_bounds[other[pairs]]
        motion_bounds[pairs] = np.where((a > 0) & (b > 0), 0, a + b)  # a joint above both moves them as one
        return motion_bounds @ np.eye(len(self.robot.joint_names))[self.robot.tree.driver]

    def nearest(self, positions: Array, within: Array) -> tuple[Array, Array]:
        """See ``nearest_contacts``."""
        nearest = nearest_contacts(self.model, self._rows(positions), within, deadline.flag())
        deadline.check()
        return nearest

    def slack(self, positions: Array, most: float) -> Array:
        """(N,): by how much, up to ``most`` m, positions (N, D) exceed the distances required of them."""
        return (self.nearest(positions, self.required + most)[0] - self.required).min(axis=1)

    def contacts(self, positions: Array, within: Array, complete: bool = False) -> Contacts:
        """The findings at positions (N, D) that are closer than ``within`` (3,).

        A hull may be near thousands of a mesh's triangles. Unless ``complete``, only the closest of them are given.
        """
        positions = self._rows(positions)
        most = _MOST_FINDINGS + 1 if complete else _MOST_FOR_A_HULL
        count, capacity = 8 * len(positions) + 1, 0
        while count > capacity:
            capacity = count
            keys, found = np.empty((capacity, 2), dtype=np.int64), np.empty((capacity, FOUND))
            gradients = np.zeros((capacity, positions.shape[1]))
            count = all_contacts(self.model, positions, within, most, keys, found, gradients, deadline.flag())
            deadline.check()
            if count > _MOST_FINDINGS:
                raise PlanningError(
                    f"the arm passes near more than {_MOST_FINDINGS:,} parts of obstacles; give meshes fewer faces"
                )
        keys, found = keys[:count], found[:count]
        other = found[:, 0].astype(np.int64)
        return Contacts(
            keys[:, 0], keys[:, 1], other, found[:, 1], found[:, 2:5], found[:, 5:], gradients[:count]
        )

    def names(self, check: int, other: int) -> tuple[str, str]:
        """The link, and what it is near."""
        kind, hull, _ = self.model.checks[check]
        link = self.robot.link_names[self.model.hull_link[hull]]
        if kind == OBSTACLES:
            return link, self.scene.obstacles[self.model.solid_shape[other]].name
        if kind == REGION:
            return link, self.scene.regions[other].shape.name
        return link, self.robot.link_names[self.model.hull_link[other]]

    def fault(self, check: int, other: int, distance: float, when: str, time: float | None) -> PlanningError:
        """The refusal for a finding that is too close."""
        link, name = self.names(check, other)
        kind = self.model.checks[check, 0]
        if kind == REGION:
            problem = f"{link} {'leaves' if distance <= 0 else 'reaches the edge of'} {name} {when}"
        elif distance <= 0:
            problem = f"{link} collides with {name} {when}"
        else:
            problem = f"{link} is {1000 * distance:.2f} mm from {name} {when}, and must be more than "
            problem += f"{1000 * self.required[kind]:g} mm from it"
        if not self.motion_bounds[check].any() and kind == OBSTACLES:
            problem += f"; if it stands on it, give {name} 'touchable_by: [{link}]'"
        return PlanningError(problem, link, name, time)

    def require_clear(self, position: Array, when: str, time: float | None = None) -> None:
        """Raise PlanningError unless the arm at ``position`` (D,) keeps every required distance."""
        contacts = self.contacts(position[None], self.required + 1e-12)
        if len(contacts.check):
            worst = np.argmin(contacts.distance - self.required[self.model.checks[contacts.check, 0]])
            raise self.fault(
                contacts.check[worst], contacts.other[worst], contacts.distance[worst], when, time
            )
        # Triangles are only a surface. A motion that never meets them stays on the side where it begins.
        for shape in self.scene.obstacles:
            if isinstance(shape, Mesh):
                poses = np.linalg.inv(shape.pose) @ self.robot.link_poses(position)
                points = np.array(
                    [transform(poses[hull.link], hull.vertices[0]) for hull in self.robot.hulls]
                )
                for index in np.flatnonzero(inside_mesh(shape.vertices, shape.faces, points)):
                    link = self.robot.link_names[self.robot.hulls[index].link]
                    if link not in shape.touchable_by:
                        raise PlanningError(f"{link} is inside {shape.name} {when}", link, shape.name, time)

    def _rows(self, positions: Array) -> Array:
        # Compiled code checks no index, and would read on past the end of a short row.
        rows, joints = np.array(positions, dtype=float, order="C"), len(self.robot.joint_names)
        if rows.shape[1:] != (joints,):
            raise InputError(f"{self.robot.name} needs rows of {joints} joint positions, not {rows.shape}")
        return rows


def clearances(robot: Robot, scene: Scene, positions: Array) -> Array:
    """Distance (N,) from the arm to the nearest obstacle at positions (N, D), in m from 0 to ``FAR``."""
    distances = CollisionChecker(robot, scene).nearest(positions, np.array([FAR, 0.0, 0.0]))[0]
    return np.maximum(distances[:, OBSTACLES], 0.0)


def _model(robot: Robot, scene: Scene, padding: Array | None) -> CollisionModel:
    shapes = scene.obstacles
    touchable = np.zeros((len(shapes), len(robot.link_names)), dtype=bool)
    for index, shape in enumerate(shapes):
        touchable[index, _touching_links(robot, shape)] = True
    solids = pack_solids([solid for shape in shapes for solid in shape.solids])
    solid_shape = np.repeat(np.arange(len(shapes)), [len(shape.solids) for shape in shapes])
    if padding is not None:
        solids.rounding[:, 1] += padding[solid_shape]
        solids.balls[:, 3] += padding[solid_shape]
    shape_pose = np.array([shape.pose for shape in shapes]).reshape(-1, 4, 4)
    checks = [(OBSTACLES, hull, 0) for hull in range(len(robot.hulls)) if shapes]
    checks += [(SELF, a, b) for a, b in robot.self_pairs.tolist()]
    for index, region in enumerate(scene.regions):
        checks += [(REGION, hull, index) for hull in _confined_hulls(robot, region)]
    return CollisionModel(
        robot.tree,
        robot.solids,
        np.array([hull.link for hull in robot.hulls], dtype=np.int64),
        solids,
        solid_shape,
        shape_pose,
        touchable,
        _boxes(solids, shape_pose[solid_shape]),
        np.array([region.shape.pose for region in scene.regions]).reshape(-1, 4, 4),
        np.array([_walls(region.shape) for region in scene.regions]).reshape(-1, 5),
        np.array(checks, dtype=np.int64).reshape(-1, 3),
    )


def _touching_links(robot: Robot, shape: Shape) -> list[int]:
    for link in shape.touchable_by:
        if link not in robot.link_names:
            raise InputError(
                f"{shape.name}: touchable_by: no link '{link}'; {suggest(link, robot.link_names)}"
            )
    return [robot.link_names.index(link) for link in shape.touchable_by]


def _confined_hulls(robot: Robot, region: Region) -> list[int]:
    groups = rigid_groups(robot.tree)
    tool = groups[robot.link_names.index(robot.tool_link)]
    confined = groups == tool if region.applies_to == "tool" else groups > 0
    confined[_touching_links(robot, region.shape)] = False
    hulls = [index for index, hull in enumerate(robot.hulls) if confined[hull.link]]
    if not hulls:
        raise InputError(
            f"{region.shape.name} applies to no link of {robot.name} that has collision geometry"
        )
    return hulls


def _walls(shape: Shape) -> list[float]:
    """A row of ``CollisionModel.region_size``."""
    if isinstance(shape, Box):
        return [*(edge / 2 for edge in shape.size), np.inf, np.inf]
    if isinstance(shape, Cylinder):
        return [np.inf, np.inf, shape.height / 2, shape.radius, np.inf]
    assert isinstance(shape, Sphere)
    return [np.inf, np.inf, np.inf, np.inf, shape.radius]


def _boxes(solids: PackedSolids, poses: Array) -> BoxTree:
    if not len(poses):
        return box_tree(np.zeros((0, 3)), np.zeros((0, 3)))
    each = np.repeat(poses, np.diff(solids.offsets), axis=0)
    points = np.einsum("nij,nj->ni", each[:, :3, :3], solids.vertices) + each[:, :3, 3]
    rounding, first = solids.rounding.sum(axis=1, keepdims=True), solids.offsets[:-1]
    return box_tree(
        np.minimum.reduceat(points, first) - rounding, np.maximum.reduceat(points, first) + rounding
    )
