"""Keeping what the tool carries upright."""

from __future__ import annotations

import numpy as np

from cml_robot.errors import PlanningError
from cml_robot.motion import spline
from cml_robot.motion.trajectory import Trajectory
from cml_robot.optim.sqp import Linearisation
from cml_robot.robot.kinematics_kernels import REVOLUTE
from cml_robot.robot.robot import Robot
from cml_robot.trajopt.constraints.clearance import MARGIN, spline_rows
from cml_robot.util.arrays import Array

_SIDES = 12
_ANGLES = 2 * np.pi * np.arange(_SIDES) / _SIDES
_OUTWARD = np.c_[np.cos(_ANGLES), np.sin(_ANGLES), np.zeros(_SIDES)]


class Upright:
    """The direction of the tool that points up at ``start`` (D,) stays within ``tolerance`` rad of up.

    The solver sees a pyramid inside that cone, whose faces, unlike the cone, have gradients on its axis.
    """

    def __init__(self, robot: Robot, start: Array, tolerance: float) -> None:
        self._robot, self._tolerance = robot, tolerance
        self._up = robot.tool_pose(start)[2, :3]
        self._margin = min(0.02, tolerance / 4)

    def tilt(self, positions: Array) -> Array:
        """The angle (...,) from upright at joint positions (..., D), rad."""
        return np.arccos(np.clip(self._robot.tool_pose(positions)[..., 2, :3] @ self._up, -1, 1))

    def __call__(self, x: Array) -> Linearisation:
        control = x.reshape(-1, len(self._robot.joint_names))
        phases = np.linspace(0, 1, 2 * len(control))[2:-2]
        poses, jacobians = self._robot.tool_jacobian(spline.curve(control)(phases))
        up = poses[:, :3, :3] @ self._up
        lean = up @ _OUTWARD.T
        # A goal that leans almost as far as is allowed must still be reachable.
        at_goal = _OUTWARD @ self._robot.tool_pose(control[-1])[:3, :3] @ self._up
        room = np.sin(self._tolerance - self._margin) * np.cos(np.pi / _SIDES)
        room = room + np.outer(phases**4, np.maximum(at_goal - room, 0))
        sample, side = np.nonzero(room - lean < 0.15)
        gradients = -(np.cross(up[sample], _OUTWARD[side])[:, None] @ jacobians[sample, 3:])[:, 0]
        scale = MARGIN / self._margin  # so that the solver's tolerances, which are in metres, apply
        return Linearisation(
            scale * (room - lean)[sample, side], spline_rows(len(control), phases[sample], scale * gradients)
        )

    def verify(self, trajectory: Trajectory) -> None:
        """Raise PlanningError unless the bound holds for all t: the tool turns no faster than its joints together."""
        tree = self._robot.tree
        turning = np.bincount(
            tree.driver, np.abs(tree.gain) * (tree.kind == REVOLUTE), len(self._robot.joint_names)
        )
        turns = np.abs(trajectory.bounds(1)).max(axis=0) @ turning * np.diff(trajectory.times)
        total, step = np.r_[0, np.cumsum(turns + 1e-12)], self._margin / 8
        times = np.interp(np.linspace(0, total[-1], int(total[-1] / step) + 2), total, trajectory.times)
        tilts = self.tilt(trajectory.sample(times))
        if tilts.max() + step / 2 > self._tolerance:
            time = float(times[tilts.argmax()])
            message = f"the tool tilts {tilts.max():.3f} rad at {time:.2f} s, and 'upright' allows {self._tolerance:g}"
            raise PlanningError(message, self._robot.tool_link, time=time)
