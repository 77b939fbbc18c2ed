"""Distance queries for one robot in one scene."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cml_robot.collision.contact_kernels import (
    FINDING_COLUMNS,
    KEY_ROWS,
    OBSTACLES,
    REGION,
    SELF,
    all_contacts,
    gaps_along,
    nearest_contacts,
)
from cml_robot.collision.contacts import Contacts
from cml_robot.collision.model import build_model
from cml_robot.collision.zones import ContactZone, allowance_bounds
from cml_robot.errors import InputError, PlanningError
from cml_robot.geometry.meshes import inside_mesh
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Mesh, Shape
from cml_robot.robot.robot import Robot
from cml_robot.scene.scene import Scene
from cml_robot.util import deadline
from cml_robot.util.arrays import Array
from cml_robot.util.fields import suggest

FAR = 0.25  # m; larger distances are reported as this
_NEIGHBOURHOOD = 0.03  # m
_FEW_POINTS = 10
_MOST_FOR_A_HULL = 128
_MOST_FINDINGS = 5_000_000  # in one query; they take about 1 GB


def by_kind(
    *, obstacles: float = -np.inf, self_collision: float = -np.inf, regions: float = -np.inf
) -> Array:
    """A distance in m for each kind of check, (3,). A query finds nothing of a kind that is left out."""
    distances = np.empty(3)
    distances[OBSTACLES] = obstacles
    distances[SELF] = self_collision
    distances[REGION] = regions
    return distances


class CollisionChecker:
    """Batched distances from a robot to a scene and to itself.

    A checker never changes, so threads may share one. ``attach``, ``detach``, ``move`` and ``update`` each return
    another, without loading the robot again.

    Attributes:
        required: The distance that each kind of check must exceed, (3,), m.
        model: The arrays that the kernels take.
    """

    def __init__(
        self, robot: Robot, scene: Scene, padding: Array | None = None, zones: Sequence[ContactZone] = ()
    ) -> None:
        """
        Args:
            padding: Grows each obstacle, (obstacles,), m.
            zones: Where some links may come closer to an obstacle. Every distance includes their allowance.
        """
        if robot.missing_geometry:
            raise PlanningError(
                f"{', '.join(robot.missing_geometry)} of {robot.name} has no collision geometry, so nothing "
                f"can be proved about it; {robot.geometry_advice}",
                link=robot.missing_geometry[0],
            )
        self.robot = robot
        self.scene = scene
        self.required = by_kind(obstacles=scene.clearance, self_collision=0.0, regions=0.0)
        self.padding = padding
        self.zones = tuple(zones)
        self.model = build_model(robot, scene, padding, zones)

    def update(self, scene: Scene) -> CollisionChecker:
        """The same robot, with what it carries, in another scene."""
        padding = None
        if self.padding is not None:
            by_name = {shape.name: grown for shape, grown in zip(self.scene.obstacles, self.padding) if grown}
            padding = np.array([by_name.get(shape.name, 0.0) for shape in scene.obstacles])
        return CollisionChecker(self.robot, scene, padding, self.zones)

    @cached_property
    def without_zones(self) -> CollisionChecker:
        """The same, with distances that include no allowance."""
        return CollisionChecker(self.robot, self.scene, self.padding) if self.zones else self

    def padded(self, padding: Array) -> CollisionChecker:
        """With each obstacle grown by a further (obstacles,), m."""
        total = padding if self.padding is None else self.padding + padding
        return CollisionChecker(self.robot, self.scene, total, self.zones)

    def relaxed(self, share: float) -> CollisionChecker:
        """Requiring only ``share`` of each distance. Nothing is laid out again, however large the scene."""
        checker = copy.copy(self)
        checker.required = share * self.required
        return checker

    def move(self, name: str, pose: Array) -> CollisionChecker:
        """With the obstacle ``name`` at ``pose`` (4, 4) in the base frame."""
        shape = self._obstacle(name)
        if any(thing.shape is shape for thing in self.scene.objects):
            return self.update(self.scene.with_object(self.scene.object(name).at(pose)))
        obstacles = [other.at(pose) if other is shape else other for other in self.scene.obstacles]
        return self.update(replace(self.scene, obstacles=obstacles))

    def attach(self, name: str, position: Array) -> CollisionChecker:
        """With the obstacle ``name`` fixed to the tool, as it stands while the joints are at ``position`` (D,)."""
        shape = self._obstacle(name)
        tool_from_shape = np.linalg.solve(self.robot.tool_pose(position), shape.pose)
        return CollisionChecker(self.robot.carrying(shape.at(tool_from_shape)), self.scene.without(shape))

    def detach(self, position: Array) -> CollisionChecker:
        """With what the tool carries left as an obstacle, where it is while the joints are at ``position`` (D,)."""
        carried = self.robot.carried
        if carried is None:
            raise InputError(f"{self.robot.name} carries nothing that it could put down")
        released = carried.at(self.robot.tool_pose(position) @ carried.pose)
        scene = replace(self.scene, obstacles=[*self.scene.obstacles, released])
        return CollisionChecker(self.robot.unladen, scene)

    @cached_property
    def motion_bounds(self) -> Array:
        """(C, D): a bound on how fast each check's distance changes, in m per unit of each joint."""
        robot = self.robot
        kinds, hulls, _ = self.model.checks.T
        by_link = robot.hull_motion_bounds[hulls]
        by_link[kinds == SELF] = robot.pair_motion_bounds
        if self.zones:
            with_obstacles = kinds == OBSTACLES
            links = self.model.hull_link[hulls[with_obstacles]]
            by_link[with_obstacles] += allowance_bounds(self.model.zones, robot)[links]
        link_from_joint = np.eye(len(robot.joint_names))[robot.tree.driver]
        return by_link @ link_from_joint

    def nearest(self, positions: Array, within: Array) -> tuple[Array, Array]:
        """The closest finding of each kind of check.

        Args:
            positions: Of the joints, (N, D).
            within: How far to look for each kind, (3,), m; see ``by_kind``.

        Returns:
            Distances (N, 3) in m, capped at ``within``; and the check and the other solid (N, 3, 2), else -1.
        """
        nearest = nearest_contacts(self.model, self._rows(positions), within, deadline.flag())
        deadline.check()
        return nearest

    def obstacle_distances(self, positions: Array) -> Array:
        """(N,): from the arm at positions (N, D) to the nearest obstacle, in m from 0 to ``FAR``."""
        distances, _ = self.nearest(positions, by_kind(obstacles=FAR))
        return np.maximum(distances[:, OBSTACLES], 0.0)

    def slack(self, positions: Array, most: float) -> Array:
        """(N,): by how much, up to ``most`` m, positions (N, D) exceed the distances required of them."""
        distances, _ = self.nearest(positions, self.required + most)
        return (distances - self.required).min(axis=1)

    def contacts(
        self, positions: Array, within: Array, complete: bool = False, most: int = _MOST_FOR_A_HULL
    ) -> Contacts:
        """The findings at positions (N, D) that are closer than ``within`` (3,).

        A hull may be near thousands of a mesh's triangles. Unless ``complete``, only the ``most`` closest are given.
        """
        positions = self._rows(positions)
        most = _MOST_FINDINGS + 1 if complete else most
        capacity = 0
        count = 24 * len(positions) + 1  # a guess; the kernel says how many rows it needs
        while count > capacity:
            capacity = count
            keys = np.empty((KEY_ROWS, capacity), dtype=np.int64)
            findings = np.empty((capacity, FINDING_COLUMNS))
            gradients = np.empty((capacity, positions.shape[1]))
            count = all_contacts(
                self.model, positions, within, most, keys, findings, gradients, deadline.flag()
            )
            deadline.check()
            if count > _MOST_FINDINGS:
                raise PlanningError(
                    f"the arm passes near more than {_MOST_FINDINGS:,} parts of obstacles; give meshes fewer faces"
                )
        return Contacts(keys[:, :count], findings[:count], gradients[:count])

    def gaps(self, positions: Array, hulls: Array, solids: Array, normals: Array) -> tuple[Array, Array]:
        """How far hull n is beyond solid n along given directions. Unlike a distance, this is smooth in overlap.

        Args:
            positions: Of the joints, (N, D).
            hulls, solids: Indices, (N,) each.
            normals: Unit vectors in the base frame, (N, K, 3).

        Returns:
            The gaps (N, K) in m, and their gradients (N, K, D).
        """
        return gaps_along(self.model, self._rows(positions), hulls.copy(), solids.copy(), normals.copy())

    def hulls(self, checks: Array) -> Array:
        """The arm's hull in each of ``checks``."""
        return self.model.checks[checks, 1]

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
        kind, _, _ = self.model.checks[check]
        if kind == REGION:
            problem = f"{link} {'leaves' if distance <= 0 else 'reaches the edge of'} {name} {when}"
        elif distance <= 0:
            problem = f"{link} collides with {name} {when}"
        else:
            problem = f"{link} is {1000 * distance:.2f} mm from {name} {when}, and must be more than "
            problem += f"{1000 * self.required[kind]:g} mm from it"
        if kind == OBSTACLES and not self.motion_bounds[check].any():
            problem += f"; if it stands on it, give {name} 'touchable_by: [{link}]'"
        elif kind == OBSTACLES:
            problem += self._of_cloud(other)
        return PlanningError(problem, link, name, time)

    def _of_cloud(self, solid: int) -> str:
        """What a refusal adds if the solid is a cloud's cell: a few strays look just like an obstacle."""
        index = self.model.solid_shape[solid]
        cloud = self.scene.obstacles[index]
        if not isinstance(cloud, PointCloud):
            return ""
        cell = solid - int(np.argmax(self.model.solid_shape == index))
        count = cloud.cells.count_near(cell, _NEIGHBOURHOOD)
        place = cloud.cells.centres[cell].round(3).tolist()
        if count <= _FEW_POINTS:
            return f"; it has only {count} point(s) near {place}, and 'min_neighbours' drops strays"
        return f"; its nearest points are at {place}"

    def require_clear(self, position: Array, when: str, time: float | None = None) -> None:
        """Raise PlanningError unless the arm at ``position`` (D,) keeps every required distance.

        Args:
            when: Ends the message, as in "at the start".
            time: Of the motion, s, for the error.
        """
        contacts = self.contacts(position[None], self.required + 1e-12)
        if len(contacts.check):
            worst = np.argmin(contacts.distance - self.required[contacts.kind])
            raise self.fault(
                contacts.check[worst], contacts.other[worst], contacts.distance[worst], when, time
            )
        # Triangles are only a surface. A motion that never meets them stays on the side where it begins.
        for shape in self.scene.obstacles:
            if isinstance(shape, Mesh):
                for link in self._links_inside(shape, position):
                    if link not in shape.touchable_by:
                        raise PlanningError(f"{link} is inside {shape.name} {when}", link, shape.name, time)

    def _links_inside(self, mesh: Mesh, position: Array) -> Sequence[str]:
        hulls = self.robot.hulls
        mesh_from_link = np.linalg.inv(mesh.pose) @ self.robot.link_poses(position)
        points = np.array([transform(mesh_from_link[hull.link], hull.vertices[0]) for hull in hulls])
        is_inside = inside_mesh(mesh.vertices, mesh.faces, points)
        return [self.robot.link_names[hulls[index].link] for index in np.flatnonzero(is_inside)]

    def _obstacle(self, name: str) -> Shape:
        named = [shape for shape in self.scene.obstacles if shape.name == name]
        if len(named) != 1:
            names = (shape.name for shape in self.scene.obstacles)
            raise InputError(f"{len(named)} obstacles are named '{name}', not one; {suggest(name, names)}")
        return named[0]

    def _rows(self, positions: Array) -> Array:
        # Compiled code checks no index, and would read on past the end of a short row.
        rows = np.array(positions, dtype=float, order="C")
        joints = len(self.robot.joint_names)
        if rows.shape[1:] != (joints,):
            raise InputError(f"{self.robot.name} needs rows of {joints} joint positions, not {rows.shape}")
        return rows


def clearances(robot: Robot, scene: Scene, positions: Array) -> Array:
    """Distance (N,) from the arm to the nearest obstacle at positions (N, D), in m from 0 to ``FAR``."""
    return CollisionChecker(robot, scene).obstacle_distances(positions)
