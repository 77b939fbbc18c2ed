"""What the arm must keep clear of, and stay inside."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_face_count, check_obstacle_count
from cml_robot.geometry.point_cloud import PointCloud
from cml_robot.geometry.shapes import Box, Cylinder, Mesh, Shape, Sphere
from cml_robot.scene.objects import SceneObject, checked_objects
from cml_robot.util.arrays import fingerprint, positive
from cml_robot.util.fields import suggest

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

    The shape of each of ``objects`` is among the obstacles too, after the others.
    A bare shape among the regions applies to the whole arm. Unnamed shapes are named by their index.
    ``risk`` is the allowed probability of touching any obstacle whose pose is uncertain.
    """

    obstacles: Sequence[Shape] = ()
    clearance: float = DEFAULT_CLEARANCE
    regions: Sequence[Region] = ()
    risk: float = DEFAULT_RISK
    objects: Sequence[SceneObject] = ()

    def __init__(
        self,
        obstacles: Sequence[Shape] = (),
        clearance: float = DEFAULT_CLEARANCE,
        regions: Sequence[Region | Shape] = (),
        risk: float = DEFAULT_RISK,
        objects: Sequence[SceneObject] = (),
    ) -> None:
        object.__setattr__(self, "risk", positive(risk, "risk"))
        if not _LEAST_RISK <= self.risk <= _MOST_RISK:
            raise InputError(
                f"risk must be a probability from {_LEAST_RISK:g} to {_MOST_RISK:g}, not {self.risk:g}"
            )
        object.__setattr__(self, "objects", checked_objects(objects, "objects"))
        object.__setattr__(self, "obstacles", _with_shapes_of(self.objects, _named(obstacles, "obstacle")))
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

    @property
    def clouds(self) -> list[PointCloud]:
        """The obstacles that are point clouds."""
        return [shape for shape in self.obstacles if isinstance(shape, PointCloud)]

    @cached_property
    def without_clouds(self) -> Scene:
        if not self.clouds:
            return self
        return replace(
            self, obstacles=[shape for shape in self.fixed_obstacles if not isinstance(shape, PointCloud)]
        )

    @property
    def fixed_obstacles(self) -> Sequence[Shape]:
        """The obstacles that are not objects."""
        shaped = sum(thing.shape is not None for thing in self.objects)
        return self.obstacles[: len(self.obstacles) - shaped]

    def object(self, name: str) -> SceneObject:
        """The object of that name."""
        for thing in self.objects:
            if thing.name == name:
                return thing
        raise InputError(
            f"there is no object '{name}'; {suggest(name, (each.name for each in self.objects))}"
        )

    def with_object(self, thing: SceneObject) -> Scene:
        """With ``thing`` in place of the object of its name."""
        objects = [thing if other.name == thing.name else other for other in self.objects]
        return replace(self, obstacles=self.fixed_obstacles, objects=objects)

    def without(self, shape: Shape) -> Scene:
        """Without one of its obstacles. An object stays listed, with no shape."""
        obstacles = [other for other in self.fixed_obstacles if other is not shape]
        objects = [replace(thing, shape=None) if thing.shape is shape else thing for thing in self.objects]
        return replace(self, obstacles=obstacles, objects=objects)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal scenes, whatever the order of their obstacles and regions."""
        regions = sorted(f"{region.applies_to} in {region.shape.fingerprint}" for region in self.regions)
        objects = sorted(repr(replace(thing, shape=None)) for thing in self.objects)
        risk = [f"risk {self.risk!r}"] if self.is_uncertain else []
        obstacles = sorted(shape.fingerprint for shape in self.obstacles)
        return fingerprint(repr(self.clearance), *obstacles, *regions, *risk, *objects)


def _named(shapes: Sequence[Shape], kind: str) -> tuple[Shape, ...]:
    named = []
    for index, shape in enumerate([shapes] if isinstance(shapes, Shape) else shapes):
        if not isinstance(shape, Shape):
            raise InputError(
                f"{kind} {index} must be a Sphere, Box, Cylinder, Mesh or PointCloud, not {shape!r:.60}"
            )
        if kind == "region":
            shape.require_solid("a region")
        named.append(shape if shape.name else replace(shape, name=f"{kind}_{index}"))
    return tuple(named)


def _with_shapes_of(objects: Sequence[SceneObject], obstacles: tuple[Shape, ...]) -> tuple[Shape, ...]:
    """The obstacles, then each object's shape, once."""
    shapes = {thing.name: thing.shape for thing in objects if thing.shape is not None}
    for shape in obstacles:
        if shape.name in shapes and shape != shapes[shape.name]:
            raise InputError(f"an obstacle and an object are both named '{shape.name}'; rename one")
    return (*(shape for shape in obstacles if shape.name not in shapes), *shapes.values())
