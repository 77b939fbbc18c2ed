"""The markers that stand on one topic, as shapes or as objects."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from geometry_msgs.msg import Point, Quaternion
from visualization_msgs.msg import Marker, MarkerArray

from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Box, Cylinder, Shape, Sphere
from cml_robot.ros.conversions.messages import position_and_orientation
from cml_robot.ros.runtime import names
from cml_robot.scene.frames import Frames
from cml_robot.scene.objects import SceneObject
from cml_robot.util.fields import located

Thing = TypeVar("Thing")


@dataclass
class _Entry(Generic[Thing]):
    """A marker, and what it was made into under one version of the frames."""

    marker: Marker
    thing: Thing | InputError | None = None
    frames_version: int = -1


class MarkerSet(Generic[Thing]):
    """Iterate over it for what each marker stands for. One that is not understood gives its ``InputError``.

    Args:
        kind: What the markers are called in errors.
        convert: Makes a marker into a thing, given the frames.
    """

    def __init__(
        self, topic: str, kind: str, frames: Frames, convert: Callable[[Marker, Frames], Thing]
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
            if entry.thing is None or entry.frames_version != self._frames.version:
                entry.frames_version = self._frames.version
                try:
                    entry.thing = self._convert(entry.marker, self._frames)
                except InputError as error:
                    entry.thing = error
            yield entry.thing

    def _delete_all(self, namespace: str) -> None:
        """As in RViz, a namespace confines the deletion."""
        if namespace:
            self._entries = {key: kept for key, kept in self._entries.items() if kept.marker.ns != namespace}
        else:
            self._entries = {}
            self._loss = None


def obstacle_from_marker(marker: Marker, frames: Frames) -> Shape:
    name = f"{marker.ns or 'marker'}/{marker.id}"
    with located(f"obstacle '{name}' on /{names.OBSTACLES}"):
        return _shape(marker, frames, name, "CUBE, SPHERE or CYLINDER")


def object_from_marker(marker: Marker, frames: Frames) -> SceneObject:
    """An arrow gives a pose without a shape."""
    with located(f"object '{marker.ns}' on /{names.OBJECTS}"):
        if not marker.ns.strip():
            raise InputError("its ns must be the object's name")
        if marker.type == Marker.ARROW:
            return SceneObject(marker.ns, *_pose(marker, frames))
        shape = _shape(marker, frames, marker.ns, "CUBE, SPHERE, CYLINDER or ARROW")
        return SceneObject(marker.ns, *_pose(marker, frames), shape=shape)


def pose_marker(thing: SceneObject) -> Marker:
    """An object's pose in the base frame, without its shape."""
    marker = Marker(ns=thing.name, type=Marker.ARROW)
    marker.pose.position = Point(**dict(zip("xyz", thing.position)))
    marker.pose.orientation = Quaternion(**dict(zip("xyzw", thing.orientation)))
    return marker


def _pose(marker: Marker, frames: Frames) -> tuple[Sequence[float], Sequence[float]]:
    if marker.action != Marker.ADD:
        raise InputError(f"its action {marker.action} is not ADD, DELETE or DELETEALL")
    return frames.to_base(marker.header.frame_id, *position_and_orientation(marker.pose))


def _shape(marker: Marker, frames: Frames, name: str, known_types: str) -> Shape:
    position, orientation = _pose(marker, frames)
    x = marker.scale.x
    y = marker.scale.y
    z = marker.scale.z
    if marker.type == Marker.CUBE:
        return Box(position, (x, y, z), orientation=orientation, name=name)
    if marker.type == Marker.SPHERE:
        return Sphere(position, _radius(x, y, z), name=name)
    if marker.type == Marker.CYLINDER:
        return Cylinder(position, _radius(x, y), z, orientation=orientation, name=name)
    raise InputError(f"its type {marker.type} is not {known_types}")


def _radius(*diameters: float) -> float:
    if not all(math.isclose(diameter, diameters[0], rel_tol=1e-6) for diameter in diameters):
        raise InputError(f"it must be round, but its scale gives the diameters {diameters}")
    return max(diameters) / 2
