"""Guessing which link is the tool, and so which joints are the arm."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.robot.chain import drivers_of, joints_above
from cml_robot.robot.urdf import Description, origin_pose
from cml_robot.util.arrays import Array

_PREFERRED_NAMES = ("tcp", "grasptarget", "tool0", "eef", "ee_link", "link_ee", "tool", "flange")
_TOOL = re.compile(r"\b(tcp|grasp ?target|tool|tooltip|eef|ee|end ?effector|flange|gripper frame)\b")
_FINGER = re.compile(r"finger|jaw|knuckle|thumb|claw")
_GRIPPER = re.compile(r"\bgrip(per)?\b")
_WRIST = re.compile(r"wrist|roll|pitch|yaw|rot")
_ACCESSORY = re.compile(r"camera|\bcam\b|optical|lidar|laser|\bhead\b|counter|balanc|piston|wheel|caster")
_FULL_ARM = 6  # joints; any more that fork are a hand's
_HAND_WIDTH = 0.25  # m between the joints of two fingers, at most


@dataclass(frozen=True)
class _Branch:
    """All that hangs from one moving joint.

    Attributes:
        drivers: The independent joints in it that the trunk does not have.
        depth: The most of those that move one link.
    """

    joint: Any
    links: list[str]
    drivers: frozenset[str]
    depth: int

    @property
    def has_tool(self) -> bool:
        return any(_is_tool(link) for link in self.links)

    @property
    def is_accessory(self) -> bool:
        return bool(_ACCESSORY.search(_words(f"{self.joint.name} {self.joint.child}"))) and not self.has_tool

    @property
    def is_finger(self) -> bool:
        joint = _words(self.joint.name)
        if _WRIST.search(joint) and not _FINGER.search(joint):
            return False
        opens = _GRIPPER.search(joint) and self.depth <= 1 and not self.has_tool
        return bool(opens or _FINGER.search(f"{joint} {_words(self.joint.child)}"))


def guess_tool(description: Description) -> str:
    """The frame at the end of the arm, found by following it from the base past whatever branches off.

    Raises:
        InputError: If the tree can be read in more than one way, as with two arms.
    """
    paths = {
        link.name: [joint for joint in joints_above(description, link.name) if joint.type != "fixed"]
        for link in description.links
    }
    drivers = {link: frozenset(drivers_of(description, link)) for link in paths}
    trunk: list[Any] = []
    while True:
        frames = [link for link, path in paths.items() if path == trunk]
        onward: dict[str, list[str]] = {}
        for link, path in paths.items():
            if len(path) > len(trunk) and path[: len(trunk)] == trunk:
                onward.setdefault(path[len(trunk)].name, []).append(link)
        branches = []
        for links in onward.values():
            added = [drivers[link] - drivers[frames[0]] for link in links]
            joint = paths[links[0]][len(trunk)]
            branches.append(_Branch(joint, links, frozenset().union(*added), max(map(len, added))))
        arm = _continuation(description, frames, branches, len(drivers[frames[0]]))
        if arm is None:
            return _best_frame(frames, beside_jaw=len(branches) == 1)
        trunk.append(arm.joint)


def _continuation(
    description: Description, frames: list[str], branches: list[_Branch], count: int
) -> _Branch | None:
    """The branch in which the arm goes on after ``count`` joints; None if it ends at ``frames``."""
    fingers = [branch for branch in branches if branch.is_finger and branch.depth <= count]
    others = [branch for branch in branches if branch not in fingers]
    if len(branches) > 1:
        others = [branch for branch in others if not branch.is_accessory]
    # The rods of a parallel linkage only repeat joints that another branch has.
    others = [a for a in others if a.has_tool or not any(a.drivers < b.drivers for b in others)]
    if not others:
        return None
    longest, *rest = sorted(others, key=lambda branch: -branch.depth)
    named = [branch for branch in others if branch.has_tool]
    if len(named) == 1 and all(branch.depth <= 2 for branch in others if branch is not named[0]):
        return named[0]
    if fingers and longest.depth <= max(finger.depth for finger in fingers):
        return None
    if not named and any(map(_is_tool, frames)) and longest.depth <= count:
        if rest or longest.depth <= 1 or longest.is_accessory:
            return None
        raise _ambiguous(frames, others)
    if not rest:
        if _may_be_a_jaw(description, frames, longest):
            raise _ambiguous(frames, others)
        return longest
    if count >= _FULL_ARM and longest.depth < _FULL_ARM:
        return None
    if longest.depth == rest[0].depth < count and _look_like_fingers(description, others):
        return None
    if not named and rest[0].depth <= 2 and longest.depth >= 2 * rest[0].depth > 0:
        return longest
    raise _ambiguous(frames, others)


def _look_like_fingers(description: Description, branches: list[_Branch]) -> bool:
    """Whether the branches are driven as one, or begin side by side and, if two, move in one plane."""
    if len({branch.drivers for branch in branches}) == 1:
        return True
    poses = np.array([_pose(description, branch.joint.child) for branch in branches])
    roots = poses[:, :3, 3]
    if np.linalg.norm(roots - roots[0], axis=1).max() > _HAND_WIDTH:
        return False
    if len(branches) > 2:
        return True
    a, b = (
        pose[:3, :3] @ (branch.joint.axis or [1, 0, 0]) for pose, branch in zip(poses, branches, strict=True)
    )
    parallel = np.linalg.norm(np.cross(a, b)) <= 0.1 * abs(a @ b)
    return bool(parallel and branches[0].joint.type == branches[1].joint.type)


def _may_be_a_jaw(description: Description, frames: list[str], branch: _Branch) -> bool:
    """Whether a last, lone link has an empty frame beside it that lies farther out than its joint."""
    if len(branch.links) > 1 or branch.depth == 0 or frames[0] == description.links[0].name:
        return False
    solid = {link.name for link in description.links if link.collisions or link.visuals}
    parents = {joint.parent for joint in description.joints[1:]}
    tips = [link for link in frames if link not in solid | parents and not _ACCESSORY.search(_words(link))]
    start = _position(description, frames[0])
    outward = _position(description, branch.joint.child) - start
    reach = outward @ outward
    return reach > 0 and any((_position(description, tip) - start) @ outward >= reach for tip in tips)


def _best_frame(frames: list[str], beside_jaw: bool) -> str:
    """Of links that move as one, that with the most usual name of a tool frame, or else the last."""
    frames = [link for link in frames if not _ACCESSORY.search(_words(link))] or frames
    named = [link for word in _PREFERRED_NAMES for link in frames if word in link.lower()]
    if beside_jaw:
        named += filter(_is_tool, frames)
    return named[0] if named else frames[-1]


def _ambiguous(frames: list[str], branches: list[_Branch]) -> InputError:
    ends = ", ".join(branch.links[-1] for branch in branches)
    joints = " or ".join(branch.joint.name for branch in branches)
    return InputError(
        f"cannot tell whether the arm ends at {frames[0]} or goes on through {joints} (to {ends}); "
        "set 'tool' in a robot profile to the link at the arm's end"
    )


def _position(description: Description, link: str) -> Array:
    return _pose(description, link)[:3, 3]


def _pose(description: Description, link: str) -> Array:
    """Base-from-link (4, 4), with every joint at zero."""
    pose = np.eye(4)
    for joint in joints_above(description, link):
        pose = pose @ origin_pose(joint.origin)
    return pose


def _is_tool(link: str) -> bool:
    return bool(_TOOL.search(_words(link))) and not _ACCESSORY.search(_words(link))


def _words(name: str) -> str:
    """``leftTool0_link`` as ``left tool link``."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
