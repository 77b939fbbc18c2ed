"""The markers that stand on one topic, as shapes or as objects."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from geometry_msgs.msg import Vector3
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_obstacle_count
from cml_robot.geometry.mesh_cache import replaced
from cml_robot.geometry.poses import pose_matrix, transform, unit_quaternion
from cml_robot.geometry.shapes import Box, Cylinder, Shape, Sphere
from cml_robot.ros.conversions.marker_meshes import resource_mesh, triangle_list_mesh
from cml_robot.ros.conversions.messages import point_array, position_and_orientation
from cml_robot.ros.runtime import names
from cml_robot.scene.frames import Frames
from cml_robot.scene.objects import SceneObject
from cml_robot.util.fields import located

Thing = TypeVar("Thing")
_Pose = tuple[Sequence[float], Sequence[float]]  # a position and a quaternion, in the base frame

_SHAPE_TYPES = "CUBE, SPHERE, CYLINDER, TRIANGLE_LIST, MESH_RESOURCE"
_ITEM_TYPES = {Marker.CUBE_LIST: Marker.CUBE, Marker.SPHERE_LIST: Marker.SPHERE}


@dataclass
class _Entry(Generic[Thing]):
    """A marker, and what it was made into under one version of the frames."""

    marker: Marker
    things: Sequence[Thing | InputError] | None = None
    frames_version: int = -1


class MarkerSet(Generic[Thing]):
    """Iterate over it for what each marker stands for. One that is not understood gives its ``InputError``.

    Args:
        kind: What the markers are called in errors.
        convert: Makes a marker into the things that it stands for, given the frames.
    """

    def __init__(
        self, topic: str, kind: str, frames: Frames, convert: Callable[[Marker, Frames], list[Thing]]
    ) -> None:
        self._topic = topic
        self._kind = kind
        self._frames = frames
        self._convert = convert
        self._entries: dict[tuple[str, int], _Entry[Thing]] = {}
        self._loss: InputError | None = None

    def apply(self, message: MarkerArray) -> None:
        for marker in message.markers:
            key = (marker.ns, marker.id)
            if marker.action == Marker.DELETEALL:
                self._delete_all(marker.ns)
            elif marker.action == Marker.DELETE:
                self._entries.pop(key, None)
            else:
                self._entries[key] = _Entry(marker)

    def lose(self, cause: str) -> None:
        """The set is unknown until all markers are deleted."""
        self._loss = InputError(
            f"/{self._topic}: {cause}; send DELETEALL without a namespace, and then every {self._kind}"
        )

    def __iter__(self) -> Iterator[Thing | InputError]:
        if self._loss is not None:
            yield self._loss
        for entry in self._entries.values():
            if entry.things is None or entry.frames_version != self._frames.version:
                entry.things = self._converted(entry.marker)
                entry.frames_version = self._frames.version
            yield from entry.things

    def _converted(self, marker: Marker) -> Sequence[Thing | InputError]:
        try:
            return self._convert(marker, self._frames)
        except InputError as error:
            return [error]

    def _delete_all(self, namespace: str) -> None:
        """As in RViz, a namespace confines the deletion."""
        if namespace:
            self._entries = {key: kept for key, kept in self._entries.items() if kept.marker.ns != namespace}
        else:
            self._entries = {}
            self._loss = None


def obstacle_from_marker(marker: Marker, frames: Frames) -> list[Shape]:
    """One shape, or one for each point of a list."""
    name = f"{marker.ns or 'marker'}/{marker.id}"
    with located(f"obstacle '{name}' on /{names.OBSTACLES}"):
        pose = _pose(marker, frames)
        if marker.type in _ITEM_TYPES:
            return _items(marker, pose, name)
        return [_shape(marker, pose, name, f"{_SHAPE_TYPES}, CUBE_LIST or SPHERE_LIST")]


def object_from_marker(marker: Marker, frames: Frames) -> list[SceneObject]:
    """Always one. An arrow gives a pose without a shape."""
    with located(f"object '{marker.ns}' on /{names.OBJECTS}"):
        if not marker.ns.strip():
            raise InputError("its ns must be the object's name")
        pose = _pose(marker, frames)
        if marker.type == Marker.ARROW:
            return [SceneObject(marker.ns, *pose)]
        shape = _shape(marker, pose, marker.ns, f"{_SHAPE_TYPES} or ARROW")
        return [SceneObject(marker.ns, *pose, shape=shape)]


def _pose(marker: Marker, frames: Frames) -> _Pose:
    if marker.action != Marker.ADD:
        raise InputError(f"its action {marker.action} is not ADD, DELETE or DELETEALL")
    return frames.to_base(marker.header.frame_id, *position_and_orientation(marker.pose))


def _shape(marker: Marker, pose: _Pose, name: str, known_types: str) -> Shape:
    if marker.type in (Marker.CUBE, Marker.SPHERE, Marker.CYLINDER):
        return _primitive(marker.type, marker.scale, pose, name)
    if marker.type == Marker.TRIANGLE_LIST:
        mesh = triangle_list_mesh(marker)
    elif marker.type == Marker.MESH_RESOURCE:
        mesh = resource_mesh(marker)
    else:
        raise InputError(f"its type {marker.type} is not {known_types}")
    position, orientation = pose
    return replaced(mesh, position=position, orientation=orientation, name=name)


def _items(marker: Marker, pose: _Pose, name: str) -> list[Shape]:
    """As in RViz, the pose moves and turns the whole list, and the scale sizes each item but not their spacing."""
    check_obstacle_count(len(marker.points))
    position, orientation = pose
    base_from_list = pose_matrix(position, unit_quaternion(orientation))
    centres = transform(base_from_list, point_array(marker.points, "points"))
    kind = _ITEM_TYPES[marker.type]
    return [
        _primitive(kind, marker.scale, (centre, orientation), f"{name}[{index}]")
        for index, centre in enumerate(centres.tolist())
    ]


def _primitive(kind: int, scale: Vector3, pose: _Pose, name: str) -> Shape:
    position, orientation = pose
    if kind == Marker.CUBE:
        return Box(position, (scale.x, scale.y, scale.z), orientation=orientation, name=name)
    if kind == Marker.SPHERE:
        return Sphere(position, _radius(scale.x, scale.y, scale.z), name=name)
    return Cylinder(position, _radius(scale.x, scale.y), scale.z, orientation=orientation, name=name)


def _radius(*diameters: float) -> float:
    if not all(math.isclose(diameter, diameters[0], rel_tol=1e-6) for diameter in diameters):
        raise InputError(f"it must be round, but its scale gives the diameters {diameters}")
    return max(diameters) / 2
