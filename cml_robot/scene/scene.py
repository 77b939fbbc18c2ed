"""What the arm must keep clear of, and stay inside."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_face_count, check_obstacle_count
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from cml_robot.util.arrays import fingerprint, positive

DEFAULT_CLEARANCE = 0.01  # m
DEFAULT_RISK = 0.01
_LEAST_RISK = 1e-4  # a smaller one would take millions of scenes to bound
_MOST_RISK = 0.5


@dataclass(frozen=True)
class Region:
    """A space to stay inside. The links in its shape's ``touchable_by`` may leave it.

    Attributes:
        shape: A Sphere, Box or Cylinder.
        applies_to: "arm" for every link that moves; "tool" for those that move as one with the tool.
    """

    shape: Shape
    applies_to: str = "arm"

    def __post_init__(self) -> None:
        if not isinstance(self.shape, (Sphere, Box, Cylinder)):
            raise InputError(f"a region must be a sphere, box or cylinder, not {type(self.shape).__name__}")
        if self.shape.is_uncertain:
            raise InputError("a region's pose cannot be uncertain; make the region smaller instead")
        if self.applies_to not in ("arm", "tool"):
            raise InputError(f"applies_to must be 'arm' or 'tool', not {self.applies_to!r:.60}")


@dataclass(frozen=True, init=False)
class Scene:
    """Obstacles, the distance in metres to keep from them, and regions to stay inside, all at once.

    A bare shape among the regions applies to the whole arm. Unnamed shapes are named by their index.
    ``risk`` is the allowed probability of touching any obstacle whose pose is uncertain.
    """

    obstacles: Sequence[Shape] = ()
    clearance: float = DEFAULT_CLEARANCE
    regions: Sequence[Region] = ()
    risk: float = DEFAULT_RISK

    def __init__(
        self,
        obstacles: Sequence[Shape] = (),
        clearance: float = DEFAULT_CLEARANCE,
        regions: Sequence[Region | Shape] = (),
        risk: float = DEFAULT_RISK,
    ) -> None:
        object.__setattr__(self, "risk", positive(risk, "risk"))
        if not _LEAST_RISK <= self.risk <= _MOST_RISK:
            raise InputError(
                f"risk must be a probability from {_LEAST_RISK:g} to {_MOST_RISK:g}, not {self.risk:g}"
            )
        object.__setattr__(self, "obstacles", _named(obstacles, "obstacle"))
        check_obstacle_count(len(self.obstacles))
        check_face_count(sum(len(shape.faces) for shape in self.obstacles if isinstance(shape, Mesh)))
        object.__setattr__(self, "clearance", positive(clearance, "clearance", allow_zero=True))
        listed = [regions] if isinstance(regions, (Region, Shape)) else regions
        given = [region if isinstance(region, Region) else Region(region) for region in listed]
        shapes = _named([region.shape for region in given], "region")
        named = (Region(shape, region.applies_to) for shape, region in zip(shapes, given, strict=True))
        object.__setattr__(self, "regions", tuple(named))

    @property
    def is_uncertain(self) -> bool:
        """Whether any obstacle's pose is uncertain."""
        return any(shape.is_uncertain for shape in self.obstacles)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal scenes, whatever the order of their obstacles and regions."""
        regions = sorted(
            f"{region.applies_to} in {_shape_fingerprint(region.shape)}" for region in self.regions
        )
        risk = [f"risk {self.risk!r}"] if self.is_uncertain else []
        obstacles = sorted(map(_shape_fingerprint, self.obstacles))
        return fingerprint(repr(self.clearance), *obstacles, *regions, *risk)


def _named(shapes: Sequence[Shape], kind: str) -> tuple[Shape, ...]:
    named = []
    for index, shape in enumerate([shapes] if isinstance(shapes, Shape) else shapes):
        if not isinstance(shape, Shape):
            raise InputError(f"{kind} {index} must be a Sphere, Box, Cylinder or Mesh, not {shape!r:.60}")
        named.append(shape if shape.name else replace(shape, name=f"{kind}_{index}"))
    return tuple(named)


def _shape_fingerprint(shape: Shape) -> str:
    values = (getattr(shape, field.name) for field in fields(shape))
    parts = (value if isinstance(value, np.ndarray) else repr(value) for value in values if value is not None)
    return fingerprint(type(shape).__name__, *parts)
