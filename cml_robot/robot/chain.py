"""Finding the arm in a URDF's tree, and bounding how far its links can move."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from cml_robot.errors import InputError
from cml_robot.robot.kinematics_kernels import FIXED, PRISMATIC, REVOLUTE, Tree
from cml_robot.robot.urdf import Description, origin_pose
from cml_robot.util.arrays import Array, finite_array
from cml_robot.util.fields import suggest


def build_tree(description: Description, drivers: Sequence[str], held: Mapping[str, float]) -> Tree:
    """The tree moved by the joints ``drivers``. The other independent joints stand at ``held``."""
    names = [link.name for link in description.links]
    count = len(names)
    parent, kind, driver = (np.full(count, value, dtype=np.int64) for value in (-1, FIXED, 0))
    gain, offset = np.zeros(count), np.zeros(count)
    axis, origin = np.zeros((count, 3)), np.tile(np.eye(4), (count, 1, 1))
    for link, joint in enumerate(description.joints):
        if joint is None:
            continue
        parent[link], origin[link] = names.index(joint.parent), origin_pose(joint.origin)
        if joint.type == "fixed":
            continue
        direction = finite_array(joint.axis or [1, 0, 0], (3,), f"the axis of joint {joint.name}")
        if np.linalg.norm(direction) < 1e-9:
            raise InputError(f"joint {joint.name} has a zero axis")
        axis[link] = direction / np.linalg.norm(direction)
        kind[link] = PRISMATIC if joint.type == "prismatic" else REVOLUTE
        source, factor, offset[link] = follow_mimic(description, joint)
        if source in drivers:
            driver[link], gain[link] = drivers.index(source), factor
        else:
            offset[link] += factor * held[source]
    return Tree(parent, kind, driver, gain, offset, axis, origin)


def with_fixed_link(tree: Tree, parent: int, origin: Array) -> Tree:
    """The tree with one more link, fixed at ``origin`` (4, 4) in the frame of the link ``parent``."""
    link = Tree(parent=parent, kind=FIXED, driver=0, gain=0.0, offset=0.0, axis=np.zeros(3), origin=origin)  # type: ignore[arg-type]
    return Tree(*(np.concatenate([column, [value]]) for column, value in zip(tree, link, strict=True)))


def follow_mimic(description: Description, joint: Any) -> tuple[str, float, float]:
    """(source, gain, offset) such that the joint stands at gain · source + offset."""
    moving = {other.name: other for other in description.joints[1:] if other.type != "fixed"}
    gain, offset = 1.0, 0.0
    for _ in moving:
        if joint.mimic is None:
            return joint.name, gain, offset
        if joint.mimic.joint not in moving:
            raise InputError(f"joint {joint.name} mimics {joint.mimic.joint}, which is not a moving joint")
        offset += gain * (joint.mimic.offset or 0.0)
        gain *= 1.0 if joint.mimic.multiplier is None else joint.mimic.multiplier
        finite_array([gain, offset], (2,), f"the mimic of joint {joint.name}")
        joint = moving[joint.mimic.joint]
    raise InputError(f"joint {joint.name} mimics itself")


def joints_above(description: Description, link: str) -> list[Any]:
    """The joints from the base down to a link."""
    above = {child.name: joint for child, joint in zip(description.links, description.joints, strict=True)}
    if link not in above:
        raise InputError(f"there is no link '{link}'; {suggest(link, above)}")
    joints = []
    while above[link] is not None:
        joints.append(above[link])
        link = above[link].parent
    return joints[::-1]


def drivers_of(description: Description, link: str) -> list[str]:
    """The independent joints that move a link, from the base outwards."""
    moving = (joint for joint in joints_above(description, link) if joint.type != "fixed")
    return list(dict.fromkeys(follow_mimic(description, joint)[0] for joint in moving))


def ancestors(tree: Tree, link: int) -> Iterator[int]:
    """A link, then each link above it."""
    while link >= 0:
        yield link
        link = int(tree.parent[link])


def motion_bounds(tree: Tree, link: int, reach: float, lower: Array, upper: Array) -> Array:
    """(L,): how far, in m, a point within ``reach`` of a link's origin moves per unit of each link's driver.

    It holds in every configuration between ``lower`` and ``upper`` (D,): a point is never farther from a
    joint than the sum of the offsets and slides between them.
    """
    bounds = np.zeros(len(tree.parent))
    for above in ancestors(tree, link):
        if tree.kind[above] == REVOLUTE:
            bounds[above] = abs(tree.gain[above]) * reach
        elif tree.kind[above] == PRISMATIC:
            bounds[above] = abs(tree.gain[above])
            ends = (
                np.array([lower[tree.driver[above]], upper[tree.driver[above]]]) if tree.gain[above] else 0.0
            )
            reach += float(np.abs(tree.gain[above] * ends + tree.offset[above]).max())
        reach += float(np.linalg.norm(tree.origin[above, :3, 3]))
    return bounds
