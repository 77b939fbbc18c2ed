"""Objects as free bodies. One that nothing holds up is anchored, as its scene has left out what it stands on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cml_robot.geometry.shapes import Mesh, Shape
from cml_robot.scene.objects import SceneObject
from cml_robot.simulation.bullet_records import BASE_LINK, ContactPoint, Pose
from cml_robot.simulation.world import GRAVITY, World
from cml_robot.util.arrays import Array

DEFAULT_MASS = 0.1  # kg
RESTING = 0.005  # m from its support, within which an object stands on it
_LEAST_MASS = 0.01  # kg; the solver shoots a much lighter body out from between the fingers
_FRICTION = 0.8  # PyBullet multiplies it by the other body's: 1 for fingers and 0.5 for obstacles
_ROLLING_FRICTION = 1e-4  # m; without any, a ball never stops
_UPWARD = 0.5  # least vertical part of the normal of a surface that bears weight
_TRIAL = 0.25  # s for which new objects are left to themselves
_TRIAL_MOVE = 0.01  # m; one that moves farther in that time does not stand
_ABYSS = 5.0  # m below where it was placed, at which a falling object is stopped


@dataclass(eq=False)
class Body:
    """An object in PyBullet.

    Attributes:
        given: As it was placed.
        number: PyBullet's.
        centre: Of mass, in the object's frame, (3,), m.
        touchable_by: The arm's links whose contact with it is no collision.
        is_anchored: Whether it is held up by the simulator at present.
        is_loose: Whether it gives way to a push all the same.
        stood_on_nothing: Whether it was anchored when it was placed.
    """

    given: SceneObject
    number: int
    centre: Array
    touchable_by: frozenset[int]
    is_anchored: bool = False
    is_loose: bool = False
    stood_on_nothing: bool = False

    @cached_property
    def extent(self) -> list[list[float]]:
        """The lower and the upper corner of the box round it, in its own frame, m."""
        return self.given.extent.tolist()


class Objects:
    """The ``bodies`` of a world's objects, by name. Every object given here has a shape."""

    def __init__(self, world: World, time_step: float) -> None:
        self._world = world
        self._time_step = time_step
        self.bodies: dict[str, Body] = {}

    @property
    def given(self) -> list[SceneObject]:
        """As they were placed."""
        return [body.given for body in self.bodies.values()]

    def check(self, objects: Sequence[SceneObject]) -> None:
        """Raise the ``InputError`` that ``add`` would, before anything has changed."""
        for thing in objects:
            self._world.touching_links(_shape_of(thing))

    def outdated(self, objects: Sequence[SceneObject]) -> list[str]:
        """The names of the bodies that are not among ``objects`` as they were placed."""
        wanted = {thing.name: thing for thing in objects}
        return [name for name, body in self.bodies.items() if wanted.get(name) != body.given]

    def add(self, objects: Sequence[SceneObject]) -> None:
        """Give a body to each that has none, and anchor those that would fall."""
        added = [self._create(thing) for thing in objects if thing.name not in self.bodies]
        for body in added:
            if not self.is_above_something(body, RESTING):
                self.anchor(body)
        for body in self._unsteady([body for body in added if not body.is_anchored]):
            self.anchor(body)
        for body in added:
            body.stood_on_nothing = body.is_anchored

    def remove(self, name: str) -> None:
        self._world.remove(self.bodies.pop(name).number)

    def pose(self, name: str) -> Pose:
        """Of the object's own frame."""
        body = self.bodies[name]
        at_centre = Pose(*self._world.getBasePositionAndOrientation(body.number))
        position, _ = self._world.multiplyTransforms(*at_centre, -body.centre, (0, 0, 0, 1))
        return Pose(position, at_centre.orientation) if body.centre.any() else at_centre

    def centre(self, body: Body) -> Array:
        """(3,): where its centre of mass is, m."""
        position, _ = self._world.getBasePositionAndOrientation(body.number)
        return np.array(position)

    def distance(self, body: Body, point: Array) -> float:
        """From a point (3,) to the box round the object, m."""
        world = self._world
        world_from_object = self.pose(body.given.name)
        local, _ = world.multiplyTransforms(*world.invertTransform(*world_from_object), point, (0, 0, 0, 1))
        sides = zip(local, *body.extent)
        return math.hypot(*(max(lower - along, along - upper, 0.0) for along, lower, upper in sides))

    def neighbours(self, body: Body, within: float) -> list[ContactPoint]:
        """Its closest points to the obstacles and other objects that are ``within`` m."""
        world = self._world
        others = (number for number in world.names if number != body.number)
        return [point for other in others for point in world.near(body.number, other, within)]

    def is_above_something(self, body: Body, within: float) -> bool:
        return any(is_beneath(point) for point in self.neighbours(body, within))

    def anchor(self, body: Body) -> None:
        """Keep it where it is."""
        self._stop(body)
        self._world.changeDynamics(body.number, BASE_LINK, mass=0.0)
        body.is_anchored = True
        body.is_loose = False

    def loosen(self, body: Body) -> None:
        """Let a finger push an anchored object across to the other, as it would on a table."""
        if body.is_anchored and not body.is_loose:
            self._world.changeDynamics(body.number, BASE_LINK, mass=_mass_of(body.given))
            body.is_loose = True
            self._hold_up(body)

    def tighten(self) -> None:
        """Anchor again what was loosened and not taken."""
        for body in self.bodies.values():
            if body.is_loose:
                self.anchor(body)

    def free(self, body: Body) -> None:
        if body.is_anchored:
            self._world.changeDynamics(body.number, BASE_LINK, mass=_mass_of(body.given))
        body.is_anchored = False
        body.is_loose = False

    def after_step(self) -> None:
        for body in self.bodies.values():
            if body.is_loose:
                self._hold_up(body)
            elif not body.is_anchored and self.centre(body)[2] < body.given.position[2] - _ABYSS:
                self.anchor(body)  # there is no floor

    def _hold_up(self, body: Body) -> None:
        self._stop(body)
        self._world.push(body.number, (0.0, 0.0, GRAVITY * _mass_of(body.given)))

    def _stop(self, body: Body) -> None:
        self._world.resetBaseVelocity(body.number, (0, 0, 0), (0, 0, 0))

    def _create(self, thing: SceneObject) -> Body:
        world = self._world
        shape = _shape_of(thing)
        centre = _centre_of_mass(shape)
        number = world.add_movable(shape, _mass_of(thing), centre)
        world.changeDynamics(
            number,
            BASE_LINK,
            lateralFriction=_FRICTION,
            rollingFriction=_ROLLING_FRICTION,
            spinningFriction=_ROLLING_FRICTION,
        )
        self.bodies[thing.name] = Body(thing, number, centre, world.touching_links(shape))
        return self.bodies[thing.name]

    def _unsteady(self, bodies: Sequence[Body]) -> list[Body]:
        """Those that tip or slide when left to themselves, like a board whose prop is not in the scene."""
        if not bodies:
            return []
        world = self._world
        before = [self.centre(body) for body in bodies]
        state = world.saveState()
        for _ in range(round(_TRIAL / self._time_step)):
            world.stepSimulation()
        moves = [np.linalg.norm(self.centre(body) - centre) for body, centre in zip(bodies, before)]
        world.restoreState(state)
        world.removeState(state)
        return [body for body, move in zip(bodies, moves) if move > _TRIAL_MOVE]


def is_beneath(point: ContactPoint) -> bool:
    """Whether the other body could bear the first there."""
    return point.normal[2] > _UPWARD


def _shape_of(thing: SceneObject) -> Shape:
    assert thing.shape is not None
    return thing.shape


def _mass_of(thing: SceneObject) -> float:
    return max(thing.mass or DEFAULT_MASS, _LEAST_MASS)


def _centre_of_mass(shape: Shape) -> Array:
    """(3,), in the shape's frame. A mesh may be open, so it counts as a shell."""
    if not isinstance(shape, Mesh):
        return np.zeros(3)
    corners = shape.vertices[shape.faces]
    edges = corners[:, 1:] - corners[:, :1]
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1)
    return np.average(corners.mean(axis=1), axis=0, weights=areas if areas.any() else None)
