"""The state of hand and objects between two gripper events, and how each event changes it.

An object is an obstacle until it is grasped, a link while it is held, and an obstacle again where it was put.
Contact is allowed only in zones round the place of an event.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cml_robot.collision.checker import CollisionChecker, by_kind
from cml_robot.collision.zones import ContactZone
from cml_robot.errors import InputError, PlanningError
from cml_robot.geometry.shapes import Shape
from cml_robot.motion.gripper import GripperEvent
from cml_robot.robot.gripper import ANYWHERE, OPEN
from cml_robot.robot.robot import Robot
from cml_robot.safety.grasp import Grasp, close_on
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array

MEASURED_INSIDE = 0.005  # m by which an object may have been measured inside what it stands on
_ROOM = 2e-4  # m below the distance at an event, without which not even standing there could be proved
_FINGER_ROOM = 0.001  # m; fingers that are near a support may pass it a little closer
_SUPPORTING = 0.003  # m beyond the clearance within which a shape counts as the object's support
# The distances from an event's place between which a zone's allowance fades, m.
_HAND_ZONE = (0.06, 0.10)
_SUPPORT_ZONE = (0.02, 0.045)
_FADE_PER_CLEARANCE = 2.5  # a large clearance takes longer to regain


@dataclass(frozen=True, eq=False)
class Transition:
    """One gripper event.

    Attributes:
        arrival: For the motion that leads to it.
        during: For the arm at rest while the fingers move.
        after: The state in which it leaves hand and objects.
    """

    arrival: CollisionChecker
    during: CollisionChecker
    after: Handling


@dataclass(frozen=True, eq=False)
class Handling:
    """Where the fingers and the objects are.

    Attributes:
        robot: With nothing in its hand.
        scene: What stands still. An object in the hand is still listed where it was taken, without a shape.
        closures: Between which the fingers are. None for a robot whose body already covers all that they do.
        held: The object in the hand, as it stood when it was taken.
        grasp: How that is held, if it has a shape.
        zones: Round the last event.
    """

    robot: Robot
    scene: Scene
    closures: tuple[float, float] | None = None
    held: SceneObject | None = None
    grasp: Grasp | None = None
    zones: tuple[ContactZone, ...] = ()

    @classmethod
    def before(cls, robot: Robot, scene: Scene, events: Sequence[GripperEvent]) -> Handling:
        """The state before the first of ``events``.

        Fingers that are about to open may be anywhere. Without objects, they may be anywhere all along.
        """
        if not events:
            return cls(robot, scene)
        if not scene.objects:
            return cls(robot.with_moving_gripper(), scene)
        return cls(robot, scene, OPEN if events[0].closes else ANYWHERE)

    def checker(self, zones: Sequence[ContactZone] = ()) -> CollisionChecker:
        """For a motion in this state, with further ``zones``."""
        if not zones:
            return self._checker
        return CollisionChecker(self._body, self.scene, zones=(*self.zones, *zones))

    @cached_property
    def _checker(self) -> CollisionChecker:
        return CollisionChecker(self._body, self.scene, zones=self.zones)

    @cached_property
    def _body(self) -> Robot:
        body = self.robot if self.closures is None else self.robot.gripper.body(self.closures)
        return body if self.grasp is None else body.carrying(self.grasp.shape, padding=self.grasp.shift)

    @cached_property
    def _checker_without_zones(self) -> CollisionChecker:
        return CollisionChecker(self._body, self.scene)

    def event(self, position: Array, closes: bool, name: str | None) -> Transition:
        """Work the gripper with the arm at ``position`` (D,).

        Args:
            name: The object that a closing takes; None if none is known.

        Raises:
            PlanningError: If the fingers would not take hold of it, or it stands inside something.
        """
        if self.closures is None:
            return Transition(self.checker(), self.checker(), self)
        if closes and self.held is None and name is not None:
            thing = self.scene.object(name)
            if thing.shape is not None:
                return self._take(position, thing, thing.shape)
            return self._without_shape(replace(self, closures=ANYWHERE, held=thing))
        if closes:
            return self._without_shape(self if self.held else replace(self, closures=ANYWHERE))
        if self.grasp is not None:
            return self._release(position, self.grasp)
        return self._without_shape(replace(self, closures=OPEN, held=None))

    def depth_at(self, position: Array) -> float:
        """How deep, in m, what is held lies inside an obstacle with the arm at ``position`` (D,)."""
        if self.grasp is None:
            return 0.0
        distances = self._distances(position, [self.grasp.shape.name], within=_ROOM)
        return max([0.0, *(-distance - self.grasp.shift for _, distance in distances)])

    def is_supported(self, position: Array, within: float) -> bool:
        """Whether what is held is ``within`` m of an obstacle with the arm at ``position`` (D,)."""
        return self.grasp is not None and bool(self._distances(position, [self.grasp.shape.name], within))

    def _without_shape(self, after: Handling) -> Transition:
        moving = self if self.grasp else replace(self, closures=ANYWHERE)
        return Transition(self.checker(), moving.checker(), after)

    def _take(self, position: Array, thing: SceneObject, shape: Shape) -> Transition:
        if shape.name in self.robot.link_names:
            raise InputError(f"the object '{shape.name}' needs a name that no link has")
        tool = self.robot.tool_pose(position)
        grasp = close_on(self.robot.gripper, shape.at(np.linalg.solve(tool, shape.pose)))
        closing = Handling(self.robot, self.scene.without(shape), (0.0, grasp.closures[1]), thing, grasp)
        object_zones, finger_zones = closing._support_zones(position, grasp, deepest=MEASURED_INSIDE)
        zones = (*object_zones, *finger_zones)
        return Transition(
            arrival=self.checker([self._hand_zone(position, shape), *finger_zones]),
            during=closing.checker(zones),
            after=replace(closing, closures=grasp.closures, zones=zones),
        )

    def _release(self, position: Array, grasp: Grasp) -> Transition:
        assert self.held is not None
        put = self.held.at(self.robot.tool_pose(position) @ grasp.shape.pose)
        assert put.shape is not None
        opening = replace(self, closures=(0.0, grasp.closures[1]))
        object_zones, finger_zones = opening._support_zones(position, grasp, deepest=_ROOM)
        zones = (*object_zones, *finger_zones)
        departure = (self._hand_zone(position, put.shape), *finger_zones)
        return Transition(
            arrival=self.checker(zones),
            during=opening.checker(zones),
            after=Handling(self.robot, self.scene.with_object(put), OPEN, zones=departure),
        )

    def _hand_zone(self, position: Array, shape: Shape) -> ContactZone:
        """The open hand may come up to the object, but not touch it."""
        tool = self.robot.tool_pose(position)[:3, 3]
        hand = self.robot.gripper.hand
        return self._zone(shape, hand, self.scene.clearance, self.robot.tool_link, tool, _HAND_ZONE)

    def _zone(
        self,
        obstacle: Shape,
        links: Sequence[str],
        allowance: float,
        frame: str,
        centre: Array,
        radii: tuple[float, float],
    ) -> ContactZone:
        inner, outer = radii
        outer = max(outer, inner + _FADE_PER_CLEARANCE * self.scene.clearance)
        return ContactZone(obstacle, links, allowance, frame, centre, inner, outer)

    def _support_zones(
        self, position: Array, grasp: Grasp, deepest: float
    ) -> tuple[list[ContactZone], list[ContactZone]]:
        """Where the object, and where the fingers, may be as near to what it stands on as they are at ``position``.

        Args:
            deepest: How far the object may be inside that, m.
        """
        name = grasp.shape.name
        clearance = self.scene.clearance
        tool = self.robot.tool_pose(position)
        centre = (tool @ grasp.shape.pose)[:3, 3]
        object_zones = []
        for support, padded_distance in self._distances(position, [name], clearance + _SUPPORTING):
            distance = padded_distance + grasp.shift
            if distance < -deepest:
                raise PlanningError(
                    f"{name} is {-1000 * distance:.1f} mm inside {support.name}", name, support.name
                )
            floor = min(distance - _ROOM, 0.0) - grasp.shift
            object_zones.append(self._zone(support, [name], clearance - floor, name, centre, _SUPPORT_ZONE))

        gripper = self.robot.gripper
        fingers = sorted(
            {self.robot.link_names[self.robot.hulls[i].link] for own in gripper.fingers for i in own}
        )
        finger_zones = []
        for support, distance in self._distances(position, fingers, clearance + _ROOM):
            if any(zone.obstacle is support for zone in object_zones):
                allowance = clearance - np.clip(distance - _FINGER_ROOM, 0.0, clearance)
                finger_zones.append(
                    self._zone(support, fingers, allowance, self.robot.tool_link, tool[:3, 3], _HAND_ZONE)
                )
        return object_zones, finger_zones

    def _distances(self, position: Array, links: Sequence[str], within: float) -> list[tuple[Shape, float]]:
        """The obstacles that ``links`` come ``within`` m of, each with its distance in m."""
        checker = self._checker_without_zones
        contacts = checker.contacts(position[None], by_kind(obstacles=within))
        contact_links = checker.model.hull_link[checker.hulls(contacts.check)]
        own = contacts.select(np.isin(np.array(checker.robot.link_names)[contact_links], links))
        shapes = checker.model.solid_shape[own.other]
        return [
            (self.scene.obstacles[shape], float(own.distance[shapes == shape].min()))
            for shape in np.unique(shapes)
        ]
