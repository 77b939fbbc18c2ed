"""One PyBullet connection, with an arm, obstacles and movable bodies in it."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cml_robot.errors import ExecutionError, InputError
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from cml_robot.simulation.bullet_records import BASE_LINK, ContactPoint, JointInfo
from cml_robot.simulation.bullet_urdf import bullet_urdf, hulls_obj
from cml_robot.simulation.quiet import quiet
from cml_robot.util.arrays import Array

with quiet():
    import pybullet

if TYPE_CHECKING:
    from cml_robot.robot.robot import Robot


GRAVITY = 9.81  # m/s²
_THINNEST_CELL = 1e-4  # m; the box of a single point has no size
_FACES_A_BODY = 40_000  # PyBullet takes at most 131,072 vertices in one call
_OBSTACLE_COLOUR = (0.91, 0.45, 0.20, 1.0)
_OBJECT_COLOUR = (0.25, 0.55, 0.85, 1.0)
_OUT_OF_SIGHT = (0.0, 0.0, -1e4)  # m
_GEAR_GAIN = 0.5  # share of a gear's position error that is removed in one step
_GEAR_FORCE = 1e4  # N m or N


class World:
    """PyBullet's functions, bound to this connection, are attributes: ``world.stepSimulation()``."""

    def __init__(self, robot: Robot, gui: bool) -> None:
        self._client = -1
        self._gui = gui
        self._gui = gui
        if gui and sys.platform == "linux" and not os.environ.get("DISPLAY"):
            raise ExecutionError("PyBullet's window needs a display, and DISPLAY is not set.")
        urdf = bullet_urdf(robot.urdf, robot.pieces, gui)
        with quiet():
            self._client = pybullet.connect(pybullet.GUI if gui else pybullet.DIRECT)
        if self._client < 0:
            raise ExecutionError("PyBullet did not start. A process can have only one PyBullet window.")
        if gui:
            self.configureDebugVisualizer(pybullet.COV_ENABLE_GUI, 0)
            self.configureDebugVisualizer(pybullet.COV_ENABLE_SHADOWS, 0)  # slow without a graphics card
            self.resetDebugVisualizerCamera(
                cameraDistance=0.95, cameraYaw=105, cameraPitch=-22, cameraTargetPosition=(0.3, 0.0, 0.3)
            )
        try:
            with quiet(), self.drawing_paused():
                self.arm = self.loadURDF(str(urdf), useFixedBase=True)
        except pybullet.error as error:
            self.close()
            raise InputError(f"PyBullet cannot load {robot.urdf}: {error}") from error
        indices = range(self.getNumJoints(self.arm))
        infos = [JointInfo.of(self.getJointInfo(self.arm, index)) for index in indices]
        self.joints = {info.name: info.link for info in infos}
        self.efforts = {info.link: info.effort for info in infos}
        self.travel = {info.name: (info.lower, info.upper) for info in infos}  # lower > upper: unlimited
        self.parents = {info.link: info.parent_link for info in infos}
        base_name, _ = self.getBodyInfo(self.arm)
        self.links = {base_name.decode(): BASE_LINK}
        self.links.update({info.link_name: info.link for info in infos})
        self.link_names = {link: name for name, link in self.links.items()}
        # Each obstacle body, with the links that may touch it.
        self.bodies: dict[int, frozenset[int]] = {}
        self.names: dict[int, str] = {}  # of the obstacle or object that each body belongs to
        self._shapes: dict[tuple, int] = {}
        self._standing = [link for link in robot.fixed_link_poses() if link in self.links]
        self._moving: dict[int, Shape] = {}  # the bodies of obstacles with a velocity
        self._ages: dict[Shape, float] = {}  # for how long each of those has moved, s

    def __getattr__(self, name: str) -> Any:
        function = getattr(pybullet, name)
        # PyBullet gives a closed connection's number to the next one, so it must never be used again.
        if self._client < 0 or not pybullet.isConnected(self._client):
            raise ExecutionError("The simulator is closed.")
        bound = partial(function, physicsClientId=self._client)
        if not self._gui:  # a window can be closed at any time; without one, only ``close`` ends it
            vars(self)[name] = bound
        return bound

    def close(self) -> None:
        client = self._client
        self._client = -1
        for name in [name for name, value in vars(self).items() if isinstance(value, partial)]:
            delattr(self, name)
        if client >= 0 and pybullet.isConnected(client):
            with quiet():
                pybullet.disconnect(client)

    @contextmanager
    def drawing_paused(self) -> Iterator[None]:
        self.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, 0)
        try:
            yield
        finally:
            self.configureDebugVisualizer(pybullet.COV_ENABLE_RENDERING, 1)

    def drive(self, joints: list[int], **targets: Any) -> None:
        """Set the position motors of these joints."""
        self.setJointMotorControlArray(self.arm, joints, pybullet.POSITION_CONTROL, **targets)

    def set_obstacles(self, obstacles: Iterable[Shape]) -> None:
        obstacles = tuple(self._with_clouds_as_boxes(obstacles))
        allowed = [self.touching_links(obstacle) for obstacle in obstacles]
        self._moving = {}
        self._ages = {each: self._ages.get(each, 0.0) for each in obstacles if each.velocity is not None}
        with quiet():
            while self.bodies:
                body, _ = self.bodies.popitem()
                self.remove(body)
            for obstacle, links in zip(obstacles, allowed, strict=True):
                for shape in self._collision_shapes(obstacle):
                    body = self._add_body(obstacle, shape, _OBSTACLE_COLOUR, passing_links=links)
                    self.bodies[body] = links
                    if obstacle.velocity is not None:
                        self._moving[body] = obstacle
        self.move_obstacles(0.0)

    def move_obstacles(self, seconds: float) -> None:
        """Let those with a velocity go on, each until its horizon."""
        if not self._ages:
            return
        self._ages = {shape: age + seconds for shape, age in self._ages.items()}
        for body, shape in self._moving.items():
            age = min(self._ages[shape], shape.horizon or math.inf)
            position = np.add(shape.position, np.multiply(shape.velocity or 0.0, age))
            self.resetBasePositionAndOrientation(body, position.tolist(), shape.orientation)

    def rewind_obstacles(self) -> None:
        """Put those that have moved back where they were given."""
        self._ages = dict.fromkeys(self._ages, 0.0)
        self.move_obstacles(0.0)

    def _with_clouds_as_boxes(self, obstacles: Iterable[Shape]) -> Iterator[Shape]:
        for shape in obstacles:
            if not isinstance(shape, PointCloud):
                yield shape
                continue
            touching = [*shape.touchable_by, *self._standing]
            for centre, corners in zip(shape.cells.centres, shape.cells.boxes):
                size = np.maximum(corners[3:] - corners[:3], _THINNEST_CELL)
                yield Box(centre, size, name=shape.name, touchable_by=touching)

    def add_movable(self, shape: Shape, mass: float, centre: Array) -> int:
        """A free body of ``mass`` kg, whose frame in PyBullet is the shape's, moved to ``centre`` (3,) in it."""
        with quiet():
            if isinstance(shape, Mesh):  # PyBullet moves convex parts only
                file = hulls_obj([solid.vertices - centre for solid in shape.solids])
                collision_shape = self._shape(pybullet.GEOM_MESH, fileName=str(file))
            else:
                (collision_shape,) = self._collision_shapes(shape)
            return self._add_body(shape, collision_shape, _OBJECT_COLOUR, mass=mass, centre=centre)

    def remove(self, body: int) -> None:
        if self._gui:  # the window would go on drawing an object
            self.resetBasePositionAndOrientation(body, _OUT_OF_SIGHT, (0, 0, 0, 1))
        self.removeBody(body)
        del self.names[body]

    def fasten(self, body: int, link: int, force: float) -> int:
        """A constraint of at most ``force`` N that moves a body with one of the arm's links."""
        link_pose = self.getLinkState(self.arm, link, computeForwardKinematics=True)[:2]
        position, orientation = self.multiplyTransforms(
            *self.invertTransform(*link_pose), *self.getBasePositionAndOrientation(body)
        )
        constraint = self.createConstraint(
            *(self.arm, link, body, BASE_LINK, pybullet.JOINT_FIXED),
            jointAxis=(0, 0, 0),
            parentFramePosition=position,
            childFramePosition=(0, 0, 0),
            parentFrameOrientation=orientation,
        )
        self.changeConstraint(constraint, maxForce=force)
        return constraint

    def push(self, body: int, force: tuple[float, float, float]) -> None:
        """Apply a force in N to a body's centre, for the next step."""
        centre, _ = self.getBasePositionAndOrientation(body)
        self.applyExternalForce(body, BASE_LINK, force, centre, pybullet.WORLD_FRAME)

    def gear(self, follower: int, leader: int, ratio: float) -> int:
        """A constraint that keeps follower − ``ratio`` × leader at its ``relativePositionTarget``."""
        constraint = self.createConstraint(
            *(self.arm, follower, self.arm, leader, pybullet.JOINT_GEAR),
            jointAxis=(1, 0, 0),
            parentFramePosition=(0, 0, 0),
            childFramePosition=(0, 0, 0),
        )
        self.changeConstraint(constraint, gearRatio=-ratio, erp=_GEAR_GAIN, maxForce=_GEAR_FORCE)
        return constraint

    def near(self, body: int, other: int, within: float) -> list[ContactPoint]:
        """The closest points of two bodies that are at most ``within`` m apart."""
        return [ContactPoint.of(record) for record in self.getClosestPoints(body, other, within)]

    def pressing(self, body: int) -> list[ContactPoint]:
        """The contacts of a body that bore a force in the last step."""
        points = map(ContactPoint.of, self.getContactPoints(body))
        return [point for point in points if point.normal_force > 0]

    def _add_body(
        self,
        shape: Shape,
        collision_shape: int,
        colour: tuple[float, ...],
        passing_links: frozenset[int] = frozenset(),
        mass: float = 0.0,
        centre: Array | None = None,
    ) -> int:
        body = self.createMultiBody(
            baseMass=mass,
            baseCollisionShapeIndex=collision_shape,
            basePosition=list(shape.position if centre is None else transform(shape.pose, centre)),
            baseOrientation=list(shape.orientation),
            # As a multibody, a box that lands on another can rock and creep for ever.
            useMaximalCoordinates=mass > 0,
        )
        self.changeVisualShape(body, -1, rgbaColor=colour)
        # Set for every link, because PyBullet reuses body numbers and keeps their old filters.
        for link in self.links.values():
            collides = link not in passing_links
            self.setCollisionFilterPair(self.arm, body, link, BASE_LINK, int(collides))
        self.names[body] = shape.name or "an obstacle"
        return body

    def touching_links(self, obstacle: Shape) -> frozenset[int]:
        for name in obstacle.touchable_by:
            if name not in self.links:
                raise InputError(
                    f"Obstacle {obstacle.name!r}: touchable_by names {name!r}, which is not one of the "
                    f"robot's links ({', '.join(self.links)})."
                )
        return frozenset(self.links[name] for name in obstacle.touchable_by)

    def _collision_shapes(self, obstacle: Shape) -> Iterator[int]:
        if isinstance(obstacle, Sphere):
            yield self._shape(pybullet.GEOM_SPHERE, radius=obstacle.radius)
        elif isinstance(obstacle, Box):
            yield self._shape(pybullet.GEOM_BOX, halfExtents=tuple(side / 2 for side in obstacle.size))
        elif isinstance(obstacle, Cylinder):
            yield self._shape(pybullet.GEOM_CYLINDER, radius=obstacle.radius, height=obstacle.height)
        elif isinstance(obstacle, Mesh):
            faces = np.asarray(obstacle.faces)
            for first in range(0, len(faces), _FACES_A_BODY):
                used, indices = np.unique(faces[first : first + _FACES_A_BODY].ravel(), return_inverse=True)
                yield self._shape(
                    pybullet.GEOM_MESH,
                    vertices=tuple(map(tuple, np.asarray(obstacle.vertices)[used].tolist())),
                    indices=tuple(indices.tolist()),
                    flags=pybullet.GEOM_FORCE_CONCAVE_TRIMESH,
                )
        else:
            raise InputError(f"An obstacle is a Sphere, Box, Cylinder or Mesh, not {obstacle!r:.60}.")

    def _shape(self, kind: int, **dimensions: Any) -> int:
        # PyBullet never frees a shape that was used, so an obstacle that only moves keeps its own.
        key = (kind, *dimensions.values())
        if key not in self._shapes:
            self._shapes[key] = self.createCollisionShape(kind, **dimensions)
        return self._shapes[key]
