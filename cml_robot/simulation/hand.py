"""What the gripper takes, holds, drops and lets go of, as the contacts show it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cml_robot.simulation.fingers import Fingers
from cml_robot.simulation.objects import RESTING, Body, Objects, is_beneath
from cml_robot.simulation.world import World
from cml_robot.util.arrays import Array

if TYPE_CHECKING:
    from cml_robot.robot.robot import Robot

FARTHEST_FALL = 0.05  # m; an object that moves farther after it is let go was dropped, not put down
_SUCTION_REACH = 0.011  # m; the planner's, and a millimetre for the arm's tracking
_SUCTION_FORCE = 50.0  # N
_SUCTION_BREAK = 0.01  # m by which an object is pulled off a tool without fingers
_TOUCH = 0.001  # m; a closing finger that is this near to an object meets it in the next step or two
_HOVERING = 0.02  # m above a surface, up to which an object that is let go is being put on it
_OPPOSED = -0.3  # the largest cosine between the normals of two contacts that pinch
_PATIENCE = 0.1  # s for which fingers must be still, or without contact, for that to count
_STILL = 0.05  # closure a second
_PRESHAPED = 0.5  # closure up to which fingers that meet nothing have only been narrowed


class GripperState(NamedTuple):
    """The gripper at one instant."""

    closure: float  # 0 when open, 1 when closed
    moving: bool
    holding: str | None  # the object that the fingers have stalled on
    closed_on_air: bool  # they have closed and come to rest, and hold nothing


class Place(NamedTuple):
    """Where an object was taken or let go."""

    time: float  # s
    centre: Array  # (3,) m
    supports: frozenset[str]  # what it stood on or against there


@dataclass(eq=False)
class Closing:
    """One closing of the gripper, and what came of it. Times are the hand's, in s.

    Attributes:
        in_earnest: Whether the fingers were told to do more than narrow.
        body: What it took.
        slip: The farthest that this moved in the hand once the fingers had stalled, m.
        lost: When it left fingers that were still closed.
        came_to_rest: Its centre when the next closing began, (3,), m.
    """

    began: float
    in_earnest: bool = False
    body: Body | None = None
    taken: Place | None = None
    let_go: Place | None = None
    slip: float = 0.0
    lost: float | None = None
    came_to_rest: Array | None = None
    in_hand: Array | None = field(default=None, repr=False)  # its centre in the tool's frame, (3,), m


class Hand:
    """Follows the gripper from step to step. It exerts no force, except for a tool without fingers.

    Attributes:
        links: Those that move as one with the tool, fingers included.
        closings: In order.
        carry: The closing whose object is in the hand now.
        touchable: The objects that the hand is closing on, holding or letting go of.
        meant: The objects that a plan handles. None without a plan, when any may be meant.
    """

    def __init__(
        self, world: World, robot: Robot, objects: Objects, fingers: Fingers, time_step: float
    ) -> None:
        self._world = world
        self._objects = objects
        self._fingers = fingers
        self._time_step = time_step
        self._tool = world.links[robot.tool_link]
        self._suction: int | None = None  # the constraint
        self.links = frozenset(world.links[name] for name in robot.gripper.hand)
        self.time = 0.0
        self.begin()

    def begin(self, meant: Collection[str | None] | None = None) -> None:
        """Start afresh, with nothing in the hand."""
        self.meant = meant
        self.closings: list[Closing] = []
        self.carry: Closing | None = None
        self.touchable: set[str] = set()
        self._closes = False
        self._closure = self._fingers.closure
        self._last_moved = -np.inf
        self._last_pinched = -np.inf

    @property
    def state(self) -> GripperState:
        body = None if self.carry is None else self.carry.body
        is_closed = self._closes and self.closings[-1].in_earnest and not self._is_moving
        return GripperState(
            closure=self._fingers.closure if self._fingers.exist else float(self._closes),
            moving=self._is_moving,
            holding=None if body is None else body.given.name,
            closed_on_air=is_closed and body is None,
        )

    @property
    def tool_position(self) -> Array:
        """(3,), m."""
        position, _ = self._tool_pose()
        return np.array(position)

    def work(self, closes: bool) -> None:
        """The gripper has been told to close further, or to open further."""
        if closes and not self._closes and self.carry is None:
            if self.closings:
                self.closings[-1].came_to_rest = self._centre_if_present(self.closings[-1].body)
            self.closings.append(Closing(self.time))
        self._closes = closes
        if self._fingers.exist:
            self._last_moved = self.time
        elif closes and self.carry is None:
            self._attach()
        elif not closes:
            self._let_go()

    def forget(self, name: str) -> None:
        """An object is about to be removed."""
        self.touchable.discard(name)
        if self.state.holding == name:
            self._end_carry()

    def fall(self, closing: Closing) -> float:
        """How far, in m, its object went from where it was let go, until the next closing or until now."""
        rest = self._centre_if_present(closing.body) if closing.came_to_rest is None else closing.came_to_rest
        if closing.let_go is None or rest is None:
            return 0.0
        return float(np.linalg.norm(rest - closing.let_go.centre))

    def watch(self) -> None:
        """Take in the last step."""
        self.time += self._time_step
        if self._fingers.exist:
            self._watch_fingers()
        if self.carry is not None and not self._is_moving:
            self._watch_slip(self.carry)
        if not (self._closes or self._is_moving or self.carry):
            self.touchable.clear()
        if not self._is_moving:
            self._objects.tighten()

    @property
    def _is_moving(self) -> bool:
        return self.time - self._last_moved < _PATIENCE

    def _watch_fingers(self) -> None:
        closure = self._fingers.closure
        # Once they have stalled on an object, what moves the fingers is its slipping.
        has_stalled = self.carry is not None and self.carry.in_hand is not None
        if abs(closure - self._closure) > _STILL * self._time_step and not has_stalled:
            self._last_moved = self.time
        self._closure = closure
        if self._closes and self._fingers.commanded > _PRESHAPED:
            self.closings[-1].in_earnest = True

        if self.carry is not None:
            assert self.carry.body is not None
            if _pinches(self._contact_normals()[self.carry.body]):
                self._last_pinched = self.time
            if not self._closes and self._fingers.commanded < closure:
                self._let_go()
            elif self.time - self._last_pinched > _PATIENCE:
                self.carry.lost = self._last_pinched
                self._end_carry()
        elif self._closes and self._is_moving and self.closings[-1].body is None:
            normals = self._contact_normals()
            for body in filter(self._is_at_hand, self._objects.bodies.values()):
                self.touchable.add(body.given.name)
                self._objects.loosen(body)
                if _pinches(normals[body]):
                    self._take(body)
                    break

    def _is_at_hand(self, body: Body) -> bool:
        points = self._world.near(self._world.arm, body.number, _TOUCH)
        return any(point.link in self.links for point in points)

    def _contact_normals(self) -> dict[Body, list[tuple[float, float, float]]]:
        """Of the hand's contacts with each object."""
        bodies = {body.number: body for body in self._objects.bodies.values()}
        normals = defaultdict(list)
        for point in self._world.pressing(self._world.arm):
            if point.link in self.links and point.other_body in bodies:
                normals[bodies[point.other_body]].append(point.normal)
        return normals

    def _watch_slip(self, carry: Closing) -> None:
        assert carry.body is not None
        world = self._world
        tool_from_base = world.invertTransform(*self._tool_pose())
        in_hand, _ = world.multiplyTransforms(*tool_from_base, self._objects.centre(carry.body), (0, 0, 0, 1))
        if carry.in_hand is None:
            carry.in_hand = np.array(in_hand)
        carry.slip = max(carry.slip, math.dist(in_hand, carry.in_hand))
        if self._suction is not None and carry.slip > _SUCTION_BREAK:
            carry.lost = self.time
            self._end_carry()

    def _attach(self) -> None:
        self.closings[-1].in_earnest = True
        tool = self.tool_position
        distances = {body: self._objects.distance(body, tool) for body in self._objects.bodies.values()}
        nearest = min(distances, key=distances.__getitem__, default=None)
        if nearest is not None and distances[nearest] <= _SUCTION_REACH:
            self._take(nearest)
            self._suction = self._world.fasten(nearest.number, self._tool, _SUCTION_FORCE)

    def _take(self, body: Body) -> None:
        self.carry = self.closings[-1]
        self.carry.body = body
        self.carry.taken = self._place(body)
        self.touchable = {body.given.name}
        self._last_pinched = self.time
        self._objects.free(body)

    def _let_go(self) -> None:
        if self.carry is None or self.carry.body is None:
            return
        body = self.carry.body
        self.carry.let_go = self._place(body)
        # A scene that lacks the table that it was taken from lacks the one that it is put on.
        if body.stood_on_nothing and not self._objects.is_above_something(body, FARTHEST_FALL):
            self._objects.anchor(body)
        self._end_carry()

    def _end_carry(self) -> None:
        self.carry = None
        if self._suction is not None:
            self._world.removeConstraint(self._suction)
            self._suction = None

    def _centre_if_present(self, body: Body | None) -> Array | None:
        if body is None or body not in self._objects.bodies.values():
            return None
        return self._objects.centre(body)

    def _place(self, body: Body) -> Place:
        supports = frozenset(
            self._world.names[point.other_body]
            for point in self._objects.neighbours(body, _HOVERING)
            if point.distance <= RESTING or is_beneath(point)
        )
        return Place(self.time, self._objects.centre(body), supports)

    def _tool_pose(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self._world.getLinkState(self._world.arm, self._tool, computeForwardKinematics=True)[4:6]


def _pinches(normals: list[tuple[float, float, float]]) -> bool:
    return any(
        ax * bx + ay * by + az * bz < _OPPOSED for (ax, ay, az), (bx, by, bz) in combinations(normals, 2)
    )
