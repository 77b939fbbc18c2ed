"""Joint positions for a moved tool path, as like the shown ones as they can be.

Gauss-Newton over all N samples at once minimises the mean of

    ‖eₙ‖²_W + ‖uₙ‖² / (0.3 rad)² + ‖duₙ/ds‖² / (2 rad)²,    u = q - q_preferred,

where e is the tool's pose error and s the share of the path. The last term couples only neighbours, so each step is
one banded solve, and it keeps the arm on one branch of its inverse kinematics.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import solveh_banded

from cml_robot.robot.inverse_kinematics import pose_errors
from cml_robot.robot.robot import Robot
from cml_robot.util import deadline
from cml_robot.util.arrays import Array

_POSE_WEIGHTS = np.repeat([1 / 0.005**2, 1 / 0.05**2], 3)  # per m² and rad²
_KEY_WEIGHT = 1e3  # factor on those at a key frame
_POSTURE_WEIGHT = 1 / 0.3**2
_SLOPE_WEIGHT = 1 / 2.0**2
_LIMIT_WEIGHT = 1e6
_LIMIT_MARGIN = 0.02  # rad
_SHORTEST_SHARE = 1e-3  # of the path, between samples
_LONGEST_STEP = 0.3  # rad
_SETTLED = 1e-3  # rad
_MOST_STEPS = 40


def follow(robot: Robot, preferred: Array, targets: Array, shares: Array, is_key: Array) -> Array:
    """Joint positions (N, D) near ``preferred`` (N, D) whose tool poses are near ``targets`` (N, 4, 4).

    Args:
        shares: Of the path's length at each sample, (N,), from 0 to 1.
        is_key: The samples (N,) at which the pose matters most.
    """
    count, joints = preferred.shape
    pose_weights = np.outer(np.where(is_key, _KEY_WEIGHT, 1.0), _POSE_WEIGHTS)
    couplings = _SLOPE_WEIGHT * count / np.maximum(np.diff(shares), _SHORTEST_SHARE)
    stiffness = _POSTURE_WEIGHT + np.r_[couplings, 0] + np.r_[0, couplings]
    lowest, highest = robot.limits.working_range
    # What was shown may already lie in the margin, and an unmoved motion must stay as it is.
    lower = np.minimum(lowest + _LIMIT_MARGIN, preferred)
    upper = np.maximum(highest - _LIMIT_MARGIN, preferred)

    positions = preferred.copy()
    for _ in range(_MOST_STEPS):
        deadline.check()
        poses, jacobians = robot.tool_jacobian(positions)
        errors = pose_errors(poses, targets[:, :3, 3], targets[:, :3, :3])
        weighted = jacobians.transpose(0, 2, 1) * pose_weights[:, None, :]
        blocks = weighted @ jacobians
        descent = (weighted @ errors[..., None])[..., 0]

        offsets = positions - preferred
        tensions = couplings[:, None] * np.diff(offsets, axis=0)
        descent += np.diff(tensions, axis=0, prepend=0, append=0) - _POSTURE_WEIGHT * offsets
        at_limit = ((positions <= lower) & (descent < 0)) | ((positions >= upper) & (descent > 0))
        # Damping by the error keeps steps short where a target is out of reach.
        damping = 0.5 * (pose_weights * errors**2).sum(axis=1)
        diagonal = (stiffness + damping)[:, None] + _LIMIT_WEIGHT * _KEY_WEIGHT * at_limit
        blocks[:, range(joints), range(joints)] += diagonal

        step = _solve_chain(blocks, couplings, descent)
        longest = np.abs(step).max()
        positions = np.clip(positions + step * min(1.0, _LONGEST_STEP / max(longest, 1e-12)), lower, upper)
        if longest < _SETTLED:
            break
    return positions


def _solve_chain(blocks: Array, couplings: Array, right: Array) -> Array:
    """Solve for (N, D), with ``blocks`` (N, D, D) on the diagonal and -couplings (N - 1,) · I beside it."""
    count, joints = right.shape
    band = np.zeros((joints + 1, count, joints))
    for below in range(joints):
        band[below, :, : joints - below] = np.diagonal(blocks, -below, axis1=1, axis2=2)
    band[joints, :-1] = -couplings[:, None]
    return solveh_banded(band.reshape(joints + 1, -1), right.ravel(), lower=True).reshape(count, joints)
