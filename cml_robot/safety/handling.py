"""The state of hand and objects between two gripper events, and how each event changes it.

An object is an obstacle until it is grasped, a link while it is held, and an obstacle again where it was put.
Contact is allowed only in zones round the place of an event.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cml_robot.collision.checker import CollisionChecker, by_kind
from cml_robot.collision.contacts import Contacts
from cml_robot.collision.zones import ContactZone
from cml_robot.errors import InputError, PlanningError
from cml_robot.geometry.shapes import Shape
from cml_robot.motion.gripper import GripperEvent
from cml_robot.robot.gripper import ANYWHERE, OPEN
from cml_robot.robot.robot import Robot
from cml_robot.safety.grasp import Grasp, close_on
from cml_robot.safety.resting import MEASURED_INSIDE, is_beneath
from cml_robot.scene.objects import SceneObject
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array

_ROOM = 2e-4  # m below the distance at an event, without which not even standing there could be proved
_FINGER_ROOM = 0.001  # m; fingers that are near a support may pass it a little closer
_SUPPORTING = 0.003  # m beyond the clearance within which a shape counts as the object's support
# The distances from an event's place between which a zone's allowance fades, m.
_HAND_ZONE = (0.06, 0.10)
_SUPPORT_ZONE = (0.02, 0.045)
_LEAST_SLOPE = 0.4  # m of distance from its support that an object gains for each m that it moves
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
        tool_from_held: Its pose (4, 4) in the tool's frame.
        grasp: How it is held, if it has a shape.
        zones: Round the last event.
        shifts: How far the fingers may have moved each object that was put down, m. It is grown by as much.
        uncertainties: By how much to grow each object of uncertain pose while it is carried, m.
    """

    robot: Robot
    scene: Scene
    closures: tuple[float, float] | None = None
    held: SceneObject | None = None
    tool_from_held: Array | None = None
    grasp: Grasp | None = None
    zones: tuple[ContactZone, ...] = ()
    shifts: Mapping[str, float] = field(default_factory=dict)
    uncertainties: Mapping[str, float] = field(default_factory=dict)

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
        return CollisionChecker(self._body, self.scene, self._padding, (*self.zones, *zones))

    @cached_property
    def _checker(self) -> CollisionChecker:
        return CollisionChecker(self._body, self.scene, self._padding, self.zones)

    @cached_property
    def _padding(self) -> Array | None:
        if not self.shifts:
            return None
        return np.array([self.shifts.get(shape.name, 0.0) for shape in self.scene.obstacles])

    @cached_property
    def _body(self) -> Robot:
        body = self.robot if self.closures is None else self.robot.gripper.body(self.closures)
        return body if self.grasp is None else body.carrying(self.grasp.shape, padding=self.grasp.padding)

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
            return self._without_shape(replace(self._holding(position, thing), closures=ANYWHERE))
        if closes:
            return self._without_shape(self if self.held else replace(self, closures=ANYWHERE))
        if self.grasp is not None:
            return self._release(position, self.grasp)
        scene = self.scene if self.held is None else self.scene.with_object(self._held_at(position))
        return self._without_shape(replace(self, scene=scene, closures=OPEN, held=None))

    def past_event(self, position: Array, closes: bool, name: str | None) -> Transition:
        """``event``, for one that has happened. Whatever stands at its place now came later."""
        with contextlib.suppress(PlanningError):
            return self.event(position, closes, name)
        transition = replace(self, scene=replace(self.scene, obstacles=())).event(position, closes, name)
        scene = replace(transition.after.scene, obstacles=self.scene.fixed_obstacles)
        return replace(transition, after=replace(transition.after, scene=scene))

    def depth_at(self, position: Array) -> float:
        """How deep, in m, what is held lies inside an obstacle with the arm at ``position`` (D,)."""
        if self.grasp is None:
            return 0.0
        distances = self._distances(position, [self.grasp.shape.name], within=_ROOM)
        return max([0.0, *(-distance - self.grasp.padding for _, distance in distances)])

    def is_supported(self, position: Array, within: float) -> bool:
        """Whether what is held is ``within`` m of an obstacle with the arm at ``position`` (D,)."""
        return self.grasp is not None and bool(self._distances(position, [self.grasp.shape.name], within))

    def _holding(self, position: Array, thing: SceneObject) -> Handling:
        tool_from_held = np.linalg.solve(self.robot.tool_pose(position), thing.pose)
        return replace(self, held=thing, tool_from_held=tool_from_held)

    def _held_at(self, position: Array) -> SceneObject:
        assert self.held is not None and self.tool_from_held is not None
        return self.held.at(self.robot.tool_pose(position) @ self.tool_from_held)

    def _without_shape(self, after: Handling) -> Transition:
        moving = self if self.grasp else replace(self, closures=ANYWHERE)
        return Transition(self.checker(), moving.checker(), after)

    def _take(self, position: Array, thing: SceneObject, shape: Shape) -> Transition:
        if shape.name in self.robot.link_names:
            raise InputError(f"the object '{shape.name}' needs a name that no link has")
        tool = self.robot.tool_pose(position)
        grasp = close_on(self.robot.gripper, shape.at(np.linalg.solve(tool, shape.pose)))
        grasp = replace(
            grasp,
            shift=grasp.shift + self.shifts.get(thing.name, 0.0),
            uncertainty=self.uncertainties.get(thing.name, 0.0),
        )
        scene = self.scene.without(shape)
        holding = self._holding(position, thing)
        closing = replace(holding, scene=scene, closures=(0.0, grasp.closures[1]), grasp=grasp, zones=())
        object_zones, finger_zones = closing._support_zones(position, grasp, deepest=MEASURED_INSIDE)
        zones = (*object_zones, *finger_zones)
        return Transition(
            arrival=self.checker([self._hand_zone(position, shape), *finger_zones]),
            during=closing.checker(zones),
            after=replace(closing, closures=grasp.closures, zones=zones),
        )

    def _release(self, position: Array, grasp: Grasp) -> Transition:
        put = self._held_at(position)
        assert put.shape is not None
        opening = replace(self, closures=(0.0, grasp.closures[1]))
        object_zones, finger_zones = opening._support_zones(position, grasp, deepest=_ROOM)
        zones = (*object_zones, *finger_zones)
        # The fingers have centred it, so its shift has not brought it nearer to them.
        departure = (self._hand_zone(position, put.shape, grasp.shift), *finger_zones)
        shifts = {**self.shifts, put.name: grasp.shift}
        scene = self.scene.with_object(put)
        return Transition(
            arrival=self.checker(zones),
            during=opening.checker(zones),
            after=replace(
                self, scene=scene, closures=OPEN, held=None, grasp=None, zones=departure, shifts=shifts
            ),
        )

    def _hand_zone(self, position: Array, shape: Shape, padding: float = 0.0) -> ContactZone:
        """The open hand may come up to the object, and ``padding`` m into what it is grown by."""
        return self._tool_zone(position, shape, self.robot.gripper.hand, self.scene.clearance + padding)

    def _tool_zone(
        self, position: Array, obstacle: Shape, links: Sequence[str], allowance: float
    ) -> ContactZone:
        centre = self.robot.tool_pose(position)[:3, 3]
        inner, outer = _HAND_ZONE
        outer = max(outer, inner + _FADE_PER_CLEARANCE * allowance)
        return ContactZone(obstacle, links, allowance, self.robot.tool_link, centre, inner, outer)

    def _object_zone(self, position: Array, grasp: Grasp, support: Shape, distance: float) -> ContactZone:
        """The held object may stay about as near to ``support`` as its true ``distance`` (m) at ``position``.

        The slope does not depend on the padding. So what is proved with more padding holds with less.
        """
        clearance = self.scene.clearance
        least_distance = min(distance - _ROOM, max(distance - _SUPPORTING, 0.0))
        inner, outer = _SUPPORT_ZONE
        fade = max(outer - inner, _FADE_PER_CLEARANCE * clearance)
        slope = max((clearance - least_distance) / fade, _LEAST_SLOPE)
        allowance = max(clearance - least_distance + grasp.padding, _ROOM)
        centre = (self.robot.tool_pose(position) @ grasp.shape.pose)[:3, 3]
        name = grasp.shape.name
        return ContactZone(support, [name], allowance, name, centre, inner, inner + allowance / slope)

    def _support_zones(
        self, position: Array, grasp: Grasp, deepest: float
    ) -> tuple[list[ContactZone], list[ContactZone]]:
        """Where the object, and where the fingers, may be as near to what it stands on as they are at ``position``.

        Args:
            deepest: How far the object may be inside that, m.
        """
        name = grasp.shape.name
        clearance = self.scene.clearance
        self._require_room_beside(position, grasp)
        object_zones = []
        for support, padded_distance in self._distances(position, [name], clearance + _SUPPORTING):
            distance = padded_distance + grasp.padding
            if distance < -deepest:
                raise PlanningError(
                    f"{name} is {-1000 * distance:.1f} mm inside {support.name}", name, support.name
                )
            object_zones.append(self._object_zone(position, grasp, support, distance))

        gripper = self.robot.gripper
        fingers = sorted(
            {self.robot.link_names[self.robot.hulls[i].link] for own in gripper.fingers for i in own}
        )
        finger_zones = []
        for support, distance in self._distances(position, fingers, clearance + _ROOM):
            if any(zone.obstacle is support for zone in object_zones):
                allowance = clearance - np.clip(distance - _FINGER_ROOM, 0.0, clearance)
                finger_zones.append(self._tool_zone(position, support, fingers, allowance))
        return object_zones, finger_zones

    def _require_room_beside(self, position: Array, grasp: Grasp) -> None:
        """An object of uncertain pose may rest on a support, but must not scrape what stands beside it."""
        if not grasp.uncertainty:
            return
        name = grasp.shape.name
        checker = self._checker.without_zones
        near = self._contacts(position, [name], within=-grasp.shift)
        beside = near.select(~is_beneath(checker, position[None], near, grasp.padding))
        if len(beside.check):
            nearest = beside.distance.argmin()
            _, obstacle = checker.names(beside.check[nearest], beside.other[nearest])
            gap = max(beside.distance[nearest] + grasp.padding, 0.0)
            raise PlanningError(
                f"{name} may be {1000 * grasp.uncertainty:.0f} mm from its stated pose, and is only "
                f"{1000 * gap:.0f} mm from {obstacle}; locate it better, or accept more risk",
                name,
                obstacle,
            )

    def _distances(self, position: Array, links: Sequence[str], within: float) -> list[tuple[Shape, float]]:
        """The obstacles that ``links`` come ``within`` m of, each with its distance in m."""
        contacts = self._contacts(position, links, within)
        shapes = self._checker.without_zones.model.solid_shape[contacts.other]
        return [
            (self.scene.obstacles[shape], float(contacts.distance[shapes == shape].min()))
            for shape in np.unique(shapes)
        ]

    def _contacts(self, position: Array, links: Sequence[str], within: float) -> Contacts:
        checker = self._checker.without_zones
        contacts = checker.contacts(position[None], by_kind(obstacles=max(within, _ROOM)))
        contact_links = checker.model.hull_link[contacts.hull]
        is_own = np.isin(np.array(checker.robot.link_names)[contact_links], links)
        return contacts.select(is_own & (contacts.distance < within))
