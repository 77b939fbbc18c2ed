"""Named objects, which a motion follows when they move."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.geometry.poses import pose_matrix, transform, unit_quaternion
from cml_robot.geometry.shapes import Shape
from cml_robot.util.arrays import Array, finite_array, positive

ROUND = "round"
MOST_OBJECTS = 1000
_MOST_TURNS = 360


@dataclass(frozen=True)
class SceneObject:
    """Something that a job works at or with.

    Attributes:
        position: In the robot's base frame, (3,), m.
        orientation: A quaternion [x, y, z, w].
        shape: Makes it an obstacle too, and lets the certificate cover it while it is carried. The shape takes the
            object's name and pose.
        symmetry: "round", or a count of equal turns about its own z axis.
        mass: For the simulator, kg.
    """

    name: str
    position: Sequence[float]
    orientation: Sequence[float] = (0.0, 0.0, 0.0, 1.0)
    _: KW_ONLY
    shape: Shape | None = None
    symmetry: str | int | None = None
    mass: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, (str, int)) or not str(self.name).strip():
            raise InputError(f"an object needs a name, not {self.name!r:.60}")
        checked: dict[str, Any] = {
            "name": str(self.name),
            "position": tuple(finite_array(self.position, (3,), "position").tolist()),
            "orientation": tuple(unit_quaternion(self.orientation).tolist()),
        }
        if self.shape is not None:
            if not isinstance(self.shape, Shape):
                raise InputError(f"shape must be a Sphere, Box, Cylinder or Mesh, not {self.shape!r:.60}")
            self.shape.require_solid("an object")
            if any(getattr(self.shape, key) != value for key, value in checked.items()):
                checked["shape"] = replace(self.shape, **checked)
        checked["symmetry"] = _checked_symmetry(self.symmetry)
        checked["mass"] = None if self.mass is None else positive(self.mass, "mass")
        for key, value in checked.items():
            object.__setattr__(self, key, value)

    @cached_property
    def pose(self) -> Array:
        """Base frame from object frame, (4, 4)."""
        return pose_matrix(self.position, self.orientation)

    def at(self, pose: Array) -> SceneObject:
        """The same object at another pose (4, 4)."""
        return replace(
            self, position=pose[:3, 3].tolist(), orientation=Rotation.from_matrix(pose[:3, :3]).as_quat()
        )

    def distances(self, points: Array) -> Array:
        """(N,): from base-frame points (N, 3) to the box round its shape, or else to its position, m."""
        local = transform(np.linalg.inv(self.pose), points)
        lower, upper = self.extent
        return np.linalg.norm(local - np.clip(local, lower, upper), axis=-1)

    @cached_property
    def extent(self) -> Array:
        """The lower and upper corner (2, 3) of that box, in the object's frame."""
        if self.shape is None:
            return np.zeros((2, 3))
        solids = self.shape.solids
        vertices = np.concatenate([solid.vertices for solid in solids])
        rounding = max(solid.radius for solid in solids) + max(solid.disc for solid in solids) * np.array(
            [1, 1, 0]
        )
        return np.array([vertices.min(axis=0) - rounding, vertices.max(axis=0) + rounding])


def checked_objects(given: Sequence[SceneObject], where: str) -> tuple[SceneObject, ...]:
    """Refuse anything but objects with distinct names. ``where`` names the list in errors."""
    check_object_count(len(given), where)
    for index, thing in enumerate(given):
        if not isinstance(thing, SceneObject):
            raise InputError(f"{where}[{index}] must be a SceneObject, not {thing!r:.60}")
    for name, count in Counter(thing.name for thing in given).items():
        if count > 1:
            raise InputError(f"{where}: {count} objects are named '{name}'; they are matched by name")
    return tuple(given)


def check_object_count(count: int, where: str) -> None:
    """Refuse more objects than a job can mean."""
    if count > MOST_OBJECTS:
        raise InputError(f"{where} has {count:,} objects, and the limit is {MOST_OBJECTS:,}")


def _checked_symmetry(value: Any) -> str | int | None:
    text = str(value).strip().lower()
    if value is None:
        return None
    if text == ROUND:
        return ROUND
    if text.isascii() and text.isdigit() and len(text) < 9 and 1 <= int(text) <= _MOST_TURNS:
        return int(text)
    raise InputError(
        f"symmetry must be '{ROUND}' or a count of equal turns up to {_MOST_TURNS}, not {value!r:.60}"
    )
