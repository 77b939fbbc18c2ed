"""A trajectory as it is sent, with the stages of its plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cml_robot.motion.braking import remainder
from cml_robot.motion.trajectory import Trajectory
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
