"""A robot's fingers, and its body with them open, closed or anywhere between."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cml_robot.geometry.poses import transform
from cml_robot.robot.body import Hull, swept
from cml_robot.robot.chain import ancestors, build_tree, drivers_of
from cml_robot.robot.kinematics_kernels import REVOLUTE, link_poses
from cml_robot.robot.limits import full_travel
from cml_robot.robot.self_collision import rigid_groups
from cml_robot.robot.urdf import Description
from cml_robot.util.arrays import Array

if TYPE_CHECKING:
    from cml_robot.robot.robot import Robot

OPEN = (0.0, 0.0)
ANYWHERE = (0.0, 1.0)
_TURNING_SAMPLES = 24  # of the whole travel of a finger that turns; a slide needs only its ends
_MOST_BODIES = 256  # that are kept


class Gripper:
    """The G joints that ride on the tool's hand without moving the tool. A robot without any has a gripper of none.

    Its closure runs from 0, where the joints stand at ``opened``, to 1, where they stand at ``closed``.

    Attributes:
        joint_names: (G,).
        hand: The links that move as one with the tool while those joints stand still, fingers included.
        fingers: For each finger, the indices of its hulls among the robot's.
        tree: The robot's links, driven by those joints alone, with the arm's joints at zero.
        opened: (G,): what the profile holds them at; without a value, the end that spreads the fingers.
        closed: (G,): the end of their travel that brings the fingers together.
    """

    def __init__(self, robot: Robot, description: Description, hulls: Sequence[Hull]) -> None:
        """``hulls`` are those of the links as they are, before any sweep."""
        self._robot = robot
        self._hulls = hulls
        self._bodies: dict[tuple[float, float], Robot] = {}
        groups = rigid_groups(robot.tree)
        in_hand = groups == groups[robot.link_names.index(robot.tool_link)]
        self.hand = tuple(name for name, is_in_hand in zip(robot.link_names, in_hand) if is_in_hand)

        arm = drivers_of(description, robot.tool_link)
        on_hand = {joint.name for joint in description.joints[1:] if joint.parent in self.hand}
        self.joint_names = tuple(name for name in robot.held_joints if name in on_hand and name not in arm)
        still = {**robot.held_joints, **dict.fromkeys(robot.joint_names, 0.0)}
        self.tree = build_tree(description, self.joint_names, still)
        self.fingers = self._hulls_by_finger(in_hand)

        self._rest = np.array([robot.held_joints[name] for name in self.joint_names], dtype=float)
        self.opened = self._rest.copy()
        self.closed = self._rest.copy()
        if self.fingers:
            self._find_ends(*full_travel(description, self.joint_names))

    def positions(self, closures: Array) -> Array:
        """The joints' positions (N, G) at closures (N,)."""
        return self.opened + np.outer(closures, self.closed - self.opened)

    def body(self, closures: tuple[float, float]) -> Robot:
        """The robot with hulls that cover the fingers at every closure between these two."""
        if not self.fingers:
            return self._robot
        if closures not in self._bodies:
            body = self._robot._copy()
            body.hulls = self._swept_hulls(closures)
            if len(self._bodies) >= _MOST_BODIES:
                return body
            self._bodies[closures] = body
        return self._bodies[closures]

    @cached_property
    def alone(self) -> Robot:
        """The robot as the gripper's own joints drive it, for distance queries. It does not check itself."""
        alone = self._robot._copy()
        alone.joint_names = self.joint_names
        alone.tree = self.tree
        alone.hulls = tuple(hull for hull in self._hulls if self._robot.link_names[hull.link] in self.hand)
        alone.self_pairs = np.zeros((0, 2), dtype=np.int64)
        return alone

    def finger_of(self, link: int) -> int | None:
        """The highest link above ``link`` that the gripper's joints move; None for the palm and the arm."""
        moved = [above for above in ancestors(self.tree, link) if self.tree.gain[above]]
        return moved[-1] if moved else None

    def _hulls_by_finger(self, in_hand: Array) -> list[list[int]]:
        fingers: dict[int, list[int]] = {}
        for index, hull in enumerate(self._hulls):
            finger = self.finger_of(hull.link)
            if finger is not None and in_hand[hull.link]:
                fingers.setdefault(finger, []).append(index)
        return list(fingers.values())

    def _find_ends(self, lower: Array, upper: Array) -> None:
        for joint, name in enumerate(self.joint_names):
            ends = np.tile(self._rest, (2, 1))
            ends[:, joint] = lower[joint], upper[joint]
            narrow, wide = ends[np.argsort(self._spreads(ends), kind="stable"), joint]
            self.closed[joint] = narrow
            is_held_open = name in self._robot.profile.held_joints and not np.isclose(
                self._rest[joint], narrow
            )
            self.opened[joint] = self._rest[joint] if is_held_open else wide

    def _spreads(self, positions: Array) -> Array:
        """(N,): how far, in m, the fingers are from each other at positions (N, G); a single jaw, from the tool."""
        poses = link_poses(self.tree, positions)
        tool_from_link = np.linalg.solve(
            poses[:, [self._robot.link_names.index(self._robot.tool_link)]], poses
        )
        hulls = [self._hulls[index] for finger in self.fingers for index in finger]
        middles = np.array(
            [
                [transform(pose[hull.link], hull.vertices.mean(axis=0)) for hull in hulls]
                for pose in tool_from_link
            ]
        )
        if len(self.fingers) > 1:  # they close on each other, wherever the tool's axes point
            return np.linalg.norm(middles - middles.mean(axis=1, keepdims=True), axis=2).mean(axis=1)
        return np.linalg.norm(middles, axis=2).mean(axis=1)

    def _swept_hulls(self, closures: tuple[float, float]) -> tuple[Hull, ...]:
        ends = self.positions(np.array(closures))
        turns = ((self.tree.kind == REVOLUTE) & (self.tree.gain != 0)).any()
        samples = 2 + int(turns * _TURNING_SAMPLES * abs(closures[1] - closures[0]))
        hulls = list(self._robot.hulls)
        for finger in self.fingers:
            for index in finger:
                hull = self._hulls[index]
                hulls[index] = swept(hull, self.tree, self._rest, ends.min(axis=0), ends.max(axis=0), samples)
        return tuple(hulls)
