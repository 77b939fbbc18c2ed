"""Costs and bounds on a spline's control points x, flattened row by row."""

from __future__ import annotations

import numpy as np

from cml_robot.motion import spline
from cml_robot.motion.limits import Limits
from cml_robot.optim.quadratic import Quadratic, lower_triangle
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_INSET = 1e-4  # rad; retiming may stray from the path by far less than this
_TOOL_WEIGHT = 24.0  # a tool displacement costs this many times its own share of the joint cost
_TURN_WEIGHT = 1.0
_BEND_LENGTH = 0.04  # phase, at 24 control points; detours shorter than this are charged for their curvature


def tracking_cost(count: int, phases: Array, targets: Array, precisions: Array) -> Quadratic:
    """Σₙ ½ (ξₙ - targetₙ)ᵀ precisionₙ (ξₙ - targetₙ), where ξ stacks q and its first k - 1 derivatives in phase.

    Args:
        count: Control points, M.
        phases: (N,).
        targets: (N, k, D).
        precisions: (N, kD, kD).
    """
    samples, orders, joints = targets.shape
    size = count * joints

    # Each phase depends on six consecutive control points: ξₙ = designₙ x[firstₙ : firstₙ + width].
    bases = [spline.local_basis(count, phases, order) for order in range(orders)]
    first_points, _ = bases[0]
    first = first_points[:, None] * joints
    weights = np.stack([values for _, values in bases], axis=1)
    width = weights.shape[2] * joints
    design = weights[:, :, None, :, None] * np.eye(joints)[:, None, :]
    design = design.reshape(samples, orders * joints, width)
    weighted = design.transpose(0, 2, 1) @ precisions

    rows, columns = lower_triangle(width)
    band_slots = (first + columns) * width + rows - columns
    band = np.bincount(band_slots.ravel(), (weighted @ design)[:, rows, columns].ravel(), size * width)
    stacked = targets.reshape(samples, -1, 1)
    linear = -np.bincount((first + np.arange(width)).ravel(), (weighted @ stacked).ravel(), size)
    constant = float((stacked * (precisions @ stacked)).sum()) / 2
    return Quadratic(band.reshape(size, width).T, linear, constant)


def fit_control(count: int, phases: Array, positions: Array) -> Array:
    """Control points (M, D) of the least-squares spline through positions (N, D), at rest on its first and last."""
    basis = spline.basis(count, phases)
    inner = slice(spline.REST, -spline.REST)
    control = np.zeros((count, positions.shape[1]))
    control[: spline.REST] = positions[0]
    control[-spline.REST :] = positions[-1]
    inner_basis = basis[:, inner]
    control[inner] = np.linalg.solve(
        inner_basis.T @ inner_basis, inner_basis.T @ (positions - basis @ control)
    )
    return control


def following_cost(
    robot: Robot, control: Array, phases: Array, covariance: Array, weight: float
) -> Quadratic:
    """The cost of leaving the spline ``control`` (M, D), low where the covariance of (q, dq/dphase) is high.

    Beside that Mahalanobis distance it charges the tool's displacement, so that the elbow gives way before the
    hand does, and the curvature of the departure.

    Args:
        phases: (N,).
        covariance: (N, 2D, 2D).
        weight: Of each phase.
    """
    curve = spline.curve(control)
    targets = np.stack([curve(phases, order) for order in range(3)], axis=1)
    _, jacobians = robot.tool_jacobian(targets[:, 0])

    joints = control.shape[1]
    position = slice(0, joints)
    velocity = slice(joints, 2 * joints)
    acceleration = slice(2 * joints, 3 * joints)
    precisions = np.zeros((len(phases), 3 * joints, 3 * joints))
    precisions[:, : 2 * joints, : 2 * joints] = np.linalg.inv(covariance)
    for rows, gain in ((jacobians[:, :3], _TOOL_WEIGHT), (jacobians[:, 3:], _TURN_WEIGHT)):
        transposed = rows.transpose(0, 2, 1)
        for block in (position, velocity):
            tool_covariance = rows @ covariance[:, block, block] @ transposed
            # Near a singularity the tool cannot move some way, which must not look like certainty.
            floor = np.trace(tool_covariance, axis1=1, axis2=2)[:, None, None] / 6 + 1e-12
            tool_covariance += floor * np.eye(3)
            precisions[:, block, block] += gain * transposed @ np.linalg.solve(tool_covariance, rows)
    bend_length = _BEND_LENGTH * 24 / len(control)
    precisions[:, acceleration, acceleration] = precisions[:, velocity, velocity] * bend_length**2
    return tracking_cost(len(control), phases, targets, weight * precisions)


def control_bounds(count: int, limits: Limits, first: Array, last: Array) -> tuple[Array, Array]:
    """Lower and upper bounds (M·D,) that hold the whole spline within the joint limits, and fix its ends.

    Args:
        first, last: The three control points (3, D) at each end, or the position (D,) at which it rests.
    """
    inset = np.minimum(_INSET, (limits.upper - limits.lower) / 2)
    lower = np.tile(limits.lower + inset, (count, 1))
    upper = np.tile(limits.upper - inset, (count, 1))
    for bound in (lower, upper):
        bound[: spline.REST] = first
        bound[-spline.REST :] = last
    return lower.ravel(), upper.ravel()
