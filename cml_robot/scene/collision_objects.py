"""The geometry of MoveIt's collision objects, whether they come in a file or in a message."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.errors import InputError
from cml_robot.geometry.mesh_cache import replaced
from cml_robot.geometry.poses import pose_matrix, unit_quaternion
from cml_robot.geometry.shapes import Box, Cylinder, Shape, Sphere
from cml_robot.util.arrays import Array, finite_array

ORIGIN = (0.0, 0.0, 0.0)
NO_PLANES = "planes are not supported; give a large box in their place"
NO_OCTOMAP = "an octomap is not supported; give boxes or a mesh in its place"

_PRIMITIVES = {"1": "box", "2": "sphere", "3": "cylinder", "4": "cone", "5": "prism"}  # SolidPrimitive's

Part = tuple[Shape, Array]  # a shape at the origin, and its pose (4, 4) in its object's frame


def primitive_shape(kind: int | str, dimensions: Any) -> Shape:
    """A ``SolidPrimitive`` at the origin, by its type's number or name."""
    kind = _PRIMITIVES.get(str(kind), str(kind).lower())
    if kind == "box":
        return Box(ORIGIN, finite_array(dimensions, (3,), "a box's dimensions").tolist())
    if kind == "sphere":
        return Sphere(ORIGIN, finite_array(dimensions, (1,), "a sphere's dimensions")[0])
    if kind in ("cylinder", "cone"):  # a cone is centred halfway up, so this cylinder encloses it
        height, radius = finite_array(dimensions, (2,), f"a {kind}'s dimensions (height, radius)")
        return Cylinder(ORIGIN, radius, height)
    raise InputError(f"a primitive of type '{kind}' is not supported; known: box, sphere, cylinder, cone")


def moveit_pose(position: Array, quaternion: Array, what: str) -> Array:
    """A pose (4, 4). ``what`` names the quaternion in errors."""
    # ROS 1 leaves an unset quaternion at zero, which MoveIt takes for no rotation.
    return pose_matrix(position, unit_quaternion(quaternion, what) if quaternion.any() else (0, 0, 0, 1))


def posed_parts(shapes: Sequence[Shape], poses: Sequence[Array], keys: tuple[str, str]) -> list[Part]:
    """Each shape with its pose; without any poses, each at its object's origin. ``keys`` name the two lists."""
    if not poses:
        return [(shape, np.eye(4)) for shape in shapes]
    if len(poses) != len(shapes):
        raise InputError(f"has {len(shapes)} {keys[0]} but {len(poses)} {keys[1]}")
    return list(zip(shapes, poses, strict=True))


def object_shapes(
    name: str, origin: Array, parts: Sequence[Part], touchable_by: Sequence[str] = ()
) -> list[Shape]:
    """The shapes of an object at the pose ``origin`` (4, 4). If there are several, they are numbered."""
    if not parts:
        raise InputError("has neither primitives nor meshes")
    shapes = []
    for index, (shape, object_from_shape) in enumerate(parts):
        pose = origin @ object_from_shape
        placed = replaced(
            shape,
            position=pose[:3, 3],
            orientation=Rotation.from_matrix(pose[:3, :3]).as_quat(),
            name=name if len(parts) == 1 else f"{name}_{index}",
            touchable_by=touchable_by,
        )
        shapes.append(placed)
    return shapes
