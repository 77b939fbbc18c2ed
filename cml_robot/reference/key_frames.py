"""Which parts of a motion belong to which object, as the motion itself shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cml_robot.errors import InputError
from cml_robot.motion.warping import arc_length
from cml_robot.scene.objects import SceneObject
from cml_robot.util.arrays import Array
from cml_robot.util.fields import suggest

# How near to an object's surface the tool comes when it works there, m.
_GRASPING = 0.05
_PLACING = 0.2
_PASSING = 0.15
_UNKNOWN_SIZE = 0.1  # m that are added to each for an object without a shape

_UNDECIDED = 0.005  # m by which a grasp must be nearer to one object than to the next
_PUT_BACK = 0.05  # m from where an object was taken
_ON_SURFACE = 0.015  # m above its closest approach within which the tool still works at an object
_OWN_PLACE = 0.08  # m of path that part the key frames of two objects


@dataclass(frozen=True)
class KeyFrame:
    """The samples ``first`` to ``last`` of a motion, which move as one with the object ``anchor``; None stays put."""

    first: int
    last: int
    anchor: str | None


@dataclass(frozen=True)
class EventRole:
    """A gripper event's ``anchor``, as in a key frame, and the object that it takes or lets go of, if one is known."""

    anchor: str | None
    handled: str | None


def event_roles(
    poses: Array,
    closings: Sequence[bool],
    objects: Sequence[SceneObject],
    grasps: Sequence[str] = (),
    held: str | None = None,
) -> list[EventRole]:
    """Follow the objects through a motion's gripper events.

    Args:
        poses: Of the tool at each event, (E, 4, 4).
        closings: Whether each event closes the gripper.
        objects: Where they stood before the motion.
        grasps: What the closings take, in order, where the distances should not decide.
        held: What is in the hand at the start.
    """
    standing = {thing.name: thing for thing in objects}
    _check_grasps(grasps, sum(closings), standing)
    # An object that has been put down moves with whatever it was put on.
    anchors: dict[str, str | None] = {name: name for name in standing}
    to_grasp = list(grasps)
    tool_from_held = np.eye(4)
    roles = []
    for pose, closes in zip(poses, closings):
        if closes:
            if held is None:
                held = to_grasp.pop(0) if to_grasp else _grasped(pose[:3, 3], list(standing.values()))
                tool_from_held = np.eye(4) if held is None else np.linalg.solve(pose, standing[held].pose)
                roles.append(EventRole(None if held is None else anchors[held], held))
            else:
                roles.append(EventRole(None, None))
            continue
        released = pose @ tool_from_held
        base = _put_on(released[:3, 3], held, standing)
        anchor = None if base is None else anchors[base]
        roles.append(EventRole(anchor, held))
        if held is not None and held in standing:
            standing[held] = standing[held].at(released)
            anchors[held] = anchor
        held = None
        tool_from_held = np.eye(4)
    return roles


def key_frames(
    path: Array, event_rows: Sequence[int], roles: Sequence[EventRole], objects: Sequence[SceneObject]
) -> list[KeyFrame]:
    """The key frames of the events, and of the other objects that the tool works at, in the order of the motion.

    Args:
        path: The tool's positions, (N, 3), m.
        event_rows: The sample of each gripper event.
        objects: Those that stand still while the tool may pass them.
    """
    keys = [KeyFrame(row, row, role.anchor) for row, role in zip(event_rows, roles)]
    arc = arc_length(path)
    handled = {role.handled for role in roles}
    nearest_first = sorted(objects, key=lambda thing: thing.distances(path).min())
    passed = [
        thing for thing in nearest_first if thing.name not in handled and _is_near(thing, path, _PASSING)
    ]
    closest = {thing.name: int(thing.distances(path).argmin()) for thing in passed}
    for thing in passed:
        row = closest[thing.name]
        others = [key for key in keys if key.anchor != thing.name]
        if any(arc[key.first] - _OWN_PLACE < arc[row] < arc[key.last] + _OWN_PLACE for key in others):
            continue  # it merely stands beside something that the tool works at
        first, last = _stretch_at(thing, path, row)
        taken = [key.first for key in others] + [
            other for name, other in closest.items() if name != thing.name
        ]
        if any(first <= other <= last for other in taken):
            first = last = row
        keys.append(KeyFrame(first, last, thing.name))
    return _merged(sorted(keys, key=lambda key: key.first))


def _check_grasps(grasps: Sequence[str], closings: int, standing: dict[str, SceneObject]) -> None:
    for name in grasps:
        if name not in standing:
            raise InputError(f"grasps: there is no object '{name}'; {suggest(name, standing)}")
    if grasps and len(grasps) != closings:
        raise InputError(f"grasps names {len(grasps)} object(s), and the gripper closes {closings} time(s)")


def _is_near(thing: SceneObject, points: Array, reach: float) -> bool:
    return bool(thing.distances(points).min() <= reach + _UNKNOWN_SIZE * (thing.shape is None))


def _grasped(point: Array, objects: Sequence[SceneObject]) -> str | None:
    """The object at which the gripper closes. Of two that it touches, the one whose middle is nearer."""

    def distance(thing: SceneObject) -> float:
        to_middle = np.linalg.norm(point - thing.position)
        return float(thing.distances(point) + to_middle) / 2

    near = sorted((thing for thing in objects if _is_near(thing, point, _GRASPING)), key=distance)
    if len(near) > 1 and distance(near[1]) - distance(near[0]) < _UNDECIDED:
        raise InputError(
            f"the gripper closes as near to {near[0].name} as to {near[1].name}; say which it takes with 'grasps'"
        )
    return near[0].name if near else None


def _put_on(point: Array, held: str | None, standing: dict[str, SceneObject]) -> str | None:
    """The object at which something is let go at ``point`` (3,): itself, if it is put back where it stood."""
    if held is not None and held in standing and np.linalg.norm(point - standing[held].position) <= _PUT_BACK:
        return held
    near = [thing for thing in standing.values() if thing.name != held and _is_near(thing, point, _PLACING)]
    return min(near, key=lambda thing: float(thing.distances(point))).name if near else None


def _stretch_at(thing: SceneObject, path: Array, closest: int) -> tuple[int, int]:
    """The first and last sample at which the tool works at an object, as it does all through a wipe."""
    distances = thing.distances(path)
    if thing.shape is not None:
        rows = np.flatnonzero(distances <= distances[closest] + _ON_SURFACE)
        return int(rows[0]), int(rows[-1])
    # Without a shape, its surface is taken to lie across its z axis.
    heights = path @ thing.pose[:3, 2]
    is_level = np.abs(heights - heights[closest]) <= _ON_SURFACE
    rows = np.flatnonzero(is_level & (distances <= _PASSING + 2 * _UNKNOWN_SIZE))
    edges = rows[[0, -1]]
    beyond = np.clip(edges + np.array([-1, 1]), 0, len(path) - 1)
    # A wipe comes down to the surface and lifts off again. A level reach to the object, or from it, does not.
    if (is_level[beyond] & (distances[edges] > _PASSING)).any():
        return closest, closest
    return int(rows[0]), int(rows[-1])


def _merged(keys: Sequence[KeyFrame]) -> list[KeyFrame]:
    """With an event that lies within its own object's stretch made part of that."""
    merged: list[KeyFrame] = []
    for key in keys:
        if merged and merged[-1].anchor == key.anchor and key.first <= merged[-1].last:
            merged[-1] = KeyFrame(merged[-1].first, max(merged[-1].last, key.last), key.anchor)
        else:
            merged.append(key)
    return merged
