"""Costs on a spline's control points x, flattened row by row."""

from __future__ import annotations

import numpy as np

from cml_robot.motion import spline
from cml_robot.optim.qp import BoxedQp
from cml_robot.optim.quadratic import Quadratic, lower_triangle
from cml_robot.robot.limits import Limits
from cml_robot.robot.robot import Robot
from cml_robot.util.arrays import Array

_INSET = 1e-4  # rad; retiming may stray from the path by far less than this
_TOOL_WEIGHT = 24.0  # a tool displacement costs this many times its own share of the joint cost
_TURN_WEIGHT = 1.0
_BEND_LENGTH = 0.04  # phase; detours shorter than this are charged for their curvature


def tracking_cost(count: int, phases: Array, targets: Array, precisions: Array) -> Quadratic:
    """Σₙ ½ (ξₙ - targetₙ)ᵀ precisionₙ (ξₙ - targetₙ), where ξ stacks q and its first k - 1 derivatives in phase.

    Args:
        count: Control points, M.
        phases: (N,).
        targets: (N, k, D).
        precisions: (N, kD, kD).
    """
    samples, orders, joints = targets.shape
    local = [spline.local_basis(count, phases, order) for order in range(orders)]
    weights = np.stack([values for _, values in local], axis=1)
    width, size = weights.shape[2] * joints, count * joints
    design = (weights[:, :, None, :, None] * np.eye(joints)[:, None, :]).reshape(
        samples, orders * joints, width
    )
    weighted = design.transpose(0, 2, 1) @ precisions
    flat, offsets = targets.reshape(samples, -1, 1), local[0][0][:, None] * joints
    rows, columns = lower_triangle(width)
    slots = (offsets + columns) * width + rows - columns
    band = np.bincount(slots.ravel(), (weighted @ design)[:, rows, columns].ravel(), size * width)
    linear = -np.bincount((offsets + np.arange(width)).ravel(), (weighted @ flat).ravel(), size)
    return Quadratic(band.reshape(size, width).T, linear, float((flat * (precisions @ flat)).sum()) / 2)


def fit_control(count: int, phases: Array, positions: Array) -> Array:
    """Control points (M, D) of the least-squares spline through positions (N, D), at rest on its first and last."""
    matrix, rest = spline.basis(count, phases), spline.REST
    control = np.zeros((count, positions.shape[1]))
    control[:rest], control[-rest:] = positions[0], positions[-1]
    inner = matrix[:, rest:-rest]
    control[rest:-rest] = np.linalg.solve(inner.T @ inner, inner.T @ (positions - matrix @ control))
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
    curve, joints = spline.curve(control), control.shape[1]
    targets = np.stack([curve(phases, order) for order in range(3)], axis=1)
    jacobians = robot.tool_jacobian(targets[:, 0])[1]
    position, velocity = slice(0, joints), slice(joints, 2 * joints)
    precisions = np.zeros((len(phases), 3 * joints, 3 * joints))
    precisions[:, : 2 * joints, : 2 * joints] = np.linalg.inv(covariance)
    for rows, gain in ((jacobians[:, :3], _TOOL_WEIGHT), (jacobians[:, 3:], _TURN_WEIGHT)):
        for block in (position, velocity):
            spread = rows @ covariance[:, block, block] @ rows.transpose(0, 2, 1)
            spread += (np.trace(spread, axis1=1, axis2=2)[:, None, None] / 6 + 1e-12) * np.eye(3)
            precisions[:, block, block] += gain * rows.transpose(0, 2, 1) @ np.linalg.solve(spread, rows)
    precisions[:, 2 * joints :, 2 * joints :] = (
        precisions[:, velocity, velocity] * (_BEND_LENGTH * 24 / len(control)) ** 2
    )
    return tracking_cost(len(control), phases, targets, weight * precisions)


def control_bounds(count: int, limits: Limits, start: Array, goal: Array) -> tuple[Array, Array]:
    """Bounds (M·D,) that hold the whole spline within the joint limits, and at rest on ``start`` and ``goal``."""
    inset = np.minimum(_INSET, (limits.upper - limits.lower) / 2)
    lower, upper = np.tile(limits.lower + inset, (count, 1)), np.tile(limits.upper - inset, (count, 1))
    for bound in (lower, upper):
        bound[: spline.REST], bound[-spline.REST :] = start, goal
    return lower.ravel(), upper.ravel()


def boxed(cost: Quadratic, limits: Limits, start: Array, goal: Array) -> BoxedQp:
    """The cost under ``control_bounds``."""
    return BoxedQp(cost, *control_bounds(len(cost.linear) // len(start), limits, start, goal))
