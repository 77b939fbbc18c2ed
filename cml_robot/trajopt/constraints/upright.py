"""Keeping what the tool carries upright."""

from __future__ import annotations

import numpy as np

from cml_robot.errors import PlanningError
from cml_robot.motion import spline
from cml_robot.motion.trajectory import Trajectory
from cml_robot.optim.banded import BandedRows
from cml_robot.robot.kinematics_kernels import REVOLUTE
from cml_robot.robot.robot import Robot
from cml_robot.trajopt.constraints.base import MARGIN, Constraint, spline_rows
from cml_robot.util.arrays import Array

_FACES = 12
_ANGLES = 2 * np.pi * np.arange(_FACES) / _FACES
_OUTWARD = np.c_[np.cos(_ANGLES), np.sin(_ANGLES), np.zeros(_FACES)]
_LOOK_AHEAD = 0.15  # about rad; a face that is farther gets no row


class Upright(Constraint):
    """The direction of the tool that points up at ``start`` (D,) stays within ``tolerance`` rad of up.

    The solver sees a pyramid inside that cone, whose faces, unlike the cone, have gradients on its axis.
    """

    def __init__(self, robot: Robot, start: Array, tolerance: float) -> None:
        self._robot = robot
        self._tolerance = tolerance
        self._up_in_tool = robot.tool_pose(start)[2, :3]
        self._margin = min(0.02, tolerance / 4)  # rad

    def tilt(self, positions: Array) -> Array:
        """The angle (...,) from upright at joint positions (..., D), rad."""
        cosines = self._robot.tool_pose(positions)[..., 2, :3] @ self._up_in_tool
        return np.arccos(np.clip(cosines, -1, 1))

    def rows(self, x: Array) -> BandedRows:
        control = x.reshape(-1, len(self._robot.joint_names))
        phases = np.linspace(0, 1, 2 * len(control))[2:-2]
        poses, jacobians = self._robot.tool_jacobian(spline.evaluate(control, phases))
        up = poses[:, :3, :3] @ self._up_in_tool
        lean = up @ _OUTWARD.T

        inside_cone = np.sin(self._tolerance - self._margin) * np.cos(np.pi / _FACES)
        # A goal that leans almost as far as is allowed must still be reachable.
        lean_at_goal = _OUTWARD @ self._robot.tool_pose(control[-1])[:3, :3] @ self._up_in_tool
        allowed = inside_cone + np.outer(phases**4, np.maximum(lean_at_goal - inside_cone, 0))
        room = allowed - lean

        sample, face = np.nonzero(room < _LOOK_AHEAD)
        angular_jacobians = jacobians[sample, 3:]
        gradients = -(np.cross(up[sample], _OUTWARD[face])[:, None] @ angular_jacobians)[:, 0]
        to_metres = MARGIN / self._margin
        return spline_rows(
            to_metres * room[sample, face], len(control), phases[sample], to_metres * gradients
        )

    def verify(self, trajectory: Trajectory) -> None:
        """The bound is proved for all t: the tool turns no faster than its joints together."""
        tree = self._robot.tree
        link_turns = np.abs(tree.gain) * (tree.kind == REVOLUTE)
        turn_per_joint = np.bincount(tree.driver, link_turns, len(self._robot.joint_names))
        top_speeds = trajectory.peaks(1)
        turn_per_piece = top_speeds @ turn_per_joint * np.diff(trajectory.times)
        turned = np.r_[0, np.cumsum(turn_per_piece + 1e-12)]

        step = self._margin / 8  # rad that the tool turns at most between samples
        times = np.interp(np.linspace(0, turned[-1], int(turned[-1] / step) + 2), turned, trajectory.times)
        tilts = self.tilt(trajectory.sample(times))
        if tilts.max() + step / 2 > self._tolerance:
            time = float(times[tilts.argmax()])
            message = f"the tool tilts {tilts.max():.3f} rad at {time:.2f} s, and 'upright' allows {self._tolerance:g}"
            raise PlanningError(message, self._robot.tool_link, time=time)
