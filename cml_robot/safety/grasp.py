"""What happens when fingers close on a shape."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.collision.checker import CollisionChecker, by_kind
from cml_robot.collision.contacts import Contacts
from cml_robot.errors import PlanningError
from cml_robot.geometry.poses import transform
from cml_robot.geometry.shapes import Shape
from cml_robot.robot.body import shape_hulls
from cml_robot.robot.gripper import OPEN, Gripper
from cml_robot.scene.scene import Scene
from cml_robot.util.arrays import Array

_CLOSURES = np.linspace(0.0, 1.0, 81)
_SQUEEZE = 0.05  # of the closure, by which fingers go on after they touch; their hulls are a little too large
_LOOK = 0.2  # m
_SUCTION_REACH = 0.01  # m from the tool to what a gripper without fingers takes


@dataclass(frozen=True)
class Grasp:
    """A shape in the hand.

    Attributes:
        shape: As it stood before the fingers closed, posed in the tool's frame.
        closures: Between which the fingers come to rest on it.
        shift: How far, in m, any point of it may be moved as the fingers centre and align it.
        uncertainty: How far, in m, it may have stood from its stated pose.
    """

    shape: Shape
    closures: tuple[float, float]
    shift: float
    uncertainty: float = 0.0

    @property
    def closure(self) -> float:
        """The likeliest of ``closures``: where the fingers just touch it."""
        widest, narrowest = self.closures
        return max(widest, (widest + narrowest - _SQUEEZE) / 2)

    @property
    def padding(self) -> float:
        """By how much the shape is grown while it is carried, m."""
        return self.shift + self.uncertainty


@dataclass(frozen=True, eq=False)
class _Touch:
    """Where a finger meets the shape. ``normal`` points from the shape to the finger; all vectors are (3,)."""

    step: int  # the first of _CLOSURES at which they touch
    point: Array
    normal: Array
    heading: Array  # of the finger's motion there


@lru_cache(maxsize=16)  # a job's proofs, and each plan for its rest, work out the same grasp
def close_on(gripper: Gripper, shape: Shape) -> Grasp:
    """Close the fingers on ``shape``, which is posed in the tool's frame.

    Raises:
        PlanningError: If they would not take hold of it.
    """
    if not gripper.fingers:
        return _without_fingers(shape)
    robot = gripper.alone
    positions = gripper.positions(_CLOSURES)
    standing = replace(shape.at(robot.tool_pose(positions[0]) @ shape.pose), touchable_by=())
    checker = CollisionChecker(robot, Scene([standing]))
    contacts = checker.contacts(positions, by_kind(obstacles=_LOOK))
    links = checker.model.hull_link[contacts.hull]
    finger_of_link = np.array([gripper.finger_of(link) or 0 for link in range(len(robot.link_names))])
    fingers = finger_of_link[links]

    by_finger = [contacts.select(fingers == finger) for finger in np.unique(fingers[fingers > 0])]
    touching = [(touch, own) for own in by_finger if (touch := _touch(checker, positions, own)) is not None]
    if len(touching) < min(2, len(gripper.fingers)):
        raise PlanningError(f"the gripper closes on air beside {shape.name}", robot.tool_link, shape.name)
    touching.sort(key=lambda each: each[0].step)
    first, _ = touching[0]
    last, contacts_of_last = touching[-1]

    if len(touching) == 1:  # a single jaw pushes it across to the palm's fixed one
        slide = contacts.distance[fingers == 0].min(initial=_LOOK)
        return Grasp(shape, (_CLOSURES[max(first.step - 1, 0)], 1.0), max(float(slide), 0.0))
    # Fingers move together, so they meet it halfway.
    slide = max(contacts_of_last.distance[contacts_of_last.sample == first.step].min(initial=_LOOK), 0.0) / 2
    turning = _turning(standing, first, last) if len(touching) == 2 else 0.0
    closures = (_CLOSURES[max(first.step - 1, 0)], min(_CLOSURES[last.step] + _SQUEEZE, 1.0))
    return Grasp(shape, closures, float(slide + turning))


def _without_fingers(shape: Shape) -> Grasp:
    """Suction, a magnet, or fingers that the model lacks: the tool must be at the shape."""
    tool = transform(np.linalg.inv(shape.pose), np.zeros(3))
    corners = np.concatenate([hull.vertices for hull in shape_hulls(shape, link=0)])
    rounding = max(hull.radius for hull in shape_hulls(shape, link=0))
    outside = tool - np.clip(tool, corners.min(axis=0), corners.max(axis=0))
    gap = np.linalg.norm(outside) - rounding
    if gap > _SUCTION_REACH:
        raise PlanningError(
            f"the gripper closes on air, with the tool {1000 * gap:.0f} mm from {shape.name}",
            obstacle=shape.name,
        )
    return Grasp(shape, OPEN, 0.0)


def _touch(checker: CollisionChecker, positions: Array, contacts: Contacts) -> _Touch | None:
    """From one finger's contacts at the gripper's ``positions`` (N, G). None if it never reaches the shape."""
    if not (contacts.distance <= 0).any():
        return None
    step = int(contacts.sample[contacts.distance <= 0].min())
    # Just before they touch, the normal is exact.
    before = contacts.select(contacts.sample == max(step - 1, 0))
    if not len(before.check):
        before = contacts.select(contacts.sample == step)
    nearest = int(before.distance.argmin())
    link = checker.model.hull_link[before.hull[nearest]]
    earlier, later = checker.robot.link_poses(positions[max(step - 1, 0) :][:2])[:, link]
    point = before.point[nearest]
    heading = transform(later @ np.linalg.inv(earlier), point) - point
    return _Touch(step, point, before.normal[nearest], heading)


def _turning(shape: Shape, first: _Touch, second: _Touch) -> float:
    """How far, in m, the shape's farthest corner moves as two fingers turn its faces flat against them."""
    across_faces = first.normal - second.normal
    closing = second.heading - first.heading
    axis = np.cross(across_faces, closing)
    angle = np.arctan2(np.linalg.norm(axis), across_faces @ closing)
    turn = Rotation.from_rotvec(angle * axis / (np.linalg.norm(axis) + 1e-30))
    corners = transform(shape.pose, np.concatenate([hull.vertices for hull in shape_hulls(shape, link=0)]))
    spokes = corners - (first.point + second.point) / 2
    return float(np.linalg.norm(turn.apply(spokes) - spokes, axis=1).max())
