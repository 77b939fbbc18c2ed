"""Where a bag says that the objects stood when a take began."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cml_robot.demos.formats.bag_files import Bag
from cml_robot.demos.formats.bag_poses import BagFrames
from cml_robot.demos.formats.request import Request
from cml_robot.demos.formats.transforms import as_matrices, base_from, pose_row
from cml_robot.demos.table import ObjectsAt
from cml_robot.errors import InputError
from cml_robot.geometry.shapes import Box, Cylinder, Shape, Sphere
from cml_robot.scene.objects import SceneObject, check_object_count
from cml_robot.util.fields import located

_MARKERS = "/cml/objects"
_CUBE, _SPHERE, _CYLINDER = 1, 2, 3
_DELETE, _DELETE_ALL = 2, 3
_LATE = 1.0  # s into a take, after which an object may have been moved

_Seen = tuple[
    float, str, tuple[float, ...], Shape | None
]  # when, in which frame, the pose there, and a shape
_Source = Callable[[float], dict[str, _Seen]]


def recorded_objects(
    bag: Bag, frames: BagFrames, request: Request, span: tuple[float, float], duration: float
) -> ObjectsAt | None:
    """From the sources that the option ``object_poses`` names, or else from the markers on /cml/objects.

    Args:
        span: When the motion's first and last message were recorded, s.
        duration: Of the motion on its own clock, s.
    """
    if request.options.object_poses == "none" or not request.base_links:
        return None
    sources = [_source(bag, frames, *item) for item in request.options.object_sources.items()]
    if not sources:
        topics = [topic for topic in bag.topics("MarkerArray") if topic.endswith(_MARKERS)]
        sources = [partial(_markers_at, list(bag.messages(topic))) for topic in topics[:1]]
    if not sources:
        return None
    transforms = frames.all  # now, while the bag is open

    def objects_at(time: float) -> tuple[list[SceneObject], list[str]]:
        moment = float(np.interp(time, (0, duration), span))
        objects = []
        notes = []
        for source in sources:
            for name, (seen, frame, row, shape) in source(moment).items():
                with located(f"{bag.path}: object '{name}', which 'object_poses: none' would leave out"):
                    base_from_frame, frame_notes = base_from(frame, np.array([moment]), transforms, request)
                    pose = base_from_frame[0] @ as_matrices(np.array([row]), "its pose")[0]
                    objects.append(SceneObject(name, (0, 0, 0), shape=shape).at(pose))
                notes += frame_notes
                if seen > moment + _LATE:
                    notes.append(
                        f"{name} is first seen {seen - moment:.1f} s into the take, and is placed there"
                    )
        return objects, notes

    return objects_at


def _source(bag: Bag, frames: BagFrames, name: str, source: str) -> _Source:
    """An object that a PoseStamped topic or a frame of TF stands for."""
    topics = bag.topics("PoseStamped")
    for topic in topics:
        if topic.strip("/") == source.strip("/"):
            return partial(_pose_at, name, list(bag.messages(topic)))
    frame = source.lstrip("/")
    if frame not in frames.all.frames:
        raise InputError(
            f"{bag.path}: has no PoseStamped topic or TF frame {source} for the object '{name}'; "
            f"it has {', '.join([*topics, *sorted(frames.all.frames)]) or 'none':.400}"
        )
    updates = frames.all.updates(frame, frames.all.ancestry(frame)[:2][-1])
    first_seen = updates[0, 0] if len(updates) else 0.0
    return lambda moment: {name: (first_seen, frame, (0, 0, 0, 0, 0, 0, 1), None)}


def _pose_at(name: str, messages: list[tuple[float, Any]], moment: float) -> dict[str, _Seen]:
    """The last pose by then, or else the first."""
    index = bisect_right(messages, moment, key=lambda item: item[0])
    arrival, message = messages[max(index - 1, 0)]
    row = pose_row(message.pose.position, message.pose.orientation)
    return {name: (arrival, message.header.frame_id, row, None)}


def _markers_at(messages: list[tuple[float, Any]], moment: float) -> dict[str, _Seen]:
    """The markers that stand by then, and those that first appear just after: a recorder subscribes late."""
    standing: dict[str, _Seen] = {}
    for arrival, message in messages:
        is_later = arrival > moment
        if standing and arrival > moment + _LATE:
            break
        for marker in message.markers:
            if marker.action in (_DELETE, _DELETE_ALL):
                if not is_later:
                    standing = {name: seen for name, seen in standing.items() if marker.ns not in ("", name)}
            elif not (is_later and marker.ns in standing):
                row = pose_row(marker.pose.position, marker.pose.orientation)
                row = row if any(row[3:]) else (*row[:6], 1.0)  # as in RViz, zeros mean no turn
                standing[marker.ns] = (arrival, marker.header.frame_id, row, _shape(marker))
        check_object_count(len(standing), _MARKERS)
    return standing


def _shape(marker: Any) -> Shape | None:
    """A primitive's. Any other marker gives a pose alone, and today's object lends it its shape."""
    size = (marker.scale.x, marker.scale.y, marker.scale.z)
    if not all(length > 0 for length in size):
        return None
    if marker.type == _CUBE:
        return Box((0, 0, 0), size)
    if marker.type == _SPHERE:
        return Sphere((0, 0, 0), max(size) / 2)
    return Cylinder((0, 0, 0), max(size[:2]) / 2, size[2]) if marker.type == _CYLINDER else None
