"""Joint positions for a tool pose."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

TOLERANCE = 1e-6  # m, and rad times _RADIUS
_RADIUS = 0.3  # m of position error that weigh as much as a radian
_INSET = 1e-3  # rad kept from the limits


def pose_errors(poses: Array, positions: Array, rotations: Array | None) -> Array:
    """Base-frame moves from poses (N, 4, 4) to targets: (N, 3), or (N, 6) with a rotation vector."""
    errors = positions - poses[:, :3, 3]
    if rotations is None:
        return errors
    return np.c_[errors, Rotation.from_matrix(rotations @ poses[:, :3, :3].transpose(0, 2, 1)).as_rotvec()]


def inverse_kinematics(
    robot: Robot, positions: Array, rotations: Array | None, seeds: Array, steps: int = 60
) -> tuple[Array, Array]:
    """Levenberg-Marquardt from each of seeds (N, D), within the joints' working range.

    Args:
        positions: Tool targets, (3,) or (N, 3), m.
        rotations: (3, 3) or (N, 3, 3); None leaves the orientation free.

    Returns:
        Joint positions (N, D), and whether each reached its target (N,).
    """
    lowest, highest = robot.limits.working_range
    lower = lowest + _INSET
    upper = highest - _INSET
    weights = np.repeat([1.0, _RADIUS], 3)[: 3 if rotations is None else 6]
    q = np.clip(seeds, lower, upper)
    for step in range(steps + 1):
        poses, jacobians = robot.tool_jacobian(q)
        errors = pose_errors(poses, positions, rotations) * weights
        size = np.linalg.norm(errors, axis=1)
        if step == steps or size.max() < TOLERANCE:
            break
        jacobians = jacobians[:, : len(weights)] * weights[:, None]
        pull = np.einsum("nij,ni->nj", jacobians, errors)
        jacobians *= ~(((q <= lower) & (pull < 0)) | ((q >= upper) & (pull > 0)))[:, None, :]
        damping = (0.5 * size**2 + 1e-7)[:, None, None] * np.eye(len(weights))
        force = np.linalg.solve(jacobians @ jacobians.transpose(0, 2, 1) + damping, errors[..., None])
        q = np.clip(q + (force * jacobians).sum(axis=1), lower, upper)
    return q, size < TOLERANCE
