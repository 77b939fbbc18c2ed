"""One ``moveit_msgs/CollisionObject``, as MoveIt keeps it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_face_count, check_obstacle_count
from cml_robot.geometry.mesh_cache import mesh_of
from cml_robot.geometry.shapes import Shape
from cml_robot.ros.conversions.messages import point_array, position_and_orientation
from cml_robot.scene.collision_objects import NO_PLANES, Part, moveit_pose, posed_parts, primitive_shape
from cml_robot.util.arrays import Array, finite_array

ADD, REMOVE, APPEND, MOVE = range(4)


@dataclass(frozen=True, eq=False)
class Body:
    """Rigid ``parts`` whose common origin is at ``pose`` (4, 4) in ``frame``.

    Attributes:
        touch_links: Of an attached object, the links that it may touch.
    """

    frame: str
    pose: Array
    parts: tuple[Part, ...]
    touch_links: frozenset[str] = frozenset()

    def with_parts_of(self, other: Body) -> Body:
        """After an APPEND."""
        # MoveIt would put the new parts, or the old ones, elsewhere than their own message says.
        if other.frame != self.frame or not np.allclose(other.pose, self.pose, rtol=0, atol=1e-9):
            raise InputError("an APPEND must repeat the object's frame and pose; or ADD the whole object")
        check_obstacle_count(len(self.parts) + len(other.parts))
        return replace(self, parts=self.parts + other.parts, touch_links=self.touch_links | other.touch_links)

    def moved(self, message: Any) -> Body:
        """After a MOVE, which may move the parts within the object too."""
        if has_geometry(message):
            raise InputError("a MOVE must hold no geometry; to change that, ADD the object")
        given = [*message.primitive_poses, *message.mesh_poses, *message.plane_poses]
        poses = [read_pose(pose, "a shape's pose") for pose in given]
        shapes = [shape for shape, _ in self.parts]
        parts = tuple(posed_parts(shapes, poses, ("shapes", "poses in its MOVE"))) if poses else self.parts
        return Body(_frame(message), read_pose(message.pose, "pose"), parts)


def operation(message: Any) -> int:
    """ADD, REMOVE, APPEND, MOVE or something else. rclpy gives it as one byte."""
    return ord(message.operation) if isinstance(message.operation, bytes) else int(message.operation)


def has_geometry(message: Any) -> bool:
    return bool(message.primitives or message.meshes or message.planes)


def read_body(message: Any) -> Body:
    """The object that an ADD or APPEND describes."""
    if message.planes:
        raise InputError(NO_PLANES)
    if not has_geometry(message):
        raise InputError("has neither primitives nor meshes")
    check_obstacle_count(len(message.primitives) + len(message.meshes))
    check_face_count(sum(len(mesh.triangles) for mesh in message.meshes))
    primitives = [primitive_shape(each.type, each.dimensions) for each in message.primitives]
    meshes = [_mesh(each) for each in message.meshes]
    parts: list[Part] = []
    for shapes, keys in ((primitives, ("primitives", "primitive_poses")), (meshes, ("meshes", "mesh_poses"))):
        poses = [read_pose(pose, keys[1]) for pose in getattr(message, keys[1])]
        parts += posed_parts(shapes, poses, keys)
    if len(parts) == 1 and position_and_orientation(message.pose) == ((0, 0, 0), (0, 0, 0, 1)):
        # MoveIt takes a lone shape's pose for the object's, which is the one that a later MOVE replaces.
        shape, pose = parts[0]
        return Body(_frame(message), pose, ((shape, np.eye(4)),))
    return Body(_frame(message), read_pose(message.pose, "pose"), tuple(parts))


def read_pose(pose: Any, what: str) -> Array:
    """A ``Pose`` as a matrix (4, 4)."""
    position, quaternion = position_and_orientation(pose)
    return moveit_pose(finite_array(position, (3,), what), finite_array(quaternion, (4,), what), what)


def _frame(message: Any) -> str:
    return str(message.header.frame_id).lstrip("/")


def _mesh(message: Any) -> Shape:
    faces = np.array([triangle.vertex_indices for triangle in message.triangles]).reshape(-1, 3)
    return mesh_of(point_array(message.vertices, "a mesh's vertices"), faces)
