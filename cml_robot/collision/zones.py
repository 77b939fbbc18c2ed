"""Places where some links may come closer to one obstacle than the clearance, as at a grasp or a set-down.

Inside a zone, every query adds an allowance to those links' distance from that obstacle. It fades with the distance
of one link's origin from the zone's centre, so the sum is continuous, and the proof by bisection holds for it too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cml_robot.collision.contact_kernels import PackedZones
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.chain import motion_bounds
from cml_robot.robot.robot import Robot
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class ContactZone:
    """While ``frame``'s origin is near ``centre`` (3,), ``links`` may be ``allowance`` m closer to ``obstacle``.

    Attributes:
        obstacle: The very shape that is in the scene. A zone whose shape is not there has no effect.
        inner, outer: The distances from the centre, in m, between which the allowance fades to nothing.
    """

    obstacle: Shape
    links: Sequence[str]
    allowance: float
    frame: str
    centre: Array
    inner: float
    outer: float

    @property
    def slope(self) -> float:
        """How fast the allowance changes at most, in m per m that the frame moves."""
        return self.allowance / (self.outer - self.inner)


def pack_zones(zones: Sequence[ContactZone], robot: Robot, scene: Scene) -> PackedZones:
    """Lay zones out for compiled code."""
    assert all(zone.allowance >= 0 for zone in zones)
    indices = {id(shape): index for index, shape in enumerate(scene.obstacles)} if zones else {}
    links = [np.isin(robot.link_names, zone.links) for zone in zones]
    return PackedZones(
        shape=np.array([indices.get(id(zone.obstacle), -1) for zone in zones], dtype=np.int64),
        links=np.array(links, dtype=bool).reshape(len(zones), len(robot.link_names)),
        frame=np.array([robot.link_names.index(zone.frame) for zone in zones], dtype=np.int64),
        centre=np.array([zone.centre for zone in zones], dtype=float).reshape(-1, 3),
        outer=np.array([zone.outer for zone in zones], dtype=float),
        slope=np.array([zone.slope for zone in zones], dtype=float),
        allowance=np.array([zone.allowance for zone in zones], dtype=float),
    )


def allowance_bounds(zones: PackedZones, robot: Robot) -> Array:
    """(L, L): how fast each link's allowance can change, in m per unit of the joint that drives each link."""
    bounds = np.zeros((len(robot.link_names),) * 2)
    for links, frame, slope in zip(zones.links, zones.frame, zones.slope):
        of_frame = motion_bounds(robot.tree, frame, 0.0, robot.limits.lower, robot.limits.upper)
        bounds[links] = np.maximum(bounds[links], slope * of_frame)
    return bounds
