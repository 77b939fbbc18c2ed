"""A trajectory as it is sent, with the stages of its plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cml_robot.motion.braking import remainder
from cml_robot.motion.trajectory import Trajectory
from cml_robot.safety.certificate import joint_travel
from cml_robot.safety.stages import Stage
from cml_robot.util.arrays import Array


@dataclass(frozen=True, eq=False)
class StagedPath:
    """S stages. In a job, stage 2k is the motion after k gripper events, and stage 2k + 1 the rest at the next."""

    trajectory: Trajectory
    stages: Sequence[Stage]

    @cached_property
    def begins(self) -> Array:
        """(S,), s."""
        return self.trajectory.times[[stage.first for stage in self.stages]]

    @cached_property
    def ends(self) -> Array:
        """(S,), s."""
        return self.trajectory.times[[stage.last for stage in self.stages]]

    @cached_property
    def swept_box(self) -> Array:
        """The lower and upper corner (6,) of a box that holds every stage's body throughout, m."""
        corners = []
        for stage in self.stages:
            body = stage.checker.robot
            motion = self.trajectory.between(stage.first, stage.last)
            poses = body.link_poses(motion.positions)[:, body.hull_links]
            centres = (
                np.einsum("khij,hj->khi", poses[..., :3, :3], body.solids.balls[:, :3]) + poses[..., :3, 3]
            )
            longest_steps = np.diff(joint_travel(motion), axis=0).max(axis=0)
            between_knots = body.hull_motion_bounds @ longest_steps[body.tree.driver]
            radii = (body.solids.balls[:, 3] + between_knots)[:, None]
            corners += [(centres - radii).min(axis=(0, 1)), (centres + radii).max(axis=(0, 1))]
        return np.concatenate([np.min(corners, axis=0), np.max(corners, axis=0)])

    def index_at(self, times: float | Array) -> Array:
        """The stage of each of ``times`` (...,), s. Where two meet, it is the later."""
        return np.asarray(np.searchsorted(self.begins[1:], times, side="right"))

    def rest_of_stage(self, index: int, reached: float) -> Trajectory:
        """What is left of a stage when the arm is at ``reached`` (s). Its clock starts there."""
        stage = self.stages[index]
        motion = self.trajectory.between(stage.first, stage.last)
        if reached >= self.begins[index] and stage.last > stage.first:
            return remainder(motion, reached)
        passed = min(round(reached * 1e9), motion.nanoseconds[0])
        states = (motion.positions, motion.velocities, motion.accelerations)
        return Trajectory(motion.joint_names, motion.nanoseconds - passed, *states)
