"""Distances and contacts at one instant, by PyBullet's own geometry."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from cml_robot.simulation.bullet_records import ContactPoint
from cml_robot.simulation.hand import Closing, Hand
from cml_robot.simulation.objects import Body, Objects, is_beneath
from cml_robot.simulation.world import World
from cml_robot.util.arrays import Array

FAR = 0.25  # m; larger distances are reported as this
_RECEDING = 0.01  # m by which the nearest thing is expected to get farther from one survey to the next
_REACHING = 0.1  # m from the tool to an object, within which the hand's nearness to it is meant


@dataclass(frozen=True)
class Measurement:
    """The arm and what it carries at one instant. Contacts that ``touchable_by`` or a grasp allows are left out."""

    clearance: float  # m, negative in penetration, at most FAR
    contacts: int  # pairs of a link or the carried object, and an obstacle or object, that touch


class Gap(NamedTuple):
    """Between a link or the carried object, and an obstacle or object."""

    part: str
    other: str
    distance: float  # m; zero or less if they touch
    beneath: bool = False  # whether the other could bear the carried object


@dataclass(frozen=True, eq=False)
class Survey:
    """All that is measured at one instant, before it is known where the carried object will be put.

    Attributes:
        arm: The links that touch something, or else the nearest one.
        carried: From the carried object to each thing that is near enough to be looked for.
        carry: The closing that took it.
        centre: Where it is, (3,), m.
    """

    arm: list[Gap]
    carried: list[Gap]
    carry: Closing | None = None
    centre: Array | None = None

    def gaps(self, is_support: Callable[[Gap], bool]) -> list[Gap]:
        """Without those between the carried object and its supports."""
        return [*self.arm, *(gap for gap in self.carried if not is_support(gap))]

    def measurement(self) -> Measurement:
        """With whatever is beneath the carried object as its support."""
        distances = [gap.distance for gap in self.gaps(lambda gap: gap.beneath)]
        return Measurement(min([FAR, *distances]), contacts=sum(distance <= 0 for distance in distances))


def survey(
    world: World, objects: Objects, hand: Hand, stepped: bool, last: Survey | None = None, far: float = FAR
) -> Survey:
    """Measure the world as it stands.

    Args:
        stepped: Whether its contact forces are up to date.
        last: An earlier survey. It changes nothing in the result, and saves searching far for the nearest link.
        far: Nothing farther than this is looked for, m.
    """
    within = min(max(last.arm[0].distance, 0.0) + _RECEDING, far) if last and last.arm else far
    arm = _arm_gaps(world, objects, hand, stepped, within)
    if not arm and within < far:
        arm = _arm_gaps(world, objects, hand, stepped, far)
    if hand.carry is None or hand.carry.body is None:
        return Survey(arm, [])
    body = hand.carry.body
    points = objects.neighbours(body, far)
    if stepped:
        points += _pressing(world, body.number, lambda point: point.other_body != world.arm)
    carried = [
        Gap(body.given.name, world.names[point.other_body], point.distance, is_beneath(point))
        for point in _nearest_of_each_pair(points)
    ]
    return Survey(arm, carried, hand.carry, objects.centre(body))


def _arm_gaps(world: World, objects: Objects, hand: Hand, stepped: bool, within: float) -> list[Gap]:
    allowed = dict(world.bodies)  # the links that may touch each body
    for name, body in objects.bodies.items():
        allowed[body.number] = body.touchable_by | (hand.links if name in hand.touchable else frozenset())

    def is_forbidden(point: ContactPoint) -> bool:
        return point.other_body in allowed and point.link not in allowed[point.other_body]

    points = [
        point for body in allowed for point in world.near(world.arm, body, within) if is_forbidden(point)
    ]
    if stepped:
        points += _pressing(world, world.arm, is_forbidden)
    near = {point.other_body for point in points}
    approaching = {  # the links that may come near each object, but not touch it
        body.number: _approaching_links(world, objects, hand, body)
        for body in objects.bodies.values()
        if body.number in near
    }
    counted = [
        point
        for point in points
        if point.distance <= 0 or point.link not in approaching.get(point.other_body, ())
    ]
    touching = _nearest_of_each_pair(point for point in counted if point.distance <= 0)
    nearest = touching or sorted(counted, key=lambda point: point.distance)[:1]
    return [
        Gap(world.link_names[point.link], world.names[point.other_body], point.distance) for point in nearest
    ]


def _approaching_links(world: World, objects: Objects, hand: Hand, body: Body) -> frozenset[int]:
    if hand.carry is not None:
        # What is carried is a part of the arm, whose distance from itself is no clearance.
        return frozenset(world.link_names if hand.carry.body is body else ())
    is_meant = hand.meant is None or body.given.name in hand.meant
    is_reached_for = is_meant and objects.distance(body, hand.tool_position) < _REACHING
    return hand.links if is_reached_for else frozenset()


def _pressing(world: World, body: int, counts: Callable[[ContactPoint], bool]) -> list[ContactPoint]:
    # The solver can hold a link that pushes on an obstacle a hair's breadth away from it.
    return [point._replace(distance=0.0) for point in world.pressing(body) if counts(point)]


def _nearest_of_each_pair(points: Iterable[ContactPoint]) -> list[ContactPoint]:
    farthest_first = sorted(points, key=lambda point: -point.distance)
    return list({(point.link, point.other_body): point for point in farthest_first}.values())
