"""A depth camera that sees PyBullet's collision shapes, one ray for each pixel."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.poses import transform
from cml_robot.robot.robot import Robot
from cml_robot.simulation.ray_caster import RayCaster
from cml_robot.simulation.world import World
from cml_robot.util.arrays import Array, finite_array, positive
from cml_robot.util.fields import Fields, located, suggest

_DEFAULTS = {"width": 128, "height": 96, "field_of_view": 1.0, "noise": 0.001, "rate": 15.0, "latency": 0.0}
_NEAREST = 0.1  # m
_FARTHEST = 3.0  # m
_MOST_PIXELS = 4_000_000


@dataclass(frozen=True, eq=False)
class DepthCamera:
    """It is fixed to the link ``parent``, in whose frame it is posed and gives its points.

    Attributes:
        link: The parent's index among the robot's links.
        position: (3,), m.
        rays: Unit vectors, (H, W, 3).
        noise: The standard deviation of a depth of 1 m, in m. It grows with the square of the depth, as in stereo.
        rate: Pictures a second.
        latency: From a picture until it is sent, s.
    """

    parent: str
    link: int
    position: Array
    rays: Array
    noise: float
    rate: float
    latency: float
    _caster: RayCaster = field(default_factory=RayCaster, init=False, repr=False)

    @classmethod
    def read(cls, mapping: Any, robot: Robot, where: str) -> DepthCamera:
        """From ``position``, ``look_at`` and optionally ``parent`` and the keys of ``_DEFAULTS``."""
        given = Fields(mapping, where, ("parent", "position", "look_at", *_DEFAULTS))
        parent = str(given.get("parent", robot.base_link))
        place = (given["position"], given["look_at"])
        with located(where):
            if parent not in robot.link_names:
                raise InputError(f"parent: no link '{parent}'; {suggest(parent, robot.link_names)}")
            position, target = finite_array(place, (2, 3), "position and look_at")
            numbers = {
                key: positive(given.get(key, default), key, allow_zero=key in ("noise", "latency"))
                for key, default in _DEFAULTS.items()
            }
            width = round(numbers.pop("width"))
            height = round(numbers.pop("height"))
            angle = numbers.pop("field_of_view")
            if not 0 < width * height <= _MOST_PIXELS or angle > 3 or np.array_equal(position, target):
                raise InputError(
                    f"it needs 1 to {_MOST_PIXELS:,} pixels, a field_of_view of at most 3 rad, and something to look_at"
                )
        rays = _pinhole_rays(target - position, width, height, angle)
        return cls(parent, robot.link_names.index(parent), position, rays, **numbers)

    def look(self, world: World, link_poses: Array, rng: np.random.Generator) -> Array:
        """Points (H, W, 3), with the arm's links at ``link_poses`` (L, 4, 4)."""
        rays = self.rays.reshape(-1, 3)
        starts = transform(link_poses[self.link], self.position + _NEAREST * rays)
        ends = transform(link_poses[self.link], self.position + _FARTHEST * rays)
        shares = self._caster.cast(world, starts, ends)
        depths = np.where(shares < 1, _NEAREST + shares * (_FARTHEST - _NEAREST), np.nan)
        depths += self.noise * depths**2 * rng.standard_normal(len(depths))
        return (self.position + depths[:, None] * rays).reshape(self.rays.shape)


def _pinhole_rays(forward: Array, width: int, height: int, field_of_view: float) -> Array:
    """Unit vectors (H, W, 3) round ``forward`` (3,). The field of view, in rad, is across the width."""
    forward = forward / np.linalg.norm(forward)
    right = np.cross(forward, [0.0, 0.0, 1.0] if abs(forward[2]) < 0.999 else [1.0, 0.0, 0.0])
    right /= np.linalg.norm(right)
    pitch = 2 * np.tan(field_of_view / 2) / width
    across = pitch * (np.arange(width) - (width - 1) / 2)
    down = pitch * (np.arange(height) - (height - 1) / 2)
    rays = forward + across[None, :, None] * right + down[:, None, None] * np.cross(forward, right)
    return rays / np.linalg.norm(rays, axis=2, keepdims=True)
