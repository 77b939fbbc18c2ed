"""The motors, gears and pads with which fingers hold an object."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cml_robot.geometry.poses import transform
from cml_robot.robot.body import Hull
from cml_robot.simulation.bullet_records import JointReading
from cml_robot.simulation.gearing import Gearing
from cml_robot.simulation.world import World
from cml_robot.util.arrays import Array

if TYPE_CHECKING:
    from cml_robot.robot.robot import Robot

_STROKE = 0.4  # s from open to closed
_MOST_GRIP = 40.0  # N from each side; the efforts that many URDFs state would crush anything
_PAD_FRICTION = 1.0
_PAD_RADIUS = 0.005  # m; the lever with which a pad's friction resists twisting
_PAD_STIFFNESS = 3e4  # N/m
_PAD_DAMPING = 1e3  # N s/m


class Fingers:
    """The M motors that move as the gripper's closure goes from 0, open, to 1. A tool may have none.

    Attributes:
        commanded: The closure of the motors' targets.
        efforts: By joint, the forces in N m or N that take the place of the URDF's while there are objects.
    """

    def __init__(self, world: World, robot: Robot, gearing: Gearing) -> None:
        self._world = world
        self._robot = robot
        self._gripper = robot.gripper
        opened, closed = (
            gearing.from_held @ [*{**robot.held_joints, **self.at(closure)}.values(), 1.0]
            for closure in (0.0, 1.0)
        )
        self._rows = np.flatnonzero(closed != opened)  # (M,), among the gearing's motors
        self._joints = [world.joints[gearing.motors[row]] for row in self._rows]
        self._opened = opened[self._rows]
        self._spans = (closed - opened)[self._rows]
        self._targets = self._opened
        self._gears: list[int] = []
        self.commanded = 0.0
        self.efforts: dict[int, float] = {}

    @property
    def exist(self) -> bool:
        return bool(self._joints)

    @property
    def closure(self) -> float:
        """As measured."""
        if not self.exist:
            return 0.0
        records = self._world.getJointStates(self._world.arm, self._joints)
        return self._closure_at(np.array([JointReading.of(record).position for record in records]))

    def at(self, closure: float) -> dict[str, float]:
        """The positions of the gripper's independent joints."""
        (positions,) = self._gripper.positions(np.array([closure]))
        return dict(zip(self._gripper.joint_names, positions.tolist(), strict=True))

    def towards(self, goal: float, duration: float) -> dict[str, float]:
        """Their targets after ``duration`` s more on the way to the closure ``goal``."""
        # Stalled fingers lag their target, and must not wait for it to come back before they open.
        start = min(self.commanded, self.closure) if goal < self.commanded else self.commanded
        reach = duration / _STROKE
        return self.at(float(np.clip(goal, start - reach, start + reach)))

    def follow(self, motor_targets: Array) -> None:
        """Take note of the targets of all the gearing's motors."""
        if not self.exist:
            return
        self._targets = motor_targets[self._rows]
        self.commanded = self._closure_at(self._targets)
        self._align_gears()

    def engage(self, engaged: bool) -> None:
        """Make the fingers fit to hold objects, or leave them to their own motors again."""
        if not self.exist or engaged == bool(self.efforts):
            return
        world = self._world
        if not engaged:
            while self._gears:
                world.removeConstraint(self._gears.pop())
            self.efforts = {}
            return
        # Two stalled motors would give way to any sideways load, one opening as the other closes.
        leader, *followers = self._joints
        ratios = self._spans[1:] / self._spans[0]
        self._gears = [world.gear(joint, leader, ratio) for joint, ratio in zip(followers, ratios)]
        self._align_gears()
        self.efforts = self._gripping_efforts()
        for link in {world.links[self._robot.link_names[hull.link]] for hull in self._hulls()}:
            world.changeDynamics(
                world.arm,
                link,
                lateralFriction=_PAD_FRICTION,
                spinningFriction=_PAD_RADIUS,
                contactStiffness=_PAD_STIFFNESS,
                contactDamping=_PAD_DAMPING,
                frictionAnchor=1,
            )

    def _closure_at(self, positions: Array) -> float:
        return sum(((positions - self._opened) / self._spans).tolist()) / len(positions)

    def _align_gears(self) -> None:
        offsets = self._targets - self._spans / self._spans[0] * self._targets[0]
        for gear, offset in zip(self._gears, offsets[1:]):
            self._world.changeConstraint(gear, relativePositionTarget=offset)

    def _hulls(self) -> list[Hull]:
        return [self._robot.hulls[index] for finger in self._gripper.fingers for index in finger]

    def _gripping_efforts(self) -> dict[int, float]:
        """The URDF's, or less: the motors share the work that the strongest grip would do over the stroke."""
        gripper = self._gripper
        opened, closed = gripper.alone.link_poses(gripper.positions(np.array([0.0, 1.0])))
        moves = (
            transform(closed[hull.link] - opened[hull.link], hull.vertices.mean(axis=0))
            for hull in self._hulls()
        )
        stroke = max(np.linalg.norm(move) for move in moves)  # m, of one finger
        work = 2 * _MOST_GRIP * stroke / len(self._joints)
        return {
            joint: min(work / abs(span), self._world.efforts[joint] or np.inf)
            for joint, span in zip(self._joints, self._spans, strict=True)
        }
