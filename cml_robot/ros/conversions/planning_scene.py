"""MoveIt's planning scene, followed through its full scenes and diffs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose

from cml_robot.errors import InputError
from cml_robot.geometry.limits import check_obstacle_count
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.robot import Robot
from cml_robot.ros.conversions.allowed_collisions import AllowedCollisions
from cml_robot.ros.conversions.collision_bodies import (
    ADD,
    APPEND,
    MOVE,
    REMOVE,
    Body,
    has_geometry,
    operation,
    read_body,
    read_pose,
)
from cml_robot.ros.conversions.hand_frames import HandFrames
from cml_robot.scene.collision_objects import NO_OCTOMAP, object_shapes
from cml_robot.scene.frames import Frames
from cml_robot.util.arrays import Array
from cml_robot.util.fields import located

try:
    from moveit_msgs.msg import PlanningScene
except ImportError:  # MoveIt is optional
    PlanningScene = None  # type: ignore[assignment,misc,unused-ignore]

TOPIC = "monitored_planning_scene"

_BASE_TOLERANCE = 1e-4  # m and rad


@dataclass
class _Entry:
    """An object, or why it is not understood, and its shapes under one version of the frames and contacts."""

    body: Body | InputError
    link: str = ""  # that it is attached to
    shapes: list[Shape] | None = None
    made_for: tuple[int, tuple[str, ...]] | None = None


class PlanningSceneInput:
    """The scene is unknown until a full one has come. An object that is not understood stays so until replaced."""

    def __init__(self, frames: Frames, robot: Robot) -> None:
        self._frames = frames
        self._robot = robot
        self._hand = HandFrames(frames, robot)
        self._world: dict[str, _Entry] = {}
        self._attached: dict[str, _Entry] = {}
        self._allowed = AllowedCollisions()
        self._has_octomap = False
        self._enlarged: dict[tuple[str, str], bool] = {}  # by field and link
        self._virtual_joints: dict[str, tuple[str, Array]] = {}  # a frame, and the base's pose in it
        self._loss = "no full scene has come yet, and diffs do not tell what was there before"

    def apply(self, message: Any) -> None:
        """Take in a ``moveit_msgs/PlanningScene``. It raises nothing: problems are kept for those who ask."""
        if self._loss:
            # A full scene whose robot_state is a diff does not tell what the hand holds.
            if message.is_diff or message.robot_state.is_diff:
                return
            self._attached = {}
            self._enlarged = {}
            self._virtual_joints = {}
            self._loss = ""
        try:
            self._apply(message)
        except InputError as error:
            self.lose(str(error))
        except Exception as error:  # whatever went wrong, the message is only partly applied
            self.lose(repr(error))

    def lose(self, cause: str) -> None:
        """The scene is unknown until the next full one."""
        self._loss = f"{cause}; the scene is unknown until the next full one"

    def obstacles(self) -> list[Shape]:
        """In the base frame. Raises ``InputError`` while any part of the scene is not understood."""
        return self._shapes()[0]

    def holding(self) -> tuple[Shape, ...]:
        """In the tool's frame. Raises ``InputError`` while any part of the scene is not understood."""
        return tuple(self._shapes()[1])

    def _apply(self, message: Any) -> None:
        """In MoveIt's order, on which a detached object's return to the world depends."""
        is_full = not message.is_diff
        self._apply_state(message.robot_state)
        if is_full or message.allowed_collision_matrix.entry_names:
            self._allowed = AllowedCollisions.read(message.allowed_collision_matrix)
        for entry in message.link_padding:
            self._enlarged["link_padding", entry.link_name] = not entry.padding <= 0
        for entry in message.link_scale:
            self._enlarged["link_scale", entry.link_name] = not entry.scale <= 1
        if is_full:
            self._world = {}
        for thing in message.world.collision_objects:
            self._apply_object(thing)
        octomap = message.world.octomap.octomap
        if is_full or octomap.id or len(octomap.data):
            self._has_octomap = len(octomap.data) > 0

    def _apply_state(self, state: Any) -> None:
        virtual = state.multi_dof_joint_state
        if len(virtual.joint_names) != len(virtual.transforms):
            raise InputError("multi_dof_joint_state must have one transform for each joint")
        for name, transform in zip(virtual.joint_names, virtual.transforms, strict=True):
            shift = transform.translation
            pose = Pose(position=Point(x=shift.x, y=shift.y, z=shift.z), orientation=transform.rotation)
            self._virtual_joints[name] = virtual.header.frame_id, read_pose(pose, f"joint '{name}'")
        # A state without joints is one that its sender left unset.
        if not state.is_diff and (state.joint_state.name or virtual.joint_names):
            self._attached = {}
        attached_now = set()
        for attachment in state.attached_collision_objects:
            name = attachment.object.id
            if operation(attachment.object) != REMOVE:
                self._attach(attachment, state.joint_state)
                attached_now.add(name)
            elif name in attached_now:  # MoveIt sends this when a held object gets a namesake in the world
                raise InputError(f"'{name}' is attached and detached in one message, so it may still be held")
            elif not state.is_diff:
                raise InputError(f"a robot_state that detaches '{name}' must have is_diff set")
            else:
                self._detach(name, attachment.link_name, state.joint_state)

    def _apply_object(self, thing: Any) -> None:
        if operation(thing) == REMOVE:
            for name in [thing.id] if thing.id else list(self._world):
                if self._world.pop(name, None):
                    self._allowed.forget(name)
        else:
            self._world[thing.id] = _attempt(lambda: self._world_body(thing))

    def _world_body(self, thing: Any) -> Body:
        kind = operation(thing)
        before = self._world.get(thing.id)
        if kind == ADD or (kind == APPEND and before is None):
            return read_body(thing)
        if kind not in (APPEND, MOVE):
            raise InputError(f"its operation {kind} is not ADD, REMOVE, APPEND or MOVE")
        if before is None:
            raise InputError("it is moved, but was never added")
        return _body(before).moved(thing) if kind == MOVE else _body(before).with_parts_of(read_body(thing))

    def _attach(self, attachment: Any, joint_state: Any) -> None:
        name = attachment.object.id
        entry = _attempt(lambda: self._attached_body(attachment, joint_state), attachment.link_name)
        self._attached[name] = entry
        if isinstance(entry.body, Body):
            self._world.pop(name, None)
        elif name in self._world:  # it may or may not have left its place
            self._world[name] = _Entry(entry.body)

    def _attached_body(self, attachment: Any, joint_state: Any) -> Body:
        """In the frame of its link."""
        thing = attachment.object
        link = attachment.link_name
        kind = operation(thing)
        if kind not in (ADD, APPEND):
            raise InputError(f"its operation {kind} is not ADD, REMOVE or APPEND")
        if kind == ADD and not has_geometry(thing) and thing.id in self._world:
            body = _body(self._world[thing.id])
        else:
            body = read_body(thing)
            if not body.frame:
                raise InputError("its header names no frame")
        pose = self._hand.link_from_frame(link, body.frame, joint_state) @ body.pose
        body = Body(link, pose, body.parts, frozenset({link, *attachment.touch_links}))
        if kind == APPEND and thing.id in self._attached:
            return _body(self._attached[thing.id]).with_parts_of(body)
        return body

    def _detach(self, name: str, link: str, joint_state: Any) -> None:
        """An empty name or link stands for all. A detached object stays in the world, where the hand left it."""
        for held_name, entry in list(self._attached.items()):
            if name not in ("", held_name) or link not in ("", entry.link):
                continue
            del self._attached[held_name]
            if held_name not in self._world:
                self._world[held_name] = self._put_down(entry, joint_state)

    def _put_down(self, entry: _Entry, joint_state: Any) -> _Entry:
        def in_base_frame() -> Body:
            body = _body(entry)
            pose = self._hand.base_from_link(entry.link, joint_state) @ body.pose
            return replace(body, frame="", pose=pose, touch_links=frozenset())

        return _attempt(in_base_frame)

    def _shapes(self) -> tuple[list[Shape], list[Shape]]:
        """Those in the world, and those in the hand."""
        with located(f"/{TOPIC}"):
            if self._loss:
                raise InputError(self._loss)
            self._refuse_the_unsupported()
            check_obstacle_count(sum(_part_count(entry) for entry in self._world.values()))
            world = self._placed(self._world, "object", self._frames.base_from)
            held = self._placed(self._attached, "attached object", self._hand.tool_from_link)
            self._check_base()
        return world, held

    def _placed(
        self, entries: dict[str, _Entry], kind: str, frame_pose: Callable[[str], Array]
    ) -> list[Shape]:
        shapes = []
        links = self._robot.link_names
        for name, entry in entries.items():
            with located(f"{kind} '{name}'"):
                body = _body(entry)
                # MoveIt's robot may have links that this one lacks, and a shape that named one would be refused.
                allowed = body.touch_links.union(self._allowed.touching(name, links))
                touchable_by = tuple(link for link in links if link in allowed)
                wanted = (self._frames.version, touchable_by)
                if entry.shapes is None or entry.made_for != wanted:
                    origin = frame_pose(body.frame) @ body.pose
                    entry.shapes = object_shapes(name, origin, body.parts, touchable_by)
                    entry.made_for = wanted
            shapes += entry.shapes
        return shapes

    def _refuse_the_unsupported(self) -> None:
        if self._has_octomap:
            raise InputError(NO_OCTOMAP)
        for (key, link), is_enlarged in self._enlarged.items():
            if is_enlarged:
                raise InputError(f"{key} of '{link}' is not supported; remove it, and raise 'clearance'")

    def _check_base(self) -> None:
        """MoveIt and the fixed frames must agree on where the robot stands."""
        for name, (frame, frame_from_base) in self._virtual_joints.items():
            try:
                base_from_frame = self._frames.base_from(frame)
            except InputError:  # then no object is in that frame either
                continue
            if np.abs(base_from_frame @ frame_from_base - np.eye(4)).max() > _BASE_TOLERANCE:
                raise InputError(
                    f"joint '{name}' and the fixed frames put the base at two places in '{frame}'"
                )


def _attempt(make: Callable[[], Body], link: str = "") -> _Entry:
    try:
        return _Entry(make(), link)
    except InputError as error:
        return _Entry(InputError(str(error)), link)  # without the traceback, which holds the whole message


def _body(entry: _Entry) -> Body:
    if isinstance(entry.body, InputError):
        raise InputError(str(entry.body))
    return entry.body


def _part_count(entry: _Entry) -> int:
    return len(entry.body.parts) if isinstance(entry.body, Body) else 0
